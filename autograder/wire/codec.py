"""Plain data as bytes.

`loads` takes any bytes: it returns plain data or raises `WireError`, and checks sizes before it
allocates. What is not plain data crosses as a reference, which each side makes and reads with a
function of its own.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from typing import Any

from autograder.wire import kinds
from autograder.wire.parts import MAX_BYTES, MAX_DEPTH, MAX_ITEMS, Packed, TooLarge, WireError

HEADER = struct.Struct("<I")  # Each message, and each part of one, comes after its length.

_FLOAT = struct.Struct("<d")
_CONSTANTS = {b"N": None, b"T": True, b"F": False}
# The parts of a value go as one run if all are floats, or all are integers that fit in 64 bits.
_RUNS = {float: b"#d", int: b"#q"}
_SHORTEST_RUN = 4
_OVERHEAD = 4  # A collection takes about as much memory as four numbers.
_CUT_SHORT = "the message is cut short"
_TOO_MANY = f"it has more than {MAX_ITEMS:,} items"


def _refuse(*_: Any) -> Any:
    raise WireError("it is not plain data")


class Writer:
    """Writes values one after another, within the limits of one message.

    `refer` gives the plain data that stands for anything else. `key` names a mutable value, and is
    given its parts too. `stays` picks out library values that are to go as references.
    """

    def __init__(
        self,
        refer: Callable[[Any], Any],
        key: Callable[[Any, Packed], int] | None = None,
        stays: Callable[[Any], bool] | None = None,
    ) -> None:
        self._refer, self._key, self._stays = refer, key, stays
        # A message with keys is sent inside another, so it leaves room for that envelope.
        self._max_bytes = MAX_BYTES - (1000 if key else 0)
        self._items_left = MAX_ITEMS
        self.out = bytearray()

    def put(self, value: Any, depth: int = 0) -> None:
        kind = type(value)
        if depth > MAX_DEPTH:
            raise WireError(f"it is nested more than {MAX_DEPTH} deep")
        if kind is tuple:
            self._put_parts(b"t", value, depth)
        elif kind is str:
            self._sized(b"s", value.encode("utf-8", "surrogatepass"))
        elif kind is int:
            self._sized(b"i", value.to_bytes(value.bit_length() // 8 + 1, "little", signed=True))
        elif kind is bytes:
            self._sized(b"b", value)
        elif kind is float:
            self.out += b"f" + _FLOAT.pack(value)
        elif value is None or kind is bool:
            self.out += b"N" if value is None else b"T" if value else b"F"
        else:
            tag, parts = value if kind is Packed else self._take_apart(value)
            self._put_parts(tag, parts, depth)

    def _put_parts(self, tag: bytes, parts: Sequence[Any], depth: int) -> None:
        self.open(tag, len(parts))
        if len(parts) >= _SHORTEST_RUN and depth < MAX_DEPTH and (run := _as_run(parts)):
            self.out += run
            return
        for part in parts:
            self.put(part, depth + 1)

    def open(self, tag: bytes, size: int) -> None:
        """Begin a value that has this many parts."""
        self._items_left -= size + _OVERHEAD
        if self._items_left < 0:
            raise TooLarge(_TOO_MANY)
        self.out += tag + HEADER.pack(size)

    def _take_apart(self, value: Any) -> Packed:
        """Give the parts of a value or of its reference, after writing its key if it has one."""
        packed = kinds.take_apart(value)
        if not packed or (self._stays and packed.tag in kinds.OPTIONAL and self._stays(value)):
            return Packed(b"h", (self._refer(value),))
        if self._key and kinds.is_mutable(value):
            self.open(b"k", 2)
            self.put(self._key(value, packed))
        return packed

    def _sized(self, tag: bytes, body: bytes) -> None:
        if len(self.out) + len(body) > self._max_bytes:
            raise TooLarge
        self.out += tag + HEADER.pack(len(body)) + body

    def room(self) -> int:
        """How many more bytes fit. Numbers are written unchecked, so this may raise."""
        if len(self.out) > self._max_bytes:
            raise TooLarge
        return self._max_bytes - len(self.out)

    def finish(self) -> bytes:
        self.room()
        return bytes(self.out)


def _as_run(parts: Sequence[Any]) -> bytes | None:
    mark = _RUNS.get(type(parts[0]))
    if not mark or len(set(map(type, parts))) > 1:
        return None
    try:
        return mark + struct.pack(f"<{len(parts)}{mark[1:].decode()}", *parts)
    except struct.error:  # An integer is too large.
        return None


def dumps(value: Any, refer: Callable[[Any], Any] = _refuse) -> bytes:
    """The message for one value. See `Writer` for `refer`."""
    writer = Writer(refer)
    writer.put(value)
    return writer.finish()


def loads(
    data: bytes, resolve: Callable[[Any], Any] = _refuse, link: Callable[[int, Any], Any] = _refuse
) -> Any:
    """`resolve` reads what `refer` gave. `link` gives this side's copy of a value with a key."""
    position, length, budget = 0, len(data), MAX_ITEMS

    def get(depth: int) -> Any:
        nonlocal position, budget
        tag, start = data[position : position + 1], position + 1
        if tag in _CONSTANTS:
            position = start
            return _CONSTANTS[tag]
        if tag == b"f":
            position = start + 8
            return _FLOAT.unpack_from(data, start)[0]
        (size,), position = HEADER.unpack_from(data, start), start + 4
        if tag in b"isb":
            body, position = data[position : position + size], position + size
            if position > length:
                raise WireError(_CUT_SHORT)
            if tag == b"s":
                return body.decode("utf-8", "surrogatepass")
            return int.from_bytes(body, "little", signed=True) if tag == b"i" else body
        budget -= size + _OVERHEAD
        if budget < 0:
            raise TooLarge(_TOO_MANY)
        if depth > 2 * MAX_DEPTH:  # Each level can have a key around it.
            raise WireError(f"it is nested more than {MAX_DEPTH} deep")
        if size and (mark := data[position : position + 2]) in _RUNS.values():
            parts = list(struct.unpack_from(f"<{size}{mark[1:].decode()}", data, position + 2))
            position += 2 + 8 * size
        else:
            parts = [get(depth + 1) for _ in range(size)]
        if tag == b"t":
            return tuple(parts)
        if tag in b"hk":
            return resolve(*parts) if tag == b"h" else link(*parts)
        return kinds.assemble(tag, parts)

    if length > MAX_BYTES:
        raise TooLarge
    try:
        value = get(0)
    except struct.error:
        raise WireError(_CUT_SHORT) from None
    except (
        ArithmeticError,
        ImportError,
        LookupError,
        RuntimeError,
        TypeError,
        ValueError,
    ) as error:
        raise WireError(str(error)[:200]) from None
    finally:
        data = b""  # `get` refers to itself, so what it uses would stay until garbage is collected.
    if position != length:
        raise WireError("the message has bytes left over")
    return value
