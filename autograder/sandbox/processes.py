"""Groups of processes and their processor time, on whichever system this is."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterable, Sequence

from autograder.sandbox.status import Status

if sys.platform == "linux":
    from autograder.sandbox import procfs as system
else:
    from autograder.sandbox import portable as system

__all__ = ["ProcessorTime", "by_leader", "statuses", "system"]


def by_leader(leader_of: Callable[[int], int]) -> dict[int, list[int]]:
    """All processes, by process group for `os.getpgid`, or by session for `os.getsid`."""
    found: dict[int, list[int]] = {}
    for pid in filter(None, system.all_pids()):  # To those two functions, 0 means the caller.
        with contextlib.suppress(OSError):
            found.setdefault(leader_of(pid), []).append(pid)
    return found


def statuses(pids: Iterable[int]) -> dict[int, Status]:
    """Those of the processes that have not gone."""
    return {pid: status for pid in pids if (status := system.status(pid))}


class ProcessorTime:
    """The processor time of everything that some parents have started, living or not."""

    def __init__(self, parents: Sequence[int]) -> None:
        self._parents = parents
        self._ended_before = sum(each.childrens_seconds for each in statuses(parents).values())
        self._seen: dict[int, float] = {}
        self.seconds = 0.0

    def update(self, descendants: Iterable[int]) -> None:
        living = statuses(descendants)
        own = {pid: each.own_seconds for pid, each in living.items()}
        self._seen |= own
        ended = sum(each.childrens_seconds for each in (statuses(self._parents) | living).values())
        # The kernel's sum lacks the children that nobody waited for, and our own sum lacks those
        # that ended between two looks. So the larger one counts.
        counted = sum(own.values()) + ended - self._ended_before
        self.seconds = max(self.seconds, counted, sum(self._seen.values()))
