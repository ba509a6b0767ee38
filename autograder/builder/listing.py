"""Finding a draft's tests by running pytest in its bundle, and the views that they need."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from autograder.builder import contents, in_worker, remote, slips, suite
from autograder.builder.course import Files, Source
from autograder.builder.gathering import Draft
from autograder.grading.grader import Grader
from autograder.grading.parents import Parents
from autograder.model.bundle import Bundle, Views
from autograder.model.errors import UserError
from autograder.model.progress import Say
from autograder.model.results import GradedTest


def list_all(draft: Draft, root: Path, python: Path) -> tuple[list[GradedTest], Views, Files]:
    """The check cells and the tests in files, with any views and pruned files of the latter."""
    cells = draft.cell_checks.tests
    if cells and not any(name.endswith(".py") and "test" in name for name in draft.assignment):
        in_worker.check_patterns(draft.source, draft.config, cells)
        return cells, {}, {}
    if not draft.config.in_worker:
        return [*cells, *_list_isolated(draft.source, Bundle(root), python)], {}, {}
    tests, views, pruned = _list_both_kinds(draft, root, python)
    return [*cells, *tests], views, pruned


def list_directly(draft: Draft, root: Path, python: Path) -> list[GradedTest]:
    """The tests as plain pytest finds them beside the solution, in a bundle from `lay_out`."""
    contents.write_manifest(root, contents.manifest_for_listing(draft) | {"direct": True})
    tests = _list_tests(draft.source, Bundle(root), python)
    contents.write_manifest(root, contents.manifest_for_listing(draft))
    in_worker.check_patterns(draft.source, draft.config, [*draft.cell_checks.tests, *tests])
    return slips.with_lines_left_out(Bundle(root), python, in_worker.choose(draft.config, tests))


def for_isolated_tests(
    draft: Draft, root: Path, python: Path, tests: Sequence[GradedTest], say: Say
) -> Bundle:
    """A bundle that can run the isolated ones among some tests, and nothing else."""
    contents.lay_out(draft, root, say)
    manifest = contents.manifest_for_listing(draft) | {"preload": draft.libraries.preload(python)}
    manifest["preload_for_tests"] = draft.libraries.preload_for_tests(python)
    views: Views = {}
    pruned: Files = {}
    if any(test.in_worker for test in tests):
        views, pruned = _make_views(draft, tests, python, runner_only=True)
    contents.write(root, pruned)
    contents.write_manifest(root, manifest | {"views": views})
    return Bundle(root)


def _list_both_kinds(
    draft: Draft, root: Path, python: Path
) -> tuple[list[GradedTest], Views, Files]:
    """The tests, their views, and the pruned files that this has added to the bundle."""
    source, manifest = draft.source, contents.manifest_for_listing(draft)
    direct = list_directly(draft, root, python)
    views, pruned = _make_views(draft, direct, python)
    contents.write(root, pruned)
    contents.write_manifest(root, manifest | {"views": views})
    any_isolated = not all(test.in_worker for test in direct)
    isolated = _list_isolated(source, Bundle(root), python) if any_isolated else []
    contents.write_manifest(root, manifest)  # Documents are made from the files as written.
    return in_worker.merge(direct, isolated), views, pruned


def _make_views(
    draft: Draft, tests: Sequence[GradedTest], python: Path, runner_only: bool = False
) -> tuple[Views, Files]:
    students_have = [*draft.config.submit, *draft.supplied]
    return in_worker.make_views(
        draft.source, draft.assignment, students_have, tests, python, runner_only
    )


def _list_isolated(source: Source, bundle: Bundle, python: Path) -> list[GradedTest]:
    listed = bundle.config.in_worker
    remote.call(python, suite.check, bundle.assignment, source.assignment, bundle.modules, listed)
    return _list_tests(source, bundle, python)


def _list_tests(source: Source, bundle: Bundle, python: Path) -> list[GradedTest]:
    """The tests that a runner finds, each with its final visibility."""
    visibility = remote.call(python, suite.default_visibility, source.assignment)
    with Parents(bundle, python) as parents:
        try:
            tests = Grader(parents, trusted=True).list_tests()
        except UserError as error:
            raise UserError(f"{source.assignment}: {error}") from None
    if imported := bundle.config.imported:
        tests = [test for test in tests if not any(map(test.matches, imported.leave_out))]
    if not (tests or bundle.cell_checks):
        raise UserError(
            f"{source.assignment} has no tests; they go in files named test*.py, "
            "or in a notebook's CHECK cells"
        )
    # A suite's default hides rows of the results, and a leaderboard's test has no row.
    usual = {True: visibility, False: "visible"}
    return [
        dataclasses.replace(test, visibility=test.visibility or usual[test.leaderboard is None])
        for test in tests
    ]
