"""The files through which the adapters in a worker's processes work together."""

from __future__ import annotations

import contextlib
import itertools
import os

HOME_VARIABLE = "GRADEPACK_WORKER_HOME"
FOLDER = "adapters"  # It is inside the worker's home, beside the submission.
home = ""  # The folder that holds everything that the worker may write.


def path(name: str) -> str:
    with contextlib.suppress(FileExistsError):
        os.mkdir(f"{home}/{FOLDER}")
    return f"{home}/{FOLDER}/{name.replace('/', '_')}"


def create(name: str) -> None:
    """Raises FileExistsError if another process has the name."""
    os.close(os.open(path(name), os.O_CREAT | os.O_EXCL, 0o600))


def claim_name(prefix: str) -> str:
    """The first of "prefix-0", "prefix-1" and so on that no process has."""
    numbers = itertools.count()
    while True:
        with contextlib.suppress(FileExistsError):
            create(name := f"{prefix}-{next(numbers)}")
            return name
