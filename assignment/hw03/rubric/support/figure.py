"""Finding the plot that the housing run saved, and telling whether it shows the cost."""

import re

import numpy as np

from autograder import checks

from rubric import tolerances
from rubric.support.calls import student_sgd_is_correct
from rubric.support.output import epoch_counts, read_output
from rubric.support.replay import replay_sgd
from rubric.support.runs import FIGURE, run_on

_LARGEST_EPOCH = 1e9
# A long run may be plotted at only some of its epochs, but not at fewer than this.
_FEWEST_POINTS = 5


def saved_axes():
    """The axes that had something drawn on them when the figure was saved.

    This fails the test if there are none. A wrong file name costs only the check that the figure
    is recreated, so if no figure has the right name, every saved figure counts.
    """
    run = run_on("housing")
    saved = [figure for figure in run.figures if figure.path is not None]
    if not saved:
        run.check()
        raise checks.Fault(f"{run.command} did not save a matplotlib figure as {FIGURE}.")
    rightly_named = [figure for figure in saved if figure.path.lower().endswith(FIGURE.lower())]
    figures = rightly_named[-1:] or saved
    drawn = [axes for figure in figures for axes in figure.axes if _has_points(axes)]
    if not drawn:
        raise checks.Fault(
            f"{FIGURE} is blank. Save it after plotting, and before closing or clearing the figure."
        )
    return drawn


def _has_points(axes):
    return any(len(series.x) for series in axes.series)


def saved_paths(run):
    return sorted({figure.path for figure in run.figures if figure.path})


def main_axes():
    """The best labelled of the axes that show the cost, or of all the axes if none does."""
    drawn = saved_axes()
    return max([axes for axes in drawn if shows_cost_curve(axes)] or drawn, key=_label_count)


def _label_count(axes):
    return bool(axes.xlabel.strip()) + bool(axes.ylabel.strip())


def labels_are_swapped(axes):
    xlabel, ylabel = axes.xlabel.lower(), axes.ylabel.lower()
    return "cost" in xlabel and _names_epochs(ylabel) and not _names_epochs(xlabel)


def _names_epochs(label):
    return bool(re.search("epoch|iter", label))


def shows_cost_curve(axes):
    return any(_is_cost_curve(series.x, series.y) for series in axes.series)


def _is_cost_curve(x, y):
    replay = replay_sgd()
    if not _could_be_epochs(x):
        return False
    if _follows_replay(x, y, replay):
        return True
    if replay.gives_printed_result and student_sgd_is_correct():
        return False
    # The student's SGD, cost or printed settings are wrong, and other checks charge for that. The
    # replay is then no guide, so the curve only has to agree with what the run printed.
    return _agrees_with_output(x, y, read_output(run_on("housing")))


def _could_be_epochs(x):
    """Whether the values are whole numbers that rise."""
    if not len(x) or not np.allclose(x, np.round(x)):
        return False
    return not (np.diff(x) <= 0).any() and x[-1] <= _LARGEST_EPOCH


def _follows_replay(x, y, replay):
    """Whether the points are the replay's costs, and go on until it could stop."""
    earliest_stop = min(replay.possible_stops, default=np.inf)
    if len(x) < min(earliest_stop, _FEWEST_POINTS):
        return False
    for shift in (0, 1, -1):  # The history may start with J(0), and be counted from 0 or from 1.
        epochs = np.round(x).astype(int) + shift
        if epochs[0] >= 0 and earliest_stop <= epochs[-1] < len(replay.costs):
            compared = epochs > 0  # The value before the first epoch may be a dummy.
            real_costs = replay.costs[epochs[compared]]
            if np.allclose(y[compared], real_costs, rtol=tolerances.PLOTTED_COST):
                return True
    return False


def _agrees_with_output(x, y, printed):
    """Whether the curve ends at the printed cost and epoch, so far as those are printed."""
    costs, counts = printed.numbers("cost", "sgd"), epoch_counts(printed)
    last_epoch, last_cost = x[-1], y[-1]
    ends_at_cost = (
        not costs
        or not np.isfinite(last_cost)
        or any(cost.fits(last_cost, tolerances.PLOTTED_COST) for cost in costs)
    )
    ends_at_epoch = not counts or any(
        abs(count - last_epoch) <= tolerances.PLOTTED_EPOCHS for count in counts
    )
    # One or two points across a longer run are a marker or a reference line, not its history.
    is_history = len(x) > 2 or last_epoch <= 2
    return ends_at_cost and ends_at_epoch and is_history
