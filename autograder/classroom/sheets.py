"""The class's grades as a spreadsheet: a row for each student, and a column for each check."""

from __future__ import annotations

import csv
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import xlsxwriter

from autograder.model.results import GradedTest
from autograder.model.text import printable


def write(
    out: Path, tests: Sequence[GradedTest], summaries: Iterable[Any], twins: list[list[str]]
) -> None:
    """A CSV file cannot tell Excel that 00123 is text, so a workbook is written beside it."""
    drafts = out / ".grades.csv", out / ".grades.xlsx"
    options = {"constant_memory": True, "strings_to_formulas": False, "strings_to_urls": False}
    with (
        drafts[0].open("w", encoding="utf-8-sig", newline="") as file,
        xlsxwriter.Workbook(drafts[1], options) as book,
    ):
        plain, sheet = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC), book.add_worksheet()
        sheet.freeze_panes(1, 1)
        for number, row in enumerate(_rows(tests, summaries, twins)):
            cells = [printable(cell) if isinstance(cell, str) else cell for cell in row]
            sheet.write_row(number, 0, cells)
            plain.writerow(map(_inert, cells))
    for draft in drafts:
        draft.replace(out / draft.name[1:])


def _inert(cell: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would otherwise run as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@")) else cell


def _rows(
    tests: Sequence[GradedTest], summaries: Iterable[Any], twins: list[list[str]]
) -> Iterator[list[Any]]:
    scored = [test for test in tests if test.leaderboard is None]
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
            ]
