"""The lab's known mistakes, and those of its checks that are not cells of the master."""

import numpy as np
import pytest
from gradescope_utils.autograder_utils.decorators import tags, visibility, weight
from ml_first_principles import LinearRegression, RidgeRegression, standardize
from ridge_rules import spy_on_ridge

from autograder.checks import Fault, expect, mistake, notebook

hidden = visibility("after_published")

# Twelve noisy examples with three features.
rng = np.random.default_rng(5)
X = rng.normal([3, -2, 8], [1, 4, 0.5], size=(12, 3)).round(2)
Y = (X @ [1, 0.5, -2] + 7 + rng.normal(size=12)).round(2)

# Noisy samples of a sine curve, for the sweep over polynomial degrees.
X_TRAIN, X_TEST = rng.uniform(-1, 1, 25), rng.uniform(-1, 1, 40)
Y_TRAIN, Y_TEST = (np.sin(3 * x) + rng.normal(scale=0.2, size=x.size) for x in (X_TRAIN, X_TEST))


def add_ones(X):
    return np.c_[np.ones(len(X)), X]


@weight(1)
@tags("structure")
def test_notebook_opens():
    """exercises.ipynb is a notebook"""
    notebook()


# Exercise 1

HAND_DESIGN, HAND_Y = add_ones(np.arange(3.0)), np.array([1.0, 3, 2])
HAND_THETA = np.linalg.lstsq(HAND_DESIGN, HAND_Y)[0]


@mistake("X_ex1", "The column of ones comes first.")
def ones_on_the_right():
    return HAND_DESIGN[:, ::-1]


@mistake("X_ex1", "That is the transpose. Each point has a row.")
def transposed():
    return HAND_DESIGN.T


@mistake("X_ex1", "The column of ones is missing.")
def only_the_feature():
    return HAND_DESIGN[:, 1:]


@mistake("XtX", "That is A times its transpose. The transpose goes on the left.")
def outer_product():
    return HAND_DESIGN @ HAND_DESIGN.T


@mistake("theta_hand", "The intercept comes first.", name="swapped")
def intercept_last():
    return HAND_THETA[::-1]


@mistake("residual", "The sign is flipped: take prediction minus y.", name="flipped")
def residual_flipped():
    return HAND_Y - HAND_DESIGN @ HAND_THETA


# Exercise 2


def correct_ridge(X, y, alpha):
    model = RidgeRegression(alpha).fit(X, y)
    return model.coef_, model.intercept_


@mistake("notebook.ridge_closed_form", "The intercept is penalized too. Centre the data instead.")
def intercept_penalized(X, y, alpha):
    design = add_ones(X)
    theta = np.linalg.solve(design.T @ design + alpha * np.eye(design.shape[1]), design.T @ y)
    return theta[1:], theta[0]


@mistake(
    "notebook.ridge_closed_form", "The intercept is just the mean of y. The means of X matter too."
)
def intercept_is_the_mean(X, y, alpha):
    return correct_ridge(X, y, alpha)[0], y.mean()


@mistake("notebook.ridge_closed_form", "The data was not centred before solving.")
def not_centred(X, y, alpha):
    w = np.linalg.solve(X.T @ X + alpha * np.eye(X.shape[1]), X.T @ y)
    return w, y.mean() - X.mean(axis=0) @ w


@mistake(
    "notebook.ridge_closed_form", "alpha is scaled by the number of examples; it should not be."
)
def alpha_times_n(X, y, alpha):
    return correct_ridge(X, y, alpha * len(y))


@mistake(
    "notebook.ridge_closed_form", "alpha was added to every entry. It belongs on the diagonal."
)
def alpha_everywhere(X, y, alpha):
    centred = X - X.mean(axis=0)
    w = np.linalg.solve(centred.T @ centred + alpha, centred.T @ y)
    return w, y.mean() - X.mean(axis=0) @ w


@mistake("notebook.ridge_closed_form", "The two results are swapped: the slopes come first.")
def intercept_first(X, y, alpha):
    return correct_ridge(X, y, alpha)[::-1]


@mistake("notebook.ridge_closed_form", "The intercept has the wrong sign on its second term.")
def means_added(X, y, alpha):
    w = correct_ridge(X, y, alpha)[0]
    return w, y.mean() + X.mean(axis=0) @ w


@mistake("notebook.ridge_closed_form", "alpha has no effect on the result.")
def no_penalty(X, y, alpha):
    return correct_ridge(X, y, 0)


