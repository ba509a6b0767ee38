"""Adding what TAs typed to the autograder's scores."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from autograder.classroom.marks import ADJUSTMENT, EXTENSION, Marks, heading
from autograder.classroom.roster import Entry
from autograder.model.config import Config
from autograder.model.results import total

Summary = dict[str, Any]  # This is what a submission's summary.json holds.


def possible(config: Config, autograder_points: float) -> float:
    """What the whole assignment is out of. Bonus questions do not add to that."""
    return total([autograder_points, config.manual_points])


def with_marks(summary: Summary, config: Config, marks: Mapping[Entry, Marks]) -> Summary:
    """A submission's summary with `max_total`, and with these for each of its `students`:

    manual      the points for each question of the rubric, or None where it has no mark
    unmarked    the questions that the total is waiting for
    adjustment  points to add, which may be negative
    comment     text
    total       the score with all of those, or None while it is incomplete
    """
    entries = [Entry(**student, submission=summary["key"]) for student in summary["students"]]
    group = [marks.get(entry, Marks()) for entry in entries]
    students, notes = [], list(summary["notes"])
    for student, own in zip(summary["students"], group, strict=True):
        manual = {name: _mark(heading(name, n), own, group) for name, n in config.manual.items()}
        unmarked = [name for name in manual if manual[name] is None and name not in config.bonus]
        adjustment = own.numbers.get(ADJUSTMENT, 0)
        points = total([summary["score"], adjustment, *filter(None, manual.values())])
        lowest = min(summary["score"], 0)  # Only an imported suite's own penalties go below 0.
        students.append(
            student
            | {"manual": manual, "unmarked": unmarked, "adjustment": adjustment}
            | {"comment": "\n".join(own.comments)}
            | {"total": None if unmarked or summary["fault"] else max(points, lowest)}
        )
    if days := max(own.numbers.get(EXTENSION, 0) for own in group):
        notes.append(f"extension: {days:g} day{'s' * (days != 1)}")
    for replaced in sorted({own.replaced for own in group} - {""}):
        notes.append(f"the marks were typed for {replaced}, which this submission replaces")
    maximum = possible(config, summary["max_score"])
    return summary | {"students": students, "notes": notes, "max_total": maximum}


def _mark(column: str, own: Marks, group: list[Marks]) -> float | None:
    """A group hands in one piece of work, so a mark that its members agree on serves the rest."""
    given = {member.numbers[column] for member in group if column in member.numbers}
    return own.numbers.get(column, given.pop() if len(given) == 1 else None)
