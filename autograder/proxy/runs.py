"""Runs of a student's program."""

from __future__ import annotations

import contextlib
import functools
import io
import os
import shlex
import shutil
from collections.abc import Sequence
from concurrent import futures
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from autograder.model.config import Limits, RunConfig
from autograder.model.errors import Fault, StaffError
from autograder.model.text import printable, suggest, trim
from autograder.proxy import exceptions, figure_reports
from autograder.proxy.budget import Allowance
from autograder.proxy.conversation import Terms
from autograder.proxy.session import Session
from autograder.proxy.substitutes import Substitutes, Swaps
from autograder.proxy.workspace import Workspace
from autograder.sandbox.connection import Ended, Output
from autograder.sandbox.folders import LONG_AGO, Folder
from autograder.wire.messages import Note, Request

MADE = "made"  # The kind of exhibit that tells the build of a file that a run created.
MAX_EARLY_RUNS = 3  # At once. Gradescope shows the host's cores but gives half of one.


@dataclass(eq=False)
class Run:
    """A finished run. `fault` says why, if it did not end with status 0."""

    folder: Folder
    command: str
    _supplied: Path = field(repr=False)
    stdout: str = ""
    stderr: str = ""
    status: int | None = None
    fault: Fault | None = None
    figures: list[figure_reports.Figure] = field(default_factory=list)
    # The file and line of each of the student's functions that it called.
    called: frozenset[tuple[str, int]] = frozenset()
    substitutes: frozenset[str] = frozenset()  # The functions whose substitutes took part.
    _before: dict[str, tuple[int, int, int]] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        self._before = self.folder.state()

    def check(self) -> Run:
        """Fail the test, with the reason, unless the program ran to its end."""
        if self.fault:
            raise self.fault
        return self

    def file(self, name: str) -> Path:
        """A file that the run left. If there is none, the test fails and says so."""
        path = self.folder.find(name)
        if not path or not path.is_file():
            raise self.fault or Fault(f"{self.command} did not create {name}.")
        if _is_old(path) and not (self._supplied / name).exists():
            raise self.fault or Fault(
                f"{self.command} did not create {name}. The copy that you uploaded does not count."
            )
        return path

    def copy_output_to(self, folder: Folder) -> None:
        """Put the files and folders that this run made or changed into another folder."""
        if folder is self.folder:
            return
        for name in changed_since(self.folder, self._before):
            source, target = self.folder.path / name, folder.path / name
            if source.is_symlink() or not (source.is_dir() or source.is_file()):
                continue
            folder.delete([name])
            target.parent.mkdir(parents=True, exist_ok=True)
            target.mkdir() if source.is_dir() else shutil.copyfile(source, target)
        folder.hand_over()


def _is_old(path: Path) -> bool:
    return path.stat().st_mtime == LONG_AGO


def changed_since(folder: Folder, before: dict[str, tuple[int, int, int]]) -> list[str]:
    """The names of a submission's files and folders that differ from an earlier state."""
    changed = [path for path, state in folder.state().items() if before.get(path) != state]
    inside = [path for path in changed if path.startswith(f"{folder.path}/")]
    return sorted(os.path.relpath(path, folder.path) for path in inside)


def as_typed(command: Sequence[str]) -> str:
    return shlex.join(["python3", *command] if command[0].endswith(".py") else command)


class _Transcript(io.StringIO):
    """A stream of a run with substitutes, which arrives in pieces but is cut as one text."""

    def __init__(self, source: Output) -> None:
        super().__init__()
        self._source, self.whole = source, Output(source.limit)

    def write(self, text: str) -> int:
        self._source.allowance = self._source.limit
        self.whole.add(text.encode(errors="replace"))
        return len(text)


