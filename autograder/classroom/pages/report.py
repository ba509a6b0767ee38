"""One submission's report: what was lost and why, and then what was handed in."""

from __future__ import annotations

import itertools
import signal
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from autograder.classroom.pages.files import Files
from autograder.classroom.pages.rendering import render
from autograder.model import headlines
from autograder.model.results import Grade, Row, total
from autograder.model.work import Work
from autograder.model.writing import write_text

TYPESETTING_SECONDS = 5.0
# What a report says of its class is between these two, and is filled in once all are graded.
_BEGIN, _END = "<!--class-->", "<!--/class-->"
Result = TypeVar("Result")


class _TooSlow(BaseException):
    """It is no Exception, so that a library's own handlers let it pass."""


def typeset(work: Work, grade: Grade, make: Callable[[Files], Result]) -> Result:
    """Some text takes a highlighter hours. If the time runs out, all of it is shown plain."""

    def stop(*_: object) -> NoReturn:
        raise _TooSlow

    before = signal.signal(signal.SIGVTALRM, stop)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, TYPESETTING_SECONDS)
        try:
            return make(Files(work, grade, plain=False))
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    except (_TooSlow, RecursionError):
        return make(Files(work, grade, plain=True))
    finally:
        signal.signal(signal.SIGVTALRM, before)


def for_student(title: str, grade: Grade, results: Mapping[str, Any]) -> str:
    """Only what Gradescope shows before grades are published."""
    nothing = Files(Work(), Grade([]), plain=True)
    return render("report.html", **_checks(grade, results, True), title=title, files=nothing)


def for_staff(
    title: str, grade: Grade, results: Mapping[str, Any], files: Files, who: Sequence[str] = ()
) -> str:
    """`who` has the ids, the emails and the submission's name."""
    loose = [each for each in grade.exhibits if not each.cell]
    placed = {each.body for each in grade.exhibits if each.cell}
    placed |= {row.image for row in grade.rows if not row.passed}
    answers = {each.title for each in grade.exhibits if each.kind == "answer"}
    pictures = {e.body: e.title for e in loose if e.kind == "image" and e.title not in answers}
    pictures |= {row.image: row.test.name for row in grade.rows if row.image}
    return render(
        "staff.html",
        **_checks(grade, results, False),
        title=title,
        who=who,
        files=files,
        faults=list({row.trace: row for row in grade.rows if row.grader_fault}.values()),
        outputs=[each for each in loose if each.kind == "output"],
        pictures={picture: name for picture, name in pictures.items() if picture not in placed},
    )


def set_class_part(path: Path, part: str) -> None:
    """A report that is current, or has no place for this, is left alone."""
    with path.open(encoding="utf-8", newline="") as file:
        start = file.read(1 << 16)
        if f"{_BEGIN}{part}{_END}" in start:
            return
        before, found, rest = (start + file.read()).partition(_BEGIN)
    if found:
        write_text(path, f"{before}{_BEGIN}{part}{_END}{rest.partition(_END)[2]}")


def _checks(grade: Grade, results: Mapping[str, Any], student_view: bool) -> dict[str, Any]:
    shown = headlines.shown_rows(grade, student_view)
    pairs = zip(grade.scored, grade.messages(), strict=True)
    messages = {row.test.id: text for row, text in pairs if row.test.visible or not student_view}
    scored = [] if grade.fault else headlines.scored_rows(grade, student_view)
    groups = itertools.groupby(scored, lambda row: next(iter(row.test.tags), ""))
    return {
        "headline": headlines.headline(grade, results, student_view),
        "losses": headlines.losses(grade, student_view),
        "is_partial": grade.is_partial,
        "notes": grade.notes,
        "groups": [_group(tag, list(rows)) for tag, rows in groups],
        "messages": messages,
        "leaderboard": [row for row in shown if row.test.leaderboard and row.value is not None],
    }


def _group(tag: str, rows: list[Row]) -> dict[str, Any]:
    score, out_of = total(row.score for row in rows), total(row.test.out_of for row in rows)
    return {"tag": tag, "rows": rows, "score": score, "out_of": out_of}
