"""figures/cost_J.pdf, as the housing run makes it."""

import re

import numpy as np

from autograder.checks import Fault, limits, read_pdf, settings

from rubric import graded, load, path_of, program, sgd
from rubric.housing import replay
from rubric.program import FIGURE, run_on


@graded("figure", 2)
@limits(seconds=settings().runs["housing"].seconds)
def test_figure_is_recreated():
    """The housing run creates figures/cost_J.pdf, even when there is no figures folder"""
    run, first = run_on("housing"), program.first_run("housing")
    saved_axes()
    paths = ", ".join(sorted({each.path for each in run.figures if each.path})) or "something else"
    if not (run.folder.find(FIGURE) and read_pdf(FIGURE, made_by=run, show=True).inked):
        raise Fault(f"{FIGURE} is missing or blank. The plot was saved as {paths}.")
    if run is not first and program.met(first, "FileNotFoundError"):
        raise Fault(f"Create the figures folder in code if it does not exist.\n{first.fault}")
    if problem := second_run_problem(run):
        raise Fault(f"A second run, when {FIGURE} exists already, goes wrong.\n{problem}")


@graded("figure", 1)
def test_axes_are_labelled():
    """Both axes of the plot are labelled"""
    plots = list(filter(shows_the_cost, saved_axes())) or saved_axes()
    labels = [(axes.xlabel.strip().lower(), axes.ylabel.strip().lower()) for axes in plots]
    x, y = max(labels, key=all)
    if not (x and y):
        raise Fault(f"The {'y' if x else 'x'} axis has no label.")
    if "cost" in x and re.search("epoch|iter", y) and not re.search("epoch|iter", x):
        raise Fault("The epoch belongs on the x axis, and the cost on the y axis.")


@graded("figure", 2)
def test_plot_shows_the_cost():
    """The plot shows the cost after each epoch"""
    assert any(map(shows_the_cost, saved_axes())), "No line is your SGD's cost against the epoch."


def saved_axes():
    """The plots that were saved. A wrong file name costs only the first check."""
    run = run_on("housing")
    if not (saved := [figure for figure in run.figures if figure.path is not None]):
        raise run.fault or Fault(f"{run.command} did not save a matplotlib figure as {FIGURE}.")
    figures = [each for each in saved if each.path.lower().endswith(FIGURE.lower())][-1:] or saved
    if drawn := [a for each in figures for a in each.axes if any(len(s.x) for s in a.series)]:
        return drawn
    raise Fault(f"{FIGURE} is blank. Save it after plotting, and before closing the figure.")


def second_run_problem(first):
    """SGD can take minutes, so the real data is used only if the program fails on quick data."""
    X, y = load("housing")
    targets = y.mean() + y.std() * np.tile([1, -1, -1, 1], 12)  # Their steps cancel each other.
    for rows in np.c_[np.repeat(X[:12], 4, axis=0), targets], np.c_[X, y]:
        np.savetxt(path_of("housing"), rows, delimiter=",")
        run = program.run_again(first, after=first)
        fault = None if program.failed_alike(run, first) else run.fault
        if not fault and any(figure.path is not None for figure in run.figures):
            return None
    return fault or f"{run.command} did not save {FIGURE} again."


def shows_the_cost(axes):
    curves = [(each.x, each.y) for each in axes.series if len(each.x) and each.x[-1] < 1e9]
    curves = [(x, y) for x, y in curves if np.allclose(x, x.round()) and (np.diff(x) > 0).all()]
    return any(follows_replay(x, y) or ends_as_printed(x, y) for x, y in curves)


def follows_replay(x, y):
    costs, earliest_stop = replay().costs, min(replay().stops, default=np.inf)
    # The history may start with J(0) or a dummy, and be counted from 0 or from 1.
    return len(x) >= min(earliest_stop, 5) and any(
        np.allclose(y[epochs > 0], costs[epochs[epochs > 0]], rtol=1e-4)
        for epochs in (x.round().astype(int) + shift for shift in (0, 1, -1))
        if epochs[0] >= 0 and earliest_stop <= epochs[-1] < len(costs)
    )


def ends_as_printed(x, y):
    if replay().ends and sgd.is_correct():  # Otherwise the replay is no guide, and this must do.
        return False
    printed = program.output(run_on("housing"))
    costs, counts = printed.numbers("cost", "sgd"), program.epoch_counts(printed)
    at_cost = not (costs and np.isfinite(y[-1])) or any(cost.fits(y[-1], 1e-4) for cost in costs)
    at_epoch = not counts or any(abs(count - x[-1]) <= 2 for count in counts)
    return at_cost and at_epoch and (len(x) > 2 or x[-1] <= 2)  # Two points are a reference line.
