"""HW03's public tests. Run them with: python3 tests.py

Gradescope runs this same file, and more tests besides.
"""

import unittest

import numpy as np

import LinearRegression as lr
import run_regression


class TestLinearRegression(unittest.TestCase):
    def check(self, actual, expected, tolerance=1e-6):
        self.assertEqual(np.shape(actual), np.shape(expected), "the result has the wrong shape")
        close = np.all(np.abs(np.subtract(actual, expected)) <= tolerance)
        self.assertTrue(close, f"got {actual}; expected {expected}")

    def test_add_ones(self):
        """The intercept column should be added without changing the input."""
        X = np.array([[2.0, 3.0], [4.0, 5.0], [6.0, 7.0]])
        self.check(lr.add_ones(X), [[1, 2, 3], [1, 4, 5], [1, 6, 7]])
        self.assertEqual(X.tolist(), [[2, 3], [4, 5], [6, 7]], "add_ones changed its argument")

    def test_analytic_fit_predict_and_cost(self):
        """The analytic solution should recover a simple exact line."""
        X, y = np.array([[0.0], [1.0], [2.0], [4.0]]), np.array([1.0, 3.0, 5.0, 9.0])
        self.check(lr.fit(X, y), [1, 2])
        self.check(lr.predict(X, np.array([1.0, 2.0])), y)
        self.check(lr.cost(X, y, np.array([1.0, 2.0])), 0)
        self.check(lr.cost(X, y, np.array([4.0, 2.0])), 18)

    def test_normalize(self):
        """Every normalized feature should have mean 0 and standard deviation 1."""
        values = np.array([[1.0, 10.0], [1.0, 30.0], [5.0, 10.0], [5.0, 30.0]])
        normalized, means, stds = run_regression.normalize(values)
        self.check(normalized, [[-1, -1], [-1, 1], [1, -1], [1, 1]])
        self.check(means, [3, 20])
        self.check(stds, [2, 10])

    def test_sgd_converges_on_a_small_dataset(self):
        """SGD should approach known weights on a centered dataset."""
        X, y = np.array([[-1.0], [0.0], [1.0]]), np.array([-1.0, 2.0, 5.0])
        self.check(lr.fit_SGD(X, y, 0.1), [2, 3], tolerance=1e-3)


if __name__ == "__main__":
    unittest.main(verbosity=2)
