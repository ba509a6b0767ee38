"""Running one of the solution's functions, in the runner, on arguments that student code chose.

With the right arguments, a loader would read the solution's own file, a calculator would run any
code, and a loop would never end. So the function may only compute, and read the worker's files.
"""

from __future__ import annotations

import contextlib
import functools
import os
import signal
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from autograder.model.bundle import Bundle
from autograder.model.errors import Fault

_HARMLESS_EVENTS = ("builtins.id", "sys._getframe", "object.", "array.", "import")
_in_force: list[tuple[Bundle, Path]] = []


@contextlib.contextmanager
def restrained(bundle: Bundle, readable: Path) -> Iterator[None]:
    """Raises ValueError outside the main thread, where there can be no time limit."""
    _install()
    signal.signal(signal.SIGVTALRM, _time_is_up)
    outer_seconds = signal.setitimer(signal.ITIMER_VIRTUAL, bundle.config.limits.seconds)[0]
    _in_force.append((bundle, readable.resolve()))
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, outer_seconds)
        _in_force.pop()


@functools.cache
def _install() -> None:
    sys.addaudithook(_audit)


def _time_is_up(*_: object) -> None:
    raise Fault("A correct helper ran out of time on the arguments that your code gave it.")


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if not _in_force or event.startswith(_HARMLESS_EVENTS):
        return
    bundle, readable = _in_force[-1]
    if event == "open" and not isinstance(arguments[0], int):
        path = Path(os.fsdecode(arguments[0])).resolve()
        if path.is_relative_to(readable) and not arguments[2] & (os.O_WRONLY | os.O_RDWR):
            return
    for frame, _ in traceback.walk_stack(sys._getframe(1)):
        if frame.f_code.co_filename.startswith(str(bundle.solution)):
            raise PermissionError("a substitute may only compute, and read your files")
        # A library may be loading, or the runner may be talking to the worker about a handle.
        if str(frame.f_globals.get("__name__")).startswith(("importlib._boot", "autograder.")):
            return
