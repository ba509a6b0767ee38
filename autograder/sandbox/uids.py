"""Lending each live worker a uid of its own."""

from __future__ import annotations

import contextlib
import os
import pwd
import socket

# This is the system's source of chance even in a process where `os.urandom` has been fixed.
from posix import urandom

UIDS = range(61_000, 65_000)


class UidLease:
    """A uid that no account, process or other grader has, held until the lease is closed."""

    def __init__(self) -> None:
        self._lock = socket.socket(socket.AF_UNIX)
        running = _running_uids()
        # Containers on one host cannot see each other's processes, but the kernel counts them
        # together for each uid. So the search starts at a random place.
        first = int.from_bytes(urandom(4), "little") % len(UIDS)
        for number in (*UIDS[first:], *UIDS[:first]):
            if number not in running and not _has_account(number):
                with contextlib.suppress(OSError):
                    self._lock.bind(f"\0gradepack-uid-{number}")
                    self.number = number
                    return
        raise OSError("no unused uid is left")

    def close(self) -> None:
        self._lock.close()


def _running_uids() -> set[int]:
    uids = set()
    for process in os.scandir("/proc"):
        with contextlib.suppress(OSError):
            uids.add(process.stat().st_uid)
    return uids


def _has_account(uid: int) -> bool:
    try:
        return bool(pwd.getpwuid(uid))
    except KeyError:
        return False
