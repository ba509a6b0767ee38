"""Settling what only running a suite can show: its skips, its time, and who needs a worker."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from autograder.builder import comparison, in_worker, proof, remote, staging
from autograder.builder.course import Source
from autograder.grading import environment
from autograder.grading.grader import Grader
from autograder.grading.parents import Parents
from autograder.importers import absolute_paths
from autograder.importers.drafts import Settling
from autograder.importers.layout import Layout
from autograder.model.bundle import Bundle
from autograder.model.config import Config, Imported
from autograder.model.errors import UserError
from autograder.model.progress import Say
from autograder.model.results import ISOLATED, Grade, GradedTest, Row

# A solution that is still too slow after this many longer limits is taken to hang.
_RAISES = 2


class Trial(Settling):
    def __init__(self, source: Source, config: Config, layout: Layout, say: Say) -> None:
        super().__init__(source, config, say)
        self._layout = layout
        self.tests: list[GradedTest] = []

    def run(self) -> None:
        """Raises UserError if no settings make the suite work."""
        self._settle_versions()
        self._say("Finding the tests that cannot be isolated...")
        self._to_worker(comparison.needing_worker(self._source, self._say))
        solution, starter = self._grade()
        if self._move_absolute_paths():
            solution, starter = self._grade()
        for _ in range(_RAISES):
            if self._raise_time_limits(max(row.usage for row in solution.rows)):
                self._to_worker(comparison.needing_worker(self._source, self._say))
                solution, starter = self._grade()
        if self._join_files(_failures(solution)):
            solution, starter = self._grade()
        _check_solution(solution)
        self._check_references(staging.staged_bundle(self._source, self._say))
        self._leave_out([row.test for row in solution.rows if row.skipped])
        self._check_stubs(starter)
        self._list_worker_tests()

    def _grade(self) -> tuple[Grade, Grade | None]:
        """The grades of the solution and, if there are stubs, of the starter."""
        folder = self._stage()
        bundle = Bundle(folder / "autograder")
        self.tests = bundle.tests
        with Parents(bundle, self._python()) as parents:
            grader = Grader(parents, trusted=True)
            solution = grader.grade(bundle.solution)
            return solution, grader.grade(folder / "starter") if self.config.starter else None

    def _stage(self) -> Path:
        """The build can refuse a line that no test reaches, or a file that it cannot split."""
        while True:
            try:
                return staging.staged(self._source, self._say)
            except UserError as error:
                problem, advised = in_worker.split_advice(str(error))
                files = [name.partition("::")[0] for name in self.reasons]
                reason = problem.replace(f"{self._source.assignment}/", "")
                if not self._to_worker(dict.fromkeys(advised or files, reason)):
                    raise

    def _python(self) -> Path:
        return environment.provide(staging.staged_bundle(self._source, self._say), self._say)

    def _to_worker(self, reasons: dict[str, str]) -> bool:
        """List these tests under `in_worker`, and say whether any of them is new there."""
        before = len(self.reasons)
        for test_id, reason in reasons.items():
            self.reasons.setdefault(GradedTest(test_id, test_id).function, reason)
        self._change(replace(self.config, in_worker=list(self.reasons)))
        return len(self.reasons) > before

    def _move_absolute_paths(self) -> bool:
        suite = self._layout.assignment
        texts = {name: suite.text(name) for name in suite.outlines}
        if not any(absolute_paths.FOLDER in text for text in texts.values()):
            return False
        ids = [test.id for test in self.tests]
        found = remote.call(self._python(), absolute_paths.tests_using, texts, ids)
        return self._to_worker(dict.fromkeys(found, "it uses a path in /autograder"))

    def _join_files(self, failures: Sequence[Row]) -> bool:
        """A test may count on what earlier tests of its file left behind in the process."""
        failed = {row.test.file: row.test for row in failures}
        reasons = {
            test.id: f"{failed[test.file].id} fails unless its whole file shares a process"
            for test in self.tests
            if test.file in failed
        }
        return self._to_worker(reasons)

    def _leave_out(self, skipped: Sequence[GradedTest]) -> None:
        """The stock runner leaves a skipped test out of the results, and so out of the total."""
        if not skipped:
            return
        self.tests = [test for test in self.tests if test not in skipped]
        if not self.tests:
            raise UserError("every test of the suite is skipped with this solution")
        ids = [test.id for test in skipped]
        imported = replace(self.config.imported or Imported(), leave_out=ids)
        self._change(replace(self.config, imported=imported))
        self.notes.append(
            "These are skipped or expected to fail with the solution, so they are not graded:"
            + "".join(f"\n  {test_id}" for test_id in ids)
        )

    def _check_stubs(self, starter: Grade | None) -> None:
        """What earns points may be a part of a solution, and the build would refuse it."""
        if starter and (earner := next((r for r in starter.scored if proof.earns(r)), None)):
            names = sorted(self._layout.stubs.files)
            for name in names:
                (self._source.assignment / name).unlink()
            self._change(replace(self.config, starter=[]))
            self.notes.append(
                f"The suite's own {', '.join(names)} is not handed out as the starter, because it "
                f"earns points for {earner.test.id}."
            )

    def _check_references(self, bundle: Bundle) -> None:
        for view, files in bundle.views.items():
            if view != ISOLATED and (held := files.keys() & self._layout.references):
                raise UserError(
                    f"the {view} have to run beside the student's code, and they use {min(held)}, "
                    "which looks like a solution. Student code could read it there. Give those "
                    "tests their expected values in its place"
                )

    def _list_worker_tests(self) -> None:
        """A file stands for its tests if all of them need a worker."""
        graded = {test.function: test.file for test in self.tests}
        self.reasons = {
            test.function: self.reasons[pattern]
            for test in self.tests
            if (pattern := next(filter(test.matches, self.reasons), None))
        }
        mixed = {file for name, file in graded.items() if name not in self.reasons}
        names = [name if graded[name] in mixed else graded[name] for name in self.reasons]
        self._change(replace(self.config, in_worker=list(dict.fromkeys(names))))


def _failures(solution: Grade) -> list[Row]:
    return [row for row in solution.rows if not (row.passed or row.skipped or row.fell_short)]


def _check_solution(solution: Grade) -> None:
    if solution.fault:
        raise UserError(f"the suite cannot be run: {solution.fault}")
    if failures := _failures(solution):
        first, more = failures[0], len(failures) - 1
        others = f" and {more} more" if more else ""
        lines = [f"the solution fails {first.test.id}{others}", first.trace, first.message]
        raise UserError("\n".join(filter(None, lines)))
