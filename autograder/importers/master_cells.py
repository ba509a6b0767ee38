"""A master between its two formats: as either tool's reader leaves it, and written out as ours.

A reader puts our markers in the cells and keeps the tests apart. Each test is then written as one
check cell, or as two if students may see only a part of it.
"""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from autograder.builder import remote
from autograder.builder.course import Files
from autograder.importers.standalone import AS_NEEDED, Case, Program, Step, Style, compose
from autograder.model import markers
from autograder.model.results import total
from autograder.model.text import unused

_WRITTEN = "<!-- BEGIN SOLUTION -->"
# A preview is the part of a test that students can run. It has no points, and its name ends so.
PREVIEW = ".shown"
_KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}
_FOR_LATER_CELLS = "# Run this cell too. The cells below use what it sets."
# A comment of this form would make an ordinary cell one of our checks.
_LIKE_A_HEADER = re.compile(r"(?m)^(\s*#+ *(?:CHECK|visibility)) *:")


@dataclass(frozen=True)
class MasterCell:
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
    cell: MasterCell
    tag: str = ""
    hint: str = ""
    praise: str = ""
    saved_output: str = ""


Notebook = list[MasterCell | Test]


@dataclass
class ForeignMaster:
    tool: Literal["otter", "nbgrader"]
    notebooks: dict[str, Notebook] = field(default_factory=dict)
    title: str = ""
    manual: dict[str, float] = field(default_factory=dict)
    handed_out: Files = field(default_factory=dict)
    withheld: Files = field(default_factory=dict)  # Grading has these, and the starter does not.
    submitted: Files = field(default_factory=dict)  # Students write these beside the notebooks.
    requirements: list[str] = field(default_factory=list)
    course_requirements: list[str] = field(default_factory=list)  # It may need few of these.
    python: str | None = None
    seed: int | None = None
    seed_variable: str | None = None
    seconds: float = 30  # For one cell: nbgrader's default, since otter has no limit.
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
        texts = [part.text for part in self.notebooks[name] if isinstance(part, MasterCell)]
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

    def written(
        self, python: Path, replays: Mapping[str, int], left_out: Collection[str]
    ) -> tuple[Files, dict[str, Test]]:
        """The notebooks in our format, and the test behind each check that they have.

        Checks are named by their ids. `replays` says how much of the earlier tests each repeats.
        """
        files, tests = {}, {}
        has_several = sum(map(self.has_tests, self.notebooks)) > 1
        for file, original in self.notebooks.items():
            prefix = f"{Path(file).stem}: " if has_several else ""
            parts, cells = list(_with_final_names_and_points(original)), []
            steps = [_step(file, part, replays) for part in parts]
            for part, program in zip(parts, remote.call(python, compose, steps), strict=True):
                if isinstance(part, MasterCell):
                    cells.append(part)
                    continue
                titled = replace(part, title=prefix + part.title)
                for name, cell in _check_cells(titled, program, self.hidden_as).items():
                    if (id := f"{file}::{name}") not in left_out:
                        tests[id] = part
                        cells.append(cell)
                if leaves := program["leaves"]:
                    cells.append(replace(part.cell, id="", text=f"{_FOR_LATER_CELLS}\n{leaves}"))
            files[file] = as_file(cells)
        return files, tests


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


def _check_cells(test: Test, program: Program, hidden_as: str) -> dict[str, MasterCell]:
    """A test's checks by name. What students see early must not depend on a hidden line."""
    is_open = program["graded"] == program["shown"]
    compare = "text" if test.style == "doctest" else ""
    settings = {
        "points": f"{test.points:.6f}".rstrip("0").rstrip("."),
        "visibility": "" if is_open else hidden_as,
        "compare": "score" if program["gives_score"] else compare,
    }
    whole = _check_cell(test, settings, program["helpers"], program["graded"])
    if is_open or not program["shown"]:
        return {test.name: whole}
    preview = replace(test, name=test.name + PREVIEW, title=f"{test.title} (shown part)")
    shown = _check_cell(preview, settings | {"points": "0", "visibility": ""}, "", program["shown"])
    # The cell that students get keeps the id, by which their copy of it is found.
    return {test.name: replace(whole, id=""), preview.name: shown}


def _check_cell(test: Test, settings: dict[str, str], helpers: str, code: str) -> MasterCell:
    settings = {"name": test.name, **settings, "tags": re.sub(r"[,\s]+", "_", test.tag)}
    settings |= {"hint": test.hint, "praise": test.praise}
    lines = [f"# CHECK: {' '.join(test.title.split())}"]
    lines += [f"# {key}: {value}" for key, value in settings.items() if value]
    lines += ["", "# BEGIN GRADER ONLY", helpers, "# END GRADER ONLY"] if helpers else [""]
    return replace(test.cell, kind="check", text="\n".join([*lines, code]))


def _step(file: str, part: MasterCell | Test, replays: Mapping[str, int]) -> Step:
    if isinstance(part, Test):
        replay = replays.get(f"{file}::{part.name}", AS_NEEDED)
        return Step(kind=part.style, cases=part.cases, where=part.cell.where, replay=replay)
    code = Case(graded=part.text if part.kind == "code" else "", shown="")
    return Step(kind="locked" if part.locked else "code", cases=[code], where="", replay=0)


def _with_final_names_and_points(notebook: Notebook) -> Iterator[MasterCell | Test]:
    """Running totals are rounded, and not each share, so that three thirds still make 1."""
    names: set[str] = set()
    titles: set[str] = set()
    exact = given = 0.0
    for part in notebook:
        if isinstance(part, Test):
            exact += part.points
            points, given = total([round(exact, 6), -given]), round(exact, 6)
            name = unused(re.sub(r"[^\w.-]+", "_", part.name), names)
            title = unused(part.title, titles, " ({})")
            part = replace(part, name=name, title=title, points=points)
        yield part


def as_file(cells: Iterable[MasterCell | Test]) -> bytes:
    """A notebook of cells, where the kind "check" stands for a code cell that is a check."""
    ids: set[str] = set()
    written = []
    for number, cell in enumerate(each for each in cells if isinstance(each, MasterCell)):
        # An id that is made up depends on the position alone, so it tells nothing about an answer.
        is_valid = re.fullmatch(r"[A-Za-z0-9_-]{1,56}", cell.id)
        id = unused(cell.id if is_valid else f"imported-{number}", ids, "-{}")
        text = _LIKE_A_HEADER.sub(r"\1,", cell.text) if cell.kind == "code" else cell.text
        text = markers.as_plain_words(text)
        own: dict[str, Any] = {"cell_type": cell.kind, "id": id, "metadata": {}}
        if cell.kind in ("code", "check"):
            own |= {"cell_type": "code", "execution_count": None, "outputs": []}
        elif pictures := {name: data for name, data in cell.attachments.items() if name in text}:
            own["attachments"] = pictures
        written.append(own | {"source": re.findall(r".*\n|.+", text)})
    notebook = {"cells": written, "metadata": {"kernelspec": _KERNEL}}
    text = json.dumps(notebook | {"nbformat": 4, "nbformat_minor": 5}, indent=1, ensure_ascii=False)
    return f"{text}\n".encode(errors="replace")
