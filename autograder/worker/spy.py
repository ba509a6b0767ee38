"""Seeing which functions student code calls, under whatever names it has for them."""

from __future__ import annotations

import contextlib
import inspect
import itertools
import os
import pkgutil
import sys
import traceback
from types import FrameType
from typing import Any

from autograder import wire
from autograder.worker import modules

MAX_CALLS, MAX_OWN_CALLS = 1000, 100_000
# Student code reaches some of the libraries' functions through these parts of the harness.
_WRAP_LIBRARIES = tuple(f"autograder.worker.{name}" for name in ("adapters", "figures", "plots"))
_calls: list[tuple[str, tuple[Any, ...]]] = []
_hooks = itertools.count()


def start(names: list[str]) -> None:
    """Watch the named functions. With no names, watch the student's own, and files opened.

    Each of the student's own is noted once, with its file and line in place of its arguments.
    """
    own: set[Any] = set()
    events = itertools.count()
    watched: dict[Any, str] = {}
    for name in names:
        in_notebook = name.startswith("notebook.") and modules.NOTEBOOK in sys.modules
        path = modules.NOTEBOOK + name.removeprefix("notebook") if in_notebook else name
        target = inspect.unwrap(pkgutil.resolve_name(path))
        target = target.__init__ if inspect.isclass(target) else target
        if not inspect.isroutine(target):
            raise TypeError(f"{name} is not a function")
        watched[getattr(target, "__code__", None) or target.__qualname__] = name

    def note(name: str | None, *values: Any) -> None:
        if name and len(_calls) < MAX_CALLS:
            _calls.append((name, tuple(map(_snapshot, values))))

    def profile(frame: FrameType, event: str, argument: Any) -> None:
        code = frame.f_code
        if event == "c_call" and argument.__qualname__ in watched and _is_students(frame):
            note(watched[argument.__qualname__])
        elif event == "call" and code in watched and _is_students(frame):
            note(watched[code], *map(frame.f_locals.get, code.co_varnames[: code.co_argcount]))
        elif event == "call" and not names and (file := modules.own(code.co_filename)):
            note(None if code in own else code.co_name, file, code.co_firstlineno)
            own.add(code)
            if next(events) > MAX_OWN_CALLS:  # Watching is slow, and a long run repeats itself.
                sys.setprofile(None)

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and sys.getprofile() is profile and not isinstance(arguments[0], int):
            path = modules.own(os.path.abspath(str(arguments[0])))
            note(path and "open", path)

    _calls.clear()
    if not names and next(_hooks) == 0:  # A hook cannot be removed, and only an import needs it.
        sys.addaudithook(audit)
    sys.setprofile(profile)


def _is_students(innermost: FrameType) -> bool:
    """Whether a frame works for student code, and not for the harness around it."""
    for frame, _ in traceback.walk_stack(innermost):
        module = str(frame.f_globals.get("__name__"))
        if modules.own(frame.f_code.co_filename):
            return True
        if module.startswith("autograder.") and not module.startswith(_WRAP_LIBRARIES):
            # A method that a dataclass has generated is the student's too, but is in no file.
            return frame is not innermost and frame.f_code.co_name == "call"
    return False


def stop() -> tuple[Any, ...]:
    sys.setprofile(None)
    return tuple(_calls)


def _snapshot(value: Any) -> Any:
    with contextlib.suppress(wire.WireError):
        if len(data := wire.dumps(value)) < 1 << 14:
            return wire.loads(data)
    return None
