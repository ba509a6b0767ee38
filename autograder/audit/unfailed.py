"""Finding the checks that nothing fails.

A grading that stops at its first lost point says nothing about the checks after it. So each check
that has not failed is then given the wrong examples and the changes, until one of them fails it.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from autograder.audit.changes import Change
from autograder.audit.journal import Journal
from autograder.audit.trials import Trial
from autograder.builder import examples
from autograder.model.bundle import Bundle
from autograder.model.results import GradedTest, Row


@dataclass(frozen=True)
class Candidate:
    key: str
    upload: Change | Path
    fails: Sequence[str] = ("*",)  # It is tried only on the tests that match one of these.


def wrong_examples(
    known: Mapping[str, examples.Example], bundle: Bundle, scratch: Path
) -> list[Candidate]:
    wrong = {name: example for name, example in known.items() if example.fails}
    return [
        Candidate(hashlib.sha256(ascii(wrong[m.name]).encode()).hexdigest(), m.folder, m.fails)
        for m in examples.submissions(wrong, bundle, bundle.starter, scratch)
        if m.name in wrong
    ]


class Unfailed:
    def __init__(
        self, solution: Sequence[Row], reached: Mapping[str, list[Row]], journal: Journal
    ) -> None:
        """`reached` has each change's rows up to its first lost point, by its id."""
        self._reached, self._journal = reached, journal
        # This holds the solution's row for each check that has not failed yet.
        self._left = {row.test.id: row for row in solution if row.test.leaderboard is None}
        self._learn(row for rows in reached.values() for row in rows)

    @property
    def tests(self) -> list[GradedTest]:
        return [row.test for row in self._left.values()]

    def quickest_first(self, changes: Sequence[Change]) -> list[Candidate]:
        """A change that hangs could use up the time limit of every check, so those come last."""
        hung = {key for key, rows in self._reached.items() if any(row.usage >= 1 for row in rows)}
        return [Candidate(each.id, each) for each in sorted(changes, key=lambda c: c.id in hung)]

    def trials(
        self, candidates: Sequence[Candidate], progress: Callable[[int, int], None]
    ) -> Iterator[Trial]:
        """Each trial is made only when it is wanted, and has the checks that are left by then."""
        if not self._left:
            return
        for done, each in enumerate(candidates):
            progress(done, len(candidates))
            key = f"{each.key}-later"
            known = [*self._reached.get(each.key, []), *self._journal.rows(key)]
            self._learn(known)
            tried = {row.test.id for row in known}
            tests = [t for t in self.tests if t.id not in tried and any(map(t.matches, each.fails))]
            if tests:
                yield Trial(key, each.upload, tests)
        progress(len(candidates), len(candidates))

    def add(self, trial: Trial, rows: list[Row]) -> None:
        self._journal.add_rows(trial.key, rows)
        self._learn(rows)

    def _learn(self, rows: Iterable[Row]) -> None:
        for row in rows:
            usual = self._left.get(row.test.id)
            if usual and (row.score, row.passed) < (usual.score, usual.passed):
                del self._left[row.test.id]
