"""Libraries that are loaded once for all workers, in a way that student code cannot tell."""

from __future__ import annotations

import contextlib
import importlib
import sys
from collections.abc import Iterable
from importlib.machinery import ModuleSpec
from types import ModuleType

from autograder.worker import figures

_PYPLOT = "matplotlib.pyplot"


def load(libraries: Iterable[str]) -> None:
    for name in libraries:
        # One that fails here fails again, with its message, when student code imports it.
        with contextlib.suppress(Exception):
            importlib.import_module(name)
    if "numpy" in sys.modules:
        importlib.import_module("numpy.random").seed(0)  # A regrade gives the same answer.
    if _PYPLOT in sys.modules:
        figures.install()
        sys.meta_path.insert(0, _Hidden(_PYPLOT))
    if "IPython" in sys.modules:
        importlib.import_module("autograder.worker.notebook")


class _Hidden:
    """Keeps a loaded submodule out of sight until it is imported, so a missing import shows."""

    def __init__(self, name: str) -> None:
        self.name, self.module = name, sys.modules.pop(name)
        package, _, attribute = name.rpartition(".")
        delattr(sys.modules[package], attribute)

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name == self.name else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, blank: ModuleType) -> None:
        sys.modules[self.name] = self.module
        sys.meta_path.remove(self)
