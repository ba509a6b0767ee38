"""Copies of plain data, which keep a call's arguments as they were."""

from __future__ import annotations

import contextlib
import copy
from typing import Any

from autograder.wire import kinds, standard
from autograder.wire.parts import MAX_BYTES, MAX_DEPTH, Packed, WireError

MAX_COPIED_ITEMS = 10_000
_ATOMS = frozenset({type(None), bool, int, float, str})


def snapshot(value: Any) -> Any:
    """A deep copy of the plain data in a value. Anything else in it is the same object.

    Past a limit on the work, a collection is copied without its items being copied, and what it
    holds is shared with the original. So the result always equals the value.
    """
    return _Copier().copy(value, 0)


class _Copier:
    def __init__(self) -> None:
        self._items_left, self._bytes_left = MAX_COPIED_ITEMS, MAX_BYTES
        # These are kept by the original's id, so aliases stay aliases.
        self._copies: dict[int, Any] = {}

    def copy(self, value: Any, depth: int) -> Any:
        kind = type(value)
        if kind in _ATOMS or depth > MAX_DEPTH:
            return value
        if kind is bytes:
            self._bytes_left -= len(value)
            return value
        if kind is Packed:
            return kinds.assemble(value.tag, self._copy_all(value.parts, depth))
        if kind is tuple:
            return tuple(self._copy_all(value, depth))
        if id(value) not in self._copies:
            self._copies[id(value)] = value  # A cycle, or a failure, leaves the original in place.
            with contextlib.suppress(WireError):
                self._copies[id(value)] = self._copy_object(value, depth)
        return self._copies[id(value)]

    def _copy_object(self, value: Any, depth: int) -> Any:
        if standard.is_record(type(value)):
            record = tuple.__new__(type(value), self._copy_all(value, depth))
            if type(record) is standard.Record:
                record._fields = value._fields
            return record
        if self._bytes_left < 0 or not kinds.is_mutable(value):
            return value
        if type(value) in standard.MUTABLE and len(value) > self._items_left:
            self._items_left -= len(value)
            return copy.copy(value)
        packed = kinds.take_apart(value)
        return self.copy(packed, depth) if packed else value

    def _copy_all(self, parts: Any, depth: int) -> list[Any]:
        self._items_left -= len(parts)
        if _ATOMS.issuperset(map(type, parts)):
            return list(parts)
        # The packed parts of a table have to be put together even when nothing more is copied.
        return [
            self.copy(part, depth + 1) if self._items_left >= 0 or _is_packed(part) else part
            for part in parts
        ]


def _is_packed(part: Any) -> bool:
    first = part[0] if type(part) is tuple and part else part
    return type(first) is Packed
