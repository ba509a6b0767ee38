"""Letting `isinstance` see the bases of a handle's object, such as `list` or a library's class."""

from __future__ import annotations

import functools
import sys
import types
import typing
from types import ModuleType
from typing import Any

from autograder.proxy.exceptions import NOT_FOR_STUDENTS

# Code that finds one of these classes relies on having real data, or would steer the test run.
_NEVER = {"numpy", "pandas", "builtins", *NOT_FOR_STUDENTS}
_NEVER_BY_NAME = {"spmatrix", "sparray"}


def seen_as(handle: Any) -> type | None:
    """A class with the object's bases, as far as the tests have loaded them and can name them."""
    kind: Any = type(handle)
    if not kind._library_bases or kind._seen_as is type:
        return None
    bases = tuple(filter(None, map(_loaded, kind._library_bases)))
    return _with_bases(kind, bases) if bases else None


@functools.lru_cache(1000)
def _with_bases(kind: Any, bases: tuple[type, ...]) -> type:
    if (bases[0].__module__, bases[0].__qualname__) == kind._class_name:
        return bases[0]
    try:
        return look_alike(kind._class_name, [*bases, *kind._known_bases])
    except Exception:  # The library does not accept an empty subclass.
        return bases[0]


def _loaded(dotted: str) -> type | None:
    """The worker chooses the name, which has the form "module:class"."""
    module_name, _, name = dotted.partition(":")
    module = sys.modules.get(module_name)
    # This passes over the proxy for a student's module.
    if not isinstance(module, ModuleType) or "_gradepack" in (names := _names(module)):
        return None
    kind: Any = names.get(name)
    return kind if issubclass(type(kind), type) and _is_harmless(kind) else None


def _names(module: object) -> dict[str, object]:
    names: dict[str, object] = object.__getattribute__(module, "__dict__")
    return names


def _is_harmless(kind: type) -> bool:
    bases = [base for base in kind.__mro__ if base not in (object, dict, list, tuple)]
    packages = {base.__module__.partition(".")[0] for base in bases}
    return not (packages & _NEVER or {base.__name__ for base in bases} & _NEVER_BY_NAME)


def look_alike(class_name: tuple[str, str], bases: list[type]) -> type:
    """An empty class with these bases, by which `isinstance` judges a handle."""
    nearest = [each for each in bases if not any(each in other.__mro__[1:] for other in bases)]
    kind: Any = types.new_class(class_name[1].rpartition(".")[2].replace("\0", ""), tuple(nearest))
    kind._class_name = class_name
    return typing.cast(type, kind)
