"""Scoring a model on generated days that students do not get. The model never sees the answers."""

import pandas as pd

from autograder.checks import data_file


def mean_error(model, file):
    assert model is not None, "Fit a model."
    days = pd.read_csv(data_file(file))
    predicted = pd.DataFrame(model.predict(days[["temperature", "rain"]])).squeeze("columns")
    assert predicted.shape == (len(days),), "predict should give one number for each row."
    return float((predicted - days["rentals"]).abs().mean(skipna=False))
