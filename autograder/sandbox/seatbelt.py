"""Confining a process on macOS, with a Seatbelt profile that denies whatever it does not name.

This has never been run on a Mac. If the profile is wrong, the start-up probe refuses to grade.
"""

from __future__ import annotations

import ctypes
import os
from collections.abc import Sequence

_LIBRARY = "/usr/lib/libSystem.B.dylib"
# The last rule that matches wins. Paths are given as parameters, so none needs any quoting.
_PROFILE = """\
(version 1)
(deny default)
(allow process-fork process-exec sysctl-read file-read-metadata)
(allow signal process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-read* (literal "/"))
(allow file-read* file-map-executable {readable})
(allow file-read* file-write-data file-ioctl (literal "/dev/null") (subpath "/dev/fd"))
(allow file-read* file-write* file-map-executable (subpath (param "HOME")))
(deny file-link file-write-flags)
(deny file-write-create (vnode-type SYMLINK) (vnode-type FIFO))
"""
# /System as a whole would take in the users' own files, which are under /System/Volumes/Data.
SYSTEM_PATHS = (
    *("/System/Library", "/System/Volumes/Preboot/Cryptexes", "/Library/Apple", "/Library/Fonts"),
    *("/private/var/db/dyld", "/private/var/db/timezone", "/private/var/select"),
    *(f"{top}/{part}" for top in ("/opt/homebrew", "/usr/local") for part in ("Cellar", "opt")),
)


def profile(home: str, readable: Sequence[str]) -> tuple[str, dict[str, str]]:
    """The profile and its parameters. Seatbelt goes by real paths, and /tmp is a link."""
    paths = {f"READABLE_{number}": path for number, path in enumerate(readable)}
    text = _PROFILE.format(readable=" ".join(f'(subpath (param "{name}"))' for name in paths))
    return text, {name: os.path.realpath(path) for name, path in (paths | {"HOME": home}).items()}


def restrict(home: str, readable: Sequence[str]) -> None:
    """Confine this process and its future children. This cannot be taken back."""
    text, parameters = profile(home, readable)
    words = [os.fsencode(word) for pair in parameters.items() for word in pair]
    array, problem = (ctypes.c_char_p * (len(words) + 1))(*words, None), ctypes.c_char_p()
    try:
        apply = ctypes.CDLL(_LIBRARY).sandbox_init_with_parameters
    except AttributeError:
        raise OSError("this macOS has no Seatbelt") from None
    if apply(text.encode(), ctypes.c_uint64(0), array, ctypes.byref(problem)):
        raise OSError(f"Seatbelt refused the profile: {os.fsdecode(problem.value or b'')}")
