"""What HW03's checks share. A mistake costs its own check, and the others work around it."""

from functools import cache

import numpy as np
from gradescope_utils.autograder_utils.decorators import tags, visibility, weight

from autograder import checks

reference = checks.solution("LinearRegression")


def graded(tag, points, shown="visible"):
    return lambda test: visibility(shown)(tags(tag)(weight(points)(test)))


def path_of(dataset):
    return checks.settings().runs[dataset].command.split()[-1]


@cache
def load(dataset):
    rows = np.loadtxt(checks.data_file(path_of(dataset).removeprefix("data/")), delimiter=",")
    return rows[:, :-1], rows[:, -1]


def normalize(values, axis=0, ddof=0):
    """The defaults are the handout's, and others make known mistakes."""
    means, stds = values.mean(axis=axis), values.std(axis=axis, ddof=ddof)
    return (values - means) / stds, means, stds


def descent(X, y, alpha, eps=1e-10, tmax=10_000, *, steps=None, change=abs, **slip):
    """The handout's SGD, unless a keyword brings in a mistake. `steps` has each update's rows."""
    design, costs = reference.add_ones(X), []
    w = np.full(design.shape[1], slip.get("start", 0.0))
    alpha *= slip.get("sign", 1) / (len(y) if slip.get("averaged") else 1)
    for _ in range(min(tmax + slip.get("extra", 0), 500)):  # No test needs more epochs.
        for rows in np.c_[: len(y) - slip.get("skipped", 0)] if steps is None else steps:
            w = w - alpha * (design[rows] @ w - y[rows]) @ design[rows]
        costs.append(reference.cost(X, y, w))
        if not np.isfinite(costs[-1]) or (costs[1:] and change(costs[-2] - costs[-1]) < eps):
            break
    return w
