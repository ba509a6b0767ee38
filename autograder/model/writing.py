"""Writing a file that another program may be reading."""

from __future__ import annotations

import json
import os
from pathlib import Path


def write_json(path: Path, data: object) -> None:
    write_text(path, json.dumps(data, allow_nan=False) + "\n")


def write_text(path: Path, text: str) -> None:
    """Replace the file in one step, so that it is whole at every moment."""
    special = path.is_symlink() or (path.exists() and not path.is_file())  # Such as /dev/stdout.
    draft = path if special else path.with_name(f".{path.name}.{os.getpid()}")
    draft.write_text(text, "utf-8", "replace", newline="")
    if not special:
        draft.replace(path)
