"""Grading a class. Each finished submission leaves a summary, which a later run picks up."""

from __future__ import annotations

import contextlib
import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from datetime import timedelta
from functools import cache, partial
from pathlib import Path
from typing import Any

from autograder.classroom import gradebooks, marks, pages, sheets, totals
from autograder.classroom.export import Record, open_export
from autograder.classroom.folder import Folder, digest_of, folder_name, keep_edited_results, opened
from autograder.classroom.roster import Entry, Roster
from autograder.grading import pool
from autograder.grading.grader import Grader
from autograder.model import policy
from autograder.model.bundle import Bundle
from autograder.model.errors import UserError
from autograder.model.results import Grade, maximum, to_gradescope, write_json, write_text
from autograder.model.text import printable

Summary = dict[str, Any]
_bundle = cache(Bundle)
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
        self.kept = self.failed = 0
        self._roster, self._folder, config = roster, folder, bundle.config
        folder.check(bundle.name, config.title, self.export.origin, roster, self.export.entries)
        self._out_of = totals.possible(config, maximum(bundle.tests))
        self._sheets = self._read_marks()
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
        work = partial(_work, self.bundle.root, self.bundle.fingerprint, self.export.path, self.out)
        records = map(self._with_extension, self.export)
        count = len({entry.submission for entry in self._roster.entries})
        for record, outcome in pool.each(
            work, records, self.bundle, python, jobs or pool.cores(), secrets, trusted
        ):
            if isinstance(outcome, Exception):
                grade = Grade.withheld(self.bundle.tests, str(outcome))
                outcome = _save(self.bundle, self.out, record, grade, ""), False
            summary, kept = outcome
            self.keys.append(record.key)
            self.kept += kept
            self.failed += bool(summary["fault"])
            result = (
                f"no grade: {summary['fault']}" if summary["fault"] else f"{summary['score']:g}"
            )
            yield (
                f"[{len(self.keys)}/{count}] {folder_name(record.key)}: {result}"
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
        by_digest: dict[str, list[str]] = {}
        for summary in self.summaries():
            by_digest.setdefault(summary["digest"] or summary["key"], []).append(summary["key"])
        twins = [keys for keys in by_digest.values() if len(keys) > 1]
        plain, workbook = sheets.grades(self.bundle, self.summaries(), twins)
        table = self._folder.write("grades.csv", plain)
        self._folder.write("grades.xlsx", workbook)
        write_text(self.out / "index.html", pages.whole_class(self.bundle, self.summaries(), twins))
        notices = [*self._sheets.notices, *self._offer_sheet(), *self._write_gradebooks()]
        graded = len(self.keys) - self.kept - self.failed
        failed = f", {self.failed} without a grade" if self.failed else ""
        counts = f"{graded} graded, {self.kept} unchanged{failed}"
        last = f"{counts}. See index.html and {table} in {self.out}"
        return printable("\n".join([*notices, *self._folder.notices, last]))

    def _read_marks(self) -> marks.Sheets:
        paths = [path for path in marks.sheets_in(self.out) if self._folder.is_edited(path)]
        found = marks.Sheets(self.bundle.config.manual, self._out_of, self._roster)
        found.read(paths)
        return found

    def _with_extension(self, record: Record) -> Record:
        """As on Gradescope, a group has its latest member's due date."""
        typed = [self._sheets.marks.get(entry, marks.Marks()) for entry in _entries(record)]
        days = max(each.numbers.get(marks.EXTENSION, 0) for each in typed)
        if not record.attempt:
            return record
        return replace(record, attempt=replace(record.attempt, extension=timedelta(days=days)))

    def _offer_sheet(self) -> Iterator[str]:
        """A sheet that was typed in is never written to, so newcomers get one of their own."""
        absent = [entry for entry in self._roster.entries if entry not in self._sheets.marks]
        if absent:
            absent.sort(key=lambda entry: entry.name.casefold())
            empty = sheets.empty_marks(self.bundle.config.manual, absent)
            name = self._folder.write_sheet("marks.xlsx", empty)
            whose = f" for the {len(absent)} with no row yet" if self._sheets.marks else ""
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


def _work(
    root: Path,
    fingerprint: str,
    path: Path,
    out: Path,
    grader: Callable[[], Grader],
    record: Record,
) -> tuple[Summary, bool]:
    """The submission's summary, and whether an earlier run had made it."""
    bundle, export = _bundle(root), open_export(path)
    state = hashlib.sha256(
        ascii((fingerprint, export.digest(record.key), record)).encode()
    ).hexdigest()
    folder = out / "submissions" / folder_name(record.key)
    with contextlib.suppress(OSError, ValueError):
        summary = json.loads((folder / "summary.json").read_bytes())
        whole = all((folder / name).exists() for name in ("results.json", "report.html"))
        if summary["state"] == state and whole and not summary["fault"]:
            return summary, True
    if upload := export.upload(record.key):
        grade = grader().grade(upload)
    else:
        fault = "The export lists this submission, but has no folder for it. Export it again."
        grade = Grade.withheld(bundle.tests, fault)
    return _save(bundle, out, record, grade, state), False


def _save(bundle: Bundle, out: Path, record: Record, grade: Grade, state: str) -> Summary:
    results = policy.capped(bundle.config, record.attempt)
    results = results or policy.apply(bundle.config, record.attempt, to_gradescope(grade))
    applied = policy.extra(results)
    notes = [*filter(None, [grade.refusal]), *record.notes]
    notes += ["over the daily cap: the previous score stands"] if applied.get("capped") else []
    notes += [f"late: {applied['late_percent']:g}% off"] if "late_percent" in applied else []
    fault = grade.fault or next(
        (f"{r.test.name}: {r.trace}" for r in grade.rows if r.grader_fault), ""
    )
    summary = {
        "key": record.key,
        "state": state,
        "page": f"submissions/{folder_name(record.key)}/report.html",
        "students": list(map(asdict, record.students)),
        "canvas_id": record.canvas_id,
        "moodle_id": record.moodle_id,
        "score": results["score"],
        "max_score": grade.max_score,
        "scores": [
            row.score if row.test.weight is not None else int(row.passed) for row in grade.scored
        ],
        "failed": [row.test.id for row in grade.scored if not row.passed],
        "mistakes": sorted({row.mistake for row in grade.rows if row.mistake and not row.passed}),
        "digest": grade.digest,
        "fault": fault,
        "notes": notes,
        "before": record.score,
        "why": _differences(record, results) if record.score is not None else [],
    }
    folder = out / "submissions" / folder_name(record.key)
    folder.mkdir(exist_ok=True)
    keep_edited_results(folder)
    for stale in (
        folder / "summary.json",
        *folder.glob(".*.[0-9]*"),
    ):  # A killed run leaves drafts.
        stale.unlink(missing_ok=True)
    title = f"{bundle.config.title}: {', '.join(student.name for student in record.students)}"
    write_json(folder / "results.json", json.loads(json.dumps(results, default=str)))
    summary["results_digest"] = digest_of(folder / "results.json")
    write_text(folder / "report.html", pages.submission(title, results, grade))
    # The summary is written last, so a run that finds it knows that the other files are whole.
    write_json(folder / "summary.json", summary)
    return summary


def _differences(record: Record, results: policy.Results) -> list[str]:
    """Why the score is not the export's."""
    if abs(results["score"] - (record.score or 0)) < 0.005:
        return []
    old = [test for test in record.results.get("tests") or [] if isinstance(test, dict)]
    before = {str(test.get("name")): test.get("score") or 0 for test in old}
    now = {test["name"]: test.get("score") or 0 for test in results["tests"]}
    why = [
        f"{name}: was {before[name]}, now {score:g}"
        for name, score in now.items()
        if before.get(name, score) != score
    ]
    why += [
        f"{name}: a new check, now {score:g}"
        for name, score in now.items()
        if before and score and name not in before
    ]
    why += [
        f"{name}: was {score}, and is no longer a check"
        for name, score in before.items()
        if score and name not in now
    ]
    late = [policy.extra(each).get("late_percent", 0) for each in (record.results, results)]
    why += [f"Late penalty: was {late[0]}%, now {late[1]}%"] if late[0] != late[1] else []
    why += ["Over the daily cap"] if policy.extra(results).get("capped") else []
    if not before:
        why.append("The export has no results for single checks")
        why += [f"Now fails: {t['name']}" for t in results["tests"] if t.get("status") == "failed"]
    return why or ["Every check agrees, so the export's total was changed in some other way"]
