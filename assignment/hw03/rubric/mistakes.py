"""Known mistakes: what each one returns, and what to tell a student whose result matches.

The first match gives the advice. A function's name here is the mistake's name in the class report.
"""

import numpy as np

from autograder.checks import mistake

from rubric.support.correct import normalize, reference

ADD_ONES = "LinearRegression.add_ones"
FIT = "LinearRegression.fit"
PREDICT = "LinearRegression.predict"
COST = "LinearRegression.cost"
SGD = "LinearRegression.fit_SGD"
NORMALIZE = "run_regression.normalize"

COLUMN_ADVICE = "That is a column vector. Vectors in this homework have shape (n,), not (n, 1)."
BATCH_ADVICE = (
    "That is batch descent: one update an epoch. SGD updates the weights after every example."
)


@mistake(ADD_ONES, "The ones are on the wrong side. w[0] is the intercept, so they come first.")
def ones_on_the_right(X):
    return np.c_[X, np.ones(len(X))]


@mistake(ADD_ONES, "That adds a row of ones. Each example needs a 1, so add a column.")
def row_of_ones(X):
    return np.r_[np.ones((1, X.shape[1])), X]


@mistake(ADD_ONES, "The new column holds zeros, which leaves the intercept with no effect.")
def zeros_for_ones(X):
    return np.c_[np.zeros(len(X)), X]


@mistake(FIT, "There is no intercept: fit is given only the features, and has to add it.")
def no_intercept(X, y):
    return np.linalg.pinv(X) @ y


@mistake(FIT, "The intercept is last. The ones are on the wrong side of the design matrix.")
def intercept_last(X, y):
    return np.roll(reference.fit(X, y), -1)


@mistake(FIT, "The column of ones was added twice.")
def ones_added_twice(X, y):
    return reference.fit(reference.add_ones(X), y)


@mistake(FIT, COLUMN_ADVICE, name="column vector")
def weights_as_column(X, y):
    return reference.fit(X, y)[:, None]


@mistake(PREDICT, COLUMN_ADVICE, name="column vector")
def predictions_as_column(X, w):
    return reference.predict(X, w)[:, None]


@mistake(PREDICT, "The intercept w[0] is left out of the predictions.")
def intercept_left_out(X, w):
    return X @ w[1:]


@mistake(PREDICT, "The last weight was used as the intercept: the ones are on the wrong side.")
def last_weight_as_intercept(X, w):
    return reference.predict(X, np.roll(w, 1))


@mistake(PREDICT, "That is an element-wise product. Each row's terms still have to be added up.")
def element_wise_product(X, w):
    return reference.add_ones(X) * w


@mistake(
    COST, "That is the expected value divided by the number of rows. J(w) is a sum, not a mean."
)
def mean_for_sum(X, y, w):
    return reference.cost(X, y, w) / len(y)


@mistake(COST, "That is twice the expected value. The half in front of the sum is missing.")
def missing_half(X, y, w):
    return 2 * reference.cost(X, y, w)


@mistake(
    COST, "That is the mean squared error. J(w) is a sum, not a mean, and has a half in front."
)
def mean_squared_error(X, y, w):
    return 2 * reference.cost(X, y, w) / len(y)


@mistake(COST, "The residuals were added up before squaring. Square each one first.")
def squared_after_summing(X, y, w):
    return np.sum(reference.predict(X, w) - y) ** 2 / 2


@mistake(COST, "The residuals are not squared.")
def not_squared(X, y, w):
    return np.sum(np.abs(reference.predict(X, w) - y)) / 2


@mistake(COST, "A column vector minus a vector broadcasts to an n by n matrix. Check the shapes.")
def broadcast_residuals(X, y, w):
    return np.sum((reference.predict(X, w)[:, None] - y) ** 2) / 2


def descent(X, y, alpha, eps=1e-10, tmax=10_000, *, batch=False, start=0.0, change=abs):
    """The handout's SGD, unless a keyword brings in a mistake.

    `batch` updates once an epoch, `start` is every weight's first value, and `change` turns the
    fall in the cost into the number that is compared with eps.
    """
    design = reference.add_ones(X)
    w, previous = np.full(design.shape[1], start), None
    for _ in range(tmax):
        for rows in [slice(None)] if batch else np.arange(len(y))[:, None]:
            w = w - alpha * (design[rows] @ w - y[rows]) @ design[rows]
        cost = reference.cost(X, y, w)
        if not np.isfinite(cost) or (previous is not None and change(previous - cost) < eps):
            break
        previous = cost
    return w


@mistake(SGD, COLUMN_ADVICE, name="column vector")
def sgd_weights_as_column(*args, **settings):
    return reference.fit_SGD(*args, **settings)[:, None]


@mistake(SGD, BATCH_ADVICE)
def batch_descent(*args, **settings):
    return descent(*args, **settings, batch=True)


@mistake(SGD, BATCH_ADVICE, name="batch descent")
def averaged_batch_descent(X, y, alpha, *args, **settings):
    return descent(X, y, alpha / len(y), *args, **settings, batch=True)


@mistake(SGD, "The weights start at one. Begin with all zeros.")
def starts_at_one(*args, **settings):
    return descent(*args, **settings, start=1.0)


@mistake(SGD, "It stops as soon as the cost rises. Compare the absolute difference with eps.")
def no_absolute_value(*args, **settings):
    return descent(*args, **settings, change=lambda difference: difference)


@mistake(SGD, "It runs one epoch too many. Stop once tmax epochs are complete.")
def one_epoch_too_many(X, y, alpha, eps=1e-10, tmax=10_000):
    return descent(X, y, alpha, eps, tmax + 1)


@mistake(SGD, "It runs one epoch too few. tmax is the number of complete epochs allowed.")
def one_epoch_too_few(X, y, alpha, eps=1e-10, tmax=10_000):
    return descent(X, y, alpha, eps, tmax - 1)


@mistake(SGD, "It runs all tmax epochs. Stop when the cost changes by less than eps.")
def eps_ignored(X, y, alpha, eps=1e-10, tmax=10_000):
    return descent(X, y, alpha, 0, min(tmax, 500))


@mistake(SGD, "Each step goes uphill. Check the sign of the update.")
def wrong_sign(X, y, alpha, *args, **settings):
    return descent(X, y, -alpha, *args, **settings)


@mistake(SGD, "Each step is divided by the number of examples. The handout's update is not.")
def step_divided_by_n(X, y, alpha, *args, **settings):
    return descent(X, y, alpha / len(y), *args, **settings)


@mistake(SGD, "That is the analytic solution. fit_SGD has to take the steps itself.")
def analytic_solution(X, y, *args, **settings):
    return reference.fit(X, y)


@mistake(NORMALIZE, "That is the sample standard deviation (ddof=1). Use the population's.")
def sample_deviation(values):
    return normalize(values, ddof=1)


@mistake(
    NORMALIZE, "That uses one mean and deviation for the whole array. Each column has its own."
)
def whole_array_statistics(values):
    return normalize(values, axis=None)


@mistake(NORMALIZE, "Only the array came back. Return (normalized, means, stds).")
def array_only(values):
    return normalize(values)[0]
