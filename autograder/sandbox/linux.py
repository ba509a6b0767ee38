"""Linux's means of confining a process: resource limits, uids, Landlock and seccomp."""

from __future__ import annotations

import contextlib
import ctypes
import os
import pwd
import resource
import socket
import stat
import struct
import sys
from collections.abc import Iterator
from posix import urandom  # Unlike `os.urandom`, the adapters leave it random.
from typing import Any

_LIBC = ctypes.CDLL(None, use_errno=True)
# From linux/prctl.h and linux/landlock.h. Landlock's calls have the same numbers on every machine.
_PR_SET_PDEATHSIG, _PR_SET_SECCOMP, _PR_SET_CHILD_SUBREAPER, _PR_SET_NO_NEW_PRIVS = 1, 22, 36, 38
_PR_SET_DUMPABLE = 4
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR, _TRUNCATE = 1, 2, 4, 8, 1 << 14
# Each version of Landlock knows this many rights over files, and later ones know 16.
_RIGHTS_BY_ABI = {1: 13, 2: 14, 3: 15, 4: 15}
SIGNAL_SCOPE_ABI = 6
UIDS = range(61_000, 65_000)


def _call(function: Any, *arguments: int | bytes | None) -> int:
    result: int = function(*(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def landlock_abi() -> int:
    """The kernel's Landlock version, or 0 without it."""
    if sys.platform != "linux":
        return 0
    try:
        return _call(_LIBC.syscall, _CREATE_RULESET, None, 0, 1)
    except OSError:
        return 0


def adopt_orphans() -> None:
    """Become the parent of any descendant whose own parent ends."""
    if sys.platform == "linux":
        _call(_LIBC.prctl, _PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


@contextlib.contextmanager
def reading_as(uid: int | None) -> Iterator[None]:
    """In a container, root can see a process's memory map only by taking on its uid."""
    for set_id in (_LIBC.setfsgid, _LIBC.setfsuid) if uid else ():
        set_id(uid)
    try:
        yield
    finally:
        for set_id in (_LIBC.setfsuid, _LIBC.setfsgid) if uid else ():
            set_id(0)


def limit_resources(memory: int, file_size: int) -> None:
    _lower(resource.RLIMIT_CORE, 0)
    _lower(resource.RLIMIT_FSIZE, file_size)
    _lower(resource.RLIMIT_NOFILE, 1024)
    limit_memory(memory)


def limit_tasks_of_uid(count: int) -> None:
    """The kernel counts every process and thread of the uid, so this is only for an unused one."""
    _lower(resource.RLIMIT_NPROC, count)


def limit_memory(more: int) -> None:
    """Allow this many bytes beyond what is loaded already."""
    if sys.platform == "linux":
        with open("/proc/self/statm", "rb") as sizes:
            loaded = int(sizes.read().split()[5]) * resource.getpagesize()
        _lower(resource.RLIMIT_DATA, loaded + more)


def _lower(kind: int, value: int) -> None:
    hard = resource.getrlimit(kind)[1]
    value = value if hard == resource.RLIM_INFINITY else min(value, hard)
    resource.setrlimit(kind, (value, value))


def restrict(
    home: str, uid: int | None, landlock: int, readable: list[str], seccomp: bytes
) -> None:
    """Apply each layer that is given. None of this can be taken back."""
    _call(_LIBC.prctl, _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    if landlock:
        _landlock(landlock, home, readable)
    if uid is not None:
        os.setgroups([])
        os.setresgid(uid, uid, uid)
        os.setresuid(uid, uid, uid)
    _call(_LIBC.capset, struct.pack("Ii", 0x20080522, 0), bytes(24))
    # Changing the uid has closed parts of /proc/self, which ordinary programs read.
    _call(_LIBC.prctl, _PR_SET_DUMPABLE, 1, 0, 0, 0)
    _call(_LIBC.prctl, _PR_SET_PDEATHSIG, 9, 0, 0, 0)
    if seccomp:
        code = ctypes.create_string_buffer(seccomp)
        program = struct.pack("HP", len(seccomp) // 8, ctypes.addressof(code))
        _call(_LIBC.prctl, _PR_SET_SECCOMP, 2, program, 0, 0)


def _landlock(abi: int, home: str, readable: list[str]) -> None:
    everything = (1 << _RIGHTS_BY_ABI.get(abi, 16)) - 1
    scopes = 3 if abi >= SIGNAL_SCOPE_ABI else 0  # Signals and abstract sockets stay inside.
    ruleset = _call(
        _LIBC.syscall, _CREATE_RULESET, struct.pack("QQQ", everything, 0, scopes), 24, 0
    )
    rules = dict.fromkeys(readable, _EXECUTE | _READ_FILE | _READ_DIR)
    rules |= {home: everything, os.devnull: _READ_FILE | _WRITE_FILE | _TRUNCATE}
    for path, rights in rules.items():
        target = os.open(path, os.O_PATH)
        if not stat.S_ISDIR(os.fstat(target).st_mode):
            rights &= ~_READ_DIR
        rule = struct.pack("=Qi", rights & everything, target)
        try:
            _call(_LIBC.syscall, _ADD_RULE, ruleset, 1, rule, 0)
        except OSError as error:
            raise OSError(error.errno, error.strerror, path) from None
        os.close(target)
    _call(_LIBC.syscall, _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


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
