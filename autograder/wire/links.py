"""One side's record of the mutable values that both sides hold, and of what each last held."""

from __future__ import annotations

import operator
import sys
from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import chain, compress
from typing import Any

from autograder.wire import arrays, kinds
from autograder.wire.parts import Packed, TooLarge

# A value's state is its parts. What is nested in it and mutable has a state of its own.
State = Sequence[Any]


class Links:
    def __init__(self) -> None:
        # These two are kept by type and then by key, so that a whole type is checked at once.
        self._values: dict[type, dict[int, Any]] = defaultdict(dict)
        self._states: dict[type, dict[int, State]] = defaultdict(dict)
        self._types: dict[int, type] = {}
        self._keys: dict[int, int] = {}  # This has each value's key, by the value's id.
        # The other side is sure to hold these as they last crossed. Each key has its value's tag.
        self.in_step: dict[int, bytes] = {}

    def __contains__(self, key: int) -> bool:
        return key in self._types

    def key_of(self, value: Any) -> int | None:
        return self._keys.get(id(value))

    def value(self, key: int) -> Any:
        return self._values[self._types[key]][key]

    def state(self, key: int) -> State:
        return self._states[self._types[key]][key]

    def record(self, key: int, value: Any, packed: Packed) -> None:
        """Note what a value holds as it crosses."""
        kind = self._types[key] = type(value)
        self._values[kind][key], self._keys[id(value)] = value, key
        self.in_step[key], self._states[kind][key] = packed

    def forget(self, key: int) -> None:
        if kind := self._types.pop(key, None):
            del self._keys[id(self._values[kind].pop(key))], self._states[kind][key]
            self.in_step.pop(key, None)

    def changed(self) -> list[int]:
        """The keys of the values that are not as they were when they last crossed."""
        keys: list[int] = []
        for kind, values in self._values.items():
            states = self._states[kind]
            if values and not _surely_unchanged(kind, values.values(), states.values()):
                keys += [key for key in values if not holds(values[key], states[key])]
        return keys

    def forget_unused(self, keep: Collection[int]) -> list[int]:
        """Let go of the values that nothing on this side can reach any more. Gives their keys."""
        forgotten: list[int] = []
        # Letting go of a list may leave the lists in it unused.
        while unused := [key for key in self._unused() if key not in keep]:
            for key in unused:
                self.forget(key)
            forgotten += unused
        return forgotten

    def _unused(self) -> list[int]:
        keys: list[int] = []
        for values in self._values.values():
            # One reference is this record's, and one is the argument of `getrefcount`.
            alone = map((2).__ge__, map(sys.getrefcount, values.values()))
            keys += [key for key in compress(values, alone) if not kinds.shares_memory(values[key])]
        return keys


def packed_now(value: Any) -> Packed | None:
    """None means that the value has become something that cannot cross."""
    try:
        return kinds.take_apart(value)
    except TooLarge:
        return None


def holds(value: Any, state: State) -> bool:
    return (now := packed_now(value)) is not None and same(now.parts, state)


def _surely_unchanged(kind: type, values: Collection[Any], states: Collection[State]) -> bool:
    """A quick check of all the values of a common type, which may be very many or very large."""
    if kind.__name__ == "ndarray":
        return all(map(arrays.surely_holds, values, states))
    if kind is dict:
        sizes = map((2).__mul__, map(len, values))
        items = chain.from_iterable(chain.from_iterable(map(dict.items, values)))
    elif kind is list or kind is set:
        sizes, items = map(len, values), chain.from_iterable(values)
    else:
        return False
    same_sizes = all(map(operator.eq, sizes, map(len, states)))
    return same_sizes and all(map(operator.is_, items, chain.from_iterable(states)))


def same(now: State, before: State) -> bool:
    """Whether two states are alike. No `__eq__` of a student's or a test's is ever called."""
    if len(now) != len(before):
        return False
    return all(map(operator.is_, now, before)) or all(map(_same_part, now, before))


def _same_part(now: Any, before: Any) -> bool:
    kind = type(now)
    if now is before or kind is not type(before):
        return now is before
    if kind is bytes or kind is str or kind is int:
        return bool(now == before)
    if kind is float:
        return bool(now.hex() == before.hex())
    if kind is tuple:
        return same(now, before)
    if kind is Packed:
        return now.tag == before.tag and same(now.parts, before.parts)
    earlier = None if kinds.is_mutable(now) else packed_now(before)
    return earlier is not None and holds(now, earlier.parts)
