"""Running a notebook, tracing what went wrong, and giving each check a copy of its state.

The notebook is run once, and its worker keeps a snapshot, a waiting fork of itself, at each
question. It is run again only if that worker is lost, if the snapshots do not fit in memory, or
for a check that needs both its threads and an earlier state. No such run is charged.
"""

from __future__ import annotations

import bisect
import enum
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

from autograder.model.errors import Fault
from autograder.model.storage import files_in
from autograder.model.text import suggest
from autograder.proxy import exceptions
from autograder.proxy.conversation import Reply, Terms
from autograder.proxy.figure_reports import Figure, add_figure
from autograder.proxy.notebooks.cells import Cell, NotebookLayout
from autograder.proxy.session import Session
from autograder.proxy.workspace import Workspace
from autograder.sandbox.connection import FILES_PER_DISK, Worker
from autograder.sandbox.rewind import Copy, Version, Versions
from autograder.wire.messages import ANY_NAME, Note, Request

MAX_NOTES = 6
_MAX_LEFT_OUT, _MAX_HABITS = 200, 6
MAX_SNAPSHOTS = 400  # Each takes two of a worker's 1,024 descriptors, and one of its 512 threads.
_SNAPSHOT_MB = 3  # About the least memory that one takes.
_FEW_SNAPSHOTS = 8


class Way(enum.Enum):
    """How a check gets its state of the notebook."""

    FORK = enum.auto()  # A copy of the snapshot.
    LIVE = enum.auto()  # The worker itself, which has its threads, as far as it has run.
    REPLAY = enum.auto()  # The same, in a new run that has paused at the check's place.
    ALONE = enum.auto()  # The same, with no snapshots to take up its memory or processes.


class Causes:
    """Traces a name that a notebook lacks back to the first thing that went wrong."""

    def __init__(self, file: str, layout: NotebookLayout) -> None:
        self._file, self._cells, self._layout = file, layout.cells, layout

    def behind(self, fault: Fault) -> Fault | None:
        """The earlier failure that left a name unset, if this fault is a NameError."""
        return self.of_name(fault.missing_name, is_missing=True) if fault.missing_name else None

    def of_name(self, name: str, is_missing: bool, before: int | None = None) -> Fault | None:
        """What kept the cells above a position from setting a name, if anything did."""
        cells = self._cells[:before]
        faults = [
            *(fault for cell in cells for fault, names in cell.left_out if name in names),
            *(cell.fault for cell in cells if cell.fault and name in cell.sets),
        ]
        if is_missing:
            faults += [self._never_run(c) for c in cells if name in c.sets and self._is_misfiled(c)]
            faults += [fault for c in cells for fault, names in c.left_out if ANY_NAME in names]
        return next(iter(faults), None)

    def undefined(self, name: str) -> Fault:
        known = {each for cell in self._cells if cell.is_code for each in cell.sets} - {name}
        return Fault(f"No cell of {self._file} sets {name}.{suggest(name, sorted(known)[:2000])}")

    def notes(self) -> Iterator[str]:
        """What to tell the student of the whole run, with first causes first."""
        by_cause: dict[str, list[tuple[Cell, Fault]]] = {}
        for cell in self._cells:
            for fault, _ in cell.left_out:
                by_cause.setdefault(fault.cause, []).append((cell, fault))
        for group in sorted(by_cause.values(), key=len, reverse=True)[:MAX_NOTES]:
            yield _about_left_out(*group[0], followers=len(group) - 1)
        for cell in [cell for cell in self._cells if self._is_misfiled(cell)][:MAX_NOTES]:
            if cell in self._layout.origin:
                yield str(self._never_run(cell))
        if failed := [str(cell.number) for cell in self._cells if cell.fault]:
            yield (
                f"These cells of {self._file} did not finish: {', '.join(failed)}. "
                "Cells are counted from the top, text cells included."
            )

    def _is_misfiled(self, cell: Cell) -> bool:
        """Whether a cell of text holds what should be code."""
        origin = self._layout.origin.get(cell)
        return not cell.is_code and (origin.is_code and not origin.is_check if origin else True)

    def _never_run(self, cell: Cell) -> Fault:
        return Fault(
            f"{cell} of {self._file} is {cell.described_kind}, so its code is never run. "
            "Change the cell's type to Code."
        )


