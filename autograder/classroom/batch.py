"""Grading a class. Each finished submission leaves a summary, which a later run picks up."""

from __future__ import annotations

import contextlib
import json
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from autograder.classroom import class_page, gradebooks, marks, output_folder, regrades, summaries
from autograder.classroom.deadlines import Deadlines
from autograder.classroom.export import Export, open_export
from autograder.classroom.marks import Summary
from autograder.classroom.output_folder import OutputFolder, digest_of, folder_name
from autograder.classroom.roster import Roster
from autograder.grading import pool
from autograder.grading.unpacking import unpack
from autograder.model.bundle import Bundle
from autograder.model.errors import Fault, UserError
from autograder.model.results import Grade, maximum
from autograder.model.storage import write_json
from autograder.model.text import printable

_WORKSHEET = ".worksheet.csv"  # The last one that was given is kept for later runs.
_FILLED_WORKSHEET = "moodle-worksheet.csv"


@contextlib.contextmanager
def begin(bundle: Bundle, export: Path, out: Path, worksheet: Path | None) -> Iterator[Batch]:
    """Hold the output folder, and check all that a TA gave before anything in it changes."""
    if out.is_relative_to(export):
        raise UserError(f"--out cannot be inside {export}, which is never changed")
    records = open_export(export)
    roster = Roster((each for record in records for each in record.students), records.aliases)
    _check_for_work(bundle, records)
    with output_folder.opened(out) as folder:
        yield Batch(bundle, export, roster, folder, worksheet)


def _check_for_work(bundle: Bundle, export: Export) -> None:
    """A class in which nobody has a required file is the wrong class, or a form that is unknown."""
    required, first = bundle.config.submit, ""
    for record in export:
        problem = "The export has no folder for it."
        if upload := export.upload(record.key):
            try:
                with tempfile.TemporaryDirectory() as scratch:
                    folder = Path(scratch, "upload")
                    found = unpack(upload, required, bundle.supplied, bundle.starter, folder)
                if len(found.missing) < len(required):
                    return
                problem = found.missing[required[0]]
            except Fault as refusal:
                problem = str(refusal)
            except OSError:  # The machine's failures are for the grader to retry and report.
                return
        first = first or f"{record.key} would be told: {problem}"
    raise UserError(
        f"nothing was graded, because no submission in {export.path} has {' or '.join(required)}. "
        "Is it this assignment's? If gradepack does not know the site's file names, put each "
        f"student's files in a folder of their own.\n  {printable(first)}"
    )