@mistake("notebook.ridge_closed_form", "X has one mean for all its columns. Give mean an axis.")
def one_mean_for_all(X, y, alpha):
    centred = X - X.mean()
    w = np.linalg.solve(
        centred.T @ centred + alpha * np.eye(X.shape[1]), centred.T @ (y - y.mean())
    )
    return w, y.mean() - X.mean() * w.sum()


def expect_ridge(X, y, alpha):
    spy_on_ridge([], X, y, alpha)
    expect(notebook()["ridge_closed_form"], X, y, alpha, equals=correct_ridge(X, y, alpha))


@weight(2)
@tags("ridge")
@hidden
def test_ridge_without_penalty():
    """Exercise 2: with alpha = 0 it is least squares, and it leaves its arguments alone"""
    expect_ridge(X, Y, 0.0)
    features, target = X.copy(), Y.copy()
    notebook()["ridge_closed_form"](features, target, 0.0)
    unchanged = np.array_equal(features, X) and np.array_equal(target, Y)
    assert unchanged, "ridge_closed_form changed an array that it was given."


@weight(3)
@tags("ridge")
@hidden
def test_ridge_any_shape():
    """Exercise 2: any penalty, one feature, or more features than examples"""
    for features, target, alpha in [
        (X, Y, 0.3),
        (X, Y, 50.0),
        (X[:, :1], Y, 2.0),
        (X[:2], Y[:2], 1.0),
    ]:
        expect_ridge(features, target, alpha)


@weight(4)
@tags("ridge")
@hidden
def test_ridge_rules():
    """Exercise 2: it uses np.linalg.solve, and forms no inverse"""
    inverses = ["numpy.linalg.inv", "numpy.linalg.pinv"]
    calls = spy_on_ridge(["numpy.linalg.solve", *inverses], X, Y, 2.0)
    for name in inverses:
        assert not calls[name], f"ridge_closed_form calls {name}. Solve the system instead."
    assert calls["numpy.linalg.solve"], "ridge_closed_form does not call np.linalg.solve."
    for matrix, right_side in calls["numpy.linalg.solve"]:
        inverts = np.array_equal(right_side, np.eye(len(matrix)))
        assert not inverts, "Solving against the identity matrix forms the inverse."


# Exercise 3


def correct_condition(A, alpha=0.0):
    return float(np.linalg.cond(A.T @ A + alpha * np.eye(A.shape[1])))


@mistake(
    "notebook.gram_condition", "That is the condition number of A itself, the square root of ours."
)
def condition_of_a(A, alpha=0.0):
    return float(np.linalg.cond(A))


@mistake("notebook.gram_condition", "alpha has no effect on the result.")
def alpha_ignored(A, alpha=0.0):
    return correct_condition(A)


@mistake("notebook.gram_condition", "alpha was added to every entry. It belongs on the diagonal.")
def alpha_on_every_entry(A, alpha=0.0):
    return float(np.linalg.cond(A.T @ A + alpha))


@mistake("notebook.gram_condition", "The ratio is upside down: the largest eigenvalue goes on top.")
def smallest_over_largest(A, alpha=0.0):
    return 1 / correct_condition(A, alpha)


@mistake("notebook.gram_condition", "That uses A times its transpose. Put the transpose first.")
def rows_for_columns(A, alpha=0.0):
    return correct_condition(A.T, alpha)


@mistake("notebook.gram_condition", "A has its column of ones already. Do not add another.")
def ones_added_again(A, alpha=0.0):
    return correct_condition(add_ones(A), alpha)


@weight(2)
@tags("conditioning")
@hidden
def test_condition_with_ridge():
    """Exercise 3: gram_condition with a penalty, even on dependent columns"""
    for design, alpha in [(add_ones(X), 0.5), (add_ones(X[:, [0, 0]]), 3.0)]:
        expect(notebook()["gram_condition"], design, alpha, equals=correct_condition(design, alpha))


# Exercise 4


def correct_sweep(x_train, y_train, x_test, y_test, degrees, loss=lambda p, y: (p - y) ** 2):
    fits = [np.polynomial.Polynomial.fit(x_train, y_train, degree) for degree in degrees]
    return [
        [float(np.mean(loss(fit(x), y))) for fit in fits]
        for x, y in ((x_train, y_train), (x_test, y_test))
    ]


@mistake("notebook.degree_sweep", "Those are root mean squared errors. Leave out the square root.")
def root_mean_square(*args):
    return np.sqrt(correct_sweep(*args)).tolist()


