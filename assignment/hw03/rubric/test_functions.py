"""The hidden tests of the six functions. The solution supplies each expected value."""

import numpy as np
import pytest
from gradescope_utils.autograder_utils.decorators import tags, visibility, weight

from autograder.checks import Fault, expect, remark, solution

import LinearRegression as lr
import run_regression
from rubric.mistakes import normalized

right = solution("LinearRegression")
rng = np.random.default_rng(3)
X = rng.normal([2, -1, 0.5], [1, 2, 0.5], size=(9, 3)).round(2)
Y = (X @ [1.5, -2, 0.5] + 4 + rng.normal(size=9)).round(2)
W = np.array([0.5, -1.25, 2.0, 3.5])


def hidden(points):
    return lambda test: visibility("after_published")(tags("functions")(weight(points)(test)))


def expect_untouched(function, *arrays, **settings):
    copies = [array.copy() for array in arrays]
    function(*copies, **settings)
    for before, after in zip(arrays, copies, strict=True):
        assert np.array_equal(before, after), (
            f"{function.__name__} changed an array that it was given."
        )


@pytest.mark.usefixtures("one_worker")
class TestAnalytic:
    @hidden(2)
    def test_add_ones_any_shape(self):
        """add_ones works for any number of rows and columns"""
        for matrix in (X, X[:1], X[:, :1], X[:2]):
            expect(lr.add_ones, matrix)

    @hidden(2)
    def test_fit_noisy_data(self):
        """fit finds the least-squares weights for noisy data, centred or not"""
        expect(lr.fit, X, Y, tolerance=1e-6)
        expect(lr.fit, X[:4], Y[:4], tolerance=1e-5)
        expect(lr.fit, X[:, :1] + 60, Y, tolerance=1e-5)
        expect(lr.fit, X[:, :1] / 200, Y, tolerance=1e-5)
        expect_untouched(lr.fit, X, Y)

    @hidden(2)
    def test_fit_singular_matrix(self):
        """fit works when one feature repeats another"""
        x = np.array([0.0, 1.0, 2.0, 3.0])
        features, y = np.c_[x, x], np.array([1.0, 2.0, 6.0, 7.0])
        remark("Here the matrix is singular. It has no inverse, but it has a pseudoinverse.")
        w = lr.fit(features.copy(), y.copy())
        # Many weights are optimal, and all of them give the same predictions.
        best = right.predict(features, right.fit(features, y))
        if np.shape(w) != (3,) or not np.allclose(right.predict(features, np.array(w)), best):
            expect(lr.fit, features, y)
        remark("")

    @hidden(3)
    def test_predict(self):
        """predict gives one value for each row, even when there is only one"""
        for matrix in (X, X[:4], X[:3], X[:1]):
            expect(lr.predict, matrix, W)
        expect_untouched(lr.predict, X, W)

    @hidden(3)
    def test_cost(self):
        """cost is half the sum of the squared residuals"""
        expect(lr.cost, X, Y, W)
        expect(lr.cost, X[:1], Y[:1], W)
        expect(lr.cost, X, Y, right.fit(X, Y))
        expect_untouched(lr.cost, X, Y, W)


# Each rule of SGD is judged apart from the others, so that one slip costs one test.


def after(epochs, features=X, y=Y, alpha=0.004, sgd=None):
    """The weights after some epochs, with no early stop."""
    sgd = lr.fit_SGD if sgd is None else sgd
    weights = sgd(features.copy(), y.copy(), alpha, 1e-10, epochs)
    return np.array(weights, dtype=float) if isinstance(weights, np.ndarray) else np.zeros(0)


def same(a, b):
    return np.shape(a) == np.shape(b) and np.allclose(a, b, rtol=1e-7, atol=1e-7)


def takes_the_right_steps(*data):
    """Whether the result lies on the true path, even if at the wrong epoch."""
    theirs = after(3, *data)
    return any(same(theirs, after(epochs, *data, sgd=right.fit_SGD)) for epochs in (2, 3, 4))


