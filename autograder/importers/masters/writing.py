"""Writing a master of ours: its cells, and a check cell or two for each test."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from autograder.builder import remote
from autograder.importers.masters import programs
from autograder.importers.masters.parts import Cell, Notebook, Test
from autograder.importers.masters.programs import Case, Program, Step
from autograder.model import foreign_markers
from autograder.model.results import total

PREVIEW = ".shown"  # A preview is named as its test is, with this at the end.
_KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}
_FOR_LATER_CELLS = "# Run this cell too. The cells below use what it sets."
# These comments would make an ordinary cell one of our checks.
_LIKE_A_HEADER = re.compile(r"(?m)^(\s*#+ *(?:CHECK|visibility)) *:")


@dataclass(frozen=True)
class Check:
    """A check cell that was written, and where it came from."""

    id: str
    test: Test
    is_preview: bool  # It is the part of a test that students can run, and has no points.


class Writer:
    """Writes one notebook, as often as the trial changes its mind about the checks."""

    def __init__(self, file: str, notebook: Notebook, hidden_as: str, prefix: str) -> None:
        """Each check's title begins with `prefix`."""
        self._file, self._hidden_as, self._prefix = file, hidden_as, prefix
        self._notebook = list(_with_final_names_and_points(notebook))
        self.checks: list[Check] = []

    def write(self, python: Path, replays: Mapping[str, int], left_out: Collection[str]) -> bytes:
        """Both `replays` and `left_out` name checks by their ids."""
        steps = [_step(part, replays.get(self._id(part), 0)) for part in self._notebook]
        self.checks, cells = [], []
        for part, program in zip(
            self._notebook, remote.call(python, programs.compose, steps), strict=True
        ):
            if isinstance(part, Cell):
                cells.append(part)
                continue
            for check, cell in self._checks_of(part, program):
                if check.id not in left_out:
                    self.checks.append(check)
                    cells.append(cell)
            if program["leaves"]:
                text = f"{_FOR_LATER_CELLS}\n{program['leaves']}"
                cells.append(replace(part.cell, id="", text=text))
        return as_file(cells)

    def _id(self, part: Cell | Test) -> str:
        return f"{self._file}::{part.name}" if isinstance(part, Test) else ""

    def _checks_of(self, test: Test, program: Program) -> Iterator[tuple[Check, Cell]]:
        """What students are told before grades are published must not depend on a hidden line."""
        is_open = program["graded"] == program["shown"]
        compare = "text" if test.style == "doctest" else ""
        settings = {
            "points": f"{test.points:.6f}".rstrip("0").rstrip("."),
            "visibility": "" if is_open else self._hidden_as,
            "compare": "score" if program["gives_score"] else compare,
        }
        has_preview = program["shown"] and not is_open
        # The cell that students get keeps the id, by which their copy of it is found.
        cell = self._cell(test, settings, program["helpers"], program["graded"])
        yield Check(self._id(test), test, False), replace(cell, id="") if has_preview else cell
        if has_preview:
            preview = replace(test, name=test.name + PREVIEW, title=f"{test.title} (shown part)")
            settings |= {"points": "0", "visibility": ""}
            cell = self._cell(preview, settings, "", program["shown"])
            yield Check(self._id(preview), test, True), cell

    def _cell(self, test: Test, settings: dict[str, str], helpers: str, code: str) -> Cell:
        tags = re.sub(r"[,\s]+", "_", test.tag)
        settings = {"name": test.name, **settings, "tags": tags}
        settings |= {"hint": test.hint, "praise": test.praise}
        lines = [f"# CHECK: {' '.join((self._prefix + test.title).split())}"]
        lines += [f"# {key}: {value}" for key, value in settings.items() if value]
        lines += ["", "# BEGIN GRADER ONLY", helpers, "# END GRADER ONLY"] if helpers else [""]
        return replace(test.cell, kind="check", text="\n".join([*lines, code]))


def _step(part: Cell | Test, replay: int) -> Step:
    if isinstance(part, Test):
        return Step(kind=part.style, cases=part.cases, where=part.cell.where, replay=replay)
    code = Case(graded=part.text if part.kind == "code" else "", shown="")
    return Step(kind="locked" if part.locked else "code", cases=[code], where="", replay=0)


def _with_final_names_and_points(notebook: Notebook) -> Iterator[Cell | Test]:
    """Running totals are rounded, and not each share, so that three thirds still make 1."""
    names: set[str] = set()
    titles: set[str] = set()
    exact = given = 0.0
    for part in notebook:
        if isinstance(part, Test):
            exact += part.points
            points, given = total([round(exact, 6), -given]), round(exact, 6)
            name = _unused(re.sub(r"[^\w.-]+", "_", part.name), "_{}", names)
            title = _unused(part.title, " ({})", titles)
            part = replace(part, name=name, title=title, points=points)
        yield part


def _unused(wanted: str, suffix: str, taken: set[str]) -> str:
    name, number = wanted, 1
    while name in taken:
        number += 1
        name = wanted + suffix.format(number)
    taken.add(name)
    return name


def as_file(cells: Iterable[Cell]) -> bytes:
    """A notebook of cells, where the kind "check" stands for a code cell that is a check."""
    ids: set[str] = set()
    written = []
    for number, cell in enumerate(cells):
        # An id that is made up depends on the place alone, so it tells nothing about an answer.
        is_valid = re.fullmatch(r"[A-Za-z0-9_-]{1,56}", cell.id)
        id = _unused(cell.id if is_valid else f"imported-{number}", "-{}", ids)
        text = _LIKE_A_HEADER.sub(r"\1,", cell.text) if cell.kind == "code" else cell.text
        text = foreign_markers.as_plain_words(text)
        own: dict[str, Any] = {"cell_type": cell.kind, "id": id, "metadata": {}}
        if cell.kind in ("code", "check"):
            own |= {"cell_type": "code", "execution_count": None, "outputs": []}
        elif pictures := {name: data for name, data in cell.attachments.items() if name in text}:
            own["attachments"] = pictures
        written.append(own | {"source": re.findall(r".*\n|.+", text)})
    notebook = {"cells": written, "metadata": {"kernelspec": _KERNEL}}
    text = json.dumps(notebook | {"nbformat": 4, "nbformat_minor": 5}, indent=1, ensure_ascii=False)
    return f"{text}\n".encode(errors="replace")
