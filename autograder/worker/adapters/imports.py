"""Watching imports, so as to adapt a module once it has loaded and to time the libraries.

A worker's further processes have no meter. They report the time that they spend on libraries in one
file, to which they add a byte for each hundredth of a second.
"""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from importlib.machinery import ExtensionFileLoader, ModuleSpec, PathFinder, SourceFileLoader
from typing import Any

from . import state

Adapter = Callable[[Any], None]
_adapters: dict[str, list[Adapter]] = {}
_around_library: Callable[[], AbstractContextManager[None]] = contextlib.nullcontext
_LIBRARIES = os.path.join(sys.prefix, "lib", "")
_TALLY, _BYTES_PER_SECOND = "library-time", 100
_depth = 0
_since = _unreported = 0.0


def install() -> None:
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _Watcher)


def after_import(name: str, adapt: Adapter) -> None:
    """Call `adapt` with a module as soon as it has loaded, or now if it is loaded already."""
    _adapters.setdefault(name, []).append(adapt)
    if name in sys.modules:
        adapt(sys.modules[name])


def around_libraries(context: Callable[[], AbstractContextManager[None]]) -> None:
    """From now on, load each module of an installed library inside this context."""
    global _around_library
    _around_library = context


class _Watcher:
    @staticmethod
    def find_spec(name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target)
        if spec and isinstance(spec.loader, SourceFileLoader | ExtensionFileLoader):
            installed = spec.loader.path.startswith((_LIBRARIES, os.path.dirname(os.__file__)))
            if installed and (name in _adapters or "-packages" in spec.loader.path):
                # Each of these loaders serves one module, so it can be changed in place.
                vars(spec.loader).update(
                    create_module=functools.partial(_create, spec.loader.create_module),
                    exec_module=functools.partial(_execute, spec.loader.exec_module, name),
                )
        return spec


def _create(create_module: Callable[[ModuleSpec], Any], spec: ModuleSpec) -> Any:
    with _around_library():
        return create_module(spec)


def _execute(exec_module: Callable[[Any], None], name: str, module: Any) -> None:
    with _around_library():
        exec_module(module)
        for adapt in _adapters.get(name, ()):
            adapt(module)


@contextlib.contextmanager
def counting() -> Iterator[None]:
    """Count a module's loading. A report follows each inner module, so that none is far behind."""
    global _depth, _since
    if not _depth:
        _since = time.process_time()
    _depth += 1
    try:
        yield
    finally:
        _depth -= 1
        report_since(_since)


def report_since(moment: float) -> None:
    """Report the processor time from this moment until now."""
    global _since, _unreported
    _since = time.process_time()
    count, rest = divmod((_unreported + _since - moment) * _BYTES_PER_SECOND, 1)
    _unreported = rest / _BYTES_PER_SECOND
    if count > 0:
        with contextlib.suppress(OSError), open(state.path(_TALLY), "ab") as file:
            file.write(bytes(int(count)))


def reported_seconds(home: str) -> float:
    """For the runner: what a worker's processes have reported."""
    try:
        return os.path.getsize(os.path.join(home, state.FOLDER, _TALLY)) / _BYTES_PER_SECOND
    except OSError:
        return 0
