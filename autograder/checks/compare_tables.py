"""How a DataFrame, a Series or an index differs from the expected one.

Values and labels are compared in order. How they are stored is not compared: dtypes, the kind of
index, its frequency, the names of a Series or an axis, and which mark stands for a missing value.
"""

from __future__ import annotations

import sys
from collections import Counter
from typing import Any

from autograder.checks.compare_arrays import Agree, exact_for_integers, same_cells
from autograder.proxy.values import library_kind, show, show_cell, with_article

_COLUMNS_SHOWN = 3


def fetch(handle: Any, kind: str) -> Any:
    """The contents of a table that stayed in its worker, such as one of a student's subclass."""
    pandas = sys.modules["pandas"]
    if kind == "Series":
        return pandas.Series(list(handle.tolist()), list(handle.index.tolist()))
    table = handle.to_dict("split")
    return pandas.DataFrame(*(list(table[part]) for part in ("data", "index", "columns")))


def difference(actual: Any, expected: Any, tolerance: float, agree: Agree) -> str | None:
    kind = str(library_kind(expected))
    ours, theirs = _as_frame(actual), _as_frame(expected)
    if _first_difference(ours.columns, theirs.columns, tolerance, agree) is not None:
        return _wrong_columns(list(ours.columns), list(theirs.columns))
    if not (found := _first_wrong_cell(ours, theirs, tolerance, agree)):
        return None
    row, column = found
    if len(ours) != len(theirs):
        problem = f"of {_rows(len(ours))}; expected {_rows(len(theirs))}."
    elif column is None:
        labels = show(ours.index[row]), show(theirs.index[row])
        problem = f"with the label {labels[0]} at position {row}; expected {labels[1]}."
        problem += " The rows are in another order." * _reordered(ours.index, theirs.index)
        problem += _text_hint(ours.index[row], theirs.index[row])
    else:
        cells = show(ours.iloc[row, column]), show(theirs.iloc[row, column])
        place = (
            f"row {show(theirs.index[row])}" if kind in ("DataFrame", "Series") else f"item {row}"
        )
        place += f", column {show(theirs.columns[column])}" if kind == "DataFrame" else ""
        problem = f"with {cells[0]} at {place}; expected {cells[1]}."
        problem += _text_hint(ours.iloc[row, column], theirs.iloc[row, column])
    table = _side_by_side(ours, theirs, row, column or 0, headed=kind == "DataFrame")
    return f"{with_article(kind)} {problem}\n{table}"


def _as_frame(value: Any) -> Any:
    kind, pandas = library_kind(value), sys.modules["pandas"]
    if kind == "DataFrame":
        return value
    if kind == "Index":
        value = value.to_flat_index()
    return (value if kind == "Series" else pandas.Series(value, dtype=value.dtype)).to_frame(0)


def _first_wrong_cell(
    ours: Any, theirs: Any, tolerance: float, agree: Agree
) -> tuple[int, int | None] | None:
    """The first row that differs, and its first wrong column, or None for its label."""
    found = [(_first_difference(ours.index, theirs.index, tolerance, agree), -1)]
    for number in range(theirs.shape[1]):
        pair = ours.iloc[:, number], theirs.iloc[:, number]
        found.append((_first_difference(*pair, tolerance, agree), number))
    wrong = [(row, column) for row, column in found if row is not None]
    if not wrong:
        return None
    row, column = min(wrong)
    return row, None if column < 0 else column


def _first_difference(ours: Any, theirs: Any, tolerance: float, agree: Agree) -> int | None:
    """Where two columns or indexes first differ. If one only ends early, that is the place."""
    length = min(len(ours), len(theirs))
    (a, a_missing), (b, b_missing) = _cells(ours, length), _cells(theirs, length)
    same, present = a_missing & b_missing, ~(a_missing | b_missing)
    a, b = _narrowed(a[present]), _narrowed(b[present])
    same[present] = same_cells(a, b, exact_for_integers(a, b, tolerance), agree)
    if not same.all():
        return int(same.argmin())
    return None if len(ours) == len(theirs) else length


def _cells(column: Any, length: int) -> tuple[Any, Any]:
    """The first values of a column or an index as an array, and which of them are missing."""
    import numpy

    column = getattr(column, "iloc", column)[:length]
    cells = column.to_numpy(dtype=None if isinstance(column.dtype, numpy.dtype) else object)
    return cells, sys.modules["pandas"].isna(cells)


def _narrowed(cells: Any) -> Any:
    """Objects that are all numbers, or all times, as an array of those."""
    if cells.dtype != object:
        return cells
    return sys.modules["pandas"].Series(cells, dtype=object).infer_objects().to_numpy()


def _wrong_columns(ours: list[Any], theirs: list[Any]) -> str:
    has, wanted = Counter(map(show, ours)), Counter(map(show, theirs))
    hint = " The columns are in another order."
    if missing := wanted - has:
        hint = f" The column {next(iter(missing))} is missing."
    elif extra := has - wanted:
        hint = f" The column {next(iter(extra))} should not be there."
    return f"a DataFrame with the columns {show(ours)}; expected {show(theirs)}.{hint}"


def _reordered(ours: Any, theirs: Any) -> bool:
    first, second = (Counter((isinstance(x, str), str(x)) for x in each) for each in (ours, theirs))
    return first == second


def _text_hint(ours: Any, theirs: Any) -> str:
    """Only a pair of quotes shows that a date or a number was left as text."""
    if (
        isinstance(ours, str) == isinstance(theirs, str)
        or sys.modules["pandas"].isna(theirs) is True
    ):
        return ""
    if isinstance(ours, str):
        return f" Yours is text, and should {'be a date' if hasattr(theirs, 'year') else 'not be'}."
    return " Text is expected." if str(ours) == theirs else ""


def _rows(count: int) -> str:
    return f"{count:,} row{'' if count == 1 else 's'}"


def _side_by_side(ours: Any, theirs: Any, row: int, column: int, headed: bool) -> str:
    """The rows around one position in both tables, with that position marked."""
    rows = range(max(row - 1, 0), min(row + 2, max(len(ours), len(theirs))))
    start = max(column + 1 - _COLUMNS_SHOWN, 0)
    columns = range(start, min(start + _COLUMNS_SHOWN, theirs.shape[1]))
    left = _excerpt("yours", ours, rows, columns, headed)
    right = _excerpt("expected", theirs, rows, columns, headed)
    marks = [" ", *(">" if each == row else " " for each in rows)]
    lines = zip(marks, left, right, strict=True)
    return "\n".join(f"  {mark} {a}  |  {b}".rstrip() for mark, a, b in lines)


def _excerpt(title: str, frame: Any, rows: range, columns: range, headed: bool) -> list[str]:
    """A heading and some rows of a table, as lines of one width."""
    grid = [[title, *(show_cell(frame.columns[each]) if headed else "" for each in columns)]]
    for row in rows:
        if row < len(frame):
            cells = [frame.index[row], *(frame.iloc[row, each] for each in columns)]
            grid.append(list(map(show_cell, cells)))
        else:
            grid.append(["(no row)", *[""] * len(columns)])
    widths = [max(map(len, texts)) for texts in zip(*grid, strict=True)]
    return ["  ".join(map(str.ljust, line, widths)) for line in grid]
