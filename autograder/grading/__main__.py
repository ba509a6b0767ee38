"""What the zip's two scripts start, under Gradescope's folder layout.

`setup.sh` gives --install and then --prove, and `run_autograder` gives neither.
"""

from __future__ import annotations

import json
import os
import sys
from pathlib import Path

from autograder.grading import environment, trust
from autograder.grading.grader import Grader
from autograder.grading.parents import Parents
from autograder.model import policy
from autograder.model.bundle import Bundle
from autograder.model.errors import UserError
from autograder.model.presentation import to_gradescope
from autograder.model.results import Grade
from autograder.model.storage import write_json

MARGIN_SECONDS = 45  # We stop this long before Gradescope's timeout, at which it records a zero.
LONGEST_TIMEOUT_SECONDS = 40 * 60
NEEDS_COMPILER = 3  # On this status, setup.sh installs a compiler and tries again.


def main(root: Path, options: list[str]) -> None:
    """If this fails before it can write results, those that `run_autograder` wrote stand."""
    bundle = Bundle(root / "source")
    if "--install" in options:
        return install(root, bundle)
    with Parents(bundle, Path(sys.executable)) as parents:
        # Only staff see this stream, in the image's build log or beside a submission's results.
        print((prove if "--prove" in options else run)(root, parents), flush=True)


def install(root: Path, bundle: Bundle) -> None:
    """Make the zip's environment, and link `ROOT/venv` to it."""
    try:
        python = environment.provide(bundle, print)
    except environment.BuildFailure as failure:
        print(f"gradepack: {failure}", file=sys.stderr)
        sys.exit(NEEDS_COMPILER)
    (root / "venv").unlink(missing_ok=True)
    (root / "venv").symlink_to(python.parents[1])


def run(root: Path, parents: Parents) -> str:
    """Write `results.json`, and return what staff should know of the autograder's own faults."""
    output = root / "results/results.json"
    try:
        return _grade(root, _confined_grader(root, parents), output)
    except Exception as error:
        grade = Grade.withheld(parents.bundle.tests, f"{type(error).__name__}: {error}")
        write_json(output, to_gradescope(grade))
        raise


def _grade(root: Path, grader: Grader, output: Path) -> str:
    config, metadata, attempt = grader.bundle.config, root / "submission_metadata.json", None
    if metadata.exists() and (config.late or config.cap):
        attempt = policy.from_metadata(json.loads(metadata.read_bytes()))
    if kept := policy.capped(config, attempt):
        write_json(output, kept)
        return ""

    def save(grade: Grade) -> None:
        write_json(output, policy.apply(config, attempt, to_gradescope(grade)))

    grade = grader.grade(root / "submission", None, _wall_seconds(config.limits.deadline), save)
    save(grade)
    faults = {row.trace: row.test.id for row in grade.rows if row.grader_fault and row.trace}
    return "\n".join(f"{test}: {trace}" for trace, test in faults.items())


def prove(root: Path, parents: Parents) -> str:
    """Grade the solution as a submission would be, so that the image fails if grading would."""
    grade = _confined_grader(root, parents).grade(parents.bundle.solution)
    if failure := trust.solutions_failure(parents, grade):
        raise UserError(f"in this image, {failure}")
    return f"The solution earns {grade.score:g} of {grade.max_score:g} in this image."


def _confined_grader(root: Path, parents: Parents) -> Grader:
    private = [root / name for name in ("source", "results", "submission")]
    private = [path for path in (*private, root / "submission_metadata.json") if path.exists()]
    for path in private:  # Gradescope makes most of these anew for each run, open to everyone.
        path.chmod(0o700)
    return Grader(parents, private)


def _wall_seconds(deadline: float) -> float:
    """How long grading may take by the clock.

    Gradescope's harness leaves its timeout in a variable that it does not document. Without that,
    rely on the timeout that the build advised, which lets half a core reach the deadline.
    """
    hint = os.environ.get("TIMEOUT_SECONDS", "")
    timeout = int(hint) if hint.isdigit() else 0
    timeout = timeout or int(min(2 * deadline + 60, LONGEST_TIMEOUT_SECONDS))
    return max(timeout - MARGIN_SECONDS, timeout * 0.6)


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]), sys.argv[2:])
    except UserError as error:
        sys.exit(f"gradepack: {error}")
    os._exit(0)  # Everything is written, and unloading the modules would only take time.
