"""How a value differs from the expected one."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import numbers
import sys
from collections.abc import Callable
from typing import Any

from autograder.model.errors import StaffError
from autograder.proxy.context import current
from autograder.proxy.feedback import describe, show
from autograder.proxy.handles import Handle

TOLERANCE = 1e-7


def difference(actual: Any, expected: Any, tolerance: float = TOLERANCE) -> str | None:
    """A phrase such as "0.25; expected 0.75.", or None if the two agree."""
    actual, expected = _unwrapped(actual), _unwrapped(expected)
    if isinstance(actual, Handle) and (view := _plain_view(expected)):
        with contextlib.suppress(AttributeError):
            actual, expected = view(actual), view(expected)
    if isinstance(actual, range) and isinstance(expected, list):
        actual = list(actual)
    if _is_array(actual) and isinstance(expected, list):  # Any sequence will do for a list.
        actual = actual.tolist()
    if isinstance(actual, Handle) or _form(actual) != _form(expected):
        hint = " Is a return statement or a value missing?" if actual is None else ""
        return f"{describe(actual)}; expected {describe(expected)}.{hint}"
    if isinstance(expected, list | tuple | dict):
        for key in expected if isinstance(expected, dict) else range(len(expected)):
            if inner := difference(actual[key], expected[key], tolerance):
                return f"a result whose item {key!r} is {inner}"
        return None
    if _is_array(expected):
        return _arrays(actual, expected, tolerance)
    return (
        None
        if _same(actual, expected, tolerance)
        else f"{show(actual)}; expected {show(expected)}."
    )


def _plain_view(expected: Any) -> Callable[[Any], Any] | None:
    """How to see an object as plain data: a dataclass by its fields, and a table by its cells."""
    if dataclasses.is_dataclass(expected):
        return lambda value: {f.name: getattr(value, f.name) for f in dataclasses.fields(expected)}
    if type(expected).__module__.startswith("pandas"):
        return lambda value: value.to_dict()
    if type(expected).__module__.partition(".")[0] in current().session.bundle.modules:
        raise StaffError(f"A {type(expected).__name__} cannot be compared. Compare its attributes.")
    return None


def _is_array(value: object) -> bool:
    return "numpy" in sys.modules and isinstance(value, sys.modules["numpy"].ndarray)


def _unwrapped(value: Any) -> Any:
    return value.item() if type(value).__module__ == "numpy" and not value.shape else value


def _form(value: Any) -> object:
    """Values of different forms cannot be compared item by item."""
    if _is_array(value):
        return value.shape
    if isinstance(value, list | tuple):
        return f"{len(value)} items"
    return set(value) if isinstance(value, dict) else value is None


def _same(actual: Any, expected: Any, tolerance: float) -> bool:
    if isinstance(expected, float) and isinstance(actual, numbers.Real):
        with contextlib.suppress(OverflowError):
            both_nan = math.isnan(actual) and math.isnan(expected)
            return both_nan or math.isclose(actual, expected, rel_tol=tolerance, abs_tol=tolerance)
    return bool(actual == expected)


def _arrays(actual: Any, expected: Any, tolerance: float) -> str | None:
    import numpy

    if {actual.dtype.kind, expected.dtype.kind} <= set("biufc"):
        with numpy.errstate(all="ignore"):
            close = numpy.isclose(actual, expected, tolerance, tolerance, equal_nan=True)
    else:
        close = numpy.asarray(actual == expected)
    if close.all():
        return None
    at = tuple(map(int, numpy.argwhere(~close)[0]))
    detail = f" At index {list(at)} it has {show(actual[at])} for {show(expected[at])}."
    unseen = show(actual) == show(expected) or "..." in show(expected)
    return f"{show(actual)}; expected {show(expected)}.{detail if unseen else ''}"
