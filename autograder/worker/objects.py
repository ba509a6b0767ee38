"""What the runner is told about an object that stays in the worker, and operations on one."""

from __future__ import annotations

import builtins
import copy
import inspect
import operator
from collections.abc import Callable
from typing import Any

# How to read the built-in value of a subclass's instance, without running the subclass's code.
_BUILT_IN_VALUE: dict[type, Callable[[Any], Any]] = {
    int: int.__int__,
    float: float.__float__,
    str: str.__str__,
    bytes: lambda value: bytes.__getitem__(value, slice(None)),
    list: list.copy,
    tuple: lambda value: tuple(tuple.__iter__(value)),
    dict: lambda value: dict(dict.items(value)),
    set: lambda value: set(set.__iter__(value)),
    frozenset: lambda value: frozenset(frozenset.__iter__(value)),
}


def describe_class(kind: type) -> tuple[str, str, tuple[str, ...], tuple[str, ...]]:
    """A class's module and name, the special methods that it has, and those it has turned off.

    "built-in" stands among the methods if it extends a type such as `int` or `list`.
    """
    members: dict[str, Any] = {}
    for base in reversed(kind.__mro__[:-1]):
        members.update(vars(base))
    special = [name for name in members if str(name).startswith("__")]
    has = [name for name in special if members[name] is not None]
    has += ["built-in"] if issubclass(kind, tuple(_BUILT_IN_VALUE)) else []
    lacks = [name for name in special if members[name] is None]
    return str(kind.__module__), kind.__qualname__, tuple(has), tuple(lacks)


def _built_in_value(value: Any) -> Any:
    return next(read(value) for base, read in _BUILT_IN_VALUE.items() if isinstance(value, base))


def _leave(manager: Any, kind: type[BaseException] | None, args: tuple[Any, ...]) -> bool:
    """End a `with` block of the test's, and say whether the exception was swallowed."""
    error = kind and rebuild_error(kind, args)
    return bool(type(manager).__exit__(manager, kind, error, None))


def rebuild_error(kind: type[BaseException], args: tuple[Any, ...]) -> BaseException:
    try:
        return kind(*args)
    except TypeError:  # Its constructor takes other arguments than those that it stores.
        return kind.__new__(kind, *args)


def _signature(function: Any) -> tuple[list[tuple[Any, ...]], str | None]:
    """Each parameter's name, kind, default (in a tuple) and annotation; then the result's."""
    signature = inspect.signature(function)

    def text(annotation: Any) -> str | None:
        return None if annotation is signature.empty else inspect.formatannotation(annotation)

    return [
        (p.name, int(p.kind), () if p.default is p.empty else (p.default,), text(p.annotation))
        for p in signature.parameters.values()
    ], text(signature.return_annotation)


OPERATIONS: dict[str, Callable[..., Any]] = {
    "get": getattr,
    "set": setattr,
    "delete": delattr,
    "apply": lambda name, *args: getattr(builtins, name)(*args),
    "operate": lambda name, *args: getattr(operator, name)(*args),
    "copy": lambda name, value: getattr(copy, name)(value),
    "signature": _signature,
    "built-in value": _built_in_value,
    "leave": _leave,
}
