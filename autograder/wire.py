"""The bytes that pass between the grader and a worker.

Plain data crosses by value. Anything else crosses as a reference, which each side makes and
reads with a function of its own. `loads` takes any bytes: it returns plain data or raises
`WireError`, and checks sizes before it allocates.
"""

from __future__ import annotations

import math
import re
import struct
import sys
from collections.abc import Callable
from typing import Any

MAX_BYTES = 32 << 20
MAX_ITEMS = 1_000_000
MAX_DEPTH = 100
HEADER = struct.Struct("<I")  # Each message is sent after its length.

_FLOAT = struct.Struct("<d")
_CONSTANTS = {b"N": None, b"T": True, b"F": False}
_COLLECTIONS: dict[bytes, Any] = {b"l": list, b"t": tuple, b"S": set, b"Z": frozenset}
_DTYPE = re.compile(r"\|(b1|[iu]1|S[1-9]\d{0,4})|<([iu][248]|f[248]|c8|c16|U[1-9]\d{0,4})")
# A subclass of a plain type is plain only if it comes from here, and so has no student code.
_LIBRARIES = ("builtins", "collections", "numpy", "fractions", "decimal")

Refer = Callable[[Any], Any]


class WireError(ValueError):
    """The bytes are not a message, or a value is too large to send."""


# What using a message of the wrong shape can raise.
GARBLED = (ValueError, TypeError, LookupError, AttributeError, RecursionError)


class Record(tuple[Any, ...]):
    """A named tuple, as it arrives."""

    _fields: tuple[str, ...] = ()

    def __getattr__(self, name: str) -> Any:
        if name not in self._fields:
            raise AttributeError(name)
        return self[self._fields.index(name)]


def _refuse(value: Any) -> Any:
    raise WireError(f"a {type(value).__name__} is not plain data")


def dumps(value: Any, refer: Refer = _refuse) -> bytes:
    """Encode a value. `refer` gives the plain data that stands for anything else in it."""
    out = bytearray()
    numpy = sys.modules.get("numpy")

    def sized(tag: bytes, size: int, body: bytes = b"") -> None:
        if len(out) + size > MAX_BYTES:
            raise WireError(f"it is larger than {MAX_BYTES >> 20} MB")
        out.extend(tag + HEADER.pack(size) + body)

    def parts(tag: bytes, items: Any, depth: int) -> None:
        sized(tag, len(items))
        for item in items:
            put(item, depth + 1)

    def put(value: Any, depth: int) -> None:
        kind = type(value)
        if depth > MAX_DEPTH:
            raise WireError(f"it is nested more than {MAX_DEPTH} deep")
        if kind is tuple:
            parts(b"t", value, depth)
        elif value is None or kind is bool:
            out.extend(b"N" if value is None else b"T" if value else b"F")
        elif kind is float:
            out.extend(b"f" + _FLOAT.pack(value))
        elif kind is int:
            size = value.bit_length() // 8 + 1
            sized(b"i", size, value.to_bytes(size, "little", signed=True))
        elif kind is str:
            data = value.encode("utf-8", "surrogatepass")
            sized(b"s", len(data), data)
        elif kind in (bytes, bytearray):
            sized(b"b" if kind is bytes else b"B", len(value), value)
        elif kind is complex:
            parts(b"c", (value.real, value.imag), depth)
        elif isinstance(value, tuple) and hasattr(kind, "_fields") and _bare(kind):
            parts(b"r", (tuple(value._fields), tuple(value)), depth)  # type: ignore[attr-defined]
        elif str(kind.__module__).partition(".")[0] not in _LIBRARIES:
            parts(b"h", (refer(value),), depth)
        elif numpy and isinstance(value, numpy.ndarray | numpy.generic) and _plain(value):
            if value.nbytes > MAX_BYTES:
                raise WireError(f"it is larger than {MAX_BYTES >> 20} MB")
            tag = b"a" if isinstance(value, numpy.ndarray) else b"g"
            parts(tag, (value.dtype.str, value.shape, numpy.asarray(value).tobytes()), depth)
        elif isinstance(value, dict):
            parts(b"d", [part for pair in value.items() for part in pair], depth)
        elif tags := [tag for tag, base in _COLLECTIONS.items() if isinstance(value, base)]:
            parts(tags[0], value, depth)
        elif kind.__name__ == "Fraction":
            parts(b"q", (value.numerator, value.denominator), depth)
        elif kind.__name__ == "Decimal":
            parts(b"D", (str(value),), depth)
        else:
            parts(b"h", (refer(value),), depth)

    put(value, 0)
    return bytes(out)


def _bare(kind: type) -> bool:
    """Whether a named tuple is only data. One with methods of its own stays where it is."""
    own = [value for name, value in vars(kind).items() if name[0] != "_"]
    return kind.__base__ is tuple and not any(callable(v) or type(v) is property for v in own)


def _plain(array: Any) -> bool:
    return bool(_DTYPE.fullmatch(array.dtype.str))