@mistake("notebook.degree_sweep", "Those are sums of squared errors. Take the mean.")
def sum_for_mean(x_train, y_train, x_test, y_test, degrees):
    means = np.array(correct_sweep(x_train, y_train, x_test, y_test, degrees))
    return (means * [[len(x_train)], [len(x_test)]]).tolist()


@mistake(
    "notebook.degree_sweep",
    "The model is fitted again to the test set. Fit it only to the training set.",
)
def fitted_to_the_test_set(x_train, y_train, x_test, y_test, degrees):
    return [
        correct_sweep(x, y, x, y, degrees)[0] for x, y in ((x_train, y_train), (x_test, y_test))
    ]


@mistake("notebook.degree_sweep", "The two results are swapped: the training errors come first.")
def swapped(*args):
    return correct_sweep(*args)[::-1]


@mistake("notebook.degree_sweep", "Those are values of R², which `score` gives. Compute the MSE.")
def r_squared(*args):
    return correct_sweep(*args, loss=lambda p, y: 1 - (p - y) ** 2 / y.var())


@mistake("notebook.degree_sweep", "Those are mean absolute errors. Square the errors instead.")
def mean_absolute(*args):
    return correct_sweep(*args, loss=lambda p, y: abs(p - y))


@mistake("notebook.degree_sweep", "A column minus a 1-D array is a whole table. Keep y 1-D.")
def broadcast(*args):
    return correct_sweep(*args, loss=lambda p, y: (p - y[:, None]) ** 2)


@mistake("notebook.degree_sweep", "It counts degrees from 1 by itself. Loop over `degrees`.")
def own_degrees(x_train, y_train, x_test, y_test, degrees):
    return correct_sweep(x_train, y_train, x_test, y_test, range(1, len(degrees) + 1))


def expect_sweep(*args):
    expect(notebook()["degree_sweep"], *args, equals=correct_sweep(*args), tolerance=1e-5)


@weight(3)
@tags("degree-sweep")
@hidden
def test_sweep_any_degrees():
    """Exercise 4: degree_sweep on other data and degrees"""
    expect_sweep(X_TRAIN, Y_TRAIN, X_TEST, Y_TEST, range(1, 8))
    expect_sweep(X_TRAIN, Y_TRAIN, X_TEST, Y_TEST, [2, 5])


def student_errors():
    """The student's own training errors and test errors, with one of each for every degree.

    The best degree and the plot are judged against these, so that a mistake in degree_sweep costs
    only the tests of that function.
    """
    try:
        curves = np.array([notebook()["train_mse"], notebook()["test_mse"]], dtype=float)
    except (TypeError, ValueError):
        curves = np.zeros(0)
    if curves.shape != (2, 9):
        raise Fault(
            "train_mse and test_mse should each have one number for each degree from 1 to 9."
        )
    return curves


def student_test_errors():
    return student_errors()[1]


def degree_with_least_test_error():
    return int(student_test_errors().argmin()) + 1


def plots_of(curve, name, any_x=False):
    """(figure, axes, is_logarithmic) for each plot of these errors against the degree.

    Plotting the logarithms of the errors counts as a logarithmic scale. With no such plot, the
    test fails.
    """
    plots, problem = [], f"No plot shows {name} against the degrees 1 to 9."
    for figure in notebook().figures:
        for axes in figure.axes:
            for series in (s for s in axes.series if len(s.y) == len(curve)):
                as_logs = any(np.allclose(series.y, log(curve)) for log in (np.log, np.log10))
                if not (as_logs or np.allclose(series.y, curve, atol=1e-4)):
                    continue
                if any_x or np.array_equal(series.x, range(1, 10)):
                    plots.append((figure, axes, as_logs or axes.yscale != "linear"))
                else:
                    span = f"{series.x[0]:g} to {series.x[-1]:g}"
                    problem = f"The errors are plotted against {span}. Give the degrees as x."
    if not plots:
        raise notebook().failure(r"\b(plt|fig|ax)\.") or Fault(problem)
    return plots


def mark_positions(axes):
    """The x at the middle of each line, marker, band or note that is at most one degree wide."""
    marks = [drawn.x for drawn in (*axes.series, *axes.texts, *axes.highlights) if len(drawn.x)]
    return [(x.min() + x.max()) / 2 for x in marks if np.ptp(x) <= 1]


@weight(2)
@tags("degree-sweep")
def test_plot_has_both_curves():
    """Exercise 4: the plot shows both errors against the degree"""
    train_errors, test_errors = student_errors()
    plots_of(train_errors, "train_mse")  # This fails the test if they are not plotted.
    figure, _, _ = plots_of(test_errors, "test_mse")[-1]
    notebook().show(figure)


