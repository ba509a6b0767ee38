"""The hidden tests of the six functions, and the optional extension.

`expect` calls the student's function and compares the result with the solution's. If a wrong
result is that of a mistake in mistakes.py, the student gets the advice for that mistake.
"""

import numpy as np
import pytest
from gradescope_utils.autograder_utils.decorators import tags, visibility, weight

from autograder import checks
from autograder.checks import expect, remark

import LinearRegression as lr
import run_regression
from rubric import tolerances
from rubric.support import calls
from rubric.support.calls import expect_arguments_unchanged
from rubric.support.correct import normalize, reference

# Nine noisy examples with three features, and some weights that do not fit them.
rng = np.random.default_rng(3)
X = rng.normal([2, -1, 0.5], [1, 2, 0.5], size=(9, 3)).round(2)
Y = (X @ [1.5, -2, 0.5] + 4 + rng.normal(size=9)).round(2)
W = np.array([0.5, -1.25, 2.0, 3.5])


def hidden(points):
    """Marks a test of a function whose result students see once grades are published."""
    return lambda test: visibility("after_published")(tags("functions")(weight(points)(test)))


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
        expect(lr.fit, X, Y, tolerance=tolerances.FIT)
        expect(lr.fit, X[:4], Y[:4], tolerance=tolerances.ILL_CONDITIONED_FIT)
        expect(lr.fit, X[:, :1] + 60, Y, tolerance=tolerances.ILL_CONDITIONED_FIT)
        expect(lr.fit, X[:, :1] / 200, Y, tolerance=tolerances.ILL_CONDITIONED_FIT)
        expect_arguments_unchanged(lr.fit, X, Y)

    @hidden(2)
    def test_fit_singular_matrix(self):
        """fit works when one feature repeats another"""
        x = np.array([0.0, 1.0, 2.0, 3.0])
        features, y = np.c_[x, x], np.array([1.0, 2.0, 6.0, 7.0])
        remark("Here the matrix is singular. It has no inverse, but it has a pseudoinverse.")
        if not calls.is_least_squares_fit(lr.fit(features.copy(), y.copy()), features, y):
            expect(lr.fit, features, y)
        remark("")  # A student who passes does not need the hint.

    @hidden(3)
    def test_predict(self):
        """predict gives one value for each row, even when there is only one"""
        for matrix in (X, X[:4], X[:3], X[:1]):
            expect(lr.predict, matrix, W)
        expect_arguments_unchanged(lr.predict, X, W)

    @hidden(3)
    def test_cost(self):
        """cost is half the sum of the squared residuals"""
        expect(lr.cost, X, Y, W)
        expect(lr.cost, X[:1], Y[:1], W)
        expect(lr.cost, X, Y, reference.fit(X, Y))
        expect_arguments_unchanged(lr.cost, X, Y, W)


@pytest.mark.usefixtures("one_worker")
class TestSGD:
    """Each rule of SGD is judged apart from the others, so that one slip costs one test."""

    @hidden(3)
    def test_sgd_update(self):
        """SGD starts from zero, and updates after each example in order"""
        for features, y, alpha in [(X, Y, 0.02), (X[:3, :1], Y[:3], 0.1)]:
            if not calls.takes_correct_steps(features, y, alpha):
                expect(lr.fit_SGD, features, y, alpha, tmax=1)
                expect(lr.fit_SGD, features, y, alpha, tmax=3)
        expect_arguments_unchanged(lr.fit_SGD, X, Y, alpha=0.02, tmax=1)

    @hidden(2)
    def test_sgd_stops_at_tmax(self):
        """SGD stops after exactly tmax epochs"""
        features, y, alpha = X[:2], Y[:2], 0.0005  # This is too slow to converge in 120 epochs.
        if calls.has_only_wrong_steps(features, y, alpha):
            remark("The steps themselves are wrong, so this only checked that tmax has an effect.")
            return
        for tmax in (1, 3, 120):
            expect(lr.fit_SGD, features, y, alpha, tmax=tmax)

    @hidden(2)
    def test_sgd_stops_on_eps(self):
        """SGD stops when the cost changes by less than eps from one epoch to the next"""
        alpha = 0.004
        # An SGD that takes wrong steps only has to stop at the right point of its own path.
        own_path = calls.has_only_wrong_steps(X, Y, alpha)
        path = calls.SGDPath(lr.fit_SGD if own_path else reference.fit_SGD, X, Y, alpha, epochs=12)
        if not path.is_usable():
            expect(lr.fit_SGD, X, Y, alpha, tmax=1)
        # Each eps is just above or just below the change in the cost during one epoch.
        cases = [(1.02, 4), (0.98, 4), (1.02, 12)] + ([] if own_path else [(1.05, 2)])
        for factor, epoch in cases:
            eps = factor * path.cost_change_in[epoch]
            expect(lr.fit_SGD, X, Y, alpha, eps=eps, tmax=60, equals=path.weights_at_stop(eps))
        if calls.stops_on_a_relative_change():
            raise checks.Fault(
                "SGD stops while a large cost is still changing by far more than eps. Compare the "
                "absolute difference itself with eps: isclose adds a relative tolerance."
            )

    @hidden(1)
    def test_sgd_when_the_cost_rises(self):
        """A rise in the cost does not stop SGD, since the change is absolute"""
        # With these examples and this alpha, the cost rises in the third epoch.
        features, y, alpha = np.array([[1.0], [-2.0], [3.0]]), np.array([2.0, 1.0, -3.0]), 0.19
        if not (calls.goes_on_after(5, features, y, alpha) and calls.takes_steps()):
            expect(lr.fit_SGD, features, y, alpha, tmax=6)


@pytest.mark.usefixtures("one_worker")
class TestNormalize:
    @hidden(3)
    def test_normalize_matrix(self):
        """normalize returns each column scaled, with the means and population deviations"""
        values = X * [1000, 1, 0.1]
        expected = normalize(values)
        expect(run_regression.normalize, values, equals=expected, tolerance=tolerances.NORMALIZE)
        expect_arguments_unchanged(run_regression.normalize, values)

    @hidden(1)
    def test_normalize_vector(self):
        """normalize works on a single vector, such as y"""
        if not calls.is_normalized_vector(run_regression.normalize(Y.copy()), Y):
            expect(run_regression.normalize, Y, equals=normalize(Y), tolerance=tolerances.NORMALIZE)


@weight(0)
@tags("functions")
def test_polynomial_extension():
    """Optional extension: polynomial regression"""
    x, y = np.linspace(-1, 2, 7)[:, None], np.array([3.0, 1.0, 0.5, 0.0, 2.0, 2.5, 6.0])
    if calls.attempted_polynomial_extension(x, y):
        expect(lr.fit_polynomial, x, y, 3, tolerance=tolerances.ILL_CONDITIONED_FIT)
        remark("Your fit_polynomial is right.")
    else:
        remark("Not attempted, which costs nothing.")
