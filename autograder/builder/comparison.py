"""Finding all of an assignment's tests that cannot be isolated."""

from __future__ import annotations

import dataclasses
import tempfile
from collections.abc import Sequence
from pathlib import Path

from autograder.builder import contents, differences, examples, in_worker, listing, remote, suite
from autograder.builder.course import Source
from autograder.builder.gathering import Draft, gather
from autograder.builder.pruning import views
from autograder.grading.grader import Grader
from autograder.grading.parents import Parents
from autograder.model.bundle import Bundle
from autograder.model.errors import UserError
from autograder.model.progress import Say
from autograder.model.results import GradedTest
from autograder.model.text import decode


def needing_worker(source: Source, say: Say) -> dict[str, str]:
    """The tests that `in_worker` has to list and does not, each with a reason, by id.

    The cases of one function go together. Raises UserError if the tests cannot be listed at all.
    """
    return _survey(gather(source, say), say)[1]


def with_every_test(error: UserError, source: Source, say: Say) -> UserError:
    """An error that advises `in_worker`, made to list all the tests that need it at once."""
    problem, advised = in_worker.split_advice(str(error))
    if not advised or isinstance(error, in_worker.AllListed):
        return error
    try:
        tests, reasons = _survey(gather(source, say), say)
    except UserError:
        return error  # Something else is wrong too, and a later build will say so.
    if not reasons:
        return error
    # The first advice may name a whole file, which stays only if all of its tests have to move.
    staying = [test for test in tests if not test.in_worker and test.id not in reasons]
    kept = [pattern for pattern in advised if not any(test.matches(pattern) for test in staying)]
    advice = in_worker.advice_for(kept, reasons)
    return UserError(f"{problem}\nThese tests cannot be isolated:\n{advice}")


def _survey(draft: Draft, say: Say) -> tuple[list[GradedTest], dict[str, str]]:
    """All the tests as pytest finds them, and what `needing_worker` returns."""
    with tempfile.TemporaryDirectory() as scratch:
        written = Path(scratch, "written")
        python = contents.lay_out(draft, written, say)
        tests = listing.list_directly(draft, written, python)
        ids = [test.id for test in tests if not test.in_worker]
        modules = Bundle(written).modules
        reasons = remote.call(python, suite.refused_tests, written / "assignment", modules, ids)
        while isolated := [t for t in tests if not t.in_worker and t.id not in reasons]:
            # The runner's copy of the files depends on which tests have been moved so far.
            root = Path(scratch, str(len(reasons)))
            marked = [dataclasses.replace(test, in_worker=test not in isolated) for test in tests]
            bundle = listing.for_isolated_tests(draft, root, python, marked, say)
            found = _try_isolated(draft, bundle, python, isolated)
            reasons |= found.reasons
            if found.is_complete:
                break
        reasons |= _entangled(draft, python, tests, reasons)
    return tests, {test.id: reasons[test.id] for test in tests if test.id in reasons}


def _entangled(
    draft: Draft, python: Path, tests: Sequence[GradedTest], reasons: dict[str, str]
) -> dict[str, str]:
    others = [test.id for test in tests if not test.in_worker and test.id not in reasons]
    if not (reasons and others):
        return {}
    texts = {name: decode(data) for name, data in draft.assignment.items() if name.endswith(".py")}
    found = remote.call(python, views.entangled, texts, list(reasons), others)
    return dict.fromkeys(found, "the code that makes it also makes a test that cannot be isolated")


@dataclasses.dataclass(frozen=True)
class _Found:
    reasons: dict[str, str]
    is_complete: bool  # Otherwise some files could not be collected, so nothing was graded.


def _try_isolated(
    draft: Draft, bundle: Bundle, python: Path, direct: Sequence[GradedTest]
) -> _Found:
    """`direct` has the tests as pytest names them."""
    with Parents(bundle, python) as parents, tempfile.TemporaryDirectory() as scratch:
        grader = Grader(parents, trusted=True)
        try:
            listed = grader.list_tests()
        except UserError as error:
            return _Found(_uncollected(error, direct), is_complete=False)
        functions = {test.function for test in direct}
        tests = [test for test in listed if test.function in functions]
        starter = Path(scratch, "starter")
        contents.write(starter, draft.starter)
        known = examples.load(draft.source.solution)
        made = examples.submissions(known, bundle, starter, Path(scratch))
        found = differences.find(bundle, python, tests, made, {}, grader)
    by_function = {test.function: found[test.id] for test in tests if test.id in found}
    lost = functions - {test.function for test in tests}
    by_function |= dict.fromkeys(lost, "pytest finds it only beside the student's code")
    reasons = {t.id: by_function[t.function] for t in direct if t.function in by_function}
    return _Found(reasons, is_complete=True)


def _uncollected(error: UserError, tests: Sequence[GradedTest]) -> dict[str, str]:
    problem, advised = in_worker.split_advice(str(error))
    files = [test for test in tests if any(map(test.matches, advised))]
    if not files:
        raise error
    # The runner explains only the first file that it could not load.
    first = " ".join(problem.splitlines()[:2])
    reason = "its file cannot be loaded isolated"
    return {t.id: f"{reason}: {first}" if first.startswith(t.file) else reason for t in files}
