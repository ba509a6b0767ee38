"""From what a test raised to its score and message."""

from __future__ import annotations

import errno
import os
import re
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

from autograder.checks.expecting import Mismatch, diagnose, refuted
from autograder.model.errors import (
    Fault,
    MachineError,
    NeedsIsolation,
    StaffError,
    Unusable,
    is_shortage,
)
from autograder.model.results import GRADER_FAULT, Failure, GradedTest, Row
from autograder.proxy import exceptions
from autograder.proxy.exceptions import fault_of
from autograder.proxy.feedback import CHECK_WAS_AT, Call
from autograder.proxy.handles import Unbound
from autograder.proxy.session import RunningTest, Session
from autograder.sandbox.connection import FILES_PER_DISK
from autograder.values.showing import describe
from autograder.worker.testing.frameworks import FAILURES, SKIPS, finite_number

NEARLY_FULL_BYTES = 16 << 20
PARTIAL_CREDIT = "This check gave partial credit."
_FAILURES = {
    exceptions.NeedsWorker: Failure.NEEDS_WORKER,
    exceptions.RefusedObject: Failure.REFUSED_OBJECT,
    exceptions.OverMemory: Failure.OVER_MEMORY,
    exceptions.MissingModule: Failure.MISSING_MODULE,
    exceptions.NotFound: Failure.NOT_FOUND,
    NeedsIsolation: Failure.NEEDS_ISOLATION,
}


@dataclass(frozen=True)
class Outcome:
    row: Row
    running: RunningTest
    culprit: str = ""  # The student's function that is to blame for a failure, if one is.
    fault: Fault | None = None

    @property
    def gave_no_answer(self) -> bool:
        """Whether student code raised, hung or was missing, as opposed to giving a wrong result."""
        return bool(self.row.cause) and not self.row.mistake

    def add_line(self, text: str) -> None:
        self.row.message = f"{self.row.message}\n\n{text}".strip()


def score(
    test: GradedTest,
    errors: Sequence[BaseException],
    session: Session,
    set_score: Any = None,
    value: Any = None,
) -> Outcome:
    """The outcome of the test that has just ended. Raises MachineError if there is none.

    The last two are what the test gave `set_score` and `set_leaderboard_value`.
    """
    running, weight = session.running, test.weight or 0
    row = Row(test, 0 if errors else weight, image=running.image, ran_code=running.ran_code)
    row.ran_program = running.ran_program
    kinds = [type(fault_of(error) or error) for error in errors]
    row.failure = next((_FAILURES[kind] for kind in kinds if kind in _FAILURES), Failure.OTHER)
    row.skipped = any(isinstance(error, SKIPS) for error in errors)
    if set_score is not None and not row.skipped:
        points = finite_number(set_score) or 0
        row.score = round(points if test.unbounded else min(max(points, 0), weight), 6)
    row.passed = not errors and row.score >= min(weight, round(weight, 6))
    row.fell_short = not errors and not row.passed
    row.value = value[:200] if isinstance(value, str) else finite_number(value)
    if not row.passed:
        _check_the_machine(errors, session)
    call = _explain(row, errors[0], session) if errors else None
    row.refutes = refuted()
    hint = running.hint if errors and not row.cause else ""
    row.cause = row.cause or row.mistake  # A known mistake is explained once, like any cause.
    row.message = "\n\n".join(filter(None, (row.message, hint, running.remark)))
    row.message = _without_our_folders(row.message, session) if errors else row.message
    return Outcome(
        row, running, call.function if call else "", fault_of(errors[0]) if errors else None
    )


def summary(error: BaseException) -> str:
    if fault := fault_of(error):
        return str(fault)
    explains_itself = isinstance(error, StaffError | Unusable)
    return str(error) if explains_itself else f"{type(error).__name__}: {error}"


def line_of_test(error: BaseException, assignment: Path) -> str:
    """The innermost line of the tests that an exception passed through."""
    every = traceback.extract_tb(error.__traceback__)
    if isinstance(error, SyntaxError) and not fault_of(error):  # A student's can name any file.
        every.append(traceback.FrameSummary(error.filename or "", error.lineno, ""))
    frames = [frame for frame in every if frame.filename.startswith(str(assignment))]
    if not frames:
        return ""
    last = frames[-1]
    return f"{os.path.relpath(last.filename, assignment)}, line {last.lineno}: {last.line}"


def _without_our_folders(message: str, session: Session) -> str:
    """A path is given as the student knows it. Ours differ from one grading to the next."""
    copies = re.escape(str(session.submission.folder.parent))
    return re.sub(
        rf"{copies}/\w+/submission/|{re.escape(str(session.bundle.assignment))}/", "", message
    )


def _check_the_machine(errors: Sequence[BaseException], session: Session) -> None:
    for error in errors:
        if isinstance(error, MachineError) or (is_shortage(error) and not fault_of(error)):
            raise MachineError(str(error))
    # Student code can raise any error that it likes, so it is the disk itself that decides.
    disk = os.statvfs(session.submission.folder)
    met_it = any(f"[Errno {errno.ENOSPC}]" in summary(e) for e in errors if fault_of(e))
    promised = FILES_PER_DISK * (session.running.limits.file_mb << 20)
    too_little = promised if met_it else NEARLY_FULL_BYTES
    if disk.f_bavail * disk.f_frsize < too_little or (disk.f_files and disk.f_favail < 100):
        raise MachineError("the disk that holds temporary files is full")


