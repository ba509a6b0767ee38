"""A class's submissions: Gradescope's export, Canvas's or Moodle's download, or a folder."""

from __future__ import annotations

import contextlib
import hashlib
import io
import math
import os
import re
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import IO, Any

import yaml

from autograder.classroom import downloads
from autograder.grading.uploads import MAX_BYTES, Loose, Packed, Upload
from autograder.model import policy
from autograder.model.errors import UserError

METADATA = "submission_metadata.yml"


@dataclass(frozen=True)
class Student:
    name: str
    sid: str = ""
    email: str = ""


@dataclass
class Record:
    """One submission, and what the export says about it."""

    key: str  # The name of its folder or file.
    students: list[Student]
    attempt: policy.Attempt | None = None
    score: float | None = None
    results: policy.Results = field(default_factory=dict)
    canvas_id: str = ""
    moodle_id: str = ""
    notes: list[str] = field(default_factory=list)


class Export:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.archive: zipfile.ZipFile | None = None
        if not path.is_dir():
            try:
                self.archive = zipfile.ZipFile(path)
            except zipfile.BadZipFile:
                raise UserError(f"{path} is neither a folder nor a zip file") from None
        self.top = self._top()
        if not self.names:
            raise UserError(f"{path} holds no submissions")

    def _top(self) -> str:
        """The folder that holds the submissions, as a prefix of their paths."""
        if self.archive:
            paths = [name for name in self.archive.namelist() if not name.startswith("__MACOSX")]
            found = [p for p in paths if p.count("/") < 3 and p.rpartition("/")[2] == METADATA]
            if found:
                return min(found, key=len).removesuffix(METADATA)
            tops = {"".join(path.partition("/")[:2]) for path in paths}
            top = tops.pop() if len(tops) == 1 and min(tops).endswith("/") else ""
            return "" if downloads.group({top.rstrip("/")}) else top
        folders = [path for path in self.path.iterdir() if not _hidden(path.name)]
        inner = [f"{f.name}/" for f in folders if f.name.endswith("_export") or len(folders) == 1]
        return next((top for top in ("", *inner) if (self.path / top / METADATA).is_file()), "")

    @cached_property
    def _members(self) -> dict[str, list[tuple[str, zipfile.ZipInfo]]]:
        members: dict[str, list[tuple[str, zipfile.ZipInfo]]] = {}
        for member in self.archive.infolist() if self.archive else ():
            key, _, inner = member.filename.removeprefix(self.top).partition("/")
            if key and member.filename.startswith(self.top):
                members.setdefault(key, []).append((inner or key, member))
        return members

    @cached_property
    def entries(self) -> set[str]:
        """The files and folders at the top."""
        found = self._members if self.archive else os.listdir(self.path / self.top)
        return {n for n in found if not _hidden(n) and not n.startswith("submission_metadata.")}

    @cached_property
    def _downloads(self) -> dict[str, downloads.Part]:
        return downloads.group(self.entries)

    @cached_property
    def names(self) -> set[str]:
        """The key of each submission whose files are here."""
        grouped = {name for part in self._downloads.values() for name in part.entries}
        return (self.entries - grouped) | self._downloads.keys()

    @property
    def origin(self) -> str:
        """Gradescope names an export after its assignment's number."""
        found = re.search(r"assignment_\d+_export", self.top or self.path.name)
        return found[0] if found else ""

    def upload(self, key: str) -> Upload | None:
        if key not in self.names:
            return None
        part = self._downloads.get(key)
        if not self.archive:
            return Loose(self.path / self.top, part.entries) if part else self.path / self.top / key
        if not part:
            return Packed(self.archive, self._members[key])
        members = [member for name in part.entries for _, member in self._members[name]]
        return Packed(self.archive, [(m.filename.removeprefix(self.top), m) for m in members])

    def digest(self, key: str) -> str:
        """A hash that changes whenever the submission's files do."""
        upload, digest = self.upload(key), hashlib.sha256()
        if isinstance(upload, Packed):
            digest.update(
                ascii([(name, m.CRC, m.file_size) for name, m in upload.members]).encode()
            )
        elif upload:
            if isinstance(upload, Loose):
                base, starts = upload.folder, [upload.folder / name for name in upload.names]
            else:
                base, starts = upload, [upload]
            budget = MAX_BYTES
            for path in sorted(path for start in starts for path in _files(start)):
                size = path.lstat().st_size
                digest.update(ascii((str(path.relative_to(base)), size)).encode())
                if path.is_file() and not path.is_symlink() and size <= budget:
                    budget -= size
                    with contextlib.suppress(PermissionError), path.open("rb") as file:
                        while chunk := file.read(1 << 20):
                            digest.update(chunk)
        return digest.hexdigest()

    def __iter__(self) -> Iterator[Record]:
        """Read the records one at a time, since a large class's metadata would fill the memory."""
        seen = set()
        for key, raw in self._metadata():
            if key not in seen:
                seen.add(key)
                yield _record(key, raw)
        for key in sorted(self.names - seen):
            part = self._downloads.get(key)
            name = part.student if part else re.sub(r"(?i)\.(zip|py|ipynb)$", "", key)
            record = Record(key, [Student(name)])
            if part:
                record.canvas_id, record.moodle_id = part.id_in("Canvas"), part.id_in("Moodle")
                record.notes = ["late in Canvas"] * part.is_late
            yield record

    def _metadata(self) -> Iterator[tuple[str, Any]]:
        try:
            name = self.top + METADATA
            file: IO[bytes] = (
                self.archive.open(name) if self.archive else (self.path / name).open("rb")
            )
        except (KeyError, FileNotFoundError):
            return
        with file:
            try:
                yield from _Loader(_OneDocument(file)).pairs()
            except (yaml.YAMLError, ValueError) as error:
                raise UserError(f"{self.path / name}: {' '.join(str(error).split())}") from None


