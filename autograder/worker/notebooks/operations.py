"""What the runner can ask of a notebook's worker. This is preloaded where there is a notebook."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

from autograder.worker.notebooks import checks, copies, paths, reading, shell


def offered(serve: Callable[[], NoReturn]) -> dict[str, Callable[..., Any]]:
    """`serve` answers requests, as a new worker would."""
    return {
        "read_notebook": reading.read,
        "read_picture": reading.picture,
        "know_data": paths.know,
        "run_cell": shell.run_cell,
        "reseed": shell.reseed,
        "run_check": checks.run,
        "keep": lambda position: copies.keep(position, serve),
        "forget_kept": copies.forget,
        "lend": lambda position: copies.lend(position, serve),
    }