@dataclass
class Program:
    """A command that is about to be run in a folder."""

    session: Session
    folder: Folder
    command: list[str]
    limits: Limits
    allowance: Allowance
    stdin: str = ""

    def run(self, substitutes: Substitutes | None = None, early: bool = False) -> Run:
        session, folder, bundle = self.session, self.folder, self.session.bundle
        folder.delete([n for n in bundle.made_by_runs if (p := folder.find(n)) and _is_old(p)])
        run = Run(folder, as_typed(self.command), bundle.supplied)
        if missing := session.submission.missing.get(self.command[0]):
            return replace(run, fault=Fault(missing))
        self.execute(run, substitutes.in_program(folder.home) if substitutes else (), early)
        if substitutes and substitutes.broken:
            run.substitutes = frozenset(substitutes.used)
            substitutes.may_be_at_fault |= run.status is None
        if run.status and not run.fault:
            said = trim(printable(run.stderr or run.stdout).strip(), 600)
            run.fault = Fault(f"{run.command} stopped with exit status {run.status}.\n{said}")
        for name in changed_since(folder, run._before) if bundle.is_recording else ():
            is_new = not any((each / name).exists() for each in (bundle.solution, bundle.supplied))
            if is_new and (folder.path / name).is_file():
                session.reporter.exhibit(MADE, name, "")
        return run

    def execute(self, run: Run, swaps: Swaps = (), early: bool = False) -> None:
        """Fill in `run`. None of its output goes to the grader from here."""
        session, folder = self.session, self.folder
        terms = Terms(run.command, self.allowance, on_note=functools.partial(self._note, run))
        # With nothing to call back, it cannot disturb the running test from an early run's thread.
        terms.state["swaps"], terms.may_call_back, terms.quiet = swaps, bool(swaps), not swaps
        with session.reporter.watching_the_machine(), contextlib.ExitStack() as stack:
            worker = session.workers.start(folder, self.limits, early)
            workspace = Workspace(session, folder=folder, connect=lambda: worker)
            stack.callback(workspace.close)
            out, err = _Transcript(worker.out), _Transcript(worker.err)
            if swaps:  # A substitute runs here, and may print or be given the name of a file.
                stack.enter_context(contextlib.redirect_stdout(out))
                stack.enter_context(contextlib.redirect_stderr(err))
                stack.callback(os.chdir, os.getcwd())
                os.chdir(folder.path)
            reply = workspace.send((Request.RUN, self.command, self.stdin), terms)
        run.stdout = reply.stdout or out.whole.take().replace(f"{folder.path}/", "")
        run.stderr = reply.stderr or err.whole.take().replace(f"{folder.path}/", "")
        if reply.ending == "crowded":  # An early run had to give its memory up to a test.
            raise Ended(reply.ending)
        if reply.ending.isdigit():  # The program's end is the worker's.
            run.status = int(reply.ending)
        elif reply.worker_ended:
            run.fault = reply.fault
        else:
            run.fault = Fault(f"{run.command} could not be started.")

    def _note(self, run: Run, note: Any) -> None:
        """Take one of the worker's reports."""
        match note:
            case (Note.CRASHED, description):
                raised = exceptions.read(description, run.folder)
                run.fault = self.session.blame.raised(run.command, raised, self.limits)
            case (Note.CALLED, functions):
                run.called = frozenset(map(tuple, functions))
            case _:
                figure_reports.add_figure(run.figures, note)


class SharedRuns:
    """The runs in `assignment.toml`. They start before the first test, and each happens once."""

    def __init__(self, session: Session, start_now: bool) -> None:
        self._session, self._configs = session, session.bundle.config.runs
        self._done: dict[str, Run] = {}
        # If an early run fails, `get` runs it again, and meets any error itself.
        pool = futures.ThreadPoolExecutor(MAX_EARLY_RUNS)
        self._early = {n: pool.submit(self._run_early, n) for n in self._configs if start_now}
        pool.shutdown(wait=False)

    def wait(self) -> None:
        futures.wait(self._early.values())

    def get(self, name: str, changes: dict[str, Any], substitutes: Substitutes | None) -> Run:
        if name not in self._configs:
            raise StaffError(f"assignment.toml has no [runs.{name}].{suggest(name, self._configs)}")
        if name in self._early:
            futures.wait([self._early[name]])
        config = replace(self._configs[name], **changes)
        # A variation has no early run, and an early run may not have got through.
        key = repr(config) + " ".join(substitutes.broken if substitutes else ())
        if key not in self._done:
            self.wait()
            self._done[key] = self._program(name, config).run(substitutes)
        run = self._done[key]
        if substitutes and run.substitutes:
            substitutes.used |= run.substitutes
            substitutes.may_be_at_fault |= bool(run.fault)
        else:
            self._session.reporter.exhibit("output", run.command, run.stdout + run.stderr)
        return run

    def _run_early(self, name: str) -> None:
        config = self._configs[name]
        self._done[repr(config)] = self._program(name, config).run(early=True)

    def _program(self, name: str, config: RunConfig) -> Program:
        session, command = self._session, shlex.split(config.command)
        folder, limits = session.new_folder(), session.bundle.config.limits
        folder.delete(config.remove)
        allowance = session.budget.grant(as_typed(command), config.seconds or limits.seconds)
        if config.seconds:
            allowance.setting = f"runs.{name}.seconds"
        return Program(session, folder, command, limits, allowance, config.stdin)
