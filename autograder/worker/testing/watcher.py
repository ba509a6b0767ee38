"""Noticing whether a test calls student code at all. The build asks that of the starter."""

from __future__ import annotations

import sys
from collections.abc import Collection
from types import FrameType

from autograder.worker import modules

# Watching slows a test down, so it ends at the first such call, or after this many others.
MAX_EVENTS = 5000


class Watcher:
    def __init__(self, test_files: Collection[str]) -> None:
        self._not_students = {None, *test_files}
        self._events = 0
        self.saw_student_code = False

    def __enter__(self) -> None:
        self._events, self.saw_student_code = 0, False
        if sys.getprofile() is None:
            sys.setprofile(self._see)

    def __exit__(self, *_: object) -> None:
        if sys.getprofile() == self._see:
            sys.setprofile(None)

    def _see(self, frame: FrameType, event: str, _: object) -> None:
        self._events += 1
        if event == "call" and modules.own(frame.f_code.co_filename) not in self._not_students:
            self.saw_student_code = True
        if self.saw_student_code or self._events > MAX_EVENTS:
            sys.setprofile(None)