def loads(data: bytes, resolve: Refer = _refuse) -> Any:
    """Decode a value. `resolve` turns what `refer` gave into this side's stand-in."""
    position, budget = 0, MAX_ITEMS

    def take(size: int) -> bytes:
        nonlocal position
        position += size
        if position > len(data):
            raise WireError("the message is cut short")
        return data[position - size : position]

    def get(depth: int) -> Any:
        nonlocal budget
        tag = take(1)
        if tag in _CONSTANTS:
            return _CONSTANTS[tag]
        if tag == b"f":
            return _FLOAT.unpack(take(8))[0]
        (size,) = HEADER.unpack(take(4))
        if tag == b"i":
            return int.from_bytes(take(size), "little", signed=True)
        if tag == b"s":
            return take(size).decode("utf-8", "surrogatepass")
        if tag in b"bB":
            return take(size) if tag == b"b" else bytearray(take(size))
        budget -= size + 4  # A collection takes about as much memory as four numbers.
        if budget < 0:
            raise WireError(f"it has more than {MAX_ITEMS:,} items")
        if depth > MAX_DEPTH:
            raise WireError(f"it is nested more than {MAX_DEPTH} deep")
        items = [get(depth + 1) for _ in range(size)]
        return resolve(*items) if tag == b"h" else _assemble(tag, items)

    if len(data) > MAX_BYTES:
        raise WireError(f"it is larger than {MAX_BYTES >> 20} MB")
    try:
        value = get(0)
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        raise WireError(str(error)[:200]) from None
    if position != len(data):
        raise WireError("the message has bytes left over")
    return value


def _assemble(tag: bytes, items: list[Any]) -> Any:
    keys = items[::2] if tag == b"d" else items if tag in b"SZ" else ()
    if len(keys) > 1000 and len(set(map(hash, keys))) < len(keys) - 1000:
        raise WireError("too many keys share a hash")  # Storing them would take quadratic time.
    if tag in _COLLECTIONS:
        return _COLLECTIONS[tag](items)
    match tag, items:
        case b"d", _:
            return dict(zip(keys, items[1::2], strict=True))
        case b"c", [float(real), float(imaginary)]:
            return complex(real, imaginary)
        case b"r", [tuple(fields), tuple(values)] if len(fields) == len(values):
            record = Record(values)
            record._fields = tuple(map(str.__str__, fields))
            return record
        case b"a" | b"g", [str(dtype), tuple(shape), bytes(data)]:
            array = _array(dtype, shape, data)
            return array if tag == b"a" else array[()]
        case b"q", [int(top), int(bottom)] if max(abs(top), abs(bottom)).bit_length() < 10_000:
            from fractions import Fraction

            return Fraction(top, bottom)
        case b"D", [str(text)] if re.fullmatch(
            r"-?([\d.]{1,999}(E[-+]\d{1,4})?|Infinity|NaN)", text
        ):
            from decimal import Decimal

            return Decimal(text)
    raise WireError("the message holds a value of no known kind")


def _array(dtype: str, shape: tuple[Any, ...], data: bytes) -> Any:
    import numpy

    sizes = len(shape) <= 32 and all(type(n) is int and 0 <= n <= MAX_BYTES for n in shape)
    if not _DTYPE.fullmatch(dtype) or not sizes:
        raise WireError("the message holds an array of no known kind")
    if not data and math.prod(filter(None, shape)) > MAX_ITEMS:
        raise WireError("the message holds an empty array of enormous shape")
    if "U" in dtype and numpy.frombuffer(data, "<u4").max(initial=0) > sys.maxunicode:
        raise WireError("the message holds an array that is not text")
    return numpy.frombuffer(data, dtype).reshape(shape).copy()


class Shared:
    """Lists, dicts, sets and arrays that both sides hold.

    Each side sends its changes with its next message. So a test sees what a call did to its
    arguments, and student code sees what a test did to a list that it returned.
    """

    def __init__(self, refer: Refer, resolve: Refer) -> None:
        self.refer, self.resolve = refer, resolve
        self.values: dict[int, Any] = {}
        self.sent: dict[int, bytes] = {}

    def key(self, value: Any, new: int) -> int | None:
        """The key that a value is shared under, which is `new` at first. None if it cannot be."""
        numpy = sys.modules.get("numpy")
        array = numpy and type(value) is numpy.ndarray and _plain(value)
        if not array and type(value) not in (list, dict, set, bytearray):
            return None
        key = next((key for key, known in self.values.items() if known is value), new)
        self.values[key] = value
        return key

    def keep(self, keys: list[int]) -> None:
        self.values = {key: value for key, value in self.values.items() if key in keys}
        self.sent = {key: data for key, data in self.sent.items() if key in keys}

    def changes(self) -> dict[int, bytes]:
        now = {key: self._state(value) for key, value in self.values.items()}
        changed = [key for key, state in now.items() if state != self.sent.get(key)]
        self.sent = now
        return {key: dumps(self.values[key], self.refer) for key in changed}

    def apply(self, changes: dict[int, bytes]) -> None:
        for key, data in changes.items():
            value = loads(data, self.resolve)
            target = self.values.setdefault(key, value)
            if target is not value:
                _overwrite(target, value)
            self.sent[key] = self._state(target)

    def _state(self, value: Any) -> bytes:
        if type(value).__name__ == "ndarray" and value.nbytes < MAX_BYTES:  # Far quicker.
            return b"%a%b" % (value.shape, value.tobytes())
        return dumps(value, self.refer)


def _overwrite(target: Any, value: Any) -> None:
    if type(target) is not type(value):
        raise WireError("an argument changed its type")
    if isinstance(target, dict | set):
        target.clear()
        target.update(value)
    elif isinstance(target, list | bytearray):
        target[:] = value
    elif (target.shape, target.dtype) == (value.shape, value.dtype) and target.flags.writeable:
        target[...] = value
    else:
        raise WireError("it changed the shape of an argument, or wrote to a read-only one")
