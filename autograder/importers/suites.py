"""Importing a unittest, pytest or gradescope-utils suite. See docs/importing.md."""

from __future__ import annotations

import glob
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from autograder.builder import graders, proof, remote, zips
from autograder.builder.course import Files
from autograder.builder.draft import write
from autograder.grading import environment, pythons
from autograder.grading.arranging import CODE
from autograder.grading.trust import why
from autograder.importers import (
    drafts,
    inline_tests,
    marking,
    originals,
    packages,
    stock_run,
    usual_runs,
)
from autograder.importers.master_cells import MasterCell, as_file, written_block
from autograder.importers.suite_layout import SuiteLayout
from autograder.importers.usual_runs import TEST_FILE
from autograder.model import markers
from autograder.model.bundle import Bundle
from autograder.model.config import Config
from autograder.model.errors import UserError
from autograder.model.results import ISOLATED, Grade, GradedTest, Row, total
from autograder.model.text import Say, decode, text_of
from autograder.model.versions import DEFAULT, Wanted

_OF_SCORING = re.compile(
    rb"""(?i)\b(points|weight|max.score|comparison)["']? *[:=]|classroom-res"""
)
_OTHER_TESTS = "If the suite has another assignment's tests too, import a copy without those."
_UNREAD_PAGES = (
    "No README leads to these, and they could hold answers, so they are not handed out. If one is "
    "for students, copy it beside assignment.toml and list it under `starter`:"
)
_NOT_SUBMITTED = (
    "Students do not submit these files of the solution. Either no test uses them, or the suite "
    "has the same text, and so they are taken for the course's own code:"
)
_EMPTY = "empty.py"  # It stands for the solution until the run shows which files are submitted.


def adopt(
    course: Path, name: str, source: Path, solution: Path | None, say: Say, more: Sequence[str] = ()
) -> str:
    """Write the assignment and its solution, or else nothing. `more` has extra requirements."""
    drafts.check_place(course, name, source)
    suite = originals.read(source)
    originals.refuse_other_kinds(source, suite)
    if solution is None:
        raise UserError("a suite needs --solution DIR, a folder with a correct submission")
    given, tests, copied = originals.read(solution), usual_runs.test_files(suite), {}
    if "run_autograder" in suite:
        scripts = [suite["run_autograder"]]
    elif tests:
        given = {file: data for file, data in given.items() if not TEST_FILE.fullmatch(file)}
        copied = _copy_inline_tests(suite, given, tests, say)
        tests = [copied.get(file, file) for file in tests]
        scripts = [script.encode() for script in usual_runs.scripts(suite, given, tests)]
    else:
        raise UserError(f"{source} has no unittest or pytest tests, such as a test_*.py")
    may_have_other_tests = "run_autograder" not in suite and len(tests) > 1
    suite["run_autograder"] = scripts[0]
    needs = packages.of_suite(suite, given, tests, more, say)
    config = Config(title=name, submit=[_EMPTY], system_packages=packages.of_the_system(suite))
    draft = _SuiteDraft(name, config, needs, say)
    draft.suite, draft.given, draft.scripts = suite, given, scripts
    draft.may_have_other_tests = may_have_other_tests
    draft.notes += [f"The tests in {old} are graded from a copy, {copied[old]}." for old in copied]
    return draft.adopt(course)


def _copy_inline_tests(suite: Files, given: Files, tests: list[str], say: Say) -> dict[str, str]:
    """Add a file for the tests of each one that the solution has changed, and give its name."""
    copied = {}
    for file in tests:
        stub, solved = decode(suite[file]), decode(given.get(file, suite[file]))
        if solved.split() != stub.split():
            python = pythons.choose(Wanted.parse(DEFAULT), say)[0].path
            text = remote.call(python, inline_tests.extract, file, stub, solved)
            copied[file] = re.sub(r"[^/]+$", r"test_\g<0>", file)
            suite[copied[file]] = text.encode()
    return copied


