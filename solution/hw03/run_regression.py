"""Fit linear models to a dataset, print the results, and plot how SGD converges."""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import LinearRegression as lr
from LinearRegression import FloatArray

# BEGIN SOLUTION: tune these, as Part 3 describes
# STARTER: ALPHA = 0.001
# STARTER: EPS = 1e-10
# STARTER: TMAX = 10_000
ALPHA = 0.0002
EPS = 1e-4
TMAX = 100
# END SOLUTION
FIGURE = Path("figures/cost_J.pdf")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Fit linear models to a CSV file.")
    parser.add_argument("-d", "--data_filename", required=True, help="the CSV file to read")
    return parser.parse_args()


def normalize(values: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return (normalized, means, stds) for the columns of a matrix, or for a single vector."""
    # BEGIN SOLUTION: use the population standard deviation, which is NumPy's default
    means = values.mean(axis=0)
    stds = values.std(axis=0)
    return (values - means) / stds, means, stds
    # END SOLUTION


def plot_costs(costs: list[float]) -> None:
    """Plot the cost against the epoch, label the axes, and save the plot as FIGURE."""
    # BEGIN SOLUTION: create the folder too, if it is not there
    plt.figure()
    plt.plot(range(1, len(costs) + 1), costs, marker="o")
    plt.xlabel("Epoch")
    plt.ylabel("Cost J(w)")
    plt.title("SGD on the normalized housing data")
    FIGURE.parent.mkdir(exist_ok=True)
    plt.savefig(FIGURE)
    # END SOLUTION


def main() -> None:
    arguments = parse_arguments()
    # BEGIN SOLUTION: load the file, then fit and print as Parts 1 to 3 describe
    data = np.loadtxt(arguments.data_filename, delimiter=",")
    X, y = data[:, :-1], data[:, -1]
    housing = X.shape[1] > 1
    if housing:
        X, y = normalize(X)[0], normalize(y)[0]

    w = lr.fit(X, y)
    print(f"Analytic cost: {lr.cost(X, y, w):.6f}")
    print(f"Analytic weights: {np.round(w, 6).tolist()}")

    if housing:
        w_sgd, costs, epochs = lr.fit_SGD_with_history(X, y, ALPHA, EPS, TMAX)
        print(f"SGD settings: alpha = {ALPHA}, eps = {EPS}, tmax = {TMAX}")
        print(f"SGD cost: {lr.cost(X, y, w_sgd):.6f}")
        print(f"SGD weights: {np.round(w_sgd, 6).tolist()}")
        print(f"SGD epochs: {epochs}")
        plot_costs(costs)
    else:
        quadratic = lr.fit_polynomial(X - X.mean(), y, 2)
        print(f"Extension, quadratic in (x - {X.mean():g}): {np.round(quadratic, 6).tolist()}")
    # END SOLUTION


if __name__ == "__main__":
    main()
