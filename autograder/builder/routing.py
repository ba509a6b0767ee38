"""The router: which tests need a worker, and everything else that stands in the build's way.

It moves the tests that the tripwires and the comparison with pytest find, and tries again until
none is left. So the setting that it advises has been tried.
"""

from __future__ import annotations

import copy
import json
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from autograder.builder import examples, graders
from autograder.builder.course import Source
from autograder.builder.draft import Draft, write, write_manifest
from autograder.builder.examples import Sample
from autograder.builder.observing import Observed
from autograder.grading.trust import solution_fails, why
from autograder.model.bundle import Bundle
from autograder.model.errors import UserError
from autograder.model.results import ISOLATED, Failure, GradedTest, Row
from autograder.model.storage import files_in
from autograder.model.text import Say
from autograder.sandbox import preload

OTHER_SEEDS = 24
_RESEED = "\nfrom autograder.worker.adapters import chance as _c; _c.install({0}); _c.start('{0}')"
# A test has no run in a worker if it uses a helper or a module that only the runner has, or if its
# id names a student's object.
_INCOMPARABLE = (Failure.NEEDS_ISOLATION, Failure.MISSING_MODULE, Failure.NOT_FOUND)
_WHAT_A_CELL_SEES = (
    "A check sees the names that the cells above it set, but not those that other checks set. See "
    "docs/notebooks.md."
)
_WHAT_A_WORKER_HOLDS = (
    "It runs in a worker, which holds only the code that its tests name and the files that they "
    "open. See docs/in_worker.md."
)


@dataclass
class Obstacles:
    # Why each test that `in_worker` has to list needs that, by the pattern that would list it.
    reasons: dict[str, str]
    edits: list[str]
    failed: list[Row]  # The solution fails these wherever they run.


class Refusal(UserError):
    def __init__(self, source: Source, listed: Sequence[str], obstacles: Obstacles) -> None:
        self.obstacles = obstacles
        edits, by_cause = [*obstacles.edits], dict[str, list[Row]]()
        for row in obstacles.failed:
            by_cause.setdefault(row.cause or row.test.id, []).append(row)
        for first, *others in by_cause.values():
            also = f" It fails {len(others)} more for the same reason." if others else ""
            edits.append(_solution_fails(source, first, listed) + also)
        parts = [f"{source.assignment} cannot be built as it is."]
        if obstacles.reasons:
            parts.append(advice(listed, obstacles.reasons))
        if edits:
            parts.append("These have to change as well:" if obstacles.reasons else "")
            parts += [f"  {edit}" for edit in dict.fromkeys(edits)]
        super().__init__("\n".join(filter(None, parts)))


def advice(listed: Sequence[str], reasons: Mapping[str, str]) -> str:
    """Why some tests cannot be isolated, and the one setting that has them and what is `listed`."""
    patterns = json.dumps(list(dict.fromkeys([*listed, *reasons])), ensure_ascii=False)
    return "\n".join(
        [
            "Isolated, these tests do not mean what they mean beside the student's code. See "
            "docs/isolated.md.",
            *(f"  {pattern}: {' '.join(reason.split())}" for pattern, reason in reasons.items()),
            "To run them beside it, put this at the top of assignment.toml"
            + (", in place of the line that is there:" if listed else ":"),
            f"    in_worker = {patterns}",
        ]
    )


def _solution_fails(source: Source, row: Row, listed: Sequence[str]) -> str:
    if row.failure is Failure.NEEDS_ISOLATION:
        or_else = " (or take it out of in_worker)" * row.test.placed_by(listed).in_worker
        return f"{row.test.function}, in a worker{or_else}: {why(row, source.assignment)}"
    if row.test.is_cell:
        place = f"{source.solution / row.test.file}, cell {row.test.cell}"
        fails = f'the master fails its own check "{row.test.title}".'
        detail = row.trace.strip() if row.doubtful else row.message
        return f"{place}: {fails}\n{detail}\n{_WHAT_A_CELL_SEES}"
    said = solution_fails(row, source.assignment)
    return f"{said} {_WHAT_A_WORKER_HOLDS}" if row.test.in_worker else said


@graders.kept()
def survey(source: Source, say: Say, known: Mapping[str, str] | None = None) -> Obstacles:
    """All that stands in the way. Raises UserError if the tests cannot be listed even by pytest."""
    draft = Draft(source, say)
    obstacles, tests = _settle(draft, dict(known or {}), say)
    # A test that has moved may need what the tests before it did, in the process that it left.
    earlier = {
        each.function: f"{row.test.function} relies on the tests before it"
        for row in obstacles.failed
        if row.test.function in obstacles.reasons and not row.test.is_cell
        for each in tests[: [test.id for test in tests].index(row.test.id)]
        if each.file == row.test.file and not each.in_worker
    }
    if earlier:
        together = _settle(draft, earlier | obstacles.reasons, say)[0]
        return together if len(together.failed) < len(obstacles.failed) else obstacles
    return obstacles


def _settle(draft: Draft, reasons: dict[str, str], say: Say) -> tuple[Obstacles, list[GradedTest]]:
    trial = copy.copy(draft)
    while True:
        trial.config = replace(draft.config, in_worker=[*draft.config.in_worker, *reasons])
        with tempfile.TemporaryDirectory() as scratch:
            seen = Observed(trial, root := Path(scratch, "bundle"), say)
            found = seen.reasons or _differences(trial, root, seen)
        if found.keys() <= reasons.keys():
            # The patterns go in the order of their tests.
            order = [each for test in seen.tests for each in reasons if test.matches(each)]
            reasons = {each: reasons[each] for each in [*order, *reasons]}
            return Obstacles(reasons, seen.edits, seen.failed), seen.tests
        reasons = found | reasons


