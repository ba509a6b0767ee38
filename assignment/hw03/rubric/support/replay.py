"""Replaying SGD on the housing data with the settings that a student printed.

Students tune alpha, eps and tmax themselves, so there is no one right SGD result. A printed result
is right if a correct SGD, given the printed settings, arrives at it.
"""

from dataclasses import dataclass, field
from functools import cache

import numpy as np

from autograder import checks

from rubric import tolerances
from rubric.support.calls import student_sgd_is_correct
from rubric.support.fast_sgd import stopping_epochs, weights_by_epoch
from rubric.support.fits import expected_housing_fit
from rubric.support.output import epoch_counts, read_output, tmax_numbers
from rubric.support.runs import run_on
from rubric.support.source_code import float_literals

_DEFAULT_TMAX = 10_000
# A replay runs a little past its limit, since a count of epochs may be off by one.
_SPARE_EPOCHS = 2
# A value that lies exactly halfway between two roundings may be a hair further in floating point.
_HALFWAY_ALLOWANCE = 1.001

# These bound the work that a long or unusual output can cause.
_MOST_EPOCHS = 1 << 16
_MOST_VALUES_OF_A_SETTING = 12
_MOST_GUESSES_AT_ALPHA = 20
_MOST_STOPS_SEARCHED = 2000


@dataclass
class Replay:
    """A correct run of SGD at one learning rate, and where the student's output agrees with it."""

    # costs[k] is the cost after k epochs.
    costs: np.ndarray = field(default_factory=lambda: np.zeros(1))
    # The epochs at which the printed eps and tmax could end the run.
    possible_stops: set = field(default_factory=set)
    # The possible stops at which the run's result is the one that the student printed.
    confirmed_stops: set = field(default_factory=set)
    # Whether the printed cost, or the printed weights, turn up in the run, at a stop or not.
    matches_cost: bool = False
    matches_weights: bool = False

    @property
    def matches_anything(self):
        return self.matches_cost or self.matches_weights

    @property
    def gives_printed_result(self):
        return bool(self.confirmed_stops)

    def gap_to_analytic_cost(self):
        """How far above the analytic cost the run ends. It is infinite if no stop is confirmed."""
        final_cost = min((self.costs[epoch] for epoch in self.confirmed_stops), default=np.inf)
        return final_cost - expected_housing_fit().cost

    def had_settled(self):
        """Whether going on past the stop would have closed less than half of the gap."""
        change_to_come = abs(self.costs[-1] - self.costs[max(self.confirmed_stops)])
        return change_to_come < self.gap_to_analytic_cost() / 2


@cache
def replay_sgd():
    """The replay that best explains the housing run's output, which may name several alphas."""
    printed = read_output(run_on("housing"))
    target = checks.settings().values["sgd_within"]
    # Leaving alpha out of the output costs another check, so the numbers in the code are tried.
    alphas = _setting_values(printed.numbers("alpha")) or float_literals()[:_MOST_GUESSES_AT_ALPHA]
    best = Replay()
    with np.errstate(all="ignore"):  # A large alpha overflows, as it does for the student.
        for alpha in [alpha for alpha in alphas if 0 < alpha < 1]:
            best = max(best, _replay_at(alpha, printed), key=_rank)
            if best.gives_printed_result and best.gap_to_analytic_cost() < target:
                break
    return best


def _rank(replay):
    """Higher is better. Among the replays that give the printed result, the lowest cost wins."""
    has_run = len(replay.costs) > 1
    matches = replay.matches_cost + replay.matches_weights
    return replay.gives_printed_result, -replay.gap_to_analytic_cost(), matches, has_run


def _setting_values(numbers):
    """The values that a setting may have had, with the one printed last first.

    A setting may be printed rounded, so numbers in the code that round to it count too.
    """
    latest = list(dict.fromkeys(reversed(numbers)))[:_MOST_VALUES_OF_A_SETTING]
    unrounded = [
        literal
        for literal in float_literals()
        for number in latest
        if "." in number.text and abs(literal - number.value) <= number.slack * _HALFWAY_ALLOWANCE
    ]
    values = dict.fromkeys([*(number.value for number in latest), *unrounded])
    return [value for value in values if 0 <= value < np.inf]


def _replay_at(alpha, printed):
    fit = expected_housing_fit()
    counts = {count + off_by for count in epoch_counts(printed) for off_by in (-1, 0, 1)}
    limits = [min(int(tmax), _MOST_EPOCHS) for tmax in _setting_values(tmax_numbers(printed))]
    longest = min(max([*limits, *counts, 1 if limits else _DEFAULT_TMAX]), _MOST_EPOCHS)

    weights = weights_by_epoch(fit.design, fit.y, alpha, longest + _SPARE_EPOCHS)
    costs = fit.cost_of(weights)
    counts = {count for count in counts if 0 < count < len(costs)}
    replay = Replay(costs, _possible_stops(printed, costs, limits, counts))
    _compare_with_output(replay, weights, printed, counts)
    if counts and not replay.gives_printed_result and not student_sgd_is_correct():
        # The steps may be right and only the stopping rule wrong, which has a test of its own.
        replay = Replay(costs, counts)
        _compare_with_output(replay, weights, printed, counts)
    return replay


def _possible_stops(printed, costs, limits, counts):
    """Where the printed settings end the run. Without them, the printed counts have to do."""
    last_epoch = len(costs) - 1
    longest = last_epoch - _SPARE_EPOCHS
    stops = set()
    for eps in _setting_values(printed.numbers("eps")):
        for tmax in limits or [max(counts, default=longest), longest]:
            stops.update(stopping_epochs(costs, eps, min(tmax, longest)))
    return stops or counts or set(range(1, last_epoch))


def _compare_with_output(replay, weights, printed, counts):
    """Note in the replay where its costs and weights are the printed ones."""
    printed_costs = printed.numbers("cost", "sgd")
    lacks_weights = len(printed.numbers("weights", "sgd")) < weights.shape[1]
    for epoch in _epochs_to_compare(replay, printed_costs, counts):
        matching_costs = [cost for cost in printed_costs if cost.fits(replay.costs[epoch])]
        weights_match = printed.has_array("weights", weights[epoch], "sgd")
        replay.matches_cost |= bool(matching_costs)
        replay.matches_weights |= weights_match
        # Usually the cost and the weights must both match. One is enough if the other is not
        # printed. So is a precise cost, so that a slip in printing the weights costs one check.
        if matching_costs:
            is_confirmed = weights_match or lacks_weights or any(map(_is_proof, matching_costs))
        else:
            is_confirmed = weights_match and not printed_costs
        if is_confirmed and epoch in replay.possible_stops:
            replay.confirmed_stops.add(epoch)


def _epochs_to_compare(replay, printed_costs, counts):
    """The likeliest last epochs, since comparing the weights at thousands of stops is slow.

    They are the earliest and the latest stops, the stops whose cost is among the last printed, and
    the highest printed counts.
    """
    stops, last_costs = sorted(replay.possible_stops), printed_costs[-3:]
    stops_with_printed_cost = [
        epoch
        for epoch in stops[:_MOST_STOPS_SEARCHED]
        if any(cost.fits(replay.costs[epoch]) for cost in last_costs)
    ]
    return {*stops[:5], *stops[-3:], *stops_with_printed_cost[:30], *sorted(counts)[-6:]}


def _is_proof(cost):
    """Whether a cost is too precise to match by chance, and is not the analytic one copied."""
    is_precise = cost.slack < tolerances.PRECISE_COST_ROUNDING
    return is_precise and not cost.fits(expected_housing_fit().cost)
