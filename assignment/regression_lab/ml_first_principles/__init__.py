"""A few models and helpers for the regression lab, written with NumPy alone."""

from ml_first_principles.data_utils import standardize
from ml_first_principles.linear_models import LinearRegression, PolynomialFeatures, RidgeRegression

__all__ = ["LinearRegression", "PolynomialFeatures", "RidgeRegression", "standardize"]
