"""Finding an assignment's tests, and watching them run on the solution.

The zip records what is seen: the operators that each test uses, the files that each worker opens,
the tests that build on each other, and the values of a master notebook.
"""

from __future__ import annotations

import ast
import dataclasses
import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from autograder.builder import ordering, points, remote
from autograder.builder.course import Files
from autograder.builder.draft import Draft, basic_manifest, write, write_manifest
from autograder.builder.views import cutting
from autograder.grading.grader import Grader
from autograder.grading.parents import Parents
from autograder.model.bundle import Bundle, Views
from autograder.model.errors import UserError
from autograder.model.results import ISOLATED, Failure, Grade, GradedTest, Row
from autograder.model.text import decode, suggest
from autograder.proxy.notebooks.recorded import EXHIBIT
from autograder.proxy.runs import MADE
from autograder.sandbox import preload


@dataclasses.dataclass
class Observed:
    manifest: dict[str, Any]
    tests: list[GradedTest] = dataclasses.field(default_factory=list)
    files: Files = dataclasses.field(default_factory=dict)  # It has added these to the bundle.
    recorded: dict[str, dict[str, str]] = dataclasses.field(default_factory=dict)
    failed: list[Row] = dataclasses.field(default_factory=list)  # The solution's rows.
    # Why some tests or files need a worker, by the pattern that would list them.
    reasons: dict[str, str] = dataclasses.field(default_factory=dict)
    edits: list[str] = dataclasses.field(default_factory=list)  # What else has to change.


def observe(draft: Draft, root: Path, python: Path) -> Observed:
    """Complete the bundle that `lay_out` has begun, unless its tests cannot even be collected."""
    config, libraries = draft.config, draft.libraries
    seen = Observed(basic_manifest(draft) | {"preload": libraries.preload(python)})
    seen.manifest["preload"] += [preload.IN_WORKER] if config.in_worker else []
    if "*" not in config.in_worker:
        seen.manifest["preload_for_tests"] = libraries.preload_for_tests(python)
    write_manifest(root, seen.manifest | {"recording": True})
    with Parents(Bundle(root), python) as parents:
        grader = Grader(parents, trusted=True)
        spare = _find_tests(draft, grader, python, seen)
        if not seen.reasons:
            _watch(draft, grader, seen, spare)
        if config.follow_through and not (seen.reasons or seen.failed or seen.edits):
            seen.tests = ordering.for_follow_through(grader, seen.manifest, seen.tests)
    seen.manifest["checks"] = list(map(dataclasses.asdict, seen.tests))
    write(root, seen.files)
    write_manifest(root, seen.manifest)
    return seen


# Finding the tests


def _find_tests(draft: Draft, grader: Grader, python: Path, seen: Observed) -> list[str]:
    """Gives the files that a worker may turn out to need."""
    source, config, cells = draft.source, draft.config, draft.cell_checks.tests
    direct: list[GradedTest] = []
    spare: list[str] = []
    if config.in_worker:  # It can name a tag, so the tests are first imported with no proxies.
        direct, broken = _list_tests(draft, grader, python, directly=True)
        for problem in broken.values():
            raise UserError(f"{source.assignment}/{problem}")
        _check_patterns(draft, [*cells, *direct])
    if any(test.in_worker for test in direct):
        spare = _make_views(draft, direct, python, seen)
        write(grader.bundle.root, seen.files)
        write_manifest(grader.bundle.root, seen.manifest | {"recording": True})
    tests = [test for test in direct if test.in_worker]
    if not config.in_worker or tests != direct:
        isolated, broken = _list_tests(draft, grader, python, directly=False)
        for file, problem in broken.items():
            seen.reasons[file] = f"{source.assignment}/{' '.join(problem.splitlines())}"
        # The two lists can differ in the names of parameters, where those come from student code.
        tests += [test for test in isolated if not test.in_worker]
        for function in {test.function for test in direct} - {test.function for test in tests}:
            seen.reasons |= {} if broken else {function: "pytest finds it only beside student code"}
    if not (tests or cells or seen.reasons):
        raise UserError(
            f"{source.assignment} has no tests; they go in files named test*.py, "
            "or in a notebook's CHECK cells"
        )
    order = {test.function: index for index, test in enumerate(direct)}
    tests.sort(key=lambda test: order.get(test.function, len(direct)))
    seen.tests = [*(test.placed_by(config.in_worker) for test in cells), *tests]
    seen.tests = [] if seen.reasons else points.apply(seen.tests, config, source.config_file)
    return spare


def _list_tests(
    draft: Draft, grader: Grader, python: Path, directly: bool
) -> tuple[list[GradedTest], dict[str, str]]:
    """The tests in files, and why each other file could not be imported."""
    try:
        tests, broken = grader.list_tests(directly)
    except UserError as error:
        raise UserError(f"{draft.source.assignment}: {error}") from None
    left_out = draft.config.imported.leave_out if draft.config.imported else []
    # A suite's default hides rows of the results, and a leaderboard's test has no row.
    usual = {True: _default_visibility(draft, python), False: "visible"}
    return [
        dataclasses.replace(
            test, visibility=test.visibility or usual[test.leaderboard is None]
        ).placed_by(draft.config.in_worker)
        for test in tests
        if not any(map(test.matches, left_out))
    ], broken


def _check_patterns(draft: Draft, tests: Sequence[GradedTest]) -> None:
    for pattern in draft.config.in_worker:
        if not any(test.matches(pattern) for test in tests):
            hint = suggest(pattern, {name for test in tests for name in test.names})
            raise UserError(
                f"{draft.source.config_file}: in_worker: no test, class, file or tag matches "
                f"{pattern!r}.{hint}"
            )


