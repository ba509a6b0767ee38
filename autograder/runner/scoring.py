"""From what a test raised to its score and message."""

from __future__ import annotations

import unittest
from collections.abc import Sequence

import pytest

from autograder.checks.calls import Mismatch, diagnose, located
from autograder.model.errors import StaffError
from autograder.model.results import GRADER_FAULT, GradedTest, Row
from autograder.proxy import feedback
from autograder.proxy.exceptions import fault_of
from autograder.proxy.session import Session
from autograder.runner import decorators
from autograder.runner.guard import staff_line

_SKIPS = (unittest.SkipTest, pytest.skip.Exception, pytest.xfail.Exception)
_FAILURES = (AssertionError, pytest.fail.Exception)


def summary(error: BaseException) -> str:
    if fault := fault_of(error):
        return str(fault)
    return str(error) if isinstance(error, StaffError) else f"{type(error).__name__}: {error}"


def judge(check: GradedTest, errors: Sequence[BaseException], session: Session) -> tuple[Row, str]:
    """The row for a finished test, and the student's function that is to blame, if one is."""
    weight = check.weight or 0
    row = Row(check, 0 if errors else weight, image=session.image, ran_code=session.ran_code)
    set_score, value = decorators.take("__score__"), decorators.take("__leaderboard_value__")
    if set_score is not None and not any(isinstance(error, _SKIPS) for error in errors):
        row.score = round(min(max(decorators.number(set_score) or 0, 0), weight), 6)
    row.passed = not errors and row.score == weight
    row.value = value[:200] if isinstance(value, str) else decorators.number(value)
    culprit = _explain(row, errors[0], session) if errors else ""
    hint = session.hint if errors and not row.cause else ""
    row.message = "\n\n".join(filter(None, (row.message, hint, session.remark)))
    return row, culprit


def _mismatch(error: BaseException, session: Session) -> Mismatch | None:
    if isinstance(error, Mismatch):
        return error
    return None if session.used_run or isinstance(error, StaffError) else diagnose(session)


def _explain(row: Row, error: BaseException, session: Session) -> str:
    row.trace = staff_line(error, session.bundle.assignment)
    last = session.calls[-1] if session.calls and not session.used_run else None
    if fault := fault_of(error):
        row.message, row.cause = str(fault), fault.cause
    elif isinstance(error, _SKIPS):
        row.message = f"Skipped, so it earns nothing: {error}"
        return ""
    elif type(error) in (ChildProcessError, NameError):
        row.message, row.grader_fault = GRADER_FAULT, True
        row.trace += f"\n{summary(error)}"
        return ""
    elif mismatch := _mismatch(error, session):
        row.message, row.mistake, last = str(mismatch), mismatch.mistake, mismatch.call
    else:
        # Any other exception most often means that the test could not use a wrong result.
        row.doubtful = not isinstance(error, _FAILURES)
        row.message = str(error).strip() or "The check failed."
        if row.doubtful:
            row.message = f"The check could not use your result ({summary(error)})."
            if isinstance(error, TypeError) and session.unbound:  # As in raises(MissingClass).
                row.message, row.cause = str(session.unbound[0]), session.unbound[0].cause
            row.trace += f"\n{summary(error)}"
        else:
            row.message = row.message.partition("\nassert ")[0]  # The author's words are enough.
        if last and last.returned:
            result = feedback.describe(last.result)
            row.message += f"\nThe last call was {last}, which returned {result}.{located(last)}"
    return last.function.label if last else ""
