"""Running the program again, beside the folder and the figure that its first run left."""

from pathlib import Path

import numpy as np

from rubric.support.correct import DATA_FILES, load_dataset
from rubric.support.runs import FIGURE, run_again

_HOUSING = Path("data", DATA_FILES["housing"])
_QUICK_ROWS = 12


def second_run_problem(first_run):
    """Why a second housing run fails, or leaves the old figure in place. None if it works.

    SGD can take minutes, so the program first gets data on which it stops at once. Only the real
    data can fail it, though, since a correct program may be unable to use the other.
    """
    real_data = _HOUSING.read_bytes()
    np.savetxt(_HOUSING, _rows_with_nothing_to_learn(), delimiter=",")
    if not _problem(run_again(first_run, after=first_run), first_run):
        return None
    _HOUSING.write_bytes(real_data)
    return _problem(run_again(first_run, after=first_run), first_run)


def _rows_with_nothing_to_learn():
    """Each example comes four times, with targets whose steps of SGD cancel each other."""
    X, y = load_dataset("housing")
    targets = y.mean() + y.std() * np.tile([1, -1, -1, 1], _QUICK_ROWS)
    return np.c_[np.repeat(X[:_QUICK_ROWS], 4, axis=0), targets]


def _problem(run, first_run):
    # A crash that the first run has too is charged for by the check that the runs finish.
    if run.fault and not (first_run.fault and first_run.fault.cause == run.fault.cause):
        return str(run.fault)
    if not any(figure.path is not None for figure in run.figures):
        return f"{run.command} did not save {FIGURE} again."
    return None
