"""Finding out which layers of confinement this machine has, by trying them."""

from __future__ import annotations

import contextlib
import json
import os
import shlex
import socket
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from autograder.sandbox import linux, seccomp
from autograder.sandbox.interpreter import Interpreter
from autograder.sandbox.layers import MACOS_PATHS, Layers
from autograder.sandbox.scratch import Scratch

_WHAT_TO_MOVE = (
    "Landlock does not work on a drive of Windows, such as /mnt/c, or on a folder that Docker "
    "Desktop shares. If that path is on one, move it to Linux's own disk, or run as root"
)


class _Unusable(Exception):
    """The layers cannot be applied, or Python cannot run under them."""


@dataclass(frozen=True)
class _Reach:
    exposed: list[str]  # The secrets that the probe could read.
    escapes: list[str]  # What it did that no worker may.


def detect(
    interpreter: Interpreter, scratch: Scratch, secrets: Sequence[Path]
) -> tuple[Layers, str]:
    """The most layers that leave Python usable, and why they are not enough, if they are not."""
    # The key says whether the layers had a uid, and whether they had Landlock.
    failures: dict[tuple[bool, bool], str] = {}
    for layers, gap in _candidates([*interpreter.readable_paths(), str(scratch.site)]):
        try:
            found = _try(layers, interpreter, scratch, secrets)
        except _Unusable as error:
            failures[layers.own_uid, bool(layers.landlock)] = str(error)
            continue
        if not (layers.own_uid or layers.guards_files):
            return layers, _describe_lack(failures)
        return layers, gap or _describe_exposure(found, layers)
    if failures:
        return Layers(), f"a confined probe failed ({failures.popitem()[1]})"
    return Layers(), "only Linux and macOS can confine student code"


def _candidates(readable: list[str]) -> Iterator[tuple[Layers, str]]:
    """Each set of layers that might work, strongest first, with what it is known to lack."""
    if sys.platform == "darwin":
        system = filter(os.path.exists, MACOS_PATHS)
        yield Layers(seatbelt=True, readable=[*readable, *system]), ""
    for landlock in dict.fromkeys((linux.landlock_abi(), 0)) if sys.platform == "linux" else ():
        for own_uid in (True, False) if os.geteuid() == 0 else (False,):
            layers, gap = Layers(own_uid, landlock, readable=readable), ""
            try:
                layers = replace(layers, seccomp=seccomp.compile_filter(own_uid, landlock))
            except (ImportError, RuntimeError, OSError) as error:
                gap = f"libseccomp cannot be used ({error})"
            yield layers, gap


def _describe_lack(failures: dict[tuple[bool, bool], str]) -> str:
    no_uid = "gradepack is not running as root"
    if (True, False) in failures:
        no_uid = f"a probe under another uid failed ({failures[True, False]})"
    if (False, True) in failures:
        return f"{no_uid}, and one under Landlock failed ({failures[False, True]}). {_WHAT_TO_MOVE}"
    return f"it has no Landlock, and {no_uid}"


def _describe_exposure(found: _Reach, layers: Layers) -> str:
    if found.escapes:
        return f"a confined probe could still {' and '.join(found.escapes)}"
    if not (exposed := found.exposed):
        return ""
    if layers.guards_files:
        return f"student code could read {exposed[0]}; move it out of the system's folders"
    more = f" and {len(exposed) - 1} more" * (len(exposed) > 1)
    return (
        f"student code could read {exposed[0]}{more}; work inside a folder that only you can "
        f"enter, or run: chmod go-rwx {shlex.join(exposed[:10])}"
    )


def _try(
    layers: Layers, interpreter: Interpreter, scratch: Scratch, secrets: Sequence[Path]
) -> _Reach:
    """Confine a fork of this process, and see what it can reach."""
    with contextlib.ExitStack() as stack:
        home = stack.enter_context(tempfile.TemporaryDirectory(dir=scratch.path))
        uid = None
        if layers.own_uid:
            uid = stack.enter_context(contextlib.closing(linux.UidLease())).number
        essentials = [*interpreter.essential_files(), Path(home)]
        escapes = _escapes(home, scratch.site, stack)
        reader, writer = os.pipe()
        if (pid := os.fork()) == 0:
            try:
                with open(writer, "w") as pipe:
                    problem = _confine(layers, home, uid, essentials)
                    json.dump(problem or vars(_look_around(layers, secrets, escapes)), pipe)
            finally:
                os._exit(0)
        os.close(writer)
        with open(reader) as pipe:
            answer = pipe.read()
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    found = json.loads(answer) if answer else f"it ended with status {status}"
    if isinstance(found, str):
        raise _Unusable(found)
    return _Reach(**found)


def _escapes(home: str, ours: Path, stack: contextlib.ExitStack) -> dict[str, Callable[[], object]]:
    """What a worker must not be able to do. Each is aimed only at something of the probe's own."""
    attempts: dict[str, Callable[[], object]] = {
        "write outside its folder": lambda: os.close(os.open(ours / "probe", os.O_CREAT)),
        "make a link": lambda: os.symlink(ours, f"{home}/link"),
    }
    with contextlib.suppress(OSError):  # A container may have no network at all.
        address = stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()
        attempts["open a connection"] = lambda: socket.socket().connect(address)
    return attempts


def _confine(layers: Layers, home: str, uid: int | None, essentials: Sequence[Path]) -> str:
    """In the fork: the error that leaves it unconfined or unable to work, if there is one."""
    try:
        if uid:
            os.chown(home, uid, uid)
        layers.apply(home, uid)
        for path in essentials:
            os.close(os.open(path, os.O_RDONLY))
        os.close(os.open(f"{home}/own", os.O_CREAT | os.O_WRONLY))
    except OSError as error:
        return str(error)
    return ""


def _look_around(
    layers: Layers, secrets: Sequence[Path], escapes: dict[str, Callable[[], object]]
) -> _Reach:
    found = _Reach([str(path) for path in secrets if _is_exposed(path, layers)], [])
    for name, attempt in escapes.items():
        with contextlib.suppress(OSError):
            attempt()
            found.escapes.append(name)
    return found


def _is_exposed(path: Path, layers: Layers) -> bool:
    try:
        os.close(os.open(path, os.O_RDONLY))
    except OSError:
        # Under a uid alone, the files in a folder that can be entered can be opened by name.
        return not layers.guards_files and os.path.isdir(f"{path}/.")
    return True
