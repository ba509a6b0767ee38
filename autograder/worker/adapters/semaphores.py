"""multiprocessing's semaphores, kept in the worker's own memory or folder and not in /dev/shm."""

from __future__ import annotations

import mmap
import os
from typing import Any

from . import state

_SIZE = 64  # This is room enough for a sem_t.


def adapt(module: Any) -> None:
    """Replace the two names in `_multiprocessing` that make and remove a semaphore."""
    import ctypes

    original = module.SemLock

    class SemLock(original):  # type: ignore[misc,valid-type]
        name: str | None = None

        def __new__(cls, kind: int, value: int, maxvalue: int, name: str, unlink: bool) -> Any:
            if not 0 <= value <= original.SEM_VALUE_MAX:
                raise ValueError("a semaphore's value cannot be negative")
            if not unlink:  # Otherwise only forks will use it, and they inherit the memory.
                state.create(name)
            lock = cls._rebuild(0, kind, maxvalue, None if unlink else name)
            ctypes.CDLL(None).sem_init(ctypes.c_void_p(lock.handle), 1, value)
            return lock

        @classmethod
        def _rebuild(cls, handle: int, kind: int, maxvalue: int, name: str | None) -> Any:
            memory = _map(name)
            address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
            lock = super()._rebuild(address, kind, maxvalue, None)  # With no name it opens nothing.
            lock.name, lock.memory = name, memory
            return lock

    module.SemLock = SemLock
    module.sem_unlink = lambda name: os.unlink(state.path(name))


def _map(name: str | None) -> mmap.mmap:
    if name is None:
        return mmap.mmap(-1, _SIZE)
    with open(state.path(name), "r+b") as file:
        file.truncate(_SIZE)
        return mmap.mmap(file.fileno(), _SIZE)
