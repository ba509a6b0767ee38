"""Looking at processes through Linux's /proc. `portable.py` has the same for other systems."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Callable, Iterable

from autograder.sandbox.status import Status

_TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
# These are positions in /proc/PID/stat, counted from the field after the program's name.
_STATE, _MINOR_FAULTS, _OWN_TIMES, _CHILDRENS_TIMES, _THREADS = 0, 7, 11, 13, 17
# A wait inside the kernel is nearly always for the disk, but a program can make one last for ever.
_KERNEL_WAIT_SHARE = 0.1


def all_pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def status(pid: int) -> Status | None:
    """None if the process has gone."""
    if not (fields := _stat(pid)):
        return None
    own, childrens = (
        (int(fields[start]) + int(fields[start + 1])) / _TICKS_PER_SECOND
        for start in (_OWN_TIMES, _CHILDRENS_TIMES)
    )
    state, counts = fields[_STATE], (int(fields[_THREADS]), int(fields[_MINOR_FAULTS]))
    return Status(state == b"Z", state == b"S", *counts, own, childrens)


def own_seconds(pid: int) -> float:
    """The processor time of all of a process's threads, or 0 if it has gone. This is quick."""
    try:
        return time.clock_gettime(~pid << 3 | 2)  # This is what clock_getcpuclockid gives.
    except OSError:
        return 0


def sleep_gauge() -> Callable[[Iterable[int]], float]:
    """A function that says how far the present moment counts as sleep for some processes."""
    return _sleeping_share


def _sleeping_share(pids: Iterable[int]) -> float:
    """No part of this moment counts as sleep if a thread runs or waits for a core."""
    share = 1.0
    for pid in pids:
        with contextlib.suppress(OSError):
            for thread in os.listdir(f"/proc/{pid}/task"):
                state = _stat(f"{pid}/task/{thread}")[_STATE : _STATE + 1]
                if state == [b"R"]:
                    return 0
                if state == [b"D"]:
                    share = _KERNEL_WAIT_SHARE
    return share


def memory_held(pid: int) -> int:
    """The bytes that a process holds outside files."""
    try:
        return _bytes(f"/proc/{pid}/status", (b"RssAnon:", b"RssShmem:"))
    except OSError:
        return 0


def memory_share(pid: int) -> int:
    """Its memory, with each page divided among the processes that share it."""
    try:
        return _bytes(f"/proc/{pid}/smaps_rollup", (b"Pss:",))
    except OSError:  # It is ending, or it has closed itself to us and is charged in full.
        return memory_held(pid)


class Strays:
    """Here seccomp keeps a worker's processes in its group, so none can stray."""

    def update(self, members: Iterable[int]) -> list[int]:
        return []

    def kill(self) -> None:
        pass


def _stat(process: int | str) -> list[bytes]:
    try:
        with open(f"/proc/{process}/stat", "rb", buffering=0) as file:
            return file.read().rpartition(b")")[2].split()
    except OSError:
        return []


def _bytes(path: str, labels: tuple[bytes, ...]) -> int:
    with open(path, "rb") as file:
        return sum(int(line.split()[1]) for line in file if line.startswith(labels)) << 10
