"""Running `in_worker` tests in a worker, and reading its reports, which student code can write."""

from __future__ import annotations

import contextlib
import dataclasses
import linecache
import os
import random
import re
import tempfile
import unittest
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from autograder import wire
from autograder.checks.expecting import Mismatch
from autograder.model.bundle import Bundle
from autograder.model.config import Limits
from autograder.model.errors import Fault, NeedsIsolation, Unusable
from autograder.model.results import Failure, GradedTest
from autograder.model.storage import files_in
from autograder.proxy import exceptions, feedback
from autograder.proxy.conversation import Terms
from autograder.proxy.session import Session
from autograder.proxy.workspace import Workspace
from autograder.runner import scoring
from autograder.sandbox.scratch import remove
from autograder.wire.messages import Note, Request
from autograder.worker.helpers import MAX_TEXT

PYTEST_SECONDS = 5  # A worker's claim that it was only starting pytest is accepted up to this.
TAMPERED = (
    "A check that cannot pass was reported as passed once your code had loaded, so this result "
    "does not count. Remove any code that changes unittest, pytest or their assertions."
)
NOT_FOUND = "This check was not found or did not run once your code had loaded."
MAX_REPORT_BYTES = 1 << 18
# Students have no command line on which to follow this advice.
_PYTESTS_HINT = re.compile(r"Use -v to get more diff|, use '?-vv?'? to show")
_UNDEFINED = (
    re.compile(r"cannot import name '(?P<name>\w+)' from '(?P<module>[\w.]+)'"),
    re.compile(r"module '(?P<module>[\w.]+)' has no attribute '(?P<name>\w+)'"),
)
_GRADESCOPES = re.compile(rb"(?<![\w.])/autograder(/source|/submission)?(?![\w.-])")


@dataclasses.dataclass
class Verdict:
    error: BaseException | None = None  # One of ours, whatever the worker raised.
    trace: str = ""  # The test's file and line, and that line from the runner's own copy.
    called: bool = False  # pytest came as far as the test's body.
    ran_code: bool = True
    score: float | None = None
    value: float | str | None = None
    remark: str = ""


class InWorker:
    """Runs the tests that `in_worker` lists. Those of one group share a worker."""

    def __init__(self, session: Session, tests: Sequence[GradedTest]) -> None:
        self._session = session
        self._waiting = [test for test in tests if test.in_worker]
        self._hosts: dict[object, _Host] = {}
        # An import that fails is not tried again for each test, since it may take a whole limit.
        self._unloadable: dict[tuple[str, Limits], Verdict] = {}

    def run(self, test: GradedTest) -> scoring.Outcome:
        """Run the test that has just begun."""
        self._waiting = [each for each in self._waiting if each.id != test.id]
        following = next((each for each in self._waiting if each.group == test.group), None)
        unloadable = self._load(test)
        verdict = unloadable or self._hosts[test.group].run(test, following)
        opened = [] if unloadable else self._hosts[test.group].opened_files()
        is_done = following is None or isinstance(verdict.error, exceptions.OverMemory)
        if is_done and not unloadable:
            self._hosts.pop(test.group).workspace.close()
        if self._session.running.cut_short:
            self._waiting.append(test)
        errors = [verdict.error] if verdict.error else []
        outcome = scoring.score(test, errors, self._session, verdict.score, verdict.value)
        row = outcome.row
        row.ran_code, row.trace, row.opened = verdict.ran_code, verdict.trace, opened
        if unloadable and row.failure is not Failure.NEEDS_ISOLATION:
            row.failure = Failure.NOT_LOADED
        # The runner has seen no call that it could show.
        source = verdict.trace.partition(": ")[2]
        if source and not (row.cause or isinstance(verdict.error, Mismatch)):
            row.message += "\n" + feedback.CHECK_WAS_AT.format(source)
        outcome.add_line(verdict.remark)
        return outcome

    def close(self) -> None:
        while self._hosts:
            self._hosts.popitem()[1].workspace.close()

    def _load(self, test: GradedTest) -> Verdict | None:
        """See that a worker is ready for the test. If none can be, the verdict says why."""
        if host := self._hosts.get(test.group):
            if host.is_alive:
                return None
            self._hosts.pop(test.group).workspace.close()
        if (key := (test.view, self._session.running.limits)) not in self._unloadable:
            host = _Host(self._session, test.view)
            verdict = host.load(test.file)
            if not (error := verdict.error):
                self._hosts[test.group] = host
                return None
            host.workspace.close()
            if not isinstance(error, Fault | NeedsIsolation):  # A fault is explained only once.
                why = scoring.summary(error)
                error = Fault(f"The checks could not be loaded with your code ({why}).")
            self._unloadable[key] = Verdict(error, verdict.trace)
        return self._unloadable[key]


