"""One attempt at grading an unpacked submission: filling in the rows as a runner reports them."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

from autograder.grading.deadline import Deadline
from autograder.grading.parents import Parents
from autograder.model.errors import MachineError
from autograder.model.results import Exhibit, Grade, Row

NOT_REACHED = "Not checked: grading stopped before it reached this check."
_STOPPED = "The check could not use your result: it stopped the process that runs the checks."
Until = Callable[[Row], bool]


def reached(grade: Grade) -> int:
    """How many rows of an unfinished grade have been filled in."""
    return sum(row.message != NOT_REACHED for row in grade.rows)


class Attempt:
    def __init__(
        self,
        grade: Grade,
        deadline: Deadline,
        on_progress: Callable[[Grade], object],
        until: Until | None = None,
    ) -> None:
        """With `until`, the attempt ends at the first row that it accepts."""
        self._until = until
        self.grade, self._deadline, self._on_progress = grade, deadline, on_progress
        self._waiting = {row.test.id: index for index, row in enumerate(grade.rows)}
        self._running: str | None = None
        self._changed = False
        # This is something that either the submission or the machine could have caused.
        self.mishap = ""

    def run(self, parents: Parents, job: dict[str, Any]) -> None:
        """Fill in every row. If a runner stops, a new one takes the tests that are left."""
        job = job | {"may_stop": bool(self._until)}
        while self._waiting:
            self._running = None
            tests = [self.grade.rows[index].test for index in self._waiting.values()]
            times = {"seconds": self._deadline.left, "wall_seconds": self._deadline.wall_left}
            with contextlib.closing(parents.run(job | times | {"tests": tests})) as events:
                for kind, value in events:
                    self._handle(kind, value)
                    if kind == "stopped" or not self._waiting:
                        break

    def _handle(self, kind: str, value: Any) -> None:
        match kind:
            case "begin":
                self._running = value
            case "row" if value["test"]["id"] in self._waiting:
                self._fill(value.pop("test")["id"], **value)
            case "note" if value not in self.grade.notes:
                self.grade.notes.append(value)
            case "exhibit" if Exhibit(**value) not in self.grade.exhibits:
                self.grade.exhibits.append(Exhibit(**value))
            case "refund":
                self._deadline.refund(value)
            case "tick":
                self._tick()
            case "machine":
                raise MachineError(value)
            case "mishap":
                self.mishap = value
            case "stopped":
                self._blame_running_test(value)

    def _fill(self, test_id: str, **fields: Any) -> None:
        if (index := self._waiting.pop(test_id, None)) is None:
            return  # An earlier row has ended the attempt.
        self.grade.rows[index] = row = Row(self.grade.rows[index].test, **fields)
        self._changed = True
        if self._until and self._until(row):
            self._waiting.clear()

    def _tick(self) -> None:
        if self._deadline.has_passed():
            for test_id in list(self._waiting):
                late = "Not checked: your submission used up the overall deadline"
                self._fill(test_id, message=f"{late}, which is the time for all checks together.")
        elif self._changed:
            self._on_progress(self.grade)
            self._changed = False

    def _blame_running_test(self, reason: str) -> None:
        """If no test was running, none of the rest can be run either."""
        self.mishap = reason
        for test_id in [self._running] if self._running in self._waiting else list(self._waiting):
            self._fill(str(test_id), message=_STOPPED, trace=reason)
