"""The first things to say of a grade, in the same words on a page and in the terminal."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from autograder.model import policy
from autograder.model.results import GRADER_FAULT, MESSAGE_CAP, Grade, Row, total
from autograder.model.results_json import PARTIAL
from autograder.model.text import printable, trim

HIDDEN_SCORE = "The score is hidden until grades are published."


@dataclass(frozen=True)
class Headline:
    score: str  # This is a text such as "7 / 10", or is empty if there is no score to show.
    verdict: str
    is_good: bool = False
    remarks: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Loss:
    """The checks that lost points for one reason. The first has the explanation."""

    rows: list[Row]

    @property
    def points(self) -> float:
        return total(max(row.test.out_of - row.score, 0) for row in self.rows)

    @property
    def message(self) -> str:
        return trim(printable(self.rows[0].message), MESSAGE_CAP)


def shown_rows(grade: Grade, student_view: bool) -> list[Row]:
    return [row for row in grade.rows if row.test.visible or not student_view]


def losses(grade: Grade, student_view: bool) -> list[Loss]:
    """The losses in the order to fix them: visible before hidden, and ordinary before bonus."""
    failed = [row for row in scored_rows(grade, student_view) if _has_failed(row)]
    groups: dict[str, list[Row]] = {}
    for row in sorted(failed, key=lambda row: (not row.test.visible, row.test.bonus)):
        is_unreached = row.message.startswith("Not checked")
        groups.setdefault(row.cause or (row.message if is_unreached else row.test.id), []).append(
            row
        )
    return [] if grade.fault or grade.refusal else list(map(Loss, groups.values()))


def headline(grade: Grade, results: Mapping[str, Any], student_view: bool) -> Headline:
    """`results` has the score that stands, after any late penalty or daily cap."""
    rows = scored_rows(grade, student_view)
    if grade.fault:
        return Headline(
            "", "There is no grade, through no fault of the student's.", remarks=[grade.fault]
        )
    if faulty := sum(row.grader_fault for row in shown_rows(grade, student_view)):
        verdict = f"There is no grade: the autograder is at fault in {count(faulty, 'check')}."
        return Headline("", verdict, remarks=[GRADER_FAULT] * student_view)
    # Gradescope keeps the score from students for as long as anything in the results is hidden.
    is_hidden = student_view and any(t.get("visibility") != "visible" for t in results["tests"])
    score = "" if is_hidden else f"{results['score']:g} / {grade.max_score:g}"
    remarks = [HIDDEN_SCORE] * is_hidden
    if grade.is_partial:
        remarks.append(PARTIAL)
    verdict = _verdict(rows, grade.is_partial, may_hide=is_hidden)
    if grade.refusal:
        verdict, remarks = "No check could be run on this upload.", [grade.refusal, *remarks]
    applied = policy.extra(results)
    if applied.get("late_percent"):
        penalty = results["output"].rpartition("\n\n")[2]  # The policy puts its words last.
        remarks.append(f"The checks gave {grade.score:g}. {penalty}")
    if applied.get("capped"):
        remarks.append(
            f"This upload would earn {grade.score:g}, before any late penalty. {verdict}"
        )
        verdict = "This upload is over the daily cap, so an earlier submission's score stands."
    is_good = bool(rows) and not any(_has_failed(row) for row in rows if not row.test.bonus)
    return Headline(score, verdict, is_good and not applied.get("capped"), remarks)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def scored_rows(grade: Grade, student_view: bool) -> list[Row]:
    return [row for row in shown_rows(grade, student_view) if row.test.leaderboard is None]


def _has_failed(row: Row) -> bool:
    return not row.passed or row.score < row.test.out_of


def _verdict(rows: list[Row], is_partial: bool, may_hide: bool) -> str:
    noun = f"{'chosen ' * is_partial}{'visible ' * may_hide}check"
    failed = [row for row in rows if _has_failed(row)]
    if not rows:
        return f"There is no {noun}."
    if not failed:
        return f"All {count(len(rows), noun)} passed." if rows[1:] else f"The one {noun} passed."
    verdict = f"{len(failed)} of {count(len(rows), noun)} failed"
    hidden = sum(not row.test.visible for row in failed)
    if all(row.test.bonus for row in failed):
        return f"{verdict}, which costs only bonus points."
    if hidden == len(failed):
        return f"{verdict}. {'It is' if hidden == 1 else 'They are all'} hidden from students."
    if hidden:
        verb = "are" if hidden > 1 else "is"
        return f"{verdict}, and {hidden} of those {verb} hidden from students."
    return f"{verdict}."
