"""What the runner and a worker both know of pytest, unittest, gradescope-utils and hypothesis.

With `runner/patches.py`, it is the file to check when one of them gets a new version, since only
these two change those libraries or use their private parts.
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
from collections.abc import Callable, Collection, Generator, Iterable, Iterator
from pathlib import Path
from types import CodeType
from typing import Any

import pytest
from _pytest.assertion import rewrite
from _pytest.config import ConftestImportFailure, _prepareconfig, default_plugins
from _pytest.main import FSHookProxy
from _pytest.runner import SetupState
from _pytest.skipping import xfailed_key
from gradescope_utils.autograder_utils import decorators, files

SKIPS = (unittest.SkipTest, pytest.skip.Exception, pytest.xfail.Exception)
FAILURES = (AssertionError, pytest.fail.Exception)
UNUSED_PLUGINS = (
    *("cacheprovider", "debugging", "doctest", "faulthandler", "junitxml", "pastebin", "setuponly"),
    *("setupplan", "stepwise", "terminal", "terminalprogress", "threadexception"),
    "unraisableexception",
)
Hook = Generator[None, Any, Any]


class BasePlugin:
    """What the runner's plugin and a worker's share: they keep errors, and do not report them."""

    def __init__(self) -> None:
        self.items: dict[str, Any] = {}
        self.uncollected: dict[str, BaseException] = {}  # Why a test file could not be imported.
        self.errors: list[BaseException] = []  # The running test's.

    def pytest_configure(self, config: pytest.Config) -> None:
        """pytest reads these two options even when the plugin that defines them is off."""
        config.option.trace = config.option.usepdb = False

    @pytest.hookimpl(wrapper=True, specname="pytest_make_collect_report")
    def pytest_keep_collection_error(self, collector: pytest.Collector) -> Hook:
        report = yield
        if report.call.excinfo:
            self.uncollected[collector.nodeid] = behind_wrapping(report.call.excinfo.value)
        return report

    @pytest.hookimpl(wrapper=True, specname="pytest_fixture_setup")
    def pytest_keep_fixture_error(self, fixturedef: Any, request: pytest.FixtureRequest) -> Hook:
        """pytest keeps only an `Exception`, and after a `Fault` it cannot use the fixture again."""
        try:
            return (yield)
        except BaseException as error:
            key = fixturedef.cache_key(request)
            fixturedef.cached_result = None, key, (error, error.__traceback__)
            raise

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Hook:
        """Keep every failure: of a set-up, the test, a subtest or a teardown."""
        report = yield
        further = vars(item).pop("_excinfo", None) or ()  # A unittest test can fail several times.
        errors = [info.value for info in (call.excinfo, *further) if info]
        expected = item.stash.get(xfailed_key, None)
        if errors and expected and _is_expected(errors[0], expected.raises):
            errors = [pytest.xfail.Exception(expected.reason or "it is expected to fail")]
        self.errors += errors
        return report

    @pytest.fixture(scope="class")
    def one_worker(self) -> None:
        """The build notes which class or test asks for this, and that gets a worker of its own."""

    @pytest.fixture
    def set_score(self) -> None:
        """pytest takes this parameter for a fixture. `partial_credit` passes the real one."""

    @pytest.fixture
    def set_leaderboard_value(self) -> None:
        """pytest takes this parameter for a fixture. `leaderboard` passes the real one."""


# gradescope-utils

_wrappers: list[Any] = []


def remember_score_wrappers() -> None:
    """`partial_credit` and `leaderboard` keep what a test sets on a wrapper of their own.

    Another decorator can hide that wrapper, so keep a list of them all.
    """

    def decorate_and_remember(self: object, decorate: Any, test: Any) -> Any:
        _wrappers.append(decorate(self, test))
        return _wrappers[-1]

    for kind in (decorators.partial_credit, decorators.leaderboard):
        kind.__call__ = functools.partialmethod(decorate_and_remember, kind.__call__)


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


def put_on_path(folder: Path, names: Collection[str]) -> None:
    """The named folders go first, as the folder in which unittest discovers its tests does."""
    sys.path[:0] = [str(folder / name) for name in names]


def options(folder: Path, unused_plugins: Collection[str]) -> list[str]:
    """With these, pytest reads no settings and no conftest.py from outside the folder."""
    fixed = ["-s", "-c", os.devnull, f"--rootdir={folder}", f"--confcutdir={folder}"]
    return [*fixed, "--continue-on-collection-errors", *(f"-pno:{n}" for n in unused_plugins)]


def import_plugins() -> None:
    """Load them before a student's files can stand in for the modules that they import."""
    for name in default_plugins:
        if name not in UNUSED_PLUGINS:
            importlib.import_module(f"_pytest.{name}")


