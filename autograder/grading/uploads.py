"""From whatever a student uploaded to one clean folder."""

from __future__ import annotations

import errno
import hashlib
import os
import shutil
import stat
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

from autograder.model.errors import Fault
from autograder.model.submission import Submission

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
_CODE = (".py", ".ipynb")
# The errors that an upload's own names and offsets can cause.
_BAD_NAMES = {
    errno.ENAMETOOLONG,
    errno.ENOTDIR,
    errno.EISDIR,
    errno.EEXIST,
    errno.EILSEQ,
    errno.EINVAL,
}

Name = tuple[str, ...]
Files = dict[Name, Callable[[], IO[bytes]]]  # This has a function that opens each file.


@dataclass(frozen=True)
class Packed:
    """An upload that is part of a larger zip: its members, under their paths in the upload."""

    archive: zipfile.ZipFile
    members: list[tuple[str, zipfile.ZipInfo]]


def unpack(
    upload: Path | Packed, required: Sequence[str], supplied: Path, folder: Path
) -> Submission:
    """Copy the student's work to `folder`, then the supplied files over it.

    Raises Fault when nothing can be graded.
    """
    submission = Submission(folder)
    with ExitStack() as stack:
        listing = _Listing(stack, folder.parent)
        try:
            listing.read(upload, required)
            files = _arrange(listing.files, required, submission)
            given = [
                path.relative_to(supplied).parts for path in supplied.rglob("*") if path.is_file()
            ]
            folder.mkdir(mode=0o700)
            for name, opener in files.items():
                # A supplied file or folder replaces the student's file or folder of that name.
                if not any(name[: len(g)] == g or g[: len(name)] == name for g in given):
                    target = folder.joinpath(*name)
                    target.parent.mkdir(parents=True, exist_ok=True)
                    with opener() as source, target.open("wb") as copy:
                        shutil.copyfileobj(source, copy, 1 << 20)
        except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError) as error:
            raise Fault(
                f"Your zip file is damaged or is not a zip ({error}). Make it again."
            ) from None
        except OSError as error:
            if error.errno not in _BAD_NAMES:  # A full disk, say, is not the student's fault.
                raise
            file = os.path.basename(error.filename or "a file")[:80]
            raise Fault(f"Your upload could not be unpacked: {file}: {error.strerror}.") from None
    for name in given:
        folder.joinpath(*name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(supplied.joinpath(*name), folder.joinpath(*name))
    submission.notes += sorted(listing.notes)
    code = [name for name in required if name.endswith(_CODE) and name not in submission.missing]
    digest = hashlib.sha256()
    for path in code:
        with (folder / path).open("rb") as copy:
            digest.update(copy.read(1 << 24).replace(b"\r\n", b"\n") + b"\0")
    submission.digest = digest.hexdigest() if code else ""
    return submission


class _Listing:
    """The files of an upload, counted against the limits before any is unpacked."""

    def __init__(self, stack: ExitStack, scratch: Path) -> None:
        self.stack, self.scratch = stack, scratch
        self.files: Files = {}
        self.notes: set[str] = set()
        self.size = self.count = 0

    def read(self, upload: Path | Packed, required: Sequence[str]) -> None:
        if isinstance(upload, Packed):
            self.add_packed(upload, ())
        elif upload.is_dir():
            self.add_folder(upload)
        elif upload.suffix.lower() == ".zip" and upload.name not in required:
            self.add_zip(self.stack.enter_context(upload.open("rb")), ())
        else:
            self.add((upload.name,), upload.stat().st_size, partial(_open, upload))
        for _ in range(MAX_NESTED_ZIPS):
            if _possible_tops(self.files, required):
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

    def add_folder(self, top: Path, prefix: Name = ()) -> None:
        entries = sorted(os.scandir(top), key=lambda entry: entry.name)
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


def _lower(name: Sequence[str]) -> Name:
    return tuple(part.lower() for part in name)


def _possible_tops(files: Files, required: Sequence[str]) -> dict[Name, int]:
    """Each folder that could be the top of the homework, and how many of its files it has."""
    tops: dict[Name, int] = {}
    for wanted in [name for name in required if name.endswith(_CODE)] or required:
        parts = _lower(wanted.split("/"))
        found = [name[: -len(parts)] for name in files if _lower(name[-len(parts) :]) == parts]
        if not found and wanted.endswith(".ipynb"):
            found = [name[:-1] for name in files if name[-1].lower().endswith(".ipynb")]
        for top in set(found):
            tops[top] = tops.get(top, 0) + 1
    return tops


def _top(files: Files, required: Sequence[str]) -> Name:
    tops = _possible_tops(files, required)
    if not tops:
        return Path(os.path.commonpath([Path(*name).parent for name in files] or [Path()])).parts
    outermost = min(tops, key=len)
    if all(top[: len(outermost)] == outermost for top in tops):
        return outermost
    best = sorted(top for top in tops if tops[top] == max(tops.values()))
    if len(best) > 1:
        names = " and ".join(f"{'/'.join(top)}/" for top in best[:5])
        raise Fault(f"Your submission has copies of the homework in {names}. Submit only one.")
    return best[0]


def _arrange(files: Files, required: Sequence[str], submission: Submission) -> Files:
    """Give each file its final path, repairing what can be repaired without guessing."""
    top = _top(files, required)
    placed = {name[len(top) :]: files[name] for name in files if name[: len(top)] == top}
    if top:
        submission.notes.append(f"Your work was found in {'/'.join(top)}/ and graded from there.")
    by_lower = {_lower(name): name for name in files}
    for wanted in required:
        name = tuple(wanted.split("/"))
        if name in placed:
            continue
        # Look for the name in any letter case, here or in a folder that wraps this one.
        keys = [_lower((*top[:depth], *name)) for depth in range(len(top), -1, -1)]
        found = [by_lower[key] for key in keys if key in by_lower][:1]
        if not found and wanted.endswith(".ipynb"):
            found = [n for n in files if n[:-1] == top and n[-1].lower().endswith(".ipynb")]
        if len(found) == 1:
            placed[name] = files[found[0]]
            submission.notes.append(f"{'/'.join(found[0])} was graded as {wanted}.")
        else:
            others = [n for n in files if "/".join(n[len(top) :]) not in required]
            submission.missing[wanted] = _missing(wanted, found, others, required)
    return placed


def _missing(wanted: str, rivals: list[Name], others: list[Name], required: Sequence[str]) -> str:
    import difflib

    text = f"{wanted} is missing from your submission."
    if rivals:
        return f"{text} It has {' and '.join(n[-1] for n in rivals[:5])}; keep only one."
    base = wanted.rpartition("/")[2].lower()
    names = {name[-1].lower(): "/".join(name) for name in others[:2000]}
    # A file whose name is close to another required file's was meant to be that one.
    bases = [name.rpartition("/")[2].lower() for name in required]
    names = {n: names[n] for n in names if difflib.get_close_matches(n, bases, 1) in ([], [base])}
    same_kind = [name for name in names if Path(name).suffix == Path(base).suffix]
    near = difflib.get_close_matches(base, names, 1) or difflib.get_close_matches(
        base, same_kind, 1, 0
    )
    return (
        f"{text} The nearest file is {names[near[0]]}; check its name and folder." if near else text
    )
