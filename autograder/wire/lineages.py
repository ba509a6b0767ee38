"""The standard classes that students' classes extend, which both sides know by name."""

from __future__ import annotations

import enum
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable
from typing import Any

# These read the built-in value of a subclass's instance, without running the subclass's code.
IMMUTABLE: dict[type, Callable[[Any], Any]] = {
    int: int.__int__,
    float: float.__float__,
    str: str.__str__,
    bytes: lambda value: bytes.__getitem__(value, slice(None)),
    tuple: lambda value: tuple(tuple.__iter__(value)),
    frozenset: lambda value: frozenset(frozenset.__iter__(value)),
}
MUTABLE: dict[type, Callable[[Any], Any]] = {
    list: list.copy,
    dict: lambda value: dict(dict.items(value)),
    set: lambda value: set(set.__iter__(value)),
}
BUILT_IN = (*IMMUTABLE, *MUTABLE)
_ENUMS = [vars(enum).get(name) for name in ("Enum", "IntEnum", "StrEnum", "Flag", "IntFlag")]
CLASSES: dict[str, type] = {
    kind.__name__: kind
    for kind in (*BUILT_IN, bool, object, Counter, OrderedDict, defaultdict, *filter(None, _ENUMS))
}
_KNOWN = frozenset(map(id, CLASSES.values()))


def is_known(value: object) -> bool:
    return id(value) in _KNOWN


def held_by(value: Any) -> Any:
    """What an instance of a subclass of one of the `BUILT_IN` types holds."""
    readers = IMMUTABLE | MUTABLE
    return next(read(value) for base, read in readers.items() if issubclass(type(value), base))
