"""The work that the pool's processes do for an audit."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from autograder.audit.changes import Change
from autograder.builder import differences, examples
from autograder.grading.attempt import NOT_REACHED
from autograder.grading.grader import Grader
from autograder.model.results import Grade, GradedTest, Row


class NoGrade(Exception):
    """The machine or the autograder failed, so nothing has been learnt."""


@dataclass(frozen=True)
class Trial:
    """One grading: of a change, or of a folder that is there already."""

    key: str
    upload: Change | Path
    tests: Sequence[GradedTest] | None = None
    # With the solution's score for each test, by its id, grading stops at the first lost point.
    stop_below: Mapping[str, float] | None = None


@dataclass(frozen=True)
class Comparison:
    """Some changes with their isolated rows, to be run under pytest too."""

    python: Path
    solution: list[Row]
    changes: list[tuple[Change, list[Row]]]


def grade(start_grader: Callable[[], Grader], trial: Trial) -> list[Row]:
    """The rows that were reached."""
    grader, scores = start_grader(), trial.stop_below
    until = None if scores is None else lambda row: row.score < scores[row.test.id]
    with tempfile.TemporaryDirectory() as scratch:
        if isinstance(upload := trial.upload, Change):
            upload.make(grader.bundle.solution, upload := Path(scratch, "change"))
        result = grader.grade(upload, trial.tests, until=until)
    if result.fault or result.refusal:
        raise NoGrade(result.fault or result.refusal)
    return [row for row in result.rows if row.message != NOT_REACHED]


def compare(start_grader: Callable[[], Grader], comparison: Comparison) -> dict[str, str]:
    """Why some tests differ under pytest, by their ids. Each reason names its change's id."""
    grader = start_grader()
    bundle = grader.bundle
    made = [examples.Submission("the solution", bundle.solution)]
    grades = {bundle.solution: Grade(comparison.solution)}
    with tempfile.TemporaryDirectory() as scratch:
        for change, rows in comparison.changes:
            change.make(bundle.solution, folder := Path(scratch, change.id))
            # Like a wrong example, a change may fail any test by running out of time.
            made.append(examples.Submission(f"change {change.id}", folder, fails=["*"]))
            grades[folder] = Grade(rows)
        return differences.find(bundle, comparison.python, bundle.tests, made, grades, grader)
