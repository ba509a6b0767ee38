"""Lists, dicts, sets, arrays, tables and tensors that both sides hold.

Each has a key, and each side sends its changes along with its next message. So a test sees what a
call did to its arguments, student code sees what a test did to a list that it returned, and two
references to one list are still that on the other side.

A value stays linked for as long as both sides can reach it. A change is either delivered or raises
`WireError`.

A large value that has not changed crosses again as its key alone.

A message is a tuple: its body, then each changed value, and then, if the sender has let go of any
values, their keys as bytes. It ends with None if the sender may have lost track of what is linked,
and each value then crosses whole once more.
"""

from __future__ import annotations

import struct
from collections.abc import Callable
from typing import Any

from autograder.wire import kinds, standard
from autograder.wire.codec import HEADER, Writer, loads
from autograder.wire.links import Links, packed_now, same
from autograder.wire.parts import Packed, TooLarge, WireError
from autograder.wire.snapshots import Snapshot

_KEY = struct.Struct("<q")
# Collections go whole until a message is this long, so that a snapshot has all of a small one.
_SMALL_BYTES = 2000


class Shared:
    def __init__(self, refer: Callable[[Any], Any], resolve: Callable[[Any], Any]) -> None:
        self.refer, self.resolve = refer, resolve
        self.next_key = 0
        self.overwritten: dict[int, type] = {}  # The last message changed these, by their keys.
        self._links = Links()
        self._released: list[int] = []  # The other side has yet to be told of these.
        self._has_lost_track = False

    def begin(self, first_key: int) -> None:
        """Start an exchange. Its keys count up from here, so a repeat of it gives the same ones."""
        self.next_key = first_key

    def lose_track(self) -> None:
        """Rely on no link, and have the other side do the same. It may have missed a message."""
        self._has_lost_track = True
        self._links.in_step.clear()

    def dumps(self, value: Any) -> bytes:
        return self.write(value).message

    def write(self, value: Any) -> Snapshot:
        """The message for a value, in a form from which this side can read the value again."""
        changed = self._links.changed()
        for key in changed:
            self._links.in_step.pop(key, None)
        # A value that was changed and then dropped is kept until its change has been sent.
        self._released += self._links.forget_unused(keep=set(changed))
        try:
            return self._write(value, changed, None)
        except TooLarge:
            return self._write(value, changed, lambda each: self._links.key_of(each) is None)

    def _write(
        self, body: Any, changed: list[int], stays: Callable[[Any], bool] | None
    ) -> Snapshot:
        """Nothing is recorded as having crossed until the whole message has been written."""
        sent: dict[int, tuple[int, Any, Packed]] = {}  # The keys are the values' ids.
        unsent: dict[int, Packed] = {}  # These went as their keys alone.

        def key(value: Any, packed: Packed) -> int:
            if (address := id(value)) not in sent:
                known = self._links.key_of(value)
                self.next_key += known is None
                sent[address] = (self.next_key if known is None else known, value, packed)
            return sent[address][0]

        def held(value: Any, length: int) -> int | None:
            is_small = type(value) in standard.MUTABLE and length + 8 * len(value) < _SMALL_BYTES
            known = None if is_small else self._links.key_of(value)
            if known not in self._links.in_step:
                return None
            unsent[known] = Packed(self._links.in_step[known], self._links.state(known))
            return known

        writer, count = Writer(self.refer, key, stays, held), 1
        writer.open(b"t", 1 + len(changed) + 1)
        writer.put(body, 1)
        writer.room()  # A body that is too large must not be blamed on the change after it.
        for each in changed:
            if id(self._links.value(each)) not in sent:
                self._write_change(writer, each, last_try=stays is not None)
                count += 1
        # Keys that do not fit wait for the next message. One key's room is left for the rest.
        if released := self._released[: max(writer.room() // _KEY.size - 1, 0)]:
            writer.put(b"".join(map(_KEY.pack, released)), 1)
            count += 1
        if self._has_lost_track or len(released) < len(self._released):
            writer.put(None)
            count += 1
        HEADER.pack_into(writer.out, 1, count)
        message, self._has_lost_track = writer.finish(), False
        del self._released[: len(released)]
        for entry in sent.values():
            self._links.record(*entry)
        return Snapshot(message, writer.referred, unsent)

    def _write_change(self, writer: Writer, key: int, last_try: bool) -> None:
        """A change that cannot be sent raises once. It must not fail every later message too."""
        value = self._links.value(key)
        try:
            if packed_now(value) is None:
                raise WireError(f"a {type(value).__name__} changed into one that cannot be sent")
            writer.put(value, 1)
            writer.room()
        except BaseException as error:
            if last_try or not isinstance(error, TooLarge):
                self._links.forget(key)
                self._released.append(key)
                self.lose_track()
            raise

    def loads(self, data: bytes) -> Any:
        self.overwritten = {}
        try:
            message = loads(data, self.resolve, self._link, self._links.value)
        except BaseException:
            self.lose_track()
            raise
        if type(message) is not tuple or not message:
            raise WireError("the message has no body")
        for ending in message[1:][-2:]:
            if ending is None:
                self._links.in_step.clear()
            elif type(ending) is bytes:
                self._forget(ending)
        return message[0]

    def _forget(self, keys: bytes) -> None:
        if len(keys) % _KEY.size:
            raise WireError("the message has a key out of place")
        for (key,) in _KEY.iter_unpack(keys):
            self._links.forget(key)

    def _link(self, key: int, value: Any) -> Any:
        """This side's copy of a value that has arrived, brought up to date."""
        packed = packed_now(value) if kinds.is_mutable(value) else None
        valid = type(key) is int and abs(key) < 1 << 63 and self._links.key_of(value) is None
        if packed is None or not valid:
            raise WireError("the message has a key out of place")
        if key not in self._links:
            self._links.record(key, value, packed)
            return value
        target = self._links.value(key)
        # A value that is only passed again is left alone, since a view of it may have just changed.
        if type(target) is type(value) and same(packed.parts, self._links.state(key)):
            self._links.in_step[key] = packed.tag
        else:
            self._links.record(key, target, _overwrite(target, value, packed))
            self.overwritten[key] = type(target)
        return target


def _overwrite(target: Any, value: Any, wanted: Packed) -> Packed:
    """Deliver a change, and give what the target then holds."""
    kinds.overwrite(target, value)
    now = packed_now(target)
    if now is None or not (type(target) in standard.MUTABLE or same(now.parts, wanted.parts)):
        raise WireError(f"it changed a {type(target).__name__} in a way that cannot be passed on")
    return now
