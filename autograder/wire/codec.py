"""Plain data as bytes.

`loads` takes any bytes: it returns plain data or raises `WireError`, and checks sizes before it
allocates. What is not plain data crosses as a reference, which each side makes and reads with a
function of its own.
"""

from __future__ import annotations

import struct
from collections.abc import Callable
from typing import Any

from autograder.wire import kinds
from autograder.wire.kinds import MAX_ITEMS, WireError

MAX_BYTES = 32 << 20
MAX_DEPTH = 100
HEADER = struct.Struct("<I")  # Each message, and each part of one, comes after its length.

_FLOAT = struct.Struct("<d")
_CONSTANTS = {b"N": None, b"T": True, b"F": False}


def _refuse(*_: Any) -> Any:
    raise WireError("it is not plain data")


def dumps(
    value: Any, refer: Callable[[Any], Any] = _refuse, key: Callable[[Any], int] | None = None
) -> bytes:
    """`refer` gives the plain data that stands for anything else. `key` names mutable values."""
    out = bytearray()

    def sized(tag: bytes, size: int, body: bytes = b"") -> None:
        if len(out) + size > MAX_BYTES - (1000 if key else 0):  # Leave room for an envelope.
            raise WireError(f"it is larger than {MAX_BYTES >> 20} MB")
        out.extend(tag + HEADER.pack(size) + body)

    def put(value: Any, depth: int) -> None:
        kind = type(value)
        if depth > MAX_DEPTH:
            raise WireError(f"it is nested more than {MAX_DEPTH} deep")
        if value is None or kind is bool:
            out.extend(b"N" if value is None else b"T" if value else b"F")
        elif kind is float:
            out.extend(b"f" + _FLOAT.pack(value))
        elif kind is int:
            size = value.bit_length() // 8 + 1
            sized(b"i", size, value.to_bytes(size, "little", signed=True))
        elif kind is str:
            data = value.encode("utf-8", "surrogatepass")
            sized(b"s", len(data), data)
        elif kind is bytes:
            sized(b"b", len(value), value)
        else:
            tag, parts = kinds.take_apart(value, MAX_BYTES) or (b"h", (refer(value),))
            if key and tag in kinds.MUTABLE:
                sized(b"k", 2)
                put(key(value), depth)
            sized(tag, len(parts))
            for part in parts:
                put(part, depth + 1)

    put(value, 0)
    return bytes(out)


def loads(
    data: bytes, resolve: Callable[[Any], Any] = _refuse, link: Callable[[int, Any], Any] = _refuse
) -> Any:
    """`resolve` reads what `refer` gave. `link` gives this side's copy of a value with a key."""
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
        if tag in b"sb":
            return take(size).decode("utf-8", "surrogatepass") if tag == b"s" else take(size)
        budget -= size + 4  # A collection takes about as much memory as four numbers.
        if budget < 0:
            raise WireError(f"it has more than {MAX_ITEMS:,} items")
        if depth > 2 * MAX_DEPTH:  # Each level can have a key around it.
            raise WireError(f"it is nested more than {MAX_DEPTH} deep")
        parts = [get(depth + 1) for _ in range(size)]
        if tag in b"hk":
            return resolve(*parts) if tag == b"h" else link(*parts)
        return kinds.assemble(tag, parts)

    if len(data) > MAX_BYTES:
        raise WireError(f"it is larger than {MAX_BYTES >> 20} MB")
    try:
        value = get(0)
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        raise WireError(str(error)[:200]) from None
    if position != len(data):
        raise WireError("the message has bytes left over")
    return value
