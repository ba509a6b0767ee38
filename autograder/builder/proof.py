"""The build's proof: the solution, the starter and every example, graded through the new zip."""

from __future__ import annotations

import shlex
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from autograder.builder import differences, examples, in_worker, slips
from autograder.builder.course import Source
from autograder.builder.proved import Proved
from autograder.grading import pool
from autograder.grading.grader import Grader
from autograder.model.bundle import Bundle
from autograder.model.config import Config, in_worker_advice
from autograder.model.errors import UserError
from autograder.model.progress import Show
from autograder.model.results import PASSING_VALUES, Grade, Row

# A correct submission may be this many times slower than the solution, or run on a slower machine.
HEADROOM = 3
_STEADY = "The solution gets the same verdicts in every run."
_ADVICE = (
    "Student code runs in a worker. Tests reach it by importing it, and through "
    "autograder.checks: run for a program, spy for its calls, operate for an object's operators, "
    "read_text or syntax_tree for its source. See docs/helpers.md."
)
_IN_WORKER_ADVICE = (
    "This test runs in a worker, which holds only the code and the files that its tests name. "
    "See docs/in_worker.md."
)


class TooSlow(UserError):
    """The solution uses too much of a time limit in this row."""

    def __init__(self, message: str, row: Row) -> None:
        super().__init__(message)
        self.row = row


def verify(source: Source, bundle: Bundle, python: Path, starter_zip: Path, show: Show) -> str:
    """Raises UserError on any surprise. Otherwise says what was proved."""
    slips.check(source, bundle, python)
    known, proved = examples.load(source.solution), Proved(bundle, python)
    new = {name: example for name, example in known.items() if example not in proved}
    runs = 1 if _STEADY in proved else slips.runs_of_solution(bundle)
    with tempfile.TemporaryDirectory() as scratch:
        made = examples.submissions(new, bundle, starter_zip, Path(scratch))
        solution, untouched, _, *of_examples = made
        graded = [*[solution] * runs, untouched, *of_examples]
        grades = _grade_all(source, bundle, python, [each.folder for each in graded], show)
        proved.add(_STEADY)
        show(f"Comparing {source.name} with pytest", 0, 0)
        _compare(source, bundle, python, made, grades)
    starter = grades[starter_zip]
    problems = [_starter_problem(source, starter, bool(bundle.config.imported))]
    for each in of_examples:
        if surprises := new[each.name].surprises(grades[each.folder]):
            problems.append("\n  ".join([f"{each.name} was not graded as it says:", *surprises]))
        else:
            proved.add(new[each.name])
    if any(problems):
        raise UserError("\n".join(filter(None, problems)))
    for_code = "" if any(map(earns, starter.scored)) else ", none of it for code"
    wrong = sum(bool(example.fails) for example in known.values())
    return (
        f"The solution earns {grades[bundle.solution].score:g} of {starter.max_score:g}, and "
        f"the starter {starter.score:g}{for_code}. Examples graded as they say: "
        f"{len(known) - wrong} right, {wrong} wrong.\n{in_worker.summary(bundle.tests)}"
    )


def _grade_all(
    source: Source, bundle: Bundle, python: Path, uploads: Sequence[Path], show: Show
) -> dict[Path, Grade]:
    runs, grades = uploads.count(bundle.solution), {}
    of_solution: list[Grade] = []
    stage = f"Grading the solution, starter and examples of {source.name}"
    show(stage, 0, len(uploads))
    graded = pool.each(_grade, uploads, bundle, python, pool.cores(), trusted=True)
    for done, (upload, grade) in enumerate(graded, 1):
        show(stage, done, len(uploads))
        if isinstance(grade, Exception):
            raise UserError(f"{source.name}: grading failed: {grade}")
        of_solution += [grade] if upload == bundle.solution else []
        # If the solution fails, the other grades mean nothing.
        if upload == bundle.solution and len(of_solution) == runs:
            slips.check_steady(source, of_solution)
            _check_solution(source, bundle, python, min(of_solution, key=_passes))
            _check_headroom(source, bundle.config, min(of_solution, key=_greatest_usage))
        grades[upload] = grade
    return grades


def _passes(grade: Grade) -> int:
    return sum(row.passed for row in grade.rows)


