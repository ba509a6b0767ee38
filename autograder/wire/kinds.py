"""Which values are plain data, and which file deals with each kind.

A library's file is consulted only for a value of that library, or for its tag in a message. So no
library is imported by an assignment that does not use it.
"""

from __future__ import annotations

import datetime
import warnings
from typing import Any, Protocol

from autograder.wire import arrays, sparse, standard, tables, tensors, zones
from autograder.wire.parts import NotPlain, Packed, TooLarge, WireError


class Library(Protocol):
    """What the file for one library provides."""

    TAG: bytes

    def take_apart(self, value: Any) -> Packed: ...
    def assemble(self, parts: list[Any]) -> Any: ...
    def is_mutable(self, value: Any) -> bool: ...
    def shares_memory(self, value: Any, /) -> bool: ...
    def overwrite(self, target: Any, value: Any) -> None: ...


_LIBRARIES: dict[str, Library] = {
    "numpy": arrays,
    "pandas": tables,
    "scipy": sparse,
    "torch": tensors,
}
_BY_TAG = {library.TAG: library for library in _LIBRARIES.values()}
# Values with these tags are useful as references too, so one that is too large can stay behind.
OPTIONAL = frozenset(_BY_TAG)


def _package(value: Any) -> str:
    return str(type(value).__module__).partition(".")[0]


def take_apart(value: Any) -> Packed | None:
    """A value's tag and parts, or None if it is not plain data."""
    if type(value) in standard.MUTABLE:
        return standard.take_apart(value)
    package = _package(value)
    if package in standard.MODULES and (packed := standard.take_apart(value)):
        return packed
    if standard.is_record(type(value)):
        return Packed(b"r", (tuple(value._fields), tuple(value)))
    try:
        if package == "numpy":
            return arrays.take_apart(value)
        if package in _LIBRARIES:
            return _take_apart_quietly(_LIBRARIES[package], value)
        return zones.take_apart(value) if issubclass(type(value), datetime.tzinfo) else None
    except NotPlain:
        return None
    except TooLarge:
        if type(value).__name__ == "ndarray":
            raise
        return None


def _take_apart_quietly(library: Library, value: Any) -> Packed | None:
    """The library's warnings are not the student's, and a value that it rejects is not plain."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return library.take_apart(value)
        except (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError):
            return None


def assemble(tag: bytes, parts: list[Any]) -> Any:
    if tag == arrays.ARRAY:
        return arrays.from_bytes(parts)
    if tag == arrays.SCALAR:
        return arrays.from_bytes(parts)[()]
    if tag not in _BY_TAG and tag != zones.TAG:
        return standard.assemble(tag, parts)
    if not parts or type(parts[0]) is not str:
        raise WireError("the message holds a value of no known kind")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return zones.assemble(parts) if tag == zones.TAG else _BY_TAG[tag].assemble(parts)
        except Exception as error:  # Libraries reject bad parts with exceptions of every kind.
            raise WireError(str(error)[:200]) from None


def is_mutable(value: Any) -> bool:
    """Whether a piece of plain data can be changed in place."""
    if type(value) in standard.MUTABLE:
        return True
    library = _LIBRARIES.get(_package(value))
    # A library's results are often named tuples.
    return library is not None and not isinstance(value, tuple) and library.is_mutable(value)


def shares_memory(value: Any) -> bool:
    """Whether a mutable value can be seen or changed through some other object."""
    return type(value) not in standard.MUTABLE and _LIBRARIES[_package(value)].shares_memory(value)


def overwrite(target: Any, value: Any) -> None:
    """Change a mutable value in place, so that it equals the other side's copy."""
    if type(target) is not type(value) and type(target).__name__ != "memmap":
        raise WireError("an argument changed its type")
    if type(target) in standard.MUTABLE:
        standard.overwrite(target, value)
        return
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            _LIBRARIES[_package(target)].overwrite(target, value)
        except Exception as error:  # The target may be read-only, for example.
            raise WireError(str(error)[:200]) from None
