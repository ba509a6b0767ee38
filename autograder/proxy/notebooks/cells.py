"""The cells of a student's notebook, and of the starter that it was made from."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from autograder.model.bundle import Bundle
from autograder.model.cell_checks import MARK
from autograder.model.errors import Fault
from autograder.proxy.reporter import Reporter
from autograder.proxy.workspace import Workspace

MAX_CELLS, MAX_CELL_SIZE = 1000, 1_000_000
_KINDS = {"markdown": "a Markdown cell", "code": "a code cell"}
_NAME = re.compile(r"[^\W\d]\w*")
# A line sets the names after def, class, for or import, and those before an equals sign.
_BINDING = re.compile(
    r"^\s*(?:async +)?(?:def|class) +(\w+)|^\s*for +([\w, ()]+?) +in\b"
    r"|^\s*(?:from +[\w.]+ +)?import +(.*)|\bas +(\w+) *:"
    r"|^\s*([\w, ()*]+?) *(?::[^=]+)?[-+*/]?=(?!=)|^\s*(\w+)\.append\b"
)


@dataclass(eq=False)
class Cell:
    number: int
    kind: str
    id: str
    source: str
    fault: Fault | None = None  # This says why the cell stopped before its end.
    # Each of these statements needed something that the grader lacks, and would have set the names.
    left_out: list[tuple[Fault, tuple[str, ...]]] = field(default_factory=list)
    printed: str = ""

    def __str__(self) -> str:
        first = next((line.strip() for line in self.source.splitlines() if line.strip()), "")
        return f'Cell {self.number} (it starts "{first[:50]}")'

    @property
    def is_code(self) -> bool:
        return self.kind == "code"

    @property
    def described_kind(self) -> str:
        return _KINDS.get(self.kind, "a raw cell")

    @cached_property
    def sets(self) -> set[str]:
        return names_set_in(self.source)

    @cached_property
    def words(self) -> set[str]:
        return set(_NAME.findall(self.source))


@dataclass(eq=False)
class Given(Cell):
    """A cell of the starter."""

    solved: str = ""  # This is its source in the solution.
    is_check: bool = False

    @property
    def is_blank(self) -> bool:
        """Whether the student is to write something in it."""
        return self.solved != self.source


def names_set_in(source: str) -> set[str]:
    """The names that some code looks as if it sets. It may not be valid Python."""
    lines = (line[:300].partition("#")[0] for line in source.splitlines()[:5000])
    parts = [part for line in lines if (m := _BINDING.search(line)) for part in m.groups() if part]
    # In `f(a=1)`, nothing is set.
    balanced = (part for part in parts if part.count("(") == part.count(")"))
    return {name for part in balanced for name in _NAME.findall(part)} - {"as"}


def read(workspace: Workspace, file: str, reporter: Reporter) -> list[Cell]:
    """The student's cells, as a worker reads them."""
    try:
        is_old, raw = workspace.request(
            "read_notebook", file, MAX_CELL_SIZE, what=f"Reading {file}"
        )
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise Fault(
            f"{file} is not a Jupyter notebook, or is damaged. Upload the .ipynb file "
            "that Jupyter, Colab or VS Code saves, not an export to PDF, HTML or Python."
        ) from None
    if len(raw) > MAX_CELLS:
        raise Fault(f"{file} is over the limit of {MAX_CELLS:,} cells.")
    if is_old:
        reporter.note(f"{file} is in an old format. It was read, but save it anew in Jupyter.")
    cells = [Cell(number, *parts) for number, parts in enumerate(raw, 1)]
    for cell in (cell for cell in cells if len(cell.source) > MAX_CELL_SIZE):
        outcome = "it was not run" if cell.is_code else "the rest was not read"
        problem = f"{cell} is over the limit of {MAX_CELL_SIZE:,} characters, so {outcome}."
        cell.fault = Fault(problem) if cell.is_code else None
        reporter.note(problem)
    return cells


def given(bundle: Bundle, file: str) -> list[Given]:
    """The starter's cells. If the notebook is not handed out, the solution's stand in for them."""
    solution = bundle.solution / file
    starter = bundle.starter / file if (bundle.starter / file).exists() else solution
    pairs = zip(_stored_cells(starter), _stored_cells(solution), strict=True)
    return [
        Given(number, kind, id, source, solved=solved[2], is_check=mark == "check")
        for number, ((kind, id, source, mark), solved) in enumerate(pairs, 1)
    ]


def _stored_cells(path: Path) -> list[tuple[str, str, str, str]]:
    return [
        (cell["cell_type"], cell["id"], "".join(cell["source"]), cell["metadata"].get(MARK, ""))
        for cell in json.loads(path.read_bytes())["cells"]
    ]
