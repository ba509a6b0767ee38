"""Keeping processes that run side by side from filling memory faster than the watchdog looks.

The kernel limits each process, but only the watchdog limits their sum. numpy asks for huge pages,
with which two cores fill hundreds of megabytes between two looks. Small pages fill several times
more slowly, so a worker's further processes and the runs that start early use those.
"""

from __future__ import annotations

import ctypes
import sys

_PR_SET_THP_DISABLE = 41  # This is from linux/prctl.h.
_LIBC = ctypes.CDLL(None)


def use_small_pages() -> None:
    if sys.platform == "linux":
        _LIBC.prctl(*map(ctypes.c_long, (_PR_SET_THP_DISABLE, 1, 0, 0, 0)))
