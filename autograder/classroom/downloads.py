"""Grouping the files and folders of a bulk download from Canvas or Moodle by student."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from autograder.grading.uploads.downloads import Label, label
from autograder.model.errors import UserError

BLIND = "Participant"  # Moodle calls everyone this when marking is anonymous.


@dataclass(frozen=True)
class Part:
    """One student's entries in a download."""

    entries: list[str]
    labels: list[Label]

    @property
    def student(self) -> str:
        first = self.labels[0]
        if first.student == BLIND:
            return f"{BLIND} {first.id}"
        return first.student or first.id

    @property
    def is_late(self) -> bool:
        return any(each.is_late for each in self.labels)

    def id_in(self, system: str) -> str:
        return self.labels[0].id if self.labels[0].system == system else ""


def group(entries: Collection[str]) -> dict[str, Part]:
    """By a key that stays the same when the student submits again. It is empty for other folders.

    An entry with any other name, such as work that came by email, stays a submission of its own.
    """
    parts: dict[str, Part] = {}
    for entry in sorted(entries):
        if found := label(entry):
            part = parts.setdefault(found.owner, Part([], []))
            part.entries.append(entry)
            part.labels.append(found)
    parts = {key: part for key, part in parts.items() if not _is_several_people(part)}
    if 2 * sum(len(part.entries) for part in parts.values()) < len(entries):
        # A few names in another kind of folder can match Canvas's loose pattern by chance.
        parts = {key: part for key, part in parts.items() if part.labels[0].system != "Canvas"}
    if clash := parts.keys() & set(entries):
        raise UserError(
            f"{min(clash)} and {parts[min(clash)].entries[0]} are both that student's work; "
            "keep one of them in the export"
        )
    return parts


def _is_several_people(part: Part) -> bool:
    """Names such as hw_2027_10_NAME.zip only look like Canvas's, whose files each have an id."""
    numbers = [each.number for each in part.labels if each.number]
    zips = [each for each in part.labels if each.file.lower().endswith(".zip")]
    is_dated = len(zips) > 1 and any(each.number <= 31 for each in zips)
    return part.labels[0].system == "Canvas" and (len(set(numbers)) < len(numbers) or is_dated)
