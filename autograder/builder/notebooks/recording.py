"""The masters' own run, from which checks take their expected values."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path

from autograder.builder import twin
from autograder.builder.course import Source
from autograder.grading.grader import Grader
from autograder.grading.parents import Parents
from autograder.model.bundle import Bundle
from autograder.model.errors import UserError
from autograder.model.results import Grade, GradedTest, Row
from autograder.proxy.notebooks.recorded import EXHIBIT


@dataclasses.dataclass
class Recording:
    values: dict[str, dict[str, str]]
    not_isolated: dict[str, str]  # Why each check that passes only in the worker fails isolated.


class FailedChecks(UserError):
    """The master fails these checks both ways. The message is about the first."""

    def __init__(self, message: str, rows: Sequence[Row]) -> None:
        super().__init__(message)
        self.rows = rows


def record(source: Source, bundle: Bundle, python: Path) -> Recording:
    """Grade the solution with a bundle that is recording. Raises UserError if a check is wrong."""
    recording = Recording({}, {})
    with Parents(bundle, python) as parents:
        grader = Grader(parents, trusted=True)
        failed = _run(grader, bundle.tests, recording)
        moved = [in_worker(row.test) for row in failed if not row.test.in_worker]
        for test in moved:
            recording.values.pop(test.id, None)
        still_failing = {row.test.id for row in _run(grader, moved, recording)} if moved else set()
    if wrong := [row for row in failed if row.test.in_worker or row.test.id in still_failing]:
        raise FailedChecks(_wrong(source, bundle, wrong[0]), wrong)
    for row in failed:
        recording.not_isolated[row.test.id] = f"the solution fails isolated: {twin.why(row)}"
    return recording


def in_worker(test: GradedTest) -> GradedTest:
    return dataclasses.replace(test, in_worker=True)


def _run(grader: Grader, tests: Sequence[GradedTest], recording: Recording) -> list[Row]:
    """The check cells that failed. The build's proof reports on tests in files."""
    grade: Grade = grader.grade(grader.bundle.solution, tests)
    if grade.fault:
        raise UserError(f"{grader.bundle.name}: grading failed: {grade.fault}")
    for exhibit in (each for each in grade.exhibits if each.kind == EXHIBIT):
        test, key = json.loads(exhibit.title)
        recording.values.setdefault(test, {}).setdefault(key, exhibit.body)
    return [row for row in grade.rows if row.test.is_cell and not (row.passed or row.fell_short)]


def _wrong(source: Source, bundle: Bundle, row: Row) -> str:
    check = bundle.cell_checks[row.test.id]
    # When the check itself broke, the message is meant for students.
    detail = row.trace.strip() if row.doubtful or row.grader_fault else row.message
    return (
        f"{source.solution / check.notebook}, cell {check.number}: the master fails its own check "
        f'"{row.test.title}".\n{detail}\nA check sees the names that the cells above it set, but '
        "not those that other checks set. See docs/notebooks.md."
    )
