"""A throwaway bundle in which isolated tests run under pytest, beside the student's code."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from autograder.builder import remote
from autograder.builder.examples import Submission
from autograder.builder.pruning import plain
from autograder.grading.grader import Grader
from autograder.grading.parents import Parents
from autograder.model.bundle import Bundle, Views
from autograder.model.cache import files_in
from autograder.model.errors import UserError
from autograder.model.results import ISOLATED, GradedTest, Row
from autograder.model.text import decode
from autograder.sandbox import preload

# A test's view goes by its visibility. Nothing is secret here, so that chooses the version of the
# files instead: as they are written, or as `plain.select` makes them lenient.
_AS_WRITTEN, _LENIENT = "visible", "hidden"
_IMPORTS = GradedTest("test_gradepack_imports.py::test_imports", "imports", in_worker=True)
# A handle says one of these when its object would have decided the verdict.
_REFUSED_OBJECT = re.compile(
    r"where this check needs a plain value|cannot go by (your|`in`)|\.__exit__ swallowed"
)
_RESEED = """\
from autograder.worker.adapters import chance
chance.install({seed})
chance.start("{seed}")
"""


class Twin:
    def __init__(self, grader: Grader, tests: Sequence[GradedTest], code: Sequence[str]) -> None:
        self._grader = grader
        self.code = code  # This is the text of each file that those tests load.
        self.tests = tests  # These are the original's tests that can run here.

    def grade(self, upload: Path, tests: Sequence[GradedTest]) -> list[Row]:
        """Grade as pytest would, with the tests of each file in one process."""
        return rows_of(self._grader, upload, [_in_worker(test, _AS_WRITTEN) for test in tests])

    def grade_alone(self, upload: Path, test: GradedTest, seed: int | None = None) -> Row:
        """Grade in a fresh worker, where a name that the submission lacks stops no import."""
        chance = self._grader.bundle.root / _LENIENT / f"{plain.CHANCE_MODULE}.py"
        chance.write_text("" if seed is None else _RESEED.format(seed=seed))
        return rows_of(self._grader, upload, [_in_worker(test, _LENIENT)])[0]

    def imports_cleanly(self, upload: Path) -> bool:
        return rows_of(self._grader, upload, [_IMPORTS])[0].passed


def rows_of(grader: Grader, upload: Path, tests: Sequence[GradedTest]) -> list[Row]:
    if not tests:
        return []
    grade = grader.grade(upload, tests)
    if grade.fault:
        raise UserError(f"{grader.bundle.name}: grading failed: {grade.fault}")
    return grade.rows


def why(row: Row) -> str:
    """A row's failure in one line."""
    # A line that ends in a colon says nothing without the next one.
    joined = [re.sub(r":\n\s*", ": ", text.strip()) for text in (row.message, row.trace)]
    firsts = [text.partition("\n")[0] for text in joined]
    lines = [line if len(line) <= 300 else f"{line[:300]}..." for line in firsts]
    return " At ".join(filter(None, lines))


def relies_on_an_operator(solutions_row: Row) -> str:
    """Why a test needs a worker although the solution may pass it isolated, if it does."""
    name = solutions_row.operator
    return name and f"it relies on the solution's {name}, which a handle follows only in part"


def refuses_its_object(submission: Submission, isolated: Row) -> bool:
    """Whether a test failed because a handle may not decide a verdict, as its example expects."""
    # `hide_errors` leaves no sign of why a test failed, so there the example is believed.
    refused = _REFUSED_OBJECT.search(isolated.message) or isolated.test.hide_errors
    return bool(refused) and submission.says_it_fails(isolated.test)


@contextlib.contextmanager
def start(bundle: Bundle, python: Path, tests: Sequence[GradedTest]) -> Iterator[Twin | None]:
    """A twin for the isolated tests that use none of our helpers, or None if there are none."""
    isolated = [test for test in tests if not (test.in_worker or test.is_cell)]
    names = [path.relative_to(bundle.as_written).as_posix() for path in files_in(bundle.as_written)]
    students_have = {
        *bundle.config.submit,
        *filter(lambda n: (bundle.supplied / n).exists(), names),
    }
    names = sorted({*names} - students_have | {test.file for test in isolated})
    texts = {n: decode((bundle.as_written / n).read_bytes()) for n in names if n.endswith(".py")}
    ids, as_written, lenient = remote.call(
        python, plain.select, texts, [test.id for test in isolated], bundle.modules
    )
    if not ids:
        yield None
        return
    chosen = [test for test in isolated if test.id in ids]
    code = list(as_written.values())
    as_written[_IMPORTS.file] = _imports_test(bundle)
    versions = {_AS_WRITTEN: as_written, _LENIENT: lenient | {f"{plain.CHANCE_MODULE}.py": ""}}
    with tempfile.TemporaryDirectory() as scratch:
        twin = _make(bundle, Path(scratch), names, versions, chosen)
        with Parents(twin, python) as parents:
            yield Twin(Grader(parents, trusted=True), chosen, code)


def _make(
    bundle: Bundle,
    root: Path,
    names: Sequence[str],
    versions: dict[str, dict[str, str]],
    tests: Sequence[GradedTest],
) -> Bundle:
    for folder in (bundle.as_written, bundle.solution, bundle.starter, bundle.supplied):
        if folder.exists():
            shutil.copytree(folder, root / folder.name)
    views: Views = {ISOLATED: {}}
    for version, texts in versions.items():
        for name, text in texts.items():
            (root / version / name).parent.mkdir(parents=True, exist_ok=True)
            (root / version / name).write_bytes(text.encode())
        origins = dict.fromkeys(names, "assignment") | dict.fromkeys(texts, version)
        views |= {_in_worker(test, version).view: origins for test in [*tests, _IMPORTS]}
    manifest = json.loads((bundle.root / "bundle.json").read_bytes())
    manifest |= {"views": views, "files": {}, "checks": [], "preload_for_tests": []}
    manifest["preload"] = list(dict.fromkeys([*bundle.preload, preload.IN_WORKER]))
    (root / "bundle.json").write_text(json.dumps(manifest))
    return Bundle(root)


def _imports_test(bundle: Bundle) -> str:
    scripts = [name for name in bundle.config.submit if name.endswith(".py")]
    modules = [n.removesuffix(".py").removesuffix("/__init__").replace("/", ".") for n in scripts]
    return f"def test_imports():\n    for name in {modules!r}:\n        __import__(name)\n"


def _in_worker(test: GradedTest, version: str) -> GradedTest:
    return dataclasses.replace(test, in_worker=True, visibility=version, hide_errors="")
