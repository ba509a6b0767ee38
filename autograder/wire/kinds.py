"""The kinds of plain data that have parts: how to take each apart, and put it together again."""

from __future__ import annotations

import datetime
import math
import re
import sys
from collections import Counter, deque
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

MAX_ITEMS = 1_000_000
MUTABLE = b"ldSBaCQ"

_DTYPE = re.compile(r"\|(b1|[iu]1|S[1-9]\d{0,4})|<([iu][248]|f[248]|c8|c16|U[1-9]\d{0,4})")
_DECIMAL = re.compile(r"-?([\d.]{1,999}(E[-+]\d{1,4})?|Infinity|NaN)")
# A class from anywhere else may have student code in it, and so is never plain.
_LIBRARIES = {"builtins", "collections", "numpy", "fractions", "decimal", "datetime", "pathlib"}


class WireError(ValueError):
    """The bytes are not a message, or a value is too large to send."""


class Record(tuple[Any, ...]):
    """A named tuple, as it arrives."""

    _fields: tuple[str, ...] = ()

    def __getattr__(self, name: str) -> Any:
        if name not in self._fields:
            raise AttributeError(name)
        return self[self._fields.index(name)]


def _pairs(mapping: Any) -> list[Any]:
    return [part for pair in mapping.items() for part in pair]


# By class name: the tag, and what gives the parts.
_APART: dict[str, tuple[bytes, Callable[[Any], Collection[Any]]]] = {
    "tuple": (b"t", tuple),
    "list": (b"l", list),
    "set": (b"S", list),
    "frozenset": (b"Z", list),
    **dict.fromkeys(("dict", "defaultdict", "OrderedDict"), (b"d", _pairs)),
    "Counter": (b"C", _pairs),
    "dict_keys": (b"K", list),
    "dict_items": (b"I", lambda view: _pairs(dict(view))),
    "deque": (b"Q", lambda queue: (queue.maxlen, *queue)),
    "bytearray": (b"B", lambda data: (bytes(data),)),
    "complex": (b"c", lambda number: (number.real, number.imag)),
    "Fraction": (b"q", lambda number: (number.numerator, number.denominator)),
    "Decimal": (b"D", lambda number: (str(number),)),
    "range": (b"R", lambda span: (span.start, span.stop, span.step)),
    "slice": (b"L", lambda span: (span.start, span.stop, span.step)),
    "date": (b"y", lambda day: (day.isoformat(),)),
    "datetime": (b"Y", lambda moment: (moment.isoformat(),)),
    "timedelta": (b"w", lambda span: (span.days, span.seconds, span.microseconds)),
    "PosixPath": (b"p", lambda path: (str(path),)),
}


def take_apart(value: Any, max_bytes: int) -> tuple[bytes, Collection[Any]] | None:
    """A value's tag and parts, or None if it is not plain data."""
    kind = type(value)
    if kind.__base__ is tuple and hasattr(kind, "_fields") and _only_data(kind):
        return b"r", (tuple(value._fields), tuple(value))
    if str(kind.__module__).partition(".")[0] not in _LIBRARIES:
        return None
    if kind.__name__ in _APART and not (kind is range and value[MAX_ITEMS:]):
        tag, parts = _APART[kind.__name__]
        return tag, parts(value)
    numpy = sys.modules.get("numpy")
    if (
        numpy
        and isinstance(value, numpy.ndarray | numpy.generic)
        and _DTYPE.fullmatch(value.dtype.str)
    ):
        if value.nbytes > max_bytes:
            raise WireError(f"it is larger than {max_bytes >> 20} MB")
        tag = b"a" if isinstance(value, numpy.ndarray) else b"g"
        return tag, (value.dtype.str, value.shape, numpy.asarray(value).tobytes())
    return None


def _only_data(kind: type) -> bool:
    """A named tuple with methods of its own stays where it is."""
    own = [value for name, value in vars(kind).items() if name[0] != "_"]
    return not any(callable(value) or type(value) is property for value in own)


def assemble(tag: bytes, parts: list[Any]) -> Any:
    keys = parts[::2] if tag in b"dCI" else parts if tag in b"SZK" else ()
    if len(keys) > 1000 and len(set(map(hash, keys))) < len(keys) - 1000:
        raise WireError("too many keys share a hash")  # Storing them would take quadratic time.
    match tag, parts:
        case b"l", _:
            return parts
        case b"t" | b"S" | b"Z", _:
            return (tuple if tag == b"t" else set if tag == b"S" else frozenset)(parts)
        case b"a" | b"g", [str(dtype), tuple(shape), bytes(data)]:
            return _array(dtype, shape, data) if tag == b"a" else _array(dtype, shape, data)[()]
        case b"d" | b"C" | b"I", _:
            mapping = dict(zip(keys, parts[1::2], strict=True))
            return mapping if tag == b"d" else Counter(mapping) if tag == b"C" else mapping.items()
        case b"K", _:
            return dict.fromkeys(parts).keys()
        case b"r", [tuple(fields), tuple(values)] if len(fields) == len(values):
            record = Record(values)
            record._fields = tuple(map(str.__str__, fields))
            return record
        case b"Q", [None | int() as limit, *items]:
            return deque(items, limit)
        case b"B", [bytes(data)]:
            return bytearray(data)
        case b"c", [float(real), float(imaginary)]:
            return complex(real, imaginary)
        case b"q", [int(top), int(bottom)] if (abs(top) | abs(bottom)).bit_length() < 10_000:
            from fractions import Fraction

            return Fraction(top, bottom)
        case b"D", [str(text)] if _DECIMAL.fullmatch(text):
            from decimal import Decimal

            return Decimal(text)
        case b"R", [int(), int(), int()] if _short(parts) and len(range(*parts)) <= MAX_ITEMS:
            return range(*parts)
        case b"L", [_, _, _]:
            return slice(*parts)
        case b"y" | b"Y", [str(text)]:
            return (datetime.date if tag == b"y" else datetime.datetime).fromisoformat(text)
        case b"w", [int(), int(), int()]:
            return datetime.timedelta(*parts)
        case b"p", [str(text)] if len(text) < 5000:
            return Path(text)
    raise WireError("the message holds a value of no known kind")


def _short(numbers: list[int]) -> bool:
    return all(number.bit_length() < 200 for number in numbers)


def _array(dtype: str, shape: tuple[Any, ...], data: bytes) -> Any:
    import numpy

    sizes = len(shape) <= 32 and all(type(n) is int and 0 <= n < 1 << 32 for n in shape)
    if not _DTYPE.fullmatch(dtype) or not sizes:
        raise WireError("the message holds an array of no known kind")
    if not data and math.prod(filter(None, shape)) > MAX_ITEMS:
        raise WireError("the message holds an empty array of enormous shape")
    if "U" in dtype and numpy.frombuffer(data, "<u4").max(initial=0) > sys.maxunicode:
        raise WireError("the message holds an array that is not text")
    return numpy.frombuffer(data, dtype).reshape(shape).copy()
