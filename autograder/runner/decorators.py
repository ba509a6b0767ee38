"""Reading what gradescope-utils' decorators say about a test."""

from __future__ import annotations

import inspect
import math
import numbers
from pathlib import Path
from typing import Any

from gradescope_utils.autograder_utils import decorators, files

from autograder.model.config import Config
from autograder.model.errors import StaffError
from autograder.model.results import GradedTest

VISIBILITIES = ("visible", "hidden", "after_published", "after_due_date")
_wrappers: list[Any] = []


def install(submission: Path) -> None:
    """Call before any test is imported."""

    # These two keep what a test sets on their own wrapper, which other decorators can hide.
    def remember(decorate: Any) -> Any:
        return lambda self, test: _wrappers.append(decorate(self, test)) or _wrappers[-1]  # type: ignore[func-returns-value]

    for kind in (decorators.partial_credit, decorators.leaderboard):
        kind.__call__ = remember(kind.__call__)

    on_gradescope, check = files.SUBMISSION_BASE, files.check_submitted_files

    def check_submitted_files(paths: list[str], base: str = on_gradescope) -> Any:
        return check(paths, str(base).replace(on_gradescope, str(submission), 1))

    files.SUBMISSION_BASE, files.check_submitted_files = str(submission), check_submitted_files


def take(attribute: str) -> Any:
    """What the last test set with `set_score` or `set_leaderboard_value`, forgotten from now."""
    values = [vars(w).pop(attribute) for w in _wrappers if attribute in vars(w)]
    return values[-1] if values else None


def number(value: Any) -> float | None:
    """A finite number of any kind as a float; otherwise None."""
    try:
        return float(value) if isinstance(value, numbers.Real) and math.isfinite(value) else None
    except OverflowError:
        return None


def describe(item: Any, spec: Config) -> GradedTest:
    """The check for a pytest item."""
    test = item.function
    if type(test).__module__ == decorators.__name__ or hasattr(test, "val"):
        raise StaffError(f"{item.nodeid}: a decorator is missing its parentheses")
    public = item.nodeid.partition("::")[0] in spec.starter
    weight = getattr(test, "__weight__", spec.public.weight if public else None)
    tags = getattr(test, "__tags__", [spec.public.tag] if public and spec.public.tag else [])
    visibility = getattr(test, "__visibility__", "")  # The build fills in the default.
    if weight is not None and not (number(weight) is not None and weight >= 0):
        raise StaffError(f"{item.nodeid}: the weight must be a number from 0 up, not {weight!r}")
    if visibility and visibility not in VISIBILITIES:
        raise StaffError(f"{item.nodeid}: visibility must be one of {', '.join(VISIBILITIES)}")
    title = inspect.cleandoc(test.__doc__ or "").partition("\n")[0]
    case = item.name.removeprefix(item.originalname)
    return GradedTest(
        id=item.nodeid,
        name=f"{title} {case}".strip() if title else item.nodeid.partition("::")[2],
        weight=number(weight),
        tags=list(map(str, tags)),
        visibility=visibility,
        number=getattr(test, "__number__", None),
        leaderboard=getattr(test, "__leaderboard_column__", None),
        order=getattr(test, "__leaderboard_sort_order__", "desc"),
    )