def _explain(row: Row, error: BaseException, session: Session) -> Call | None:
    """Fill in why a test failed, and return the call that is to blame."""
    running = session.running
    row.trace = line_of_test(error, session.bundle.assignment)
    last = running.recent_calls[-1] if running.recent_calls and not running.ran_program else None
    if fault := fault_of(error):
        row.message, row.cause = str(fault), fault.cause
    elif isinstance(error, SKIPS):
        row.message = f"Skipped, so it earns nothing: {error}"
        return None
    elif isinstance(error, NeedsIsolation):
        row.message = str(error)
        return None
    elif type(error) is NameError:  # No result of a student's can make a test lack a name.
        row.message, row.grader_fault = GRADER_FAULT, True
        row.trace += f"\n{summary(error)}"
        return None
    elif mismatch := _mismatch(error, running):
        row.message, row.mistake = str(mismatch), mismatch.mistake
        return mismatch.call
    else:
        _explain_plainly(row, error, session)
        if last and last.error is None and last.result is None and running.used_object_last:
            row.message += f"\nThe last call was {last}, and the check then looked at the object."
        elif last and last.error is None:
            result = describe(last.result)
            row.message += f"\nThe last call was {last}, which returned {result}.{last.pointer}"
    return last


def _mismatch(error: BaseException, running: RunningTest) -> Mismatch | None:
    if isinstance(error, Mismatch):
        return error
    if running.ran_program or isinstance(error, StaffError):
        return None
    return diagnose(running.recent_calls)


def _explain_plainly(row: Row, error: BaseException, session: Session) -> None:
    if isinstance(error, FAILURES):
        # The author's own words are enough, without pytest's account of the assertion.
        said = (str(error).strip() or "The check failed.").partition("\nassert ")[0]
        row.message = readable(said)
        says_too_little = row.message != said and "\n" not in row.message
        if says_too_little and row.trace and not row.test.in_worker:
            row.message += "\n" + CHECK_WAS_AT.format(row.trace.partition(": ")[2])
        return
    # Any other exception most often means that the test could not use a wrong result.
    # A doubtful row is tried alone on the solution, and may be called the grader's fault. A test in
    # a worker can depend on earlier ones, and student code could make it look doubtful.
    row.doubtful = not row.test.in_worker
    row.message = f"The check could not use your result ({summary(error)})."
    if session.running.change:
        row.message += f"\nEarlier, your {session.running.change}. Should it work on a copy?"
    row.trace += f"\n{summary(error)}"


# Cutting pytest's account of a failed `assert` down to what a student can use.

_STEP = re.compile(r" \+( +)(?:where|and) ")  # Each such line says where one value came from.
# With one of these, a step shows a whole table on one line, or an object with no useful form.
_NOISE = re.compile(r"(?:\\n.*){3}|<(?:function|module|bound method|built-in) | at 0x[0-9a-f]+>")
_FUNCTION = re.compile(r"<function ([\w.<>]+) at 0x[0-9a-f]+>")
_LONGEST_STEP = 300


def readable(account: str) -> str:
    """The account without its unreadable steps, and without the steps that lead up to those."""
    kept: list[str] = []
    dropped_at = None
    for line in account.split("\n"):
        depth = len(step[1]) if (step := _STEP.match(line)) else 0
        if dropped_at is not None and depth > dropped_at:
            continue
        is_only_a_name = step and _FUNCTION.match(line[step.end() :].lstrip())
        line = _FUNCTION.sub(r"\1", line) if step and not is_only_a_name else line
        is_noise = step and (len(line) > _LONGEST_STEP or _NOISE.search(line))
        dropped_at = depth if is_noise else None
        kept += [] if is_noise else [line]
    return "\n".join(kept)


# Finding whether a test refers to a name that the submission lacks.
#
# Such a name stands for a placeholder, and a test such as `assert callable(f)` would pass on that.


def with_its_fault(item: Any, errors: list[BaseException], tests: Path) -> list[BaseException]:
    """A test's errors, led by any missing name that it uses if nothing else explains its outcome.

    A test such as `pytest.raises(MissingClass)` gets only a TypeError from the placeholder.
    """
    if errors and (not isinstance(errors[0], TypeError) or fault_of(errors[0])):
        return errors
    fault = _fault_of_test(item, tests)
    return [fault, *errors] if fault else errors


def _fault_of_test(item: Any, tests: Path) -> Fault | None:
    """Follow a test's parameters and names, through the helpers that it names in turn."""
    members = {k: v for base in getattr(item.cls, "__mro__", ()) for k, v in vars(base).items()}
    waiting = [item.function, *getattr(getattr(item, "callspec", None), "params", {}).values()]
    seen = set()
    while waiting:
        value = waiting.pop()
        if type(value) is Unbound:
            return value._gradepack.fault
        if id(value) not in seen:
            seen.add(id(value))
            waiting += _reached_from(value, members, tests)
    return None


def _reached_from(value: Any, members: dict[str, Any], tests: Path) -> list[Any]:
    if type(value) in (list, tuple):
        return list(value[:100])
    if type(value) is not FunctionType:
        return []
    if not value.__code__.co_filename.startswith(str(tests)):
        return [vars(value).get("__wrapped__")]  # It may be a decorator's wrapper.
    names = set(_names(value.__code__))
    names |= value.__globals__.keys() if "globals" in names else set()
    return [scope[name] for scope in (value.__globals__, members) for name in names & scope.keys()]


def _names(code: CodeType) -> Iterator[str]:
    """The globals and the attributes that some code mentions."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
