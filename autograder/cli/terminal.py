"""A grade as a table for the terminal."""

from __future__ import annotations

import textwrap

from autograder.model import headlines
from autograder.model.results import Grade
from autograder.model.results_json import fix_first_text, to_gradescope
from autograder.model.text import printable


def grade_table(title: str, grade: Grade, student_view: bool) -> str:
    """The headline comes last, where it stays on the screen."""
    shown = headlines.shown_rows(grade, student_view)
    lines, heading = [title], None
    for row in headlines.scored_rows(grade, student_view):
        test = row.test
        if test.tags[:1] != heading:
            heading = test.tags[:1]
            lines += ["", *heading]
        points = "" if test.weight is None else f"{row.score:g}/{test.weight:g}"
        hidden = "" if test.visible else "  (hidden)"
        lines.append(f"  {'ok  ' if row.passed else 'FAIL'} {points:>7}  {test.name}{hidden}")
    losses = headlines.losses(grade, student_view)
    for loss in losses:
        first, text = loss.rows[0], loss.message
        if more := len(loss.rows) - 1:
            text += f"\nThis also fails {headlines.count(more, 'other check')}."
        text += f"\n{first.trace}" if first.grader_fault and not student_view else ""
        lines += ["", first.test.name, textwrap.indent(text, "    ")]
    board = [row for row in shown if row.test.leaderboard is not None]
    lines += ["", *(f"Leaderboard, {row.test.leaderboard}: {row.value}" for row in board)]
    lines += [f"{note}\n" for note in grade.notes]
    if losses and not losses[0].rows[0].grader_fault:
        lines.append(fix_first_text(losses[0].rows[0]))
    top = headlines.headline(grade, to_gradescope(grade), student_view)
    lines += [top.verdict, *top.remarks]
    if top.score:
        lines.append(
            f"{'Points for the chosen checks' if grade.is_partial else 'Score'}: {top.score}"
        )
    return printable("\n".join(lines))
