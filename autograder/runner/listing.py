"""Finding an assignment's tests for the build, and reading their decorators."""

from __future__ import annotations

import inspect
import os
import sys
from pathlib import Path
from typing import Any

import pytest
from gradescope_utils.autograder_utils import decorators

from autograder.model.bundle import Bundle
from autograder.model.config import Config
from autograder.model.errors import StaffError
from autograder.model.events import Event
from autograder.model.results import GradedTest
from autograder.model.storage import files_in
from autograder.proxy.session import Session
from autograder.runner import hosting, patches, scoring
from autograder.worker.testing import frameworks
from autograder.worker.testing.frameworks import finite_number

VISIBILITIES = ("visible", "after_due_date", "after_published", "hidden")  # They run in this order.


def test_files(bundle: Bundle) -> list[str]:
    folder, imported = bundle.assignment, bundle.config.imported
    if imported and imported.test_files:
        return sorted({str(path) for each in imported.test_files for path in folder.glob(each)})
    found = sorted({*folder.rglob("test*.py"), *folder.rglob("*_test.py")})
    return [str(path) for path in found if not path.is_relative_to(folder / "data")]


def report(plugin: frameworks.BasePlugin, session: Session, folder: Path) -> None:
    """Send the tests that pytest has collected, and why any file could not be imported."""
    config = session.bundle.config
    for file, error in plugin.uncollected.items():
        # An imported suite may skip a whole file, whose tests are then not graded.
        if not (config.imported and isinstance(error, frameworks.SKIPS)):
            problem = f"{scoring.line_of_test(error, folder) or file}\n{scoring.summary(error)}"
            session.reporter.send(Event.UNLOADABLE, [file.partition("::")[0], problem])
    for item in plugin.items.values():
        session.reporter.send(Event.TEST, _describe(item, config))


def list_directly(session: Session) -> None:
    """Report the tests as plain pytest finds them beside the solution, with no proxies."""
    bundle, folder = session.bundle, session.workers.new_folder().path
    names = [path.relative_to(bundle.assignment).as_posix() for path in files_in(bundle.assignment)]
    names = [name for name in names if name not in bundle.config.submit]
    hosting.add_tests(folder, dict.fromkeys(names, bundle.assignment.name), bundle)
    files = [str(folder / os.path.relpath(f, bundle.assignment)) for f in test_files(bundle)]
    os.chdir(folder)
    frameworks.put_on_path(folder, [*bundle.config.stock.import_path, "."])
    frameworks.redirect_submitted_files(folder / bundle.config.stock.submitted_to)
    collector = _Collector()
    with patches.captured() as printed:
        options = [*frameworks.options(folder, ["cacheprovider", "faulthandler"]), "--collect-only"]
        options += bundle.config.stock.pytest_options
        status = pytest.main([*options, *files], [collector]) if files else pytest.ExitCode.OK
    is_done = status in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
    if not (is_done or collector.uncollected):
        raise StaffError(f"pytest stopped with {status!r}: {printed.getvalue()}")
    report(collector, session, folder)


class _Collector(frameworks.BasePlugin):
    _last_top: Path | None = None  # pytest put this folder on the import path for the last file.

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        """Two folders can each have a main.py, as each file of tests has a worker of its own."""
        if not isinstance(collector, pytest.Module):
            return
        top = next(each for each in collector.path.parents if not (each / "__init__.py").exists())
        last, self._last_top = self._last_top, top
        if not last or last == top:
            return
        for name in list(sys.modules):
            path = Path(last, *name.split("."))
            if getattr(sys.modules[name], "__file__", "") in (f"{path}.py", f"{path}/__init__.py"):
                del sys.modules[name]

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self.items = {item.nodeid: item for item in session.items}


def _describe(item: Any, config: Config) -> GradedTest:
    """A pytest item, as a line of the rubric."""
    test = item.function
    if type(test).__module__ == decorators.__name__ or hasattr(test, "val"):
        raise StaffError(f"{item.nodeid}: a decorator is missing its parentheses")
    classes = [node.obj for node in item.iter_parents() if isinstance(node, pytest.Class)]
    if any(hasattr(each, "__weight__") or hasattr(each, "__number__") for each in classes):
        raise StaffError(f"{item.nodeid}: move @weight and @number from the class to each test")
    if not config.imported and any(map(item.get_closest_marker, ("visibility", *VISIBILITIES[1:]))):
        raise StaffError(f"{item.nodeid}: no pytest.mark hides a test; use @visibility(...)")
    owners = [test, *classes]
    public = item.nodeid.partition("::")[0] in config.starter
    weight = getattr(test, "__weight__", config.public.weight if public else config.stock.weight)
    weight = config.stock.weights.get(item.nodeid, weight)
    tags = [tag for owner in owners for tag in getattr(owner, "__tags__", ())]
    tags = tags or ([config.public.tag] if public and config.public.tag else [])
    usual = "" if hasattr(test, "__leaderboard_column__") else config.stock.visibility.get("*", "")
    visibility = _nearest(owners, "__visibility__") or usual  # The build fills in an empty one.
    visibility = config.stock.visibility.get(item.nodeid, visibility)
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
        tags=list(dict.fromkeys(map(str, tags))),
        visibility=visibility,
        number=getattr(test, "__number__", None),
        leaderboard=getattr(test, "__leaderboard_column__", None),
        order=getattr(test, "__leaderboard_sort_order__", "desc"),
        limits={k: v for each in owners[::-1] for k, v in getattr(each, "__limits__", {}).items()},
        hide_errors=str(_nearest(owners, "__hide_errors__") or ""),
        worker=_own_worker(item),
        # gradescope-utils allows a bonus and a penalty, and an imported suite may count on them.
        unbounded=bool(config.imported) and _takes_set_score(test),
    )


def _nearest(owners: list[Any], name: str) -> Any:
    """What a decorator set on a test, or else on the innermost class around it."""
    return next((getattr(owner, name) for owner in owners if hasattr(owner, name)), None)


def _takes_set_score(test: Any) -> bool:
    parameters = inspect.signature(test).parameters.values()
    return any(each.name == "set_score" or each.kind is each.VAR_KEYWORD for each in parameters)


def _own_worker(item: Any) -> str:
    """The id of the test, class or file that asks for the `one_worker` fixture, if any does."""
    marked = item.iter_markers_with_node("usefixtures")
    asker = next((node for node, mark in marked if "one_worker" in mark.args), item)
    return str(asker.nodeid) if "one_worker" in item.fixturenames else ""
