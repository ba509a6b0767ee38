"""A small working assignment to start from."""

from __future__ import annotations

import os
import re
import shutil
from pathlib import Path

from autograder.model.errors import UserError
from autograder.model.storage import files_in

SCAFFOLDS = Path(__file__).with_name("scaffolds")
PARTS = ("assignment", "solution")


def check_free(course: Path, name: str) -> None:
    """Raise UserError unless a new assignment can have this name."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,60}", name):
        raise UserError(f"{name!r} cannot be a name: use letters, digits, - and _")
    for part in PARTS:
        if os.path.lexists(course / part / name):
            raise UserError(f"{course / part / name} already exists")


def new(course: Path, name: str, kind: str) -> list[Path]:
    """`kind` is one of the folders in `scaffolds/`."""
    check_free(course, name)
    written = []
    for part in PARTS:
        scaffold = SCAFFOLDS / kind / part
        for path in files_in(scaffold):
            written.append(course / part / name / path.relative_to(scaffold))
            written[-1].parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, written[-1])
    config = course / "assignment" / name / "assignment.toml"
    config.write_text(config.read_text().replace('"NAME"', f'"{name}"'))
    return written
