"""Grading a class. Each finished submission leaves a summary, which a later run picks up."""

from __future__ import annotations

import contextlib
import hashlib
import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from functools import cache, partial
from pathlib import Path
from typing import Any

from autograder.classroom import pages, sheets
from autograder.classroom.export import Record, open_export
from autograder.grading import pool
from autograder.grading.grader import Grader
from autograder.model import policy
from autograder.model.bundle import Bundle
from autograder.model.errors import UserError
from autograder.model.results import Grade, to_gradescope, write_json, write_text

Summary = dict[str, Any]
_bundle = cache(Bundle)


class Batch:
    def __init__(self, bundle: Bundle, export: Path, out: Path) -> None:
        if out.is_relative_to(export):
            raise UserError(f"--out cannot be inside {export}, which is never changed")
        self.bundle, self.export, self.out = bundle, open_export(export), out
        self.keys: list[str] = []
        self.kept = self.failed = 0

    def grade(
        self, python: Path, jobs: int | None, secrets: Sequence[Path], trusted: bool
    ) -> Iterator[str]:
        """Yields a line of progress for each submission."""
        for folder in (self.out, self.out / "submissions"):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        secrets = [*secrets, self.out]
        work = partial(_work, self.bundle.root, self.bundle.fingerprint, self.export.path, self.out)
        for record, outcome in pool.each(
            work, self.export, self.bundle, python, jobs or pool.cores(), secrets, trusted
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
            count = max(len(self.export.names), len(self.keys))
            yield (
                f"[{len(self.keys)}/{count}] {folder_name(record.key)}: {result}"
                + " (unchanged)" * kept
            )

    def summaries(self) -> Iterator[Summary]:
        for key in sorted(self.keys):
            yield json.loads(
                (self.out / "submissions" / folder_name(key) / "summary.json").read_bytes()
            )

    def report(self) -> str:
        """Write what covers the whole class."""
        by_digest: dict[str, list[str]] = {}
        for summary in self.summaries():
            by_digest.setdefault(summary["digest"] or summary["key"], []).append(summary["key"])
        twins = [keys for keys in by_digest.values() if len(keys) > 1]
        sheets.write(self.out, self.bundle.tests, self.summaries(), twins)
        write_text(self.out / "index.html", pages.whole_class(self.bundle, self.summaries(), twins))
        graded = len(self.keys) - self.kept - self.failed
        failed = f", {self.failed} without a grade" if self.failed else ""
        counts = f"{graded} graded, {self.kept} unchanged{failed}"
        return f"{counts}. See index.html and grades.csv in {self.out}"


def folder_name(key: str) -> str:
    """A name that is safe in paths and links. Keys that differ only in case get different ones."""
    if re.fullmatch(r"[a-z0-9][a-z0-9_.-]{0,80}", key):
        return key
    digest = hashlib.sha256(ascii(key).encode()).hexdigest()[:8]
    return f"{re.sub(r'[^A-Za-z0-9_-]+', '_', key)[:60]}-{digest}"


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
    notes = [grade.refusal] if grade.refusal else []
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
    for stale in (
        folder / "summary.json",
        *folder.glob(".*.[0-9]*"),
    ):  # A killed run leaves drafts.
        stale.unlink(missing_ok=True)
    title = f"{bundle.config.title}: {', '.join(student.name for student in record.students)}"
    write_json(folder / "results.json", json.loads(json.dumps(results, default=str)))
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
