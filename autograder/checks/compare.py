"""How a value differs from the expected one."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import numbers
import sys
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

from autograder.checks import compare_arrays, compare_tables
from autograder.model.errors import StaffError
from autograder.proxy import deciding
from autograder.proxy.context import current
from autograder.proxy.handles import Handle
from autograder.proxy.values import describe, is_dict_values, library_kind, show

TOLERANCE = 1e-7

_ROWS = ("Series", "Index", "pandas array")


def difference(actual: Any, expected: Any, tolerance: float = TOLERANCE) -> str | None:
    """A phrase such as "0.25; expected 0.75.", or None if the two agree."""
    actual = deciding.plain(actual)
    if isinstance(actual, Handle):
        actual, expected = _plain_views(actual, expected)
    if "tensor" in (library_kind(actual), library_kind(expected)) and tolerance == TOLERANCE:
        tolerance = max(tolerance, *map(compare_arrays.rounding_error, (actual, expected)))
    actual, expected = _unwrapped(actual), _unwrapped(expected)
    if isinstance(expected, list):  # Any sequence will do for a list.
        actual = _as_list(actual)
    if isinstance(actual, Handle) or _form(actual) != _form(expected):
        hint = " Is a return statement or a value missing?" if actual is None else ""
        return f"{describe(actual)}; expected {describe(expected)}.{hint}"
    if kind := library_kind(expected):
        files = compare_tables if kind in ("DataFrame", *_ROWS) else compare_arrays
        found: str | None = files.difference(
            actual, expected, tolerance, lambda a, b: not difference(a, b, tolerance)
        )
        return found
    if isinstance(expected, list | tuple | dict):
        return _collections(actual, expected, tolerance)
    if _same(actual, expected, tolerance):
        return None
    return f"{show(actual)}; expected {show(expected)}."


def _plain_views(handle: Any, expected: Any) -> tuple[Any, Any]:
    """The data in an object that stayed in its worker, and the expected value to go with it."""
    kind = library_kind(expected)
    with contextlib.suppress(AttributeError, LookupError, TypeError, ValueError):
        if kind in ("DataFrame", "Series"):
            return compare_tables.fetch(handle, kind), expected
        if handle._in_graph:
            return handle.detach(), expected
        if handle._is_number or handle._is_wrapper:
            return deciding.contents(handle), expected
        if view := _fields_view(expected):
            return view(handle), view(expected)
    return handle, expected


def _fields_view(expected: Any) -> Callable[[Any], Any] | None:
    """How to see an object as plain data: a dataclass by its fields."""
    if dataclasses.is_dataclass(expected):
        return lambda value: {f.name: getattr(value, f.name) for f in dataclasses.fields(expected)}
    if type(expected).__module__.partition(".")[0] in current().session.bundle.modules:
        raise StaffError(f"A {type(expected).__name__} cannot be compared. Compare its attributes.")
    return None


def _unwrapped(value: Any) -> Any:
    """A lone number is the same in any wrapping, and a dict's values are a list of them."""
    if is_dict_values(value):
        return list(value)
    if library_kind(value) == "tensor" and not value.shape:
        return value.item()
    numpy = sys.modules.get("numpy")
    is_numpys = numpy and (type(value) is numpy.ndarray or issubclass(type(value), numpy.generic))
    if is_numpys and not value.shape:  # `item` would turn a time in nanoseconds into an integer.
        return value[()] if value.dtype.kind in "Mm" else value.item()
    return value


def _as_list(value: Any) -> Any:
    if type(value) is range:
        return list(value)
    return value.tolist() if library_kind(value) in ("array", "tensor", *_ROWS) else value


def _form(value: Any) -> object:
    """Values of different forms cannot be compared item by item."""
    if kind := library_kind(value):
        # A table of the wrong size is still compared, to show where it first goes wrong.
        return kind if kind in ("DataFrame", *_ROWS) else (kind, tuple(value.shape))
    if isinstance(value, list | tuple):
        return f"{len(value)} items"
    return set(value) if isinstance(value, dict) else value is None


def _collections(actual: Any, expected: Any, tolerance: float) -> str | None:
    for key in expected if isinstance(expected, dict) else range(len(expected)):
        if inner := difference(actual[key], expected[key], tolerance):
            return f"a result whose item {key!r} is {inner}"
    if type(actual) is type(expected) is OrderedDict and list(actual) != list(expected):
        return f"{show(actual)}; expected {show(expected)}. The keys are in another order."
    return None


def _same(actual: Any, expected: Any, tolerance: float) -> bool:
    for span, other in ((actual, expected), (expected, actual)):
        if type(span).__name__ == "timedelta64" and type(other) in (bool, int, float):
            return False  # numpy would compare the number with a count of the span's units.
    if isinstance(expected, float) and isinstance(actual, numbers.Real):
        with contextlib.suppress(OverflowError, TypeError):
            both_nan = math.isnan(actual) and math.isnan(expected)
            return both_nan or math.isclose(actual, expected, rel_tol=tolerance, abs_tol=tolerance)
    if _is_missing(actual) or _is_missing(expected):
        return _is_missing(actual) and _is_missing(expected)
    return bool(actual == expected)


def _is_missing(value: Any) -> bool:
    """The marks for a missing value equal nothing, not even themselves."""
    name = type(value).__name__
    if name in ("float", "datetime64", "timedelta64"):
        return bool(value != value)
    return name in ("NAType", "NaTType")
