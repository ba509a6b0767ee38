"""The names that Canvas and Moodle give to students' files in a bulk download."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from autograder.grading.uploads.names import Files, Name, is_notebook

# Canvas joins the student's name, LATE, the user's id, the file's id and the file's name.
_ENDING = r"_(?:(?P<number>[1-9]\d*)_(?P<file>.+)|(?P<entry>(?:text|link)\.html))"
_CANVAS = re.compile(rf"(?P<name>[^\s.]*?)(?P<late>_LATE|_late)?_(?P<id>[1-9]\d+){_ENDING}")
_ANONYMOUS = re.compile(rf"(?P<late>LATE_)?(?P<name>anon_[A-Za-z0-9]{{5}})(?P<id>){_ENDING}")
_MOODLE = re.compile(r"(?P<name>.+?)(?:_(?P<id>\d+))?_assignsubmission_[a-z0-9]+(?:_(?P<file>.*))?")
# Canvas numbers a name that it has seen before, and after the seventh copy it uses a random UUID.
_COPY_MARK = re.compile(r"-([0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|\d{1,3})")
_COPY = re.compile(rf"({_COPY_MARK.pattern})+(?=(\.[A-Za-z]\w*)*$)")


@dataclass(frozen=True)
class Label:
    """What the name of one file or folder of a download says."""

    system: str
    student: str
    id: str
    file: str  # It was uploaded with this name, which is empty for a folder of Moodle's.
    number: int = 0  # Canvas gives a later upload a higher one.
    is_late: bool = False

    @property
    def owner(self) -> str:
        return "_".join(filter(None, (self.student, self.id)))


def label(name: str) -> Label | None:
    if found := _MOODLE.fullmatch(name):
        return Label("Moodle", found["name"], found["id"] or "", found["file"] or "")
    if found := _ANONYMOUS.fullmatch(name) or _CANVAS.fullmatch(name):
        file, number = found["file"] or found["entry"], int(found["number"] or 0)
        return Label("Canvas", found["name"], found["id"], file, number, bool(found["late"]))
    return None


def restore(files: Files, required: Sequence[str], notes: set[str]) -> Files:
    """One student's part of a download, under the names that the student gave.

    Any other upload is returned as it is.
    """
    labels = {name: each for name in files if (each := label(name[0]))}
    if (
        len(labels) < len(files)
        or len({each.owner for each in labels.values()}) != 1
        or any(len(name) > 1 and each.file for name, each in labels.items())
        or any("/".join(name) in required for name in files)
    ):
        return files
    oldest_first = sorted(labels, key=lambda name: labels[name].number)
    given = {name: (labels[name].file,) if labels[name].file else name[1:] for name in oldest_first}
    given = {name: path for name, path in given.items() if path and path[0] not in (".", "..")}
    is_canvas = any(each.system == "Canvas" for each in labels.values())
    uses = Counter(_COPY.sub("", path[0]) for path in given.values())
    restored: Files = {}
    for name, path in given.items():
        if labels[name].file:
            path = _required_path(path[0], required, is_canvas) or path
        if path in restored:
            notes.add(f"{'/'.join(path)} was uploaded more than once, and the latest was graded.")
        restored[path] = files[name]
    for path in list(restored) if is_canvas else ():
        # The number on any other file may be the student's own, so it gets both names.
        first = _COPY.sub("", path[0])
        is_spare = "/".join(path) not in required and not is_notebook(path)
        if is_spare and uses[first] == 1 and first and not first.lower().endswith(".zip"):
            restored.setdefault((first,), restored[path])
    return restored


def _required_path(file: str, required: Sequence[str], is_canvas: bool) -> Name:
    """A loose file has lost its folder, and Canvas numbers a name that it has seen before."""
    copies = _COPY.search(file) if is_canvas else None
    names = [file]
    if copies:
        numbers = [mark.start() for mark in _COPY_MARK.finditer(file, *copies.span())]
        names += [file[:at] + file[copies.end() :] for at in reversed(numbers)]
    for name in names:
        paths = [PurePosixPath(each) for each in required]
        if found := [path for path in paths if path.name.lower() == name.lower()]:
            return (*found[0].parent.parts, name) if len(found) == 1 else (name,)
    return ()
