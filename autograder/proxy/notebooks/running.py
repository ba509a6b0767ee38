"""Running one of the student's cells, and keeping what its first run showed."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from autograder.proxy import exceptions
from autograder.proxy.conversation import Reply, Terms
from autograder.proxy.figures import Figure, add_figure
from autograder.proxy.notebooks.causes import Causes
from autograder.proxy.notebooks.cells import Cell
from autograder.proxy.session import Session
from autograder.proxy.workspace import Workspace

_MAX_LEFT_OUT, _MAX_HABITS = 200, 6


class CellRunner:
    def __init__(self, session: Session, causes: Causes) -> None:
        self._session, self._causes = session, causes
        self._finished: set[Cell] = set()
        self._stop_at: dict[Cell, int] = {}  # This statement of the cell's ends the worker.
        self._figures: list[Figure] = []
        # These say what the worker did about paths of the student's machine.
        self.habits: list[str] = []

    def figures(self, after: int = 0, up_to: float = float("inf")) -> Sequence[Figure]:
        """The figures that some cells drew or changed, each as it last was."""
        own = [each for each in self._figures if after < each.cell <= up_to]
        return list({(each.number, each.path): each for each in own}.values())

    def run(self, cell: Cell, workspace: Workspace, may_be_crowded: bool) -> Reply:
        """Run a cell. If the worker ends, the next run of it stops short of the fatal statement.

        With `may_be_crowded`, running out of memory is blamed on the kept states and not the cell.
        """
        reached, is_first = 0, cell not in self._finished
        cell.left_out = [] if is_first else cell.left_out

        def follow(note: Any) -> None:
            nonlocal reached
            match note:
                case ("statement", int(number)):
                    reached = number
                case _ if is_first:
                    self._record(note, cell, workspace)

        allowance = self._session.budget.grant(cell, self._session.bundle.config.limits.seconds)
        request = ("run_cell", f"cell {cell.number}", cell.source, self._stop_at.get(cell))
        reply = workspace.ask(request, Terms(cell, allowance, quiet=True, on_note=follow))
        if may_be_crowded and reply.ending == "memory":
            return reply
        if reply.fault and (is_first or reply.worker_ended):
            cell.fault = cell.fault or self._causes.behind(str(reply.fault)) or reply.fault
        if reply.worker_ended:
            self._stop_at[cell] = 0 if cell in self._stop_at else max(reached, 0)
        else:
            self._finished.add(cell)
        cell.printed = cell.printed or reply.printed
        return reply

    def is_hopeless(self, cell: Cell) -> bool:
        return self._stop_at.get(cell) == 0

    def _record(self, note: Any, cell: Cell, workspace: Workspace) -> None:
        match note:
            case ("left out", description, tuple(names)):
                if len(cell.left_out) < _MAX_LEFT_OUT:
                    raised = exceptions.read(description, str(workspace.folder.path))
                    limits = self._session.bundle.config.limits
                    fault = self._session.blame.raised(cell, raised, limits)
                    names = tuple(str(name)[:100] for name in names[:100])
                    cell.left_out.append((self._causes.behind(str(fault)) or fault, names))
            case ("habit", str(text)):
                self.habits = list(dict.fromkeys([*self.habits, text[:400]]))[:_MAX_HABITS]
            case _:
                add_figure(self._figures, note)
                if self._figures and not (latest := self._figures[-1]).cell:
                    self._figures[-1] = dataclasses.replace(latest, cell=cell.number)
