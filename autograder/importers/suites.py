"""Importing a unittest, pytest or gradescope-utils suite. See docs/importing.md."""

from __future__ import annotations

import glob
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from autograder.builder import proof, remote, routing, zips
from autograder.builder.course import Source
from autograder.grading import environment, pythons
from autograder.grading.grader import Grader
from autograder.grading.parents import Parents
from autograder.importers import drafts, originals, outlines, packages, suite_files, suite_layout
from autograder.importers.suite_files import Discovery, FileSet
from autograder.importers.suite_layout import SuiteLayout
from autograder.model.bundle import Bundle
from autograder.model.config import Config, Imported, Limits
from autograder.model.errors import UserError
from autograder.model.results import ISOLATED, Grade, GradedTest, Row
from autograder.model.text import Say
from autograder.model.versions import DEFAULT, Wanted

_WEIGHT_MARKS = (b"gradescope_utils", b"__weight__")
# Commands that only put files in place or start the tests, both of which gradepack does itself.
_ROUTINE = re.compile(
    r"(#|(cd|cp|mv|mkdir|echo|set|chmod|ls|if|then|else|fi|for|do|done|exit)\b"
    r"|\S*(python[\d.]*|pytest)\b|$)"
)


def adopt(course: Path, name: str, source: Path, solution: Path | None, say: Say) -> str:
    """Write the assignment and its solution, or else nothing. The text says what was decided."""
    drafts.check_place(course, name, source)
    files = originals.read(source)
    originals.refuse_other_kinds(source, files)
    if solution is None:
        raise UserError("a suite needs --solution DIR, a folder with a correct submission")
    python = pythons.choose(Wanted.parse(DEFAULT), say)[0].path
    suite, given = FileSet.parse(files, python), FileSet.parse(originals.read(solution), python)
    suite, found = suite_files.discover(suite, python)
    if not found.tests:
        raise UserError(f"{source} has no unittest or pytest tests, such as a test_*.py")
    layout = suite_layout.arrange(suite, given, found)
    if not layout.solution.files:
        raise UserError(
            f"the tests in {source} import or name none of the files in {solution}. "
            "Name the solution's files as a student would"
        )
    code = {f: layout.assignment.text(f) for f in layout.assignment.outlines.keys() - found.scripts}
    on_gradescope = remote.call(python, outlines.leading_to, "/autograder", code)
    config = _configure(name, suite, found, layout)
    warnings = _steps_not_run(suite.text("run_autograder"))
    parts = (
        (layout.assignment.files | layout.stubs.files, source),
        (layout.solution.files, solution),
    )
    with drafts.drafted(course, name, *parts, warnings) as place:
        draft = _SuiteDraft(place, config, say, layout, set(on_gradescope))
        draft.drop_unavailable_versions()
        draft.settle()
    is_plain = config.imported and config.imported.weight
    table = {
        "Supplied": config.supplied,
        "Requirements": [*draft.config.requirements, *config.system_packages],
        "Not copied": layout.left_out,
        "Tests": [draft.count()],
        "Weights": ["one point a test" if is_plain else "as the suite gives them"],
    }
    heading = f"Wrote assignment/{name} and solution/{name}."
    return "\n".join([draft.describe(heading, table), *warnings])


def _configure(name: str, suite: FileSet, found: Discovery, layout: SuiteLayout) -> Config:
    """The settings that can be read off the files. Trying the draft settles the rest."""
    kept = layout.assignment.files
    usual = sorted(filter(suite_files.has_usual_name, kept))
    has_weights = any(mark in kept[f] for f in layout.assignment.outlines for mark in _WEIGHT_MARKS)
    return Config(
        title=name,
        submit=sorted(layout.solution.files),
        starter=[*sorted(layout.stubs.files), *layout.supplied] if layout.stubs.files else [],
        supplied=layout.supplied,
        requirements=packages.of_suite(suite, [layout.assignment, layout.stubs, layout.solution]),
        system_packages=packages.of_the_system(suite),
        imported=Imported(
            weight=None if has_weights else 1,
            test_files=[] if found.tests == usual else list(map(glob.escape, found.tests)),
            import_path=found.import_path,
        ),
    )


def _steps_not_run(script: str) -> list[str]:
    """A warning, if the suite's `run_autograder` does more than copy files and run the tests."""
    steps = [line.strip() for line in script.splitlines() if not _ROUTINE.match(line.strip())]
    heading = "gradepack does not take these steps of run_autograder:"
    return [heading, *(f"  {step}" for step in steps)] if steps else []


