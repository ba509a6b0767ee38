"""Calling the student's functions to learn how they behave."""

import contextlib
from functools import cache, cached_property

import numpy as np

from autograder import checks

import LinearRegression
from rubric import tolerances
from rubric.support.correct import normalize, reference

# The cost changes by more than this in every epoch that the tests run, so only tmax stops SGD.
_TINY_EPS = 1e-10


def expect_arguments_unchanged(function, *arrays, **settings):
    copies = [array.copy() for array in arrays]
    function(*copies, **settings)
    if not all(map(np.array_equal, arrays, copies)):
        raise AssertionError(f"{function.__name__} changed an array that it was given.")


def is_least_squares_fit(weights, X, y):
    """With a singular matrix many weights are optimal, but all give the same predictions."""
    best = reference.fit(X, y)
    return np.shape(weights) == best.shape and np.allclose(
        reference.predict(X, np.array(weights)), reference.predict(X, best)
    )


def is_normalized_vector(result, vector):
    """Whether normalize's result is right, where an array of one number is as good as a number."""
    if not isinstance(result, tuple | list) or len(result) != 3 or np.size(result[1]) != 1:
        return False
    normalized, mean, std = result
    parts = normalized, np.ravel(mean)[0], np.ravel(std)[0]
    return all(
        np.shape(part) == np.shape(expected) and np.allclose(part, expected)
        for part, expected in zip(parts, normalize(vector), strict=True)
    )


def attempted_polynomial_extension(X, y):
    try:
        return LinearRegression.fit_polynomial(X, y, 1) is not None
    except (AttributeError, NotImplementedError, checks.Fault):
        return False


def weights_after(epochs, fit_sgd, X, y, alpha):
    """The weights after so many epochs. They are empty if fit_sgd does not return an array."""
    weights = fit_sgd(X.copy(), y.copy(), alpha, _TINY_EPS, epochs)
    return np.array(weights, dtype=float) if isinstance(weights, np.ndarray) else np.zeros(0)


def _same_weights(first, second):
    margin = tolerances.SGD_WEIGHTS
    return np.shape(first) == np.shape(second) and np.allclose(first, second, margin, margin)


def takes_correct_steps(X, y, alpha):
    """Whether the student's SGD follows the correct path, even if it stops an epoch off."""
    weights = weights_after(3, LinearRegression.fit_SGD, X, y, alpha)
    return any(
        _same_weights(weights, weights_after(epochs, reference.fit_SGD, X, y, alpha))
        for epochs in (2, 3, 4)
    )


def goes_on_after(epochs, X, y, alpha):
    """Whether allowing one more epoch changes what the student's SGD returns."""
    return not _same_weights(
        weights_after(epochs, LinearRegression.fit_SGD, X, y, alpha),
        weights_after(epochs + 1, LinearRegression.fit_SGD, X, y, alpha),
    )


def has_only_wrong_steps(X, y, alpha):
    """Whether the student's SGD strays from the correct path, but takes steps and obeys tmax."""
    return not takes_correct_steps(X, y, alpha) and goes_on_after(1, X, y, alpha) and takes_steps()


def takes_steps():
    """Whether the student's SGD is some kind of descent, and does not just return numbers.

    One that shuffles, or starts at random, still arrives. One that never arrives, as with a wrong
    sign, still repeats itself, follows the data, and hardly moves if alpha is tiny.
    """
    X, y = np.array([[-1.0], [0.0], [1.0]]), np.array([-1.0, 2.0, 5.0])

    def weights(epochs, targets=y, alpha=0.1):
        return np.ravel(weights_after(epochs, LinearRegression.fit_SGD, X, targets, alpha))

    return (
        _same_weights(weights(2), weights(2))
        and not _same_weights(weights(2), weights(2, targets=-y))
        and _same_weights(weights(1, alpha=1e-12), weights(2, alpha=1e-12))
    ) or _same_weights(weights(500).round(1), reference.fit(X, y).round(1))


def stops_on_a_relative_change():
    """Whether the student's SGD stops at a change that is far above eps, but tiny beside the cost.

    Here the cost is about 10^7, and falls by about 10^-4 in each epoch.
    """
    X, y = np.array([[-1.0], [0.5], [2.0]]), np.array([3000.0, 1000.0, -2000.0])
    if not goes_on_after(5, X, y, 0.01):
        return False  # It stops for some other reason, or else it does not obey tmax.
    fewer, more = (weights_after(n, LinearRegression.fit_SGD, X, y, 1e-11) for n in (5, 12))
    return np.array_equal(fewer, more)


class SGDPath:
    """The weights after each of a run's first epochs, and how much the cost changed in each."""

    def __init__(self, fit_sgd, X, y, alpha, epochs):
        self._X, self._y = X, y
        self._weights_after = {
            epoch: weights_after(epoch, fit_sgd, X, y, alpha) for epoch in range(1, epochs + 1)
        }

    def is_usable(self):
        """Whether every epoch gave finite weights of the right shape."""
        shape = (self._X.shape[1] + 1,)
        return all(w.shape == shape and np.isfinite(w).all() for w in self._weights_after.values())

    @cached_property
    def cost_change_in(self):
        """The size of the change, by epoch. The first epoch has nothing to be compared with."""
        costs = {k: reference.cost(self._X, self._y, w) for k, w in self._weights_after.items()}
        return {epoch: abs(costs[epoch] - costs[epoch - 1]) for epoch in costs if epoch > 1}

    def weights_at_stop(self, eps):
        """The weights after the first epoch that changes the cost by less than eps.

        A path whose cost never changes gives an eps of 0, and is held to the earliest stop.
        """
        stops = [epoch for epoch, change in self.cost_change_in.items() if change < eps]
        return self._weights_after[min(stops, default=2)]


@cache
def student_sgd_is_correct():
    """Whether the student's fit_SGD agrees with the solution's on a small dataset.

    If it does not, the function tests have charged for that. The checks of the program then ask
    only that its output and its plot agree with each other.
    """
    X, y = np.array([[-1.0], [0.5], [2.0]]), np.array([30.0, 10.0, -20.0])
    stopped_by_eps, stopped_by_tmax = (X, y, 0.05, 1e-3, 500), (X, y, 0.05, _TINY_EPS, 2)
    with contextlib.suppress(Exception, checks.Fault):
        return not stops_on_a_relative_change() and all(
            np.allclose(LinearRegression.fit_SGD(*arguments), reference.fit_SGD(*arguments))
            for arguments in (stopped_by_eps, stopped_by_tmax)
        )
    return False
