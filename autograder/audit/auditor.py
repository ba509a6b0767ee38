"""One audit, from the solution's own grade to the findings."""

from __future__ import annotations

import functools
import hashlib
import json
import math
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from autograder.audit import mutation, records, trials
from autograder.audit.trials import Mutant, Trial
from autograder.builder import examples, zips
from autograder.builder.course import Source
from autograder.grading import environment, pool
from autograder.model import storage
from autograder.model.bundle import Bundle
from autograder.model.errors import UserError
from autograder.model.results import GradedTest, Row
from autograder.model.storage import write_json
from autograder.model.text import Say, Show, suggest

# Each batch of mutants starts pytest's processes anew, and an interrupted audit resumes at the
# start of a batch.
COMPARED_AT_ONCE = 40
_MESSAGE_SIZE = 2000
Item = TypeVar("Item")


@dataclass(frozen=True)
class Findings:
    mutants: list[Mutant]
    # Each mutant that keeps full marks comes with any checks of no weight that it fails.
    survivors: list[tuple[Mutant, list[GradedTest]]]
    harmless: int
    never_failed: list[GradedTest]
    differences: dict[str, str]  # Why a test's verdict is not pytest's, by its id.
    differing: list[Mutant]  # The mutants that showed those differences.
    listed_in_worker: list[str]
    notes: list[str]


@dataclass(frozen=True)
class Written:
    path: Path
    fails: dict[str, list[str]]  # The checks that each new example fails, by its name.


class Journal:
    """What an audit has found so far, kept in the user's cache so that it can resume.

    A grade depends only on the zip and the submission, so each zip has a journal of its own.
    """

    def __init__(self, bundle: Bundle) -> None:
        key = hashlib.sha256(f"audit {bundle.fingerprint}".encode()).hexdigest()
        self._folder = storage.cached(key, lambda folder: None)
        self._tests = {test.id: test for test in bundle.tests}

    def read(self, key: str) -> Any:
        """None if there is no such entry. One that a crash has damaged is as good as none."""
        try:
            return json.loads((self._folder / f"{key}.json").read_bytes())
        except (FileNotFoundError, ValueError):
            return None

    def write(self, key: str, value: object) -> None:
        write_json(self._folder / f"{key}.json", value)

    def rows(self, key: str) -> list[Row]:
        return [Row(**row | {"test": self._tests[row["test"]]}) for row in self.read(key) or []]

    def add_rows(self, key: str, rows: list[Row]) -> None:
        brief = [replace(r, image="", message=r.message[:_MESSAGE_SIZE]) for r in rows]
        self.write(key, [vars(row) | {"test": row.test.id} for row in [*self.rows(key), *brief]])


