"""Importing a submission's modules."""

from __future__ import annotations

import ast
import contextlib
import importlib
import os
import signal
import sys
from collections.abc import Iterator
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from itertools import islice
from types import ModuleType
from typing import Any, NoReturn

NOTEBOOK = "__notebook__"  # The module that holds a notebook's names.
STATEMENT_SECONDS = 0.25
_folder = ""
_preloaded = 0  # How many modules were there before student code ran.


def enter(folder: str) -> None:
    """Work in the submission's folder, whose files come before any library of the same name."""
    global _folder, _preloaded
    _folder = folder + os.sep
    os.chdir(folder)
    sys.path.insert(0, folder)
    sys.dont_write_bytecode = True
    for entry in os.listdir():
        if entry.endswith(".py") or os.path.exists(f"{entry}/__init__.py"):
            sys.modules.pop(entry.removesuffix(".py"), None)
    _preloaded = len(sys.modules)


def namespaces() -> list[dict[str, Any]]:
    """Those of the student's modules. To look at the preloaded ones would copy their pages."""
    recent = islice(reversed(sys.modules.values()), max(len(sys.modules) - _preloaded, 0))
    found = [getattr(module, "__dict__", {}) for module in (sys.modules["__main__"], *recent)]
    notebook = [vars(sys.modules[NOTEBOOK])] if NOTEBOOK in sys.modules else []
    return [names for names in found if own(names.get("__file__") or "")] + notebook


def own(path: str) -> str | None:
    """The name to show for a file of the submission or a notebook cell; None for any other."""
    if path.startswith(_folder):
        return path.removeprefix(_folder)
    return path[1:-1] if path.startswith("<cell ") else None


def defined_at(value: Any) -> tuple[str, int] | None:
    with contextlib.suppress(Exception):
        code = getattr(value, "__wrapped__", value).__code__
        if name := own(code.co_filename):
            return name, code.co_firstlineno
    return None


def load(name: str, how: str) -> None:
    """Import a module: "plain"ly, "again", or to "salvage" what it defines."""
    if how == "again" and name in sys.modules:
        importlib.reload(sys.modules[name])
    elif how == "salvage":
        sys.meta_path.insert(0, _Salvager)
        quit_now, os._exit = os._exit, sys.exit  # type: ignore[assignment]
        try:
            importlib.import_module(name)
        finally:
            sys.meta_path.remove(_Salvager)
            os._exit = quit_now
    else:
        importlib.import_module(name)


class _Salvager(SourceFileLoader):
    """Runs a module a statement at a time, and passes over those that fail or take long."""

    @classmethod
    def find_spec(cls, name: str, path: Any, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path)
        if not spec or not spec.origin or not own(spec.origin):
            return None
        spec.loader = cls(name, spec.origin)
        return spec

    def exec_module(self, module: ModuleType) -> None:
        def give_up(*_: object) -> NoReturn:
            raise KeyboardInterrupt

        tree = ast.parse(self.get_data(self.path), self.path)
        compile(tree, self.path, "exec", dont_inherit=True)  # Some syntax errors show only here.
        futures = [node for node in tree.body if getattr(node, "module", "") == "__future__"]
        signal.signal(signal.SIGALRM, give_up)
        for node in tree.body:
            code = compile(ast.Module([*futures, node], []), self.path, "exec", dont_inherit=True)
            imports = any(isinstance(part, ast.Import | ast.ImportFrom) for part in ast.walk(node))
            with contextlib.suppress(BaseException):
                try:
                    signal.setitimer(signal.ITIMER_REAL, 0 if imports else STATEMENT_SECONDS)
                    exec(code, vars(module))
                finally:
                    signal.setitimer(signal.ITIMER_REAL, 0)


@contextlib.contextmanager
def swapped(swaps: dict[str, Any]) -> Iterator[None]:
    """Stand other functions in for some of the student's, under every name that they have."""
    undo = []
    for dotted, replacement in swaps.items():
        module, _, name = dotted.rpartition(".")
        original = getattr(sys.modules.get(module), name, None)
        for names in namespaces() if original else ():
            for alias in [alias for alias, value in names.items() if value is original]:
                undo.append((names, alias, original))
                names[alias] = replacement
    try:
        yield
    finally:
        for names, alias, original in undo:
            names[alias] = original
