"""The limits that the kernel cannot keep for us: on several processes or files together."""

from __future__ import annotations

import contextlib
import mmap
import os
import signal
import time
from dataclasses import dataclass

from autograder.sandbox import linux, processes

PERIOD = 0.02
MAX_THREADS = 512
MEMORY_MARGIN = 32 << 20  # This lets a lone worker meet MemoryError first, which names the line.


@dataclass
class Watched:
    """A worker's process group, which its members cannot leave."""

    pid: int
    home: str
    uid: int | None
    max_memory: int
    max_processes: int
    max_disk: int
    max_files: int
    early: bool  # It is a shared run that was started ahead of the tests, and can be repeated.
    ending: str = ""  # Why it was stopped, or else its exit status.
    next_disk_check: float = 0

    def kill(self, ending: str) -> None:
        self.ending = self.ending or ending
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)


def inspect(workers: list[Watched], groups: dict[int, list[int]]) -> None:
    """End any worker that is over a limit. All workers together get the memory of one."""
    inherited, used = _memory_held(os.getpid()), {}
    for worker in workers:
        members = groups.get(worker.pid, [])
        stats = {pid: fields for pid in members if (fields := processes.stat(pid))}
        if len(members) > worker.max_processes:
            worker.kill("processes")
        elif sum(int(fields[processes.THREADS]) for fields in stats.values()) > MAX_THREADS:
            worker.kill("threads")
        elif _is_over_disk_limit(worker):
            worker.kill("disk")
        elif (size := _memory_used(worker, stats, inherited)) > worker.max_memory + MEMORY_MARGIN:
            worker.kill("memory")
        else:
            used[worker.pid] = size
    if used and sum(used.values()) > max(worker.max_memory for worker in workers) + MEMORY_MARGIN:
        # A run that was started early gives way, and the runner repeats it later.
        victim = max((w for w in workers if w.pid in used), key=lambda w: (w.early, used[w.pid]))
        victim.kill("crowded" if victim.early else "memory")


def _is_over_disk_limit(worker: Watched) -> bool:
    start, size, count = time.monotonic(), 0, 0
    if start < worker.next_disk_check:
        return False
    folders = [worker.home]
    while folders and size <= worker.max_disk and count <= worker.max_files:
        try:
            for item in os.scandir(folders.pop()):
                size += item.stat(follow_symlinks=False).st_size
                count += 1
                if item.is_dir(follow_symlinks=False):
                    folders.append(item.path)
        except (FileNotFoundError, NotADirectoryError):
            pass
        except OSError:  # A folder that is closed to us, or too deep, could hold anything.
            return True
    # Counting takes at most a tenth of the watchdog's time.
    worker.next_disk_check = start + max(5 * PERIOD, 10 * (time.monotonic() - start))
    return size > worker.max_disk or count > worker.max_files


def _memory_used(worker: Watched, stats: dict[int, list[bytes]], inherited: int) -> int:
    """What a worker's processes hold, beyond the libraries that they share with the supervisor."""
    estimate = 0
    for pid, fields in stats.items():
        # A fork shares its parent's pages until it writes to one, and each such write is a fault.
        held, written = _memory_held(pid), int(fields[processes.MINOR_FAULTS]) * mmap.PAGESIZE
        estimate += min(held, max(held - inherited, 0) + written)
    if len(stats) > 1 and estimate > worker.max_memory:
        # The estimate counts a pool's shared data once for each process. The exact sum is slow.
        with contextlib.suppress(OSError), linux.reading_as(worker.uid):
            exact = sum(_bytes(f"/proc/{pid}/smaps_rollup", (b"Pss:",)) for pid in stats)
            return min(estimate, exact - inherited // 2)
    return estimate


def _memory_held(pid: int) -> int:
    """The bytes that a process holds outside files."""
    try:
        return _bytes(f"/proc/{pid}/status", (b"RssAnon:", b"RssShmem:"))
    except OSError:
        return 0


def _bytes(path: str, labels: tuple[bytes, ...]) -> int:
    try:
        with open(path, "rb") as file:
            return sum(int(line.split()[1]) for line in file if line.startswith(labels)) << 10
    except ProcessLookupError:  # It has just ended.
        return 0
