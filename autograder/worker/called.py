"""Noting which of the student's functions a program calls.

This needs Python 3.12. The tracing that older versions have would use up the program's time.
"""

from __future__ import annotations

import sys
from types import CodeType
from typing import Any

_TOOL = 4  # Python sets 0, 1, 2 and 5 aside for debuggers, coverage, profilers and optimizers.
_MONITORING: Any = getattr(sys, "monitoring", None)
_called: set[tuple[str, int]] = set()
_started = False


def start() -> None:
    global _started
    if _MONITORING:
        _MONITORING.use_tool_id(_TOOL, "gradepack")
        _MONITORING.register_callback(_TOOL, _MONITORING.events.PY_START, _note_once)
        _started = True


def watch(code: CodeType) -> None:
    """Watch the functions in a file that has just been compiled."""
    for inner in code.co_consts if _started else ():
        if isinstance(inner, CodeType):
            _MONITORING.set_local_events(_TOOL, inner, _MONITORING.events.PY_START)
            watch(inner)


def so_far() -> list[tuple[str, int]]:
    """The path and the first line of each function that has been called."""
    return sorted(_called)


def _note_once(code: CodeType, _offset: int) -> Any:
    _called.add((code.co_filename, code.co_firstlineno))
    return _MONITORING.DISABLE
