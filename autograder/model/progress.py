"""The functions through which slow work tells the command line what it is doing."""

from __future__ import annotations

from collections.abc import Callable

Say = Callable[[str], None]  # This is given a line for the user to read.
# This is told a stage's name, how many of its steps are done, and how many there are, or else 0.
Show = Callable[[str, int, int], None]


def unseen(stage: str, done: int, total: int) -> None:
    """A `Show` for work that is only a part of something else."""