def _default_visibility(draft: Draft, python: Path) -> str:
    scripts = {
        str(draft.source.assignment / name): decode(data)
        for name, data in draft.assignment.items()
        if name.endswith(".py") and b"JSONTestRunner" in data
    }
    return remote.call(python, visibility_in, scripts) if scripts else "visible"


def visibility_in(scripts: dict[str, str]) -> str:
    """What an existing suite's own script tells JSONTestRunner."""
    visibility = "visible"
    for path, node in ((p, n) for p, text in scripts.items() for n in ast.walk(ast.parse(text))):
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("JSONTestRunner"):
            options = {keyword.arg: keyword.value for keyword in node.keywords}
            given = options.get("visibility", ast.Constant(None))
            if options.keys() & {"post_processor", None} or not isinstance(given, ast.Constant):
                raise UserError(
                    f"{path}, line {node.lineno}: gradepack does not run this script, and cannot "
                    "tell what these options do. Use @visibility, [late] or [cap], and remove them."
                )
            visibility = str(given.value or visibility)
    return visibility


def _make_views(
    draft: Draft, tests: Sequence[GradedTest], python: Path, seen: Observed
) -> list[str]:
    test_files = {test.file for test in tests}
    runners_only = {"assignment.toml", *draft.config.submit, *draft.supplied} - test_files
    files = sorted(draft.assignment.keys() - runners_only)
    texts = {name: decode(draft.assignment[name]) for name in files if name.endswith(".py")}
    cuts = remote.call(python, cutting.make, texts, list(map(dataclasses.asdict, tests)))
    cuts["views"][ISOLATED] |= dict.fromkeys(draft.assignment.keys() - texts.keys())
    views: Views = {}
    for number, (name, view) in enumerate(cuts["views"].items()):
        folder = f"views/{number}"
        views[name] = {f: "assignment" if view[f] is None else folder for f in sorted(view)}
        seen.files |= {
            f"{folder}/{f}": text.encode() for f, text in view.items() if text is not None
        }
    seen.manifest |= {"views": views, "defined": cuts["names"]}
    seen.reasons |= {id.partition("[")[0]: reason for id, reason in cuts["reasons"].items()}
    seen.edits += [f"{draft.source.assignment}/{edit}" for edit in cuts["edits"]]
    return [name for name in files if name not in test_files]


# Watching the solution


def _watch(draft: Draft, grader: Grader, seen: Observed, spare: list[str]) -> None:
    bundle, where = grader.bundle, draft.source.assignment
    described = list(map(dataclasses.asdict, seen.tests))
    write_manifest(
        bundle.root, seen.manifest | {"recording": True, "checks": described, "spare": spare}
    )
    grade = _grade_solution(grader, seen.tests)
    for exhibit in (each for each in grade.exhibits if each.kind == EXHIBIT):
        test, key = json.loads(exhibit.title)
        seen.recorded.setdefault(test, {}).setdefault(key, exhibit.body)
    seen.manifest["made_by_runs"] = sorted(e.title for e in grade.exhibits if e.kind == MADE)
    seen.files |= draft.cell_checks.stored(seen.recorded)
    seen.tests = [dataclasses.replace(row.test, operators=row.operators) for row in grade.rows]
    seen.failed = bundle.solutions_failures(grade.rows)
    for row in grade.rows:
        if row.opened:
            view = seen.manifest["views"][row.test.view]
            view |= dict.fromkeys(row.opened, "assignment")
        if row.failure is Failure.NEEDS_WORKER:
            seen.reasons.setdefault(row.test.function, why(row, where))
    seen.edits += [
        f"{where}/{place}: this gives student code an input for visible and hidden tests alike, "
        "and no visible test was seen to read its result. The code could remember the input, and "
        "show it in a visible test's feedback. Move it into the tests that need it, or into a "
        "fixture, a class or a file that only they use."
        for place in dict.fromkeys(place for row in grade.rows for place in row.leaks)
    ]
    if not seen.failed:
        _keep_together(grader, seen)


def _keep_together(grader: Grader, seen: Observed) -> None:
    """Tests that build on each other keep their worker, even if student code writes a file."""
    free = [test for test in seen.tests if not (test.in_worker or test.is_cell or test.worker)]
    sizes = Counter(test.group for test in free)
    apart = [dataclasses.replace(test, worker=test.id) for test in free if sizes[test.group] > 1]
    rows = _grade_solution(grader, apart).rows if apart else []
    files = {row.test.file for row in grader.bundle.solutions_failures(rows)}
    seen.tests = [
        dataclasses.replace(test, worker=test.file) if test.file in files and test in free else test
        for test in seen.tests
    ]


def _grade_solution(grader: Grader, tests: Sequence[GradedTest]) -> Grade:
    grade = grader.grade(grader.bundle.solution, tests)
    if grade.fault:
        detail = grade.rows[0].trace
        raise UserError(f"{grader.bundle.name}: grading failed: {grade.fault} {detail}".strip())
    return grade


def why(row: Row, assignment: Path) -> str:
    """A row's failure in one line, for staff."""
    place, _, error = row.trace.partition("\n")
    # A line that ends in a colon says nothing without the next one.
    said = (error or row.message).strip().replace(":\n", ": ").partition("\n")[0]
    said = said if len(said) <= 400 else f"{said[:400]}..."
    return f"{said} At {assignment}/{place}" if place else said
