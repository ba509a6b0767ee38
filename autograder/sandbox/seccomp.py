"""The system calls that workers cannot make."""

from __future__ import annotations

import errno
import fcntl
import os
import socket
import tempfile

from autograder.sandbox.linux import SIGNAL_SCOPE_ABI

REFUSED = (
    "socket connect bind io_uring_setup",  # The network, and the machine's own services.
    "ptrace process_vm_readv process_vm_writev pidfd_getfd kcmp perf_event_open bpf",
    "link linkat symlink symlinkat mknod mknodat",  # So the grader meets only plain files.
    "unshare setns keyctl add_key request_key fallocate",
    # Memory that would belong to no process, and so escape the limit.
    "memfd_create memfd_secret shmget shmat shmctl msgget msgsnd msgrcv msgctl semget semop",
    "semtimedop semctl mq_open mq_unlink",
)
# These report success and do nothing, because everyday calls such as shutil.copy make them.
IGNORED = (
    "setsid setpgid",  # Whatever a worker starts stays in its process group, and ends with it.
    # Landlock does not cover what is known about a file.
    "chmod fchmod fchmodat fchmodat2 chown fchown lchown fchownat utime utimes futimesat utimensat",
    "setxattr lsetxattr fsetxattr setxattrat removexattr lremovexattr fremovexattr removexattrat",
    "file_setattr setpriority ioprio_set sched_setparam sched_setscheduler sched_setattr",
    "sched_setaffinity",
)
# A filter cannot see these calls' flags. The C library falls back on older calls, whose it can.
ABSENT = ("clone3 openat2",)
SIGNALS = ("kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo pidfd_send_signal",)
# Newer than some copies of libseccomp. From here on, every machine has the same numbers.
_NUMBERS = {"fchmodat2": 452, "setxattrat": 463, "removexattrat": 466, "file_setattr": 469}
_NUMBERS["memfd_secret"] = 447
_CLONE_NEWUSER, _F_SETOWN_EX, _FIOSETOWN, _SIOCSPGRP = 0x10000000, 15, 0x8901, 0x8902


def compile_filter(own_uid: bool, landlock: int) -> bytes:
    """The filter as BPF, covering what the other layers do not. Empty without libseccomp."""
    try:
        import pyseccomp
    except (ImportError, RuntimeError):
        return b""
    rules = pyseccomp.SyscallFilter(pyseccomp.ALLOW)

    def answer(code: int, groups: tuple[str, ...], *conditions: object) -> None:
        for name in " ".join(groups).split():
            rules.add_rule(pyseccomp.ERRNO(code), _NUMBERS.get(name, name), *conditions)

    def refuse(name: str, argument: int, value: int, mask: int = 0xFFFFFFFF) -> None:
        answer(errno.EPERM, (name,), pyseccomp.Arg(argument, pyseccomp.MASKED_EQ, mask, value))

    answer(errno.EPERM, REFUSED)
    answer(0, IGNORED)
    answer(errno.ENOSYS, ABSENT)
    answer(errno.EPERM, ("prlimit64",), pyseccomp.Arg(0, pyseccomp.NE, 0))
    refuse("clone", 0, _CLONE_NEWUSER, _CLONE_NEWUSER)
    for kind in (socket.SOCK_DGRAM, socket.SOCK_RAW):  # These could address any local socket.
        refuse("socketpair", 1, kind, 0xF)
    if not own_uid and landlock < SIGNAL_SCOPE_ABI:
        answer(errno.EPERM, SIGNALS)
        refuse("fcntl", 1, fcntl.F_SETOWN)
        refuse("fcntl", 1, _F_SETOWN_EX)
        refuse("ioctl", 1, _FIOSETOWN)
        refuse("ioctl", 1, _SIOCSPGRP)
    if not own_uid and landlock < 3:  # Landlock covers truncation from version 3.
        answer(errno.EPERM, ("truncate",))
        for mode in (os.O_RDONLY, os.O_ACCMODE):
            refuse("open", 1, os.O_TRUNC | mode, os.O_TRUNC | os.O_ACCMODE)
            refuse("openat", 2, os.O_TRUNC | mode, os.O_TRUNC | os.O_ACCMODE)
    with tempfile.TemporaryFile() as file:
        rules.export_bpf(file)
        file.seek(0)
        return file.read()