def start_session(arguments: list[str], plugin: object) -> pytest.Session:
    """Do what `pytest.main` does before it collects, and leave the rest to the caller."""
    config = _prepareconfig(arguments, [plugin])
    session = pytest.Session.from_config(config)
    config._do_configure()
    config.hook.pytest_sessionstart(session=session)
    return session


def prepare_to_run(item: Any) -> None:
    # The test before may have been told of another follower, if this one was postponed.
    pytest.CallInfo.from_call(lambda: item.session._setupstate.teardown_exact(item), "teardown")
    item.repr_failure = item._repr_failure_py = lambda *_, **__: ""  # Slow, and never shown.


def run_with_hooks(item: Any, following: pytest.Item | None) -> None:
    """Run one test as pytest would, with what plugins put around it, such as warning filters."""
    prepare_to_run(item)
    item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)


def added_plugins(config: pytest.Config) -> list[Any]:
    """Each conftest.py, and the plugins of installed packages."""
    manager = config.pluginmanager
    return [*manager._conftest_plugins, *(each for each, _ in manager.list_plugin_distinfo())]


def run_in_place_of(item: Any, body: Callable[..., None], unseen_by: set[Any]) -> None:
    """Run another body under a test's name, and leave the test's fixtures and set-up alone.

    The plugins in `unseen_by` get no hook call, since one may skip later tests after a failure.
    """
    if item.cls and issubclass(item.cls, unittest.TestCase):
        decoy = type(item).from_parent(item.parent, name=item.name)
        idle: dict[str, Any] = dict.fromkeys(("setUp", "tearDown"), lambda self: None)
        idle |= dict.fromkeys(("asyncSetUp", "asyncTearDown"), _do_nothing)
        decoy._instance = item.cls(item.name)
        for name, function in {**idle, item.name: body}.items():
            setattr(decoy._instance, name, function.__get__(decoy._instance))
        decoy._obj = None
    else:
        decoy = pytest.Function.from_parent(item.parent, name=item.name, callobj=body)
    decoy.fixturenames = []
    session, set_up = item.session, item.session._setupstate
    session._setupstate = SetupState()
    if unseen_by:
        session.gethookproxy = lambda _: FSHookProxy(item.config.pluginmanager, unseen_by)
    try:
        run_with_hooks(decoy, None)
    finally:
        session._setupstate = set_up
        vars(session).pop("gethookproxy", None)


async def _do_nothing(self: object) -> None:
    pass


@functools.cache  # Rewriting an `assert` takes longer than running a small test.
def compile_as_test(source: str, path: Path, config: pytest.Config) -> CodeType:
    """Compile code as if it were in a test's file, where pytest rewrites each `assert`."""
    tree = ast.parse(source)
    if source.startswith("assert "):
        rewrite.rewrite_asserts(tree, source.encode(), str(path), config)
    return compile(tree, str(path), "exec", dont_inherit=True)


def _is_expected(error: BaseException, raises: Any) -> bool:
    """Whether an error is one that `xfail(raises=...)` allows."""
    if hasattr(raises, "matches"):
        return bool(raises.matches(error))
    return raises is None or isinstance(error, raises)


def behind_wrapping(error: BaseException) -> BaseException:
    """pytest wraps some of the errors that importing a test file or a conftest.py raises."""
    is_wrapper = isinstance(error, pytest.Collector.CollectError | ConftestImportFailure)
    return (error.__cause__ or error) if is_wrapper else error


# Decoys