class _Host:
    """A worker that runs the tests of one view, in a copy of the submission."""

    def __init__(self, session: Session, view: str) -> None:
        self._session, bundle = session, session.bundle
        self.workspace = Workspace(session)
        folder, origins = self.workspace.folder, bundle.views[view]
        self._spare = [name for name in bundle.spare if name not in origins]
        with session.reporter.watching_the_machine():
            add_tests(folder.path, origins | dict.fromkeys(self._spare, "assignment"), bundle)
            folder.hand_over()
            folder.watch_reading(self._spare)
        # The bundle's copy of each of the tests' files, pruned as the worker has it.
        self._code = {n: bundle.root / origins[n] / n for n in origins if n.endswith(".py")}

    @property
    def is_alive(self) -> bool:
        return self.workspace.worker is not None and not self.workspace.is_spent

    def opened_files(self) -> list[str]:
        """The spare files that anything in the worker has read, even a program that it started."""
        return self.workspace.folder.files_read(self._spare)

    def load(self, file: str) -> Verdict:
        """Import a test file, and with it the student's code. That has a time limit of its own."""
        what, stock = "Importing your code", self._session.bundle.config.stock
        allowance = self._session.budget.grant(what, self._session.import_seconds)
        allowance.library_seconds += PYTEST_SECONDS
        settings = (
            tuple(stock.import_path),
            stock.submitted_to,
            stock.buffered,
            stock.pytest_options,
        )
        request, notes = (Request.LOAD_TESTS, file, tuple(self._code)), Notes(self._session)
        verdict = self._ask((*request, *settings), Terms(what, allowance, True, notes.receive))
        return Verdict(notes.refusal or verdict.error, verdict.trace)

    def run(self, test: GradedTest, following: GradedTest | None) -> Verdict:
        """Run a test among decoys, which are asked for in the same way and have to fail.

        One comes after any test that would earn something, since student code can change an
        assertion while it is called. One comes before some tests, so that order tells nothing.
        """
        self.workspace.prepare_for(self._session.running.limits)
        chance = random.Random(test.id)
        request = (Request.RUN_TEST, test.id, following.id if following else None)
        if chance.random() < 0.5 and (refusal := self._try_decoy(request, chance)):
            return refusal
        number, notes = chance.randrange(100, 1000), Notes(self._session)
        verdict = self._ask((*request, number, number), Terms("Your code", on_note=notes.receive))
        verdict.remark = notes.remark
        if notes.refusal:
            return Verdict(notes.refusal, verdict.trace)
        if not (verdict.error or verdict.called):
            return Verdict(exceptions.NotFound(NOT_FOUND))
        if not verdict.error or verdict.score or verdict.value is not None:
            return self._try_decoy(request, chance) or verdict
        return verdict

    def _try_decoy(self, request: tuple[Any, ...], chance: random.Random) -> Verdict | None:
        """The verdict to give in place of the test's own, if the decoy does not fail."""
        session = self._session
        allowance = session.budget.grant(session.running.name, session.running.limits.seconds)
        numbers = chance.randrange(100, 500), chance.randrange(600, 1000)
        verdict = self._ask((*request, *numbers), Terms("Your code", allowance, quiet=True))
        if not self.is_alive:
            return Verdict(verdict.error)
        if verdict.error:
            return None
        self.workspace.close()
        return Verdict(Fault(TAMPERED) if verdict.called else exceptions.NotFound(NOT_FOUND))

    def _ask(self, request: tuple[Any, ...], terms: Terms) -> Verdict:
        reply, limits = self.workspace.ask(request, terms), self._session.running.limits
        if reply.error is not None:
            self.workspace.close()  # The worker has ended, or something has broken out of pytest.
            return Verdict(reply.fault or exceptions.NotFound(NOT_FOUND))
        with contextlib.suppress(*wire.GARBLED):
            if type(reply.value) is bytes and len(reply.value) <= MAX_REPORT_BYTES:
                return self._read(wire.loads(reply.value))
        return Verdict(self._session.blame.ended("Your code", "garbled", limits, []))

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
                verdict = Verdict(None, "", called, ran_code, None if skipped else score, value)
                if failure is not None:
                    raised = exceptions.read(failure, self.workspace.folder)
                    verdict.trace = self._trace(raised)
                    verdict.error = error_for(self._session, failure, raised, self._code, skipped)
                return verdict
        raise wire.WireError("not a report")

    def _trace(self, raised: feedback.Raised) -> str:
        for file, line, _, _ in reversed(raised.frames):
            if file in self._code:
                source = linecache.getline(str(self._code[file]), line).strip()[:200]
                return f"{file}, line {line}: {source}"
        return ""


