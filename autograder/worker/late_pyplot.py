"""Putting off a script's `import matplotlib.pyplot as plt` until `plt` is used.

Where workers load their own libraries, that import takes most of a worker's time, and most tests
never come to a plot.
"""

from __future__ import annotations

import builtins
import importlib
import sys
from types import ModuleType
from typing import Any

from autograder.worker import modules

_PACKAGE, _PYPLOT = "matplotlib", "matplotlib.pyplot"


class _Late(ModuleType):
    """Stands for matplotlib or for pyplot, and passes everything on to the real module."""

    def __getattribute__(self, name: str) -> Any:
        if self is _package and name == "pyplot":
            return sys.modules.get(_PYPLOT, _pyplot)
        return _Late if name == "__class__" else getattr(_real(self), name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(_real(self), name, value)

    def __delattr__(self, name: str) -> None:
        delattr(_real(self), name)

    def __dir__(self) -> list[str]:
        return dir(_real(self))


_package, _pyplot = _Late(_PACKAGE), _Late(_PYPLOT)


def _real(late: _Late) -> ModuleType:
    importlib.import_module(_PYPLOT)
    return sys.modules[_PACKAGE if late is _package else _PYPLOT]


def install() -> None:
    original, is_owed = builtins.__import__, False

    def late_import(
        name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        nonlocal is_owed
        if not level and name.partition(".")[0] == _PACKAGE and _PACKAGE not in sys.modules:
            wanted = ".".join((name, *(fromlist or ())))
            if wanted == _PYPLOT and modules.own((globals or {}).get("__file__") or ""):
                is_owed = True
                return _package
            if is_owed:  # The script may count on pyplot having loaded.
                is_owed = False
                importlib.import_module(_PYPLOT)
        return original(name, globals, locals, fromlist, level)

    builtins.__import__ = late_import
