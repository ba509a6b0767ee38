"""Saving what a worker's folder holds, and putting that back later."""

from __future__ import annotations

import contextlib
import filecmp
import itertools
import os
import shutil
import tempfile
from pathlib import Path

from autograder.model.errors import is_shortage
from autograder.sandbox.folders import LONG_AGO, Folder
from autograder.sandbox.scratch import remove

# For each path, this has the file with its contents, or None for a folder. Parents come first.
Version = dict[str, Path | None]
State = tuple[int, int, int]


class Versions:
    """Only a file that has changed is copied, in either direction."""

    def __init__(self, folder: Folder, max_bytes: int) -> None:
        """The folder must be fresh."""
        self._folder = folder
        self._bytes_left = self._max_bytes = max_bytes
        self._store = Path(tempfile.mkdtemp(dir=folder.home.parent))
        self._numbers = itertools.count(1)
        # This has each file's state when it was last seen, and the saved file that it then
        # equalled.
        self._known: dict[str, tuple[State, Path]] = {
            path: (state, folder.source / os.path.relpath(path, folder.path))
            for path, state in self._states().items()
            if os.path.isfile(path)
        }
        self._set_aside: dict[str, Path] = {}  # These files are not part of the present version.
        self._fresh = self._save()

    def start_again(self) -> None:
        """Make the folder fresh, and drop every version that has been saved."""
        self.restore(self._fresh)
        for saved in self._store.iterdir():
            saved.unlink()
        self._set_aside.clear()
        self._bytes_left = self._max_bytes

    def save(self) -> Version | None:
        """None if there is no room left, or if student code has made the folder unreadable."""
        try:
            return self._save()
        except (OSError, OverflowError) as error:
            if is_shortage(error):
                raise
            return None

    def restore(self, version: Version) -> None:
        states = self._states()
        if not states:  # Something in it is closed to us.
            for top in (self._folder.path, self._folder.temp):
                remove(top)
        for path in reversed(states):
            if path not in version or os.path.isdir(path) != (version[path] is None):
                self._take_away(path, states[path])
        missing = [path for path, saved in version.items() if not self._holds(path, saved, states)]
        for path in missing:
            self._put_back(path, version[path])
        if missing:
            self._folder.hand_over()

    def _states(self) -> dict[str, State]:
        tops = (f"{self._folder.path}/", f"{self._folder.temp}/")
        found = self._folder.state()
        return {path: found[path] for path in sorted(found) if f"{path}/".startswith(tops)}

    def _holds(self, path: str, saved: Path | None, states: dict[str, State]) -> bool:
        if saved is None:
            return os.path.isdir(path)
        was_that = path in self._known and self._known[path][1] == saved
        return was_that and self._is_as_last_seen(path, states.get(path))

    def _is_as_last_seen(self, path: str, state: State | None) -> bool:
        if path not in self._known or self._known[path][0] != state:
            return False
        # Only the first write to a file that is mapped into memory changes the file's time.
        filecmp.clear_cache()
        saved = self._known[path][1]
        return saved.parent != self._store or filecmp.cmp(path, saved, shallow=False)

    def _save(self) -> Version:
        if not (states := self._states()):
            raise PermissionError
        version: Version = {}
        for path, state in states.items():
            if not os.path.isdir(path) and not self._is_as_last_seen(path, state):
                self._bytes_left -= state[0]
                if self._bytes_left < 0:
                    raise OverflowError
                copy = self._store / str(next(self._numbers))
                self._note(path, shutil.copyfile(path, copy))
            version[path] = None if os.path.isdir(path) else self._known[path][1]
        return version

    def _take_away(self, path: str, state: State) -> None:
        """A later version's process may have a saved file open, as SQLite has its database."""
        if os.path.isdir(path):
            return remove(Path(path))
        with contextlib.suppress(OSError):
            if path in self._known and state[2] == self._known[path][0][2]:
                if state[0] > (size := self._known[path][0][0]):
                    os.truncate(path, size)  # What is set aside must not outgrow what is saved.
                aside = self._set_aside.get(path) or self._store / str(next(self._numbers))
                self._set_aside[path] = Path(path).replace(aside)
        Path(path).unlink(missing_ok=True)

    def _put_back(self, path: str, saved: Path | None) -> None:
        if saved is None:
            return os.makedirs(path, exist_ok=True)
        if path in self._set_aside and not os.path.exists(path):
            self._set_aside.pop(path).replace(path)
        # Writing into the same file keeps it for whoever has it open, if it is ours alone.
        if os.path.exists(path) and (os.stat(path).st_nlink > 1 or not os.access(path, os.W_OK)):
            os.unlink(path)
        shutil.copyfile(saved, path)
        self._note(path, saved)

    def _note(self, path: str, saved: Path) -> None:
        """With an old time of its own, the file shows any write, however soon that comes."""
        os.utime(path, (LONG_AGO + next(self._numbers),) * 2)
        status = os.stat(path)
        self._known[path] = ((status.st_size, status.st_mtime_ns, status.st_ino), saved)
