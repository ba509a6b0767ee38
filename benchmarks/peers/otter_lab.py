"""The regression lab's 27 checks, as one otter-grader test file."""

import glob
import json
from unittest import mock

import numpy as np
from ml_first_principles import LinearRegression, RidgeRegression, standardize
from numpy.testing import assert_allclose
from otter.test_files import test_case

OK_FORMAT = False
name = "lab"
rng = np.random.default_rng(5)
X, Y = rng.normal(3, 2, size=(12, 3)), rng.normal(size=12)
A = np.c_[np.ones(12), X]
SWEEP = [rng.uniform(-1, 1, size) for size in (25, 25, 40, 40)]
BY_HAND = {
    "X_ex1": [[1, 0], [1, 1], [1, 2]],
    "XtX": [[3, 3], [3, 5]],
    "Xty": [6, 7],
    "theta_hand": [1.5, 0.5],
    "residual": [0.5, -1, 0.5],
}


def ridge(env, *cases):
    for X, y, alpha in cases:
        model = RidgeRegression(alpha).fit(X, y)
        assert_allclose(
            np.r_[env["ridge_closed_form"](X, y, alpha)], np.r_[model.coef_, model.intercept_]
        )


def rules(env):
    with (
        mock.patch("numpy.linalg.solve", wraps=np.linalg.solve) as solve,
        mock.patch("numpy.linalg.inv", None),
        mock.patch("numpy.linalg.pinv", None),
        mock.patch.object(RidgeRegression, "fit", None),
    ):
        env["ridge_closed_form"](X, Y, 2.0)
    assert solve.called


def condition(env, alpha):
    assert_allclose(env["gram_condition"](A, alpha), np.linalg.cond(A.T @ A + alpha * np.eye(4)))


def sweep(env, degrees):
    fits = [np.polynomial.Polynomial.fit(*SWEEP[:2], degree) for degree in degrees]
    expected = [[np.mean((f(x) - y) ** 2) for f in fits] for x, y in (SWEEP[:2], SWEEP[2:])]
    assert_allclose(env["degree_sweep"](*SWEEP, degrees), expected, 1e-5)


def scaled(env, rate):
    model = LinearRegression("gd", rate).fit(standardize(X)[0], Y)
    assert_allclose(env["fit_scaled"](X, Y, rate)[0], model.coef_)


def answered(question):
    with open(glob.glob("*.ipynb")[0]) as file:
        texts = ["".join(cell["source"]) for cell in json.load(file)["cells"]]
    assert next("TODO" not in texts[n + 1] for n, text in enumerate(texts) if question in text)


CHECKS = [
    lambda env: env["SEED"],
    *(lambda env, key=key: assert_allclose(env[key], BY_HAND[key]) for key in BY_HAND),
    lambda env: ridge(env, (X[:4, :2], Y[:4], 1.0)),
    lambda env: ridge(env, (X, Y, 0.0)),
    lambda env: ridge(env, (X, Y, 0.3), (X, Y, 50.0), (X[:, :1], Y, 2.0), (X[:2], Y[:2], 1.0)),
    rules,
    lambda env: condition(env, 0),
    lambda env: condition(env, 0.5),
    lambda env: sweep(env, range(1, 3)),
    lambda env: sweep(env, range(1, 8)),
    lambda env: assert_allclose(env["best_degree"], np.argmin(env["test_mse"]) + 1),
    lambda env: assert_allclose(env["ax"].lines[1].get_ydata(), env["test_mse"]),
    lambda env: assert_allclose(
        env["ax"].get_yscale() == "log" and bool(env["ax"].get_xlabel()), 1
    ),
    lambda env: assert_allclose(env["ax"].lines[2].get_xdata(), env["best_degree"]),
    lambda env: assert_allclose(env["largest_stable_rate"](X), 12 / np.linalg.norm(A, 2) ** 2),
    lambda env: scaled(env, 0.1),
    lambda env: scaled(env, 0.0005),
    *(lambda env, q=q: answered(f"Question {q}") for q in (3.1, 3.2, 3.3, 3.4, 5.1, 5.2)),
]


def case(number):
    @test_case(name=f"check {number}", points=1)
    def test(env):
        CHECKS[number](env)

    return test


globals().update({f"test_{number}": case(number) for number in range(len(CHECKS))})
