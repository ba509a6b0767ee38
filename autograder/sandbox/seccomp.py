"""The system calls that workers cannot make."""

from __future__ import annotations

import errno
import fcntl
import os
import resource
import signal
import socket
import tempfile
from collections.abc import Iterable

from autograder.sandbox.linux import SIGNAL_SCOPE_ABI

REFUSED = (
    "socket connect bind io_uring_setup",  # They reach the network and the machine's services.
    "ptrace process_vm_readv process_vm_writev pidfd_getfd kcmp perf_event_open bpf",
    # The grader must meet only plain files and folders.
    "link linkat symlink symlinkat mknod mknodat",
    "unshare setns keyctl add_key request_key fallocate",
    # Memory that belongs to no process would escape the limit.
    "memfd_create memfd_secret shmget shmat shmctl msgget msgsnd msgrcv msgctl semget semop",
    "semtimedop semctl mq_open mq_unlink",
)
# Calls that report success and do nothing, because everyday code such as shutil.copy makes them.
IGNORED = (
    "setsid setpgid",  # Whatever a worker starts stays in its process group, and ends with it.
    # Landlock does not protect a file's mode, owner, times or attributes.
    "chmod fchmod fchmodat fchmodat2 chown fchown lchown fchownat utime utimes futimesat utimensat",
    "setxattr lsetxattr fsetxattr setxattrat removexattr lremovexattr fremovexattr removexattrat",
    "file_setattr setpriority ioprio_set sched_setparam sched_setscheduler sched_setattr",
    "sched_setaffinity",
)
# A filter cannot see these calls' flags. The C library falls back on older calls, whose flags the
# filter can see.
ABSENT = ("clone3 openat2",)
# Each call that sends a signal, with the position of the argument that has the signal's number.
SIGNALS = {"kill": 1, "tkill": 1, "tgkill": 2, "rt_sigqueueinfo": 1, "rt_tgsigqueueinfo": 2}
SIGNALS["pidfd_send_signal"] = 1
# Some copies of libseccomp do not know these names. They have one number on every machine.
_NUMBERS = {"fchmodat2": 452, "setxattrat": 463, "removexattrat": 466, "file_setattr": 469}
_NUMBERS["memfd_secret"] = 447
_TRUNCATE_ABI = 3  # Landlock covers truncation from this version on.
_CLONE_NEWUSER, _F_SETOWN_EX, _FIOSETOWN, _SIOCSPGRP = 0x10000000, 15, 0x8901, 0x8902


def compile_filter(own_uid: bool, landlock: int) -> str:
    """The filter as BPF in hexadecimal. It covers what the other layers do not."""
    rules = _Rules()
    rules.answer(errno.EPERM, REFUSED)
    rules.answer(0, IGNORED)
    rules.answer(errno.ENOSYS, ABSENT)
    rules.answer(errno.EPERM, ["prlimit64"], rules.is_set(0))  # Another process's limits.
    rules.refuse("clone", 0, _CLONE_NEWUSER, _CLONE_NEWUSER)
    for kind in (socket.SOCK_DGRAM, socket.SOCK_RAW):  # Either could address any local socket.
        rules.refuse("socketpair", 1, kind, 0xF)
    if not own_uid and landlock < SIGNAL_SCOPE_ABI:
        _forbid_signals(rules)
    else:
        for name, argument in SIGNALS.items():
            rules.refuse(name, argument, signal.SIGKILL)
    _forbid_indirect_sigkill(rules)
    if not own_uid and landlock < _TRUNCATE_ABI:
        _forbid_truncation_by_name(rules)
    return rules.export()


def _forbid_signals(rules: _Rules) -> None:
    """Nothing else keeps signals inside the worker here. It asks the supervisor to send them."""
    rules.answer(errno.EPERM, SIGNALS)
    rules.refuse("fcntl", 1, fcntl.F_SETOWN)
    rules.refuse("fcntl", 1, _F_SETOWN_EX)
    rules.refuse("ioctl", 1, _FIOSETOWN)
    rules.refuse("ioctl", 1, _SIOCSPGRP)


def _forbid_indirect_sigkill(rules: _Rules) -> None:
    """A SIGKILL that the supervisor did not send gives no grade, so no worker may cause one."""
    rules.answer(errno.ENOSYS, ["timer_create"])  # Programs fall back on setitimer.
    rules.refuse("fcntl", 1, fcntl.F_SETSIG)
    rules.refuse("clone", 0, signal.SIGKILL, 0xFF)  # A child's end could send that signal.
    for limit in (resource.RLIMIT_CPU, resource.RLIMIT_RTTIME):
        rules.refuse("setrlimit", 0, limit)
        rules.answer(errno.EPERM, ["prlimit64"], rules.equals(1, limit), rules.is_set(2))


def _forbid_truncation_by_name(rules: _Rules) -> None:
    rules.answer(errno.EPERM, ["truncate"])
    for mode in (os.O_RDONLY, os.O_ACCMODE):
        rules.refuse("open", 1, os.O_TRUNC | mode, os.O_TRUNC | os.O_ACCMODE)
        rules.refuse("openat", 2, os.O_TRUNC | mode, os.O_TRUNC | os.O_ACCMODE)


class _Rules:
    """A filter that allows every call until it is told otherwise."""

    def __init__(self) -> None:
        import pyseccomp

        self._library = pyseccomp
        self._filter = pyseccomp.SyscallFilter(pyseccomp.ALLOW)

    def equals(self, argument: int, value: int, mask: int = 0xFFFFFFFF) -> object:
        return self._library.Arg(argument, self._library.MASKED_EQ, mask, value)

    def is_set(self, argument: int) -> object:
        return self._library.Arg(argument, self._library.NE, 0)

    def answer(self, code: int, groups: Iterable[str], *conditions: object) -> None:
        """Have some calls give an error number, or 0 for success, without running."""
        for name in " ".join(groups).split():
            self._filter.add_rule(self._library.ERRNO(code), _NUMBERS.get(name, name), *conditions)

    def refuse(self, name: str, argument: int, value: int, mask: int = 0xFFFFFFFF) -> None:
        self.answer(errno.EPERM, [name], self.equals(argument, value, mask))

    def export(self) -> str:
        with tempfile.TemporaryFile() as file:
            self._filter.export_bpf(file)
            file.seek(0)
            return file.read().hex()