class _SuiteDraft(drafts.Settling):
    """Settles what only running a suite shows: its skips, its limits, and who needs a worker."""

    def __init__(
        self, source: Source, config: Config, say: Say, layout: SuiteLayout, on_gradescope: set[str]
    ) -> None:
        """`on_gradescope` has the names in the suite's code that lead to a path in /autograder."""
        super().__init__(source, config, say)
        self._layout, self._on_gradescope = layout, on_gradescope
        self._surveyed_with: Limits | None = None

    def _attempt(self) -> str:
        # A test that runs into a limit shows nothing else, so new limits need a new survey.
        if self._surveyed_with != self.config.limits:
            self._say("Finding the tests that cannot be isolated...")
            self._to_worker(routing.survey(self._source, self._say).reasons)
            self._surveyed_with = self.config.limits
        self._change(in_worker=list(self._reasons))
        folder = zips.staged(self._source, self._say)
        bundle = Bundle(folder / "autograder")
        self.tests = bundle.tests
        # Only a worker has those paths. Elsewhere, a test might find nothing at one, and pass.
        absolute = [test.id for test in self.tests if self._uses_gradescopes_paths(test)]
        if self._to_worker(dict.fromkeys(absolute, "it uses a path in /autograder")):
            return ""
        with Parents(bundle, environment.provide(bundle, self._say)) as parents:
            grader = Grader(parents, trusted=True)
            solution = grader.grade(bundle.solution)
            if self._raise_limits(solution.rows):
                return ""
            if self._has_mended(solution):
                return ""
            self._check_references(bundle)
            self._leave_out([row.test for row in solution.rows if row.skipped])
            if self.config.starter:
                self._check_stubs(grader.grade(folder / "starter"))
        if idle := sorted(set(self._layout.tests) - {test.file for test in self.tests}):
            self.notes.append(f"No test is graded in {drafts.some(idle)}.")
        self._list_worker_tests()
        return proof.placement(bundle, self.tests)

    def _repair(self, failures: Sequence[Row]) -> bool:
        """A test may count on what earlier tests of its file left behind in the process."""
        failed = {row.test.file: row.test for row in failures}
        reasons = {
            test.id: f"{failed[test.file].id} fails unless its whole file shares a process"
            for test in self.tests
            if test.file in failed
        }
        return self._to_worker(reasons)

    def _has_mended(self, solution: Grade) -> bool:
        """Whether the solution failed, and the draft has changed. Raises if it cannot."""
        if solution.fault:
            raise UserError(f"the suite cannot be run: {solution.fault}")
        failures = [
            row for row in solution.rows if not (row.passed or row.skipped or row.fell_short)
        ]
        if failures and not self._mend(failures):
            first, more = failures[0], len(failures) - 1
            others = f" and {more} more" if more else ""
            lines = [f"the solution fails {first.test.id}{others}", first.trace, first.message]
            raise UserError("\n".join(filter(None, lines)))
        return bool(failures)

    def _uses_gradescopes_paths(self, test: GradedTest) -> bool:
        return not self._on_gradescope.isdisjoint(["conftest", Path(test.file).stem, *test.names])

    def _leave_out(self, skipped: Sequence[GradedTest]) -> None:
        """The stock runner leaves a skipped test out of the results, and so out of the total."""
        if not skipped:
            return
        self.tests = [test for test in self.tests if test not in skipped]
        if not self.tests:
            raise UserError("every test of the suite is skipped with this solution")
        ids = [test.id for test in skipped]
        self._change(imported=replace(self.config.imported or Imported(), leave_out=ids))
        self.notes.append(
            "These are skipped or expected to fail with the solution, so they are not graded:"
            + "".join(f"\n  {test_id}" for test_id in ids)
        )

    def _check_stubs(self, starter: Grade) -> None:
        """What earns points may be a part of a solution, and the build would refuse it."""
        if earner := next(filter(proof.earns, starter.scored), None):
            names = sorted(self._layout.stubs.files)
            for name in names:
                (self._source.assignment / name).unlink()
            self._change(starter=[])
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
        moved, file_of = self._worker_tests(), {test.function: test.file for test in self.tests}
        mixed = {file for name, file in file_of.items() if name not in moved}
        names = [name if file_of[name] in mixed else file_of[name] for name in moved]
        self._change(in_worker=list(dict.fromkeys(names)))