@weight(1)
@tags("degree-sweep")
def test_plot_axes():
    """Exercise 4: the plot has labelled axes and a logarithmic error scale"""
    plots = plots_of(student_test_errors(), "test_mse", any_x=True)  # The x has its own test.
    logarithmic = [axes for _, axes, log in plots if log]
    assert logarithmic, "The y axis is not logarithmic."
    assert any(a.xlabel.strip() and a.ylabel.strip() for a in logarithmic), "Label both axes."


@weight(1)
@tags("degree-sweep")
def test_plot_marks_the_best_degree():
    """Exercise 4: the plot marks the best degree"""
    accepted_degrees = [degree_with_least_test_error()]
    # A wrong best_degree has its own test, so a mark at the student's choice counts too.
    if isinstance(chosen_degree := notebook()["best_degree"], int | np.integer):
        accepted_degrees.append(chosen_degree)
    plots = plots_of(student_test_errors(), "test_mse")
    marks = [x for _, axes, _ in plots for x in mark_positions(axes)]
    marked = any(abs(x - degree) <= 0.5 for x in marks for degree in accepted_degrees)
    assert marked, "Mark the best degree, with a vertical line, a marker or a note at that point."


# Exercise 5


def correct_stable_rate(X):
    return len(X) / np.linalg.norm(add_ones(X), 2) ** 2


@mistake("notebook.largest_stable_rate", "The design matrix is missing its column of ones.")
def no_column_of_ones(X):
    return len(X) / np.linalg.norm(X, 2) ** 2


@mistake("notebook.largest_stable_rate", "That is L itself. The rate is 2 / L.")
def returns_l(X):
    return 2 / correct_stable_rate(X)


@mistake("notebook.largest_stable_rate", "That is half of the rate, which is 2 / L and not 1 / L.")
def one_over_l(X):
    return correct_stable_rate(X) / 2


@mistake("notebook.largest_stable_rate", "That is twice the rate. L's matrix has the factor 2 / n.")
def no_factor_of_two(X):
    return correct_stable_rate(X) * 2


@mistake("notebook.largest_stable_rate", "L's matrix is missing its factor 2 / n.")
def no_factor(X):
    return correct_stable_rate(X) * 2 / len(X)


@mistake("notebook.largest_stable_rate", "That uses the smallest eigenvalue. L is the largest.")
def smallest_eigenvalue(X):
    return len(X) / np.linalg.norm(add_ones(X), -2) ** 2


@weight(1)
@tags("scaling")
@hidden
def test_stable_rate():
    """Exercise 5: largest_stable_rate on other data"""
    for features in (X / 10, X[:5, :1]):
        expect(notebook()["largest_stable_rate"], features, equals=correct_stable_rate(features))


def correct_scaled(X, y, lr, solver="gd"):
    scaled = standardize(X)[0]
    model = LinearRegression(solver, lr).fit(scaled, y)
    return model.coef_, model.score(scaled, y)


@mistake("notebook.fit_scaled", 'That is the exact fit. Pass solver="gd" and the given lr.')
def direct_solver(X, y, lr):
    return correct_scaled(X, y, lr, solver="normal")


@mistake("notebook.fit_scaled", "lr has no effect on the result. Pass it to the model.")
def default_rate(X, y, lr):
    return correct_scaled(X, y, LinearRegression().lr)


@mistake("notebook.fit_scaled", "R² is taken on the raw features. Score the scaled ones.")
def scored_on_raw_features(X, y, lr):
    model = LinearRegression("gd", lr).fit(standardize(X)[0], y)
    return model.coef_, model.score(X, y)


@mistake("notebook.fit_scaled", "y was standardized too. Leave it as it is.")
def target_scaled(X, y, lr):
    return correct_scaled(X, (y - y.mean()) / y.std(), lr)


@weight(2)
@tags("scaling")
@hidden
def test_fit_scaled_uses_the_rate():
    """Exercise 5: fit_scaled uses gradient descent at the given rate"""
    expected = correct_scaled(X, Y, 0.0005)
    expect(notebook()["fit_scaled"], X, Y, 0.0005, equals=expected, tolerance=1e-5)


@weight(0.5)
@tags("writeup")
@pytest.mark.parametrize("question", ["3.1", "3.2", "3.3", "3.4", "5.1", "5.2"])
def test_answered(question):
    """Answered, for staff to grade: Question"""
    answer = notebook().answer(f"Question {question}")
    words = [word for word in answer.split() if any(map(str.isalnum, word)) and word != "TODO"]
    assert len(words) >= 2, f"There is no answer under Question {question}."