open_export = cache(Export)


def _files(start: Path) -> list[Path]:
    inside = [Path(top, name) for top, _, names in os.walk(start) for name in names]
    return inside if start.is_dir() else [start]


def _hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "Thumbs.db", "desktop.ini")


class _OneDocument:
    """A YAML file without its document markers, which exports have had between submissions."""

    name = METADATA

    def __init__(self, file: IO[bytes]) -> None:
        self.lines = io.TextIOWrapper(file, "utf-8-sig", "replace")

    def read(self, size: int) -> str:
        lines = self.lines.readlines(size)
        return "".join("\n" if line.rstrip() in ("---", "...") else line for line in lines)


class _Loader(yaml.composer.Composer, yaml.CSafeLoader):
    """libyaml's parser, with a composer that can be asked for one node at a time."""

    def __init__(self, stream: Any) -> None:
        yaml.CSafeLoader.__init__(self, stream)
        yaml.composer.Composer.__init__(self)

    def pairs(self) -> Iterator[tuple[str, Any]]:
        loader: Any = self
        while loader.check_event(yaml.StreamStartEvent, yaml.DocumentStartEvent):
            loader.get_event()
        if not isinstance(loader.get_event(), yaml.MappingStartEvent | yaml.StreamEndEvent):
            raise ValueError("it should map each submission's folder to a record")
        while loader.peek_event() and not loader.check_event(yaml.MappingEndEvent):
            key, record = (loader.construct_document(loader.compose_node(None, None)) for _ in "kv")
            yield str(key), record


def _whole_number(loader: Any, node: Any) -> Any:
    """An id such as 00123 is text, not an octal number."""
    return int(node.value) if re.fullmatch(r"-?(0|[1-9]\d{0,17})", node.value) else node.value


def _untagged(loader: Any, tag: str, node: Any) -> Any:
    """Read a value as if it had no Ruby tag, unless the tag says that it is text in base64."""
    if isinstance(node, yaml.ScalarNode):
        return loader.construct_yaml_binary(node) if tag == "binary" else node.value
    build = (
        loader.construct_mapping
        if isinstance(node, yaml.MappingNode)
        else loader.construct_sequence
    )
    return build(node, deep=True)


_Loader.add_constructor("tag:yaml.org,2002:int", _whole_number)
_Loader.add_multi_constructor("!", _untagged)


def _fields(record: Any) -> dict[str, Any]:
    """Keys are Ruby symbols, which arrive with a colon in front."""
    return {str(k).lstrip(":"): v for k, v in record.items()} if isinstance(record, Mapping) else {}


def _text(value: Any) -> str:
    return (
        value.decode(errors="replace")
        if isinstance(value, bytes)
        else ""
        if value is None
        else str(value)
    )


def finite(value: Any) -> float | None:
    """A score from an export as a number, or None if it is not a finite one."""
    try:
        return float(value) if math.isfinite(float(value)) else None
    except (TypeError, ValueError, OverflowError):
        return None


def _record(key: str, raw: Any) -> Record:
    fields = _fields(raw)
    people = map(_fields, fields.get("submitters") or [])
    students = [Student(*(_text(p.get(name)) for name in ("name", "sid", "email"))) for p in people]
    record = Record(
        key,
        students or [Student(key)],
        None,
        finite(fields.get("score")),
        _fields(fields.get("results")),
    )
    if fields.get("created_at"):
        earlier = [
            policy.Earlier(
                policy.moment(each["created_at"]),
                finite(each.get("score")) or 0,
                each.get("status") not in (None, "processed"),
                _fields(each.get("results")),
            )
            for each in map(_fields, fields.get("history") or [])
            if each.get("created_at")
        ]
        # The export has no due dates, but our own results on Gradescope recorded the student's.
        dues = [policy.extra(r).get("due") for r in (record.results, *(e.results for e in earlier))]
        due = next((policy.moment(due) for due in dues if due), None)
        record.attempt = policy.Attempt(policy.moment(fields["created_at"]), due, earlier)
    return record
