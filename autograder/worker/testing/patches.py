"""The changes to pytest, gradescope-utils and hypothesis, and the uses of their private parts, that
a worker needs. The runner shares some of them, and has the rest in `runner/patches.py`. When one of
those libraries gets a new version, these are the two files to check.
"""

from __future__ import annotations

import ast
import functools
import importlib
import importlib.util
import math
import numbers
import os
import sys
import unittest
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from types import CodeType
from typing import Any

import pytest
from _pytest.assertion import rewrite
from _pytest.config import ConftestImportFailure, _prepareconfig, default_plugins
from _pytest.runner import SetupState
from _pytest.skipping import xfailed_key
from gradescope_utils.autograder_utils import decorators, files

SKIPS = (unittest.SkipTest, pytest.skip.Exception, pytest.xfail.Exception)
FAILURES = (AssertionError, pytest.fail.Exception)


# gradescope-utils

_wrappers: list[Any] = []


def remember_score_wrappers() -> None:
    """`partial_credit` and `leaderboard` keep what a test sets on a wrapper of their own.

    Another decorator can hide that wrapper, so keep a list of them all.
    """

    def remembering(decorate: Any) -> Any:
        def decorate_and_remember(self: object, test: Any) -> Any:
            _wrappers.append(decorate(self, test))
            return _wrappers[-1]

        return decorate_and_remember

    for kind in (decorators.partial_credit, decorators.leaderboard):
        kind.__call__ = remembering(kind.__call__)


def take_set_values() -> tuple[Any, Any]:
    """What the last test gave `set_score` and `set_leaderboard_value`, which is then forgotten."""

    def take(attribute: str) -> Any:
        values = [vars(each).pop(attribute) for each in _wrappers if attribute in vars(each)]
        return values[-1] if values else None

    return take("__score__"), take("__leaderboard_value__")


def redirect_submitted_files(submission: Path) -> None:
    """Have `check_submitted_files` look in the unpacked submission, wherever that is."""
    on_gradescope, original = files.SUBMISSION_BASE, files.check_submitted_files

    def check_submitted_files(paths: list[str], base: str = on_gradescope) -> Any:
        return original(paths, str(base).replace(on_gradescope, str(submission), 1))

    files.SUBMISSION_BASE, files.check_submitted_files = str(submission), check_submitted_files


def finite_number(value: Any) -> float | None:
    """A finite number of any kind as a float; otherwise None."""
    try:
        return float(value) if isinstance(value, numbers.Real) and math.isfinite(value) else None
    except OverflowError:
        return None


# hypothesis


def steady_hypothesis(tests: Iterable[Path]) -> None:
    """Its time limits would let the machine's load decide, and its explanations start git."""
    spec = importlib.util.find_spec("hypothesis")
    if not spec or "-packages" not in (spec.origin or ""):
        return  # It is not installed, or the name is that of a module of the assignment's.
    if not any(b"hypothesis" in path.read_bytes() for path in tests):
        return
    hypothesis = importlib.import_module("hypothesis")
    hypothesis.settings.register_profile(
        "gradepack",
        deadline=None,
        suppress_health_check=[hypothesis.HealthCheck.too_slow],
        database=None,
        phases=[phase for phase in hypothesis.Phase if phase.name != "explain"],
    )
    hypothesis.settings.load_profile("gradepack")


# pytest


def turn_off_debugger(config: pytest.Config) -> None:
    """pytest reads these two options even when the plugin that defines them is off."""
    config.option.trace = config.option.usepdb = False


def put_on_path(folder: Path, names: Collection[str]) -> None:
    """These go first, as the folder in which unittest discovers its tests does."""
    sys.path[:0] = [str(folder / name) for name in names]


def options(folder: Path, unused_plugins: Collection[str]) -> list[str]:
    """With these, pytest reads no settings and no conftest.py from outside the folder."""
    fixed = ["-s", "-c", os.devnull, f"--rootdir={folder}", f"--confcutdir={folder}"]
    return [*fixed, "--continue-on-collection-errors", *(f"-pno:{n}" for n in unused_plugins)]


