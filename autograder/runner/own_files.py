"""Letting a test open the assignment's own files by relative paths, as it can under pytest.

A test works in its worker's folder, which has no expected output and no other private file. The
build sees which of those the tests look for there. From then on, each such path leads to the
assignment's file, whatever student code has put in its place.
"""

from __future__ import annotations

import builtins
import functools
import io
import os
import pathlib
import sys
from typing import Any

from autograder.proxy.context import Context
from autograder.proxy.exceptions import NeedsWorker
from autograder.runner.file_rights import FileRights
from autograder.worker.adapters.filesystem import update_pathlib

OWN_FILE = "own file"  # The kind of exhibit that tells the build of one.


class OwnFiles:
    def __init__(self, context: Context, rights: FileRights) -> None:
        self._context, self._bundle, self._rights = context, context.session.bundle, rights
        self._was_absent: dict[str, bool] = {}
        if self._bundle.is_recording or self._bundle.own_files:
            # A partial adds no frame, so the audit hooks still see whose call it is.
            replacement: Any = functools.partial(io.open, opener=self._open)
            builtins.open = io.open = replacement
            update_pathlib(pathlib)
            context.session.surroundings.accept_builtins()

    def _open(self, path: str | bytes, flags: int) -> int:
        reads = path and not flags & (os.O_WRONLY | os.O_RDWR)
        if reads and self._rights.is_for_a_test(sys._getframe(1)):
            name = os.path.relpath(os.fsdecode(path), self._context.workspace.folder.path)
            if self._is_own(name, path):
                path = str(self._bundle.assignment / name)
                self._rights.require("open", (path, None, flags))
        return os.open(path, flags, 0o666)

    def _is_own(self, name: str, path: str | bytes) -> bool:
        if not self._bundle.is_recording:
            return name in self._bundle.own_files
        own, supplied = self._bundle.assignment / name, self._bundle.supplied / name
        if name.startswith(os.pardir) or not os.path.isfile(own) or os.path.exists(supplied):
            return False
        is_absent = not os.path.exists(path)
        if self._was_absent.setdefault(name, is_absent) != is_absent:
            raise NeedsWorker(f"The tests read both the assignment's {name} and a new one.")
        if is_absent:
            self._context.session.reporter.exhibit(OWN_FILE, name, "")
        return is_absent
