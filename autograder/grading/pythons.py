"""Choosing an interpreter: the one asked for, found or downloaded, or else the nearest."""

from __future__ import annotations

import contextlib
import json
import os
import stat
import sys
from dataclasses import dataclass
from datetime import date
from functools import cache
from pathlib import Path

from autograder.grading import store, uv
from autograder.model.errors import UserError
from autograder.model.storage import cached, find
from autograder.model.text import Say
from autograder.model.versions import OLDEST, Version, Wanted, dotted

# Without these, a machine that cannot reach the downloads would wait for minutes to learn so.
_FAIL_FAST = {"UV_HTTP_RETRIES": "0", "UV_HTTP_CONNECT_TIMEOUT": "5"}


@dataclass(frozen=True)
class Python:
    version: Version
    path: Path

    def __str__(self) -> str:
        return dotted(self.version)

    @property
    def minor(self) -> Version:
        return self.version[:2]

    @property
    def is_public(self) -> bool:
        """Whether other users can run it, as they must for student code to have its own uid."""
        return all(path.stat().st_mode & stat.S_IXOTH for path in (self.path, *self.path.parents))


def choose(wanted: Wanted, say: Say) -> list[Python]:
    """The best interpreter of each minor version, with the nearest to `wanted` first."""
    found = installed()
    for acceptable in dict.fromkeys([wanted, wanted.any_patch]):
        if any(acceptable.admits(python.version) for python in found):
            break
        is_needed = not any(wanted.any_patch.admits(python.version) for python in found)
        if download(acceptable.version, say if is_needed else unsaid):
            found = installed()
            break
    if not found:
        raise UserError(f"Python {wanted} can be neither found nor downloaded")
    best: dict[Version, Python] = {}
    for python in sorted(found, key=lambda python: _rank(python, wanted)):
        best.setdefault(python.minor, python)
    return list(best.values())


def substitution_note(wanted: Wanted, python: Python) -> str:
    if wanted.admits(python.version):
        return ""
    if wanted.any_patch.admits(python.version):
        return f"Python {python} is used in place of {wanted}."
    return f"Python {wanted} can be neither found nor downloaded, so Python {python} is used."


def unsaid(line: str) -> None:
    """A `Say` for a download that an installed Python can stand in for, so that it may fail."""


def download(version: Version, say: Say) -> bool:
    """Whether uv could put this version in the store."""
    # A failure can take seconds, so a download that is not needed waits for a day after one.
    failed = "download", version, store.root(), date.today()
    if os.environ.get("UV_PYTHON_DOWNLOADS") == "never" or (say is unsaid and find(failed)):
        return False
    say(f"Downloading Python {dotted(version)}...")
    folder = store.subfolder("pythons")
    options = ["--no-bin", "--compile-bytecode", f"--install-dir={folder}"]
    settings = {name: os.environ.get(name, value) for name, value in _FAIL_FAST.items()}
    try:
        uv.run("python", "install", *options, f"cpython@{dotted(version)}", settings=settings)
    except uv.UvError as failure:
        say(f"The download failed: {str(failure).splitlines()[-1].strip()}")
        cached(failed, lambda folder: None)
        return False
    finally:
        store.open_to_readers(folder)
    return True


def installed() -> list[Python]:
    """Every final release of ordinary CPython on this machine that the harness can run on."""
    return _found_in(os.pathsep.join(_search_folders()))  # A download adds a folder.


@cache
def _found_in(search_path: str) -> list[Python]:
    try:
        listing = uv.run(
            *("python", "list", "--only-installed", "--output-format=json"),
            settings={"UV_PYTHON_SEARCH_PATH": search_path},
        )
    except uv.UvError as failure:
        raise UserError(f"uv cannot list this machine's Pythons:\n{failure}") from None
    found = [
        Python(tuple(map(int, entry["version"].split("."))), Path(entry["path"]).resolve())
        for entry in json.loads(listing)
        if (entry["implementation"], entry["variant"]) == ("cpython", "default")
        and entry["version"].replace(".", "").isdigit()
    ]
    return [python for python in dict.fromkeys(found) if python.version >= OLDEST]


def _search_folders() -> list[str]:
    """pyenv's shims are slow, and run only the selected version, so its folders replace them."""
    folders = [folder for folder in os.get_exec_path() if Path(folder).name != "shims"]
    folders.append(os.path.dirname(os.path.realpath(sys.executable)))
    folders += sorted(map(str, store.root().glob("pythons/cpython-*/bin")))
    with contextlib.suppress(PermissionError):  # PYENV_ROOT may be another user's.
        folders += sorted(map(str, store.pyenv_versions().glob("3.[1-9][0-9]*/bin")))
    return folders


def _rank(python: Python, wanted: Wanted) -> tuple[int, ...]:
    """Lower is better. Of two equally near minor versions, the newer accepts more syntax."""
    distance = python.version[1] - wanted.version[1]
    return (
        not wanted.admits(python.version),
        abs(distance),
        distance < 0,
        not python.is_public,
        -python.version[2],
    )