class _SuiteDraft(drafts.Settling):
    """Makes a draft from the suite's own run, and proves it against that run."""

    suite: Files
    given: Files  # The whole folder of the solution, which may hold more than is submitted.
    scripts: list[bytes]  # The suite's `run_autograder`, or else the usual ones to try.
    may_have_other_tests: bool  # No runner says which of its files are this assignment's.

    def _prepare(self) -> None:
        write(self._source.solution, {_EMPTY: b""})
        self._python = self._install()
        (self._source.solution / _EMPTY).unlink()
        self._say("Running the suite's own runner on the solution...")
        run = self._run = self._watch()
        self._note("gradepack does not take these steps of the suite's runner:", run.steps)
        if run.problem:
            self.notes += [_OTHER_TESTS] * self.may_have_other_tests
            raise drafts.SolutionFails(run.problem)
        self._absent = []  # The solution has passed without them.
        layout = self._layout = SuiteLayout(self.suite, self.given, run)
        write(self._source.assignment, layout.assignment)
        # No worker may hold a reference solution, so tests that use one stay isolated, if slow.
        has_reference = not layout.copies.isdisjoint(layout.assignment)
        self._source = replace(self._source, moves_slow_tests=not has_reference)
        self._write_starter()
        usual = [n for n in layout.assignment if TEST_FILE.fullmatch(n) and n[:5] != "data/"]
        shown = run.results.get("visibility")
        self._import(
            weight=None if any("max_score" in test.row for test in run.tests) else 1,
            visibility={"*": shown} if shown and shown != "visible" else {},
            test_files=[] if layout.tests == sorted(usual) else [*map(glob.escape, layout.tests)],
            import_path=layout.import_path,
            submitted_to=layout.submitted_to,
            scripts=sorted(layout.scripts),
            pytest=run.settings,
            buffered=run.tests[0].is_buffered and "sys.stdout." in layout.test_code,
        )
        self._leave_out([id for id, test in layout.ids.items() if test.is_skipped])
        # Only a worker has those paths. Elsewhere, a test might find nothing at one, and pass.
        self._to_worker(dict.fromkeys(layout.on_gradescope, "it uses a path in /autograder"))
        self._table = {"Not copied": layout.left_out, "Renamed": layout.renamed}

    def _watch(self) -> stock_run.StockRun:
        """The first run that the solution passes, or else the one that got furthest."""
        runs = []
        for script in self.scripts:
            suite = self.suite | {"run_autograder": script}
            runs.append(stock_run.watch(suite, self.given, self._python))
            if not runs[-1].problem:
                for test in runs[-1].tests if len(runs) > 1 else ():  # pytest could not run these.
                    test.is_assembled |= test.script == test.path
                return runs[-1]
        return max(runs, key=lambda run: (len(run.tests), len(run.modules)))

    def _write_starter(self) -> None:
        """The suite's stubs, and for any other code the solution with its answers marked."""
        layout, folder = self._layout, self._source.solution
        write(folder, layout.solution)
        write(self._source.assignment, layout.stubs)
        code = [name for name in layout.solution if name.endswith(CODE)]
        self._marked = [
            name
            for name, data in layout.solution.items()
            if name in code and name not in layout.stubs
            if data.strip() and b"BEGIN SOLUTION" not in data
        ]
        named = re.findall(r"\w+", layout.test_code)
        for name in self._marked:
            if name.endswith(".ipynb"):
                data = as_file(self._marked_cells(originals.cells_of(folder / name), named))
            else:
                text = markers.as_plain_words(text_of(folder / name))
                data = remote.call(self._python, marking.mark, text, named).encode()
            write(folder, {name: data})
        starter = [*dict.fromkeys([*code, *layout.stubs]), *sorted(layout.handed_out)]
        self._change(submit=list(layout.solution), starter=starter, supplied=layout.supplied)

    def _marked_cells(self, cells: list[MasterCell], named: list[str]) -> Iterator[MasterCell]:
        """Prose may hold written answers, so students get only its headings."""
        code = [cell.text if cell.kind == "code" else "" for cell in cells]
        marked = remote.call(self._python, marking.mark_cells, code, named)
        for cell, text in zip(cells, marked, strict=True):
            if cell.kind != "code":
                headings = re.findall(r"(?m)^#+ .*", re.sub(r"(?s)```.*?```", "", cell.text))
                text = written_block(cell.text, "\n".join(headings))
            yield replace(cell, text=text)

    def _attempt(self) -> str:
        self._say("Grading the solution and the starter...")
        listed = [n for n in self._reasons if n not in self.config.stock.leave_out]
        self._change(
            in_worker=[n for n in listed if "::" not in n or n.split("::")[0] not in listed]
        )
        folder = zips.staged(self._source, self._say)
        bundle = Bundle(folder / "autograder")
        self.tests = bundle.tests
        if self._leave_out_others(self.tests) or self._keep_scoring() or self._find_lost_files():
            return ""
        grader = graders.of(bundle, environment.provide(bundle, self._say))
        solution = grader.grade(bundle.solution)
        failed = bundle.solutions_failures(solution.rows)
        if self._raise_limits(solution.rows) or (failed and self._repair(failed)):
            return ""
        if not (failed or self._accepts(grader.grade(folder / "starter"))):
            return ""
        self._check_copies(bundle)
        summary = self._prove()[1]
        self._note_differences(solution)
        return summary

    def _repair(self, failures: Sequence[Row]) -> bool:
        """A test goes to a worker alone, and then with its file, whose tests it may count on."""
        where = self._source.assignment
        reasons = {row.test.id: f"isolated, it fails: {why(row, where)}" for row in failures}
        return (
            self._leave_out_others([row.test for row in failures])
            or self._to_worker(reasons)
            or self._to_worker({row.test.file: reasons[row.test.id] for row in failures})
        )

    def _find_lost_files(self) -> bool:
        """A file may skip itself when an import fails, as one can through proxies."""
        found = {_name_in_file(test.id) for test in self.tests}
        ran = [id for id, test in self._layout.ids.items() if not test.is_skipped]
        files = {id.partition("::")[0] for id in ran if _name_in_file(id) not in found}
        files = files.intersection(self._layout.tests) - {test.file for test in self.tests}
        return self._to_worker(dict.fromkeys(sorted(files), "isolated, it has no tests"))

    def _leave_out_others(self, tests: Sequence[GradedTest]) -> bool:
        ran = set(map(_name_in_file, self._layout.ids))
        return self._leave_out(
            sorted({t.function for t in tests if _name_in_file(t.id) not in ran})
        )

    def _leave_out(self, ids: list[str]) -> bool:
        self._import(leave_out=[*self.config.stock.leave_out, *ids])
        self._note("Its own runner skips these or does not run them, so they are not graded:", ids)
        return bool(ids)

    def _keep_scoring(self) -> bool:
        """Give each test the points and the visibility that it had, and say if that is a change."""
        stock, weights, shown = self.config.stock, {}, {}
        for test in self.tests:
            row = self._layout.ids[test.id].row if test.id in self._layout.ids else {}
            if row.get("max_score", test.weight) != test.weight:
                weights[test.id] = row["max_score"]
            if row.get("visibility", test.visibility) != test.visibility:
                shown[test.id] = row["visibility"]
        self._import(weights=stock.weights | weights, visibility=stock.visibility | shown)
        return self.config.stock != stock

    def _accepts(self, starter: Grade) -> bool:
        """Whether the draft can stay as it is, with what the untouched starter earns."""
        for_code = total(row.score for row in starter.scored if proof.earns(row))
        is_done = for_code > starter.max_score / 2 or starter.score >= starter.max_score > 0
        if (stubs := self._layout.stubs) and is_done:
            self._note("These earn most of the points, so they are not taken for stubs:", [*stubs])
            while stubs:
                (self._source.assignment / stubs.popitem()[0]).unlink()
            self._write_starter()
            return False
        stock, passes = self.config.stock, [r.test.function for r in starter.scored if r.score > 0]
        self._import(starter_passes=sorted({*stock.starter_passes, *passes}))
        self._passes = sorted({*passes})  # The setting also has those of earlier tries.
        return self.config.stock == stock

    def _check_copies(self, bundle: Bundle) -> None:
        for view, files in bundle.views.items():
            if view != ISOLATED and (held := files.keys() & self._layout.copies):
                self._note("They cannot be isolated:", sorted({*self._reasons.values()}))
                raise UserError(
                    f"the {view} have to run beside the student's code, and they use {min(held)}, "
                    "which looks like a solution. Student code could read it there. In the suite, "
                    "give those tests their expected values in its place"
                )

    def _note_differences(self, solution: Grade) -> None:
        ours = Counter(_name_in_file(test.id) for test in self.tests)
        theirs = Counter(
            _name_in_file(id) for id, t in self._layout.ids.items() if not t.is_skipped
        )
        uneven = (ours - theirs) + (theirs - ours)
        lost = [f"{name} runs {ours[name]} times, not {theirs[name]}" for name in uneven]
        lost += [f"the row {name} is lost" for name in self._run.other_rows]
        if abs((score := self._run.results.get("score", solution.score)) - solution.score) > 1e-4:
            lost.append(f"the solution earns {solution.score:g}, not {score:g}")
        self._note("Unlike under its own runner:", lost)
        if self.config.stock.weight:
            self._table["Points"] = ["1 for each test, as its run gave none"]
        settings = [
            name for name in self.suite if name.endswith((".json", ".yml", ".yaml", ".toml"))
        ]
        scoring = [name for name in settings if _OF_SCORING.search(self.suite[name])]
        self._note(
            "Points and comparisons of output that a service or a script reads are not kept. See:",
            [re.sub(f"^(?={originals.GITHUB})", ".", name) for name in scoring],
        )
        self._note("The untouched starter earns points in:", self._passes)
        self._note(
            "Read the starter. With no stub, all the code is marked as answers in:", self._marked
        )
        self._note("Its run had none of the tests in these files:", self._layout.other_tests)
        self._note(_NOT_SUBMITTED, self._layout.not_submitted)
        self._note("These quote the solution, so they are not handed out:", self._layout.telltales)
        self._note(_UNREAD_PAGES, self._layout.other_pages)

    def _import(self, **settings: Any) -> None:
        self._change(imported=replace(self.config.stock, **settings))


def _name_in_file(id: str) -> str:
    """A class that one file takes from another has its tests in both, so the file is left off."""
    return id.partition("::")[2].partition("[")[0]