@pytest.mark.usefixtures("one_worker")
class TestSGD:
    @hidden(3)
    def test_sgd_update(self):
        """SGD starts from zero, and updates after each example in order"""
        for data in [(X, Y, 0.02), (X[:3, :1], Y[:3], 0.1)]:
            if not takes_the_right_steps(*data):
                expect(lr.fit_SGD, *data, tmax=1)
                expect(lr.fit_SGD, *data, tmax=3)
        expect_untouched(lr.fit_SGD, X, Y, alpha=0.02, tmax=1)

    @hidden(2)
    def test_sgd_stops_at_tmax(self):
        """SGD stops after exactly tmax epochs"""
        slow = X[:2], Y[:2], 0.0005
        if takes_the_right_steps(*slow) or same(after(1, *slow), after(2, *slow)):
            for tmax in (1, 3, 120):
                expect(lr.fit_SGD, *slow, tmax=tmax)
        else:
            remark("The steps themselves are wrong, so this only checked that tmax has an effect.")

    @hidden(2)
    def test_sgd_stops_on_eps(self):
        """SGD stops when the cost changes by less than eps from one epoch to the next"""
        source = (
            right.fit_SGD if takes_the_right_steps() or same(after(1), after(2)) else lr.fit_SGD
        )
        path = [after(epochs, sgd=source) for epochs in range(1, 13)]
        if not all(weights.shape == W.shape and np.isfinite(weights).all() for weights in path):
            expect(lr.fit_SGD, X, Y, 0.004, tmax=1)
        changes = np.abs(np.diff([right.cost(X, Y, weights) for weights in path]))
        # The first epoch has nothing to be compared with, so the earliest stop is after the second.
        second = [1.05 * changes[0]] if source is right.fit_SGD else []
        for eps in (1.02 * changes[2], 0.98 * changes[2], 1.02 * changes[10], *second):
            stop = int(np.argmax(changes < eps)) + 1
            expect(lr.fit_SGD, X, Y, 0.004, eps=float(eps), tmax=60, equals=path[stop])

    @hidden(1)
    def test_sgd_when_the_cost_rises(self):
        """A rise in the cost does not stop SGD, since the change is absolute"""
        data = np.array([[1.0], [-2.0], [3.0]]), np.array([2.0, 1.0, -3.0]), 0.19  # Epoch 3 rises.
        if same(after(5, *data), after(6, *data)):
            expect(lr.fit_SGD, *data, tmax=6)


@pytest.mark.usefixtures("one_worker")
class TestNormalize:
    @hidden(3)
    def test_normalize_matrix(self):
        """normalize returns each column scaled, with the means and population deviations"""
        values = X * [1000, 1, 0.1]
        expect(run_regression.normalize, values, equals=normalized(values), tolerance=1e-6)
        expect_untouched(run_regression.normalize, values)

    @hidden(1)
    def test_normalize_vector(self):
        """normalize works on a single vector, such as y"""
        result = run_regression.normalize(Y.copy())
        if isinstance(result, tuple | list) and len(result) == 3 and np.size(result[1]) == 1:
            flat = (result[0], np.ravel(result[1])[0], np.ravel(result[2])[0])
            if all(
                np.shape(a) == np.shape(b) and np.allclose(a, b)
                for a, b in zip(flat, normalized(Y), strict=True)
            ):
                return  # A mean of shape (1,) is as good as a number.
        expect(run_regression.normalize, Y, equals=normalized(Y), tolerance=1e-6)


@weight(0)
@tags("functions")
def test_polynomial_extension():
    """Optional extension: polynomial regression"""
    x, y = np.linspace(-1, 2, 7)[:, None], np.array([3.0, 1.0, 0.5, 0.0, 2.0, 2.5, 6.0])
    try:
        attempted = lr.fit_polynomial(x, y, 1) is not None
    except (AttributeError, NotImplementedError, Fault):
        attempted = False
    if attempted:
        expect(lr.fit_polynomial, x, y, 3, tolerance=1e-5)
    remark("Your fit_polynomial is right." if attempted else "Not attempted, which costs nothing.")
