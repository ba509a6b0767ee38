"""What the runner is told about an object that stays in the worker, and operations on one."""

from __future__ import annotations

import builtins
import copy
import functools
import inspect
import operator
import os
import sys
from collections.abc import Callable
from typing import Any

from autograder import wire
from autograder.wire import lineages
from autograder.worker import equivalents

_MAX_NESTING = 20  # An immutable value that is nested deeper is fetched only when it is needed.
_IMMUTABLE_TYPE = 1 << 8  # This flag is set on a class that no code can change.
# The runner has no use for the names of other classes of the standard library.
_STANDARD_CONTAINERS = ("queue", "array")
Names = tuple[str, ...]


def describe_class(kind: type) -> bytes:
    """This is a message of its own, which the runner need not read for an object that it knows."""
    return (
        _describe_fixed(kind) if kind.__flags__ & _IMMUTABLE_TYPE else wire.dumps(_describe(kind))
    )


@functools.cache
def _describe_fixed(kind: type) -> bytes:
    return wire.dumps(_describe(kind))


def _describe(kind: type) -> tuple[str, str, Names, Names, Names, Names]:
    """A class's module and name, its methods, those it has turned off, and its bases.

    The methods are the special ones, and any that replace those of a built-in base. "class" among
    them says that its instances are classes, "value" that a set compares them by their value, and
    `equivalents` adds further such words. The bases that both sides know come first, and then those
    that may be a library's.
    """
    members: dict[str, Any] = {}
    for base in reversed(kind.__mro__[:-1]):
        members.update(vars(base))
    special = [name for name in members if str(name).startswith("__")]
    has = [name for name in special if members[name] is not None]
    has += ["class"] if issubclass(kind, type) else []
    is_value = all(inspect.isfunction(members.get(name)) for name in ("__eq__", "__hash__"))
    has += ["value"] if is_value else []
    has += equivalents.traits(kind)
    lacks = [name for name in special if members[name] is None]
    bases = [base for base in kind.__mro__[:-1] if lineages.is_known(base)]
    for base in bases:
        has += [n for n, own in vars(base).items() if n[0] != "_" and members[n] is not own]
    known = tuple(base.__name__ for base in bases)
    others = tuple(f"{b.__module__}:{b.__name__}" for b in kind.__mro__ if _is_librarys(b))
    return str(kind.__module__), kind.__qualname__, tuple(has), tuple(lacks), known, others


def _is_librarys(kind: type) -> bool:
    package = str(kind.__module__).partition(".")[0]
    return package in _STANDARD_CONTAINERS or package not in sys.stdlib_module_names


def immutable_value(value: Any) -> tuple[Any, ...]:
    """For an instance of a subclass of `int`, `str` or the like, what it holds, in a tuple."""
    if issubclass(type(value), tuple(lineages.IMMUTABLE)) and _is_shallow(value, 0):
        return (lineages.held_by(value),)
    return ()


def hash_of_number(value: Any) -> int | None:
    """A library's `Integer(2)` has to be found in a dict by the plain 2."""
    return hash(value) if equivalents.is_literal_number(value) else None


def _is_shallow(value: Any, depth: int) -> bool:
    """A node that holds a list of its neighbours could not be written out, for example."""
    if type(value) not in lineages.MUTABLE and not issubclass(type(value), tuple | frozenset):
        return True
    held = lineages.held_by(value)
    items = [*held, *held.values()] if type(held) is dict else held
    return depth < _MAX_NESTING and all(_is_shallow(item, depth + 1) for item in items)


class Kept:
    """A value that gets a handle although it could cross as data."""

    def __init__(self, value: Any) -> None:
        self.value = value


def keep_if_trainable(result: Any, arguments: tuple[Any, ...]) -> Any:
    """A new tensor that needs gradients stays here, so that graphs built on it are here too."""
    torch = sys.modules.get("torch")
    trainable = type(result) is getattr(torch, "Tensor", None) and result.requires_grad
    return Kept(result) if trainable and not any(result is each for each in arguments) else result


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
    "names": lambda module: tuple(vars(module)),
    "set": setattr,
    "delete": delattr,
    "apply": lambda name, *args: getattr(builtins, name)(*args),
    "operate": lambda name, *args: getattr(operator, name)(*args),
    "path": os.fspath,
    "copy": lambda name, value: getattr(copy, name)(value),
    "signature": _signature,
    "contents": equivalents.contents,
    "array": equivalents.array,
    "leave": _leave,
}
