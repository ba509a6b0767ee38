"""figures/cost_J.pdf, as the housing run makes it."""

import ast
import re

import numpy as np
from gradescope_utils.autograder_utils.decorators import tags, weight

from autograder import checks

from rubric import replay
from rubric.output import read, run_on

FIGURE = "figures/cost_J.pdf"


def saved_axes():
    """What was in the figure when it was saved. A wrong file name is charged for elsewhere."""
    run = run_on("housing")
    saved = [figure for figure in run.figures if figure.path is not None]
    named = [figure for figure in saved if figure.path.lower().endswith(FIGURE.lower())]
    if not saved:
        run.check()
        raise checks.Fault(f"{run.command} did not save a matplotlib figure as {FIGURE}.")
    drawn = [
        a for figure in named[-1:] or saved for a in figure.axes if any(len(s.x) for s in a.series)
    ]
    if not drawn:
        raise checks.Fault(
            f"{FIGURE} is blank. Save it after plotting, and before closing or clearing the figure."
        )
    return drawn


@weight(2)
@tags("figure")
def test_figure_is_recreated():
    """The housing run creates figures/cost_J.pdf, even when there is no figures folder"""
    run = run_on("housing")
    if run.folder.find(FIGURE):
        pdf = checks.read_pdf(FIGURE, made_by=run, show=True)
        saved_axes()
        assert pdf.inked, f"{FIGURE} is blank."
    else:
        saved_axes()
        paths = ", ".join(sorted({figure.path for figure in run.figures if figure.path}))
        raise AssertionError(f"The plot was saved as {paths or 'something else'}, not as {FIGURE}.")
    first = checks.shared_run("housing").fault
    if run.folder is not checks.shared_run("housing").folder and "FileNotFoundError" in str(first):
        raise AssertionError(f"Create the figures folder in code if it does not exist.\n{first}")
    for name in ("run_regression.py", "LinearRegression.py"):
        assert not (line := unguarded_mkdir(name)), (
            f"{name}, line {line}, fails when the folder exists already, as on a second run."
        )


def unguarded_mkdir(name):
    """Read from the source, since a second housing run would double the time."""
    text = re.sub("#.*", "", checks.read_text(name))
    if "dir" not in text or re.search(r"exists|is_?dir|listdir|rmtree|suppress|except\b", text):
        return None
    for node in ast.walk(checks.syntax_tree(name)):
        if isinstance(node, ast.Call) and re.search("(mkdir|makedirs)$", ast.unparse(node.func)):
            arguments = [*node.args[1:], *(k.value for k in node.keywords if k.arg != "parents")]
            if all(ast.unparse(argument) == "False" for argument in arguments):
                return node.lineno
    return None


@weight(1)
@tags("figure")
def test_axes_are_labelled():
    """Both axes of the plot are labelled"""
    drawn = saved_axes()
    curves = [axes for axes in drawn if any(map(is_cost_curve, axes.series))] or drawn
    axes = max(curves, key=lambda axes: bool(axes.xlabel.strip()) + bool(axes.ylabel.strip()))
    assert axes.xlabel.strip(), "The x axis has no label."
    assert axes.ylabel.strip(), "The y axis has no label."
    x_time, y_time = (
        re.search("epoch|iter", label.lower()) for label in (axes.xlabel, axes.ylabel)
    )
    swapped = y_time and not x_time and "cost" in axes.xlabel.lower()
    assert not swapped, "The epoch belongs on the x axis, and the cost on the y axis."


@weight(2)
@tags("figure")
def test_plot_shows_the_cost():
    """The plot shows the cost after each epoch"""
    series = [series for axes in saved_axes() for series in axes.series]
    assert any(map(is_cost_curve, series)), (
        "No line in the plot is the cost after each epoch of your SGD run, against the epoch."
    )


def is_cost_curve(series):
    x, y, sgd = series.x, series.y, replay.replay()
    if not len(x) or not np.allclose(x, np.round(x)) or (np.diff(x) <= 0).any() or x[-1] > 1e9:
        return False
    for first in (0, 1, -1):  # The history may start with J(0), and be counted from 0 or 1.
        epochs, end = np.round(x).astype(int) + first, min(sgd.stops, default=np.inf)
        if len(x) >= min(end, 5) and epochs[0] >= 0 and end <= epochs[-1] < len(sgd.costs):
            real = epochs > 0  # The value before the first epoch may be a dummy.
            if np.allclose(y[real], sgd.costs[epochs[real]], rtol=1e-4):
                return True
    if sgd.genuine and replay.their_sgd_is_right():
        return False
    # Their SGD, cost or settings are wrong, which has its own price. It has to show their run.
    printed = read(run_on("housing"))
    costs, counts = printed.numbers("cost", "sgd"), replay.epochs_printed(printed)
    ends_there = not costs or not np.isfinite(y[-1]) or any(n.fits(y[-1], 1e-4) for n in costs)
    long_enough = not counts or any(abs(count - x[-1]) <= 2 for count in counts)
    return ends_there and long_enough and (len(x) > 2 or x[-1] <= 2)
