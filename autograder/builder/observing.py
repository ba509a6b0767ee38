"""Finding an assignment's tests, and watching them run on the solution.

The zip records what is seen: the operators that each test uses, the files that each worker opens,
the tests that build on each other, and the values of a master notebook.
"""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from autograder.builder import graders, ordering, projects, remote, uncollected
from autograder.builder.course import Files
from autograder.builder.draft import Draft, write, write_manifest
from autograder.builder.views import Cuts, cut
from autograder.grading import environment
from autograder.grading.trust import why
from autograder.model.bundle import Bundle
from autograder.model.errors import UserError
from autograder.model.results import ISOLATED, Failure, Grade, GradedTest, Row
from autograder.model.text import Say, decode, suggest
from autograder.proxy.notebooks.recorded import EXHIBIT
from autograder.proxy.runs import MADE
from autograder.runner.file_rights import OPENED
from autograder.runner.own_files import OWN_FILE


class Observed:
    def __init__(self, draft: Draft, root: Path, say: Say) -> None:
        """Make a bundle of the draft. It is complete unless its tests cannot be collected."""
        self._draft, self._root, self._folder = draft, root, draft.source.assignment
        self.tests: list[GradedTest] = []
        self.recorded: dict[str, dict[str, str]] = {}
        self.failed: list[Row] = []  # The solution's rows.
        self.reasons: dict[str, str] = {}  # Why each of these patterns has to be in `in_worker`.
        self.edits: list[str] = []  # What else has to change.
        self._spare: list[str] = []  # The files that a worker may turn out to need.
        self.files: Files = {}  # All that has been put in the bundle.
        config, (files, self.manifest) = draft.config, draft.contents()
        self.add(files)
        self.add(projects.bugs(draft.source, root / "solution"))
        self.python = environment.provide(self._bundle(), say)
        self.manifest |= draft.libraries.preloads(self.python, config.in_worker)
        tests = self._find_tests()
        if not self.reasons:
            self.tests = ordering.by_points(tests, config, draft.source.config_file)
            self._watch()
        if config.follow_through and not (self.reasons or self.failed or self.edits):
            self._prepare_follow_through()
        self._bundle()

    def add(self, files: Files) -> None:
        write(self._root, files)
        self.files |= files

    def _bundle(self, **flags: object) -> Bundle:
        """The bundle, with all that has been seen so far."""
        self.manifest["checks"] = list(map(asdict, self.tests))
        if "recording" in flags:
            flags["moves_slow_tests"] = self._draft.source.moves_slow_tests
        write_manifest(self._root, self.manifest | flags)
        return Bundle(self._root)

    def _grade(self, tests: Sequence[GradedTest], work: str = "solution", **flags: object) -> Grade:
        return graders.grade(self._bundle(**flags), self.python, self._root / work, tests)

    # Finding the tests

    def _find_tests(self) -> list[GradedTest]:
        listed, direct = self._draft.config.in_worker, list[GradedTest]()
        cells = [test.placed_by(listed) for test in self._draft.cell_checks.tests]
        if listed:  # It can name a tag, so the tests are first imported with no proxies.
            direct, broken = self._list_tests(directly=True)
            for problem in broken.values():
                raise UserError(f"{self._folder}/{problem}")
            self._check_patterns([*cells, *direct])
        if tests := [test for test in direct if test.in_worker]:
            self._make_views(direct)
        if not listed or tests != direct:
            isolated, broken = self._list_tests(directly=False)
            self.reasons |= {file: f"{self._folder}/{broken[file]}" for file in broken}
            # The lists can differ in the names of parameters, where those come from student code.
            tests += [test for test in isolated if not test.in_worker]
            lost = {test.function for test in direct if not broken} - {t.function for t in tests}
            self.reasons |= dict.fromkeys(lost, "pytest finds it only beside student code")
        if not (tests or cells or self.reasons):
            raise UserError(
                f"{self._folder} has no tests; they go in files named test*.py, "
                "or in a notebook's CHECK cells"
            )
        order = {test.function: index for index, test in enumerate(direct)}
        return cells + sorted(tests, key=lambda test: order.get(test.function, len(direct)))

    def _list_tests(self, directly: bool) -> tuple[list[GradedTest], dict[str, str]]:
        """The tests in files, and why each other file could not be imported."""
        config, grader = self._draft.config, graders.of(self._bundle(recording=True), self.python)
        try:
            tests, broken = grader.list_tests(directly)
        except UserError as error:
            raise UserError(f"{self._folder}: {error}") from None
        left_out = config.imported.leave_out if config.imported else []
        scripts = {
            str(self._folder / name): decode(data)
            for name, data in self._draft.assignment.items()
            if name.endswith(".py") and b"JSONTestRunner" in data
        }
        # A suite's default hides rows of the results, and a leaderboard's test has no row.
        asked = uncollected.visibility_in, scripts, config.imported is not None
        usual = remote.call(self.python, *asked) if scripts else ""
        kept = []
        for test in (each for each in tests if not any(map(each.matches, left_out))):
            visibility = test.visibility or (usual if test.leaderboard is None else "") or "visible"
            kept.append(replace(test, visibility=visibility).placed_by(config.in_worker))
        return kept, broken

    def _check_patterns(self, tests: Sequence[GradedTest]) -> None:
        for pattern in self._draft.config.in_worker:
            if not any(test.matches(pattern) for test in tests):
                hint = suggest(pattern, {name for test in tests for name in test.names})
                raise UserError(
                    f"{self._draft.source.config_file}: in_worker: no test, class, file or tag "
                    f"matches {pattern!r}.{hint}"
                )

    def _make_views(self, tests: Sequence[GradedTest]) -> None:
        draft, test_files = self._draft, {test.file for test in tests}
        runners_only = {"assignment.toml", *draft.config.submit, *draft.supplied} - test_files
        files = sorted(draft.assignment.keys() - runners_only)
        texts = {name: decode(draft.assignment[name]) for name in files if name.endswith(".py")}
        cuts = Cuts(*remote.call(self.python, cut, texts, tests))
        cuts.views[ISOLATED] |= dict.fromkeys(draft.assignment.keys() - texts.keys())
        self.manifest |= {"views": (views := {}), "defined": cuts.names}
        for number, (name, view) in enumerate(cuts.views.items()):
            folder, pruned = f"views/{number}", {f: t for f, t in view.items() if t is not None}
            views[name] = {
                file: folder if file in pruned else "assignment" for file in sorted(view)
            }
            self.add({f"{folder}/{file}": text.encode() for file, text in pruned.items()})
        self.reasons |= cuts.reasons
        self.edits += [f"{self._folder}/{edit}" for edit in cuts.edits]
        self._spare = [name for name in files if name not in test_files]

    # Watching the solution

    def _watch(self) -> None:
        grade, manifest = self._grade(self.tests, recording=True, spare=self._spare), self.manifest
        for exhibit in (each for each in grade.exhibits if each.kind == EXHIBIT):
            test, key = json.loads(exhibit.title)
            self.recorded.setdefault(test, {}).setdefault(key, exhibit.body)
        manifest["made_by_runs"] = sorted(e.title for e in grade.exhibits if e.kind == MADE)
        manifest["rules"] = sorted((e.title, e.body) for e in grade.exhibits if e.kind == "rule")
        # A visible test's entry for a file sorts last, so it is the one that counts.
        manifest["opened"] = sorted((e.title, e.body) for e in grade.exhibits if e.kind == OPENED)
        manifest["own_files"] = sorted({e.title for e in grade.exhibits if e.kind == OWN_FILE})
        self.add(self._draft.cell_checks.stored(self.recorded))
        self.tests = [replace(row.test, operators=row.operators) for row in grade.rows]
        self.failed = Bundle(self._root).solutions_failures(grade.rows)
        manifest["failures"] = [row.test.id for row in self.failed]
        for row in grade.rows:
            if row.opened:
                manifest["views"][row.test.view] |= dict.fromkeys(row.opened, "assignment")
            if row.failure is Failure.NEEDS_WORKER:
                self.reasons.setdefault(row.test.function, why(row, self._folder))
        self.edits += [
            f"{self._folder}/{place}: this gives student code an input for visible and hidden "
            "tests alike, and no visible test was seen to read its result. The code could remember "
            "the input, and show it in a visible test's feedback. Move it into the tests that need "
            "it, or into a fixture, a class or a file that only they use."
            for place in dict.fromkeys(place for row in grade.rows for place in row.leaks)
        ]
        if not self.failed:
            self._keep_together()

    def _keep_together(self) -> None:
        """Tests that build on each other keep their worker, even if student code writes a file."""
        free = [test for test in self.tests if not (test.in_worker or test.is_cell or test.worker)]
        sizes = Counter(test.group for test in free)
        apart = [replace(test, worker=test.id) for test in free if sizes[test.group] > 1]
        rows = self._grade(apart, recording=True).rows
        files = {row.test.file for row in Bundle(self._root).solutions_failures(rows)}
        self.tests = [
            replace(test, worker=test.file) if test.file in files and test in free else test
            for test in self.tests
        ]

    def _prepare_follow_through(self) -> None:
        def plain() -> list[GradedTest]:
            return [test for test in self.tests if not (test.in_worker or test.is_cell)]

        if self._draft.config.follow_through == ["all"]:
            traced = self._grade(plain(), tracing=True)
            order, self.tests = ordering.by_calls(traced, self.tests, self.manifest["modules"])
            self.manifest["follow_through"] = order
        rows = self._grade(plain(), "starter").rows if (self._root / "starter").exists() else []
        free = {row.test.id for row in rows if row.substituted and row.score > 0}
        self.tests = [replace(test, follows_through=test.id not in free) for test in self.tests]