class Notes:
    """What a worker tells the runner while a test runs, which outlasts a crash of the worker."""

    def __init__(self, session: Session) -> None:
        self._running, self._is_set_up = session.running, False
        self.refusal: NeedsIsolation | None = None
        self.remark = ""

    def receive(self, note: Any) -> None:
        match note:
            case (Note.REMARK, text):
                self.remark = text[:MAX_TEXT]
            case (Note.NEEDS_ISOLATION, text):
                self.refusal = self.refusal or NeedsIsolation(text[:MAX_TEXT])
            case (Note.SET_UP,) if not self._is_set_up:
                self._is_set_up = True
                self._running.renew_allowance()


def error_for(
    session: Session,
    failure: Any,
    raised: feedback.Raised,
    test_files: Collection[str],
    skipped: bool = False,
) -> BaseException:
    """Our own exception for the one that failed a test, or a check cell, in a worker."""
    call, limits = "", session.running.limits
    match failure.get("helper"):
        case ("needs isolation", str(text)):
            return NeedsIsolation(text[:MAX_TEXT])
        case ("mismatch", str(text)):
            return Mismatch(text[:MAX_TEXT])
        case ("fault", str(text), str(cause)):
            return Fault(text[:MAX_TEXT], cause[:MAX_TEXT])
        case ("raised in", str(text)):  # Student code raised it in this call of `expect`.
            call = text[:MAX_TEXT]
    frames = [frame for frame in raised.frames if frame[0] not in test_files]
    if skipped and not failure["is_assertion"]:
        return unittest.SkipTest(raised.message)
    if call or frames or raised.missing_module:
        own = dataclasses.replace(raised, frames=frames)
        return session.blame.raised(call or _what_ran(own), own, limits)
    if failure["is_assertion"]:
        return AssertionError(_PYTESTS_HINT.sub("", raised.message))
    if raised.kind == "MemoryError":  # A test may collect values for as long as it gets them.
        return Fault(feedback.ended("With your results, the check", "memory", limits))
    for found in filter(None, (pattern.match(raised.message) for pattern in _UNDEFINED)):
        # The name of a module becomes a path, so only one that the assignment lists will do.
        if session.blame.file_of(found["module"]) in session.bundle.config.submit:
            return session.blame.undefined(found["module"], found["name"])
    return Unusable(f"{raised.kind}: {raised.message}")


def _what_ran(raised: feedback.Raised) -> str:
    if not raised.frames:
        return "The check"
    file, _, function, _ = raised.frames[0]
    if function == "<module>":
        return f"Importing {file.removesuffix('.py').replace('/', '.')}"
    return f"Your {function}" if function.isidentifier() else "Your code"


def add_tests(folder: Path, origins: dict[str, str], bundle: Bundle) -> None:
    """Copy files into a submission, each from the bundle's folder that `origins` names for it."""
    _make_room(folder, origins, bundle)
    bundle.copy(origins, folder)
    if bundle.config.imported:
        _relocate(folder, origins, bundle)


def _make_room(folder: Path, names: Collection[str], bundle: Bundle) -> None:
    """Remove whatever of the student's pytest would take for the tests' own, or finds in the way.

    No student code has run in the folder yet, so it holds no links.
    """
    expected = {*bundle.config.submit}
    for name in map(PurePosixPath, names):
        in_the_way = [name, name.with_suffix("")] if name.suffix == ".py" else [name]
        in_the_way += [each for each in name.parents if os.path.isfile(folder / each)]
        for parent in name.parents if name.suffix == ".py" else ():
            in_the_way += [parent / "conftest.py", parent / "__init__.py", parent / "__pycache__"]
        for path in in_the_way:
            is_ours = (bundle.supplied / path).exists() and path != name
            is_needed = any(PurePosixPath(each).is_relative_to(path) for each in expected)
            if not (is_ours or is_needed) and os.path.exists(target := folder / path):
                remove(target) if target.is_dir() else target.unlink()


def _relocate(folder: Path, names: Iterable[str], bundle: Bundle) -> None:
    """Point `/autograder/...` at the folder, in an imported suite's scripts and supplied ones.

    The folder holds both the tests and the submission, so it stands for both of Gradescope's.
    Changing the text serves programs that a test starts too, which a patch of `open` would not.
    """
    places = {b"/source": folder, b"/submission": folder / bundle.config.stock.submitted_to}
    # A test can join either name to /autograder, which becomes a folder of two links.
    top = Path(tempfile.mkdtemp(dir=folder.parent))
    for part, place in places.items():
        (top / os.fsdecode(part[1:])).symlink_to(place)
    supplied = [path.relative_to(bundle.supplied).as_posix() for path in files_in(bundle.supplied)]
    for name in {*names, *supplied}:
        if name.endswith((".py", ".sh")) and name not in bundle.config.submit:
            text = (folder / name).read_bytes()
            text = _GRADESCOPES.sub(lambda found: os.fsencode(places.get(found[1], top)), text)
            (folder / name).write_bytes(text)
