"""What /proc says about processes: who they are, their processor time and whether they sleep."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterable

_TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
# Positions in /proc/PID/stat, counted from the field after the program's name.
STATE, MINOR_FAULTS, THREADS = 0, 7, 17
_OWN_TIMES, _CHILDRENS_TIMES = slice(11, 13), slice(13, 15)


def by_leader(leader_of: Callable[[int], int]) -> dict[int, list[int]]:
    """All processes, by process group for `os.getpgid`, or by session for `os.getsid`."""
    found: dict[int, list[int]] = {}
    for name in os.listdir("/proc") if sys.platform == "linux" else ():
        with contextlib.suppress(ValueError, OSError):
            found.setdefault(leader_of(int(name)), []).append(int(name))
    return found


def stat(process: int | str) -> list[bytes]:
    """The fields of a process's or a thread's stat file, or none if it has gone."""
    try:
        with open(f"/proc/{process}/stat", "rb", buffering=0) as file:
            return file.read().rpartition(b")")[2].split()
    except OSError:
        return []


def own_seconds(pid: int) -> float:
    """The processor time of all of a process's threads, or 0 if it has gone. This is quick."""
    try:
        return time.clock_gettime(~pid << 3 | 2)  # This is what clock_getcpuclockid gives.
    except OSError:
        return 0


def childrens_seconds(pid: int) -> float:
    """The processor time of the children that a process has waited for."""
    return sum(map(int, stat(pid)[_CHILDRENS_TIMES])) / _TICKS_PER_SECOND


def total_seconds(pids: Iterable[int]) -> float:
    """The processor time of some processes, and of the children that they have waited for."""
    every = map(stat, pids)
    ticks = (int(n) for fields in every for n in fields[_OWN_TIMES] + fields[_CHILDRENS_TIMES])
    return sum(ticks) / _TICKS_PER_SECOND


def all_asleep(pids: Iterable[int]) -> bool:
    """Whether no thread is running, waiting for a core or waiting for the disk."""
    for pid in pids:
        with contextlib.suppress(OSError):
            for thread in os.listdir(f"/proc/{pid}/task"):
                if stat(f"{pid}/task/{thread}")[STATE : STATE + 1] in ([b"R"], [b"D"]):
                    return False
    return True
