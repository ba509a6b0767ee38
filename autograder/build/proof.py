"""The build's proof: the solution, the starter and every example, graded through the new zip."""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from autograder.build import examples
from autograder.build.course import Source
from autograder.grading import pool
from autograder.grading.grader import Grader
from autograder.model.bundle import Bundle
from autograder.model.errors import UserError
from autograder.model.results import Grade

_ADVICE = (
    "Student code runs in a worker. Tests reach it by importing it, and through "
    "autograder.checks: run for a program, spy for its calls, operate for an object's operators, "
    "read_text or syntax_tree for its source. See docs/reference.md."
)


def verify(source: Source, bundle: Bundle, starter_zip: Path) -> str:
    """Raises UserError on any surprise. Otherwise says what was proved."""
    known = examples.load(source.solution)
    with tempfile.TemporaryDirectory() as scratch:
        folders = {Path(scratch, str(number)): name for number, name in enumerate(known)}
        for folder, name in folders.items():
            try:
                known[name].make(bundle.solution, folder)
            except (ValueError, OSError) as error:
                raise UserError(f"{name}: {str(error).replace(f'{folder}/', '')}") from None
        problems: dict[Path, str] = {}
        uploads = [bundle.solution, starter_zip, *folders]
        for upload, grade in pool.each(
            _grade, uploads, bundle, Path(sys.executable), pool.cores(), trusted=True
        ):
            if isinstance(grade, Exception):
                raise UserError(f"{source.name}: grading failed: {grade}")
            if upload == bundle.solution:
                _check_solution(source, grade)
            elif upload == starter_zip:
                problems[upload], starter = _starter_problem(source, grade), grade
            elif found := known[folders[upload]].surprises(grade):
                problems[upload] = "\n  ".join(
                    [f"{folders[upload]} was not graded as it says:", *found]
                )
    if any(problems.values()):
        raise UserError("\n".join(problems[u] for u in uploads if problems.get(u)))
    wrong = sum(bool(example.fails) for example in known.values())
    return (
        f"The solution earns {starter.max_score:g} of {starter.max_score:g}, and the starter "
        f"{starter.score:g}, none of it for code. Examples graded as they say: "
        f"{len(known) - wrong} right, {wrong} wrong."
    )


def _grade(grader: Callable[[], Grader], upload: Path) -> Grade:
    return grader().grade(upload)


def _check_solution(source: Source, grade: Grade) -> None:
    failed = [row for row in grade.rows if not row.passed]
    if failed:
        row = failed[0]
        lines = [
            f"{source.solution} fails {row.test.id}"
            + f" and {len(failed) - 1} more" * (len(failed) > 1)
        ]
        lines += [f"At {source.assignment}/{row.trace.strip()}"] if row.trace.strip() else []
        lines += (
            []
            if (row.grader_fault or row.doubtful) and row.trace
            else [grade.fault or grade.refusal or row.message]
        )
        lines += [_ADVICE] if row.doubtful or row.cause else []
        lines += [f"To see them all, grade {source.name} {source.solution}"] * (len(failed) > 1)
        raise UserError("\n".join(lines))


def _starter_problem(source: Source, grade: Grade) -> str:
    for row in grade.scored:
        if row.grader_fault:
            return f"{source.assignment}/{row.trace}\nThis test breaks on the untouched starter."
        if row.ran_code and row.score:
            return (
                f"{source.solution}: the untouched starter earns {row.score:g} for {row.test.id}. "
                "Put that code between solution markers, or give the test a way to fail."
            )
    return ""
