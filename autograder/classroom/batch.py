"""Grading a class. Each finished submission leaves a summary, which a later run picks up."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from datetime import timedelta
from functools import partial
from pathlib import Path

from autograder.classroom import gradebooks, marks, pages, sheets, summaries, totals
from autograder.classroom.export import Record, open_export
from autograder.classroom.folder import Folder, digest_of, folder_name, opened
from autograder.classroom.roster import Entry, Roster
from autograder.classroom.totals import Summary
from autograder.grading import pool
from autograder.model.bundle import Bundle
from autograder.model.errors import UserError
from autograder.model.results import Grade, maximum
from autograder.model.text import printable
from autograder.model.writing import write_json

_WORKSHEET = ".worksheet.csv"  # The last one that was given is kept for later runs.


@contextlib.contextmanager
def begin(bundle: Bundle, export: Path, out: Path, worksheet: Path | None) -> Iterator[Batch]:
    """Hold the output folder, and check all that a TA gave before anything in it changes."""
    if out.is_relative_to(export):
        raise UserError(f"--out cannot be inside {export}, which is never changed")
    roster = Roster(entry for record in open_export(export) for entry in _entries(record))
    with opened(out) as folder:
        yield Batch(bundle, export, roster, folder, worksheet)


class Batch:
    def __init__(
        self, bundle: Bundle, export: Path, roster: Roster, folder: Folder, worksheet: Path | None
    ) -> None:
        self.bundle, self.export, self.out = bundle, open_export(export), folder.path
        self.keys: list[str] = []
        self.size = len({entry.submission for entry in roster.entries})
        self.kept = self.failed = 0
        self._roster, self._folder, config = roster, folder, bundle.config
        folder.check(bundle.name, config.title, self.export.origin, roster, self.export.entries)
        self._out_of = totals.possible(config, maximum(bundle.tests))
        self._typed = self._typed_sheets()
        self._sheets = marks.Sheets(config.manual, self._out_of, roster)
        self._sheets.read(self._typed)
        self._idle_extensions: list[str] = []
        kept = self.out / _WORKSHEET
        given = worksheet or (kept if kept.exists() else None)
        self._worksheet = given and gradebooks.Worksheet(given, self._out_of)
        if worksheet:
            kept.write_bytes(worksheet.read_bytes())
        folder.claim(bundle.name, self.export.origin, roster)

    def forget(self, who: Sequence[str]) -> None:
        """Have these students graded again, or everyone if none is named."""
        found = [entry for name in who for entry in self._roster.named(name)]
        for entry in found if who else self._roster.entries:
            path = self.out / "submissions" / folder_name(entry.submission) / "summary.json"
            with contextlib.suppress(OSError, ValueError):
                write_json(path, json.loads(path.read_bytes()) | {"state": ""})

    def grade(
        self, python: Path, jobs: int | None, secrets: Sequence[Path], trusted: bool
    ) -> Iterator[str]:
        """Yields a line of progress for each submission."""
        secrets = [*secrets, self.out]
        work = partial(
            summaries.work, self.bundle.root, self.bundle.fingerprint, self.export.path, self.out
        )
        records = map(self._with_extension, self.export)
        for record, outcome in pool.each(
            work, records, self.bundle, python, jobs or pool.cores(), secrets, trusted
        ):
            if isinstance(outcome, Exception):
                grade = Grade.withheld(self.bundle.tests, str(outcome))
                outcome = summaries.save(self.bundle, self.out, record, grade, ""), False
            summary, kept = outcome
            self.keys.append(record.key)
            self.kept += kept
            self.failed += bool(summary["fault"])
            result = (
                f"no grade: {summary['fault']}" if summary["fault"] else f"{summary['score']:g}"
            )
            yield (
                f"[{len(self.keys)}/{self.size}] {folder_name(record.key)}: {result}"
                + " (unchanged)" * kept
            )

    def summaries(self) -> Iterator[Summary]:
        """Each submission's, with the marks and totals that `totals.with_marks` describes."""
        for key in sorted(self.keys):
            path = self.out / "submissions" / folder_name(key) / "summary.json"
            summary = json.loads(path.read_bytes())
            yield totals.with_marks(summary, self.bundle.config, self._sheets.marks)

    def report(self) -> str:
        """Write what covers the whole class."""
        self._folder.set_aside(self.keys)
        twins = summaries.twins(self.summaries())
        plain, workbook = sheets.grades(self.bundle, self.summaries(), twins)
        table = self._folder.write("grades.csv", plain)
        self._folder.write("grades.xlsx", workbook)
        with self._folder.replacing("index.html"):
            pages.write_class(self.bundle, self.out, list(self.summaries()), twins)
        notices = [*self._sheets.notices, *self._offer_sheet(), *self._write_gradebooks()]
        if self._idle_extensions:
            notices.append(
                "An extension only lifts the penalty that [late] sets, at the times in "
                f"Gradescope's export. It does nothing for: {'; '.join(self._idle_extensions)}."
            )
        graded = len(self.keys) - self.kept - self.failed
        failed = f", {self.failed} without a grade" if self.failed else ""
        counts = f"{graded} graded, {self.kept} unchanged{failed}"
        last = f"{counts}. See index.html and {table} in {self.out}"
        return printable("\n".join([*notices, *self._folder.notices, last]))

    def _typed_sheets(self) -> dict[Path, str]:
        """The digest of each sheet of marks that is not just as gradepack wrote it."""
        paths = filter(self._folder.is_edited, marks.sheets_in(self.out))
        return {path: digest_of(path) for path in paths}

    def _with_extension(self, record: Record) -> Record:
        """As on Gradescope, a group has its latest member's due date."""
        typed = [self._sheets.marks.get(entry, marks.Marks()) for entry in _entries(record)]
        days = max(each.numbers.get(marks.EXTENSION, 0) for each in typed)
        if not record.attempt or not self.bundle.config.late:
            self._idle_extensions += [str(entry) for entry in _entries(record) if days]
            return record
        return replace(record, attempt=replace(record.attempt, extension=timedelta(days=days)))

    def _offer_sheet(self) -> Iterator[str]:
        """A sheet that was typed in is never written to, so newcomers get one of their own."""
        config = self.bundle.config
        if self._typed_sheets() != self._typed:
            yield "Marks were saved while this was running. Run it again to count them."
        elif absent := self._sheets.without_a_row(config.manual.keys() - set(config.bonus)):
            absent.sort(key=lambda entry: entry.name.casefold())
            empty = sheets.empty_marks(config.manual, absent)
            name = self._folder.write_sheet("marks.xlsx", empty)
            is_everyone = len(absent) == len(self._roster.entries)
            whose = "" if is_everyone else f" for the {len(absent)} with no row yet"
            yield f"Type marks, adjustments and comments{whose} into {name}, and run this again."

    def _write_gradebooks(self) -> list[str]:
        notices: list[str] = []
        title, write = self.bundle.config.title, self._folder.write
        grades = gradebooks.finals(self.summaries(), notices)
        write("canvas.csv", gradebooks.canvas(title, self._out_of, grades))
        if any(entry.email for entry in self._roster.entries):
            write("moodle.csv", gradebooks.moodle(title, grades, notices))
        if self._worksheet:
            write("moodle-worksheet.csv", self._worksheet.filled_in(grades, notices))
        elif any(grade.moodle_id for grade in grades):
            notices.append("To get a file for Moodle, give its grading worksheet with --worksheet.")
        return notices


def _entries(record: Record) -> list[Entry]:
    return [Entry(**asdict(student), submission=record.key) for student in record.students]
