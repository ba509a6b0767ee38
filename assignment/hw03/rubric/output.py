"""The student's runs, and the words that their output may use."""

import re
from functools import cache

import numpy as np

from autograder import checks

COUNT = r"(?:number |num |no |n )?(?:of )?(?:sgd )?(?:epochs?|iterations?|iters?|passes|steps)"
LABELS = {
    "tmax": rf"t ?max|max t|(?:max|maximum|up to|at most|limit|cap)(?: on| allowed)?(?: {COUNT})?"
    rf"|{COUNT} (?:limit|cap|max|maximum|allowed|budget)",
    "alpha": r"alpha|α|learning rate|learn rate|lr|step size|stepsize|eta|η|rate",
    "eps": r"eps|epsilon|ε|tol|tolerance|threshold",
    "epochs": r"epochs?|passes",
    "iterations": r"iterations?|iters?|steps|t",
    "cost": r"j w(?: hat)?|costs?|j|loss|objective|error|sse",
    "weights": r"weights?|w|ŵ|coefs?|coeffs?|coefficients?|theta|θ|beta|β|parameters|params"
    r"|intercept|bias|slope|solution|model|fit|line|y|ŷ|feature|features",
}
TOPICS = {
    "analytic": r"analytic\w*|closed form|normal equations?|exact|ols|least squares"
    r"|pseudo ?inverse|pinv|baseline",
    "sgd": r"sgd|stochastic|gradient|gd|iterative|alpha|α|learning rate|epochs?",
}
FILES = {"sea_ice": "sea_ice_data", "train": "regression_train", "housing": "USA_Housing_cleaned"}


def rejected(run):
    complaint = r"error: (unrecognized arguments|the following arguments are required)"
    return run.status == 2 and bool(re.search(complaint, run.stderr))


def run_on(dataset):
    """The run to grade. A mistake that another check charges for is worked around here."""
    changes = {}
    run = checks.shared_run(dataset)
    if rejected(run):
        other = "-d" if "--data_filename" in run.command else "--data_filename"
        changes["command"] = f"run_regression.py {other} data/{FILES[dataset]}.csv"
        run = checks.shared_run(dataset, **changes)
    if re.search(r"FileNotFoundError.*figures", str(run.fault), re.IGNORECASE):
        run = checks.shared_run(dataset, **changes, remove=["figures/cost_J.pdf"])
    return run


@cache
def read(run):
    return checks.Printed(f"{run.stdout}\n{'' if run.fault else run.stderr}", LABELS, TOPICS)


@cache
def load(dataset):
    data = np.loadtxt(checks.data_file(f"{FILES[dataset]}.csv"), delimiter=",", ndmin=2)
    return data[:, :-1], data[:, -1]


def not_found(run, what, example):
    """Fail for a figure that is not in the output. If the run broke off, that is the cause."""
    run.check()
    raise AssertionError(
        f"{run.command} does not print {what} with a label that we recognize. A line like this "
        f"would do:\n    {example}"
    )


def shown(numbers):
    return ", ".join(number.text for number in numbers[-12:])
