"""The course's data, and the correct results to compare a student's with."""

from functools import cache

import numpy as np

from autograder import checks

reference = checks.solution("LinearRegression")

# The keys are the names of the runs in assignment.toml.
DATA_FILES = {
    "sea_ice": "sea_ice_data.csv",
    "train": "regression_train.csv",
    "housing": "USA_Housing_cleaned.csv",
}


@cache
def load_dataset(dataset):
    """The features X and the targets y, from the grader's own copy of the file."""
    rows = np.loadtxt(checks.data_file(DATA_FILES[dataset]), delimiter=",", ndmin=2)
    return rows[:, :-1], rows[:, -1]


def normalize(values, axis=0, ddof=0):
    """(normalized, means, stds). The defaults are the handout's, and others make known mistakes."""
    means, stds = values.mean(axis=axis), values.std(axis=axis, ddof=ddof)
    return (values - means) / stds, means, stds