def _differences(draft: Draft, root: Path, seen: Observed) -> dict[str, str]:
    write(starter := root.with_name("starter"), draft.starter)
    known = examples.load(draft.source.solution)
    made = examples.submissions(known, Bundle(root), starter, root.parent)
    # While the solution fails, no other grade means anything, and a check may lack its value.
    if not all(row.skipped for row in seen.failed):
        write_manifest(root, seen.manifest | {"recording": bool(draft.config.notebooks)})
        made = made[:1]
    compared = Comparison(Bundle(root), seen.python)
    for each in made:
        compared.add(each)
    return compared.found


class Comparison:
    """The comparison with pytest, which backs up the tripwires. The solution is added first.

    The isolated tests and check cells are run again in workers, where each means what it means
    under pytest or in Jupyter. A verdict may differ only by one of the rulings in `_is_ruled`.
    """

    def __init__(self, bundle: Bundle, python: Path) -> None:
        self._bundle, self._python = bundle, python
        self._tests = [test for test in bundle.tests if not test.in_worker]
        self.found: dict[str, str] = {}  # Why a test differs, by the id that its cases share.
        self._scratch = tempfile.TemporaryDirectory()  # It goes when this object does.
        self._direct = _for_workers(bundle, Path(self._scratch.name))
        if self._tests:
            graders.of(self._direct, python)  # It loads while the caller grades.

    def add(self, submission: Sample, isolated: Sequence[Row] | None = None) -> None:
        """If the caller has the `isolated` rows, a test that they leave out is not compared."""
        upload, is_solution = submission.folder, submission.folder == self._bundle.solution
        # The limit is the same both ways, so an expected timeout is not waited for a second time.
        ours = {
            row.test.id: row
            for row in (self._isolated(upload, self._tests) if isolated is None else isolated)
            if row.failure is not Failure.NOT_REACHED
            and (row.passed or row.time.share < 1 or not submission.says_it_fails(row.test))
        }
        tests = [test for test in self._tests if test.id in ours]
        for test, theirs in zip(tests, self._under_pytest(upload, tests), strict=True):
            row = ours[test.id]
            # No worker can load a file that imports a package which is for the tests alone.
            lacks = theirs.failure is Failure.NOT_LOADED and self._bundle.config.test_requirements
            if is_solution and (lacks or theirs.failure in _INCOMPARABLE):
                self._tests.remove(test)
            elif _verdict(row) == _verdict(theirs) or test.function in self.found:
                continue
            elif (is_solution and not row.passed) or not self._is_ruled(submission, row, theirs):
                where = "in the notebook" if test.is_cell else "under pytest"
                cause = why(min(row, theirs, key=_verdict), Path("assignment", self._bundle.name))
                self.found[test.function] = (
                    f"{submission.name} {row.told} isolated, but {theirs.told} {where}: {cause}"
                )

    def _isolated(self, upload: Path, tests: Sequence[GradedTest]) -> list[Row]:
        return graders.grade(self._bundle, self._python, upload, tests).rows

    def _under_pytest(self, upload: Path, tests: Sequence[GradedTest]) -> list[Row]:
        moved = [replace(test, in_worker=True, hide_errors="") for test in tests]
        return graders.grade(self._direct, self._python, upload, moved).rows

    def _is_ruled(self, submission: Sample, ours: Row, theirs: Row) -> bool:
        if ours.failure is Failure.REFUSED_OBJECT and submission.says_it_fails(ours.test):
            return True
        # A module that fails on import is still tested. A missing name costs only its own tests.
        if theirs.failure in (Failure.NOT_LOADED, Failure.NEEDS_ISOLATION):
            return submission.folder != self._bundle.solution
        # A test that runs alone meets no earlier test's state, and gets no follow-through credit.
        upload, alone = submission.folder, [ours.test]
        verdict = _verdict(self._under_pytest(upload, alone)[0])
        if verdict == _verdict(self._isolated(upload, alone)[0]):
            return True
        # Isolated, the test and the student draw from two generators, but from one in pytest.
        conftest = self._direct.root / "seeded/conftest.py"
        text = conftest.read_bytes()
        try:
            for seed in range(1, 0 if ours.test.is_cell else OTHER_SEEDS + 1):
                conftest.write_bytes(text + _RESEED.format(seed).encode())
                if _verdict(self._under_pytest(upload, alone)[0]) != verdict:
                    return True
            return False
        finally:
            conftest.write_bytes(text)


def _for_workers(bundle: Bundle, root: Path) -> Bundle:
    """A bundle of links to this one, in which every test can run in a worker, with every file."""
    for path in bundle.root.iterdir():
        if path.name not in ("bundle.json", ISOLATED):
            (root / path.name).symlink_to(path.absolute())
    conftest = bundle.as_written / "conftest.py"
    write(root, {"seeded/conftest.py": conftest.read_bytes() if conftest.exists() else b""})
    names = {path.relative_to(bundle.as_written).as_posix() for path in files_in(bundle.as_written)}
    names -= {*bundle.config.submit, *(n for n in names if (bundle.supplied / n).exists())}
    names |= {test.file for test in bundle.tests if not test.is_cell}
    view = dict.fromkeys(names, "assignment") | {"conftest.py": "seeded"}
    manifest = json.loads((bundle.root / "bundle.json").read_bytes())
    manifest["views"] = {ISOLATED: {}} | {t.placed_by(["*"]).view: view for t in bundle.tests}
    manifest["preload"] = list(dict.fromkeys([*bundle.preload, preload.IN_WORKER]))
    write_manifest(root, manifest | {"files": {}})
    return Bundle(root)


def _verdict(row: Row) -> tuple[float, bool]:
    return row.score, row.passed
