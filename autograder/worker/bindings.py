"""Sparing the runner a request each time a test names one of a module's functions.

The runner remembers what a watched name stands for. After every request the worker looks whether
any such name has been bound anew, and if so has the runner forget them all.
"""

from __future__ import annotations

import sys
import threading
from types import FunctionType, ModuleType
from typing import Any

from autograder.worker import channel

_MAX_WATCHED = 32  # Looking at more names than this would cost more than it saves.


class Bindings:
    def __init__(self) -> None:
        self._watched: dict[tuple[ModuleType, str], Any] = {}

    def get(self, owner: Any, name: str) -> Any:
        value = getattr(owner, name)
        is_code = type(value) is FunctionType or type(value) is type
        if not (is_code and _is_bound(owner, name, value)):
            return value
        self.report_changes()  # The runner must not be left holding this name's last value.
        if (owner, name) in self._watched or len(self._watched) < _MAX_WATCHED:
            self._watched[owner, name] = value
            channel.send("watching")
        return value

    def report_changes(self) -> None:
        for (module, name), value in self._watched.items():
            if not _is_bound(module, name, value):
                self._watched.clear()
                return channel.send("rebound")


def _is_bound(module: Any, name: str, value: Any) -> bool:
    """Whether a name has this value, and will keep it until the next request."""
    if type(module) is not ModuleType or threading.active_count() > 1:
        return False
    names = vars(module)
    return names.get(name) is value and sys.modules.get(names.get("__name__", "")) is module
