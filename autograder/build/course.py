"""A course folder: `assignment/<name>/` and `solution/<name>/` for each assignment."""

from __future__ import annotations

import hashlib
import os
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from autograder.model.bundle import PACKAGE, files_in, fingerprint
from autograder.model.errors import UserError

LOCK = "requirements.lock"


def names(course: Path) -> list[str]:
    return sorted(path.parent.name for path in course.glob("assignment/*/assignment.toml"))


def script(name: str) -> Path:
    """`setup.sh` or `run_autograder`: inside an installed package, or at the top of a checkout."""
    return PACKAGE / name if (PACKAGE / name).exists() else PACKAGE.parent / name


@dataclass(frozen=True)
class Source:
    """One assignment as the instructor keeps it."""

    course: Path
    name: str
    data: Path | None = None  # Files here replace those of the same name in its `data/`.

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

    @cached_property
    def replacements(self) -> dict[Path, Path]:
        own = self.assignment / "data"
        pairs = {path: self.data / path.relative_to(own) for path in files_in(own) if self.data}
        return {old: new for old, new in pairs.items() if new.is_file()}

    def key(self) -> str:
        """Changes with anything that could change the build."""
        files = [*files_in(self.assignment), *files_in(self.solution)]
        layout = [str(path.relative_to(self.course)) for path in files]
        files = [self.replacements.get(path, path) for path in files]
        files += [script("setup.sh"), script("run_autograder"), *files_in(PACKAGE)]
        libraries = [sorted(os.listdir(site)) for site in sys.path if os.path.isdir(site)]
        libraries = [[name for name in site if name.endswith("-info")] for site in libraries]
        state = (fingerprint(files), layout, libraries, sys.version)
        return hashlib.sha256(ascii(state).encode()).hexdigest()