def import_plugins(leave_out: Collection[str]) -> None:
    for name in default_plugins:
        if name not in leave_out:
            importlib.import_module(f"_pytest.{name}")


def start_session(arguments: list[str], plugin: object) -> pytest.Session:
    """Do what `pytest.main` does before it collects, and leave the rest to the caller."""
    config = _prepareconfig(arguments, [plugin])
    turn_off_debugger(config)
    session = pytest.Session.from_config(config)
    config._do_configure()
    config.hook.pytest_sessionstart(session=session)
    return session


def prepare_to_run(item: Any) -> None:
    # The test before may have been told of another follower, if this one was postponed.
    pytest.CallInfo.from_call(lambda: item.session._setupstate.teardown_exact(item), "teardown")
    item.repr_failure = item._repr_failure_py = lambda *_, **__: ""  # It is slow, and not shown.


def run_with_hooks(item: Any, following: pytest.Item | None) -> None:
    """Run one test as pytest would, with what plugins put around it, such as warning filters."""
    prepare_to_run(item)
    item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)


def run_in_place_of(item: Any, body: Callable[..., None]) -> None:
    """Run another body under a test's name, and leave the test's fixtures and set-up alone."""
    if item.cls and issubclass(item.cls, unittest.TestCase):
        twin = type(item).from_parent(item.parent, name=item.name)
        idle: dict[str, Any] = dict.fromkeys(("setUp", "tearDown"), lambda self: None)
        idle |= dict.fromkeys(("asyncSetUp", "asyncTearDown"), _do_nothing)
        twin._instance = item.cls(item.name)
        for name, function in {**idle, item.name: body}.items():
            setattr(twin._instance, name, function.__get__(twin._instance))
        twin._obj = None
    else:
        twin = pytest.Function.from_parent(item.parent, name=item.name, callobj=body)
    twin.fixturenames = []
    session, set_up = item.session, item.session._setupstate
    session._setupstate = SetupState()
    try:
        run_with_hooks(twin, None)
    finally:
        session._setupstate = set_up


async def _do_nothing(self: object) -> None:
    pass


@functools.cache  # Rewriting an `assert` takes longer than running a small test.
def compile_as_test(source: str, path: Path, config: pytest.Config) -> CodeType:
    """Compile code as if it were in a test's file, where pytest rewrites each `assert`."""
    tree = ast.parse(source)
    if source.startswith("assert "):
        rewrite.rewrite_asserts(tree, source.encode(), str(path), config)
    return compile(tree, str(path), "exec", dont_inherit=True)


def take_errors(item: pytest.Item, call: pytest.CallInfo[None]) -> list[BaseException]:
    """A unittest test can fail more than once, and pytest reports only the first failure."""
    further = vars(item).pop("_excinfo", None) or ()
    errors = [info.value for info in (call.excinfo, *further) if info]
    expected = item.stash.get(xfailed_key, None)
    if errors and expected and _is_expected(errors[0], expected.raises):
        return [pytest.xfail.Exception(expected.reason or "it is expected to fail")]
    return errors


def _is_expected(error: BaseException, raises: Any) -> bool:
    """Whether an error is one that `xfail(raises=...)` allows."""
    if hasattr(raises, "matches"):
        return bool(raises.matches(error))
    return raises is None or isinstance(error, raises)


def collection_error(report: Any) -> BaseException | None:
    """What stopped a test file from being imported."""
    return behind_wrapping(report.call.excinfo.value) if report.call.excinfo else None


def behind_wrapping(error: BaseException) -> BaseException:
    """pytest wraps some of the errors that importing a test file or a conftest.py raises."""
    is_wrapper = isinstance(error, pytest.Collector.CollectError | ConftestImportFailure)
    return (error.__cause__ or error) if is_wrapper else error
