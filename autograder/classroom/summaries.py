"""One submission of a class: grading it, and the files that it leaves for a later run."""

from __future__ import annotations

import contextlib
import hashlib
import json
from collections.abc import Callable, Iterable
from dataclasses import asdict
from functools import cache
from pathlib import Path

from autograder.classroom import changes
from autograder.classroom.export import Record, open_export
from autograder.classroom.folder import digest_of, folder_name, keep_edited_results
from autograder.classroom.pages import answers, report
from autograder.classroom.pages.files import Files
from autograder.classroom.starters import is_untouched
from autograder.classroom.totals import Summary
from autograder.grading.grader import Grader
from autograder.model import policy
from autograder.model.bundle import Bundle
from autograder.model.results import Grade
from autograder.model.results_json import to_gradescope
from autograder.model.work import Work
from autograder.model.writing import write_json, write_text

_bundle = cache(Bundle)
_FILES = ("results.json", "report.html", answers.FILE)


def work(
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
        whole = all((folder / name).exists() for name in _FILES)
        if summary["state"] == state and whole and not summary["fault"]:
            return summary, True
    if not (upload := export.upload(record.key)):
        fault = "The export lists this submission, but has no folder for it. Export it again."
        return save(bundle, out, record, Grade.withheld(bundle.tests, fault), state), False
    grade = grader().grade(upload)
    handed_in = grader().look_at(upload, grade)
    return save(bundle, out, record, grade, "" if handed_in.fault else state, handed_in), False


def save(
    bundle: Bundle, out: Path, record: Record, grade: Grade, state: str, work: Work | None = None
) -> Summary:
    """A later run keeps these files if it comes to the same `state`."""
    work, folder = work or Work(), out / "submissions" / folder_name(record.key)
    results = policy.capped(bundle.config, record.attempt)
    results = results or policy.apply(bundle.config, record.attempt, to_gradescope(grade))
    title = f"{bundle.config.title}: {', '.join(student.name for student in record.students)}"
    who = [*(each for s in record.students for each in (s.sid, s.email) if each), record.key]

    def make_pages(files: Files) -> tuple[str, dict[str, str]]:
        return report.for_staff(title, grade, results, files, who), answers.of(bundle, grade, files)

    page, answered = report.typeset(work, grade, make_pages)
    folder.mkdir(exist_ok=True)
    keep_edited_results(folder)
    drafts = folder.glob(".*.[0-9]*")  # A killed run leaves these.
    for stale in (folder / "summary.json", *drafts):
        stale.unlink(missing_ok=True)
    write_json(folder / "results.json", json.loads(json.dumps(results, default=str)))
    write_json(folder / answers.FILE, answered)
    write_text(folder / "report.html", page)
    summary = _summary(bundle, record, grade, results, work) | {
        "state": state,
        "results_digest": digest_of(folder / "results.json"),
        "answer_sizes": {question: len(answer) for question, answer in answered.items()},
    }
    # The summary is written last, so a run that finds it knows that the other files are whole.
    write_json(folder / "summary.json", summary)
    return summary


def _summary(
    bundle: Bundle, record: Record, grade: Grade, results: policy.Results, work: Work
) -> Summary:
    applied, untouched = policy.extra(results), is_untouched(bundle, grade, work)
    notes = [*filter(None, [grade.refusal]), *record.notes]
    notes += ["over the daily cap: the previous score stands"] if applied.get("capped") else []
    notes += [f"late: {applied['late_percent']:g}% off"] if "late_percent" in applied else []
    notes += ["the code is still the starter's"] if untouched else []
    notes += [f"missing: {', '.join(work.missing)}"] if work.missing else []
    faults = (f"{row.test.name}: {row.trace}" for row in grade.rows if row.grader_fault)
    before = changes.exported_score(record, bool(bundle.config.manual))
    return {
        "key": record.key,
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
        "digest": "" if untouched else grade.digest,
        "fault": grade.fault or next(faults, ""),
        "notes": notes,
        "refused": bool(grade.refusal),
        "missing": work.missing,
        "untouched": untouched,
        "late": any(note.startswith("late") for note in notes),
        "capped": bool(applied.get("capped")),
        "before": before,
        "uncompared": before is None and record.score is not None,
        "why": changes.differences(record, results, before),
    }


def twins(summaries: Iterable[Summary]) -> list[list[str]]:
    """The keys of each group of submissions that have identical code."""
    by_digest: dict[str, list[str]] = {}
    for summary in summaries:
        by_digest.setdefault(summary["digest"] or summary["key"], []).append(summary["key"])
    return [keys for keys in by_digest.values() if len(keys) > 1]
