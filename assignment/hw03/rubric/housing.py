"""What the housing run should print.

Students tune alpha, eps and tmax, so there is no one right SGD result. A printed result is right
if a correct SGD arrives at it with the printed settings.
"""

import ast
import contextlib
from functools import cache

import numpy as np

from autograder import checks

import run_regression
from rubric import load, normalize, reference, sgd
from rubric.program import epoch_counts, output, run_on, tmax_values

MOST_EPOCHS = 1 << 16


class Fit:
    """The analytic solution for normalized rows."""

    def __init__(self, rows):
        X, self.y = rows[:, :-1], rows[:, -1]
        self.design, self.weights = reference.add_ones(X), reference.fit(X, self.y)
        self.cost, self.gram = reference.cost(X, self.y, self.weights), self.design.T @ self.design

    def cost_of(self, weights):
        """J is a quadratic bowl around the analytic weights, so this needs no data."""
        offset = weights - self.weights
        return self.cost + np.sum(offset @ self.gram * offset, axis=-1) / 2

    def sgd_path(self, alpha, epochs):
        """The weights after 0, 1, ... epochs. An update is a matrix, if they end with a 1."""
        size = len(self.weights)
        steps = np.tile(np.eye(size + 1), (len(self.y), 1, 1))
        steps[:, :size] -= alpha * self.design[:, :, None] * np.c_[self.design, -self.y][:, None]
        while len(steps) > 1:  # Multiplying neighbours keeps their order, and ends in one epoch.
            steps = np.concatenate([steps[1::2] @ steps[:-1:2], steps[len(steps) // 2 * 2 :]])
        path, leap = np.eye(size + 1)[-1:], steps[0]
        while len(path) <= epochs:
            path, leap = np.concatenate([path, path @ leap.T]), leap @ leap
        return path[: epochs + 1, :size]


@cache
def expected_fit():
    """A skipped row or ddof=1 shifts every result a little, and should cost only one check."""
    rows, printed = np.c_[load("housing")], output(run_on("housing"))
    correct = Fit(normalize(rows)[0])
    if printed.find("cost") and not printed.has_number("cost", correct.cost, "analytic"):
        for prepare in (lambda: normalize(rows[1:]), lambda: run_regression.normalize(rows.copy())):
            with contextlib.suppress(Exception, checks.Fault):
                fit = Fit(prepare()[0])
                is_close = np.allclose(fit.design[-9:], correct.design[-9:], 1e-3, 1e-2)
                if is_close and printed.has_number("cost", fit.cost, "analytic"):
                    return fit
    return correct


class Replay:
    """A correct SGD at one alpha, and where the student's output agrees with it."""

    def __init__(self, alpha, printed):
        fit, limits = expected_fit(), tmax_values(printed)[-12:] or [10_000]
        counts = {count + off for count in epoch_counts(printed) for off in (-1, 0, 1)}
        path = fit.sgd_path(alpha, min(max(*limits, *counts, 1), MOST_EPOCHS) + 2)
        self.costs = fit.cost_of(path)
        counts = {count for count in counts if 0 < count < len(path)}
        self.stops = {n for eps in _values(printed, "eps") for n in self._stops(eps, limits)}
        likely = {*sorted(self.stops)[:30], *sorted(self.stops)[-3:], *sorted(counts)[-6:]}
        self.by_cost = {n for n in likely if printed.has_number("cost", self.costs[n], "sgd")}
        self.by_weights = {n for n in likely if printed.has_array("weights", path[n], "sgd")}
        # One of the two is proof, unless it could be the analytic result, copied.
        cost_is_analytic = printed.has_number("cost", fit.cost, "sgd")
        ends = self.by_cost & self.by_weights
        if not (cost_is_analytic and printed.find("weights", "sgd")):
            ends |= self.by_cost
        has_own_weights = not printed.has_array("weights", fit.weights, "sgd")
        if not printed.find("cost", "sgd") or (cost_is_analytic and has_own_weights):
            ends |= self.by_weights
        has_settings = printed.find("eps") and tmax_values(printed)
        if not (has_settings and (ends & self.stops or sgd.is_correct())):
            self.stops |= counts  # A missing setting or a wrong stopping rule has its own check.
        self.ends = ends & self.stops  # The epochs at which it gives the printed result.
        self.gap = min((self.costs[n] for n in self.ends), default=np.inf) - fit.cost

    def _stops(self, eps, limits):
        """Where it could stop, give or take an epoch and the rounding of a cost near 200."""
        for tmax in limits:
            changes = np.abs(np.diff(self.costs[:-2][: tmax + 1]))
            first, last = (np.r_[changes[:-1] < eps + e, 1].argmax() + 1 for e in (5e-13, -5e-13))
            yield from range(max(first - 1, 1), last + 2)


@cache
def replay():
    """The replay that best explains the output, which may name several alphas."""
    printed = output(run_on("housing"))
    with np.errstate(all="ignore"):  # A large alpha overflows, as it does for the student.
        replays = [Replay(alpha, printed) for alpha in _values(printed, "alpha") or [0]]
    return min(replays, key=lambda each: (each.gap, -bool(each.by_cost) - bool(each.by_weights)))


def _values(printed, setting):
    """A setting may be printed rounded, or not at all, so the numbers in the code count too."""
    shown, written = printed.numbers(setting)[-12:], set()
    for file in ("run_regression.py", "LinearRegression.py"):
        with contextlib.suppress(checks.Fault):
            written |= {getattr(node, "value", 0) for node in ast.walk(checks.syntax_tree(file))}
    floats = sorted(value for value in written if type(value) is float)
    fitting = [x for x in floats if not shown or any(n.fits(x, 1e-15, digits=0) for n in shown)]
    return sorted({*(n.value for n in shown if 0 <= n.value < np.inf), *fitting[:20]})


def sgd_cost_belongs_to_the_weights():
    """If neither is SGD's, the threshold charges for that, and they only have to agree."""
    printed, fit = output(run_on("housing")), expected_fit()
    if replay().by_cost or replay().by_weights:
        return bool(replay().by_cost)
    costs = [n for n in printed.numbers("cost", "sgd") if not n.value + n.slack < fit.cost - 1e-3]
    numbers = printed.numbers("weights", "sgd")[-len(fit.weights) :]
    w, rounding = np.array([(n.value, min(n.slack, 0.005)) for n in numbers] or [(np.nan, 0)]).T
    if len(w) != len(fit.weights) or not np.isfinite(cost := fit.cost_of(w)):
        return bool(costs)  # There are no usable weights to contradict the cost.
    doubt = np.abs(fit.gram @ (w - fit.weights)) @ rounding + rounding @ np.abs(fit.gram) @ rounding
    return any(each.fits(cost, 1e-6 + doubt / cost) for each in costs)
