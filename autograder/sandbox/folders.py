"""The copies of a submission that workers run in."""

from __future__ import annotations

import contextlib
import os
import shutil
import stat
import tempfile
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from autograder.model.errors import MachineError
from autograder.sandbox.linux import UidLease
from autograder.sandbox.scratch import remove

_SCAN_BYTES = 20_000_000
LONG_AGO = 946_684_800  # Each file of a new copy has this time.
_CLOCK_STEP = 0.01  # A file's time can be this far behind the clock.
_NO_ACCESS_TIMES = (
    "the disk that holds temporary files does not record when a file is read, so the build cannot "
    "see which files a test opens. Set TMPDIR to a folder on another, such as /dev/shm"
)
FileState = tuple[int, int, int]  # A size, the time of the last write, and an inode.


class Folder:
    """One copy, with a folder for temporary files and, as root, a uid of its own."""

    def __init__(self, source: Path, own_uid: bool) -> None:
        self.source = source
        self._lease = UidLease() if own_uid else None
        self.uid = self._lease.number if self._lease else None
        self.home = Path(tempfile.mkdtemp(dir=source.parent))
        self.path, self.temp = self.home / "submission", self.home / "tmp"
        self._fill()

    def _fill(self) -> None:
        _copy(self.source, self.path)
        self.temp.mkdir(exist_ok=True)
        self.hand_over()
        for item in self._contents():  # With old times, any write shows, however soon it comes.
            os.utime(item, (LONG_AGO, LONG_AGO))
        self._fresh = self.state()
        self.file_count = len(self._fresh)
        self.size = sum(size for size, *_ in self._fresh.values())

    def _contents(self) -> Iterator[os.DirEntry[str]]:
        folders = [str(self.home)]
        while folders:
            for item in os.scandir(folders.pop()):
                yield item
                if item.is_dir(follow_symlinks=False):
                    folders.append(item.path)

    def hand_over(self) -> None:
        """Give the worker's uid everything that the runner has put here."""
        if not self.uid:
            return
        os.chown(self.home, self.uid, self.uid)
        with contextlib.suppress(OSError):  # Student code may be changing the folder right now.
            for item in self._contents():
                status = item.stat(follow_symlinks=False)
                linked = status.st_nlink > 1 and not stat.S_ISDIR(status.st_mode)
                if status.st_uid != self.uid and not linked:  # Other workers share a linked file.
                    os.chown(item, self.uid, self.uid, follow_symlinks=False)

    def repair(self) -> None:
        """Make the two folders again, empty, if student code has removed or replaced them."""
        for path in (self.path, self.temp):
            if not (path.is_dir() and os.access(path, os.R_OK | os.W_OK | os.X_OK)):
                remove(path)
                path.mkdir(exist_ok=True)
                self.hand_over()

    def state(self) -> dict[str, FileState]:
        """The state of everything here, or nothing if student code has made a part unreadable."""
        try:
            return {item.path: state_of(item) for item in self._contents()}
        except OSError:
            return {}

    def changed(self, spare_bytes: int = 0) -> bool:
        """Whether it differs from a new copy. Temporary files may take up `spare_bytes`."""
        now, inside = self.state(), f"{self.temp}/"
        temporary = [now.pop(path)[0] + 1 for path in [*now] if path.startswith(inside)]
        return now != self._fresh or sum(temporary) > spare_bytes

    def renew(self) -> None:
        """Make it a new copy again, at the same path. No worker may be running in it."""
        if (now := self.state()) != self._fresh:
            # If it cannot be read through, all of it goes. Copying is slow, so otherwise only the
            # parts that differ do.
            changed = [path for path in now if now[path] != self._fresh.get(path)]
            for path in map(Path, sorted(changed) if now else self.home.iterdir()):
                remove(path)
            self._fill()

    def watch_reading(self, names: Collection[str]) -> None:
        """From now on, reading one of these new files shows in its time of access."""
        for name in names:
            self.size += (self.path / name).stat().st_size
            os.utime(self.path / name, (0, LONG_AGO))
        if names:
            with tempfile.NamedTemporaryFile(dir=self.home) as probe:
                os.write(probe.fileno(), b".")
                os.utime(probe.name, (0, LONG_AGO))
                Path(probe.name).read_bytes()
                if not os.stat(probe.name).st_atime:
                    raise MachineError(_NO_ACCESS_TIMES)

    def files_read(self, names: Collection[str]) -> list[str]:
        """A file that has been moved or removed was used too."""
        paths = {name: self.path / name for name in names}
        return [name for name, path in paths.items() if not path.exists() or path.stat().st_atime]

    def find(self, name: str) -> Path | None:
        """A file or folder, in any letter case. A link is never followed."""
        path = self.path
        for part in Path(name).parts:
            if path.is_symlink() or not os.path.isdir(path) or not os.access(path, os.R_OK):
                return None
            matches = sorted(each for each in os.listdir(path) if each.lower() == part.lower())
            if not matches:
                return None
            path /= part if part in matches else matches[0]
        return None if path.is_symlink() else path

    def delete(self, names: Iterable[str]) -> None:
        for name in names:
            while path := self.find(name):
                remove(path) if path.is_dir() else path.unlink()

    def delete_written_since(self, moment: float) -> None:
        """Bring the folder back under its limit, so that the next worker in it is not stopped."""
        for path, (_, written, _) in self.state().items():
            if written / 1e9 > moment - _CLOCK_STEP:
                with contextlib.suppress(OSError):
                    os.unlink(path)

    def discard(self) -> None:
        remove(self.home)
        if self._lease:
            self._lease.close()


def state_of(path: str | os.DirEntry[str]) -> FileState:
    status = os.lstat(path)
    if stat.S_ISDIR(status.st_mode):  # Its size and time say nothing that its contents do not.
        return 0, 0, status.st_ino
    return status.st_size, status.st_mtime_ns, status.st_ino


def _copy(source: Path, target: Path) -> None:
    """Unlike `shutil.copytree`, this keeps an error's number, and leaves existing files alone."""
    target.mkdir(exist_ok=True)
    for item in os.scandir(source):
        if item.is_dir():
            _copy(Path(item), target / item.name)
        elif (target / item.name).exists():
            continue
        elif item.name.lower().endswith(".pdf") and item.stat().st_size > _SCAN_BYTES:
            # A scan is slow to copy and is no program's output, so all share one, read-only.
            os.chmod(item, 0o444)
            os.link(item, target / item.name)
        else:
            shutil.copyfile(item, target / item.name)
            # An upload has no modes, and no worker can set one.
            if item.name.endswith((".py", ".sh")):
                os.chmod(target / item.name, 0o755)
