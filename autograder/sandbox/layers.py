"""The layers of confinement that a worker gets, and macOS's one layer, a Seatbelt profile.

The profile has never been run on a Mac. If it is wrong, the start-up probe refuses to grade.
"""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field

from autograder.sandbox import linux

_LIBSYSTEM = "/usr/lib/libSystem.B.dylib"
# The last rule that matches wins. Paths are given as parameters, so none needs any quoting.
# The semaphores are multiprocessing's and joblib's. Without the shared memory, libomp aborts torch.
_PROFILE = """\
(version 1)
(deny default)
(allow process-fork process-exec sysctl-read file-read-metadata)
(allow signal process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow ipc-posix-sem (ipc-posix-name-prefix "/mp-") (ipc-posix-name-prefix "/loky-"))
(allow ipc-posix-shm-read-data ipc-posix-shm-write-create ipc-posix-shm-write-unlink
  (ipc-posix-name-prefix "/__KMP_REGISTERED_LIB_"))
(allow file-read* (literal "/"))
(allow file-read* file-map-executable {readable})
(allow file-read* file-write-data file-ioctl (literal "/dev/null") (subpath "/dev/fd"))
(allow file-read* file-write* file-map-executable (subpath (param "HOME")))
(deny file-link)
(deny file-write-create (vnode-type SYMLINK) (vnode-type FIFO))
"""
# /System as a whole would take in the users' own files, which are under /System/Volumes/Data.
MACOS_PATHS = (
    *("/System/Library", "/System/Volumes/Preboot/Cryptexes", "/Library/Apple", "/Library/Fonts"),
    *("/private/var/db/dyld", "/private/var/db/timezone", "/private/var/select"),
    *(f"{top}/{part}" for top in ("/opt/homebrew", "/usr/local") for part in ("Cellar", "opt")),
)


@dataclass(frozen=True)
class Layers:
    """Only plain data, because it is sent to the runner and on to each worker."""

    own_uid: bool = False  # Each live worker has an unused uid.
    landlock: int = 0  # The version of Landlock in use, or 0.
    seccomp: str = ""  # The compiled filter, in hexadecimal.
    seatbelt: bool = False
    readable: list[str] = field(default_factory=list)  # Landlock or Seatbelt lets it read these.

    @property
    def guards_files(self) -> bool:
        """Whether a worker can read only its own folder and what is `readable`."""
        return bool(self.landlock or self.seatbelt)

    def apply(self, home: str, uid: int | None) -> None:
        """Confine this process for good. It can then write only below `home`."""
        if self.seatbelt:
            _apply_seatbelt(home, self.readable)
        elif sys.platform == "linux":
            linux.restrict(home, uid, self.landlock, self.readable, bytes.fromhex(self.seccomp))


def seatbelt_profile(home: str, readable: Sequence[str]) -> tuple[str, dict[str, str]]:
    """The profile and its parameters. Seatbelt goes by real paths, and /tmp is a link."""
    paths = {f"READABLE_{number}": path for number, path in enumerate(readable)}
    text = _PROFILE.format(readable=" ".join(f'(subpath (param "{name}"))' for name in paths))
    return text, {name: os.path.realpath(path) for name, path in (paths | {"HOME": home}).items()}


def _apply_seatbelt(home: str, readable: Sequence[str]) -> None:
    """Confine this process and its future children, for good."""
    text, parameters = seatbelt_profile(home, readable)
    words = [os.fsencode(word) for pair in parameters.items() for word in pair]
    array, problem = (ctypes.c_char_p * (len(words) + 1))(*words, None), ctypes.c_char_p()
    try:
        apply = ctypes.CDLL(_LIBSYSTEM).sandbox_init_with_parameters
    except AttributeError:
        raise OSError("this macOS has no Seatbelt") from None
    if apply(text.encode(), ctypes.c_uint64(0), array, ctypes.byref(problem)):
        raise OSError(f"Seatbelt refused the profile: {os.fsdecode(problem.value or b'')}")
