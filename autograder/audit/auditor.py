"""One audit, from the solution's own grade to the findings."""

from __future__ import annotations

import functools
import math
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from autograder.audit import records, search, trials
from autograder.audit.changes import Change
from autograder.audit.journal import Journal
from autograder.audit.trials import Comparison, Trial
from autograder.audit.unfailed import Unfailed, wrong_examples
from autograder.builder import examples, staging
from autograder.builder.course import Source
from autograder.grading import environment, pool
from autograder.model.errors import UserError
from autograder.model.progress import Say, Show
from autograder.model.results import GradedTest, Row
from autograder.model.text import suggest

# Each batch of changes starts pytest's processes anew, and an interrupted audit resumes at the
# start of a batch.
COMPARED_AT_ONCE = 40
Item = TypeVar("Item")


@dataclass(frozen=True)
class Findings:
    changes: list[Change]
    # Each change that keeps full marks comes with any checks of no weight that it fails.
    survivors: list[tuple[Change, list[GradedTest]]]
    harmless: int
    never_failed: list[GradedTest]
    differences: dict[str, str]  # This says, by a test's id, why its verdict is not pytest's.
    listed_in_worker: list[str]
    notes: list[str]


@dataclass(frozen=True)
class Written:
    path: Path
    fails: dict[str, list[str]]  # This has the checks that each new example fails, by its name.


