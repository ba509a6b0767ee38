"""Where an isolated check cell's verdict differs from the one in the notebook's own process."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from autograder.builder import remote, twin, unsupported
from autograder.builder.course import Source
from autograder.builder.examples import Submission
from autograder.builder.in_worker import AllListed, advice_for
from autograder.builder.notebooks.recording import in_worker
from autograder.grading.grader import Grader
from autograder.grading.parents import Parents
from autograder.model.bundle import Bundle
from autograder.model.errors import UserError
from autograder.model.results import Grade, GradedTest, Row

# A worker has neither our helpers nor the modules that only the tests have.
_STAFF_ONLY = re.compile(r"No module named|is neither in your submission nor installed")


def find(
    bundle: Bundle,
    python: Path,
    tests: Sequence[GradedTest],
    submissions: Sequence[Submission],
    grades: Mapping[Path, Grade],
) -> dict[str, str]:
    """A reason for each check that differs, by its id. The solution must come first."""
    tests = [test for test in tests if test.is_cell and not test.in_worker]
    tests = [
        test for test in tests if "autograder.checks" not in bundle.cell_checks[test.id].source
    ]
    if not tests:
        return {}
    cells = {test.id: bundle.cell_checks[test.id] for test in tests}
    sources = {id: "\n".join([*cell.imports, cell.source]) for id, cell in cells.items()}
    reasons = remote.call(python, unsupported.in_cells, sources)
    tests = [test for test in tests if test.id not in reasons]
    with Parents(bundle, python) as parents:
        grader = Grader(parents, trusted=True)
        for each in submissions:
            known = grades.get(each.folder)
            rows = known.rows if known else twin.rows_of(grader, each.folder, tests)
            ours = {row.test.id: row for row in rows if row.passed or row.usage < 1}
            chosen = [in_worker(test) for test in tests if test.id in ours]
            for theirs in twin.rows_of(grader, each.folder, chosen):
                id = theirs.test.id
                is_staff_only = each.folder == bundle.solution and _STAFF_ONLY.search(
                    theirs.message
                )
                reason = _difference(each, ours[id], theirs)
                if each.folder == bundle.solution:
                    reason = reason or twin.relies_on_an_operator(ours[id])
                if reason and not is_staff_only:
                    reasons[id] = reason
                if is_staff_only or id in reasons:
                    tests = [test for test in tests if test.id != id]
    return reasons


def refusal(source: Source, bundle: Bundle, python: Path, known: Mapping[str, str]) -> UserError:
    """The error for checks that cannot be isolated, with any others that the solution shows."""
    others = [test for test in bundle.tests if test.id not in known]
    reasons = {
        **known,
        **find(bundle, python, others, [Submission("the solution", bundle.solution)], {}),
    }
    return AllListed(
        f"{source.solution}: isolated, these checks do not mean what they mean in the notebook. "
        f"See docs/notebooks.md.\n{advice_for(bundle.config.in_worker, reasons)}"
    )


def _difference(submission: Submission, ours: Row, theirs: Row) -> str:
    if ours.passed == theirs.passed or twin.refuses_its_object(submission, ours):
        return ""
    if ours.passed:
        return f"{submission.name} passes isolated, but fails in the notebook: {twin.why(theirs)}"
    return f"{submission.name} fails isolated, but passes in the notebook: {twin.why(ours)}"
