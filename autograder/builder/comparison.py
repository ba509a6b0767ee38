"""The comparison with pytest, which backs up the tripwires. See docs/isolated.md.

The isolated tests and check cells are run again in workers, where each means what it means under
pytest or in Jupyter. A verdict may differ only by one of the rulings in `_is_ruled`.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import json
import shutil
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from autograder.builder.draft import write_manifest
from autograder.builder.examples import Sample
from autograder.builder.observing import why
from autograder.grading.grader import Grader
from autograder.grading.parents import Parents
from autograder.model.bundle import Bundle
from autograder.model.errors import UserError
from autograder.model.results import ISOLATED, Failure, GradedTest, Row
from autograder.model.storage import files_in
from autograder.sandbox import preload

OTHER_SEEDS = 24
_RESEED = "\nfrom autograder.worker.adapters import chance as _c; _c.install({0}); _c.start('{0}')"
# A test has no run in a worker if it uses a helper or a module that only the runner has, or if its
# id names a student's object.
_INCOMPARABLE = (Failure.NEEDS_ISOLATION, Failure.MISSING_MODULE, Failure.NOT_FOUND)


class Difference(NamedTuple):
    reason: str
    submission: Sample


def find(
    bundle: Bundle,
    python: Path,
    submissions: Sequence[Sample],
    known: Mapping[Path, Sequence[Row]],
) -> dict[str, Difference]:
    """The tests that differ, by the id that their cases share. The solution must come first.

    `known` has any isolated rows that the caller has. A test that those leave out is not compared.
    """
    if all(test.in_worker for test in bundle.tests):
        return {}
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:

        @functools.cache
        def grader(of: Bundle) -> Grader:
            return Grader(stack.enter_context(Parents(of, python)), trusted=True)

        direct = _for_workers(bundle, Path(scratch))
        comparison = _Comparison(bundle, lambda: grader(bundle), grader(direct))
        for each in submissions:
            comparison.add(each, known.get(each.folder))
        return comparison.found


def _for_workers(bundle: Bundle, root: Path) -> Bundle:
    """A throwaway copy in which every test can run in a worker. Nothing is secret there."""
    unneeded = shutil.ignore_patterns("__pycache__")
    for path in bundle.root.iterdir():
        if path.name not in ("autograder", ISOLATED, "views"):
            copy = (
                functools.partial(shutil.copytree, ignore=unneeded)
                if path.is_dir()
                else shutil.copy
            )
            copy(path, root / path.name)
    (root / "assignment/conftest.py").touch()
    names = {
        path.relative_to(root / "assignment").as_posix() for path in files_in(root / "assignment")
    }
    students = {
        name for name in names if name in bundle.config.submit or (bundle.supplied / name).exists()
    }
    origins = dict.fromkeys(
        names - students | {t.file for t in bundle.tests if not t.is_cell}, "assignment"
    )
    manifest = json.loads((root / "bundle.json").read_bytes())
    manifest["views"] = {ISOLATED: {}} | {
        test.placed_by(["*"]).view: origins for test in bundle.tests
    }
    manifest["preload"] = list(dict.fromkeys([*bundle.preload, preload.IN_WORKER]))
    write_manifest(root, manifest | {"files": {}, "preload_for_tests": []})
    return Bundle(root)


class _Comparison:
    def __init__(self, bundle: Bundle, isolated: Callable[[], Grader], direct: Grader) -> None:
        self._bundle, self._isolated, self._direct = bundle, isolated, direct
        self._tests = [test for test in bundle.tests if not test.in_worker]
        self.found: dict[str, Difference] = {}

    def add(self, submission: Sample, known: Sequence[Row] | None) -> None:
        upload, is_solution = submission.folder, submission.folder == self._bundle.solution
        rows = _rows(self._isolated, upload, self._tests) if known is None else known
        # The limit is the same both ways, so an expected timeout is not waited for a second time.
        ours = {
            row.test.id: row
            for row in rows
            if row.failure is not Failure.NOT_REACHED
            and (row.passed or row.time.share < 1 or not submission.says_it_fails(row.test))
        }
        tests = [test for test in self._tests if test.id in ours]
        for test, theirs in zip(tests, self._under_pytest(upload, tests), strict=True):
            row = ours[test.id]
            if is_solution and (theirs.failure in _INCOMPARABLE):
                self._tests.remove(test)
            elif _verdict(row) == _verdict(theirs) or test.function in self.found:
                continue
            elif (is_solution and not row.passed) or not self._is_ruled(submission, row, theirs):
                self._record(submission, row, theirs)

    def _under_pytest(self, upload: Path, tests: Sequence[GradedTest]) -> list[Row]:
        moved = [dataclasses.replace(test, in_worker=True, hide_errors="") for test in tests]
        return _rows(lambda: self._direct, upload, moved)

    def _is_ruled(self, submission: Sample, ours: Row, theirs: Row) -> bool:
        if ours.failure is Failure.REFUSED_OBJECT and submission.says_it_fails(ours.test):
            return True
        # A module that fails on import is still tested. A missing name costs only its own tests.
        if theirs.failure in (Failure.NOT_LOADED, Failure.NEEDS_ISOLATION):
            return submission.folder != self._bundle.solution
        # A test that runs alone meets no earlier test's state, and gets no follow-through credit.
        upload, alone = submission.folder, [ours.test]
        verdict = _verdict(self._under_pytest(upload, alone)[0])
        if verdict == _verdict(_rows(self._isolated, upload, alone)[0]):
            return True
        return self._changes_with_the_seed(upload, alone, verdict)

    def _changes_with_the_seed(
        self, upload: Path, tests: Sequence[GradedTest], verdict: tuple[float, bool]
    ) -> bool:
        """Isolated, the test and the student draw from two generators, but from one in pytest."""
        conftest = self._direct.bundle.as_written / "conftest.py"
        text = conftest.read_bytes()
        try:
            for seed in range(1, 0 if tests[0].is_cell else OTHER_SEEDS + 1):
                conftest.write_bytes(text + _RESEED.format(seed).encode())
                if _verdict(self._under_pytest(upload, tests)[0]) != verdict:
                    return True
            return False
        finally:
            conftest.write_bytes(text)

    def _record(self, submission: Sample, ours: Row, theirs: Row) -> None:
        test, where = ours.test, "in the notebook" if ours.test.is_cell else "under pytest"
        reason = f"{submission.name} {ours.told} isolated, but {theirs.told} {where}: "
        reason += why(min(ours, theirs, key=_verdict), Path("assignment", self._bundle.name))
        self.found[test.function] = Difference(reason, submission)


def _rows(grader: Callable[[], Grader], upload: Path, tests: Sequence[GradedTest]) -> list[Row]:
    if not tests:
        return []
    grade = grader().grade(upload, tests)
    if grade.fault:
        raise UserError(f"{grader().bundle.name}: grading failed: {grade.fault}")
    return grade.rows


def _verdict(row: Row) -> tuple[float, bool]:
    return row.score, row.passed
