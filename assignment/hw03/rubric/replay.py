"""What SGD really gives on the housing data with the settings that a student printed."""

import ast
import contextlib
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from autograder import checks

import LinearRegression
import run_regression
from rubric import output
from rubric.mistakes import normalized, right

FIRST_ROW = "These results leave out the first row of the file. The data files have no header."
MAX_EPOCHS = 1 << 16
ROUNDING = 5e-13  # How far floating point can move the change in a cost near 200.


class Problem:
    """Least squares on normalized data."""

    def __init__(self, X, y, slip=""):
        self.slip = slip
        self.X, self.y, self.design = X, y, right.add_ones(X)
        self.best = right.fit(X, y)
        self.least = right.cost(X, y, self.best)
        self.gram = self.design.T @ self.design

    def cost(self, weights):
        away = weights - self.best
        return self.least + np.sum(away @ self.gram * away, axis=-1) / 2

    def history(self, alpha, epochs):
        """The weights after 0 to `epochs` epochs. Each update, and so each epoch, is affine."""
        n, size = self.design.shape
        steps = np.tile(np.eye(size + 1), (n, 1, 1))
        steps[:, :size] -= alpha * self.design[:, :, None] * np.c_[self.design, -self.y][:, None]
        while len(steps) > 1:
            steps = np.concatenate([steps[1::2] @ steps[:-1:2], steps[len(steps) // 2 * 2 :]])
        jump, weights = steps[0], np.eye(size + 1)[-1:]
        while len(weights) <= epochs:
            weights, jump = np.concatenate([weights, weights @ jump.T]), jump @ jump
        return weights[: epochs + 1, :size]


@cache
def true_problem():
    X, y = output.load("housing")
    return Problem(normalized(X)[0], normalized(y)[0])


@cache
def problem():
    """The true problem, or the student's if only a known slip, paid for once, sets them apart."""
    true, printed = true_problem(), output.read(output.run_on("housing"))
    costs = printed.numbers("cost", "analytic")
    near = any(abs(number.value / true.least - 1) < 0.01 for number in costs)
    if near and not any(number.fits(true.least) for number in costs):
        data = np.c_[output.load("housing")]
        for slip, variant in [
            (FIRST_ROW, lambda: normalized(data[1:])),
            ("", lambda: run_regression.normalize(data)),
        ]:
            with contextlib.suppress(Exception, checks.Fault):
                scaled = variant()[0]
                theirs = Problem(scaled[:, :-1], scaled[:, -1], slip)
                close = slip or np.allclose(theirs.design, true.design, 1e-3, 1e-3)
                if close and printed.has_number("cost", theirs.least, "analytic"):
                    return theirs
    return true


@cache
def their_sgd_is_right():
    """If not, the function tests have charged for it, and the run need only be true to itself."""
    X, y = np.array([[-1.0], [0.5], [2.0]]), np.array([30.0, 10.0, -20.0])
    with contextlib.suppress(Exception, checks.Fault):
        cases = [(X, y, 0.05, 1e-3, 500), (X, y, 0.05, 1e-10, 2)]
        return all(np.allclose(LinearRegression.fit_SGD(*c), right.fit_SGD(*c)) for c in cases)
    return False


@dataclass
class Replay:
    """How the printed result compares with SGD at one learning rate."""

    costs: np.ndarray = field(default_factory=lambda: np.zeros(1))
    stops: range | set = range(0)  # The epochs at which the printed settings could end it.
    cost_at: set = field(default_factory=set)  # The epochs whose cost was printed,
    weights_at: set = field(default_factory=set)  # and those whose weights were.
    genuine: set = field(default_factory=set)  # The stops whose result is the printed one.

    @property
    def recognized(self):
        return bool(self.cost_at or self.weights_at)


@cache
def constants():
    """Numbers in the code, for settings that are printed rounded or not at all."""
    found = set()
    for name in ("run_regression.py", "LinearRegression.py"):
        with contextlib.suppress(checks.Fault):
            nodes = ast.walk(checks.syntax_tree(name))
            found |= {
                n.value for n in nodes if isinstance(n, ast.Constant) and type(n.value) is float
            }
    return sorted(found)


def values(numbers):
    printed = list(dict.fromkeys(reversed(numbers)))[:12]
    rounded = [
        c
        for c in constants()
        for n in printed
        if "." in n.text and abs(c - n.value) <= n.slack * 1.001
    ]
    return [v for v in dict.fromkeys([*(n.value for n in printed), *rounded]) if 0 <= v < np.inf]


def epochs_printed(printed):
    numbers = printed.numbers("epochs") + printed.numbers("iterations")
    return {int(n.value) for n in numbers if n.value.is_integer() and n.value >= 0}


def tmax_printed(printed):
    """Beside a count of epochs, "iterations" is the limit."""
    beside = printed.numbers("iterations") if printed.numbers("epochs") else []
    return [n for n in printed.numbers("tmax") or beside if n.value.is_integer() and n.value >= 1]


def stops(costs, eps, tmax):
    """The epochs at which SGD could stop, give or take one."""
    changes = np.abs(np.diff(costs[: tmax + 1]))

    def first(below):
        return int(np.argmax(np.append(changes < below, True))) + 1

    return range(max(min(first(eps + ROUNDING), tmax) - 1, 1), min(first(eps - ROUNDING), tmax) + 2)


@cache
def replay():
    """The best account of the printed SGD result."""
    printed = output.read(output.run_on("housing"))
    alphas = values(printed.numbers("alpha")) or constants()[:20]
    best = Replay()
    with np.errstate(all="ignore"):
        for alpha in [alpha for alpha in alphas if 0 < alpha < 1]:
            best = max(best, _replay(printed, alpha), key=_merit)
            if best.genuine and _merit(best)[1] > -checks.settings().values["sgd_within"]:
                break
    return best


def _merit(replay):
    gap = min((replay.costs[k] for k in replay.genuine), default=np.inf) - problem().least
    return (
        bool(replay.genuine),
        -gap,
        bool(replay.cost_at) + bool(replay.weights_at),
        len(replay.costs) > 1,
    )


def _replay(printed, alpha):
    counts = {k + off for k in epochs_printed(printed) for off in (-1, 0, 1)}
    limits = [min(int(tmax), MAX_EPOCHS) for tmax in values(tmax_printed(printed))]
    last = min(max([*limits, *counts, 1 if limits else 10_000]), MAX_EPOCHS) + 2
    weights = problem().history(alpha, last)
    costs, counts = problem().cost(weights), {k for k in counts if 0 < k <= last}
    found = Replay(costs, set())
    for eps in values(printed.numbers("eps")):
        for tmax in limits or [max(counts, default=last - 2), last - 2]:
            found.stops |= set(stops(costs, eps, min(tmax, last - 2)))
    found.stops = found.stops or counts or set(range(1, last))

    printed_costs = printed.numbers("cost", "sgd")
    ends = sorted(found.stops)
    fitting = [k for k in ends[:2000] if any(n.fits(costs[k]) for n in printed_costs[-3:])]
    for k in {*ends[:5], *ends[-3:], *fitting[:30], *sorted(counts)[-6:]}:
        fits = [number for number in printed_costs if number.fits(costs[k])]
        if fits:
            found.cost_at.add(k)
        if printed.has_array("weights", weights[k], "sgd"):
            found.weights_at.add(k)
        # A cost with many digits is proof enough, so a slip in the weights costs only their line.
        proof = any(n.slack < 1e-4 and not n.fits(problem().least) for n in fits)
        by_cost = fits and (proof or len(printed.numbers("weights", "sgd")) < len(weights[k]))
        if k in found.stops and (
            by_cost or (k in found.weights_at and (fits or not printed_costs))
        ):
            found.genuine.add(k)
    return found
