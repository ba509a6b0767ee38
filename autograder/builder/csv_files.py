"""CSV files as spreadsheets save them, rewritten as students are told to expect them."""

from __future__ import annotations

import csv
import io
import math
import re
from collections.abc import Iterator
from pathlib import Path

from autograder.model.config import Table
from autograder.model.errors import UserError
from autograder.model.text import text_of

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_DRESSED_NUMBER = re.compile(r"\W*\d[\d,.' \xa0]*\W*")  # Such as 1,200, $5 or 12%.
_MISSING = ("", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null")  # pandas reads these as gaps.
_TOTAL = re.compile(r"(grand |sub-?)?totals?:?|sum:?", re.IGNORECASE)
Rows = list[tuple[int, list[str]]]  # Each row comes with its line number.


def clean(path: Path, form: Table) -> bytes:
    """The file with commas, decimal points, LF and UTF-8, and a header if the form has one."""
    if path.read_bytes()[:4] in (b"PK\3\4", b"\xd0\xcf\x11\xe0"):
        raise UserError(f"{path}: this is a spreadsheet's own format; save it as CSV")
    text = re.sub(r"\Asep=.\n", "\n", text_of(path))
    readings = {delimiter: _read(path, text, delimiter) for delimiter in ";\t,"}
    delimiter = max(readings, key=lambda d: sum(len(r) == form.columns for _, r in readings[d]))
    rows = readings[
        delimiter if any(len(r) == form.columns for _, r in readings[delimiter]) else ","
    ]
    # A title above the table has one cell.
    while form.columns > 1 and rows and not any(rows[0][1][1:]) and not _numeric(rows[0][1][0]):
        del rows[0]
    names = bool(rows) and all(map(_is_name, rows[0][1]))
    if form.header and not names:
        raise UserError(f"{path}: its first row must name the {form.columns} columns")
    if len(rows) <= names:
        raise UserError(f"{path}: it has no rows of data")
    for line, row in rows:
        if len(row) != form.columns:
            raise UserError(
                f"{path}, line {line}: {len(row)} columns, where {form.columns} are expected"
            )
    body = rows[names:]
    if delimiter != "," or not form.header:
        _decimal_points(path, body)
    for line, row in () if form.header else body:
        for column, cell in enumerate(row, 1):
            if not _NUMBER.fullmatch(cell) or not math.isfinite(float(cell)):
                problem = f"{cell!r} is not a plain number" if cell else "the cell is empty"
                raise UserError(f"{path}, line {line}, column {column}: {problem}")
    out = io.StringIO()
    csv.writer(out, lineterminator="\n").writerows(
        row for _, row in (rows if form.header else body)
    )
    return out.getvalue().encode()


def doubts(cleaned: str, form: Table) -> Iterator[str]:
    """What may spoil a column of numbers. It is no error, since cleaning may be the exercise."""
    rows = list(csv.reader(io.StringIO(cleaned)))
    titles = rows.pop(0) if form.header else range(1, form.columns + 1)
    adds_up = []
    for title, column in zip(titles, zip(*rows, strict=True), strict=True):
        cells = [cell for cell in column if cell not in _MISSING]
        odd = [cell for cell in cells if not _NUMBER.fullmatch(cell)]
        if odd and 2 * sum(not _DRESSED_NUMBER.fullmatch(cell) for cell in odd) < len(cells):
            yield f"column {title} has {odd[0]!r} among its numbers, so it will be read as text"
        elif not odd and len(cells) > 3 and column[-1] not in _MISSING and float(cells[-1]):
            adds_up.append(math.isclose(sum(map(float, cells[:-1])), float(cells[-1])))
    # Some columns may be years or ids, which a row of totals does not add up.
    if 2 * sum(adds_up) >= max(len(adds_up), 1) or any(map(_TOTAL.fullmatch, rows[-1])):
        yield f"its last row, {','.join(rows[-1])}, looks like totals, and will be read as data"


def _read(path: Path, text: str, delimiter: str) -> Rows:
    """The rows, without empty rows and columns or the spaces around cells."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise UserError(f"{path}, line {reader.line_num}: not CSV: {error}") from None
    used = {index for _, row in rows for index, cell in enumerate(row) if cell}
    return [(line, [c for i, c in enumerate(row) if i in used]) for line, row in rows if any(row)]


def _is_name(cell: str) -> bool:
    return any(map(str.isalpha, cell)) and not _numeric(cell)


def _numeric(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell.replace(",", ".").replace("−", "-")))


def _decimal_points(path: Path, rows: Rows) -> None:
    """Turn 7,2 into 7.2, unless the comma could as well be separating thousands."""
    cells = [(line, cell) for line, row in rows for cell in row if _numeric(cell)]
    commas = [(line, cell) for line, cell in cells if "," in cell]
    unclear = all(_THOUSANDS.fullmatch(cell) for _, cell in commas)
    if commas and (unclear or any("." in cell for _, cell in cells)):
        raise UserError(
            f"{path}, line {commas[0][0]}: the comma in {commas[0][1]!r} could separate decimals "
            "or thousands; save plain numbers with decimal points"
        )
    for _, row in rows:
        row[:] = [c.replace(",", ".").replace("−", "-") if _numeric(c) else c for c in row]
