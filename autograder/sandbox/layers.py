"""Which layers of confinement this machine has, found by trying them."""

from __future__ import annotations

import contextlib
import os
import pwd
import socket
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from autograder.sandbox import linux, seccomp, site_folders

UIDS = range(61_000, 65_000)
_PROGRAMS = ("bin", "sbin", "lib", "lib32", "lib64", "libexec", "share", "pyvenv.cfg")
_SYSTEM = (
    *("/etc/ld.so.cache", "/etc/localtime", "/etc/fonts", "/etc/mime.types", "/etc/passwd"),
    *("/dev/zero", "/dev/random", "/dev/urandom"),
    *("/proc/self", "/proc/cpuinfo", "/proc/meminfo", "/sys/devices/system/cpu"),
)


@dataclass(frozen=True)
class Layers:
    uid: bool = False  # Each live worker has an unused uid.
    landlock: int = 0  # The version in use.
    seccomp: bytes = b""  # The filter.
    gap: str = ""  # Why these do not make it safe to run someone else's code.

    def settings(self, home: str, uid: int | None) -> dict[str, Any]:
        """The arguments of `linux.restrict`."""
        return {
            "home": home,
            "uid": uid,
            "landlock": self.landlock,
            "readable": _READABLE,
            "seccomp": self.seccomp,
        }


def _readable() -> list[str]:
    """Python, its libraries and the system's programs, but not the folders that hold them."""
    roots = {"/", "/usr", "/usr/local", sys.prefix, sys.base_prefix}
    paths = [os.path.join(root, part) for root in roots for part in _PROGRAMS] + site_folders()
    real = {os.path.realpath(path) for path in paths}
    outermost = [path for path in real if not any(path.startswith(f"{top}/") for top in real)]
    return [path for path in (*sorted(outermost), *_SYSTEM) if os.path.exists(path)]


_READABLE = _readable()


def detect(scratch: Path, secrets: Sequence[Path]) -> Layers:
    """The most that can be applied while leaving Python usable."""
    if sys.platform != "linux":
        return Layers(gap="only Linux can confine student code")
    abi = linux.landlock_abi()
    gap = "it has no Landlock, and gradepack is not running as root"
    for uid in (True, False) if os.geteuid() == 0 else (False,):
        layers = Layers(uid, abi, seccomp.compile_filter(uid, abi))
        problem = _probe(layers, scratch, secrets)
        if problem is None:
            gap = "it has no Landlock, and other users cannot read this Python"
        elif not uid and not abi:
            return replace(layers, gap=gap)
        else:
            return replace(layers, gap=problem if layers.seccomp else "libseccomp is not installed")
    return Layers(gap="Python cannot run under Landlock and seccomp here")


def _probe(layers: Layers, scratch: Path, secrets: Sequence[Path]) -> str | None:
    """Confine a fork. None if it is crippled; otherwise which secret it can read, if any."""
    needs = [os.__file__, sys.executable, *filter(os.path.isdir, site_folders())]
    needs += [str(path) for site in site_folders() for path in Path(site).glob("numpy/version.py")]
    with tempfile.TemporaryDirectory(dir=scratch) as home, Uid(layers.uid) as uid:
        pid = os.fork()
        if pid == 0:
            status = 255
            try:
                if uid.number:
                    os.chown(home, uid.number, uid.number)
                linux.restrict(**layers.settings(home, uid.number))
                if all(map(_opens, [*needs, home])):
                    status = next((n for n, path in enumerate(secrets, 1) if _opens(path)), 0)
            finally:
                os._exit(status)
        found = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    if not 0 <= found <= len(secrets):
        return None
    fix = "move it out of the system's folders" if layers.landlock else "close it with chmod 700"
    return f"student code could read {secrets[found - 1]}; {fix}" if found else ""


def _opens(path: str | Path) -> bool:
    try:
        os.close(os.open(path, os.O_RDONLY))
    except OSError:
        return False
    return True


class Uid(contextlib.AbstractContextManager["Uid"]):
    """A uid that no account, process or other grader has, held until it is closed."""

    def __init__(self, wanted: bool) -> None:
        self.number: int | None = None
        self.lock = socket.socket(socket.AF_UNIX)
        if not wanted:
            return
        running = set()
        for entry in os.scandir("/proc"):
            with contextlib.suppress(OSError):
                running.add(entry.stat().st_uid)
        for number in UIDS:
            with contextlib.suppress(OSError):
                if number not in running and not _has_account(number):
                    self.lock.bind(f"\0gradepack-uid-{number}")
                    self.number = number
                    return
        raise OSError("no unused uid is left")

    def __exit__(self, *_: object) -> None:
        self.lock.close()


def _has_account(uid: int) -> bool:
    try:
        return bool(pwd.getpwuid(uid))
    except KeyError:
        return False
