"""Mistakes in an assignment that no grade of the solution would show."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from autograder.builder import remote, set_ups
from autograder.builder.course import Source
from autograder.model.bundle import Bundle
from autograder.model.cache import files_in
from autograder.model.config import Config
from autograder.model.errors import UserError
from autograder.model.left_out import Span
from autograder.model.results import Grade, GradedTest, Row
from autograder.model.text import decode

# Chance is fixed, so only the clock, threads, processes and addresses can change a verdict.
_MAY_VARY = re.compile(
    r"\b(import|from)\b.*\b(time|timeit|threading|multiprocessing|concurrent|asyncio)\b"
    r"|\.(now|utcnow|getpid)\(|\bid\("
)
USUAL_RUNS, RUNS_IF_IT_MAY_VARY = 2, 6


def check(source: Source, bundle: Bundle, python: Path) -> None:
    check_points(source.config_file, bundle.config, bundle.tests)
    check_leaderboards(source.assignment, bundle.tests)
    for file, line in _examine_set_ups(bundle, python, bundle.tests)[1]:
        raise UserError(
            f"{source.assignment / file}, line {line}: this gives student code an input that only "
            "hidden tests use, and it runs for visible tests too. The code could remember that "
            "input, and show it in a visible test's feedback. Move it into the hidden tests or a "
            "fixture that only they ask for, or move it with them to a file of their own."
        )


def with_lines_left_out(
    bundle: Bundle, python: Path, tests: Sequence[GradedTest]
) -> list[GradedTest]:
    """The tests, each visible one with the statements that its set-ups are to leave out."""
    spans = _examine_set_ups(bundle, python, tests)[0]
    return [replace(t, left_out=spans) if t.visible and not t.is_cell else t for t in tests]


def _examine_set_ups(
    bundle: Bundle, python: Path, tests: Sequence[GradedTest]
) -> tuple[list[Span], list[tuple[str, int]]]:
    in_files = [test for test in tests if not test.is_cell]
    visible, hidden = ([t.id for t in in_files if t.visible == flag] for flag in (True, False))
    if not (visible and hidden):
        return [], []
    return remote.call(python, set_ups.examine, bundle.as_written, bundle.modules, visible, hidden)


def check_points(config_file: Path, config: Config, tests: Sequence[GradedTest]) -> None:
    """A contest with only a leaderboard, or work that only staff grade, needs no weights."""
    scored = [test for test in tests if test.leaderboard is None]
    has_points = any(test.weight or test.unbounded for test in scored)
    is_practice = config.imported and config.notebooks  # Its master gave no points, on purpose.
    if scored and not (has_points or is_practice or any(config.manual.values())):
        raise UserError(
            f"{config_file}: the assignment is worth no points, so every submission would score 0 "
            f"of 0. Give {scored[0].id} and the other tests their points: @weight(1) in a file of "
            "tests, `# points: 1` in a check's cell, or `weight` under [public] for a file that "
            "is handed out."
        )


def check_leaderboards(assignment: Path, tests: Sequence[GradedTest]) -> None:
    for test in tests:
        if test.leaderboard is not None and not test.visible:
            raise UserError(
                f"{assignment}: {test.id} is {test.visibility}, but Gradescope shows its "
                "leaderboard value at once, and student code can put the test's inputs in that "
                "value. Make it visible, and give it inputs that no hidden test uses. Students "
                "will see only its value."
            )


def runs_of_solution(bundle: Bundle) -> int:
    """How often to grade the solution, to see whether its verdicts stay the same."""
    paths = [*files_in(bundle.as_written), *files_in(bundle.solution)]
    code = (decode(path.read_bytes()) for path in paths if path.suffix in (".py", ".ipynb"))
    return RUNS_IF_IT_MAY_VARY if any(map(_MAY_VARY.search, code)) else USUAL_RUNS


def check_steady(source: Source, grades: Sequence[Grade]) -> None:
    """Refuse a test whose verdict differs between some grades of the solution."""
    if any(grade.fault for grade in grades):
        return
    for rows in zip(*(grade.rows for grade in grades), strict=True):
        worst, best = min(rows, key=_verdict), max(rows, key=_verdict)
        # A test that ran out of time has a limit that is too tight, which is said elsewhere.
        if _verdict(worst) != _verdict(best) and worst.usage < 1:
            why = "\n".join(filter(None, (worst.trace.strip(), worst.message)))
            raise UserError(
                f"{source.assignment}: {worst.test.id} gives the solution different verdicts: it "
                f"{_told(best)} in one run and {_told(worst)} in another.\n{why}\nA student's "
                "grade would be luck too. Make the test and the solution independent of the "
                "clock, the order of threads and processes, and objects' addresses, or allow for "
                "them with a wider margin."
            )


def _verdict(row: Row) -> tuple[bool, float]:
    return row.passed, row.score


def _told(row: Row) -> str:
    return f"earned {row.score:g}" if row.score else "passed" if row.passed else "failed"