class Batch:
    def __init__(
        self,
        bundle: Bundle,
        export: Path,
        roster: Roster,
        folder: OutputFolder,
        worksheet: Path | None,
    ) -> None:
        self.bundle, self.export, self.out = bundle, open_export(export), folder.path
        self._summaries: dict[str, Summary] = {}
        self.keys = self._summaries.keys()  # The submissions that are done so far.
        self.size = len({student.submission for student in roster.students})
        self.kept = self.failed = 0
        self._roster, self._folder, config = roster, folder, bundle.config
        folder.check(bundle.name, config.title, self.export.origin, roster, self.export.entries)
        self._out_of = marks.possible(config, maximum(bundle.tests))
        self._typed = self._typed_sheets()
        self._sheets = marks.MarkSheets(config.manual, self._out_of, roster)
        self._sheets.read(self._typed)
        kept = self.out / _WORKSHEET
        given = worksheet or (kept if kept.exists() else None)
        self._worksheet = gradebooks.Worksheet(given, self._out_of) if given else None
        self._deadlines = Deadlines(config, self._sheets.marks, self.export, self._worksheet)
        if given:
            self._remember(given.read_bytes())
        folder.claim(bundle.name, self.export.origin, roster)
        regrades.note_grades(self.out)

    def _remember(self, worksheet: bytes) -> None:
        """Keep Moodle's worksheet. A new one has Moodle's latest times, so it starts afresh."""
        kept, filled = self.out / _WORKSHEET, self.out / _FILLED_WORKSHEET
        is_as_written = filled.exists() and not self._folder.is_edited(filled)
        if not kept.exists() or kept.read_bytes() != worksheet:
            kept.write_bytes(worksheet)
            self._folder.sent.clear()
        elif is_as_written and not self._folder.sent:  # Earlier releases kept no other record.
            self._folder.sent.update(gradebooks.sent_in(filled))

    def forget(self, who: Sequence[str]) -> None:
        """Have these students graded again, or everyone if none is named."""
        found = [student for name in who for student in self._roster.named(name)]
        for student in found if who else self._roster.students:
            path = output_folder.submission_folder(self.out, student.submission) / "summary.json"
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
        records = map(self._deadlines.timed, self.export)
        for record, outcome in pool.each(
            work, records, self.bundle, python, jobs or pool.cores(), secrets, trusted
        ):
            if isinstance(outcome, Exception):
                grade = Grade.withheld(self.bundle.tests, str(outcome))
                outcome = summaries.save(self.bundle, self.out, record, grade, ""), False
            summary, kept = outcome
            self._summaries[record.key] = summary
            self.kept += kept
            self.failed += bool(fault := summary["fault"])
            result = f"no grade: {fault}" if fault else f"{summary['score']:g}"
            unchanged = " (unchanged)" if kept else ""
            yield f"[{len(self.keys)}/{self.size}] {folder_name(record.key)}: {result}{unchanged}"

    def report(self) -> str:
        """Write what covers the whole class."""
        self._folder.set_aside(self.keys)
        marked = self._marked()
        rows = marks.student_rows(marked)
        plain, workbook = gradebooks.grades_files(self.bundle, rows)
        table = self._folder.write("grades.csv", plain)
        self._folder.write("grades.xlsx", workbook)
        concerns = [*self._unread_sheets(), *self._deadlines.notices(marked)]
        with self._folder.replacing("index.html"):
            class_page.write_class(self.bundle, self.out, marked, concerns)
        notices = [*self._sheets.notices, *self._offer_sheet(), *self._write_gradebooks(rows)]
        notices += [*concerns, *regrades.report(self.out, dict(self.export.aliases))]
        graded = len(self.keys) - self.kept - self.failed
        failed = f", {self.failed} without a grade" if self.failed else ""
        counts = f"{graded} graded, {self.kept} unchanged{failed}"
        last = f"{counts}. See index.html and {table} in {self.out}"
        return printable("\n".join([*notices, *self._folder.notices, last]))

    def _marked(self) -> list[Summary]:
        """Each summary with its marks. `identical` has the keys of all that share its code."""
        alike: dict[str, list[str]] = {}
        for key, summary in sorted(self._summaries.items()):
            alike.setdefault(summary["digest"] or key, []).append(key)
        groups = {key: keys for keys in alike.values() if len(keys) > 1 for key in keys}
        return [
            marks.with_marks(summary, self.bundle.config, self._sheets.marks)
            | {"identical": groups.get(key, [])}
            for key, summary in sorted(self._summaries.items())
        ]

    def _typed_sheets(self) -> dict[Path, str]:
        """The digest of each sheet of marks that is not just as gradepack wrote it."""
        paths = [path for path in marks.sheets_in(self.out) if marks.is_for_marks(path, self.out)]
        return {path: digest_of(path) for path in paths if self._folder.is_edited(path)}

    def _unread_sheets(self) -> Iterator[str]:
        kept = self.out / _WORKSHEET
        worksheet = kept.read_bytes() if kept.exists() else None
        names = [
            str(path.relative_to(self.out))
            for path in marks.sheets_in(self.out)
            if not marks.is_for_marks(path, self.out) and not self._folder.is_ours(path)
            if not (path.is_file() and path.read_bytes() == worksheet)
        ]
        if names:
            yield (
                f"These sheets were not read: {'; '.join(names)}. To be counted, a sheet must be "
                'in the output folder itself, with "marks" in its name.'
            )

    def _offer_sheet(self) -> Iterator[str]:
        """A sheet that was typed in is never written to, so newcomers get one of their own."""
        config = self.bundle.config
        if self._typed_sheets() != self._typed:
            yield "Marks were saved while this was running. Run it again to count them."
        elif absent := self._sheets.without_a_row(config.manual.keys() - set(config.bonus)):
            absent.sort(key=lambda student: student.name.casefold())
            empty = marks.empty_sheet(config.manual, absent)
            name = self._folder.write_sheet("marks.xlsx", empty)
            is_everyone = len(absent) == len(self._roster.students)
            whose = "" if is_everyone else f" for the {len(absent)} with no row yet"
            yield f"Type marks, adjustments and comments{whose} into {name}, and run this again."

    def _write_gradebooks(self, rows: list[Summary]) -> list[str]:
        notices: list[str] = []
        title, write = self.bundle.config.title, self._folder.write
        grades = gradebooks.finals(rows, notices)
        write("canvas.csv", gradebooks.canvas(title, self._out_of, grades))
        if any(student.email for student in self._roster.students):
            write("moodle.csv", gradebooks.moodle(title, grades, notices))
        if self._worksheet:
            write(_FILLED_WORKSHEET, self._worksheet.filled_in(grades, notices, self._folder.sent))
        elif any(grade.moodle_id for grade in grades):
            notices.append("To get a file for Moodle, give its grading worksheet with --worksheet.")
        return notices
