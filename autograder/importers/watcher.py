"""What each Python of a suite's own run loads first, to write down what it does.

It is copied out of the harness, so it uses only the standard library. pytest loads it as a plugin
too, hence PYTEST_DONT_REWRITE.
"""

from __future__ import annotations

import os
import sys
import traceback
import unittest
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from os import fsdecode, getcwd, write  # These names are safe from a test's patches.
from typing import Any

_IN_RESULTS = dict.fromkeys(("points", "max_score", "weight"), "max_score")
_IN_RESULTS["visibility"] = "visibility"
_PLAIN = (int, float, str)
_home, _log = "", -1
_noted: set[tuple[Any, ...]] = set()  # Since the last test began.


def start(home: str) -> None:
    """`home` holds the copy of /autograder, and the log."""
    global _home, _log
    _home, _log = home, os.open(f"{home}/log", os.O_WRONLY | os.O_APPEND)
    _note("process", " ".join(sys.orig_argv[1:]))
    sys.addaudithook(_audit)
    _around(SourceFileLoader, "get_code", _get_code)
    _around(os, "stat", _stat)
    _around(unittest.TestCase, "run", _run)
    _around(unittest.TestLoader, "loadTestsFromModule", _load)
    for name in ("addError", "addFailure"):
        _around(unittest.TestResult, name, _fail)
    for name in ("addSkip", "addExpectedFailure"):
        _around(unittest.TestResult, name, _skip)


def _note(*event: Any) -> None:
    write(_log, f"{event!a}\n".encode())


def _around(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    original = getattr(owner, name)
    setattr(owner, name, lambda *args, **options: wrapper(original, *args, **options))


def _absolute(path: Any) -> str:
    return name if (name := fsdecode(path)).startswith("/") else f"{getcwd()}/{name}"


def _get_code(get_code: Any, loader: SourceFileLoader, name: str) -> Any:
    if (path := _absolute(loader.path)).startswith(_home):
        _note("ran", path, "__main__" if sys.argv[:1] == ["-m"] else name)
    return get_code(loader, name)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "cpython.run_file":
        _note("ran", _absolute(arguments[0]), "__main__")
    if event == "open":
        _use(arguments[0], "write" if arguments[2] & os.O_TRUNC else "read")
    elif event in ("os.listdir", "os.scandir", "os.chdir", "cpython.run_file"):
        _use(arguments[0])
    elif event == "subprocess.Popen":
        for word in " ".join(map(fsdecode, arguments[1])).split():
            _use(word)


def _use(path: Any, how: str = "") -> None:
    if isinstance(path, str | bytes | os.PathLike) and (path := _absolute(path)).startswith(_home):
        stack = [frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe())]
        is_import = "importlib" in next((file for file in stack if file != __file__), "")
        if (use := (path, how, is_import, *sorted({*map(_absolute, stack)}))) not in _noted:
            _noted.add(use)
            _note("used", *use)


def _stat(stat: Any, path: Any, **options: Any) -> Any:
    """gradescope-utils looks for submitted files by a path of its own, which was not rewritten."""
    if isinstance(path, str) and path.startswith("/autograder/"):
        path = _home + path
    _use(path)
    return stat(path, **options)


def _begin(file: object, function: object, marks: dict[str, Any], **test: Any) -> None:
    """Whichever plugin has given the test its points, it has put them on the function."""
    _noted.clear()
    found = {name.strip("_"): value for name, value in getattr(function, "__dict__", {}).items()}
    found = {name: value for name, value in (marks | found).items() if type(value) in _PLAIN}
    row = {key: found[name] for name, key in _IN_RESULTS.items() if name in found}
    folders = [folder for folder in map(_absolute, sys.path) if folder.startswith(_home)]
    _note("began", _absolute(str(file)), getcwd(), folders, test | {"row": row})


# unittest


def _run(run: Any, test: unittest.TestCase, result: Any = None) -> Any:
    kind, method = type(test), test._testMethodName
    module = sys.modules.get(kind.__module__)
    is_plain = kind.__init__ is unittest.TestCase.__init__ and method.startswith("test")
    _begin(
        getattr(module, "__file__", ""),
        getattr(test, method, None),
        {},
        name=f"{kind.__name__}::{method}",
        labels=[test.shortDescription(), str(test)],
        is_assembled=not (is_plain and getattr(module, kind.__name__, None) is kind),
        is_buffered=bool(getattr(result, "buffer", False)),
        can_stop_run=bool(getattr(result, "failfast", False)),
    )
    result = run(test, result)
    _note("ended")
    return result


def _load(load: Any, loader: Any, module: Any, *args: Any, **options: Any) -> Any:
    if (suite := load(loader, module, *args, **options)).countTestCases():
        _note("loaded", _absolute(module.__file__), hasattr(module, "load_tests"))
    return suite


def _fail(add: Any, result: Any, test: Any, error: Any) -> None:
    _note("failed", str(test), "".join(traceback.format_exception(*error)))
    add(result, test, error)


def _skip(add: Any, *args: Any) -> None:
    _note("skipped")
    add(*args)


# pytest


def pytest_configure(config: Any) -> None:
    for name, setting in config._inicfg.items():
        values = setting.value if isinstance(setting.value, list) else [setting.value]
        _note("setting", name, "\n".join(map(str, values)))


def pytest_runtest_protocol(item: Any) -> None:
    function, name = getattr(item, "obj", None), item.nodeid.partition("::")[2]
    title = (function.__doc__ or "").strip().partition("\n")[0]
    marks = {mark.name: mark.args[0] for mark in item.own_markers if mark.args}
    labels, stops = [item.nodeid, item.name, title], bool(item.config.option.maxfail)
    _begin(item.path, function, marks, name=name, labels=labels, can_stop_run=stops)


def pytest_runtest_logreport(report: Any) -> None:
    if not report.passed:
        _note(report.outcome, report.nodeid, report.longreprtext)


def pytest_runtest_logfinish() -> None:
    _note("ended")


pytest_collectreport = pytest_runtest_logreport
