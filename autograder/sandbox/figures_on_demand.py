"""Readying workers to load matplotlib themselves, where the supervisor may not load it for them.

A worker can read neither the harness nor the supervisor's caches, so it inherits what it needs.
"""

from __future__ import annotations

import contextlib
import importlib
import os
import pkgutil
import subprocess
import sys
import zlib
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from autograder.worker import late_pyplot, plots
from autograder.worker.adapters import imports

_PYPLOT = "matplotlib.pyplot"


def install(record_figures: Callable[[], None]) -> None:
    late_pyplot.install()
    fonts = _font_lists()
    sys.meta_path.insert(0, _Compiled(plots))
    imports.after_import("matplotlib", lambda _: _hand_over(fonts))
    imports.after_import("matplotlib.figure", lambda _: _load_pyplot_too())
    imports.after_import(_PYPLOT, lambda _: record_figures())


def _load_pyplot_too() -> None:
    """A figure can be made and saved without pyplot, and has to be recorded all the same."""
    if _PYPLOT not in sys.modules:
        importlib.import_module(_PYPLOT)


def _font_lists() -> dict[str, bytes]:
    """matplotlib's list of fonts, which would take each worker seconds to make again."""
    folder = Path.home() / f"fonts-{zlib.crc32(os.fsencode(sys.prefix)):x}"
    if not any(folder.glob("*.json")):
        command = [sys.executable, "-c", "import matplotlib.font_manager"]
        variables = os.environ | {"MPLCONFIGDIR": str(folder)}
        subprocess.run(command, env=variables, stderr=subprocess.DEVNULL, check=False)
    return {path.name: path.read_bytes() for path in folder.glob("*.json")}


def _hand_over(fonts: dict[str, bytes]) -> None:
    for name, data in fonts.items():
        with contextlib.suppress(OSError):
            Path(os.environ["MPLCONFIGDIR"], name).write_bytes(data)


class _Compiled:
    """Imports a package's modules from code that has been read but not run."""

    def __init__(self, package: ModuleType) -> None:
        self._code: dict[str, Any] = {}
        for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
            spec: Any = module.module_finder.find_spec(module.name, None)
            self._code[module.name] = spec.loader.get_code(module.name)

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in self._code else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        exec(self._code[module.__name__], vars(module))