def _about_left_out(cell: Cell, fault: Fault, followers: int) -> str:
    """`followers` is the number of later statements that failed for the same cause."""
    more = f" and {followers} more that {'needs' if followers == 1 else 'need'} it were"
    outcome = f"That statement{more if followers else ' was'} left out, and the rest was run."
    if not (package := fault.missing_module):
        return f"{fault}\n{outcome}"
    available = str(fault).rpartition(". ")[2]
    return f"Cell {cell.number} imports {package}, which is not installed. {outcome} {available}"


class CellRunner:
    """Runs the student's cells, and keeps what the first run of each one showed."""

    def __init__(self, session: Session, causes: Causes) -> None:
        self._session, self._causes = session, causes
        self._begun: set[Cell] = set()
        self._finished: set[Cell] = set()
        self._stop_at: dict[Cell, int] = {}  # The statement of each cell that ended the worker.
        self._figures: list[Figure] = []
        self.habits: list[str] = []  # What the worker did about paths of the student's machine.

    def figures(self, after: int = 0, up_to: float = float("inf")) -> Sequence[Figure]:
        """The figures that some cells drew or changed, each as it last was."""
        own = [each for each in self._figures if after < each.cell <= up_to]
        return list({(each.number, each.path): each for each in own}.values())

    def run(self, cell: Cell, workspace: Workspace, may_be_crowded: bool) -> Reply:
        """Run a cell. If the worker ends, the next run of it stops short of the fatal statement.

        With `may_be_crowded`, running out of memory is blamed on the snapshots and not the cell.
        """
        reached, is_first = 0, cell not in self._finished
        cell.left_out = [] if is_first else cell.left_out

        def follow(note: Any) -> None:
            nonlocal reached
            match note:
                case (Note.STATEMENT, number):
                    reached = number
                case _ if is_first:
                    self._record(note, cell, workspace)

        allowance = self._session.budget.grant(cell, self._session.bundle.config.limits.seconds)
        request = (Request.RUN_CELL, f"cell {cell.number}", cell.source, self._stop_at.get(cell))
        # The deadline could pass during a repeat, so its time is given back in advance.
        advance = self._session.refund(allowance.seconds) if cell in self._begun else 0
        self._begun.add(cell)
        reply = workspace.ask(request, Terms(cell, allowance, quiet=True, on_note=follow))
        if advance:
            self._session.refund(allowance.processor + allowance.asleep - advance)
        if may_be_crowded and reply.ending == "memory":
            return reply
        if reply.fault and (is_first or reply.worker_ended):
            cell.fault = cell.fault or self._causes.behind(reply.fault) or reply.fault
        if reply.worker_ended:
            self._stop_at[cell] = 0 if cell in self._stop_at else max(reached, 0)
        else:
            self._finished.add(cell)
        cell.printed = cell.printed or reply.stdout + reply.stderr
        return reply

    def is_left_out(self, cell: Cell) -> bool:
        """Whether no part of the cell can be run without ending the worker."""
        return self._stop_at.get(cell) == 0

    def _record(self, note: Any, cell: Cell, workspace: Workspace) -> None:
        match note:
            case (Note.LEFT_OUT, description, names):
                if len(cell.left_out) < _MAX_LEFT_OUT:
                    raised = exceptions.read(description, workspace.folder)
                    limits = self._session.bundle.config.limits
                    fault = self._session.blame.raised(cell, raised, limits)
                    names = tuple(str(name)[:100] for name in names[:100])
                    cell.left_out.append((self._causes.behind(fault) or fault, names))
            case (Note.UNSHOWN, kind):
                cell.unshown = kind[:100]
            case (Note.HABIT, text):
                self.habits = list(dict.fromkeys([*self.habits, text[:400]]))[:_MAX_HABITS]
            case _:
                add_figure(self._figures, note)
                if self._figures and not (latest := self._figures[-1]).cell:
                    self._figures[-1] = replace(latest, cell=cell.number)