class Auditor:
    def __init__(self, source: Source, jobs: int | None, say: Say, progress: Show) -> None:
        self._source, self._jobs, self._progress = source, jobs or pool.cores(), progress
        self._harmless = records.load_harmless(source.solution)
        self._bundle = staging.staged_bundle(source, say)
        self._python = environment.provide(self._bundle, say)
        self._changes, self._unread = search.find(source, self._bundle)
        self._journal = Journal(self._bundle)

    def run(self) -> Findings:
        solution = self._grade_solution()
        scores = {row.test.id: row.score for row in solution}
        tried = [change for change in self._changes if change.id not in self._harmless]
        rows = self._grade_changes(tried, scores)
        passes = {row.test.id for row in solution if row.passed and row.test.leaderboard is None}
        survivors = [
            (change, [r.test for r in rows[change.id] if r.test.id in passes and not r.passed])
            for change in tried
            if all(row.score >= scores[row.test.id] for row in rows[change.id])
        ]
        return Findings(
            self._changes,
            survivors,
            len(self._changes) - len(tried),
            self._never_failed(solution, rows),
            self._compare(solution, [(change, rows[change.id]) for change in tried]),
            self._bundle.config.in_worker,
            [*self._unread, *self._stale_records(), *_broken_tests(rows)],
        )

    def record_as_harmless(self, ids: Sequence[str], reason: str) -> Path:
        return records.add_harmless(self._source.solution, self._named(ids), reason)

    def write_examples(self, ids: Sequence[str]) -> Written:
        """Each example says which checks it fails today, so that the build still holds."""
        chosen, solution = self._named(ids), self._source.solution
        records.check_new_examples(solution, chosen)
        self._grade_solution()
        whole = [Trial(change.id, change) for change in chosen]
        fails = {
            trial.key: [r.test.id for r in rows if r.test.leaderboard is None and not r.passed]
            for trial, rows in self._each(trials.grade, whole)
        }
        path = records.add_examples(solution, self._bundle.solution, chosen, fails)
        return Written(path, {records.example_name(each): fails[each.id] for each in chosen})

    def _named(self, ids: Sequence[str]) -> list[Change]:
        by_id = {change.id: change for change in self._changes}
        for name in ids:
            if name not in by_id:
                hint = suggest(name, by_id) or " Run the audit again for today's ids."
                raise UserError(f"{self._source.name} has no change {name}.{hint}")
        return [by_id[name] for name in dict.fromkeys(ids)]

    def _grade_solution(self) -> list[Row]:
        if rows := self._journal.rows("solution"):
            return rows
        ((_, rows),) = self._each(trials.grade, [Trial("solution", self._bundle.solution)])
        if failed := self._bundle.solutions_failures(rows):
            raise UserError(
                f"{self._source.solution} fails {failed[0].test.id} unchanged, so an audit would "
                f"mean nothing. For the reason, build {self._source.name}"
            )
        self._journal.add_rows("solution", rows)
        return self._journal.rows("solution")

    def _grade_changes(self, tried: list[Change], scores: dict[str, float]) -> dict[str, list[Row]]:
        """Each change's rows up to its first lost point, by its id."""
        left = [Trial(c.id, c, stop_below=scores) for c in tried if not self._journal.read(c.id)]
        for trial, rows in self._counted("Grading changes", trials.grade, left, len(tried)):
            self._journal.add_rows(trial.key, rows)
        return {change.id: self._journal.rows(change.id) for change in tried}

    def _never_failed(self, solution: list[Row], rows: dict[str, list[Row]]) -> list[GradedTest]:
        unfailed = Unfailed(solution, rows, self._journal)
        known = examples.load(self._source.solution)
        with tempfile.TemporaryDirectory() as scratch:
            candidates = wrong_examples(known, self._bundle, Path(scratch))
            candidates += unfailed.quickest_first(self._changes)
            show = functools.partial(self._progress, "Trying the checks that have not failed")
            for trial, found in self._each(trials.grade, unfailed.trials(candidates, show)):
                unfailed.add(trial, found)
        return unfailed.tests

    def _compare(
        self, solution: list[Row], tried: list[tuple[Change, list[Row]]]
    ) -> dict[str, str]:
        """Run the isolated tests that each change reached under pytest too."""
        if all(test.in_worker for test in self._bundle.tests):
            return {}
        left = [pair for pair in tried if self._journal.read(f"{pair[0].id}-compared") is None]
        size = min(math.ceil(len(left) / self._jobs), COMPARED_AT_ONCE) or 1
        batches = [
            Comparison(self._python, solution, left[start : start + size])
            for start in range(0, len(left), size)
        ]
        for batch, reasons in self._counted(
            "Comparing with pytest, in batches", trials.compare, batches
        ):
            for change, _ in batch.changes:
                self._journal.write(f"{change.id}-compared", reasons)
        found: dict[str, str] = {}
        for change, _ in tried:
            found = self._journal.read(f"{change.id}-compared") | found
        return found

    def _stale_records(self) -> Iterator[str]:
        if stale := sorted(self._harmless.keys() - {change.id for change in self._changes}):
            yield (
                f"{records.HARMLESS} lists changes to code that is no longer there. "
                f"You can delete them: {', '.join(stale)}."
            )

    def _counted(
        self, stage: str, work: Callable[..., Any], items: list[Item], total: int | None = None
    ) -> Iterator[tuple[Item, Any]]:
        """`_each`, with progress. `total` includes the items that an earlier audit has done."""
        total = len(items) if total is None else total
        self._progress(stage, total - len(items), total)
        for done, pair in enumerate(self._each(work, items), total - len(items) + 1):
            yield pair
            self._progress(stage, done, total)

    def _each(self, work: Callable[..., Any], items: Iterable[Item]) -> Iterator[tuple[Item, Any]]:
        # The code is the author's own, as it is in the build's proof.
        for item, result in pool.each(
            work, items, self._bundle, self._python, self._jobs, trusted=True
        ):
            if isinstance(result, Exception):
                raise UserError(
                    f"{self._source.name}: grading failed: {result}\n"
                    "Fix the cause, and run the same command to go on"
                )
            yield item, result


def _broken_tests(rows: dict[str, list[Row]]) -> list[str]:
    broken = {r.test.id: (key, r) for key, each in rows.items() for r in each if r.grader_fault}
    return [
        f"The test {name} itself breaks on change {key}, at {row.trace.strip()}"
        for name, (key, row) in broken.items()
    ]
