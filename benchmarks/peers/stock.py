"""The baseline: HW03 as a plain gradescope-utils grader would grade it, with 20 checks.

Usage: stock.py SUBMISSION DATA RESULTS. Functions are called in this process, and the program is
run in subprocesses. Nothing is confined.
"""

import importlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
import unittest

import numpy as np
from gradescope_utils.autograder_utils.decorators import weight
from gradescope_utils.autograder_utils.json_test_runner import JSONTestRunner
from numpy.testing import assert_allclose as close

LINE, TARGET, BEST = np.arange(3.0)[:, None], np.array([1.0, 3, 2]), np.array([1.5, 0.5])
WIDE, TRUE = np.random.default_rng(1).normal(size=(50, 3)), np.array([4, 1, -2, 0.5])
DESIGN = np.insert(WIDE, 0, 1, axis=1)
EXACT = DESIGN @ TRUE
HOUSING, FIGURE = "USA_Housing_cleaned", "figures/cost_J.pdf"


def dataset(name):
    table = np.loadtxt(f"data/{name}.csv", delimiter=",")
    table = (table - table.mean(0)) / table.std(0) if name == HOUSING else table
    X, y = table[:, :-1], table[:, -1]
    return X, y, np.linalg.lstsq(np.insert(X, 0, 1, axis=1), y, rcond=None)[0]


def output_of(*arguments):
    return subprocess.check_output([sys.executable, *arguments], text=True, timeout=120)


def script(name):
    if name == HOUSING and os.path.exists(FIGURE):
        os.remove(FIGURE)
    text = output_of("run_regression.py", "-d", f"data/{name}.csv")
    numbers = [float(number) for number in re.findall(r"-?\d+\.\d*(?:e[-+]?\d+)?", text)]
    assert all(any(abs(n - w) < 0.005 for n in numbers) for w in dataset(name)[2])


def keeps_input(lr):
    copy = LINE.copy()
    lr.add_ones(copy)
    close(copy, LINE)


def housing_sgd(lr):
    X, y, best = dataset(HOUSING)
    close(lr.fit_SGD(X, y, 0.0002, eps=1e-6), best, atol=0.01)


def figure():
    with open(FIGURE, "rb") as file:
        close(file.read(4) == b"%PDF", True)


def suite(lr):
    checks = [
        lambda: close(lr.add_ones(LINE), [[1, 0], [1, 1], [1, 2]]),
        lambda: close(lr.add_ones(WIDE), DESIGN),
        lambda: keeps_input(lr),
        lambda: close(lr.fit(LINE, TARGET), BEST),
        lambda: close(lr.fit(WIDE, EXACT), TRUE),
        lambda: close(lr.fit(LINE[:, [0, 0]], TARGET), [1.5, 0.25, 0.25]),
        lambda: close(lr.predict(LINE, BEST), [1.5, 2, 2.5]),
        lambda: close(lr.predict(WIDE, TRUE), EXACT),
        lambda: close(lr.cost(WIDE, EXACT, TRUE), 0, atol=1e-9),
        lambda: close(lr.cost(LINE, TARGET, BEST), 0.75),
        lambda: close(lr.cost(LINE, TARGET, np.zeros(2)), 7),
        lambda: close(lr.fit_SGD(WIDE, EXACT, 0.01), TRUE, atol=1e-3),
        lambda: close(lr.fit_SGD(LINE, TARGET, 0.1, tmax=1), [0.493, 0.496]),
        lambda: close(lr.fit_SGD(WIDE, EXACT, 0.001, eps=1e9)[0], 0.5, atol=0.5),
        lambda: housing_sgd(lr),
        lambda: script(HOUSING),
        figure,
        lambda: script("sea_ice_data"),
        lambda: script("regression_train"),
        lambda: close(len(output_of("-c", "import LinearRegression, run_regression")), 0),
    ]
    methods = {f"test_{n:02}": weight(1)(lambda _, c=check: c()) for n, check in enumerate(checks)}
    return unittest.defaultTestLoader.loadTestsFromTestCase(
        type("HW03", (unittest.TestCase,), methods)
    )


if __name__ == "__main__":
    submission, data, results = map(os.path.abspath, sys.argv[1:])
    with tempfile.TemporaryDirectory() as folder, open(results, "w") as stream:
        shutil.copytree(submission, folder, dirs_exist_ok=True)
        shutil.copytree(data, f"{folder}/data", dirs_exist_ok=True)
        os.chdir(folder)
        sys.path.insert(0, folder)
        JSONTestRunner(stream=stream).run(suite(importlib.import_module("LinearRegression")))