class Snapshots:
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
        self._places, self._wanted = sorted(wanted), set(wanted)
        self._room = min(self._limits.memory_mb // _SNAPSHOT_MB, MAX_SNAPSHOTS)
        self._first = 0  # A run keeps as many snapshots as there is room for, from about here.
        self.folder = session.new_folder()
        self._versions = Versions(self.folder, FILES_PER_DISK * (self._limits.file_mb << 20))
        self._worker: Worker | None = None
        self._position = 0
        # Each snapshot's files, and whether code that fails in it might work in the original.
        self._saved: dict[int, tuple[Version, bool]] = {}
        self._keeps_one = False  # More than one snapshot did not fit in memory.
        self._cannot_fork = False  # Student code has broken forking, so none is taken.
        self.was_rerun = False

    def run_to_end(self) -> None:
        self._reach(len(self._cells), keep=True)

    def lend(self, position: int, way: Way) -> Copy:
        if way in (Way.REPLAY, Way.ALONE):
            self.close()
        elif way is Way.LIVE and self.is_alive:
            position = max(position, self._position)
        self.was_rerun |= not self.is_alive
        if position not in self._saved or not self.is_alive:
            self._first = position if position < len(self._cells) else self._first
            self._reach(position, keep=way is not Way.ALONE)
        assert self._worker
        if position in self._saved:
            files, is_doubtful = self._saved[position]
            self._versions.restore(files)
            snapshot = position if way is Way.FORK else None
            if (copy := Copy(self._worker, snapshot, is_doubtful)).begin():
                return copy
            self._cannot_fork = True
            self._reach(position, keep=False)
        (copy := Copy(self._worker, None)).begin()
        return copy

    def is_past(self, position: int) -> bool:
        return position < self._position

    def keep_fewer(self) -> None:
        """The next run keeps half as many snapshots, or only one if there were few already."""
        self._room = min(self._room, len(self._saved)) // 2
        self._keeps_one |= self._room < _FEW_SNAPSHOTS
        self._make_room()

    def close(self) -> None:
        if self._worker:
            self._worker.close()
        self._worker, self._saved = None, {}

    @property
    def is_alive(self) -> bool:
        return bool(self._worker and not self._worker.has_ended)

    def _reach(self, target: int, keep: bool) -> None:
        """Run the notebook up to a position, from the top unless its worker is short of that."""
        keep &= not self._cannot_fork
        can_go_on = keep and self.is_alive and self._position in self._saved
        if can_go_on and self._position < target:
            self._resume()
        else:
            self._restart()
        while not self._run_on(target, keep):
            self._restart()

    def _restart(self) -> None:
        self.close()
        self._versions.start_again()
        # A check's second place is just above its first, and its last is the end.
        start = max(bisect.bisect_left(self._places, self._first) - 1, 0)
        self._wanted = {*self._places[start : start + self._room], len(self._cells)}
        self._position, room = 0, len(self._wanted) + 2  # Also the target's snapshot, and a copy.
        self._worker = self._session.workers.start(self.folder, self._limits, forks=room)
        self._connect()
        supplied = self._session.bundle.supplied
        names = tuple(path.relative_to(supplied).as_posix() for path in files_in(supplied))
        self._ask(Request.KNOW_DATA, str(self.folder.path), names).unwrap()

    def _resume(self) -> None:
        self._versions.restore(self._saved[self._position][0])
        self._connect()
        if self._keeps_one or len(self._saved) > len(self._wanted):
            self._saved.clear()
            self._ask(Request.DROP_SNAPSHOTS)

    def _connect(self) -> None:
        """Begin a new conversation, so that the time of the copies since the last is not in it."""
        worker = self._worker
        assert worker
        self._workspace = Workspace(self._session, folder=self.folder, connect=lambda: worker)

    def _run_on(self, target: int, keep: bool) -> bool:
        """False if the worker ended on the way. The next run leaves out whatever ended it."""
        while True:
            on_the_way = self._position in self._wanted and not self._keeps_one
            wanted = (on_the_way or self._position == target) and self._position not in self._saved
            if keep and wanted and not self._cannot_fork and self._save().worker_ended:
                return False
            if self._position == target:
                return True
            cell, self._position = self._cells[self._position], self._position + 1
            if not self._runner.is_left_out(cell) and self._run(cell).worker_ended:
                return False

    def _run(self, cell: Cell) -> Reply:
        if seed := self._session.bundle.config.seed:
            self._ask(Request.RESEED, seed.value, seed.variable)
        reply = self._runner.run(cell, self._workspace, may_be_crowded=not self._keeps_one)
        if reply.ending == "memory":
            self.keep_fewer()
        return reply

    def _save(self) -> Reply:
        if not (files := self._versions.save()):
            return Reply()
        reply = self._ask(Request.TAKE_SNAPSHOT, self._position)
        if reply.error is None:
            # No fork has the notebook's threads or children, and on some systems one crashes BLAS.
            is_doubtful = reply.value is not False or not self._session.workers.forks_safely
            self._saved[self._position] = files, is_doubtful
        elif reply.ending == "memory" and not self._keeps_one:
            self.keep_fewer()
        else:
            self._cannot_fork = True
        return reply

    def _ask(self, *request: object) -> Reply:
        what = "Keeping the notebook's state"
        return self._workspace.ask_quietly(request, what, self._limits.seconds)
