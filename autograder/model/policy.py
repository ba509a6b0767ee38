"""Course policy: the late penalty and the cap on graded submissions.

Only the times that Gradescope recorded are used, never the clock, so a regrade agrees.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from typing import Any

from autograder.model.config import Config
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
        attempt.time.tzinfo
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
    if due := attempt.due:
        data["due"] = due.isoformat()
    due = due or config.due
    days, percent = _lateness(config, due and due + attempt.extension, attempt.time)
    if due and days:
        due, data["late_percent"] = due + attempt.extension, percent
        note = data["late_note"] = (
            f"Late penalty: {percent:g}% of the autograder score. This was due at "
            f"{due:%Y-%m-%d %H:%M %z}, and came {days} day{'s' * (days > 1)} late, rounded up."
        )
        score = total([results["score"] * (100 - percent) / 100])
        results = results | {"score": score, "output": f"{results['output']}\n\n{note}"}
    return results | {"extra_data": data}


def _lateness(config: Config, due: datetime | None, time: datetime) -> tuple[int, float]:
    """The days that count as late, and the percentage that they cost."""
    if not config.late or not due or time - due <= timedelta(minutes=config.late.grace_minutes):
        return 0, 0
    days = math.ceil((time - due) / DAY)
    return days, min(days * config.late.percent_per_day, config.late.max_percent)


def _standing_score(config: Config, attempt: Attempt, last: Earlier, results: Results) -> float:
    """The last graded score, with the part of its late penalty that an extension lifts."""
    due = attempt.due or config.due
    if not due or not attempt.extension:
        return last.score
    before, now = (_lateness(config, d, last.time)[1] for d in (due, due + attempt.extension))
    scores = [test["score"] for test in results.get("tests") or [] if "score" in test]
    if before == now or (before == 100 and not scores):
        return last.score
    earned = total(scores) if scores else last.score * 100 / (100 - before)
    return total([earned * (100 - now) / 100])
