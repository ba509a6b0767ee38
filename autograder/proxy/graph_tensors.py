"""Using the numbers of a tensor that stays in the worker because it is part of an autograd graph.

The test's own torch works on a copy of them, so the student's object decides nothing.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, NoReturn

from autograder.model.errors import StaffError
from autograder.proxy.deciding import COMPARISONS
from autograder.proxy.handles import Handle, ask, refuse
from autograder.proxy.values import library_kind

_NO_WAY_BACK = "The test's own torch has only a copy of this tensor, so it cannot {} the original."


def members() -> dict[str, Any]:
    """What the class of such a tensor's handle has in place of the usual methods."""
    compared = {name: on_copies(getattr(operator, name)) for name in COMPARISONS}
    return compared | {"_in_graph": True, "__torch_function__": classmethod(_torch_function)}


def on_copies(function: Callable[..., Any]) -> Callable[..., Any]:
    def apply(*args: Any, **kwargs: Any) -> Any:
        copies: list[tuple[Any, int]] = []
        result = function(*_copied(args, copies), **_copied(kwargs, copies))
        if any(copy._version != version for copy, version in copies):
            raise StaffError(_NO_WAY_BACK.format("change"))
        return result

    return apply


def _torch_function(_: type, function: Any, __: object, args: Any = (), kwargs: Any = None) -> Any:
    return on_copies(function)(*args, **(kwargs or {}))


def _copied(value: Any, copies: list[tuple[Any, int]]) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_copied(each, copies) for each in value)
    if type(value) is dict:
        return {key: _copied(each, copies) for key, each in value.items()}
    if not (issubclass(type(value), Handle) and value._in_graph):
        return value
    numbers = _numbers(value)
    copy = numbers.detach().clone().requires_grad_(numbers.requires_grad)
    if copy.requires_grad:
        copy.register_hook(_refuse_gradient)
    copies.append((copy, copy._version))
    return copy


def _numbers(handle: Handle) -> Any:
    """They stand until student code has run again, so `a < x < b` sees one value."""
    target = handle._gradepack
    if not target.tensor or target.tensor[0] != target.host.requests:
        numbers = ask(handle, "contents", handle)
        if library_kind(numbers) != "tensor":
            refuse(handle)
        target.tensor = target.host.requests, numbers
    return target.tensor[1]


def _refuse_gradient(_: object) -> NoReturn:
    raise StaffError(_NO_WAY_BACK.format("send a gradient back to"))
