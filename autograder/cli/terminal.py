"""What a terminal shows: that a command is at work, and then a grade."""

from __future__ import annotations

import sys
import textwrap
import threading
import time
from typing import TYPE_CHECKING, Any, TextIO

if TYPE_CHECKING:
    from autograder.model.results import Grade

QUIET_SECONDS = 2  # Work that ends sooner than this gets no bar.
LOG_SECONDS = 10
_REDRAW_SECONDS = 0.2
_COUNTED = "{desc}: {bar} {n} of {total}, {elapsed}"
_UNCOUNTED = "{desc}... {elapsed}"


class Progress:
    """A bar on a terminal. While it is open, all that a command prints has to go through `say`."""

    def __init__(self, stage: str) -> None:
        self._state = stage, 0, 0
        self._logged, self._logged_at = stage, time.monotonic()
        self._bar: Any = None
        self._printing, self._ended = threading.Lock(), threading.Event()
        self._drawer = threading.Thread(target=self._draw) if sys.stderr.isatty() else None

    def __enter__(self) -> Progress:
        if self._drawer:
            self._drawer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        if self._drawer:
            self._drawer.join()

    def say(self, line: str, stream: TextIO | None = None) -> None:
        """Print a line that stays, above the bar."""
        with self._printing:
            if self._bar is not None:
                self._bar.clear()
            print(line, file=stream or sys.stderr, flush=True)

    def show(self, stage: str, done: int = 0, total: int = 0) -> None:
        """Name the work in hand, with how many of its steps are done if they can be counted."""
        self._state = stage, done, total

    def show_and_log(self, stage: str, done: int = 0, total: int = 0) -> None:
        """The same, for work that is long enough for the reader of a log to want its progress."""
        self.show(stage, done, total)
        is_due = stage != self._logged or time.monotonic() - self._logged_at >= LOG_SECONDS
        if total and not self._drawer and (is_due or done == total):
            self.say(f"{stage}: {done} of {total}")
            self._logged, self._logged_at = stage, time.monotonic()

    def _draw(self) -> None:
        if self._ended.wait(QUIET_SECONDS):
            return
        from tqdm import tqdm  # It takes longer to import than a quick command can spare.

        with self._printing:
            bar = self._bar = tqdm(bar_format=" ", leave=False, dynamic_ncols=True)
        bar.start_t -= QUIET_SECONDS
        while not self._ended.is_set():
            with self._printing:
                bar.desc, bar.n, bar.total = self._state
                bar.bar_format = _COUNTED if bar.total else _UNCOUNTED
                bar.refresh()
            self._ended.wait(_REDRAW_SECONDS)
        bar.close()


def grade_table(title: str, grade: Grade, student_view: bool) -> str:
    """The headline comes last, where it stays on the screen."""
    # `Progress` is needed before the grader's processes start, and must not wait for these.
    from autograder.model import presentation
    from autograder.model.text import printable

    shown = presentation.shown_rows(grade, student_view)
    lines, losses = [title], presentation.losses(grade, student_view)
    for loss in losses:
        first, text = loss.rows[0], loss.message
        if more := len(loss.rows) - 1:
            text += f"\nThis also fails {presentation.count(more, 'other check')}."
        text += f"\n{first.trace}" if first.grader_fault and not student_view else ""
        lead = "Fix first: " if loss is losses[0] and not first.grader_fault else ""
        costs = [f"-{loss.points:g}"] * bool(loss.points) + ["hidden"] * (not first.test.visible)
        heading = f"{lead}{first.test.name}" + (f"  ({', '.join(costs)})" if costs else "")
        lines += ["", heading, textwrap.indent(text, "    ")]
    board = [row for row in shown if row.test.leaderboard is not None]
    lines += ["", *(f"Leaderboard, {row.test.leaderboard}: {row.value}" for row in board)]
    lines += [f"{note}\n" for note in grade.notes]
    top = presentation.headline(grade, presentation.to_gradescope(grade), student_view)
    lines += [top.verdict, *top.remarks]
    if top.score:
        lines.append(
            f"{'Points for the chosen checks' if grade.is_partial else 'Score'}: {top.score}"
        )
    return printable("\n".join(lines))
