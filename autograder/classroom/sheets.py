"""The class as spreadsheets: its grades, and the empty sheet that TAs type their marks into."""

from __future__ import annotations

import contextlib
import csv
import io
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import astuple
from datetime import datetime
from typing import Any

import xlsxwriter

from autograder.classroom import marks
from autograder.classroom.roster import IDENTIFIERS, Entry
from autograder.classroom.tables import cleaned, inert
from autograder.model.bundle import Bundle


def grades(bundle: Bundle, summaries: Iterable[Any], twins: list[list[str]]) -> tuple[bytes, bytes]:
    """CSV, and a workbook, since a CSV file cannot tell Excel that 00123 is text."""
    text, binary = io.StringIO(), io.BytesIO()
    with _workbook(binary) as book:
        plain, sheet = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC), book.add_worksheet()
        sheet.freeze_panes(1, 1)
        for number, cells in enumerate(map(cleaned, _rows(bundle, summaries, twins))):
            _write_row(sheet, number, cells)
            plain.writerow(map(inert, cells))
    return text.getvalue().encode("utf-8-sig"), binary.getvalue()


def empty_marks(rubric: Mapping[str, float], entries: Sequence[Entry]) -> bytes:
    numbers = [marks.heading(*question) for question in rubric.items()]
    numbers += [marks.ADJUSTMENT, marks.EXTENSION]
    first, last, binary = len(IDENTIFIERS), len(IDENTIFIERS) + len(numbers), io.BytesIO()
    with _workbook(binary) as book:
        sheet, text = book.add_worksheet("marks"), book.add_format({"num_format": "@"})
        sheet.freeze_panes(1, 1)
        # In a column of text, an id keeps its zeros and "-2 for style" is no formula.
        sheet.set_column(0, first - 1, 22, text)
        sheet.set_column(first, last - 1, 18)
        sheet.set_column(last, last, 60, text)
        sheet.set_row(0, 32, book.add_format({"bold": True, "text_wrap": True}))
        sheet.autofilter(0, 0, len(entries), last)
        rows = [[*IDENTIFIERS, *numbers, marks.COMMENT], *map(astuple, entries)]
        for number, row in enumerate(rows):
            _write_row(sheet, number, cleaned(row))
    return binary.getvalue()


@contextlib.contextmanager
def _workbook(file: io.BytesIO) -> Iterator[Any]:
    """The same cells always give the same bytes, so a file that is current is left alone."""
    with xlsxwriter.Workbook(file, {"in_memory": True}) as book:
        book.set_properties({"created": datetime(2000, 1, 1)})
        yield book


def _write_row(sheet: Any, number: int, cells: Sequence[Any]) -> None:
    """Text is written as text, whatever it looks like."""
    for column, cell in enumerate(cells):
        if isinstance(cell, int | float):
            sheet.write_number(number, column, cell)
        elif cell:
            # XlsxWriter takes text between these tags for its own XML, unless something follows.
            is_tagged = cell.startswith("<r>") and cell.endswith("</r>")
            sheet.write_string(number, column, cell + " " * is_tagged)


def _rows(bundle: Bundle, summaries: Iterable[Any], twins: list[list[str]]) -> Iterator[list[Any]]:
    scored = [test for test in bundle.tests if test.leaderboard is None]
    uses = Counter(test.name for test in scored)
    titles = [test.name if uses[test.name] == 1 else f"{test.name} ({test.id})" for test in scored]
    yield [
        "name",
        "sid",
        "email",
        "submission",
        "score",
        "max_score",
        *titles,
        "export_score",
        "identical_to",
        "notes",
        *(marks.heading(*question) for question in bundle.config.manual.items()),
        marks.ADJUSTMENT,
        "total",
        "max_total",
        marks.COMMENT,
    ]
    groups = {key: keys for keys in twins for key in keys}
    for summary in summaries:
        same = [key for key in groups.get(summary["key"], [])[:21] if key != summary["key"]]
        fault = [f"no grade, through the grader's fault: {summary['fault']}"] * bool(
            summary["fault"]
        )
        for student in summary["students"]:
            yield [
                *(student[name] for name in ("name", "sid", "email")),
                summary["key"],
                "" if fault else summary["score"],
                summary["max_score"],
                *summary["scores"],
                "" if summary["before"] is None else summary["before"],
                "; ".join(same),
                "; ".join(fault + summary["notes"]),
                *student["manual"].values(),
                student["adjustment"] or "",
                student["total"],
                summary["max_total"],
                student["comment"],
            ]
