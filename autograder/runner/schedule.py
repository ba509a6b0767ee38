"""The order of the tests, which keeps a submission that hangs everywhere inside the deadline.

Tests run in their own order, each with its full time. Only when timeouts have taken much of the
time, and the rest could not all time out too, does each remaining test get a short trial first.
One that outlasts its trial is not failed: it runs again after the others, with more time.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence

from autograder.model.results import GradedTest, Row
from autograder.proxy.budget import Budget

FIRST_TRIAL_SECONDS = 1.0
GROWTH = 3  # Each round's trials are this many times as long as the last round's.
OUT_OF_TIME = (
    "Not finished: this check is slow, and checks that timed out have used up the overall deadline."
)
# This runs a test before another, for at most so many seconds. It gives None if that was too few.
RunTest = Callable[[GradedTest, GradedTest | None, float], Row | None]


class Schedule:
    def __init__(self, budget: Budget, limits: Mapping[str, float], run: RunTest) -> None:
        """`limits` has each test's seconds, by its id."""
        self._budget, self._limits, self._run = budget, limits, run

    def rows(self, tests: Sequence[GradedTest], later: Sequence[GradedTest]) -> Iterator[Row]:
        """Finish a group of tests, and leave time for those that must come later."""
        reserve = min(self._worst_case(later), self._budget.left() / 3)
        for round_number in itertools.count():
            postponed: list[GradedTest] = []
            for index, test in enumerate(tests):
                others = [*tests[index + 1 :], *postponed, *later]
                trial = self._trial(test, others, round_number)
                if round_number and min(trial, self._limits[test.id]) > self._spare(reserve):
                    yield Row(test, message=OUT_OF_TIME, cause=OUT_OF_TIME)
                elif row := self._run(test, next(iter(others), None), trial):
                    yield row
                else:
                    postponed.append(test)
            if not (tests := postponed):
                return

    def _trial(self, test: GradedTest, others: Sequence[GradedTest], round_number: int) -> float:
        """How long the test may run this time, if that is less than its own limit."""
        lost = self._budget.lost_to_timeouts()
        left = self._budget.left() if lost else math.inf
        if lost < left / 3 or self._worst_case([test, *others]) < left:
            return math.inf
        seconds = FIRST_TRIAL_SECONDS * GROWTH**round_number
        if not round_number:  # Every test gets its first trial within half of the time.
            seconds = min(seconds, max(left / 2 / (len(others) + 1), 0.1))
        return seconds if seconds < self._limits[test.id] else math.inf

    def _worst_case(self, tests: Sequence[GradedTest]) -> float:
        return sum(self._limits[test.id] for test in tests)

    def _spare(self, reserve: float) -> float:
        return self._budget.left() - reserve
