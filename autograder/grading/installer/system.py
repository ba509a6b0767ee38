"""Refusing to grade without an assignment's system packages, since correct work would fail."""

from __future__ import annotations

import os
from collections.abc import Sequence

from autograder.model.errors import UserError

_DPKG_RECORDS = "/var/lib/dpkg/info"


def check(packages: Sequence[str], assignment: str) -> None:
    for package in packages:
        name = package.partition("=")[0]
        if not (_is_program(name) or _dpkg_has(name)):
            raise UserError(
                f"{assignment} requires the system package {name}, but it is not installed"
            )


def _is_program(name: str) -> bool:
    return any(os.access(os.path.join(folder, name), os.X_OK) for folder in os.get_exec_path())


def _dpkg_has(name: str) -> bool:
    """dpkg keeps a file of checksums for as long as a package is installed.

    Looking for that file saves starting a process before every grading.
    """
    if not os.path.isdir(_DPKG_RECORDS):
        return False
    return os.path.exists(f"{_DPKG_RECORDS}/{name}.md5sums") or any(
        record.startswith(f"{name}:") and record.endswith(".md5sums")
        for record in os.listdir(_DPKG_RECORDS)
    )
