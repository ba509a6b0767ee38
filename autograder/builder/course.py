"""A course folder: `assignment/<name>/` and `solution/<name>/` for each assignment."""

from __future__ import annotations

import json
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from autograder.grading import store
from autograder.model.bundle import PACKAGE, SCRIPTS, script
from autograder.model.errors import UserError
from autograder.model.storage import files_in, fingerprint, key
from autograder.model.text import decode

LOCK = "requirements.lock"
EXAMPLES = "examples"
Files = dict[str, bytes]  # Each file's contents, by its path inside a folder.
_PROSE = (".md", ".markdown", ".txt", ".rst", ".tex", ".html", ".pdf")


def under(folder: str, files: Files) -> Files:
    """The same files, named as they would be inside a folder."""
    return {f"{folder}/{name}": data for name, data in files.items()}


def read(folder: Path) -> Files:
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files_in(folder)}


def cells(name: str, data: bytes) -> list[tuple[str, str, dict[str, Any]]]:
    """The type, the text and the metadata of each cell. Any other file is one cell."""
    if not (data and name.endswith(".ipynb")):
        return [("markdown" if name.lower().endswith(_PROSE) else "code", decode(data), {})]
    try:
        raw = json.loads(decode(data))["cells"]
        return [(c["cell_type"], "".join(c["source"]), c.get("metadata", {})) for c in raw]
    except (ValueError, LookupError, TypeError, AttributeError):
        raise UserError(f"{name}: not a valid notebook. Save it again with Jupyter") from None


def code_in(name: str, data: bytes) -> list[str]:
    """A script's text, or a notebook's code cells."""
    try:
        parts = cells(name, data) if name.endswith((".py", ".ipynb")) else []
    except UserError:  # The solution's notebook has been checked. Any other is only data.
        return []
    return [text for kind, text, _ in parts if kind == "code"]


def names(course: Path) -> list[str]:
    return sorted(path.parent.name for path in course.glob("assignment/*/assignment.toml"))


@dataclass(frozen=True)
class Source:
    """One assignment as the instructor keeps it."""

    course: Path
    name: str
    data: Path | None = None  # Files here replace those of the same name in its `data/`.
    moves_slow_tests: bool = False  # For an import: a test of very many calls needs a worker.

    def __post_init__(self) -> None:
        if self.name not in (known := names(self.course)):
            there = f"there is {', '.join(known)}" if known else "make one with `new`"
            raise UserError(f"{self.course / 'assignment'} has no assignment {self.name}; {there}")
        if not self.solution.is_dir():
            raise UserError(f"{self.solution} is missing; it holds the reference solution")

    @property
    def assignment(self) -> Path:
        return self.course / "assignment" / self.name

    @property
    def solution(self) -> Path:
        return self.course / "solution" / self.name

    @property
    def config_file(self) -> Path:
        return self.assignment / "assignment.toml"

    @property
    def lock_file(self) -> Path:
        return self.assignment / LOCK

    @cached_property
    def replacements(self) -> dict[Path, Path]:
        """The assignment's data files that `data` has a replacement for, with that replacement."""
        own = self.assignment / "data"
        pairs = {path: self.data / path.relative_to(own) for path in files_in(own) if self.data}
        return {old: new for old, new in pairs.items() if new.is_file()}

    def inputs_key(self) -> str:
        """Changes with anything that could change what a build ships, except the lock file."""
        left_out = {self.lock_file, *files_in(self.solution / EXAMPLES)}
        left_out.discard(self.solution / EXAMPLES / "bugs.toml")  # The zip holds these examples.
        own = sorted({*files_in(self.assignment), *files_in(self.solution)} - left_out)
        files = [*map(self.replacements.get, own, own), *map(script, SCRIPTS), *files_in(PACKAGE)]
        # Each of gradepack's own libraries has a folder that is named for its version.
        libraries = sorted(path.name for top in sys.path for path in Path(top).glob("*-info"))
        layout = [path.relative_to(self.course) for path in own]
        return key(fingerprint(files), layout, sys.version, libraries, store.python_names())

    def key(self, inputs_key: str) -> str:
        """The whole key. It is taken in two steps because a build can write the lock file."""
        return key(inputs_key, self.lock_file.exists() and self.lock_file.read_bytes())
