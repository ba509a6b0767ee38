"""Where isolated verdicts differ from pytest's, other than by a ruling in docs/isolated.md."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from autograder.builder import remote, twin
from autograder.builder.examples import Submission
from autograder.builder.notebooks import both_ways
from autograder.builder.pruning import footprints
from autograder.builder.twin import Twin
from autograder.grading.grader import Grader
from autograder.grading.parents import Parents
from autograder.model import left_out
from autograder.model.bundle import Bundle
from autograder.model.cache import files_in
from autograder.model.results import Grade, GradedTest, Row
from autograder.model.text import decode
from autograder.proxy.hosting import NOT_FOUND

OTHER_SEEDS = 24
_CHANCE = re.compile(r"rand|shuffle|\.sample\(|\.rvs\(|uuid|secrets|hypothesis")


def find(
    bundle: Bundle,
    python: Path,
    tests: Sequence[GradedTest],
    submissions: Sequence[Submission],
    grades: Mapping[Path, Grade],
    grader: Grader | None = None,
) -> dict[str, str]:
    """A reason for each test that differs, by its id.

    The solution must come first. `grades` has any isolated grades that are known already, and
    `grader` is one for the bundle, if the caller has started one. A known grade may lack the rows
    of later tests, which are then not compared.
    """
    of_cells = both_ways.find(bundle, python, tests, submissions, grades)
    with contextlib.ExitStack() as stack:

        @functools.cache
        def isolated() -> Grader:
            return grader or Grader(stack.enter_context(Parents(bundle, python)), trusted=True)

        if not (pytest := stack.enter_context(twin.start(bundle, python, tests))):
            return of_cells
        comparison = _Comparison(bundle, pytest, isolated)
        keys = remote.call(python, footprints.of, [s.folder for s in submissions], pytest.code)
        for each, key in zip(submissions, keys, strict=True):
            known = grades.get(each.folder)
            rows = known.rows if known else twin.rows_of(isolated(), each.folder, pytest.tests)
            comparison.add(each, rows, key)
        return of_cells | comparison.reasons


class _Comparison:
    def __init__(self, bundle: Bundle, pytest: Twin, isolated: Callable[[], Grader]) -> None:
        self._bundle, self._pytest, self._isolated = bundle, pytest, isolated
        self._tests = list(pytest.tests)
        self._imports_cleanly = functools.cache(pytest.imports_cleanly)
        self._compared: set[object] = set()
        self.reasons: dict[str, str] = {}

    def add(self, submission: Submission, rows: Sequence[Row], footprint: str) -> None:
        # Most examples change only code that these tests never reach, and so repeat an earlier one.
        case = (footprint, *(_verdict(row) for row in rows if row.test in self._tests))
        if case in self._compared:
            return
        self._compared.add(case)
        is_solution = submission.folder == self._bundle.solution
        for ours, theirs in self._pairs(submission, rows):
            if is_solution and ours.passed and (reason := twin.relies_on_an_operator(ours)):
                self._move_every_case(ours.test, reason)
            if ours.test.id in self.reasons or _verdict(ours) == _verdict(theirs):
                continue
            if not self._is_allowed(submission, ours, theirs):
                self._record(submission, ours, theirs)

    def _pairs(self, submission: Submission, rows: Sequence[Row]) -> Iterator[tuple[Row, Row]]:
        """Each test's isolated row, with its row under pytest."""
        ours = {row.test.id: row for row in rows}
        # The limit is the same both ways, so it is not waited for a second time.
        reached = [test for test in self._tests if test.id in ours]
        tests = [t for t in reached if not _ran_out_of_time(submission, ours[t.id])]
        for test, theirs in zip(tests, self._pytest.grade(submission.folder, tests), strict=True):
            if submission.folder == self._bundle.solution and NOT_FOUND in theirs.message:
                self._tests.remove(test)  # pytest names a case after a student's object.
            else:
                yield ours[test.id], theirs

    def _is_allowed(self, submission: Submission, ours: Row, theirs: Row) -> bool:
        if _verdict(ours) > _verdict(theirs):
            ruled = self._is_ruling(submission.folder, ours, theirs)
        else:
            ruled = twin.refuses_its_object(submission, ours)
        is_solution = submission.folder == self._bundle.solution
        must_be_fixed = is_solution and not ours.passed
        if ruled or must_be_fixed or theirs.unloaded:
            return ruled
        return self._is_chance(submission.folder, ours)

    def _is_ruling(self, upload: Path, ours: Row, theirs: Row) -> bool:
        """Whether the difference goes away once a ruling applies both ways, or to neither."""
        if left_out.has_place(ours.test.left_out, theirs.trace):
            return True  # Under pytest, it failed while making what only hidden tests use.
        if theirs.unloaded and not self._imports_cleanly(upload):
            return True  # A module that fails on import is still tested.
        alone = _verdict(self._pytest.grade_alone(upload, ours.test))
        if alone >= _verdict(ours):
            return True  # The cause was an earlier test, or a name that this test does not use.
        if not self._bundle.config.follow_through:
            return False
        # A test that runs alone follows no failed helper, so it gets no stand-in.
        return alone == _verdict(twin.rows_of(self._isolated(), upload, [ours.test])[0])

    def _is_chance(self, upload: Path, ours: Row) -> bool:
        """Whether pytest's own verdict changes with the seed.

        Isolated, the test and the student draw from two generators, and under pytest from one.
        """
        # The starter comes as a zip, and whatever code it has is the solution's too.
        files = files_in(upload if upload.is_dir() else self._bundle.solution)
        files += files_in(self._bundle.supplied)
        code = [decode(path.read_bytes()) for path in files if path.suffix == ".py"]
        if not any(map(_CHANCE.search, [*code, *self._pytest.code])):
            return False
        first = _verdict(self._pytest.grade_alone(upload, ours.test))
        others = (self._pytest.grade_alone(upload, ours.test, n + 1) for n in range(OTHER_SEEDS))
        return any(_verdict(row) != first for row in others)

    def _move_every_case(self, test: GradedTest, reason: str) -> None:
        self.reasons |= {each.id: reason for each in self._tests if each.function == test.function}

    def _record(self, submission: Submission, ours: Row, theirs: Row) -> None:
        test = ours.test
        reason = f"{submission.name} {_told(ours)} isolated, but {_told(theirs)} under pytest"
        reason += f": {twin.why(min(ours, theirs, key=_verdict))}"
        if submission.folder == self._bundle.solution and not theirs.passed:
            reason += ". The test or the solution has to change too"
        self._move_every_case(test, reason)
        if theirs.passed and not self._pytest.grade_alone(submission.folder, test).passed:
            for each in self._tests[: self._tests.index(test)]:
                if each.file == test.file:
                    self.reasons.setdefault(each.id, f"{test.id} relies on the tests before it")


def _verdict(row: Row) -> tuple[float, bool]:
    return row.score, row.passed


def _ran_out_of_time(submission: Submission, row: Row) -> bool:
    return row.usage >= 1 and not row.passed and submission.says_it_fails(row.test)


def _told(row: Row) -> str:
    return "passes" if row.passed else f"earns {row.score:g}" if row.score else "fails"
