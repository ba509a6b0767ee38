"""One test file under pytest, whose tests run one at a time as the runner asks for them."""

from __future__ import annotations

import builtins
import importlib
import re
import sys
import tempfile
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from autograder import wire
from autograder.worker import channel, meter, tracebacks
from autograder.worker.testing import decoys, helpers, patches
from autograder.worker.testing.watcher import Watcher

_UNUSED_PLUGINS = (
    "cacheprovider debugging doctest faulthandler junitxml pastebin setuponly setupplan stepwise "
    "terminal terminalprogress threadexception unraisableexception"
)
_INPUT = builtins.input
_FRAMEWORKS = {name: sys.modules[name] for name in ("pytest", "unittest", "gradescope_utils")}
Hook = Generator[None, Any, Any]

patches.import_plugins(leave_out=_UNUSED_PLUGINS.split())


class Plugin:
    def __init__(self) -> None:
        self.items: dict[str, Any] = {}
        self.words: set[str] = set()  # These are all the names in the tests' source.
        self.errors: list[BaseException] = []
        self.was_called = False
        self.watcher = Watcher([])

    @pytest.hookimpl(wrapper=True)
    def pytest_load_initial_conftests(self) -> Hook:
        with meter.charged(to_student=True):
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self) -> Hook:
        report = yield
        self.errors += filter(None, [patches.collection_error(report)])
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Hook:
        channel.send("set up")
        self.was_called = True
        with self.watcher:
            return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Hook:
        report = yield
        self.errors += patches.take_errors(item, call)
        return report

    @pytest.fixture
    def set_score(self) -> None:
        """pytest takes this parameter for a fixture. `partial_credit` passes the real one."""

    @pytest.fixture
    def set_leaderboard_value(self) -> None:
        """pytest takes this parameter for a fixture. `leaderboard` passes the real one."""

    @pytest.fixture(scope="class")
    def one_worker(self) -> None:
        """Isolated tests ask for this in order to share a worker. Here they always do."""


_plugin = Plugin()


def load(file: str, code_files: tuple[str, ...], import_path: tuple[str, ...]) -> bytes:
    """Start pytest, and have it import a test file. `code_files` are all of the tests' own."""
    folder = Path.cwd()
    try:
        with meter.charged(to_student=False):
            _prepare(folder, code_files)
            patches.put_on_path(folder, import_path)
            options = patches.options(folder, _UNUSED_PLUGINS.split())
            options += [f"--basetemp={tempfile.gettempdir()}/pytest", str(folder / file)]
            session = patches.start_session(options, _plugin)
        session.config.hook.pytest_collection(session=session)
        _plugin.items = {item.nodeid: item for item in session.items}
    except BaseException as error:
        _plugin.errors.append(patches.behind_wrapping(error))
    return _report()


def run(test_id: str, following: str | None, a: int, b: int) -> bytes:
    """Run a test or, if the two numbers differ, a decoy that goes by the same name."""
    _plugin.errors, _plugin.was_called = [], False
    item = _plugin.items.get(test_id)
    if item and a == b:
        patches.run_with_hooks(item, _plugin.items.get(following or ""))
    elif item:
        patches.run_in_place_of(item, decoys.body(item, _plugin.words, a, b))
    return _report()


def _prepare(folder: Path, code_files: tuple[str, ...]) -> None:
    for name in code_files:
        _plugin.words.update(re.findall(r"\w+", (folder / name).read_text(errors="replace")))
    _plugin.watcher = Watcher(code_files)
    importlib.invalidate_caches()  # The tests' files may have come since this worker started.
    sys.modules.update(_FRAMEWORKS)  # A student's file of the same name must not replace one.
    builtins.input = _INPUT  # Only the real one reads from a `sys.stdin` that a test has set.
    helpers.install(folder)
    patches.remember_score_wrappers()
    patches.steady_hypothesis(folder / name for name in code_files)
    patches.redirect_submitted_files(folder)


def _report() -> bytes:
    """These are bytes, so that the runner can read them as plain data with no handle in it."""
    errors, (score, value) = _plugin.errors, patches.take_set_values()
    report = {
        "called": _plugin.was_called,
        "ran_code": _plugin.watcher.saw_student_code,
        "failure": _describe(errors[0]) if errors else None,
        "skipped": any(isinstance(error, patches.SKIPS) for error in errors),
        "score": None if score is None else patches.finite_number(score) or 0.0,
        "value": str(value)[:200] if isinstance(value, str) else patches.finite_number(value),
    }
    return wire.dumps(report)


def _describe(error: BaseException) -> dict[str, Any]:
    while isinstance(inner := getattr(error, "exceptions", None), tuple) and inner:
        error = inner[0]  # pytest puts the errors of several teardowns in a group.
    described = tracebacks.describe(error)
    kept = {name: described[name] for name in ("lineage", "message", "frames")}
    return kept | {"is_assertion": isinstance(error, patches.FAILURES)}
