"""Files on disk: listing them, writing them in one step, and the user's private cache."""

from __future__ import annotations

import hashlib
import json
import os
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from autograder.model.errors import UserError

UNUSED_DAYS = 14


def files_in(folder: Path) -> list[Path]:
    """Every file below a folder and its links, in a fixed order, without bytecode and dot files."""
    found = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        if os.path.islink(parent) and any(map(Path(parent).samefile, Path(parent).parents)):
            raise UserError(f"{parent} is a link to a folder that holds it; remove the link")
        folders[:] = [name for name in folders if name[0] != "." and name != "__pycache__"]
        found += [Path(parent, name) for name in names if name[0] != "."]
    return sorted(found)


def fingerprint(paths: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        digest.update(os.fsencode(f"{path.parent.name}/{path.name}"))
        digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()


def write_json(path: Path, data: object) -> None:
    write_text(path, json.dumps(data, allow_nan=False) + "\n")


def write_text(path: Path, text: str) -> None:
    """Replace the file in one step, so that a program that reads it never finds half of it."""
    special = path.is_symlink() or (path.exists() and not path.is_file())  # Such as /dev/stdout.
    draft = path if special else path.with_name(f".{path.name}.{os.getpid()}")
    draft.write_text(text, "utf-8", "replace", newline="")
    if not special:
        draft.replace(path)


def cache_folder() -> Path:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "gradepack")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def find(key: str) -> Path | None:
    """The cached folder for `key`, if there is one. This counts as a use of it."""
    folder = _folder_for(key)
    try:
        os.utime(folder)
    except FileNotFoundError:
        return None
    return folder


def cached(key: str, fill: Callable[[Path], object]) -> Path:
    """The cached folder for `key`, which `fill` fills on first use."""
    folder = _folder_for(key)
    if not find(key):
        folder.parent.mkdir(exist_ok=True)
        _clear_unused(folder.parent)
        make_whole(folder, fill)
    return folder


def make_whole(folder: Path, fill: Callable[[Path], object]) -> None:
    """Make a folder that appears only once it is full, even if several processes try at once."""
    import tempfile

    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as scratch:
        draft = Path(scratch, "draft")
        draft.mkdir()
        fill(draft)
        try:
            draft.rename(folder)
        except OSError:
            if not folder.exists():  # Otherwise another process has just made the same.
                raise


def _folder_for(key: str) -> Path:
    return cache_folder() / "bundles" / key[:32]


def _clear_unused(parent: Path) -> None:
    """Remove the long-unused folders, and the old drafts that killed processes left behind."""
    import contextlib
    import shutil

    for folder in parent.iterdir():
        with contextlib.suppress(OSError):  # Another process may be clearing it too.
            if folder.stat().st_mtime < time.time() - UNUSED_DAYS * 86400:
                shutil.rmtree(folder)
