"""The files of a submission, and the cells of its notebooks, as parts of a page."""

from __future__ import annotations

import posixpath
from collections import defaultdict
from dataclasses import dataclass, field

from markupsafe import Markup

from autograder.classroom.pages import code, prose
from autograder.classroom.pages.rendering import render
from autograder.model.results import Exhibit, Grade
from autograder.model.work import File, Work

MAX_PICTURES_IN_TEXT = 100  # Each mention of a picture adds a copy of it to the page.
_MARKDOWN = (".md", ".markdown")


@dataclass
class Cell:
    number: int
    kind: str
    source: str
    output: str | None = None  # It is None for a cell that the grader did not run.
    errors: list[str] = field(default_factory=list)
    pictures: list[str] = field(default_factory=list)


def cells_of(grade: Grade) -> dict[str, list[Cell]]:
    """By the name of each notebook."""
    found: dict[str, dict[int, Cell]] = defaultdict(dict)
    for each in (each for each in grade.exhibits if each.cell):
        if each.kind in ("code", "prose", "raw"):
            found[each.title][each.cell] = Cell(each.cell, each.kind, each.body)
        elif cell := found.get(each.title, {}).get(each.cell):
            _attach(cell, each)
    return {name: list(cells.values()) for name, cells in found.items()}


def _attach(cell: Cell, exhibit: Exhibit) -> None:
    if exhibit.kind == "output":
        cell.output = exhibit.body
    elif exhibit.kind == "error":
        cell.errors.append(exhibit.body)
    elif exhibit.kind == "image":
        cell.pictures.append(exhibit.body)


class Files:
    def __init__(self, work: Work, grade: Grade, plain: bool) -> None:
        """With `plain`, text is neither highlighted nor typeset."""
        self.work, self.plain, self.notebooks = work, plain, cells_of(grade)
        self.shown = [
            file
            for file in work.files.values()
            if file.text is not None or file.pictures or file.remark or file.name in self.notebooks
        ]
        self.anchors = {file.name: f"f{number}" for number, file in enumerate(self.shown, 1)}
        self.others = [file for file in work.files.values() if file.name not in self.anchors]
        self._pictures_in_text = 0
        places = {(f.name, 0): (self.anchors[f.name], _length(f.text)) for f in self.shown}
        for name, anchor in self.anchors.items():
            for cell in self.notebooks.get(name, []):
                length = _length(cell.source) if cell.kind == "code" else 0
                places[name, cell.number] = f"{anchor}-c{cell.number}", length
        self.links = code.Links(places)

    def whole(self, file: File, with_anchors: bool) -> Markup:
        """A page of many students' answers has no anchors, since they would repeat."""
        return render(
            "file.html",
            files=self,
            file=file,
            anchor=self.anchors.get(file.name, "") if with_anchors else "",
            is_markdown=file.name.lower().endswith(_MARKDOWN),
            language=code.language_of(file.name),
            cells=self.notebooks.get(file.name, []),
        )

    def code(self, text: str, language: str, anchor: str = "") -> Markup:
        return code.listing(text, "" if self.plain else language, anchor)

    def markdown(self, text: str, file: str, cell: int = 0) -> Markup:
        if self.plain:
            return Markup("<pre>{}</pre>").format(text)
        return prose.markdown(text, lambda address: self._picture(address, file, cell))

    def _picture(self, address: str, file: str, cell: int) -> str:
        self._pictures_in_text += 1
        if self._pictures_in_text > MAX_PICTURES_IN_TEXT:
            return ""
        if address.startswith("attachment:"):
            return self.work.attachments.get((file, cell, address.partition(":")[2]), "")
        path = posixpath.normpath(posixpath.join(posixpath.dirname(file), address))
        found = self.work.files.get(path)
        return found.pictures[0] if found and found.pictures else ""


def _length(text: str | None) -> int:
    return 0 if text is None else text.removesuffix("\n").count("\n") + 1
