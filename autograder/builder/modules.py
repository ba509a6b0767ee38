"""Which modules an environment has. This is called on that environment's Python."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import tempfile
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import find_spec

_IMPORT_SECONDS = 120


def existing(names: list[str]) -> list[str]:
    """Those of these dotted names that are modules. None is imported, as that can take seconds."""
    return [name for name in names if _exists(name)]


def loaded_by(names: list[str]) -> list[str]:
    """All the modules that importing these loads. The process is fit for nothing afterwards."""
    signal.alarm(_IMPORT_SECONDS)
    for stream in (1, 2):  # Some libraries print a greeting, or leave a file where they load.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    before = set(sys.modules)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in names:
            with contextlib.suppress(Exception, SystemExit):  # It may name a function or a class.
                import_module(name)
    return sorted(set(sys.modules) - before)


def _exists(name: str) -> bool:
    top, *rest = name.split(".")
    spec = find_spec(top) if top.isidentifier() else None
    for part in rest:
        folders = spec.submodule_search_locations if spec else None
        spec = PathFinder.find_spec(part, list(folders)) if folders else None
    return spec is not None
