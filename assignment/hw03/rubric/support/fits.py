"""The analytic fits to compare the output with: the correct ones, and those of known slips."""

import contextlib
from functools import cache

import numpy as np

from autograder import checks

import run_regression
from rubric import tolerances
from rubric.support.correct import load_dataset, normalize, reference
from rubric.support.output import read_output
from rubric.support.runs import run_on


def weights_if_normalized(X, y):
    """The two fits that normalizing could give: of both X and y, and of X alone."""
    return [reference.fit(normalize(X)[0], target) for target in (normalize(y)[0], y)]


def weights_without_first_row(X, y):
    """The fit of a student who takes the file's first row for a header."""
    return reference.fit(X[1:], y[1:])


class HousingFit:
    """The analytic solution for one way of preparing the housing data."""

    def __init__(self, X, y, skips_first_row=False):
        self.design, self.y = reference.add_ones(X), y
        self.skips_first_row = skips_first_row
        self.weights = reference.fit(X, y)
        self.cost = reference.cost(X, y, self.weights)
        self._gram = self.design.T @ self.design

    def cost_of(self, weights):
        """J(w) for one vector of weights, or for each row of a matrix of them.

        J is a quadratic bowl around the analytic weights, so this needs no pass over the data.
        """
        offset = weights - self.weights
        return self.cost + np.sum(offset @ self._gram * offset, axis=-1) / 2

    def cost_uncertainty(self, weights, rounding):
        """A bound on how far J(w) can move if each weight is off by as much as its rounding."""
        gradient = self._gram @ (weights - self.weights)
        return np.abs(gradient) @ rounding + rounding @ np.abs(self._gram) @ rounding


@cache
def correct_housing_fit():
    X, y = load_dataset("housing")
    return HousingFit(normalize(X)[0], normalize(y)[0])


@cache
def expected_housing_fit():
    """The fit that the student's housing run is compared with.

    This is the correct fit, unless the printed analytic cost shows a known slip in preparing the
    data. Such a slip shifts every result a little, but should cost only one check. So the results
    are then compared with the fit to the data as the student prepared it.
    """
    correct, printed = correct_housing_fit(), read_output(run_on("housing"))
    if _is_slightly_off(printed.numbers("cost", "analytic"), correct.cost):
        rows = np.column_stack(load_dataset("housing"))
        for fit_with_slip in (_fit_without_first_row, _fit_with_student_normalize):
            # The student's normalize may fail in any way, and then it explains nothing.
            with contextlib.suppress(Exception, checks.Fault):
                fit = fit_with_slip(rows)
                if fit and printed.has_number("cost", fit.cost, "analytic"):
                    return fit
    return correct


def _is_slightly_off(costs, correct_cost):
    is_near = any(abs(cost.value / correct_cost - 1) < tolerances.SLIPPED_COST for cost in costs)
    return is_near and not any(cost.fits(correct_cost) for cost in costs)


def _fit_without_first_row(rows):
    normalized = normalize(rows[1:])[0]
    return HousingFit(normalized[:, :-1], normalized[:, -1], skips_first_row=True)


def _fit_with_student_normalize(rows):
    """The fit after the student's own normalize, or None if that is far from right."""
    normalized = run_regression.normalize(rows)[0]
    fit = HousingFit(normalized[:, :-1], normalized[:, -1])
    margin = tolerances.SLIPPED_NORMALIZE
    is_nearly_right = np.allclose(fit.design, correct_housing_fit().design, margin, margin)
    return fit if is_nearly_right else None


def sgd_cost_agrees_with_weights(printed, fit):
    """Whether a printed SGD cost is possible, and is the cost of the SGD weights printed last."""
    lowest_possible = fit.cost - tolerances.COST_BELOW_MINIMUM
    costs = printed.numbers("cost", "sgd")
    # Written with "not", this keeps the nan of a run that diverged.
    costs = [cost for cost in costs if not cost.value + cost.slack < lowest_possible]
    if not costs:
        return False
    groups = printed.find("weights", "sgd")
    numbers = groups[-1].numbers if groups else []
    if len(numbers) != len(fit.weights) or not np.isfinite(numbers[-1].value):
        return True  # There are no usable weights to contradict the cost.
    weights = np.array([number.value for number in numbers])
    rounding = np.array([min(number.slack, tolerances.WEIGHT_ROUNDING) for number in numbers])
    real_cost = fit.cost_of(weights)
    tolerance = tolerances.PRINTED_NUMBER + fit.cost_uncertainty(weights, rounding) / real_cost
    # A cost that has overflowed to infinity fits nothing, but it can still be equal.
    return any(cost.fits(real_cost, tolerance) or cost.value == real_cost for cost in costs)
