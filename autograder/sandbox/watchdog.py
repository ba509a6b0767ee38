"""The limits that the kernel cannot keep for us: on several processes or files together."""

from __future__ import annotations

import contextlib
import mmap
import os
import signal
import sys
import time

PERIOD = 0.02
HEADROOM = 32 << 20  # Lets a lone worker meet MemoryError first, which tells the line.
FILES_PER_FOLDER = 20_000


class Watched:
    """A worker's process group, which its members cannot leave."""

    def __init__(
        self, pid: int, folder: str, memory: int, processes: int, disk: int, files: int, early: bool
    ) -> None:
        self.pid, self.folder, self.early = pid, folder, early
        self.memory, self.processes, self.disk = memory, processes, disk
        self.files = files + FILES_PER_FOLDER
        self.ending = ""
        self.next_count = time.monotonic() + 5 * PERIOD

    def kill(self, ending: str) -> None:
        self.ending = self.ending or ending
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)

    def check_disk(self) -> None:
        start, size, count = time.monotonic(), 0, 0
        if start < self.next_count:
            return
        folders = [self.folder]
        while folders and size <= self.disk and count <= self.files:
            try:
                for entry in os.scandir(folders.pop()):
                    size += entry.stat(follow_symlinks=False).st_size
                    count += 1
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(entry.path)
            except FileNotFoundError:
                pass
            except OSError:  # A folder that is closed to us, or too deep, could hold anything.
                size = self.disk + 1
        if size > self.disk or count > self.files:
            self.kill("disk")
        self.next_count = start + max(5 * PERIOD, 10 * (time.monotonic() - start))


def inspect(workers: dict[int, Watched]) -> None:
    """End any worker that is over a limit. All workers together get the memory of one."""
    live = {pid: worker for pid, worker in workers.items() if not worker.ending}
    for worker in live.values():
        worker.check_disk()
    if not live or sys.platform != "linux":
        return
    groups: dict[int, list[str]] = {pid: [] for pid in live}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, KeyError):
            groups[os.getpgid(int(name))].append(name)
    inherited, used = _memory("self")[0], {}
    for pid, members in groups.items():
        if len(members) > live[pid].processes:
            live[pid].kill("processes")
            continue
        # A fork shares its pages with this process until it writes to them, which is a fault.
        sizes = map(_memory, members)
        used[pid] = sum(min(held, max(held - inherited, 0) + touched) for held, touched in sizes)
        if used[pid] > live[pid].memory + HEADROOM:
            live[pid].kill("memory")
            del used[pid]
    if sum(used.values()) > max(worker.memory for worker in live.values()) + HEADROOM:
        # A run that was started early gives way, and the grader repeats it later.
        victim = live[max(used, key=lambda pid: (live[pid].early, used[pid]))]
        victim.kill("crowded" if victim.early else "memory")


def _memory(pid: str) -> tuple[int, int]:
    """Bytes that a process holds outside files, and the most that its page faults account for."""
    try:
        with open(f"/proc/{pid}/status", "rb") as status, open(f"/proc/{pid}/stat", "rb") as stat:
            lines = [line for line in status if line.startswith((b"RssAnon", b"RssShmem"))]
            faults = int(stat.read().rpartition(b")")[2].split()[7])
    except (OSError, IndexError):
        return 0, 0
    return sum(int(line.split()[1]) for line in lines) << 10, faults * mmap.PAGESIZE
