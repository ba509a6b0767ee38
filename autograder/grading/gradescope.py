"""Grading under Gradescope's folder layout."""

from __future__ import annotations

import json
import os
import sys
from pathlib import Path

from autograder.grading.grader import Grader
from autograder.model.bundle import Bundle
from autograder.model.results import Grade, Row, to_gradescope, write_json
from autograder.sandbox import Sandbox

MARGIN_SECONDS = 45  # Between our deadline and Gradescope's, at which it would record a zero.


def run(root: Path, sandbox: Sandbox) -> None:
    output, metadata = root / "results/results.json", root / "submission_metadata.json"
    closed = [root / "source", root / "results", root / "submission", metadata]
    closed = [path for path in closed if path.exists()]
    for path in closed:  # Gradescope makes most of these anew for each run, open to everyone.
        path.chmod(0o700)
    rows: list[Row] = []
    try:
        bundle = Bundle(root / "source")
        rows = [Row(check, message="Not checked.") for check in bundle.tests]
        with Grader(bundle, closed, sandbox=sandbox) as grader:
            from autograder.model import policy

            spec, attempt = bundle.config, None
            if metadata.exists() and (spec.late or spec.cap):
                attempt = policy.from_metadata(json.loads(metadata.read_bytes()))
            if kept := policy.capped(spec, attempt):
                return write_json(output, kept)

            def save(grade: Grade) -> None:
                write_json(output, policy.apply(spec, attempt, to_gradescope(grade)))

            grade = grader.grade(root / "submission", None, _deadline(spec.limits.deadline), save)
            save(grade)
    except Exception as error:
        write_json(output, to_gradescope(Grade(rows, fault=f"{type(error).__name__}: {error}")))
        raise
    for row in grade.rows:  # Only staff see this stream.
        if row.grader_fault:
            print(f"{row.test.id}: {row.trace}", flush=True)


def _deadline(seconds: float) -> float:
    hint = os.environ.get("TIMEOUT_SECONDS", "")
    if not hint.isdigit() or not int(hint):
        return seconds
    return min(seconds, max(int(hint) - MARGIN_SECONDS, int(hint) * 0.6))


def prove(root: Path, sandbox: Sandbox) -> None:
    bundle = Bundle(root / "source")
    with Grader(bundle, trusted=True, sandbox=sandbox) as grader:
        grade = grader.grade(bundle.solution)
    for row in grade.rows:
        if not row.passed:
            sys.exit(f"The solution fails {row.test.id} in this image:\n{row.message}\n{row.trace}")
    print(f"The solution earns {grade.score:g} of {grade.max_score:g} in this image.", flush=True)
