"""Handing out fresh folders and workers for one submission."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from autograder.model.config import Limits
from autograder.sandbox.connection import Connection, Sandbox, Worker
from autograder.sandbox.folders import Folder


class Workers:
    """A folder is used again if nothing in it has changed but for new files. No worker is."""

    def __init__(self, sandbox: Sandbox, submission: Path, usual_limits: Limits) -> None:
        self._sandbox, self._submission, self._usual_limits = sandbox, submission, usual_limits
        self.forks_safely = sandbox.preloads
        self._ready: list[Folder] = []
        self._idle: dict[Folder, Worker] = {}  # These have started, and have run nothing yet.

    def new_folder(self) -> Folder:
        return Folder(self._submission, self._sandbox.layers.own_uid)

    def take_folder(self) -> Folder:
        """The next test's folder."""
        return self._ready.pop() if self._ready else self.new_folder()

    def start(self, folder: Folder, limits: Limits, early: bool = False) -> Worker:
        idle = self._idle.pop(folder, None)
        if idle and replace(limits, seconds=self._usual_limits.seconds) == self._usual_limits:
            return idle
        if idle:
            idle.close()
        return Worker(self._sandbox, folder, limits, early)

    def start_keeper(self, folder: Folder, limits: Limits, states: int) -> Worker:
        """A worker that may keep so many states of a notebook, and lend a copy of one."""
        return Worker(self._sandbox, folder, limits, early=False, own_processes=states + 1)

    def prepare_next(self) -> None:
        """Have a worker start for the next test while this one runs."""
        folder = self.take_folder()
        self._idle[folder] = self.start(folder, self._usual_limits)
        self._ready.append(folder)

    def give_back(self, folder: Folder, worker: Connection | None) -> None:
        if worker:
            worker.close()
        if folder.changed():
            if idle := self._idle.pop(folder, None):
                idle.close()
            if not folder.freshen():
                return folder.discard()
        # A folder whose worker is waiting goes where it will be taken first.
        self._ready.insert(len(self._ready) if folder in self._idle else 0, folder)
