"""Runs of a student's program."""

from __future__ import annotations

import shlex
import threading
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from autograder import wire
from autograder.model.config import Limits, RunConfig, suggest
from autograder.model.errors import Fault, StaffError
from autograder.model.text import printable, trim
from autograder.proxy import exceptions, figures
from autograder.proxy.session import Session
from autograder.sandbox.folders import Folder
from autograder.sandbox.process import Ended, Late

EARLY_RUNS = 3  # At once. Gradescope shows the host's cores but gives half of one.


class Run:
    """A finished run. `fault` says why, if it did not end with status 0."""

    def __init__(
        self,
        session: Session,
        folder: Folder,
        command: Sequence[str],
        stdin: str,
        limits: Limits,
        early: bool = False,
    ) -> None:
        self.folder = folder
        self.command = shlex.join(["python3", *command] if command[0].endswith(".py") else command)
        self.stdout = self.stderr = ""
        self.status: int | None = None
        self.fault: Fault | None = None
        self.figures: list[figures.Figure] = []
        self.crowded = False
        if command[0] in session.submission.missing:
            self.fault = Fault(session.submission.missing[command[0]])
        else:
            self._run(session, command, stdin, limits, early)

    def _run(
        self, session: Session, command: Sequence[str], stdin: str, limits: Limits, early: bool
    ) -> None:
        worker = session.supply.worker(self.folder, limits, early)
        try:
            worker.wait_until_ready()
            deadline = time.monotonic() + limits.seconds
            worker.send((1, wire.dumps((("run", list(command), stdin),))), deadline)
            while True:
                match worker.receive(deadline):
                    case ("raised", description):
                        raised = exceptions.read(description, str(self.folder.path))
                        self.fault = session.raised(self.command, raised, limits)
                    case ("done", *_):
                        self.fault = Fault(f"{self.command} could not be started.")
                        break
                    case note:
                        figures.add_figure(self.figures, note)
        except Late:
            self.fault = session.ended(self.command, "time", limits, worker.stack())
        except Ended as end:
            self.crowded = end.args[0] == "crowded"
            if end.args[0].isdigit():
                self.status = int(end.args[0])
            else:
                self.fault = session.ended(self.command, end.args[0], limits, worker.stack())
        except wire.GARBLED:
            self.fault = session.ended(self.command, "garbled", limits, [])
        finally:
            worker.close()
        self.stdout, self.stderr = (
            output.take().replace(f"{self.folder.path}/", "") for output in (worker.out, worker.err)
        )
        if self.status and not self.fault:
            said = trim(printable(self.stderr or self.stdout).strip(), 600)
            self.fault = Fault(f"{self.command} stopped with exit status {self.status}.\n{said}")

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
        return path


class SharedRuns:
    """The runs in `assignment.toml`. They start before the first test, and each happens once."""

    def __init__(self, session: Session, early: bool) -> None:
        self.session, self.settings = session, session.bundle.config.runs
        self.done: dict[str, Run] = {}
        self.finished = {name: threading.Event() for name in self.settings if early}
        self.waiting = iter(self.finished)
        for _ in range(min(EARLY_RUNS, len(self.finished))):
            threading.Thread(target=self._work, daemon=True).start()

    def _work(self) -> None:
        for name in self.waiting:
            try:
                run = self._run(self.settings[name], early=True)
                if not run.crowded:
                    self.done[repr(self.settings[name])] = run
            finally:
                self.finished[name].set()

    def _run(self, settings: RunConfig, early: bool) -> Run:
        limits, folder = self.session.bundle.config.limits, self.session.supply.new_folder()
        folder.delete(settings.remove)
        limits = replace(limits, seconds=settings.seconds or limits.seconds)
        command = shlex.split(settings.command)
        return Run(self.session, folder, command, settings.stdin, limits, early)

    def unfinished(self) -> int:
        return min(sum(not finished.is_set() for finished in self.finished.values()), EARLY_RUNS)

    def wait(self) -> None:
        for finished in self.finished.values():
            finished.wait()

    def get(self, name: str, changes: dict[str, Any]) -> Run:
        if name not in self.settings:
            raise StaffError(f"assignment.toml has no [runs.{name}].{suggest(name, self.settings)}")
        if name in self.finished:
            self.finished[name].wait()
        settings = replace(self.settings[name], **changes)
        if repr(settings) not in self.done:  # A variation, or it gave way for want of memory.
            self.wait()
            self.done[repr(settings)] = self._run(settings, early=False)
        run = self.done[repr(settings)]
        self.session.exhibit("output", run.command, run.stdout + run.stderr)
        return run
