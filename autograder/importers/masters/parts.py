"""A master as either tool's reader leaves it: our markers in its cells, and its tests apart."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from autograder.builder.course import Files
from autograder.importers.masters.programs import Case, Style
from autograder.model.errors import UserError

_WRITTEN = "<!-- BEGIN SOLUTION -->"


class SolutionFails(UserError):
    """The master's solution fails one of its tests, in the environment that was tried."""


@dataclass(frozen=True)
class Cell:
    kind: str  # "code", "markdown" or "raw"
    text: str
    where: str  # The file and the cell's number in it, for messages.
    id: str = ""
    metadata: dict[str, Any] = field(default_factory=dict)
    attachments: dict[str, Any] = field(default_factory=dict)
    saved_output: str = ""
    locked: bool = False  # The original tool undoes a student's changes to it.


@dataclass(frozen=True)
class Test:
    """What earns its points as a whole. It has several cases only if it needs all of them."""

    name: str
    title: str
    points: float
    style: Style
    cases: list[Case]
    cell: Cell
    tag: str = ""
    hint: str = ""
    praise: str = ""
    saved_output: str = ""


Notebook = list[Cell | Test]


@dataclass
class Master:
    tool: Literal["otter", "nbgrader"]
    notebooks: dict[str, Notebook] = field(default_factory=dict)
    title: str = ""
    manual: dict[str, float] = field(default_factory=dict)
    handed_out: Files = field(default_factory=dict)
    withheld: Files = field(default_factory=dict)  # Grading has these, and the starter does not.
    submitted: Files = field(default_factory=dict)  # Students write these beside the notebooks.
    requirements: list[str] = field(default_factory=list)
    python: str | None = None
    seed: int | None = None
    seed_variable: str | None = None
    seconds: float = 30  # This is for one cell. Otter has no limit, and this is nbgrader's.
    hidden_as: str = "after_published"
    notes: list[str] = field(default_factory=list)

    @property
    def tests(self) -> list[Test]:
        return [
            part for parts in self.notebooks.values() for part in parts if isinstance(part, Test)
        ]

    @property
    def files(self) -> Files:
        return self.handed_out | self.withheld | self.submitted

    @property
    def submit(self) -> list[str]:
        """The notebooks that have something to grade."""
        return [name for name in self.notebooks if self.has_tests(name) or self._has_manual(name)]

    def has_tests(self, name: str) -> bool:
        return any(isinstance(part, Test) for part in self.notebooks[name])

    def _has_manual(self, name: str) -> bool:
        texts = [part.text for part in self.notebooks[name] if isinstance(part, Cell)]
        return any(_WRITTEN in text or "# MANUAL:" in text for text in texts)

    def withhold(self, name: str) -> None:
        """Keep back a file that the original tool would hand out as it is."""
        self.note(f"{name} has marked answers or tests in it, so it is not handed out.")
        data = self.handed_out.pop(name)
        if not name.endswith(".ipynb"):  # The code may need it.
            self.withheld[name] = data

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)


def indent_of(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


def code_block(answer: Sequence[str], stub: Sequence[str] | None, indent: str = "") -> list[str]:
    """A marked block of code. `stub` is what students get, or None for our usual stub."""
    if filled := [line for line in stub or [] if line.strip()]:
        indent = min(map(indent_of, filled), key=len)
    starter = [] if stub is None else [line.removeprefix(indent) for line in stub] or [""]
    return [
        f"{indent}# BEGIN SOLUTION",
        *(f"{indent}# STARTER: {line}".rstrip() for line in starter),
        *answer,
        f"{indent}# END SOLUTION",
    ]


def written_block(answer: str, prompt: str) -> str:
    starter = [f"<!-- STARTER: {line} -->" for line in prompt.split("\n")]
    lines = [_WRITTEN, *starter, *filter(None, [answer]), "<!-- END SOLUTION -->"]
    return "\n".join(lines)


def with_remark(code: str, remark: str) -> str:
    """A code cell with a comment at its top. A cell magic has to stay on the first line."""
    lines = code.split("\n")
    place = 1 if code.startswith("%%") else 0
    return "\n".join([*lines[:place], remark, *lines[place:]])
