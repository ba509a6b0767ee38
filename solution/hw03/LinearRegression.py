"""Linear regression, fitted analytically and by stochastic gradient descent.

X always holds only the original feature columns, one row for each example.
"""

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.float64]


def add_ones(X: FloatArray) -> FloatArray:
    """Return a new array: a column of ones, followed by the columns of X."""
    # BEGIN SOLUTION: build the design matrix without a loop
    return np.concatenate([np.ones((X.shape[0], 1)), X], axis=1)
    # END SOLUTION


def fit(X: FloatArray, y: FloatArray) -> FloatArray:
    """Return the least-squares weights, with the intercept first."""
    # BEGIN SOLUTION: use the analytic solution
    design = add_ones(X)
    return np.linalg.pinv(design.T @ design) @ design.T @ y
    # END SOLUTION


def predict(X: FloatArray, w: FloatArray) -> FloatArray:
    """Return one prediction for each row of X."""
    # BEGIN SOLUTION: compute all the predictions at once
    return add_ones(X) @ w
    # END SOLUTION


def cost(X: FloatArray, y: FloatArray, w: FloatArray) -> float:
    """Return J(w), half the sum of the squared residuals."""
    # BEGIN SOLUTION: compute J(w) without a loop
    residuals = predict(X, w) - y
    return float(0.5 * np.sum(residuals**2))
    # END SOLUTION


def fit_SGD(
    X: FloatArray,
    y: FloatArray,
    alpha: float,
    eps: float = 1e-10,
    tmax: int = 10_000,
) -> FloatArray:
    """Return the weights that stochastic gradient descent reaches."""
    # BEGIN SOLUTION: run SGD here, or in fit_SGD_with_history below
    return fit_SGD_with_history(X, y, alpha, eps, tmax)[0]
    # END SOLUTION


def fit_SGD_with_history(
    X: FloatArray, y: FloatArray, alpha: float, eps: float, tmax: int
) -> tuple[FloatArray, list[float], int]:
    """Return the weights, the cost after each epoch, and the number of epochs.

    This helper is optional. It is one way to get the costs that your plot needs.
    """
    # BEGIN SOLUTION: one loop over epochs, and one over examples
    design = add_ones(X)
    w = np.zeros(design.shape[1])
    costs: list[float] = []
    for _ in range(tmax):
        for x_i, y_i in zip(design, y, strict=True):
            w = w - alpha * (w @ x_i - y_i) * x_i
        costs.append(cost(X, y, w))
        if len(costs) > 1 and abs(costs[-1] - costs[-2]) < eps:
            break
    return w, costs, len(costs)
    # END SOLUTION


def fit_polynomial(X: FloatArray, y: FloatArray, degree: int) -> FloatArray:
    """Optional extension: for X with one column, return the coefficients of x^0 to x^degree."""
    # BEGIN SOLUTION: optional; leave this as it is if you skip the extension
    return fit(X ** np.arange(1, degree + 1), y)
    # END SOLUTION
