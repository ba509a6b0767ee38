"""Every change that the runner makes to pytest, mock and gradescope-utils, and every use of their
private parts. When one of those libraries gets a new version, this is the file to check.
"""

from __future__ import annotations

import pkgutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest
from _pytest.runner import runtestprotocol
from gradescope_utils.autograder_utils import decorators, files

OnPatch = Callable[[object, Any, str], None]  # It is given the patcher, its target and the name.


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


# mock and monkeypatch


def watch_patching(began: OnPatch, ended: Callable[[object], object], with_mock: bool) -> None:
    """Report whenever a test replaces an attribute, and whenever it undoes that."""

    def watch(kind: type, begin: str, end: str, target_of: Any) -> None:
        original_begin, original_end = getattr(kind, begin), getattr(kind, end)

        def on_begin(patcher: Any, *args: Any, **kwargs: Any) -> Any:
            result = original_begin(patcher, *args, **kwargs)
            began(patcher, *target_of(patcher, *args))
            return result

        def on_end(patcher: Any, *args: Any) -> Any:
            ended(patcher)
            return original_end(patcher, *args)

        setattr(kind, begin, on_begin)
        setattr(kind, end, on_end)

    watch(pytest.MonkeyPatch, "setattr", "undo", _monkeypatch_target)
    if with_mock:
        from unittest import mock

        watch(mock._patch, "__enter__", "__exit__", lambda p: (p.target, p.attribute))
        watch(mock._patch_dict, "_patch_dict", "_unpatch_dict", lambda p: (p.in_dict, "items"))


def _monkeypatch_target(_: object, target: Any, name: Any, *rest: Any) -> tuple[Any, str]:
    if not isinstance(target, str):
        return target, name
    owner, _, attribute = target.rpartition(".")
    return pkgutil.resolve_name(owner), attribute


# pytest


def turn_off_debugger(config: pytest.Config) -> None:
    """pytest reads these two options even when the plugin that defines them is off."""
    config.option.trace = config.option.usepdb = False


def run_item(item: Any, following: pytest.Item | None) -> None:
    """Set up, run and tear down one test, keeping the fixtures that the following one shares."""
    # The test before may have been told of another follower, if this one was postponed.
    pytest.CallInfo.from_call(lambda: item.session._setupstate.teardown_exact(item), "teardown")
    item.repr_failure = item._repr_failure_py = lambda *_, **__: ""  # It is slow, and not shown.
    runtestprotocol(item, log=False, nextitem=following)


def take_further_errors(item: pytest.Item) -> list[BaseException]:
    """A unittest test can fail more than once, and pytest reports only the first failure."""
    return [info.value for info in vars(item).pop("_excinfo", None) or ()]


def collection_error(report: Any) -> BaseException | None:
    """What stopped a test file from being imported."""
    if not report.call.excinfo:
        return None
    error: BaseException = report.call.excinfo.value
    return error.__cause__ or error
