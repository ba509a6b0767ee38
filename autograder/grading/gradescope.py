"""Grading under Gradescope's folder layout."""

from __future__ import annotations

import json
import os
import sys
from pathlib import Path

from autograder.grading.grader import Grader
from autograder.model.bundle import Bundle
from autograder.model.errors import UserError
from autograder.model.results import Grade, GradedTest, to_gradescope, write_json

MARGIN_SECONDS = 45  # We stop this long before Gradescope's timeout, at which it records a zero.
LONGEST_TIMEOUT_SECONDS = 40 * 60


def run(root: Path) -> str:
    """Write `results.json`, and return what staff should know of the autograder's own faults."""
    output, metadata = root / "results/results.json", root / "submission_metadata.json"
    tests: list[GradedTest] = []
    try:
        bundle = Bundle(root / "source")
        tests = bundle.tests
        with _confined_grader(root, bundle) as grader:
            from autograder.model import policy

            config, attempt = bundle.config, None
            if metadata.exists() and (config.late or config.cap):
                attempt = policy.from_metadata(json.loads(metadata.read_bytes()))
            if kept := policy.capped(config, attempt):
                write_json(output, kept)
                return ""

            def save(grade: Grade) -> None:
                write_json(output, policy.apply(config, attempt, to_gradescope(grade)))

            wall_seconds = _wall_seconds(config.limits.deadline)
            grade = grader.grade(root / "submission", None, wall_seconds, save)
            save(grade)
    except Exception as error:
        write_json(output, to_gradescope(Grade.withheld(tests, f"{type(error).__name__}: {error}")))
        raise
    faults = {row.trace: row.test.id for row in grade.rows if row.grader_fault and row.trace}
    return "\n".join(f"{test}: {trace}" for trace, test in faults.items())


def prove(root: Path) -> str:
    """Grade the solution as a submission would be, so that the image fails if grading would."""
    bundle = Bundle(root / "source")
    with _confined_grader(root, bundle) as grader:
        grade = grader.grade(bundle.solution)
    for row in grade.rows:
        if not row.passed:
            reasons = "\n".join(filter(None, (grade.fault or row.message, row.trace)))
            raise UserError(f"the solution fails {row.test.id} in this image:\n{reasons}")
    return f"The solution earns {grade.score:g} of {grade.max_score:g} in this image."


def _confined_grader(root: Path, bundle: Bundle) -> Grader:
    private = [root / name for name in ("source", "results", "submission")]
    private = [path for path in (*private, root / "submission_metadata.json") if path.exists()]
    for path in private:  # Gradescope makes most of these anew for each run, open to everyone.
        path.chmod(0o700)
    return Grader(bundle, Path(sys.executable), private)


def _wall_seconds(deadline: float) -> float:
    """How long grading may take by the clock.

    Gradescope's harness leaves its timeout in a variable that it does not document. Without that,
    rely on the timeout that the build advised, which lets half a core reach the deadline.
    """
    hint = os.environ.get("TIMEOUT_SECONDS", "")
    timeout = int(hint) if hint.isdigit() else 0
    timeout = timeout or int(min(2 * deadline + 60, LONGEST_TIMEOUT_SECONDS))
    return max(timeout - MARGIN_SECONDS, timeout * 0.6)
