"""What /proc says about processes: who they are, their processor time and whether they sleep."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterable, Sequence

_TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
# Positions in /proc/PID/stat, counted from the field after the program's name.
STATE, MINOR_FAULTS, THREADS = 0, 7, 17
_OWN_TIMES, _CHILDRENS_TIMES = slice(11, 13), slice(13, 15)
# A wait inside the kernel is nearly always for the disk, but a program can make one last for ever.
_KERNEL_WAIT_SHARE = 0.1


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


class ProcessorTime:
    """The processor time of everything that some parents have started, living or not."""

    def __init__(self, parents: Sequence[int]) -> None:
        self._parents = parents
        self._ended_before = self._ticks(map(stat, parents), _CHILDRENS_TIMES)
        self._seen: dict[int, int] = {}
        self.seconds = 0.0

    def update(self, descendants: Iterable[int]) -> None:
        stats = {pid: fields for pid in descendants if (fields := stat(pid))}
        own = {pid: self._ticks([fields], _OWN_TIMES) for pid, fields in stats.items()}
        self._seen |= own
        ended = self._ticks([*map(stat, self._parents), *stats.values()], _CHILDRENS_TIMES)
        # The kernel's sum lacks children that nobody waited for, and ours those that we never saw.
        ticks = max(sum(own.values()) + ended - self._ended_before, sum(self._seen.values()))
        self.seconds = max(self.seconds, ticks / _TICKS_PER_SECOND)

    @staticmethod
    def _ticks(stats: Iterable[list[bytes]], times: slice) -> int:
        return sum(int(ticks) for fields in stats for ticks in fields[times])


def sleeping_share(pids: Iterable[int]) -> float:
    """How far this moment counts as sleep: not at all if a thread runs or waits for a core."""
    share = 1.0
    for pid in pids:
        with contextlib.suppress(OSError):
            for thread in os.listdir(f"/proc/{pid}/task"):
                state = stat(f"{pid}/task/{thread}")[STATE : STATE + 1]
                if state == [b"R"]:
                    return 0
                if state == [b"D"]:
                    share = _KERNEL_WAIT_SHARE
    return share
