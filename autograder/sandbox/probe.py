"""Finding out which layers of confinement this machine has, by trying them."""

from __future__ import annotations

import contextlib
import json
import os
import shlex
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from autograder.sandbox import linux, seccomp
from autograder.sandbox.interpreter import Interpreter
from autograder.sandbox.layers import Layers
from autograder.sandbox.scratch import Scratch
from autograder.sandbox.uids import UidLease


class _Unusable(Exception):
    """The layers cannot be applied, or Python cannot run under them."""


def detect(
    interpreter: Interpreter, scratch: Scratch, secrets: Sequence[Path]
) -> tuple[Layers, str]:
    """The most layers that leave Python usable, and why they are not enough, if they are not."""
    if sys.platform != "linux":
        return Layers(), "only Linux can confine student code"
    landlock = linux.landlock_abi()
    readable = [*interpreter.readable_paths(), str(scratch.site)]
    no_uid = "gradepack is not running as root"
    for own_uid in (True, False) if os.geteuid() == 0 else (False,):
        layers = Layers(own_uid, landlock, "", readable)
        try:
            layers = Layers(own_uid, landlock, seccomp.compile_filter(own_uid, landlock), readable)
            gap = ""
        except (ImportError, RuntimeError, OSError) as error:
            gap = f"libseccomp cannot be used ({error})"
        try:
            exposed = _try(layers, interpreter, scratch, secrets)
        except _Unusable as error:
            no_uid = f"a probe under another uid failed ({error})"
            failure = f"a confined probe failed ({error})"
            continue
        if not own_uid and not landlock:
            return layers, f"it has no Landlock, and {no_uid}"
        return layers, gap or _describe_exposure(exposed, layers)
    return Layers(), failure


def _describe_exposure(exposed: list[str], layers: Layers) -> str:
    if not exposed:
        return ""
    if layers.landlock:
        return f"student code could read {exposed[0]}; move it out of the system's folders"
    more = f" and {len(exposed) - 1} more" * (len(exposed) > 1)
    return (
        f"student code could read {exposed[0]}{more}; work inside a folder that only you can "
        f"enter, or run: chmod go-rwx {shlex.join(exposed[:10])}"
    )


def _try(
    layers: Layers, interpreter: Interpreter, scratch: Scratch, secrets: Sequence[Path]
) -> list[str]:
    """Confine a fork of this process, and return the secrets that it can reach."""
    with contextlib.ExitStack() as stack:
        home = stack.enter_context(tempfile.TemporaryDirectory(dir=scratch.path))
        uid = stack.enter_context(contextlib.closing(UidLease())).number if layers.own_uid else None
        essentials = [*interpreter.essential_files(), Path(home)]
        reader, writer = os.pipe()
        if (pid := os.fork()) == 0:
            try:
                with open(writer, "w") as pipe:
                    json.dump(_look_around(layers, home, uid, essentials, secrets), pipe)
            finally:
                os._exit(0)
        os.close(writer)
        with open(reader) as pipe:
            answer = pipe.read()
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    found = json.loads(answer) if answer else f"it ended with status {status}"
    if isinstance(found, str):
        raise _Unusable(found)
    return list(found)


def _look_around(
    layers: Layers, home: str, uid: int | None, essentials: Sequence[Path], secrets: Sequence[Path]
) -> list[str] | str:
    """In the fork: the secrets that are within reach, or else the error that stopped it."""
    try:
        if uid:
            os.chown(home, uid, uid)
        layers.apply(home, uid)
        for path in essentials:
            os.close(os.open(path, os.O_RDONLY))
    except OSError as error:
        return str(error)
    return [str(path) for path in secrets if _is_exposed(path, layers)]


def _is_exposed(path: Path, layers: Layers) -> bool:
    try:
        os.close(os.open(path, os.O_RDONLY))
    except OSError:
        # Without Landlock, the files in a folder that can be entered can be opened by name.
        return not layers.landlock and os.path.isdir(f"{path}/.")
    return True
