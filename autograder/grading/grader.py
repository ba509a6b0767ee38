"""The one grading function, which Gradescope, `grade`, `grade-all` and the build all use.

The tests run in a fork, the judge, which reports each row as it goes. This process only listens
and keeps the deadline, so whatever happens over there, there is a grade.
"""

from __future__ import annotations

import contextlib
import gc
import json
import os
import select
import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from autograder.model.bundle import Bundle, cache_folder
from autograder.model.errors import Fault, UserError
from autograder.model.results import GRADER_FAULT, Exhibit, Grade, GradedTest, Row
from autograder.sandbox import SINGLE_THREADED, Sandbox

if TYPE_CHECKING:
    from autograder.grading.uploads import Packed, Submission

PAUSE_SECONDS = 0.2
NOT_REACHED = "Not checked: grading stopped before it reached this check."


class Grader(contextlib.AbstractContextManager["Grader"]):
    """Grades submissions, one after another, with the libraries loaded once."""

    def __init__(
        self,
        bundle: Bundle,
        secrets: Sequence[Path] = (),
        trusted: bool = False,
        sandbox: Sandbox | None = None,
    ) -> None:
        """Refuses if student code could read `secrets` or is otherwise loose, unless `trusted`."""
        self.bundle = bundle
        self.sandbox = sandbox or Sandbox()
        self.sandbox.load(bundle.preload, cache_folder())
        from autograder.sandbox import layers  # Everything from here overlaps the parent's start.

        os.environ.update(SINGLE_THREADED)
        self.layers = layers.detect(self.sandbox.scratch, [bundle.root / "bundle.json", *secrets])
        if self.layers.gap and not trusted:
            self.sandbox.close()
            raise UserError(
                f"this machine cannot confine student code: {self.layers.gap}. "
                "To run it anyway, with your own rights, give --no-sandbox"
            )
        if sys.platform == "linux":  # Elsewhere, a fork cannot use a BLAS that is already loaded.
            _load_libraries(bundle)

    def __exit__(self, *_: object) -> None:
        self.sandbox.close()

    def list_checks(self) -> list[GradedTest]:
        """Collect the tests. Raises UserError for one that is malformed."""
        checks = []
        submission = self._unpack(self.bundle.solution)
        for kind, value in self._judge(submission, None, self.bundle.config.limits.deadline):
            if kind == "fault":
                raise UserError(value)
            checks += [GradedTest(**value)] if kind == "check" else []
        return checks

    def grade(
        self,
        upload: Path | Packed,
        checks: Sequence[GradedTest] | None = None,
        seconds: float | None = None,
        on_progress: Callable[[Grade], object] = lambda grade: None,
    ) -> Grade:
        """Run all checks, or the given ones. `on_progress` gets the grade so far, at pauses."""
        checks = self.bundle.tests if checks is None else checks
        seconds = seconds or self.bundle.config.limits.deadline
        deadline = time.monotonic() + seconds
        grade = Grade([Row(check, message=NOT_REACHED) for check in checks])
        on_progress(grade)
        if lost := [name for name in self.bundle.files if not (self.bundle.root / name).exists()]:
            grade.fault = f"The autograder is missing its own file {lost[0]}."
            return grade
        try:
            submission = self._unpack(upload)
            grade.notes, grade.digest = submission.notes, submission.digest
            self._fill(grade, submission, seconds, on_progress)
        except Fault as refusal:
            grade.refusal = str(refusal)
            grade.rows = [Row(check, message="Not checked: see the top.") for check in checks]
        doubted = [row for row in grade.rows if row.doubtful]
        if doubted and upload != self.bundle.solution and deadline > time.monotonic():
            # A test that cannot pass the solution either is itself at fault.
            retrial = self.grade(
                self.bundle.solution, [r.test for r in doubted], deadline - time.monotonic()
            )
            for row, control in zip(doubted, retrial.rows, strict=True):
                if control.doubtful:
                    row.message, row.grader_fault = GRADER_FAULT, True
        return grade

    def _fill(
        self,
        grade: Grade,
        submission: Submission,
        seconds: float,
        on_progress: Callable[[Grade], object],
    ) -> None:
        waiting = {row.test.id: index for index, row in enumerate(grade.rows)}
        for kind, value in self._judge(submission, [row.test for row in grade.rows], seconds):
            if kind == "row":
                index = waiting.pop(value["test"]["id"])
                grade.rows[index] = Row(**value | {"test": grade.rows[index].test})
                if not waiting:
                    return
            elif kind == "pause":
                on_progress(grade)
            elif kind == "note" and value not in grade.notes:
                grade.notes.append(value)
            elif kind == "exhibit":
                grade.exhibits.append(Exhibit(**value))
            elif kind in ("fault", "late"):
                rows = [grade.rows[index] for index in waiting.values()]
                for row in rows:
                    row.message = value if kind == "late" else GRADER_FAULT
                    row.grader_fault, row.trace = kind == "fault", value
                if kind == "fault" and any(row.test.visible for row in rows):
                    grade.fault = value

    def _unpack(self, upload: Path | Packed) -> Submission:
        from autograder.grading.uploads import unpack

        job = self.sandbox.new_job()
        return unpack(upload, self.bundle.config.submit, self.bundle.supplied, job / "upload")

    def _judge(
        self, submission: Submission, checks: Sequence[GradedTest] | None, seconds: float
    ) -> Iterator[tuple[str, Any]]:
        deadline = time.monotonic() + seconds
        ours, theirs = os.pipe()
        pid = os.fork()
        if pid == 0:
            os.close(ours)
            self._be_judge(submission, checks, theirs)
        os.close(theirs)
        try:
            unread = b""
            while (left := deadline - time.monotonic()) > 0:
                if not select.select([ours], [], [], min(left, PAUSE_SECONDS))[0]:
                    yield "pause", None
                    continue
                if not (data := os.read(ours, 1 << 20)):
                    yield "fault", "The process that runs the tests stopped."
                    return
                *lines, unread = (unread + data).split(b"\n")
                for kind, value in map(json.loads, lines):
                    if kind == "end":
                        return
                    yield kind, value
                    if kind == "fault":
                        return
            yield (
                "late",
                f"Not checked: your submission used up the overall deadline of {seconds:.0f} s.",
            )
        finally:
            os.kill(pid, signal.SIGKILL)  # Its workers end when their lifelines close.
            os.waitpid(pid, 0)
            os.close(ours)

    def _be_judge(
        self, submission: Submission, checks: Sequence[GradedTest] | None, pipe: int
    ) -> NoReturn:
        def emit(kind: str, value: Any) -> None:
            stream.write(json.dumps([kind, value], default=vars) + "\n")
            stream.flush()

        try:
            stream = os.fdopen(pipe, "w")
            self.sandbox.disown()
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            from autograder.runner import main

            main.run(self.bundle, submission, self.sandbox, self.layers, checks, emit)
            emit("end", None)
        except BaseException as error:
            emit("fault", str(error) or repr(error))
        finally:
            os._exit(0)


def _load_libraries(bundle: Bundle) -> None:
    gc.disable()
    from autograder.runner import main

    main.warm_up(bundle)
    gc.freeze()
    gc.enable()
