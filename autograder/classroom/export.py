"""A class's submissions: Gradescope's export, Canvas's or Moodle's download, or a folder."""

from __future__ import annotations

import contextlib
import hashlib
import io
import math
import os
import re
import zipfile
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import IO, Any

import yaml

from autograder.classroom.roster import Student
from autograder.grading.unpacking import MAX_BYTES, Label, Loose, PackedUpload, Upload, label
from autograder.model import policy
from autograder.model.errors import UserError

METADATA = "submission_metadata.yml"
_CLUTTER = ("__MACOSX", "Thumbs.db", "desktop.ini")
BLIND = "Participant"  # Moodle calls everyone this when marking is anonymous.


@dataclass
class ExportRecord:
    """One submission, and what the export says about it."""

    key: str  # The name of its folder or file.
    students: list[Student]
    attempt: policy.Attempt | None = None
    score: float | None = None
    results: policy.Results = field(default_factory=dict)
    canvas_id: str = ""
    moodle_id: str = ""
    is_late_in_canvas: bool = False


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
        self._members: dict[str, list[tuple[str, zipfile.ZipInfo]]] = {}  # By the entry at the top.
        for member in self.archive.infolist() if self.archive else ():
            key, _, inner = member.filename.removeprefix(self.top).partition("/")
            if key and member.filename.startswith(self.top):
                self._members.setdefault(key, []).append((inner or key, member))
        found = self._members if self.archive else os.listdir(path / self.top)
        self.entries = {name for name in found if not _hidden(name)}
        self._downloads = _by_student(self.entries)
        grouped = {name for part in self._downloads.values() for name in part}
        self._keys = (self.entries - grouped) | self._downloads.keys()  # Those with files here.
        if not self._keys:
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
            return "" if _by_student({top.rstrip("/")}) else top
        folders = [path for path in self.path.iterdir() if not _hidden(path.name)]
        inner = [f"{f.name}/" for f in folders if f.name.endswith("_export") or len(folders) == 1]
        return next((top for top in ("", *inner) if (self.path / top / METADATA).is_file()), "")

    @property
    def origin(self) -> str:
        """Gradescope names an export after its assignment's number."""
        found = re.search(r"assignment_\d+_export", self.top or self.path.name)
        return found[0] if found else ""

    def upload(self, key: str) -> Upload | None:
        if key not in self._keys:
            return None
        part = self._downloads.get(key)
        if not self.archive:
            return Loose(self.path / self.top, list(part)) if part else self.path / self.top / key
        if not part:
            return PackedUpload(self.archive, self._members[key])
        members = [member for name in part for _, member in self._members[name]]
        return PackedUpload(self.archive, [(m.filename.removeprefix(self.top), m) for m in members])

    def digest(self, key: str) -> str:
        """A hash that changes whenever the submission's files do."""
        names, digest = self._downloads.get(key) or [key] * (key in self._keys), hashlib.sha256()
        if self.archive:
            members = [member for name in names for _, member in self._members[name]]
            stamps = [(m.filename.removeprefix(self.top), m.CRC, m.file_size) for m in members]
            return hashlib.sha256(ascii(stamps).encode()).hexdigest()
        base, budget = self.path / self.top, MAX_BYTES
        for path in sorted(path for name in names for path in _files(base / name)):
            size = path.lstat().st_size
            digest.update(ascii((str(path.relative_to(base)), size)).encode())
            if path.is_file() and not path.is_symlink() and size <= budget:
                budget -= size
                with contextlib.suppress(PermissionError), path.open("rb") as file:
                    while chunk := file.read(1 << 20):
                        digest.update(chunk)
        return digest.hexdigest()

    def __iter__(self) -> Iterator[ExportRecord]:
        """Read the records one at a time, since a large class's metadata would fill the memory."""
        seen = set()
        for key, raw in self._metadata():
            if key not in seen:
                seen.add(key)
                yield _record(key, raw)
        for key in sorted(self._keys - seen):
            if part := self._downloads.get(key):
                yield _downloaded(key, list(part.values()))
            else:
                name = re.sub(r"(?i)\.(zip|py|ipynb)$", "", key)
                yield ExportRecord(key, [Student(name, "", "", key)])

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
    """Whether a name at the top of an export is no submission."""
    return name.startswith((".", "submission_metadata.")) or name in _CLUTTER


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
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return "" if value is None else str(value)


def finite(value: Any) -> float | None:
    """A score from an export as a number, or None if it is not a finite one."""
    try:
        return float(value) if math.isfinite(float(value)) else None
    except (TypeError, ValueError, OverflowError):
        return None


def _record(key: str, raw: Any) -> ExportRecord:
    fields = _fields(raw)
    people = map(_fields, fields.get("submitters") or [])
    students = [
        Student(_text(p.get("name")), _text(p.get("sid")), _text(p.get("email")), key)
        for p in people
    ]
    record = ExportRecord(key, students or [Student(key, "", "", key)])
    record.score, record.results = finite(fields.get("score")), _fields(fields.get("results"))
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


def _downloaded(key: str, labels: list[Label]) -> ExportRecord:
    first = labels[0]
    name = f"{BLIND} {first.id}" if first.student == BLIND else first.student or first.id
    return ExportRecord(
        key,
        [Student(name, "", "", key)],
        canvas_id=first.id if first.system == "Canvas" else "",
        moodle_id=first.id if first.system == "Moodle" else "",
        is_late_in_canvas=any(each.is_late for each in labels),
    )


def _by_student(entries: Collection[str]) -> dict[str, dict[str, Label]]:
    """Each student's entries in a download, by a key that stays the same when they submit again.

    An entry with any other name, such as work that came by email, stays a submission of its own.
    """
    parts: dict[str, dict[str, Label]] = {}
    for entry in sorted(entries):
        if found := label(entry):
            parts.setdefault(found.owner, {})[entry] = found
    canvas = {key for key, part in parts.items() if part[min(part)].system == "Canvas"}
    parts = {k: part for k, part in parts.items() if not (k in canvas and _is_several_people(part))}
    if 2 * sum(map(len, parts.values())) < len(entries):
        # A few names in another kind of folder can match Canvas's loose pattern by chance.
        parts = {key: part for key, part in parts.items() if key not in canvas}
    if clash := parts.keys() & set(entries):
        raise UserError(
            f"{min(clash)} and {min(parts[min(clash)])} are both that student's work; "
            "keep one of them in the export"
        )
    return parts


def _is_several_people(part: dict[str, Label]) -> bool:
    """Names such as hw_2027_10_NAME.zip only look like Canvas's, whose files each have an id."""
    numbers = [each.number for each in part.values() if each.number]
    zips = [each for each in part.values() if each.file.lower().endswith(".zip")]
    is_dated = len(zips) > 1 and any(each.number <= 31 for each in zips)
    return len(set(numbers)) < len(numbers) or is_dated
