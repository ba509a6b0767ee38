"""Reading what gradescope-utils' decorators say about a test."""

from __future__ import annotations

import inspect
from typing import Any

from gradescope_utils.autograder_utils import decorators

from autograder.model.config import Config
from autograder.model.errors import StaffError
from autograder.model.results import GradedTest
from autograder.worker.testing.patches import finite_number

VISIBILITIES = ("visible", "hidden", "after_published", "after_due_date")


def describe(item: Any, config: Config) -> GradedTest:
    """A pytest item, as a line of the rubric."""
    test = item.function
    if type(test).__module__ == decorators.__name__ or hasattr(test, "val"):
        raise StaffError(f"{item.nodeid}: a decorator is missing its parentheses")
    public = item.nodeid.partition("::")[0] in config.starter
    usual_weight = config.imported.weight if config.imported else None
    weight = getattr(test, "__weight__", config.public.weight if public else usual_weight)
    tags = getattr(test, "__tags__", [config.public.tag] if public and config.public.tag else [])
    visibility = getattr(test, "__visibility__", "")  # The build fills in the default.
    if weight is not None and not (finite_number(weight) is not None and weight >= 0):
        raise StaffError(f"{item.nodeid}: the weight must be a number from 0 up, not {weight!r}")
    if visibility and visibility not in VISIBILITIES:
        raise StaffError(f"{item.nodeid}: visibility must be one of {', '.join(VISIBILITIES)}")
    title = inspect.cleandoc(test.__doc__ or "").partition("\n")[0]
    case = item.name.removeprefix(item.originalname)
    return GradedTest(
        id=item.nodeid,
        name=f"{title} {case}".strip() if title else item.nodeid.partition("::")[2],
        weight=finite_number(weight),
        tags=list(map(str, tags)),
        visibility=visibility,
        number=getattr(test, "__number__", None),
        leaderboard=getattr(test, "__leaderboard_column__", None),
        order=getattr(test, "__leaderboard_sort_order__", "desc"),
        limits=getattr(test, "__limits__", {}),
        hide_errors=str(getattr(test, "__hide_errors__", None) or ""),
        # gradescope-utils allows a bonus and a penalty, and an imported suite may count on them.
        unbounded=bool(config.imported) and _takes_set_score(test),
    )


def _takes_set_score(test: Any) -> bool:
    parameters = inspect.signature(test).parameters.values()
    return any(each.name == "set_score" or each.kind is each.VAR_KEYWORD for each in parameters)
