"""Fresh copies of a submission for workers to run in."""

from __future__ import annotations

import os
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from autograder.sandbox import remove
from autograder.sandbox.layers import Layers, Uid

_LONG_AGO = 946_684_800
SCAN_BYTES = 20_000_000


def _copy(source: str, target: str) -> None:
    """A scanned PDF is slow to copy and no program's output, so all share one, read-only."""
    if source.lower().endswith(".pdf") and os.path.getsize(source) > SCAN_BYTES:
        os.chmod(source, 0o444)
        os.link(source, target)
    else:
        shutil.copyfile(source, target)


class Folder:
    """One copy, with a folder for temporary files and, as root, a uid of its own."""

    def __init__(self, source: Path, scratch: Path, layers: Layers) -> None:
        self.uid = Uid(layers.uid)
        self.home = Path(tempfile.mkdtemp(dir=scratch))
        self.path, self.temp = self.home / "submission", self.home / "tmp"
        shutil.copytree(source, self.path, copy_function=_copy)
        self.temp.mkdir()
        self.hand_over()
        for entry in self._entries():  # With old times, any write shows, however soon it comes.
            os.utime(entry, (_LONG_AGO, _LONG_AGO))
        self.fresh = self.state()
        self.bytes = sum(size for size, *_ in self.fresh.values())

    def _entries(self) -> Iterator[os.DirEntry[str]]:
        folders = [str(self.home)]
        while folders:
            for entry in os.scandir(folders.pop()):
                yield entry
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)

    def hand_over(self) -> None:
        """Give the worker's uid everything that the grader has put here."""
        if uid := self.uid.number:
            os.chown(self.home, uid, uid)
            for entry in self._entries():
                status = entry.stat(follow_symlinks=False)
                linked = status.st_nlink > 1 and not stat.S_ISDIR(status.st_mode)
                if status.st_uid != uid and not linked:  # Other workers have a linked file too.
                    os.chown(entry, uid, uid, follow_symlinks=False)

    def state(self) -> dict[str, tuple[int, int, int]]:
        try:
            found = [(entry.path, entry.stat(follow_symlinks=False)) for entry in self._entries()]
        except OSError:
            return {}
        # A folder's own time and size say nothing that its entries do not.
        return {
            path: (0, 0, s.st_ino)
            if stat.S_ISDIR(s.st_mode)
            else (s.st_size, s.st_mtime_ns, s.st_ino)
            for path, s in found
        }

    def changed(self) -> bool:
        return self.state() != self.fresh

    def find(self, name: str) -> Path | None:
        """A file or folder, in any letter case. A link is never followed."""
        path = self.path
        for part in Path(name).parts:
            if path.is_symlink() or not os.path.isdir(path) or not os.access(path, os.R_OK):
                return None
            matches = [entry for entry in os.listdir(path) if entry.lower() == part.lower()]
            if not matches:
                return None
            path /= part if part in matches else matches[0]
        return None if path.is_symlink() else path

    def delete(self, names: Iterable[str]) -> None:
        for name in names:
            while path := self.find(name):
                remove(path) if path.is_dir() else path.unlink()

    def discard(self) -> None:
        remove(self.home)
        self.uid.__exit__()
