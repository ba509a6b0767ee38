"""A small working assignment to start from."""

from __future__ import annotations

import re
import shutil
from pathlib import Path

from autograder.model.cache import files_in
from autograder.model.errors import UserError

SCAFFOLDS = Path(__file__).with_name("scaffolds")


def new(course: Path, name: str, notebook: bool) -> list[Path]:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,60}", name):
        raise UserError(f"{name!r} cannot be a name: use letters, digits, - and _")
    for part in ("assignment", "solution"):
        if (course / part / name).exists():
            raise UserError(f"{course / part / name} already exists")
    written = []
    for part in ("assignment", "solution"):
        scaffold = SCAFFOLDS / ("notebook" if notebook else "script") / part
        for path in files_in(scaffold):
            written.append(course / part / name / path.relative_to(scaffold))
            written[-1].parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, written[-1])
    config = course / "assignment" / name / "assignment.toml"
    config.write_text(config.read_text().replace('"NAME"', f'"{name}"'))
    return written
