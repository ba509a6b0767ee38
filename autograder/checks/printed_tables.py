"""Telling which column of a printed table a number is in."""

from __future__ import annotations

import re

# A cell ends at a vertical bar or at two spaces, so a heading may have several words.
_CELL = re.compile(r"[^\s|│┃]+(?: [^\s|│┃]+)*")
_MAX_NUMBERS_IN_ROW = 100

Cell = re.Match[str]


def header_cells(line: str) -> list[Cell]:
    """The headings in a line of words, or none if it cannot be the header of a table."""
    cells = list(_CELL.finditer(line))
    return cells if len(cells) > 1 else []


def column_headings(line: str, numbers: list[re.Match[str]], header: list[Cell]) -> list[str]:
    """The heading above each number. They are all empty unless the line is a row of the table."""
    cells = list(_CELL.finditer(line)) if header else []
    is_padded_array = "[" in line and len(cells) > len(header) + 1
    if len(cells) < 2 or len(numbers) > _MAX_NUMBERS_IN_ROW or is_padded_array:
        return [""] * len(numbers)
    # A row may have one cell more than the header, since the first column often has no heading.
    if len(cells) - len(header) in (0, 1):
        return [_heading_by_count(number, cells, header) for number in numbers]
    return [_heading_by_position(number, header) for number in numbers]


def _heading_by_count(number: re.Match[str], cells: list[Cell], header: list[Cell]) -> str:
    """Pair the row's cells with the headings, counting from the right."""
    cell_index = next(index for index, cell in enumerate(cells) if cell.end() >= number.end())
    heading_index = cell_index - (len(cells) - len(header))
    return header[heading_index][0] if heading_index >= 0 else ""


def _heading_by_position(number: re.Match[str], header: list[Cell]) -> str:
    """Take the heading whose middle is nearest to the number's."""
    middle = _middle(number)
    return min(header, key=lambda heading: abs(_middle(heading) - middle))[0]


def _middle(match: re.Match[str]) -> float:
    return (match.start() + match.end()) / 2
