"""Taking turns on the channel, when several of the student's threads call a test's functions.

Requests and callbacks nest, and the runner waits only for the innermost one. So a thread may begin
a callback only while student code has the floor, and a request ends only after its callbacks have.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any


class Floor:
    def __init__(self) -> None:
        self._changed = threading.Condition(threading.Lock())
        self._speaker: int | None = threading.get_ident()  # This thread may use the channel.
        self._callbacks = 0  # So many have begun and not ended.

    def run_open(self, operation: Callable[..., Any], operands: list[Any]) -> Any:
        """Run a request's operation, during which any thread may call back."""
        callbacks = self._callbacks
        self._pass_to(None)
        try:
            return operation(*operands)
        finally:
            with self._changed:
                while self._speaker or self._callbacks != callbacks:
                    self._changed.wait()
                self._speaker = threading.get_ident()

    @contextlib.contextmanager
    def taken_for_a_callback(self) -> Iterator[None]:
        with self._changed:
            while self._speaker not in (None, threading.get_ident()):
                self._changed.wait()
            before, self._speaker = self._speaker, threading.get_ident()
            self._callbacks += 1
        try:
            yield
        finally:
            self._callbacks -= 1
            self._pass_to(before)

    def _pass_to(self, speaker: int | None) -> None:
        with self._changed:
            self._speaker = speaker
            self._changed.notify_all()
