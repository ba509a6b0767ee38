"""The notebook's state after any cell, of which each check gets a copy of its own.

The notebook is run once, and its worker keeps a fork of itself at each question. That is only a
shortcut for running it again as far as that question, which is done whenever the shortcut is
missing or could change a verdict: after a crash, when memory is short, or if a fork lacks threads.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from autograder.model.cache import files_in
from autograder.model.config import Limits
from autograder.proxy.conversation import Reply, Terms
from autograder.proxy.notebooks.cells import Cell
from autograder.proxy.notebooks.running import CellRunner
from autograder.proxy.session import Session
from autograder.proxy.workspace import Borrowed, Workspace
from autograder.sandbox.connection import FILES_PER_DISK, Worker
from autograder.sandbox.copies import Copy
from autograder.sandbox.versions import Version, Versions

MAX_KEPT = 64


@dataclass(frozen=True)
class _Kept:
    files: Version
    # The notebook had threads or children, which no fork has, or a fork can crash BLAS here.
    is_doubtful: bool


class States:
    """Positions here count only the cells that are run."""

    def __init__(
        self,
        session: Session,
        cells: Sequence[Cell],
        runner: CellRunner,
        wanted: Collection[int],
        make_room: Callable[[], None],
    ) -> None:
        """`make_room` ends the workers of any other notebooks."""
        self._session, self._cells, self._runner = session, cells, runner
        self._limits, self._make_room = session.bundle.config.limits, make_room
        self._wanted = set(sorted(wanted)[-MAX_KEPT:])
        self.folder = session.workers.new_folder()
        self._versions = Versions(self.folder, FILES_PER_DISK * (self._limits.file_mb << 20))
        self._worker: Worker | None = None
        self._position = 0
        self._kept: dict[int, _Kept] = {}
        self._is_frugal = False  # Only one state is kept, since more did not fit in memory.
        self._is_faulty = False  # Student code has broken forking, so none is kept.

    def run_to_end(self) -> None:
        self._reach(len(self._cells), keep=True)

    def lend(self, position: int, rerun: bool) -> Copy:
        """A copy of a state. With `rerun`, it is the worker of a new run that stopped there."""
        if rerun or position not in self._kept or not self._is_alive:
            self._reach(position, keep=not rerun)
        assert self._worker
        if not rerun and (kept := self._kept.get(position)):
            self._versions.restore(kept.files)
            if (copy := Copy(self._worker, position, kept.is_doubtful)).begin():
                return copy
            self._is_faulty = True
            self._reach(position, keep=False)
        copy, self._worker, self._kept = Copy(self._worker, None), None, {}
        copy.begin()
        return copy

    def be_frugal(self) -> None:
        self._is_frugal = True
        self._make_room()

    def close(self) -> None:
        if self._worker:
            self._worker.close()
        self._worker, self._kept = None, {}

    @property
    def _is_alive(self) -> bool:
        return bool(self._worker and not self._worker.has_ended)

    def _reach(self, target: int, keep: bool) -> None:
        """Run the notebook up to a position, from the top unless its worker is short of that."""
        keep &= not self._is_faulty
        can_go_on = keep and self._is_alive and self._position in self._kept
        workspace = self._resume() if can_go_on and self._position < target else self._restart()
        while not self._run_on(workspace, target, keep):
            workspace = self._restart()

    def _restart(self) -> Workspace:
        self.close()
        self._versions.start_again()
        self._position, room = 0, len(self._wanted) + 1
        self._worker = self._session.workers.start_keeper(self.folder, self._limits, room)
        workspace, supplied = self._workspace(), self._session.bundle.supplied
        names = tuple(path.relative_to(supplied).as_posix() for path in files_in(supplied))
        self._ask(workspace, "know_data", str(self.folder.path), names).unwrap()
        return workspace

    def _resume(self) -> Workspace:
        self._versions.restore(self._kept[self._position].files)
        workspace = self._workspace()
        if self._is_frugal or len(self._kept) > len(self._wanted):
            self._kept.clear()
            self._ask(workspace, "forget_kept")
        return workspace

    def _workspace(self) -> Workspace:
        worker = self._worker
        assert worker

        def connect(_: Limits) -> Worker:
            return worker

        return Workspace(self._session, self._limits, Borrowed(self.folder, connect))

    def _run_on(self, workspace: Workspace, target: int, keep: bool) -> bool:
        """False if the worker ended on the way. The next run leaves out whatever ended it."""
        while True:
            on_the_way = self._position in self._wanted and not self._is_frugal
            wanted = (on_the_way or self._position == target) and self._position not in self._kept
            if keep and wanted and not self._is_faulty and self._keep(workspace).worker_ended:
                return False
            if self._position == target:
                return True
            cell, self._position = self._cells[self._position], self._position + 1
            if not self._runner.is_hopeless(cell) and self._run(workspace, cell).worker_ended:
                return False

    def _run(self, workspace: Workspace, cell: Cell) -> Reply:
        if seed := self._session.bundle.config.seed:
            self._ask(workspace, "reseed", seed.value, seed.variable)
        reply = self._runner.run(cell, workspace, may_be_crowded=not self._is_frugal)
        if reply.ending == "memory":
            self.be_frugal()
        return reply

    def _keep(self, workspace: Workspace) -> Reply:
        if not (files := self._versions.save()):
            return Reply()
        reply = self._ask(workspace, "keep", self._position)
        if reply.error is None:
            is_doubtful = reply.value is not False or not self._session.workers.forks_safely
            self._kept[self._position] = _Kept(files, is_doubtful)
        elif reply.ending == "memory" and not self._is_frugal:
            self.be_frugal()
        else:
            self._is_faulty = True
        return reply

    def _ask(self, workspace: Workspace, *request: object) -> Reply:
        what = "Keeping the notebook's state"
        allowance = self._session.budget.grant(what, self._limits.seconds)
        return workspace.ask(request, Terms(what, allowance, quiet=True))
