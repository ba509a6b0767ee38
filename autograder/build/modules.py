"""Which modules an environment has. This is called on that environment's Python."""

from __future__ import annotations

from importlib.machinery import PathFinder
from importlib.util import find_spec


def existing(names: list[str]) -> list[str]:
    """Those of these dotted names that are modules. None is imported, as that can take seconds."""
    return [name for name in names if _exists(name)]


def _exists(name: str) -> bool:
    top, *rest = name.split(".")
    spec = find_spec(top) if top.isidentifier() else None
    for part in rest:
        folders = spec.submodule_search_locations if spec else None
        spec = PathFinder.find_spec(part, list(folders)) if folders else None
    return spec is not None
