"""Linear models. X has a row for each example, and no column of ones."""

from __future__ import annotations

from itertools import combinations_with_replacement

import numpy as np
from numpy.typing import ArrayLike

from ml_first_principles.data_utils import FloatArray


def _matrix(X: ArrayLike) -> FloatArray:
    matrix = np.asarray(X, dtype=float)
    if matrix.ndim != 2:
        raise ValueError(f"X must be 2-D, not of shape {matrix.shape}; try X.reshape(-1, 1)")
    return matrix


def _design(X: ArrayLike) -> FloatArray:
    return np.insert(_matrix(X), 0, 1.0, axis=1)


class _LinearModel:
    coef_: FloatArray
    intercept_: float

    def _keep(self, theta: FloatArray) -> None:
        self.intercept_, self.coef_ = float(theta[0]), theta[1:]

    def predict(self, X: ArrayLike) -> FloatArray:
        return _matrix(X) @ self.coef_ + self.intercept_

    def score(self, X: ArrayLike, y: ArrayLike) -> float:
        """R squared: 1 is perfect, and 0 is no better than predicting the mean."""
        target = np.asarray(y, dtype=float)
        return float(1 - np.mean((target - self.predict(X)) ** 2) / target.var())


class LinearRegression(_LinearModel):
    """Least squares: solved directly ("normal"), or by full-batch gradient descent ("gd")."""

    def __init__(self, solver: str = "normal", lr: float = 0.01, max_iter: int = 1000) -> None:
        if solver not in ("normal", "gd"):
            raise ValueError(f'solver must be "normal" or "gd", not {solver!r}')
        self.solver, self.lr, self.max_iter = solver, lr, max_iter

    def fit(self, X: ArrayLike, y: ArrayLike) -> LinearRegression:
        design, target = _design(X), np.asarray(y, dtype=float).reshape(-1)
        theta: FloatArray = np.zeros(design.shape[1])
        if self.solver == "normal":
            theta += np.linalg.lstsq(design, target, rcond=None)[0]
        for _ in range(self.max_iter if self.solver == "gd" else 0):
            step = self.lr * 2 / len(target) * design.T @ (design @ theta - target)
            theta -= step
            if np.linalg.norm(step) <= 1e-6:
                break
        self._keep(theta)
        return self


class RidgeRegression(_LinearModel):
    """Least squares with the penalty alpha * |w|^2. The intercept is not penalized."""

    def __init__(self, alpha: float = 1.0) -> None:
        self.alpha = alpha

    def fit(self, X: ArrayLike, y: ArrayLike) -> RidgeRegression:
        # The penalty is the squared error of one made-up example for each slope.
        design = _design(X)
        made_up = np.sqrt(self.alpha) * np.eye(design.shape[1])[1:]
        target = np.append(np.asarray(y, dtype=float), np.zeros(len(made_up)))
        theta = np.linalg.lstsq(np.vstack([design, made_up]), target, rcond=None)[0]
        self._keep(np.asarray(theta, dtype=float))
        return self


class PolynomialFeatures:
    """Every product of 1 to `degree` features, with no column of ones."""

    def __init__(self, degree: int = 2) -> None:
        self.degree = degree

    def fit(self, X: ArrayLike) -> PolynomialFeatures:
        return self

    def transform(self, X: ArrayLike) -> FloatArray:
        matrix = _matrix(X)
        columns = range(matrix.shape[1])
        terms = [
            t for d in range(1, self.degree + 1) for t in combinations_with_replacement(columns, d)
        ]
        return np.column_stack([matrix[:, list(term)].prod(axis=1) for term in terms])

    def fit_transform(self, X: ArrayLike) -> FloatArray:
        return self.transform(X)
