"""The one grading function, which Gradescope, `grade`, `grade-all`, `audit` and the build use.

The tests run in another process, the runner, which reports each row as it goes. This process only
listens, keeps the deadline and decides whose fault a failure is.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from autograder.grading import handed_in
from autograder.grading.attempt import NOT_REACHED, Attempt, Until
from autograder.grading.deadline import Deadline
from autograder.grading.parents import Parents
from autograder.grading.uploads import Upload, unpack
from autograder.model.errors import ConfinementError, Fault, MachineError, UserError
from autograder.model.results import GRADER_FAULT, Grade, GradedTest
from autograder.model.submission import Submission
from autograder.model.work import Work
from autograder.sandbox import probe

ATTEMPTS = 3
Progress = Callable[[Grade], object]


class Grader:
    """Grades submissions, one after another, with the libraries loaded once."""

    def __init__(
        self, parents: Parents, secrets: Sequence[Path] = (), trusted: bool = False
    ) -> None:
        """Refuses if student code could read `secrets` or is otherwise loose, unless `trusted`."""
        self.bundle, self._parents = parents.bundle, parents
        self._wall_end: float | None = None
        parents.scratch.write_site()
        secrets = [self.bundle.root / "bundle.json", *secrets]
        self.layers, gap = probe.detect(parents.interpreter, parents.scratch, secrets)
        if gap and not trusted:
            raise ConfinementError(f"this machine cannot confine student code: {gap}")

    def list_tests(self) -> list[GradedTest]:
        """Collect the tests. Raises UserError for one that is malformed."""
        tests, deadline = [], self._deadline()
        job = self._job(self._unpack(self.bundle.solution))
        job |= {"tests": None, "seconds": deadline.seconds, "wall_seconds": None}
        with contextlib.closing(self._parents.run(job)) as events:
            for kind, value in events:
                if kind in ("stopped", "machine"):
                    raise UserError(value)
                if kind == "tick" and deadline.has_passed():
                    raise UserError("importing the test files used up the whole deadline")
                if kind == "end":
                    break
                tests += [GradedTest(**value)] if kind == "test" else []
        return tests

    def grade(
        self,
        upload: Upload,
        tests: Sequence[GradedTest] | None = None,
        wall_seconds: float | None = None,
        on_progress: Progress = lambda grade: None,
        until: Until | None = None,
    ) -> Grade:
        """Run all tests, or the given ones. `on_progress` gets the grade so far now and then.

        With `until`, grading ends at the first row that it accepts. The rows up to that one are
        those of a whole grading, and the message of each later one is NOT_REACHED.

        When the machine fails, this tries again. If that lasts, the result has a `fault`, and is
        no grade.
        """
        tests = self.bundle.tests if tests is None else tests
        self._wall_end = None if wall_seconds is None else time.monotonic() + wall_seconds
        if lost := [name for name in self.bundle.files if not (self.bundle.root / name).exists()]:
            return Grade.withheld(tests, f"The autograder is missing its own file {lost[0]}.")
        reason, mishap_before = "", False
        for _ in range(ATTEMPTS):
            try:
                grade, mishap = self._attempt(upload, tests, on_progress, until)
                if not mishap or self._out_of_time():
                    return self._review_doubtful_rows(grade, upload)
                # A mishap that comes again, and never to the solution, is the submission's doing.
                if mishap_before and self._attempt(self.bundle.solution, tests)[1]:
                    return Grade.withheld(tests, "The tests cannot be run to their end.", mishap)
                if mishap_before:
                    return self._review_doubtful_rows(grade, upload)
                reason, mishap_before = "grading was interrupted", True
            except (MachineError, OSError) as error:
                reason = str(error)
                self._parents.restart()
            if self._out_of_time():
                break
        return Grade.withheld(tests, f"The machine failed: {reason}.")

    def look_at(self, upload: Upload, grade: Grade) -> Work:
        """What was handed in, for a report on `grade`. Nothing that happens here changes that."""
        try:
            submission = self._unpack(upload)
            job = self._job(submission) | {"tests": None, "seconds": 0, "wall_seconds": None}
            return handed_in.collect(
                self.bundle, submission, grade, lambda more: self._parents.run(job | more)
            )
        except Fault:  # The grade says why the upload was refused.
            return Work()
        except (MachineError, OSError) as error:
            self._parents.restart()
            return Work(fault=str(error))

    def _attempt(
        self,
        upload: Upload,
        tests: Sequence[GradedTest],
        on_progress: Progress = lambda grade: None,
        until: Until | None = None,
    ) -> tuple[Grade, str]:
        """A grade, and any mishap on the way to it. Raises MachineError or OSError."""
        grade = Grade.unchecked(tests, NOT_REACHED)
        on_progress(grade)
        try:
            submission = self._unpack(upload)
        except Fault as refusal:
            grade = Grade.unchecked(tests, "Not checked: see the top.")
            grade.refusal = str(refusal)
            return grade, ""
        grade.notes, grade.digest = submission.notes, submission.digest
        attempt = Attempt(grade, self._deadline(), on_progress, until)
        attempt.run(self._parents, self._job(submission))
        return grade, attempt.mishap

    def _review_doubtful_rows(self, grade: Grade, upload: Upload) -> Grade:
        """A test that raised an error of its own is at fault if it does so on the solution too."""
        doubted = [row for row in grade.rows if row.doubtful]
        if doubted and upload != self.bundle.solution and not self._out_of_time():
            control = self._attempt(self.bundle.solution, [row.test for row in doubted])[0]
            for row, on_solution in zip(doubted, control.rows, strict=True):
                if on_solution.doubtful:
                    row.message, row.grader_fault = GRADER_FAULT, True
        return grade

    def _unpack(self, upload: Upload) -> Submission:
        folder = self._parents.scratch.new_job() / "upload"
        bundle = self.bundle
        return unpack(upload, bundle.config.submit, bundle.supplied, bundle.starter, folder)

    def _job(self, submission: Submission) -> dict[str, Any]:
        return {
            "folder": str(submission.folder),
            "missing": submission.missing,
            "layers": self.layers,
            "may_stop": False,
            "site": str(self._parents.scratch.site),
        }

    def _deadline(self) -> Deadline:
        wall_left = None if self._wall_end is None else self._wall_end - time.monotonic()
        return Deadline(self.bundle.config.limits.deadline, self._parents.pids, wall_left)

    def _out_of_time(self) -> bool:
        return self._wall_end is not None and time.monotonic() >= self._wall_end
