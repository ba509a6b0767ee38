"""The numbers in HW03's documents, computed by the solution from the data."""

import csv
import itertools
import re

import numpy as np

HOUSING = "USA_Housing_cleaned.csv"


def text(value, places=4):
    """A number without needless zeros."""
    return f"{round(float(value), places) + 0:.10g}"


def matrix(values, places=4):
    """A matrix in LaTeX. A vector becomes a column."""
    rows = [" & ".join(text(value, places) for value in np.atleast_1d(row)) for row in values]
    return r"\begin{bmatrix} " + r" \\ ".join(rows) + r" \end{bmatrix}"


def facts(solution, data, values):
    lr, script = solution("LinearRegression"), solution("run_regression")

    def load(name):
        table = np.loadtxt(data / name, delimiter=",", ndmin=2)
        if len(table) <= table.shape[1] or not table.std(axis=0).all():
            raise ValueError(f"{name}: it needs more rows than columns, and no constant column")
        return table[:, :-1], table[:, -1]

    for name in ("analytic_cost_below", "sgd_within", "starting_alpha"):
        if type(values[name]) not in (int, float):
            raise ValueError(f"values.{name} must be a number, not {values[name]!r}")
    X, y = (script.normalize(part)[0] for part in load(HOUSING))
    best = lr.fit(X, y)
    least = lr.cost(X, y, best)
    if not least < values["analytic_cost_below"]:
        raise ValueError(
            f"{HOUSING}: the solution's analytic cost is {least:.4f}, which misses the threshold "
            f"analytic_cost_below = {values['analytic_cost_below']}"
        )
    sgd, costs, epochs = lr.fit_SGD_with_history(X, y, script.ALPHA, script.EPS, 1000)
    if not costs[-1] - least <= values["sgd_within"]:
        raise ValueError(
            f"{HOUSING}: the solution's SGD ends {costs[-1] - least:.4f} above the analytic cost, "
            f"which misses the threshold sgd_within = {values['sgd_within']}"
        )
    names = ["Intercept", *feature_names(data, np.c_[load(HOUSING)][0])]
    years, extent = load("sea_ice_data.csv")
    return {
        "text": text,
        "matrix": matrix,
        "data_files": sorted(path.name for path in data.iterdir()),
        "sea_ice": lr.fit(years, extent),
        "train": lr.fit(*load("regression_train.csv")),
        "mean_year": years.mean(),
        "quadratic": lr.fit_polynomial(years - years.mean(), extent, 2),
        "housing": {
            "weights": list(zip(names, best, sgd, strict=True)),
            "analytic_cost": least,
            "sgd_cost": costs[-1],
            "epochs": epochs,
            "alpha": script.ALPHA,
            "eps": script.EPS,
        },
        **written(lr),
    }


def feature_names(data, first_home):
    with (data / "USA_Housing.csv").open(encoding="utf-8") as file:
        header, row = itertools.islice(csv.reader(file), 2)
    numbers = [float(cell) if re.fullmatch(r"-?\d+\.?\d*", cell) else np.nan for cell in row]
    for column, value in enumerate(first_home):
        matches = np.isclose(numbers, value)
        if matches.any() and not matches[column]:
            raise ValueError(f"USA_Housing.csv: its columns are not in the order of {HOUSING}")
    return header[: len(first_home) - 1]


def written(lr):
    """The written problems' small datasets, and their answers."""
    X, y = np.array([[1.0, 2], [2, 0], [3, 1], [0, 4]]), np.array([4.0, 6, 5, -1])
    w, other = np.array([1.0, 2, -1]), np.array([2.0, 2, -1])
    x, t, alpha = np.array([[1.0], [2], [3]]), np.array([2.0, 3, 7]), 0.1
    steps = [np.zeros(2), *(lr.fit_SGD(x[:n], t[:n], alpha, tmax=1) for n in (1, 2, 3))]
    design, best = lr.add_ones(x), lr.fit(x, t)
    gram = design.T @ design
    return {
        "plane": {
            "X": X,
            "y": y,
            "w": w,
            "other": other,
            "design": lr.add_ones(X),
            "predictions": lr.predict(X, w),
            "residuals": lr.predict(X, w) - y,
            "other_residuals": lr.predict(X, other) - y,
            "cost": lr.cost(X, y, w),
            "other_cost": lr.cost(X, y, other),
        },
        "line": {
            "x": x[:, 0],
            "y": t,
            "alpha": alpha,
            "steps": steps,
            "errors": [design[i] @ steps[i] - t[i] for i in range(3)],
            "costs": [lr.cost(x, t, steps[0]), lr.cost(x, t, steps[-1])],
            "gram": gram,
            "adjugate": np.linalg.inv(gram) * np.linalg.det(gram),
            "moments": design.T @ t,
            "determinant": np.linalg.det(gram),
            "best": best,
            "least": lr.cost(x, t, best),
        },
    }
