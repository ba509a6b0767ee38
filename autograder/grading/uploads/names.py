"""The paths of an upload's files."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import IO

Name = tuple[str, ...]
Files = dict[Name, Callable[[], IO[bytes]]]  # This has a function that opens each file.
CODE = (".py", ".ipynb")
# A browser that saves a notebook may add a suffix of its own, and the number of the copy.
_NOTEBOOK = re.compile(r"\.ipynb( ?\(\d+\))?(\.json|\.txt)*$", re.IGNORECASE)


def lower(name: Sequence[str]) -> Name:
    return tuple(part.lower() for part in name)


def ends_with(name: Name, path: str) -> bool:
    """Whether a file is at this path below some folder, in any letter case."""
    parts = lower(path.split("/"))
    return lower(name[-len(parts) :]) == parts


def is_notebook(name: Name) -> bool:
    return bool(_NOTEBOOK.search(name[-1]))
