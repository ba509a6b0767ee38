"""The plain data that some objects of the standard library and of other libraries amount to.

Student code gains nothing by lying about this, since it could as easily have returned that data.
"""

from __future__ import annotations

import contextlib
import numbers
import sys
from collections import ChainMap, UserDict, UserList
from collections.abc import Iterator
from types import MappingProxyType
from typing import Any

from autograder.wire import lineages

_WRAPPERS = ((MappingProxyType, dict), (ChainMap, dict), (UserDict, dict), (UserList, list))
_NUMBER_LIBRARIES = ("sympy", "mpmath")


def traits(kind: type) -> Iterator[str]:
    """The words that tell the runner which of the functions here apply to a class's objects."""
    if any(kind is wrapper for wrapper, _ in _WRAPPERS):
        yield "wrapper"
    if _is_tensor(kind):
        yield "tensor"
    if _is_library_number(kind):
        yield "number"
        if issubclass(kind, numbers.Real):
            yield "real"


def contents(value: Any) -> Any:
    """An object that amounts to no plain data, such as a formula with a variable, is returned."""
    if _is_library_number(type(value)):
        return _number(value)
    if _is_tensor(type(value)):
        copy = value.detach().clone().as_subclass(sys.modules["torch"].Tensor)
        return copy.requires_grad_(value.requires_grad)
    plain = next((plain for wrapper, plain in _WRAPPERS if type(value) is wrapper), None)
    return plain(value) if plain else lineages.held_by(value)


def is_literal_number(value: Any) -> bool:
    return _is_library_number(type(value)) and isinstance(value, numbers.Number)


def array(value: Any) -> Any:
    import numpy

    return numpy.asarray(value)


def _is_tensor(kind: type) -> bool:
    return issubclass(kind, getattr(sys.modules.get("torch"), "Tensor", ()))


def _is_library_number(kind: type) -> bool:
    package = str(kind.__module__).partition(".")[0]
    if package not in _NUMBER_LIBRARIES or hasattr(kind, "rows"):  # A matrix has those.
        return False
    return hasattr(kind, "__float__") or hasattr(kind, "__complex__")


def _number(value: Any) -> Any:
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Rational):
        from fractions import Fraction

        return Fraction(value)
    for convert in (float, complex):
        with contextlib.suppress(TypeError):
            return convert(value)
    return value
