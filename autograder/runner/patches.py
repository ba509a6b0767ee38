"""The changes to libraries, and the uses of their private parts, that only the runner needs.

The rest are in `worker/testing/patches.py`.
"""

from __future__ import annotations

import json
import pkgutil
from collections.abc import Callable
from typing import Any

import pytest
from _pytest import runner

from autograder.model.errors import Fault, StaffError
from autograder.proxy import deciding, graph_tensors
from autograder.proxy.handles import Handle, Module
from autograder.worker.adapters import imports
from autograder.worker.testing.patches import prepare_to_run

OnPatch = Callable[[object, Any, str], None]  # It is given the patcher, its target and the name.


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


# json


def let_json_read_handles() -> None:
    """json's compiled encoder does not take a handle for the dict or list that its object is."""
    original = json.JSONEncoder.default

    def default(encoder: json.JSONEncoder, value: Any) -> Any:
        held = deciding.plain(value)
        return original(encoder, value) if held is value or type(held) is set else held

    json.JSONEncoder.default = default  # type: ignore[method-assign,assignment]


# torch


def let_torch_assert_on_handles() -> None:
    """`assert_close` takes its arguments apart by itself, where torch's other functions ask."""

    def adapt(testing: Any) -> None:
        testing.assert_close = graph_tensors.on_copies(testing.assert_close)

    imports.after_import("torch.testing", adapt)


# pytest


def finish_every_teardown() -> None:
    """Once a test's worker has ended, undoing anything there raises. The rest must be undone."""
    vars(runner)["TEST_OUTCOME"] += (Fault, StaffError)
    original = pytest.MonkeyPatch.undo

    def undo(patcher: Any) -> None:
        theirs: Any = pytest.MonkeyPatch()
        for name in ("_setattr", "_setitem"):
            ours, entries = getattr(patcher, name), list(getattr(patcher, name))
            ours.clear()
            for entry in entries:
                is_theirs = isinstance(entry[0], Handle | Module)
                (getattr(theirs, name) if is_theirs else ours).append(entry)
        original(patcher)
        original(theirs)

    pytest.MonkeyPatch.undo = undo  # type: ignore[method-assign,assignment]


def remember_failure(fixture: Any, request: pytest.FixtureRequest, error: BaseException) -> None:
    """pytest does this only for an `Exception`, and after a `Fault` it cannot use the fixture."""
    fixture.cached_result = None, fixture.cache_key(request), (error, error.__traceback__)


def run_item(item: Any, following: pytest.Item | None) -> None:
    """Set up, run and tear down one test, keeping the fixtures that the following one shares."""
    prepare_to_run(item)
    runner.runtestprotocol(item, log=False, nextitem=following)
