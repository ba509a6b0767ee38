"""Reading a worker's report on one `in_worker` test. Student code may have written any of it."""

from __future__ import annotations

import dataclasses
import linecache
import re
import unittest
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from autograder import wire
from autograder.model.errors import Fault
from autograder.proxy import exceptions, feedback
from autograder.proxy.session import Session

MAX_REPORT_BYTES = 1 << 18
# Students have no command line on which to follow this advice.
_PYTESTS_HINT = re.compile(r"Use -v to get more diff|, use '?-vv?'? to show")
_UNDEFINED = (
    re.compile(r"cannot import name '(?P<name>\w+)' from '(?P<module>[\w.]+)'"),
    re.compile(r"module '(?P<module>[\w.]+)' has no attribute '(?P<name>\w+)'"),
)


class Unusable(Exception):
    """The test's own code raised an exception, which this names. It is never the grader's fault."""


@dataclass(frozen=True)
class Verdict:
    error: BaseException | None = None  # This is one of ours, whatever the worker raised.
    called: bool = False  # pytest came as far as the test's body.
    ran_code: bool = True
    score: float | None = None
    value: float | str | None = None
    place: str = ""  # This is the test's file and line.
    source: str = ""  # This is that line, from the runner's own copy.


class Reader:
    def __init__(self, session: Session, folder: str, test_files: Mapping[str, Path]) -> None:
        """`test_files` has the copy in the bundle of each one, pruned as the worker has it."""
        self._session, self._folder, self._test_files = session, folder, test_files

    def read(self, report: object) -> Verdict:
        try:
            if type(report) is bytes and len(report) <= MAX_REPORT_BYTES:
                return self._read(wire.loads(report))
        except wire.GARBLED:
            pass
        return Verdict(
            self._session.blame.ended("Your code", "garbled", self._session.turn.limits, [])
        )

    def _read(self, report: object) -> Verdict:
        match report:
            case {
                "called": bool(called),
                "ran_code": bool(ran_code),
                "failure": None | {"is_assertion": bool()} as failure,
                "skipped": bool(skipped),
                "score": None | float() as score,
                "value": None | float() | str() as value,
            }:
                verdict = Verdict(None, called, ran_code, None if skipped else score, value)
                if failure is None:
                    return verdict
                raised = exceptions.read(failure, self._folder)
                error = self._error(raised, bool(failure["is_assertion"]), skipped)
                return self._with_line(dataclasses.replace(verdict, error=error), raised)
        raise wire.WireError("not a report")

    def _error(self, raised: feedback.Raised, is_assertion: bool, skipped: bool) -> BaseException:
        session = self._session
        frames = [frame for frame in raised.frames if frame[0] not in self._test_files]
        if skipped and not is_assertion:
            return unittest.SkipTest(raised.message)
        if frames or raised.missing_module:
            own = dataclasses.replace(raised, frames=frames)
            return session.blame.raised(_what_ran(own), own, session.turn.limits)
        if is_assertion:
            return AssertionError(_PYTESTS_HINT.sub("", raised.message))
        if raised.kind == "MemoryError":  # A test may collect values for as long as it gets them.
            return Fault(
                feedback.ended("With your results, the check", "memory", session.turn.limits)
            )
        return self._undefined(raised) or Unusable(f"{raised.kind}: {raised.message}")

    def _undefined(self, raised: feedback.Raised) -> Fault | None:
        blame, submit = self._session.blame, self._session.bundle.config.submit
        for match in filter(None, (pattern.match(raised.message) for pattern in _UNDEFINED)):
            # The name of a module becomes a path, so only one that the assignment lists will do.
            path = match["module"].replace(".", "/")
            if f"{path}.py" in submit or f"{path}/__init__.py" in submit:
                return blame.undefined(match["module"], match["name"])
        return None

    def _with_line(self, verdict: Verdict, raised: feedback.Raised) -> Verdict:
        for file, line, _, _ in reversed(raised.frames):
            if file in self._test_files:
                source = linecache.getline(str(self._test_files[file]), line).strip()[:200]
                return dataclasses.replace(verdict, place=f"{file}, line {line}", source=source)
        return verdict


def _what_ran(raised: feedback.Raised) -> str:
    if not raised.frames:
        return "The check"
    file, _, function, _ = raised.frames[0]
    if function == "<module>":
        return f"Importing {file.removesuffix('.py').replace('/', '.')}"
    return f"Your {function}" if function.isidentifier() else "Your code"
