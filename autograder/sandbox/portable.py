"""Looking at processes through psutil, where there is no /proc. `procfs.py` describes each name."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterable

import psutil

from autograder.sandbox.status import Status

_BUSY_SHARE = 0.02  # Processes that use more of a core than this are not asleep.
_SEARCH_SECONDS = 0.1  # Finding children means looking at every process of the machine.


def all_pids() -> list[int]:
    return list(psutil.pids())


def status(pid: int) -> Status | None:
    try:
        process = psutil.Process(pid)
        with process.oneshot():
            times, is_zombie = process.cpu_times(), process.status() == psutil.STATUS_ZOMBIE
            own, childrens = times.user + times.system, times.children_user + times.children_system
            # With no count of the pages that it has written, all that it holds counts.
            pages = process.memory_info().rss >> 12
            return Status(is_zombie, False, process.num_threads(), pages, own, childrens)
    except psutil.Error:
        return None


def own_seconds(pid: int) -> float:
    try:
        return float(sum(psutil.Process(pid).cpu_times()[:2]))
    except psutil.Error:
        return 0


def sleep_gauge() -> Callable[[Iterable[int]], float]:
    """macOS calls every process running, so this goes by the time that they have used lately."""
    before: dict[int, float] = {}
    then = time.monotonic()

    def sleeping_share(pids: Iterable[int]) -> float:
        nonlocal before, then
        seconds, now = {pid: own_seconds(pid) for pid in pids}, time.monotonic()
        used = sum(max(seconds[pid] - before.get(pid, 0), 0) for pid in seconds)
        is_busy = used > _BUSY_SHARE * (now - then)
        before, then = seconds, now
        return 0 if is_busy else 1

    return sleeping_share


def memory_held(pid: int) -> int:
    try:
        return int(psutil.Process(pid).memory_info().rss)
    except psutil.Error:
        return 0


# macOS tells only root how processes share their pages, so each is charged in full.
memory_share = memory_held


class Strays:
    """A worker's descendants, which can leave its process group here, as far as they were seen."""

    def __init__(self) -> None:
        self._seen: set[psutil.Process] = set()
        self._next_search = 0.0

    def update(self, members: Iterable[int]) -> list[int]:
        """Those that are alive and are not among the group's members."""
        own = set(members)
        if time.monotonic() > self._next_search:
            self._next_search = time.monotonic() + _SEARCH_SECONDS
            # psutil knows a process by its time of birth too, so a reused id is not taken for it.
            self._seen = {each for each in self._seen if each.is_running()}
            for pid in own | {each.pid for each in self._seen}:
                with contextlib.suppress(psutil.Error):
                    self._seen.update(psutil.Process(pid).children())
        return [each.pid for each in self._seen if each.pid not in own and each.is_running()]

    def kill(self) -> None:
        for each in self._seen:
            with contextlib.suppress(psutil.Error):
                each.kill()