# Each of these raises where a is less than b by far. The key is the name that a test would use.
_ON_TEST_CASE = {
    "fail": "()",
    "assertTrue": "(a == b)",
    "assertFalse": "(a != b)",
    "assertIsNone": "(a)",
    "assertIsNotNone": "(None)",
    "assertIn": "(a, [b])",
    "assertNotIn": "(a, [a])",
    "assertIsInstance": "(a, str)",
    "assertNotIsInstance": "(a, int)",
    "assertRegex": "(str(a), str(b))",
    "assertNotRegex": "(str(a), str(a))",
    "assertMultiLineEqual": "(str(a), str(b))",
    "assertTupleEqual": "((a,), (b,))",
    "assertSetEqual": "({a}, {b})",
    "assertDictEqual": "({a: a}, {a: b})",
    "assertRaises": "(ValueError, int, a)",
    "assertRaisesRegex": "(ValueError, str(b), int, a)",
    "assertWarns": "(Warning, int, a)",
    **dict.fromkeys(("assertEqual", "assertAlmostEqual", "assertIs"), "(a, b)"),
    **dict.fromkeys(("assertGreater", "assertGreaterEqual"), "(a, b)"),
    **dict.fromkeys(("assertLess", "assertLessEqual"), "(b, a)"),
    **dict.fromkeys(("assertNotEqual", "assertNotAlmostEqual", "assertIsNot"), "(a, a)"),
    **dict.fromkeys(("assertListEqual", "assertSequenceEqual", "assertCountEqual"), "([a], [b])"),
}
_NUMPY = "allclose equal array_equal almost_equal array_almost_equal"
# A module, the name that a test would use, and a line that has to fail. There m is the module.
_IN_MODULES = [
    ("pytest", "fail", "m.fail(str(a))"),
    ("pytest", "raises", "with m.raises(ValueError): pass"),
    ("pytest", "warns", "with m.warns(Warning): pass"),
    ("pytest", "approx", "assert a == m.approx(b)"),
    *((module, "isclose", "assert m.isclose(a, b)") for module in ("math", "numpy")),
    *(("numpy", name, f"assert m.{name}(a, b)") for name in ("allclose", "array_equal")),
    *(("numpy.testing", f"assert_{name}", f"m.assert_{name}(a, b)") for name in _NUMPY.split()),
    *(
        (
            "pandas",
            f"assert_{name}_equal",
            f"m.testing.assert_{name}_equal(*map(m.{kind}, [[a], [b]]))",
        )
        for name, kind in (("frame", "DataFrame"), ("series", "Series"), ("index", "Index"))
    ),
    ("torch", "assert_close", "m.testing.assert_close(a, b)"),
    ("torch", "allclose", "assert m.allclose(m.tensor(a), m.tensor(b))"),
    *(
        ("unittest.mock", f"assert_{name}", f"m.Mock().assert_{name}()")
        for name in ("called", "called_once", "called_with", "called_once_with", "any_call")
    ),
]
# The same for the helpers in `autograder.checks`.
_HELPERS = [
    ("expect", "m.expect(int, a, equals=b)"),
    ("expect_value", "m.expect_value('a', a, b)"),
    ("has_number", "assert m.Printed(f'a {a}', {'a': 'a'}).has_number('a', b)"),
    ("has_array", "assert m.Printed(f'a {a}', {'a': 'a'}).has_array('a', [b])"),
]


def decoy_lines(words: Collection[str], in_test_case: bool) -> Iterator[tuple[str, str]]:
    """A line that has to fail for each assertion in `words`, after the module that it calls m.

    The tests may define their own under the same name, and theirs does not have to fail.
    """
    yield "", "assert a == b"
    yield from ((module, line) for module, name, line in _IN_MODULES if name in words)
    for name, line in _HELPERS:
        if name in words and "autograder" in words:
            yield "autograder.checks", line
            if f"def {name}" not in words:  # The test's file may have imported it by name.
                yield "", line.replace("m.", "")
    for name, arguments in _ON_TEST_CASE.items():
        if in_test_case and name in words:
            owner = "m.TestCase()" if f"def {name}" in words else "self"
            yield "unittest", f"{owner}.{name}{arguments}"
