"""One submission of a class: grading it, and the files that it leaves for a later run."""

from __future__ import annotations

import contextlib
import hashlib
import json
from collections.abc import Callable, Iterable
from dataclasses import asdict
from functools import cache
from pathlib import Path

from autograder.classroom import output_folder, regrades, report_page
from autograder.classroom.export import ExportRecord, finite, open_export
from autograder.classroom.marks import Summary
from autograder.classroom.output_folder import digest_of, folder_name
from autograder.classroom.question_pages import ANSWERS_FILE, answers_of
from autograder.grading.grader import Grader
from autograder.model import policy
from autograder.model.bundle import Bundle
from autograder.model.config import Config
from autograder.model.presentation import to_gradescope
from autograder.model.results import Grade, total
from autograder.model.storage import write_json, write_text
from autograder.model.text import decode
from autograder.model.work import Work
from autograder.proxy.notebooks import cells

_bundle = cache(Bundle)
_FILES = ("results.json", "report.html", ANSWERS_FILE)


def work(
    root: Path,
    fingerprint: str,
    path: Path,
    out: Path,
    grader: Callable[[], Grader],
    record: ExportRecord,
) -> tuple[Summary, bool]:
    """The submission's summary, and whether an earlier run had made it."""
    bundle, export = _bundle(root), open_export(path)
    inputs = fingerprint, export.digest(record.key), record
    state = hashlib.sha256(ascii(inputs).encode()).hexdigest()
    folder = output_folder.submission_folder(out, record.key)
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
    bundle: Bundle,
    out: Path,
    record: ExportRecord,
    grade: Grade,
    state: str,
    work: Work | None = None,
) -> Summary:
    """A later run keeps these files if it comes to the same `state`."""
    work, folder = work or Work(), output_folder.submission_folder(out, record.key)
    capped = policy.capped(bundle.config, record.attempt)
    results = capped or policy.apply(bundle.config, record.attempt, to_gradescope(grade))
    title = f"{bundle.config.title}: {', '.join(student.name for student in record.students)}"
    who = [*(each for s in record.students for each in (s.sid, s.email) if each), record.key]

    def make_pages(files: report_page.ShownFiles) -> tuple[str, dict[str, str]]:
        page = report_page.for_staff(title, grade, results, files, who)
        return page, answers_of(bundle, grade, files)

    page, answered = report_page.typeset(work, grade, make_pages)
    folder.mkdir(exist_ok=True)
    results = json.loads(json.dumps(results, default=str))
    regrades.keep_earlier(out, folder, results)
    output_folder.keep_edited_results(folder)
    drafts = folder.glob(".*.[0-9]*")  # A killed run leaves these.
    for stale in (folder / "summary.json", *drafts):
        stale.unlink(missing_ok=True)
    write_json(folder / "results.json", results)
    write_json(folder / ANSWERS_FILE, answered)
    write_text(folder / "report.html", page)
    summary = _summary(bundle, record, grade, results, work) | {
        "state": state,
        "autograder": bundle.fingerprint,
        "results_digest": digest_of(folder / "results.json"),
        "answer_sizes": {question: len(answer) for question, answer in answered.items()},
    }
    # The summary is written last, so a run that finds it knows that the other files are whole.
    write_json(folder / "summary.json", summary)
    return summary


def _summary(
    bundle: Bundle, record: ExportRecord, grade: Grade, results: policy.Results, work: Work
) -> Summary:
    applied, untouched = policy.extra(results), _is_untouched(bundle, grade, work)
    notes = [grade.refusal] if grade.refusal else []
    notes += ["late in Canvas"] if record.is_late_in_canvas else []
    notes += ["over the daily cap: the previous score stands"] if applied.get("capped") else []
    notes += [f"late: {applied['late_percent']:g}% off"] if "late_percent" in applied else []
    notes += ["the code is still the starter's"] if untouched else []
    notes += [f"missing: {', '.join(work.missing)}"] if work.missing else []
    faults = (f"{row.test.name}: {row.trace}" for row in grade.rows if row.grader_fault)
    config, attempt = bundle.config, record.attempt
    before = exported_score(record, bool(config.manual))
    has_due_date = attempt and policy.due_date(config, attempt)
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
        "submitted": _submitted(config, record),
        "days_late": policy.lateness(config, attempt)[0] if attempt and has_due_date else "",
        "late": record.is_late_in_canvas or "late_percent" in applied,
        "capped": bool(applied.get("capped")),
        "before": before,
        "uncompared": before is None and record.score is not None,
        "why": _differences(record, results, before),
    }


def _submitted(config: Config, record: ExportRecord) -> str:
    """In the course's time zone, or else as the site gave it."""
    if not record.attempt or (record.clock_time and not config.zone):
        return str(record.clock_time or "")
    time = record.attempt.time
    return time.astimezone(config.zone or time.tzinfo).isoformat(" ", "seconds")


def exported_score(record: ExportRecord, has_manual_points: bool) -> float | None:
    """The autograder's part of the export's score. A record's own total has the TAs' marks too."""
    if (score := finite(record.results.get("score"))) is not None:
        return score
    if checks := regrades.scores(record.results):
        return total(checks.values())
    return None if has_manual_points else record.score


def _differences(
    record: ExportRecord, results: policy.Results, exported: float | None
) -> list[str]:
    """Every reason why the score is not the export's."""
    if exported is None or abs(results["score"] - exported) < regrades.SAME:
        return []
    why = regrades.differences(record.results, results)
    if not regrades.scores(record.results):
        why.append("The export has no results for single checks")
        why += [f"Now fails: {t['name']}" for t in results["tests"] if t.get("status") == "failed"]
    return why or ["Every check agrees, so the export's total was changed in some other way"]


def _is_untouched(bundle: Bundle, grade: Grade, work: Work) -> bool:
    """Whether code was handed in, and it is the starter's, but for spaces and comments."""
    code = [name for name in bundle.config.submit if name.endswith((".py", ".ipynb"))]
    present = [work.files[name] for name in code if name in work.files]
    for file in present:
        own = [each for each in grade.exhibits if each.cell and each.title == file.name]
        if file.text is None and not own:  # It could not be read.
            return False
        sources = [file.text or "", *(each.body for each in own if each.kind == "code")]
        if _lines(sources) != _starter_lines(bundle, file.name):
            return False
    return bool(present)


@cache
def _starter_lines(bundle: Bundle, name: str) -> list[str]:
    if not (path := bundle.starter / name).exists():
        return []
    if path.suffix == ".ipynb":
        return _lines(cell.source for cell in cells.given(bundle, name) if cell.is_code)
    return _lines([decode(path.read_bytes())])


def _lines(sources: Iterable[str]) -> list[str]:
    lines = ("".join(line.split()) for source in sources for line in source.splitlines())
    return [line for line in lines if line and not line.startswith("#")]