class Auditor:
    def __init__(self, source: Source, jobs: int | None, say: Say, progress: Show) -> None:
        self._source, self._jobs, self._progress = source, jobs or pool.cores(), progress
        self._harmless = records.load_harmless(source.solution)
        self._bundle = zips.staged_bundle(source, say)
        self._python = environment.provide(self._bundle, say)
        self._mutants, self._unread = mutation.find(source, self._bundle)
        self._journal = Journal(self._bundle)

    def run(self) -> Findings:
        solution = self._grade_solution()
        scores = {row.test.id: row.score for row in solution}
        tried = [mutant for mutant in self._mutants if mutant.id not in self._harmless]
        rows = self._grade_mutants(tried, scores)
        passes = {row.test.id for row in solution if row.passed and row.test.leaderboard is None}
        survivors = [
            (mutant, [r.test for r in rows[mutant.id] if r.test.id in passes and not r.passed])
            for mutant in tried
            if all(row.score >= scores[row.test.id] for row in rows[mutant.id])
        ]
        never_failed = self._never_failed(solution, rows)
        differences = self._compare(solution, [(mutant, rows[mutant.id]) for mutant in tried])
        return Findings(
            self._mutants,
            survivors,
            len(self._mutants) - len(tried),
            never_failed,
            {test: reason for test, (reason, _) in differences.items()},
            [each for each in tried if each.id in {id for _, id in differences.values()}],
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
        whole = [Trial(mutant.id, mutant) for mutant in chosen]
        fails = {
            trial.key: [r.test.id for r in rows if r.test.leaderboard is None and not r.passed]
            for trial, rows in self._each(trials.grade, whole)
        }
        path = records.add_examples(solution, self._bundle.solution, chosen, fails)
        return Written(path, {records.example_name(each): fails[each.id] for each in chosen})

    def _named(self, ids: Sequence[str]) -> list[Mutant]:
        by_id = {mutant.id: mutant for mutant in self._mutants}
        for name in ids:
            if name not in by_id:
                hint = suggest(name, by_id) or " Run the audit again for today's ids."
                raise UserError(f"{self._source.name} has no mutant {name}.{hint}")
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

    def _grade_mutants(self, tried: list[Mutant], scores: dict[str, float]) -> dict[str, list[Row]]:
        """Each mutant's rows up to its first lost point, by its id."""
        left = [Trial(m.id, m, stop_below=scores) for m in tried if not self._journal.read(m.id)]
        for trial, rows in self._counted("Grading mutants", trials.grade, left, len(tried)):
            self._journal.add_rows(trial.key, rows)
        return {mutant.id: self._journal.rows(mutant.id) for mutant in tried}

    def _never_failed(self, solution: list[Row], reached: dict[str, list[Row]]) -> list[GradedTest]:
        """A grading that stops at its first lost point says nothing of the checks after it.

        So each check that has not failed gets the wrong examples and the mutants, until it fails.
        """
        left = {row.test.id: row for row in solution if row.test.leaderboard is None}

        def strike_out(rows: Iterable[Row]) -> None:
            for row in rows:
                usual = left.get(row.test.id)
                if usual and (row.score, row.passed) < (usual.score, usual.passed):
                    del left[row.test.id]

        def untried(whole: list[Trial]) -> Iterator[Trial]:
            """Each trial is made only when it is wanted, with the checks that are left by then."""
            show = functools.partial(self._progress, "Trying the checks that have not failed")
            for done, trial in enumerate(whole):
                show(done, len(whole))
                key = f"{trial.key}-later"
                strike_out(known := [*reached.get(trial.key, []), *self._journal.rows(key)])
                ids = left.keys() - {row.test.id for row in known}
                if tests := [test for test in trial.tests or () if test.id in ids]:
                    yield Trial(key, trial.upload, tests)
            show(len(whole), len(whole))

        strike_out(row for rows in reached.values() for row in rows)
        # A mutant that hangs could use up the time limit of every check, so those come last.
        hung = {key for key, rows in reached.items() if any(row.time.share >= 1 for row in rows)}
        with tempfile.TemporaryDirectory() as scratch:
            whole = [Trial(mutant.id, mutant, self._bundle.tests) for mutant in self._mutants]
            whole = [
                *self._wrong_examples(Path(scratch)),
                *sorted(whole, key=lambda t: t.key in hung),
            ]
            for trial, rows in self._each(trials.grade, untried(whole) if left else []):
                self._journal.add_rows(trial.key, rows)
                strike_out(rows)
        return [row.test for row in left.values()]

    def _wrong_examples(self, scratch: Path) -> Iterator[Trial]:
        """Each wrong example, with the checks that it says it fails."""
        wrong = {n: each for n, each in examples.load(self._source.solution).items() if each.fails}
        for made in examples.submissions(wrong, self._bundle, self._bundle.starter, scratch):
            if example := wrong.get(made.name):
                tests = [t for t in self._bundle.tests if any(map(t.matches, example.fails))]
                yield Trial(hashlib.sha256(ascii(example).encode()).hexdigest(), made.folder, tests)

    def _compare(
        self, solution: list[Row], tried: list[tuple[Mutant, list[Row]]]
    ) -> dict[str, tuple[str, str]]:
        """Run the isolated tests that each mutant reached under pytest too."""
        if all(test.in_worker for test in self._bundle.tests):
            return {}
        left = [pair for pair in tried if self._journal.read(f"{pair[0].id}-compared") is None]
        size = min(math.ceil(len(left) / self._jobs), COMPARED_AT_ONCE) or 1
        batches = [left[start : start + size] for start in range(0, len(left), size)]
        compare = functools.partial(trials.compare, self._python, solution)
        for batch, reasons in self._counted("Comparing with pytest, in batches", compare, batches):
            for mutant, _ in batch:
                self._journal.write(f"{mutant.id}-compared", reasons)
        found: dict[str, tuple[str, str]] = {}
        for mutant, _ in tried:
            found = self._journal.read(f"{mutant.id}-compared") | found
        return found

    def _stale_records(self) -> Iterator[str]:
        if stale := sorted(self._harmless.keys() - {mutant.id for mutant in self._mutants}):
            yield (
                f"{records.HARMLESS} lists mutants of code that is no longer there. "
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
        f"The test {name} itself breaks on mutant {key}, at {row.trace.strip()}"
        for name, (key, row) in broken.items()
    ]
