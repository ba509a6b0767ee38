"""Lists, dicts, sets and arrays that both sides hold.

Each has a key, and each side sends its changes along with its next message. So a test sees what a
call did to its arguments, student code sees what a test did to a list that it returned, and two
references to one list are still that on the other side.
"""

from __future__ import annotations

import operator
import sys
from collections import deque
from collections.abc import Callable
from typing import Any

from autograder.wire.codec import dumps, loads
from autograder.wire.kinds import WireError

# How much stays linked after the call that passed it. Looking for changes takes time.
KEPT_VALUES, KEPT_ITEMS = 1000, 100_000


class Shared:
    def __init__(self, refer: Callable[[Any], Any], resolve: Callable[[Any], Any]) -> None:
        self.refer, self.resolve = refer, resolve
        self.values: dict[int, Any] = {}
        self.keys: dict[int, int] = {}  # By the value's id.
        self.states: dict[int, Any] = {}  # What each held when it last crossed.
        self.next_key = 0

    def begin(self, first_key: int) -> None:
        """Start an exchange: let go of what nobody else holds, and of the oldest of the rest."""
        self.next_key, count, items = first_key, 0, 0
        for key in reversed(list(self.values)):
            size = len(self.states[key]) // (8 if type(self.states[key]) is bytes else 1)
            unheld = sys.getrefcount(self.values[key]) <= 2
            if unheld or count == KEPT_VALUES or items + size > KEPT_ITEMS:
                del self.keys[id(self.values.pop(key))], self.states[key]
            else:
                count, items = count + 1, items + size

    def dumps(self, value: Any) -> bytes:
        changed = [v for key, v in self.values.items() if _differs(_state(v), self.states[key])]
        return dumps((value, *changed), self.refer, self._key)

    def loads(self, data: bytes) -> Any:
        message = loads(data, self.resolve, self._link)
        if type(message) is not tuple or not message:
            raise WireError("the message has no body")
        return message[0]

    def _key(self, value: Any) -> int:
        if id(value) not in self.keys:
            self.next_key += 1
            self.values[self.next_key], self.keys[id(value)] = value, self.next_key
        self.states[self.keys[id(value)]] = _state(value)
        return self.keys[id(value)]

    def _link(self, key: int, value: Any) -> Any:
        mutable = type(value).__name__ == "ndarray" or isinstance(value, _COLLECTIONS)
        if type(key) is not int or not mutable or id(value) in self.keys:
            raise WireError("the message has a key out of place")
        if key in self.values:
            _overwrite(self.values[key], value)
        else:
            self.values[key], self.keys[id(value)] = value, key
        self.states[key] = _state(self.values[key])
        return self.values[key]


_COLLECTIONS = (list, dict, set, bytearray, deque)


def _state(value: Any) -> Any:
    """A shallow copy. What is nested in the value has a state of its own."""
    if isinstance(value, bytearray):
        return bytes(value)
    if isinstance(value, _COLLECTIONS):
        return [*value, *value.values()] if isinstance(value, dict) else list(value)
    return b"%a%b" % (value.shape, value.tobytes())


def _differs(now: Any, before: Any) -> bool:
    if type(now) is bytes:
        return bool(now != before)
    return len(now) != len(before) or not all(map(operator.is_, now, before))


def _overwrite(target: Any, value: Any) -> None:
    if not any(isinstance(target, kind) and isinstance(value, kind) for kind in _COLLECTIONS):
        if isinstance(target, _COLLECTIONS) or isinstance(value, _COLLECTIONS):
            raise WireError("an argument changed its type")
        if (target.shape, target.dtype) != (value.shape, value.dtype):
            raise WireError("it changed the shape of an argument")
        if target.tobytes() != value.tobytes():
            target[...] = value
    else:
        target.clear()
        (target.update if isinstance(target, dict | set) else target.extend)(value)
