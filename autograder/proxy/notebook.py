"""A student's notebook: run once from top to bottom, then open to the tests."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from typing import Any

from autograder.model.errors import Fault, StaffError
from autograder.model.markers import PLACEHOLDER
from autograder.proxy import handles
from autograder.proxy.conversation import Terms
from autograder.proxy.figures import Figure, add_figure
from autograder.proxy.session import Session
from autograder.proxy.workspace import Workspace
from autograder.worker.modules import NOTEBOOK

MAX_CELLS, MAX_CELL_SIZE = 1000, 200_000


@dataclass
class Cell:
    number: int
    kind: str
    id: str
    source: str
    fault: Fault | None = None

    def __str__(self) -> str:
        first = next((line.strip() for line in self.source.splitlines() if line.strip()), "")
        return f'Cell {self.number} (it starts "{first[:50]}")'

    def binds(self, name: str) -> bool:
        """Whether the source looks as if it sets a name. It may not be valid Python."""
        name = rf"\b{re.escape(name)}\b"
        pattern = rf"\b(def|class|import)\b.*{name}|{name}([\w, ]*(:.*)?=[^=]|\.append)"
        lines = [line[:300].partition("#")[0] for line in self.source.splitlines()]
        return any(re.search(pattern, line) for line in lines)


class Notebook:
    """`notebook["name"]` is the value that the name had when the last cell finished."""

    def __init__(self, session: Session, file: str) -> None:
        self.session, self.file = session, file
        self.drawn: list[Figure] = []
        session.submission.require(file)
        self.workspace = Workspace(session, session.bundle.config.limits)
        self.names = handles.module_in(session, self.workspace, NOTEBOOK, "notebook")
        self.cells = self._read()
        self.ran = False
        prose = [cell.source for cell in self.cells if cell.kind != "code"]
        session.reporter.exhibit("prose", file, "\n\n".join(prose))
        code = [
            f"# Cell {cell.number}\n{cell.source}" for cell in self.cells if cell.kind == "code"
        ]
        session.reporter.exhibit("code", file, "\n\n".join(code))

    def __repr__(self) -> str:
        return self.file

    @property
    def figures(self) -> list[Figure]:
        return self.run().drawn

    def _read(self) -> list[Cell]:
        try:
            raw = self.workspace.request("read_notebook", self.file, what=f"Reading {self.file}")
        except (ValueError, LookupError, TypeError, RecursionError):
            raise Fault(
                f"{self.file} is not a Jupyter notebook, or is damaged. Upload the .ipynb file "
                "that Jupyter, Colab or VS Code saves, not an export to PDF, HTML or Python."
            ) from None
        if len(raw) > MAX_CELLS:
            raise Fault(f"{self.file} is over the limit of {MAX_CELLS:,} cells.")
        return [
            Cell(n, kind, id, text[:MAX_CELL_SIZE]) for n, (kind, id, text) in enumerate(raw, 1)
        ]

    def run(self) -> Notebook:
        if self.ran:
            return self
        self.ran, reporter = True, self.session.reporter
        code = [cell for cell in self.cells if cell.kind == "code" and cell.source.strip()]
        with self.workspace.setting_up():
            printed = [self._run_cell(cell) for cell in code]
        reporter.exhibit("output", self.file, "".join(printed))
        for number, figure in enumerate([f for f in self.drawn if f.picture], 1):
            reporter.exhibit("image", f"Figure {number}", figure.picture)
        if failed := [str(cell.number) for cell in self.cells if cell.fault]:
            reporter.note(
                f"These cells of {self.file} did not finish: {', '.join(failed)}. "
                "Cells are counted from the top, text cells included."
            )
        return self

    def _run_cell(self, cell: Cell, stop_at: int | None = None) -> str:
        """Run a cell, or its statements before number `stop_at`, and return what it printed."""
        reached = 0

        def follow(note: Any) -> None:
            nonlocal reached
            match note:
                case ("statement", int(number)):
                    reached = number
                case _:
                    add_figure(self.drawn, note)

        allowance = self.session.budget.grant(cell, self.session.bundle.config.limits.seconds)
        request = ("run_cell", f"cell {cell.number}", cell.source, stop_at)
        reply = self.workspace.ask(request, Terms(cell, allowance, quiet=True, on_note=follow))
        if reply.fault:
            name = re.search(r"NameError: name '(\w+)'", str(reply.fault))
            cell.fault = cell.fault or (name and self._blame(name[1])) or reply.fault
        if reply.worker_ended and stop_at is None and reached:
            # A new worker runs the statements before the fatal one, so that their names are kept.
            return reply.printed + self._run_cell(cell, reached)
        return reply.printed

    def _blame(self, name: str) -> Fault | None:
        """The failure of the cell that should have set a name."""
        return next((cell.fault for cell in self.cells if cell.fault and cell.binds(name)), None)

    def __getitem__(self, name: str) -> Any:
        self.run()
        fault = self._blame(name)
        try:
            value = getattr(self.names, name)
        except AttributeError:
            raise fault or Fault(f"No cell of {self.file} sets {name}.") from None
        if fault and value is None:
            raise fault
        if fault:
            self.session.turn.hint_on_failure(f"The cell that sets {name} did not finish:\n{fault}")
        return value

    def failure(self, pattern: str) -> Fault | None:
        """Why the first unfinished cell whose source matches a regular expression stopped."""
        failed = (
            cell for cell in self.run().cells if cell.fault and re.search(pattern, cell.source)
        )
        return next((cell.fault for cell in failed), None)

    def show(self, figure: Figure) -> None:
        """Put one of the notebook's figures in this check's feedback."""
        self.session.turn.show_image(figure.picture)

    def answer(self, label: str) -> str:
        """What the student wrote under the question whose cell contains `label`."""
        raw = json.loads((self.session.bundle.starter / self.file).read_bytes())["cells"]
        given = [Cell(n, c["cell_type"], c["id"], "".join(c["source"])) for n, c in enumerate(raw)]
        question = next((cell for cell in given if label in cell.source), None)
        blanks = (
            [c for c in given[question.number :][:2] if PLACEHOLDER in c.source] if question else []
        )
        if not question or not blanks:
            raise StaffError(f"No cell has {label!r} with a marked answer in it or just below it.")
        parts, under_question = [], False
        for cell in self.cells:
            if original := _original(cell, given):
                under_question = original in (question, blanks[0])
            comments = all(line.lstrip()[:1] in ("", "#") for line in cell.source.splitlines())
            if under_question and (cell.kind != "code" or comments or original):
                text = cell.source
                for line in (*question.source.splitlines(), *blanks[0].source.splitlines()):
                    text = text.replace(line.strip(), "", 1)
                parts.append(text.strip())
        answer = "\n\n".join(filter(None, parts))
        self.session.reporter.exhibit(
            "answer", question.source.replace(PLACEHOLDER, "").strip(), answer
        )
        return answer


def _original(cell: Cell, given: list[Cell]) -> Cell | None:
    """The starter's cell that this one began as. Some editors give cells new ids."""

    def opening(each: Cell) -> str:
        return " ".join(each.source.split())[:30]

    alike = [each for each in given if opening(each) == opening(cell)]
    if len(alike) == 1:
        return alike[0]
    return next((each for each in given if each.id == cell.id), None)
