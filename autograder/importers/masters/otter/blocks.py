"""The cells that begin and end otter's blocks, in each of the ways that they are written."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from autograder.importers.masters.otter.cases import CONFIG_START
from autograder.importers.masters.parts import Cell
from autograder.model.errors import UserError

CONFIG = "assignment config"
_EDGE = re.compile(
    r"\s*#\s*((?:begin|end)\s+(?:question|prompt|solution|tests)|assignment\s+config)",
    re.IGNORECASE,
)
_IGNORED = re.compile(r"#{1,2}\s*ignore", re.IGNORECASE)
_FENCE_START = re.compile(r"^[ \t]*```otter[ \t]*$", re.MULTILINE)
_FENCED = re.compile(r"^[ \t]*```otter[ \t]*\n((?:.*\n)*?)[ \t]*```[ \t]*$", re.MULTILINE)
# Before version 4, a question was a Markdown cell with its settings in a fenced block.
_OLD_BLOCK = re.compile(
    r"^```.*\n *BEGIN (QUESTION|ASSIGNMENT) *\n((?:.*\n)*?) *``` *$", re.MULTILINE
)
_OLD_TEST = re.compile(rf"#{{1,2}}\s*(hidden\s*)?test.*\n?|(?={CONFIG_START})", re.IGNORECASE)
_OLD_ANSWER = re.compile(
    r"^(?:<strong>|\*\*)solution:?(?:</strong>|\*\*)", re.IGNORECASE | re.MULTILINE
)


def edge(cell: Cell) -> str:
    """What a cell stands for, such as "begin question", or "" if it is an ordinary one."""
    found = _EDGE.match(cell.text) if cell.kind == "raw" else None
    return " ".join(found[1].lower().split()) if found else ""


def is_master(cells: Sequence[Cell]) -> bool:
    return any(edge(cell) or _FENCE_START.search(cell.text) or _old_block(cell) for cell in cells)


def standard(cells: Sequence[Cell]) -> list[Cell]:
    """The cells without the ignored ones, and with a raw cell for each edge of a block."""
    unfenced = [each for cell in cells for each in _unfenced(cell)]
    kept = [cell for cell in unfenced if not _IGNORED.match(cell.text)]
    return list(_from_old_format(kept)) if any(map(_old_block, kept)) else kept


def is_model_answer(cell: Cell) -> bool:
    """Whether a cell says of itself that it is a solution, which was enough in the older format."""
    return cell.kind == "markdown" and "SOLUTION" in "".join(_OLD_ANSWER.findall(cell.text))


def _unfenced(cell: Cell) -> Iterator[Cell]:
    if not _FENCE_START.search(cell.text):
        yield cell
        return
    for number, text in enumerate(_FENCED.split(cell.text)):
        if _FENCE_START.search(text):
            raise UserError(f"{cell.where}: a ```otter block is not closed")
        if text.strip():
            yield replace(cell, kind="raw" if number % 2 else "markdown", text=text.strip("\n"))


def _old_block(cell: Cell) -> re.Match[str] | None:
    return _OLD_BLOCK.search(cell.text) if cell.kind == "markdown" else None


def _is_old_test(cell: Cell) -> bool:
    return cell.kind == "code" and bool(_OLD_TEST.match(cell.text))


def _is_old_answer(cell: Cell) -> bool:
    return cell.kind == "markdown" and bool(_OLD_ANSWER.search(cell.text))


def _from_old_format(cells: list[Cell]) -> Iterator[Cell]:
    while cells:
        cell = cells.pop(0)
        block = _old_block(cell)
        if block and block[1] == "ASSIGNMENT":
            yield _raw(cell, f"# ASSIGNMENT CONFIG\n{block[2]}")
        elif block:
            text = (cell.text[: block.start()] + cell.text[block.end() :]).strip()
            inside = [replace(cell, text=text)] if text else []
            is_manual = bool(re.search(r"^manual: *true", block[2], re.IGNORECASE | re.MULTILINE))
            yield from _within("QUESTION", inside + _old_response(cells, is_manual), cell, block[2])
        elif _is_old_answer(cell):
            answer = _within("SOLUTION", [cell], cell)
            yield from _within("QUESTION", answer, cell, "name: answer\nmanual: true")
        elif _is_old_test(cell):
            raise UserError(f"{cell.where}: this test follows no question")
        else:
            yield cell


def _old_response(cells: list[Cell], is_manual: bool) -> list[Cell]:
    """Take a question's prompt, its one response cell and its tests from the front of `cells`."""
    prompt, answer, tests = [], [], []
    while is_manual and cells and cells[0].kind == "markdown" and not _is_old_answer(cells[0]):
        if _old_block(cells[0]):
            break
        prompt.append(cells.pop(0))
    if cells and not _is_old_test(cells[0]) and not _old_block(cells[0]):
        answer.append(cells.pop(0))
    while cells and (heading := cells[0].kind == "code" and _OLD_TEST.match(cells[0].text)):
        code = cells[0].text[heading.end() :]
        tests.append(replace(cells.pop(0), text=f"# HIDDEN\n{code}" if heading[1] else code))
    blocks = {"PROMPT": prompt, "SOLUTION": answer, "TESTS": tests}
    if answer and answer[0].kind == "markdown" and not _is_old_answer(answer[0]):
        return answer + (_within("TESTS", tests, tests[0]) if tests else [])
    return [cell for word, each in blocks.items() if each for cell in _within(word, each, each[0])]


def _within(word: str, cells: list[Cell], origin: Cell, settings: str = "") -> list[Cell]:
    return [_raw(origin, f"# BEGIN {word}\n{settings}"), *cells, _raw(origin, f"# END {word}")]


def _raw(origin: Cell, text: str) -> Cell:
    return Cell("raw", text, origin.where)
