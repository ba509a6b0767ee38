"""`==` and `in` on a handle, by which an object that agreed with everything would pass any test.

So the object may always say no, but the runner believes its yes only where it can confirm it.
"""

from __future__ import annotations

import contextlib
import functools
import operator
import re
from collections.abc import Callable
from typing import Any

from autograder.model.bundle import Bundle
from autograder.model.errors import Fault
from autograder.model.text import decode
from autograder.proxy import feedback
from autograder.proxy.handles import Handle, ask, refuse
from autograder.wire import lineages

_ORDERINGS = ("__lt__", "__le__", "__gt__", "__ge__")
COMPARISONS = ("__eq__", "__ne__", *_ORDERINGS)
Method = Callable[..., Any]


def plain(value: Any) -> Any:
    """What an instance of a student's subclass of `int`, `list` and the like holds."""
    if not (isinstance(value, Handle) and value._built_in):
        return value
    if issubclass(type(value), tuple(lineages.IMMUTABLE)):
        return lineages.held_by(value)
    return contents(value)


def contents(handle: Handle) -> Any:
    """A number is asked for only once, or it could be large for `a < x` and small for `x < b`."""
    target = handle._gradepack
    held = ask(handle, "contents", handle) if target.number is None else target.number
    if isinstance(held, Handle) or (handle._is_number and not is_plain_number(held)):
        refuse(handle)
    target.number = held if handle._is_number else None
    return held


def is_plain_number(value: object) -> bool:
    kind = type(value)
    return kind in (int, float, complex, bool) or kind.__module__ in ("fractions", "decimal")


def beside_plain_number(handle: Handle, other: object) -> Any:
    """A number of sympy's or mpmath's as a plain one, if that is what it is being set against."""
    package = type(other).__module__.partition(".")[0]
    is_plain = is_plain_number(other) or package in ("numpy", "_pytest")  # pytest has `approx`.
    return contents(handle) if handle._is_number and is_plain else refuse(handle)


def contains(handle: Any, item: object) -> bool:
    if ask(handle, "operate", "contains", handle, item) is not True:
        return False
    with contextlib.suppress(Exception):
        if item in (plain(handle) if handle._built_in else iter(handle)):
            return True
    if not _is_meant_as_a_container(handle):
        raise Fault(feedback.UNCONFIRMED_ITEM.format(handle._gradepack.kind))
    _note_reliance(handle, "__contains__")
    return True


def hashing(has: tuple[str, ...]) -> Method:
    """A set goes by which object a handle stands for, since it would need the object's yes."""

    def hash_of(handle: Handle) -> int:
        target = handle._gradepack
        if target.hash is not None:
            return target.hash
        if "value" in has and not (target.owner and target.owner.is_reading):
            _note_reliance(handle, "__hash__")
        return object.__hash__(handle)

    return hash_of


def _note_reliance(handle: Handle, method: str) -> None:
    """The build sends a test to a worker if even the solution's operator matters to it.

    Only a part of what that operator could rightly answer is accepted here.
    """
    target = handle._gradepack
    target.session.turn.record_operator(f"{target.kind}.{method}")


def _is_meant_as_a_container(handle: Handle) -> bool:
    """Whether the test made it by calling something that is a class in the solution too.

    `in` is then one of the methods that are being tested, and is believed like any other.
    """
    target = handle._gradepack
    package, name = target.made_by.partition(".")[0], target.made_by.rpartition(".")[2]
    bundle = target.session.bundle
    return package in bundle.modules and name in _classes_in(bundle)


@functools.cache
def _classes_in(bundle: Bundle) -> set[str]:
    """The solution is read and not imported, since that might print or ask for input."""
    texts = [decode(path.read_bytes()) for path in bundle.solution.rglob("*.py")]
    return set(re.findall(r"^class +(\w+)", "\n".join(texts), re.MULTILINE))


def comparisons(has: tuple[str, ...]) -> dict[str, Method]:
    """The methods for the handles of a class that has these methods."""

    def equal(handle: Handle, other: object, operation: str = "eq") -> Any:
        if _is_same_object(handle, other):
            return True
        # This is for `type(x) == Box`.
        if "class" in has and issubclass(type(other), type) and "_class_name" in vars(other):
            names = (ask(handle, "get", handle, name) for name in ("__module__", "__qualname__"))
            return tuple(names) == vars(other)["_class_name"]
        if "__eq__" not in has:
            return NotImplemented
        # The keys of a dict that is arriving are known to differ, even where their hashes do not.
        if (owner := handle._gradepack.owner) and owner.is_reading:
            return False
        if other is None or isinstance(other, Handle):
            return _deny(handle, other, operation)
        # The object is not shown a plain value, which may be the expected answer.
        if handle._is_wrapper:
            return contents(handle) == other
        agrees = beside_plain_number(handle, other) == other
        # The library may still tell 1 from 1.0, and now learns nothing that it did not know.
        is_exact = agrees is True and is_plain_number(other)
        return ask(handle, "operate", "eq", handle, other) is True if is_exact else agrees

    def unequal(handle: Handle, other: object) -> Any:
        answer = equal(handle, other, "ne")
        return answer if answer is NotImplemented else answer ^ True  # It may be an array.

    orderings: dict[str, Method] = {name: _ordering(name) for name in _ORDERINGS if name in has}
    return orderings | {"__eq__": equal, "__ne__": unequal}


def _ordering(name: str) -> Method:
    def compare(handle: Handle, other: object) -> Any:
        if isinstance(other, Handle) and other._is_number and handle._is_number:
            other = contents(other)
        return getattr(operator, name)(beside_plain_number(handle, other), other)

    return compare


def _is_same_object(handle: Handle, other: object) -> bool:
    # A name that a test file imported and a result can be two handles for one object.
    both = isinstance(other, Handle) and not (handle._gradepack.owner and other._gradepack.owner)
    return handle is other or (both and ask(handle, "operate", "is_", handle, other) is True)


def _deny(handle: Handle, other: object, operation: str) -> bool:
    """Have the object say that it is not equal to another, as one with no `__eq__` would."""
    if other is not None:
        _note_reliance(handle, "__eq__")
    if bool(ask(handle, "operate", operation, handle, other)) is not (operation == "ne"):
        raise Fault(feedback.UNCONFIRMED_EQUALITY.format(handle._gradepack.kind))
    return False
