"""An unpacked autograder zip.

bundle.json    the format version, the checks, and what workers load
assignment/    assignment.toml, the tests and the data
solution/      the reference solution, without markers
starter/       the starter's version of each file that students submit
supplied/      what is laid over every submission
"""

from __future__ import annotations

import hashlib
import importlib
import json
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from types import ModuleType

from autograder.model import config
from autograder.model.errors import UserError
from autograder.model.results import GradedTest

FORMAT = 1
PACKAGE = Path(__file__).parents[1]
CACHE_DAYS = 14


class Bundle:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.assignment = root / "assignment"
        self.data = self.assignment / "data"
        self.solution = root / "solution"
        self.starter = root / "starter"
        self.supplied = root / "supplied"
        manifest = json.loads((root / "bundle.json").read_bytes())
        if manifest["format"] != FORMAT:
            raise UserError(f"this autograder has format {manifest['format']}; update gradepack")
        self.format: int = manifest["format"]
        self.python: str = manifest.get("python", "3.10")  # The version that it is graded with.
        self.name: str = manifest["name"]
        self.modules: list[str] = manifest["modules"]  # Top-level names that tests get as proxies.
        self.preload: list[str] = manifest["preload"]
        self.packages: list[str] = manifest["packages"]  # Those that student code can count on.
        self.files: dict[str, str] = manifest["files"]  # The SHA-256 of each file, by path.
        self.tests = [GradedTest(**check) for check in manifest["checks"]]
        self._references: dict[str, ModuleType] = {}

    @cached_property
    def config(self) -> config.Config:
        return config.load(self.assignment / "assignment.toml")

    @cached_property
    def fingerprint(self) -> str:
        """Changes whenever the assignment, or the harness that grades with it, does."""
        return fingerprint([self.root / "bundle.json", *files_in(PACKAGE)])

    def reference(self, name: str) -> ModuleType:
        """Import a module of the solution, or a supplied one, and leave `sys.modules` alone."""
        if name not in self._references:
            own = {*self.modules, *(path.stem for path in self.supplied.glob("*"))}

            def take() -> dict[str, ModuleType]:
                names = [name for name in sys.modules if name.partition(".")[0] in own]
                return {name: sys.modules.pop(name) for name in names}

            proxies, path, finders = take(), sys.path, sys.meta_path
            sys.modules.update(self._references)
            sys.path = [str(self.solution), str(self.supplied), *path]
            sys.meta_path = [finder for finder in finders if not hasattr(finder, "proxies")]
            try:
                importlib.import_module(name)
            finally:
                self._references = take()
                sys.modules.update(proxies)
                sys.path, sys.meta_path = path, finders
        return self._references[name]


def files_in(folder: Path) -> list[Path]:
    """Every file of ours below a folder, in a fixed order, without caches and dot files."""
    found = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name[0] != "." and name != "__pycache__"]
        found += [Path(parent, name) for name in names if name[0] != "."]
    return sorted(found)


def fingerprint(paths: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        digest.update(os.fsencode(f"{path.parent.name}/{path.name}"))
        digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()


def cache_folder() -> Path:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "gradepack")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def cached(key: str, fill: Callable[[Path], object]) -> Path:
    """The private folder for `key`, filled on first use. Folders long unused are removed."""
    shelf = cache_folder() / "bundles"
    folder = shelf / key[:32]
    if not folder.exists():
        shelf.mkdir(exist_ok=True)
        for old in shelf.glob("[!.]*"):
            if old.stat().st_mtime < time.time() - CACHE_DAYS * 86400:
                shutil.rmtree(old, ignore_errors=True)
        with tempfile.TemporaryDirectory(dir=shelf, prefix=".") as scratch:
            draft = Path(scratch, "draft")
            draft.mkdir()
            fill(draft)
            try:
                draft.rename(folder)
            except OSError:
                if not folder.exists():  # Otherwise another process has just made the same.
                    raise
    os.utime(folder)
    return folder


def open_zip(path: Path) -> Bundle:
    def unpack(folder: Path) -> None:
        import zipfile

        try:
            with zipfile.ZipFile(path) as archive:
                archive.getinfo("bundle.json")
                archive.extractall(folder)
        except (zipfile.BadZipFile, KeyError):
            raise UserError(f"{path} is not an autograder zip that gradepack built") from None

    return Bundle(cached(fingerprint([path]), unpack))
