"""Fresh folders and workers, made ready while the test before is still running."""

from __future__ import annotations

from collections import deque
from dataclasses import replace
from pathlib import Path

from autograder.model.config import Limits
from autograder.sandbox import Sandbox
from autograder.sandbox.folders import Folder
from autograder.sandbox.layers import Layers
from autograder.sandbox.process import Worker


class Supply:
    """A folder that comes back untouched is as good as new, and is used again. No worker is."""

    def __init__(self, sandbox: Sandbox, layers: Layers, source: Path, limits: Limits) -> None:
        self.sandbox, self.layers, self.source, self.limits = sandbox, layers, source, limits
        self.ready: list[Folder] = []
        self.idle: dict[Folder, Worker] = {}  # Started, but not yet asked to do anything.
        self.ending: deque[tuple[Folder, Worker]] = deque()

    def new_folder(self) -> Folder:
        return Folder(self.source, self.source.parent, self.layers)

    def folder(self) -> Folder:
        """The next test's folder."""
        if self.ready:
            return self.ready.pop()
        while len(self.ending) > 1:  # The latest worker may still be on its way out.
            folder, worker = self.ending.popleft()
            worker.close()
            if not folder.changed():
                return folder
            folder.discard()
        return self.new_folder()

    def worker(self, folder: Folder, limits: Limits, early: bool = False) -> Worker:
        idle = self.idle.pop(folder, None)
        if idle and replace(limits, seconds=self.limits.seconds) == self.limits:
            return idle
        if idle:
            idle.close()
        return Worker(self.sandbox, self.layers, folder, limits, early)

    def prepare(self) -> None:
        """Have a worker waiting for the next test."""
        folder = self.folder()
        self.idle[folder] = self.worker(folder, self.limits)
        self.ready.append(folder)

    def give_back(self, folder: Folder, worker: Worker | None) -> None:
        if worker:
            worker.dismiss()
            self.ending.append((folder, worker))
        elif not folder.changed():
            self.ready.insert(len(self.ready) if folder in self.idle else 0, folder)
        else:
            if idle := self.idle.pop(folder, None):
                idle.close()
            folder.discard()
