"""Importing a submission's modules."""

from __future__ import annotations

import ast
import builtins
import contextlib
import functools
import importlib
import os
import sys
from collections.abc import Callable, Iterator
from importlib.machinery import SourceFileLoader
from inspect import getattr_static
from itertools import islice, product
from types import CodeType, ModuleType
from typing import Any

from autograder.wire.messages import Note
from autograder.worker import channel, unused_imports

NOTEBOOK = "__notebook__"  # The module that holds a notebook's names.
_SOURCE_TO_CODE: Any = SourceFileLoader.source_to_code
_SWAP = "__gradepack_swap__"  # While substitutes stand in, this built-in name puts them in place.
_folder = ""
on_compile: list[Callable[[CodeType], None]] = []  # Each is given the code of each student's file.
_preloaded = 0  # The number of modules that were loaded before student code ran.


def enter(folder: str, roots: list[str]) -> None:
    """Work in the submission's folder. Its modules, and those in the subfolders `roots`, come
    before any library of the same name."""
    global _folder, _preloaded
    _folder = folder + os.sep
    sys.path[:0] = tops = [*(os.path.join(folder, root) for root in roots), folder]
    sys.dont_write_bytecode = True
    with contextlib.suppress(OSError):  # Student code in an earlier worker may have removed it.
        os.chdir(folder)
        for item in (item for top in filter(os.path.isdir, tops) for item in os.scandir(top)):
            if item.name.endswith(".py") or os.path.exists(f"{item.path}/__init__.py"):
                sys.modules.pop(item.name.removesuffix(".py"), None)
    _preloaded = len(sys.modules)
    SourceFileLoader.source_to_code = _source_to_code  # type: ignore[method-assign,assignment]


def prepare(code: CodeType, source: bytes) -> CodeType:
    """Make one of the student's compiled files ready to be imported, or to run as the program."""
    if _SWAP in vars(builtins) and own(getattr(sys.modules["__main__"], "__file__", "")):
        code = _swapping_as_it_goes(code, source)
    code = unused_imports.skipping_missing(code, source)
    for watch in on_compile:
        watch(code)
    return code


def _source_to_code(loader: Any, source: Any, path: Any, *args: Any, **options: Any) -> Any:
    code = _SOURCE_TO_CODE(loader, source, path, *args, **options)
    return prepare(code, source) if isinstance(source, bytes) and own(code.co_filename) else code


def namespaces() -> list[dict[str, Any]]:
    """The globals of the student's modules. Looking at preloaded ones would copy their pages."""
    recent = islice(reversed(sys.modules.values()), max(len(sys.modules) - _preloaded, 0))
    found = [getattr(module, "__dict__", {}) for module in (sys.modules["__main__"], *recent)]
    notebook = [vars(sys.modules[NOTEBOOK])] if NOTEBOOK in sys.modules else []
    return [names for names in found if own(names.get("__file__") or "")] + notebook


def own(path: str) -> str | None:
    """The name to show for a file of the submission or a notebook cell; None for any other."""
    if path.startswith(_folder):
        return path.removeprefix(_folder)
    return path[1:-1] if path.startswith("<cell ") else None


def is_own_module(name: object) -> bool:
    file = getattr(sys.modules.get(str(name)), "__file__", None)
    return name in (NOTEBOOK, "__main__") or bool(own(file or ""))


def defined_at(value: Any) -> tuple[str, int] | None:
    with contextlib.suppress(Exception):
        code = getattr(value, "__wrapped__", value).__code__
        if name := own(code.co_filename):
            return name, code.co_firstlineno
    return None


def load(name: str, again: bool) -> None:
    if again and name in sys.modules:
        importlib.reload(sys.modules[name])
    else:
        importlib.import_module(name)


def salvage(name: str, fatal: tuple[tuple[str, int], ...]) -> None:
    """Import a module that cannot be imported as a whole, a statement at a time.

    `fatal` has the module and position of each statement that has ended an earlier worker.
    """
    exec_module, quit_now = SourceFileLoader.exec_module, os._exit

    def run_statements(loader: SourceFileLoader, module: ModuleType) -> None:
        if not own(path := loader.path):
            return exec_module(loader, module)
        tree = ast.parse(loader.get_data(path), path)
        compile(tree, path, "exec", dont_inherit=True)  # Some syntax errors show only here.
        futures = [node for node in tree.body if getattr(node, "module", "") == "__future__"]
        for position, node in enumerate(tree.body):
            if (loader.name, position) not in fatal:
                code = compile(ast.Module([*futures, node], []), path, "exec", dont_inherit=True)
                channel.send(Note.BEGUN, loader.name, position)
                with contextlib.suppress(BaseException):
                    exec(code, vars(module))
                channel.send(Note.FINISHED)

    SourceFileLoader.exec_module, os._exit = run_statements, sys.exit  # type: ignore[method-assign,assignment]
    try:
        importlib.import_module(name)
    finally:
        SourceFileLoader.exec_module, os._exit = exec_module, quit_now  # type: ignore[method-assign]


@contextlib.contextmanager
def swapped(swaps: dict[str, Any]) -> Iterator[None]:
    """Stand other functions in for some of the student's, under every name that they have."""
    with contextlib.ExitStack() as undo:
        swap = functools.partial(_swap, swaps, undo)
        if vars(builtins).setdefault(_SWAP, swap) is swap:  # Requests can nest.
            undo.callback(vars(builtins).pop, _SWAP, None)
        swap()
        yield


def _swap(swaps: dict[str, Any], undo: contextlib.ExitStack) -> None:
    for (dotted, replacement), names in product(swaps.items(), namespaces()):
        module = str(names.get("__name__"))
        if module == "__main__":
            module = str(own(names["__file__"])).removesuffix(".py").replace("/", ".")
        name, _, method = dotted.removeprefix(f"{module}.").partition(".")
        if not dotted.startswith(f"{module}.") or not callable(original := names.get(name)):
            continue
        if not method:
            for scope in namespaces() if original is not replacement else ():
                for alias in [alias for alias, value in scope.items() if value is original]:
                    undo.callback(scope.__setitem__, alias, original)
                    scope[alias] = replacement
        elif isinstance(original, type) and (was := getattr_static(original, method, None)):
            undo.callback(setattr, original, method, was)
            is_static = isinstance(was, staticmethod | classmethod)
            setattr(original, method, staticmethod(replacement) if is_static else replacement)


def _swapping_as_it_goes(code: CodeType, source: bytes) -> CodeType:
    """A program defines its functions as it runs, so the swaps are made after each statement."""
    tree = unused_imports.parse(source)
    statements, tree.body = tree.body, []
    for node in statements:
        must_lead = isinstance(node, ast.Expr) or getattr(node, "module", "") == "__future__"
        tree.body += [node] if must_lead else [node, *ast.parse(f"{_SWAP}()").body]
    return compile(tree, code.co_filename, "exec", dont_inherit=True)
