"""What a student wrote for staff to grade."""

from __future__ import annotations

import ast
import base64
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field

from autograder.model.errors import Fault
from autograder.model.markers import PLACEHOLDER
from autograder.proxy.notebooks.cells import Cell, Given
from autograder.proxy.notebooks.layout import Layout
from autograder.proxy.workspace import Workspace

MAX_PICTURES = 4  # One answer shows at most this many.
_MANUAL = re.compile(r"^\s*# *MANUAL: *(.*)", re.MULTILINE)
_PICTURE = re.compile(
    r"!\[[^\]\n]{0,300}\]\( *<?(?P<markdown>[^)>\n]{1,300})>?\)"
    r"|<img\b[^>]{0,300}?src=[\"'](?P<html>[^\"'\n]{1,300})[^>]{0,300}>"
)
_SENTENCE = re.compile(r"\s*(?:[\w'][\w,.']* +){3}\w")


@dataclass
class Answer:
    # This is the blank cell, after the one above it if that asks the question.
    question: list[Given]
    title: str
    cells: list[Cell]
    text: str = ""
    pictures: list[str] = field(default_factory=list)  # These are in base64.
    note: str = ""  # This tells the student how the answer was read.

    @property
    def is_code(self) -> bool:
        return self.question[-1].is_code


def asked(given: Sequence[Given]) -> list[Answer]:
    """An empty answer for each blank in the starter's text, and each cell that says `# MANUAL:`."""
    answers = []
    for above, blank in zip([None, *given], given, strict=False):
        if blank.is_code and (manual := _MANUAL.search(blank.source)):
            answers.append(Answer([blank], manual[1].strip(), []))
        elif blank.is_blank and not blank.is_code:
            question = [above, blank] if above and not above.is_blank else [blank]
            answers.append(Answer(question, _title(question), []))
    return answers


def find(layout: Layout, cells: Sequence[Cell], reader: Workspace) -> list[Answer]:
    """What the student wrote for each question that is asked."""
    answers = asked(layout.given)
    for answer in answers:
        answer.cells = _cells_under(answer.question, layout, cells)
        if answer.is_code:
            answer.text = "\n\n".join(cell.source for cell in answer.cells)
        else:
            _read_prose(answer, layout, reader)
    return answers


def _title(question: Sequence[Given]) -> str:
    """The end of the text that comes before the blank."""
    text = "\n".join(each.source for each in question if not each.is_code)
    text = text.replace(PLACEHOLDER, "").strip()
    return text if len(text) <= 300 else f"...{text[-300:]}"


def _cells_under(question: Sequence[Given], layout: Layout, cells: Sequence[Cell]) -> list[Cell]:
    """The student's version of these cells, and the new cells that follow them."""
    under, found = False, []
    for cell in cells:
        if origin := layout.origin.get(cell):
            under = origin in question
        # The code above a question is not part of its answer.
        if under and not (origin and origin.is_code and origin is not question[-1]):
            found.append(cell)
    return found


def _read_prose(answer: Answer, layout: Layout, reader: Workspace) -> None:
    given_lines = [line.strip() for each in answer.question for line in each.source.splitlines()]
    parts, code = [], []
    for cell in answer.cells:
        if cell.is_code and cell not in layout.origin and not _is_prose(cell.source):
            code.append(cell)
            continue
        text = cell.source
        for line in given_lines:
            text = text.replace(line, "", 1)
        parts.append(_take_pictures(text.strip(), cell, answer, reader))
        if parts[-1] and cell.kind != "markdown":
            answer.note = (
                f"{cell} is {cell.described_kind}. It was read as a written answer all the same, "
                "but change its type to Markdown."
            )
    answer.text = "\n\n".join(filter(None, parts))
    if code and not answer.text:
        answer.note = f"{code[0]} is a code cell, so it was not read as the written answer."


def _is_prose(source: str) -> bool:
    """Whether a code cell has only comments and strings, or else sentences that are not Python."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            body = ast.parse(source[:20_000]).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return bool(_SENTENCE.match(source))
    return all(isinstance(getattr(each, "value", None), ast.Constant) for each in body) and all(
        isinstance(each, ast.Expr) for each in body
    )


def _take_pictures(text: str, cell: Cell, answer: Answer, reader: Workspace) -> str:
    """Add the text's pictures to the answer, and put a few words in place of each."""

    def take(match: re.Match[str]) -> str:
        address = match["markdown"] or match["html"]
        name = address.removeprefix("attachment:")
        if name == address:
            return f"[A link to a picture that is not in the notebook: {address}]"
        if len(answer.pictures) >= MAX_PICTURES:
            return f"[A picture that is only in the notebook: {name}]"
        try:
            data = reader.request("read_picture", cell.number, name, what="Reading a picture")
        except (Exception, Fault):  # It is damaged or missing, or is of a kind such as SVG.
            return f"[A picture that could not be shown here: {name}]"
        answer.pictures.append(base64.b64encode(data).decode())
        return f"[A picture: {name}]"

    return _PICTURE.sub(take, text)
