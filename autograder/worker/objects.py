"""What the runner is told about an object that stays in the worker, and operations on one."""

from __future__ import annotations

import builtins
import copy
import inspect
import operator
import sys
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

    Among the methods, "built-in" says that it extends a type such as `int` or `list`, and "class"
    that its instances are classes.
    """
    members: dict[str, Any] = {}
    for base in reversed(kind.__mro__[:-1]):
        members.update(vars(base))
    special = [name for name in members if str(name).startswith("__")]
    has = [name for name in special if members[name] is not None]
    has += ["built-in"] if issubclass(kind, tuple(_BUILT_IN_VALUE)) else []
    has += ["class"] if issubclass(kind, type) else []
    lacks = [name for name in special if members[name] is None]
    return str(kind.__module__), kind.__qualname__, tuple(has), tuple(lacks)


class Kept:
    """A value that gets a handle although it could cross as data."""

    def __init__(self, value: Any) -> None:
        self.value = value


def keep_if_trainable(result: Any, arguments: tuple[Any, ...]) -> Any:
    """A new tensor that needs gradients stays here, so that graphs built on it are here too."""
    torch = sys.modules.get("torch")
    trainable = type(result) is getattr(torch, "Tensor", None) and result.requires_grad
    return Kept(result) if trainable and not any(result is each for each in arguments) else result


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
    "names": lambda module: tuple(vars(module)),
    "set": setattr,
    "delete": delattr,
    "apply": lambda name, *args: getattr(builtins, name)(*args),
    "operate": lambda name, *args: getattr(operator, name)(*args),
    "copy": lambda name, value: getattr(copy, name)(value),
    "signature": _signature,
    "built-in value": _built_in_value,
    "leave": _leave,
}
