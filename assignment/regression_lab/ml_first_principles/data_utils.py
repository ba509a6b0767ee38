"""Preparing data."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

FloatArray = NDArray[np.float64]


def standardize(X: ArrayLike) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return (scaled, mean, std) by column. A constant column gets a deviation of 1."""
    values = np.asarray(X, dtype=float)
    mean, std = values.mean(axis=0), values.std(axis=0)
    std = np.where(std == 0, 1.0, std)
    return (values - mean) / std, mean, std
