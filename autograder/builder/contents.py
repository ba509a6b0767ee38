"""The files and the manifest of a draft's bundle, which `model/bundle.py` describes."""

from __future__ import annotations

import json
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path
from typing import Any

from autograder.builder import lock
from autograder.builder.course import Files, under
from autograder.builder.gathering import Draft
from autograder.grading import environment
from autograder.model.bundle import FORMAT, Bundle
from autograder.model.config import Config
from autograder.model.progress import Say


def lay_out(draft: Draft, root: Path, say: Say) -> Path:
    """Write a bundle that has no tests listed yet, and return the Python that it runs on."""
    files = assignment_files(draft) | _environment_files(draft)
    files |= draft.cell_checks.stored({}) | blanks(draft.config, draft.starter)
    write(root, files)
    write_manifest(root, manifest_for_listing(draft))
    python = environment.provide(Bundle(root), say)
    draft.libraries.check_installed(python)
    return python


def write(folder: Path, files: Files) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def basic_manifest(draft: Draft) -> dict[str, Any]:
    """`bundle.json`, without the parts that take the environment to find out."""
    scripts = [Path(name) for name in draft.config.submit if name.endswith(".py")]
    return {
        "format": FORMAT,
        "name": draft.source.name,
        "python": draft.python,
        "modules": sorted({path.parts[0].removesuffix(".py") for path in scripts}),
        "preload": [],
        "packages": draft.libraries.announced,
        "supplied": {name: _origin(draft, name) for name in sorted(draft.supplied)},
        "files": {},
        "checks": [],
    }


def manifest_for_listing(draft: Draft) -> dict[str, Any]:
    """The top level of a test file may use a notebook, or ask for a value from its master."""
    notebooks = {"preload": ["IPython"], "recording": True} if draft.config.notebooks else {}
    return basic_manifest(draft) | notebooks


def write_manifest(root: Path, manifest: dict[str, Any]) -> None:
    write(root, {"bundle.json": json.dumps(manifest, indent=1).encode()})


def assignment_files(draft: Draft) -> Files:
    stubs = {n: data for n, data in draft.supplied.items() if _origin(draft, n) == "starter"}
    files = under("assignment", draft.assignment) | under("solution", draft.solution)
    return files | under("starter", stubs)


def blanks(config: Config, starter: Files) -> Files:
    """The starter's version of each submitted file, by its path in the zip."""
    return under("starter", {name: starter[name] for name in config.submit if name in starter})


def _origin(draft: Draft, name: str) -> str:
    """The folder of the zip that holds a supplied file. Only a stub needs a copy of its own."""
    if draft.assignment.get(name) == draft.supplied[name]:
        return "assignment"
    return "solution" if draft.solution.get(name) == draft.supplied[name] else "starter"


def _environment_files(draft: Draft) -> Files:
    # setup.sh opens the zip with these before there is an environment. It takes the uv that we
    # have, because an older one might not know where to download the zip's Python.
    installer = [f"{name}=={lock.tested()[name]}" for name in ("tomli", "webencodings")]
    return {
        "installer.txt": _as_lines([*installer, f"uv=={metadata.version('uv')}"]),
        "packages.txt": _as_lines(draft.config.system_packages),
        "requirements.txt": _as_lines(draft.pins),
    }


def _as_lines(items: Iterable[str]) -> bytes:
    return "".join(f"{item}\n" for item in items).encode()
