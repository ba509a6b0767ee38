"""Holding on to attributes that a test keeps reading, so that they need not be sent whole again.

A collection that both sides hold crosses as its key alone, but every request has to check it for
changes. So it is held only until the moment at which the test is due to read it again.
"""

from __future__ import annotations

from typing import Any

_PLACES = 4
_LONGEST_GAP = 20  # Checking a collection this often costs about as much as sending it once.


class RecentAttributes:
    def __init__(self) -> None:
        self._now = 0  # This counts the requests that do more than read an attribute.
        self._read_at: dict[object, int] = {}
        self._held: dict[object, tuple[int, Any]] = {}  # Each has the last moment for its value.

    def note_read(self, place: object, value: Any) -> None:
        gap = self._now - self._read_at.pop(place, self._now)
        self._read_at[place] = self._now
        is_due = type(value) in (list, dict) and gap <= _LONGEST_GAP
        self._held[place] = self._now + (gap if is_due else 0), value
        if len(self._read_at) > _PLACES:
            del self._read_at[oldest := next(iter(self._read_at))]
            self._held.pop(oldest, None)

    def note_other_request(self) -> None:
        self._now += 1
        if self._held:
            self._held = {place: each for place, each in self._held.items() if each[0] >= self._now}
