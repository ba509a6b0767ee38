"""A student's notebook, as `autograder.checks.notebook` gives it to a test."""

from __future__ import annotations

import bisect
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from autograder.model.cell_checks import NOT_RUN
from autograder.model.config import Limits
from autograder.model.errors import Fault, StaffError
from autograder.proxy import handles
from autograder.proxy.figures import Figure
from autograder.proxy.notebooks import answers, cells
from autograder.proxy.notebooks.causes import Causes
from autograder.proxy.notebooks.layout import Layout
from autograder.proxy.notebooks.running import CellRunner
from autograder.proxy.notebooks.states import States
from autograder.proxy.session import Session
from autograder.proxy.workspace import Borrowed, Workspace
from autograder.sandbox.copies import Copy
from autograder.worker.modules import NOTEBOOK

# When a copy ends in one of these ways, the kept states may have used up its memory or processes.
_CROWDED = ("memory", "processes", "-9")


@dataclass
class Visit:
    """One attempt at a test: the state that it sees, and what it has done there."""

    position: int | None = None  # This many of the cells that are run have run. None is the end.
    rerun: bool = False  # The state comes from a run of its own, and is no fork.
    names: set[str] = field(default_factory=set)
    explained: set[str] = field(default_factory=set)  # These causes lie in the notebook's cells.
    copies: list[Copy] = field(default_factory=list)


