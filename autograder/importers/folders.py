"""A set of files, and which of them some code refers to."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from autograder.builder import remote
from autograder.builder.course import Files
from autograder.builder.pruning import data_files
from autograder.importers import outlines
from autograder.importers.outlines import Outline
from autograder.model.text import decode

_WORD = re.compile(r"[\w./*-]+")


@dataclass(frozen=True)
class Folder:
    files: Files
    outlines: dict[str, Outline]

    @classmethod
    def parse(cls, files: Files, python: Path) -> Folder:
        code = {name: decode(data) for name, data in files.items() if name.endswith(".py")}
        return cls(files, remote.call(python, outlines.of_all, code))

    def only(self, names: Collection[str]) -> Folder:
        return Folder(
            {name: data for name, data in self.files.items() if name in names},
            {name: outline for name, outline in self.outlines.items() if name in names},
        )

    def __or__(self, other: Folder) -> Folder:
        return Folder(self.files | other.files, self.outlines | other.outlines)

    def text(self, name: str) -> str:
        return decode(self.files.get(name, b""))

    def imports(self) -> set[str]:
        return {module for outline in self.outlines.values() for module in outline["imports"]}

    def texts(self) -> set[str]:
        """The strings of its code, and the file names among their words and its shell scripts'."""
        texts = {text for outline in self.outlines.values() for text in outline["texts"]}
        scripts = [self.text(name) for name in self.files if name.endswith(".sh")]
        words = {word for text in (*texts, *scripts) for word in _WORD.findall(text)}
        return texts | {word for word in words if "." in word.strip(".")}

    def used_by(self, users: Folder, surety: int = data_files.BY_STEM) -> set[str]:
        """The files that `users` import or name, and those that these do in turn."""
        found: set[str] = set()
        while more := self.only(self.files.keys() - found)._named_by(users, surety):
            found |= more
            users = self.only(more)
        return found

    def _named_by(self, users: Folder, surety: int) -> set[str]:
        texts = users.texts()
        # A string can name a module too, as in patch("shop.cart.total") or import_module("shop").
        modules = _with_packages({*users.imports(), *(text for text in texts if "." in text)})
        return {
            name
            for name in self.files
            if not modules.isdisjoint(module_names(name))
            or (not name.endswith("__init__.py") and data_files.claim(name, texts) >= surety)
        }


def module_names(file: str) -> list[str]:
    """The names under which a file can be imported, if any of its folders may be on the path."""
    if not file.endswith(".py"):
        return []
    parts = PurePosixPath(file.removesuffix(".py").removesuffix("/__init__")).parts
    return [".".join(parts[start:]) for start in range(len(parts))]


def _with_packages(modules: Iterable[str]) -> set[str]:
    split = [module.split(".") for module in modules]
    return {".".join(parts[:end]) for parts in split for end in range(1, len(parts) + 1)}
