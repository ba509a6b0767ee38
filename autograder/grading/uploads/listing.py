"""The files of an upload, found in its folders and zips without unpacking any."""

from __future__ import annotations

import os
import shutil
import stat
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

from autograder.grading.uploads.arranging import possible_tops
from autograder.grading.uploads.downloads import restore
from autograder.grading.uploads.names import Files, Name
from autograder.model.errors import Fault

MAX_BYTES = 500_000_000
MAX_FILES = 50_000
MAX_DEPTH = 40
MAX_NESTED_ZIPS = 3
_JUNK = {"__macosx", ".ds_store", "__pycache__", ".git", ".ipynb_checkpoints", "site-packages"}
_ENVIRONMENT_MARKS = {"pyvenv.cfg", "conda-meta"}
_ENVIRONMENT = {
    "bin",
    "lib",
    "lib64",
    "include",
    "scripts",
    "share",
    "library",
    *_ENVIRONMENT_MARKS,
}


@dataclass(frozen=True)
class Packed:
    """An upload that is part of a larger zip: its members, under their paths in the upload."""

    archive: zipfile.ZipFile
    members: list[tuple[str, zipfile.ZipInfo]]


@dataclass(frozen=True)
class Loose:
    """An upload that is part of a larger folder: the files and folders in it with these names."""

    folder: Path
    names: Sequence[str]


Upload = Path | Packed | Loose


class Listing:
    """The files of an upload, counted against the limits before any is unpacked."""

    def __init__(self, stack: ExitStack, scratch: Path) -> None:
        self.stack, self.scratch = stack, scratch
        self.files: Files = {}
        self.notes: set[str] = set()
        self.size = self.count = 0

    def read(self, upload: Upload, required: Sequence[str]) -> None:
        if isinstance(upload, Packed):
            self.add_packed(upload, ())
        elif isinstance(upload, Loose):
            self.add_folder(upload.folder, only=upload.names)
        elif upload.is_dir():
            self.add_folder(upload)
        elif upload.suffix.lower() == ".zip" and upload.name not in required:
            self.add_zip(self.stack.enter_context(upload.open("rb")), ())
        else:
            self.add((upload.name,), upload.stat().st_size, partial(_open, upload))
        self.files = restore(self.files, required, self.notes)
        for _ in range(MAX_NESTED_ZIPS):
            if possible_tops(self.files, required):
                break
            for name in [name for name in self.files if name[-1].lower().endswith(".zip")]:
                self.notes.add(f"{'/'.join(name)} was still packed, so it was unpacked.")
                copy = self.stack.enter_context(tempfile.TemporaryFile(dir=self.scratch))  # noqa: SIM115
                with self.files.pop(name)() as source:
                    shutil.copyfileobj(source, copy, 1 << 20)
                self.size -= copy.tell()
                self.add_zip(copy, name)
        if not self.files:
            raise Fault("Your submission is empty: it has no files.")

    def add(self, name: Name, size: int, opener: Callable[[], IO[bytes]]) -> None:
        self.files[name] = opener
        self.size, self.count = self.size + size, self.count + 1
        if self.size > MAX_BYTES:
            raise Fault(f"Your submission is over the limit of {MAX_BYTES // 10**6} MB unpacked.")
        if self.count > MAX_FILES:
            raise _too_many()
        if len(name) > MAX_DEPTH:
            raise Fault(f"Your submission has folders nested more than {MAX_DEPTH} deep.")

    def add_folder(self, top: Path, prefix: Name = (), only: Sequence[str] = ()) -> None:
        entries = sorted(os.scandir(top), key=lambda entry: entry.name)
        entries = [entry for entry in entries if not only or entry.name in only]
        environment = any(entry.name in _ENVIRONMENT_MARKS for entry in entries)
        for entry in entries:
            if _junk(entry.name) or (environment and entry.name.lower() in _ENVIRONMENT):
                self.notes.add(_IGNORED)
            elif entry.is_dir(follow_symlinks=False) and len(prefix) <= MAX_DEPTH:
                self.add_folder(Path(entry), (*prefix, entry.name))
            elif entry.is_file(follow_symlinks=False) and (name := self.split(entry.name)):
                self.add((*prefix, *name), entry.stat().st_size, partial(_open, Path(entry)))
            else:
                self.notes.add(_UNSAFE)

    def add_zip(self, file: IO[bytes], prefix: Name) -> None:
        file.seek(0)
        # zipfile holds its whole directory in memory, so count the entries first.
        chunks: Iterator[bytes] = iter(partial(file.read, 1 << 20), b"")
        if sum(chunk.count(b"PK\1\2") for chunk in chunks) > 4 * MAX_FILES:
            raise _too_many()
        archive = zipfile.ZipFile(file)
        self.add_packed(Packed(archive, [(m.filename, m) for m in archive.infolist()]), prefix)

    def add_packed(self, packed: Packed, prefix: Name) -> None:
        archive, members = packed.archive, [(self.split(path), m) for path, m in packed.members]
        environments = {
            name[:depth]
            for name, _ in members
            if not _ENVIRONMENT_MARKS.isdisjoint(name)
            for depth, part in enumerate(name)
            if part in _ENVIRONMENT_MARKS
        }
        for name, member in members:
            if not name or member.filename.endswith(("/", "\\")):
                continue
            inside = (name[len(e) :][:1] for e in environments if name[: len(e)] == e)
            if any(part and part[0].lower() in _ENVIRONMENT for part in inside) or any(
                map(_junk, name)
            ):
                self.notes.add(_IGNORED)
            elif stat.S_ISLNK(member.external_attr >> 16):
                self.notes.add(_UNSAFE)
            elif member.flag_bits & 1:
                raise Fault("Your zip file is encrypted. Make it again without a password.")
            elif member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                # Python unpacks other compressions with no bound on the memory that it uses.
                raise Fault(
                    "Your zip file uses an unusual compression. Make it again with Deflate."
                )
            else:
                self.add((*prefix, *name), member.file_size, partial(archive.open, member))

    def split(self, path: str) -> Name:
        if "\\" in path:
            self.notes.add("Backslashes in file names were read as folder separators.")
        name = tuple(part for part in path.replace("\\", "/").split("/") if part not in ("", "."))
        if name and (".." in name or path[0] in "/\\" or name[0].endswith(":")):
            self.notes.add(_UNSAFE)
            return ()
        return name


_IGNORED = "Caches, virtual environments and the system's hidden files were ignored."
_UNSAFE = "Links, and paths that lead out of the submission, were ignored."


def _open(path: Path) -> IO[bytes]:
    return path.open("rb")


def _junk(part: str) -> bool:
    return part.lower() in _JUNK or part.startswith("._")


def _too_many() -> Fault:
    return Fault(f"Your submission is over the limit of {MAX_FILES:,} files.")
