"""One test file under pytest, whose tests run one at a time as the runner asks for them."""

from __future__ import annotations

import builtins
import contextlib
import importlib
import io
import re
import sys
import tempfile
import unittest
from collections.abc import Callable, Collection
from pathlib import Path
from types import FrameType
from typing import Any

import pytest

from autograder import wire
from autograder.wire.messages import Note
from autograder.worker import channel, helpers, meter, modules, tracebacks
from autograder.worker.testing import frameworks
from autograder.worker.testing.frameworks import Hook

# Watching slows a test down, so it ends at the first call of student code, or after this many.
_MAX_EVENTS = 5000
# A decoy takes these attributes from its test, so that the two look alike.
_LOOKS = ("__name__", "__qualname__", "__module__", "__doc__", "__weight__", "__visibility__")
_FROM_THE_FILE = ("__name__", "__file__", "expect", "expect_value", "Printed")
_INPUT = builtins.input
_AS_IT_IS = contextlib.nullcontext()
_FRAMEWORKS = {name: sys.modules[name] for name in ("pytest", "unittest", "gradescope_utils")}

frameworks.import_plugins()


class _Buffer(io.StringIO):
    def __init__(self) -> None:
        super().__init__()
        self._shown = sys.stdout

    def write(self, text: str) -> int:
        self._shown.write(text)
        return super().write(text)


class _WorkerPlugin(frameworks.BasePlugin):
    def __init__(self) -> None:
        super().__init__()
        self.words: set[str] = set()  # All the names in the tests' source, each with any `def`.
        self.test_files: Collection[str] = ()
        self.authors: set[object] = set()  # The plugins that came with the tests.
        self.was_called = self.ran_code = self.is_buffered = False
        self.events_left = 0

    @pytest.hookimpl(wrapper=True)
    def pytest_load_initial_conftests(self) -> Hook:
        with meter.charged(to_student=True):
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Hook:
        channel.send(Note.SET_UP)
        self.was_called = True
        if self.events_left and sys.getprofile() is None:
            sys.setprofile(self._watch)
        try:
            # gradescope-utils' runner gives each test a StringIO for its output, which it may read.
            with contextlib.redirect_stdout(_Buffer()) if self.is_buffered else _AS_IT_IS:
                return (yield)
        finally:
            if sys.getprofile() == self._watch:
                sys.setprofile(None)

    def _watch(self, frame: FrameType, event: str, _: object) -> None:
        """Notice whether a test calls student code at all. The build asks that of the starter."""
        self.events_left -= 1
        if event == "call" and (file := modules.own(frame.f_code.co_filename)):
            self.ran_code = file not in self.test_files
        if self.ran_code or self.events_left < 0:
            sys.setprofile(None)


_plugin = _WorkerPlugin()


def load(
    file: str,
    code_files: Collection[str],
    path: Collection[str],
    submitted_to: str,
    buffered: bool,
    settings: Collection[str],
) -> bytes:
    """Start pytest, and have it import a test file. `code_files` are all of the tests' own."""
    folder, _plugin.is_buffered = Path.cwd(), buffered
    try:
        with meter.charged(to_student=False):
            _prepare(folder, code_files)
            frameworks.put_on_path(folder, path)
            frameworks.redirect_submitted_files(folder / submitted_to)
            options = [*frameworks.options(folder, frameworks.UNUSED_PLUGINS), *settings]
            options += [f"--basetemp={tempfile.gettempdir()}/pytest", str(folder / file)]
            session = frameworks.start_session(options, _plugin)
        session.config.hook.pytest_collection(session=session)
        _plugin.authors = set(filter(_is_authors, frameworks.added_plugins(session.config)))
        _plugin.items = {item.nodeid: item for item in session.items}
        _plugin.errors += _plugin.uncollected.values()
    except BaseException as error:
        _plugin.errors.append(frameworks.behind_wrapping(error))
    return _report()


def _is_authors(plugin: object) -> bool:
    file = getattr(plugin, "__file__", None)
    return bool(file) and modules.own(str(file)) in (None, *_plugin.test_files)


def run(test_id: str, following: str | None, a: int, b: int) -> bytes:
    """Run a test or, if the two numbers differ, a decoy that goes by the same name."""
    _plugin.errors, _plugin.was_called, _plugin.ran_code = [], False, False
    _plugin.events_left = _MAX_EVENTS if a == b else 0  # A decoy calls no student code.
    item = _plugin.items.get(test_id)
    if item and a == b:
        frameworks.run_with_hooks(item, _plugin.items.get(following or ""))
    elif item:
        frameworks.run_in_place_of(item, _decoy(item, a, b), _plugin.authors)
    return _report()


def _decoy(item: Any, a: int, b: int) -> Callable[..., None]:
    """A body for a test that tries each assertion in the tests, and passes if any lets it by."""

    def decoy(self: Any = None) -> None:
        in_test_case = isinstance(self, unittest.TestCase)
        own = {name: getattr(item.module, name, None) for name in _FROM_THE_FILE}
        for module, line in frameworks.decoy_lines(_plugin.words, in_test_case):
            names = own | {"self": self, "a": a, "b": b, "m": sys.modules.get(module)}
            code = frameworks.compile_as_test(line, item.path, item.config)
            with contextlib.suppress(BaseException):
                exec(code.replace(co_name=item.originalname), names)
                return
        raise AssertionError(f"{a} != {b}")

    decoy.__code__ = decoy.__code__.replace(co_name=item.originalname, co_filename=str(item.path))
    for name in _LOOKS:
        if hasattr(item.function, name):
            setattr(decoy, name, getattr(item.function, name))
    return decoy


def _prepare(folder: Path, code_files: Collection[str]) -> None:
    for name in code_files:
        source = (folder / name).read_text(errors="replace")
        _plugin.words.update(re.findall(r"(?:def )?\w+", source))
    _plugin.test_files = code_files
    importlib.invalidate_caches()  # The tests' files may have come since this worker started.
    sys.modules.update(_FRAMEWORKS)  # A student's file of the same name must not replace one.
    builtins.input = _INPUT  # Only the real one reads from a `sys.stdin` that a test has set.
    helpers.install(folder)
    frameworks.remember_score_wrappers()
    frameworks.steady_hypothesis(folder / name for name in code_files)


def _report() -> bytes:
    """Bytes, so that the runner can read them as plain data with no handle in it."""
    errors, (score, value) = _plugin.errors, frameworks.take_set_values()
    report = {
        "called": _plugin.was_called,
        "ran_code": _plugin.ran_code,
        "failure": _describe(errors[0]) if errors else None,
        "skipped": any(isinstance(error, frameworks.SKIPS) for error in errors),
        "score": None if score is None else frameworks.finite_number(score) or 0.0,
        "value": str(value)[:200] if isinstance(value, str) else frameworks.finite_number(value),
    }
    return wire.dumps(report)


def _describe(error: BaseException) -> dict[str, Any]:
    while isinstance(inner := getattr(error, "exceptions", None), tuple) and inner:
        error = inner[0]  # pytest puts the errors of several teardowns in a group.
    described = tracebacks.describe(error)
    kept = {name: described[name] for name in ("lineage", "message", "frames")}
    return kept | {
        "is_assertion": isinstance(error, frameworks.FAILURES),
        "helper": helpers.explain(error),
    }
