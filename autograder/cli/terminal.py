"""A grade as a table for the terminal."""

from __future__ import annotations

import textwrap

from autograder.model.results import Grade, to_gradescope
from autograder.model.text import printable


def grade_table(title: str, grade: Grade, student_view: bool) -> str:
    pairs = list(zip(grade.scored, grade.messages(), strict=True))
    shown = [(row, text) for row, text in pairs if row.test.visible or not student_view]
    lines, heading = [title], None
    for row, _ in shown:
        test = row.test
        if test.tags[:1] != heading:
            heading = test.tags[:1]
            lines += ["", *heading]
        points = "" if test.weight is None else f"{row.score:g}/{test.weight:g}"
        hidden = "" if test.visible else "  (hidden)"
        lines.append(f"  {'ok  ' if row.passed else 'FAIL'} {points:>7}  {test.name}{hidden}")
    first = grade.fix_first()
    failed = [(row, text) for row, text in shown if not row.passed and not grade.refusal]
    explained = set()
    for row, text in sorted(
        failed, key=lambda pair: (pair[0] is not first, not pair[0].test.visible)
    ):
        if row.cause not in explained:
            explained |= {row.cause} - {""}
            more = sum(other.cause == row.cause for other, _ in failed) - 1 if row.cause else 0
            text += f"\nThis also fails {more} other check{'s' * (more > 1)}." if more else ""
            text += f"\n{row.trace}" if row.grader_fault and not student_view else ""
            lines += ["", f"{row.test.name}", textwrap.indent(text, "    ")]
    board = [row for row in grade.rows if row.test.leaderboard is not None]
    lines += ["", *(f"Leaderboard, {row.test.leaderboard}: {row.value}" for row in board)]
    lines.append(to_gradescope(grade)["output"])
    if len(shown) == len(pairs):
        lines.append(f"Score: {grade.score:g} / {grade.max_score:g}")
    else:
        lines.append("The score is hidden until grades are published.")
    return printable("\n".join(lines))
