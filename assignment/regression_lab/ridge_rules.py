"""Exercise 2's rule against the library's models, which all of its checks hold to."""

from autograder.checks import Fault, notebook, spy

LIBRARY_FITS = [
    "ml_first_principles.RidgeRegression.fit",
    "ml_first_principles.LinearRegression.fit",
]


def spy_on_ridge(names, X, y, alpha):
    """The calls that the student's ridge_closed_form makes to each of the named functions.

    This fails the test if it leaves the work to one of the library's models.
    """
    calls = spy([*names, *LIBRARY_FITS], notebook()["ridge_closed_form"], X.copy(), y.copy(), alpha)
    if any(calls[name] for name in LIBRARY_FITS):
        raise Fault("ridge_closed_form calls one of the library's models. Compute it yourself.")
    return calls
