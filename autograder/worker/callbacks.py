"""What student code gets in place of a function that a test hands over."""

from __future__ import annotations

import importlib
import inspect
from collections.abc import Callable
from typing import Any


class _Object:
    """Stands for any callable that is no function, such as a mock."""

    def __init__(self, call: Callable[..., Any]) -> None:
        self._gradepack_call = call

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._gradepack_call(*args, **kwargs)


def make(call: Callable[..., Any], description: Any) -> Callable[..., Any]:
    """A library's function comes as its dotted name, and any other as what `_forwarder` takes."""
    if isinstance(description, str):
        module, _, name = description.rpartition(".")
        function: Callable[..., Any] = getattr(importlib.import_module(module), name)
        return function
    return _forwarder(call, *description)


def _forwarder(
    call: Callable[..., Any],
    names: tuple[tuple[str, str], ...],
    parameters: tuple[tuple[str, Any], ...] | None,
    is_function: bool,
) -> Callable[..., Any]:
    """`names` has attributes such as `__name__`. Only a function becomes a method in a class."""

    def function(*args: Any, **kwargs: Any) -> Any:
        return call(*args, **kwargs)

    made: Callable[..., Any] = function if is_function else _Object(call)
    for name, text in names:
        setattr(made, name, text)
    if parameters is not None:
        vars(made)["__signature__"] = inspect.Signature(
            [inspect.Parameter(*each) for each in parameters]
        )
    return made
