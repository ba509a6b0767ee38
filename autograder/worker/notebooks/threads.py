"""The threads of a notebook's process, none of which a fork of it will have."""

from __future__ import annotations

import contextlib
import ctypes
import os
import re
import threading
from pathlib import Path

_OPENMP = re.compile(rb"/.*/libgomp[^/\n]*")
_PAUSE_SOFT = 1  # This is OpenMP's omp_pause_soft, which keeps the settings.


def end_idle_pools() -> None:
    """GNU OpenMP would wait for ever for its threads in a fork. It starts new ones as needed."""
    if not are_running():
        return
    with contextlib.suppress(OSError, AttributeError):
        for path in set(_OPENMP.findall(Path("/proc/self/maps").read_bytes())):
            ctypes.CDLL(os.fsdecode(path)).omp_pause_resource_all(_PAUSE_SOFT)


def are_running() -> bool:
    """Python knows only of its own threads, and Linux also of those that compiled code starts."""
    with contextlib.suppress(OSError):
        return len(os.listdir("/proc/self/task")) > 1
    return threading.active_count() > 1