def _greatest_usage(grade: Grade) -> float:
    return max(row.usage for row in grade.rows)


def _compare(
    source: Source,
    bundle: Bundle,
    python: Path,
    made: Sequence[examples.Submission],
    grades: dict[Path, Grade],
) -> None:
    if reasons := differences.find(bundle, python, bundle.tests, made, grades):
        raise in_worker.AllListed(
            f"{source.assignment}: isolated, these tests do not mean what they mean under pytest. "
            f"See docs/isolated.md.\n{in_worker.advice_for(bundle.config.in_worker, reasons)}"
        )


def _grade(grader: Callable[[], Grader], upload: Path) -> Grade:
    return grader().grade(upload)


def _check_solution(source: Source, bundle: Bundle, python: Path, grade: Grade) -> None:
    failed = bundle.solutions_failures(grade.rows)
    if not failed:
        return
    row, others = failed[0], len(failed) - 1
    lines = [f"{source.solution} fails {row.test.id}" + (f" and {others} more" if others else "")]
    if row.trace.strip():
        lines.append(f"At {source.assignment}/{row.trace.strip()}")
    # When the test itself broke, its trace says it all, and the message is meant for students.
    if grade.fault or not (row.trace and (row.grader_fault or row.doubtful)):
        lines.append(grade.fault or grade.refusal or row.message)
    if places := ", ".join(f"{file}, line {line}" for file, line, _ in row.test.left_out):
        lines.append(
            f"Visible tests run without {places}, whose results only hidden tests use. If this "
            "test needs such a line, have it use the result."
        )
    if row.test.in_worker:
        lines.append(_IN_WORKER_ADVICE)
    elif not grade.fault:
        lines += [_ADVICE] if row.doubtful or row.cause else []
        isolated = [each.test.function for each in failed if not each.test.in_worker]
        advice = in_worker_advice(bundle.config.in_worker, isolated)
        lines.append(f"If the test and the solution are right, it cannot work isolated. {advice}")
    if others:
        lines.append(f"To see them all, grade {source.name} {source.solution}")
    # A solution that fails under pytest too is just wrong, so no search for more tests follows.
    solution = examples.Submission("the solution", bundle.solution)
    differs = not grade.fault and differences.find(
        bundle, python, bundle.tests, [solution], {solution.folder: grade}
    )
    raise (UserError if differs else in_worker.AllListed)("\n".join(lines))


def _check_headroom(source: Source, config: Config, grade: Grade) -> None:
    row = max(grade.rows, key=lambda row: row.usage)
    if row.usage > 1 / HEADROOM:
        raise TooSlow(
            f"{source.config_file}: a time limit is too tight for {row.test.id}. With the "
            f"solution: {row.usage_note}. A limit must be at least {HEADROOM} times what the "
            f"solution takes, or correct work would fail on a slower machine. "
            f"Raise {_setting_behind(row.usage_note, config)}",
            row,
        )


def _setting_behind(usage_note: str, config: Config) -> str:
    """The setting that gives the limit which a row's note is about."""
    if "the deadline" in usage_note:
        return "`deadline` under [limits]"
    for name, run in config.runs.items():
        if run.seconds and f"{shlex.join(shlex.split(run.command))} took" in usage_note:
            return f"`seconds` under [runs.{name}]"
    setting = "`seconds` under [limits], or for that test alone with @limits(seconds=...)"
    if usage_note.startswith(PASSING_VALUES):
        return f"{setting}. Or list the test under `in_worker`, where nothing has to be passed"
    return setting


def earns(row: Row) -> bool:
    """Whether a test gave points for code. A penalty is no points."""
    return row.ran_code and row.score > 0


def _starter_problem(source: Source, grade: Grade, is_imported: bool) -> str:
    for row in grade.scored:
        if row.grader_fault:
            return f"{source.assignment}/{row.trace}\nThis test breaks on the untouched starter."
        # A check that was written for another tool may hold of the starter, and keeps its points.
        if earns(row) and not (row.test.is_cell and is_imported):
            return (
                f"{source.solution}: the untouched starter earns {row.score:g} for {row.test.id}. "
                "Put that code between solution markers, or give the test a way to fail."
            )
    return ""
