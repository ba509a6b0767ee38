"""One submission of a class: grading it, and the files that it leaves for a later run."""

from __future__ import annotations

import contextlib
import hashlib
import json
from collections.abc import Callable, Iterable
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

from autograder.classroom import pages
from autograder.classroom.changes import differences
from autograder.classroom.export import Record, open_export
from autograder.classroom.folder import digest_of, folder_name, keep_edited_results
from autograder.grading.grader import Grader
from autograder.model import policy
from autograder.model.bundle import Bundle
from autograder.model.results import Grade, to_gradescope, write_json, write_text

Summary = dict[str, Any]
_bundle = cache(Bundle)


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
        whole = all((folder / name).exists() for name in ("results.json", "report.html"))
        if summary["state"] == state and whole and not summary["fault"]:
            return summary, True
    if upload := export.upload(record.key):
        grade = grader().grade(upload)
    else:
        fault = "The export lists this submission, but has no folder for it. Export it again."
        grade = Grade.withheld(bundle.tests, fault)
    return save(bundle, out, record, grade, state), False


def save(bundle: Bundle, out: Path, record: Record, grade: Grade, state: str) -> Summary:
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
        "why": differences(record, results) if record.score is not None else [],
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


def twins(summaries: Iterable[Summary]) -> list[list[str]]:
    """The keys of each group of submissions that have identical code."""
    by_digest: dict[str, list[str]] = {}
    for summary in summaries:
        by_digest.setdefault(summary["digest"] or summary["key"], []).append(summary["key"])
    return [keys for keys in by_digest.values() if len(keys) > 1]
