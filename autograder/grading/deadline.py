"""The limit on a whole submission, kept from outside the runner so that it holds in any case."""

from __future__ import annotations

import math
import os
import time

from autograder.sandbox import processes


class Deadline:
    """It counts the processor time of the tests and of student code, and the time when all sleep.

    So it does not depend on how busy the machine is. Gradescope's own timeout does, and where that
    applies, `wall_seconds` ends the grading before it.
    """

    def __init__(self, seconds: float, parents: list[int], wall_seconds: float | None) -> None:
        """`parents` lead the sessions that the runners and the workers are in."""
        self.seconds, self._parents = seconds, parents
        self._last_look = time.monotonic()
        self._wall_end = self._last_look + (math.inf if wall_seconds is None else wall_seconds)
        self._processor = processes.ProcessorTime(parents)
        self._sleeping_share = processes.system.sleep_gauge()
        self._asleep = self._refunded = 0.0

    @property
    def left(self) -> float:
        return self.seconds + self._refunded - self._processor.seconds - self._asleep

    @property
    def wall_left(self) -> float | None:
        return None if self._wall_end == math.inf else self._wall_end - time.monotonic()

    def refund(self, seconds: float) -> None:
        self._refunded += seconds

    def has_passed(self) -> bool:
        """Call this a few times a second."""
        gap, self._last_look = time.monotonic() - self._last_look, time.monotonic()
        sessions = processes.by_leader(os.getsid)
        everyone = [pid for parent in self._parents for pid in sessions.get(parent, [])]
        self._asleep += self._sleeping_share(everyone) * min(gap, 1)
        self._processor.update(pid for pid in everyone if pid not in self._parents)
        return self.left <= 0 or self._last_look >= self._wall_end
