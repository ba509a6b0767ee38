"""Course policy: the late penalty and the cap on graded submissions.

Only the times that the course's site recorded are used, never the clock, so a regrade agrees.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, timezone
from typing import Any

from autograder.model.config import Config, Late
from autograder.model.results import total

DAY = timedelta(days=1)
Results = dict[str, Any]


@dataclass(frozen=True)
class Earlier:
    time: datetime
    score: float
    error: bool  # Gradescope says that the failure was not the student's.
    results: Results  # Gradescope keeps these for the latest earlier submission only.


@dataclass(frozen=True)
class Attempt:
    time: datetime
    due: datetime | None
    earlier: Sequence[Earlier]
    extension: timedelta = timedelta()  # A TA grants this, on top of the due date.
    is_due_known: bool = True  # Moodle says only how late it was, and `due` is worked out of that.


def moment(value: object) -> datetime:
    from dateutil import parser

    time = value if isinstance(value, datetime) else parser.parse(str(value))
    return time if time.tzinfo else time.replace(tzinfo=timezone.utc)


def extra(results: Mapping[str, Any] | None) -> Mapping[str, Any]:
    return (results or {}).get("extra_data") or {}


def from_metadata(metadata: Mapping[str, Any]) -> Attempt | None:
    """Read `submission_metadata.json`. A group is held to its latest member's due date."""
    if not metadata.get("created_at"):
        return None

    def due_dates(holders: Sequence[Mapping[str, Any]]) -> list[datetime]:
        dates = [(holder.get("assignment") or {}).get("due_date") for holder in holders]
        return [moment(date) for date in dates if date]

    earlier = [
        Earlier(
            moment(each["submission_time"]),
            float(each.get("score") or 0),
            bool(each.get("autograder_error")),
            each.get("results") or {},
        )
        for each in metadata.get("previous_submissions") or []
    ]
    dates = due_dates(metadata.get("users") or []) or due_dates([metadata])
    return Attempt(moment(metadata["created_at"]), max(dates, default=None), earlier)


def _faults(attempt: Attempt) -> set[int]:
    """The times of the grader's faults. Each run's results carry the list on to the next run."""
    times = {time for each in attempt.earlier for time in extra(each.results).get("faults") or []}
    failed = [e for e in attempt.earlier if e.error or extra(e.results).get("grader_fault")]
    return times | {int(each.time.timestamp()) for each in failed}


def capped(config: Config, attempt: Attempt | None) -> Results | None:
    """The results that stand in for grading, if the student has used up the day's submissions."""
    if not config.cap or not attempt:
        return None
    faults, limit = _faults(attempt), config.cap.per_day
    graded: list[Earlier] = []
    kept: Results = {}

    def full(time: datetime) -> bool:
        return len(graded) >= limit and time - graded[-limit].time < DAY

    for each in sorted(attempt.earlier, key=lambda each: each.time):
        if each.time < attempt.time and int(each.time.timestamp()) not in faults:
            if not full(each.time):
                graded.append(each)
                kept = {}
            kept = each.results or kept
    if not full(attempt.time):
        return None
    reopens = (graded[-limit].time + DAY + timedelta(seconds=59.999999)).astimezone(
        config.zone or attempt.time.tzinfo
    )
    # Without a hidden row, Gradescope would show a total that includes the hidden tests.
    row = {
        "name": "Your last graded submission",
        "visibility": "after_published",
        "status": "passed",
    }
    return {
        **kept,
        "score": _standing_score(config, attempt, graded[-1], kept),
        "tests": kept.get("tests") or [row],
        "output": f"This submission was not graded: the limit is {limit} in any 24 hours. Your "
        f"last graded submission's score stands. Submit again from {reopens:%Y-%m-%d %H:%M %z}.",
        "output_format": "text",
        "extra_data": {"capped": True, "faults": sorted(faults)},
    }


def apply(config: Config, attempt: Attempt | None, results: Results) -> Results:
    """Take off the late penalty, and record what a later run or a regrade will need."""
    if not attempt:
        return results
    data = dict(extra(results))
    if config.cap:
        now = [int(attempt.time.timestamp())] if data["grader_fault"] else []
        data["faults"] = sorted({*_faults(attempt), *now})
    if attempt.due and attempt.is_due_known:
        data["due"] = attempt.due.isoformat()
    days, percent = lateness(config, attempt)
    if config.late and days and (due := due_date(config, attempt)):
        data["late_percent"] = percent
        when = f"was due at {due:%Y-%m-%d %H:%M %z}, and " * attempt.is_due_known
        note = data["late_note"] = (
            f"Late penalty: {percent:g}% of the autograder score. This {when}came "
            f"{days} day{'s' * (days > 1)} late, rounded up."
        )
        score = total([results["score"] * (100 - percent) / 100])
        results = results | {"score": score, "output": f"{results['output']}\n\n{note}"}
    return results | {"extra_data": data}


def due_date(config: Config, attempt: Attempt) -> datetime | None:
    """The student's own, with any extension, and in the course's time zone if it has one."""
    dates = [date for date in (attempt.due, config.due) if date]
    if not dates:
        return None
    due = max(dates) if config.late and config.late.extend_to_due else dates[0]
    due = due.astimezone(config.zone or due.tzinfo)
    return due + attempt.extension if attempt.extension else due


def lateness(config: Config, attempt: Attempt) -> tuple[int, float]:
    """The days that count as late, and the percentage that they cost."""
    late, due = config.late or Late(0), due_date(config, attempt)
    if not due or attempt.time.timestamp() - due.timestamp() <= 60 * late.grace_minutes:
        return 0, 0
    # Two times in one zone are subtracted as its clocks show them, so a day can have 25 hours.
    days = max(1, math.ceil((attempt.time.astimezone(due.tzinfo) - due) / DAY))
    return days, min(days * late.percent_per_day, late.max_percent)


def _standing_score(config: Config, attempt: Attempt, last: Earlier, results: Results) -> float:
    """The last graded score, with the part of its late penalty that a later due date lifts."""
    _, now = lateness(config, replace(attempt, time=last.time))
    first = replace(attempt, time=last.time, extension=timedelta())
    before = extra(results).get("late_percent", lateness(config, first)[1])
    scores = [test["score"] for test in results.get("tests") or [] if "score" in test]
    if before == now or (before == 100 and not scores):
        return last.score
    earned = total(scores) if scores else last.score * 100 / (100 - before)
    return total([earned * (100 - now) / 100])