class Notebook:
    """`notebook["name"]` is that name's value, in the running test's own copy of the state."""

    def __init__(
        self,
        session: Session,
        file: str,
        find_owner: Callable[[], Workspace],
        make_room: Callable[[], None],
    ) -> None:
        """`find_owner` gives the running test's workspace. See `States` for `make_room`."""
        self.file, self.visit = file, Visit()
        self._session, self._find_owner, self._make_room = session, find_owner, make_room
        session.submission.require(file)
        reader = Workspace(session, session.bundle.config.limits)
        try:
            self.cells = cells.read(reader, file, session.reporter)
            self.layout = Layout(cells.given(session.bundle, file), self.cells)
            self.answers = answers.find(self.layout, self.cells, reader)
        finally:
            reader.close()
        self.causes = Causes(file, self.cells, self.layout)
        self._runner = CellRunner(session, self.causes)
        self._to_run = self._cells_to_run()
        self._states: States | None = None
        self._borrower: Workspace | None = None
        self.names = handles.module(session, lambda: self.workspace, NOTEBOOK, "notebook")

    def __repr__(self) -> str:
        return self.file

    def __getitem__(self, name: str) -> Any:
        self.visit.names.add(name)
        try:
            value = getattr(self.names, name)
        except AttributeError:
            raise self.missing(name) from None
        if fault := self.causes.of_name(name, is_missing=False, before=self._last_cell):
            if value is None or (isinstance(value, handles.Handle) and _is_ellipsis(value)):
                self.visit.explained.add(fault.cause)
                raise fault
            hint = f"The cell that sets {name} did not finish:\n{fault}"
            self._session.turn.hint_on_failure(hint)
        return value

    def missing(self, name: str) -> Fault:
        """The fault for a name that is not set."""
        fault = self.causes.of_name(name, is_missing=True) or self.causes.undefined(name)
        self.visit.explained.add(fault.cause)
        return fault

    @property
    def figures(self) -> Sequence[Figure]:
        """Those that were drawn above the place at which the test is being judged."""
        if fault := self.failure(r"\b(plt|sns|plot|hist)\b"):
            self._session.turn.hint_on_failure(f"A cell that plots did not finish:\n{fault}")
        return self._runner.figures(up_to=self._last_cell)

    def figures_of(self, own: Sequence[cells.Cell]) -> Sequence[Figure]:
        self.run()
        return self._runner.figures(own[0].number - 1, own[-1].number) if own else []

    def failure(self, pattern: str) -> Fault | None:
        """Why the first unfinished cell whose source matches a regular expression stopped."""
        matching = [cell for cell in self.run().cells if re.search(pattern, cell.source)]
        stopped = [cell.fault for cell in matching if cell.fault]
        # One statement that was left out by itself, such as an unused import, explains nothing.
        cut = [cell.left_out[-1][0] for cell in matching if len(cell.left_out) > 1]
        return next(iter([*stopped, *cut]), None)

    def show(self, figure: Figure) -> None:
        """Put one of the notebook's figures in this check's feedback."""
        self._session.turn.show_image(figure.picture)

    def answer(self, label: str) -> str:
        """What the student wrote under the question whose cell contains `label`."""
        question = next((each for each in self.layout.given if label in each.source), None)
        answer = next((each for each in self.answers if question in each.question), None)
        if not answer:
            raise StaffError(f"No cell has {label!r} with a marked answer in it or just below it.")
        if answer.note:
            self._session.turn.remark_in_any_case(answer.note)
        return answer.text

    def run(self) -> Notebook:
        """Run it from the top, unless that has been done."""
        if not self._states:
            self._states = States(
                self._session, self._to_run, self._runner, self._wanted_places(), self._make_room
            )
            with self._session.reporter.watching_the_machine():
                self._states.run_to_end()
            self._report_run()
        return self

    @property
    def workspace(self) -> Workspace:
        """The running test's copy of the state. Tests that share a set-up share one."""
        states, owner = self.run()._states, self._find_owner()
        assert states
        if self.file not in owner.of_notebooks:
            position = self.end if self.visit.position is None else self.visit.position
            rerun = self.visit.rerun

            def connect(_: Limits) -> Copy:
                self.release()
                self._borrower = owner.of_notebooks[self.file]
                self.visit.copies.append(states.lend(position, rerun))
                return self.visit.copies[-1]

            borrowed = Borrowed(states.folder, connect, owner)
            owner.of_notebooks[self.file] = Workspace(self._session, None, borrowed)
        return owner.of_notebooks[self.file]

    def release(self, altogether: bool = False) -> None:
        """End the copy that is in use, and with `altogether` the kept states too."""
        if self._borrower:
            self._borrower.stop_worker()
        self._borrower = None
        if altogether and self._states:
            self._states.close()

    @property
    def end(self) -> int:
        return len(self._to_run)

    def places(self, position_in_starter: int) -> list[int]:
        numbers = [cell.number for cell in self._to_run]
        found = self.layout.places(position_in_starter)
        return list(dict.fromkeys(bisect.bisect(numbers, each) for each in found))

    @property
    def names_used(self) -> set[str]:
        """Those that the running test has looked up, or has called through its file's top level."""
        called = (call.function.split(".") for call in self._session.turn.recent_calls)
        own = {parts[1] for parts in called if parts[0] == "notebook" and parts[1:]}
        return self.visit.names | (own if self.visit.copies else set())

    def could_differ(self, first: int, second: int) -> bool:
        """Whether a cell between two places sets a name that the running test could depend on."""
        names = self.names_used
        for cell in reversed(self._to_run[: max(first, second)]):
            names |= cell.words if cell.sets & names else set()
        between = self._to_run[min(first, second) : max(first, second)]
        return any(cell.sets & names for cell in between)

    def needs_rerun(self, code_failed: bool) -> bool:
        """Whether the visit's failure could come from its state being a fork."""
        visit, states = self.visit, self._states
        forks = [copy for copy in visit.copies if copy.is_fork]
        if states and any(copy.ending == "memory" for copy in forks):
            states.be_frugal()
        crowded = any(copy.ending in _CROWDED for copy in forks)
        return crowded or (code_failed and any(copy.is_doubtful for copy in forks))

    @property
    def _last_cell(self) -> int:
        """The number of the last cell above the visit's place."""
        position = self.visit.position
        at_end = position is None or position >= self.end
        return len(self.cells) if at_end else self._to_run[position or 0].number - 1

    def _cells_to_run(self) -> list[cells.Cell]:
        """The grader has its own copies of the checks, so it passes over the student's."""
        checks = [each.source for each in self.layout.given if each.is_check]
        checks += [each.source for each in self._session.bundle.cell_checks.values()]
        passed_over = {"", *("".join(source.split()) for source in checks)}
        code = [cell for cell in self.cells if cell.is_code and not cell.fault]
        # A student's version of such a cell may lack the line, as one that was made for otter does.
        code = [cell for cell in code if NOT_RUN not in self.layout.origin.get(cell, cell).source]
        return [cell for cell in code if "".join(cell.source.split()) not in passed_over]

    def _wanted_places(self) -> set[int]:
        bundle = self._session.bundle
        ends = [each.position for each in bundle.cell_checks.values() if each.notebook == self.file]
        if not all(test.is_cell for test in bundle.tests):
            ends += self.layout.question_ends()
        return {self.end, *(place for end in set(ends) for place in self.places(end))}

    def _report_run(self) -> None:
        reporter = self._session.reporter
        for cell in self._to_run:  # Even an empty output says that the cell was run.
            reporter.exhibit("output", self.file, cell.printed, cell.number)
        for cell in self.cells:
            for fault in filter(None, [*(fault for fault, _ in cell.left_out), cell.fault]):
                reporter.exhibit("error", self.file, str(fault), cell.number)
        for figure in (each for each in self._runner.figures() if each.picture):
            reporter.exhibit("image", self.file, figure.picture, figure.cell)
        for note in (*self.causes.notes(), *self._runner.habits):
            reporter.note(note)


def _is_ellipsis(handle: handles.Handle) -> bool:
    return handle._gradepack.kind == "ellipsis"
