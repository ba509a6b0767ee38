"""Write HW03's generated datasets. Usage: make_hw03_data.py FOLDER

The sea-ice file is real data, and is not written here: see assignment/hw03/DATA.md.
"""

import csv
import sys
from pathlib import Path

import numpy as np

SEED = 2027
HOMES = 5000
ANALYTIC_COST = 204.9
# Name, mean, standard deviation, and dollars of price for each unit.
FEATURES = [
    ("Avg. Area Income", 68_000, 10_500, 21.5),
    ("Avg. Area House Age", 6, 1, 165_000),
    ("Avg. Area Number of Rooms", 7, 1, 120_000),
    ("Avg. Area Number of Bedrooms", 4, 1.2, 1_500),
    ("Area Population", 36_000, 9_000, 16),
]


def housing(rng: np.random.Generator) -> list[list[str]]:
    _, means, deviations, dollars = (np.array(column) for column in zip(*FEATURES, strict=True))
    scores = np.clip(rng.normal(size=(HOMES, len(FEATURES))), -3.5, 3.5)
    # Bedrooms go with rooms.
    scores[:, 3] = np.clip(0.45 * scores[:, 2] + 0.89 * scores[:, 3], -2.4, 3)
    X = np.round(means + deviations * scores, 4)
    signal = (X - X.mean(axis=0)) @ dollars
    # Take out what the features explain by chance, so that the noise's size sets the cost exactly.
    design, noise = np.c_[np.ones(HOMES), scores], rng.normal(size=HOMES)
    noise -= design @ np.linalg.lstsq(design, noise, rcond=None)[0]
    unexplained = 2 * ANALYTIC_COST / HOMES
    noise *= signal.std() / noise.std() * np.sqrt(unexplained / (1 - unexplained))
    prices = 1_500_000 + signal + noise
    return [[*(f"{x:.4f}" for x in row), f"{y:.2f}"] for row, y in zip(X, prices, strict=True)]


def curve(rng: np.random.Generator) -> list[list[str]]:
    x = rng.uniform(size=20)
    y = 1.2 + np.sin(2 * np.pi * x) + rng.normal(0, 0.25, x.size)
    return [[f"{a:.6f}", f"{b:.6f}"] for a, b in zip(x, y, strict=True)]


def main(folder: Path) -> None:
    rng = np.random.default_rng(SEED)
    homes = housing(rng)
    header = [*(name for name, *_ in FEATURES), "Price", "Address"]
    addressed = [
        [*row, f"Lot {n}\nDistrict {n % 97 + 1}, Generated"] for n, row in enumerate(homes, 1)
    ]
    tables = {
        "USA_Housing.csv": [header, *addressed],
        "USA_Housing_cleaned.csv": homes,
        "regression_train.csv": curve(rng),
        "regression_test.csv": curve(rng),
    }
    for name, rows in tables.items():
        with (folder / name).open("w", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows(rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
