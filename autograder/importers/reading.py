"""Reading the files of a suite or a solution, from a folder or a zip."""

from __future__ import annotations

import zipfile
import zlib
from pathlib import Path, PurePosixPath

from autograder.builder.course import Files
from autograder.grading.uploads import MAX_BYTES
from autograder.model.cache import files_in
from autograder.model.config import check_inside
from autograder.model.errors import UserError

_JUNK = {"__pycache__", "__MACOSX", "site-packages", "node_modules"}
_MASTER_MARKS = (b'"nbgrader"', b"# ASSIGNMENT CONFIG", b"BEGIN QUESTION", b"BEGIN ASSIGNMENT")
_MASTER_FILES = ("otter_config.json", "nbgrader_config.py")


def read(path: Path) -> Files:
    """The files, without dot files and installed packages."""
    if not path.exists():
        raise UserError(f"{path} does not exist")
    if path.is_dir():
        wanted = paths_in(path)
        _check_size(path, sum(each.stat().st_size for each in wanted.values()))
        return {name: each.read_bytes() for name, each in wanted.items()}
    return _read_zip(path) if path.suffix.lower() == ".zip" else {path.name: path.read_bytes()}


def paths_in(folder: Path) -> dict[str, Path]:
    paths = {each.relative_to(folder).as_posix(): each for each in files_in(folder)}
    return {name: each for name, each in paths.items() if _is_wanted(name) and each.is_file()}


def has_marks(notebook: bytes) -> bool:
    """Whether a notebook is one of otter's or nbgrader's."""
    return any(mark in notebook for mark in _MASTER_MARKS)


def refuse_other_kinds(path: Path, files: Files) -> None:
    """Raise UserError if this is something other than a suite."""
    if "assignment.toml" in files or "assignment/assignment.toml" in files:
        raise UserError(f"{path} is a gradepack assignment already")
    notebooks = [data for name, data in files.items() if name.endswith(".ipynb")]
    has_master = any(map(has_marks, notebooks))
    has_settings = any(name.endswith(_MASTER_FILES) for name in files)
    if has_master or has_settings or path.suffix == ".ipynb":
        raise UserError(
            f"{path} is neither a suite nor a master. Name the notebook that you give to `otter "
            "assign`, or one assignment's folder in nbgrader's source/, unzipped"
        )


def _read_zip(path: Path) -> Files:
    try:
        with zipfile.ZipFile(path) as archive:
            members = [each for each in archive.infolist() if not each.is_dir()]
            check_inside(each.filename for each in members)
            _check_size(path, sum(each.file_size for each in members))
            named = {PurePosixPath(each.filename).as_posix(): each for each in members}
            files = {name: archive.read(each) for name, each in named.items() if _is_wanted(name)}
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise UserError(f"{path} cannot be read as a zip: {error}") from None
    return _unwrapped(files)


def _unwrapped(files: Files) -> Files:
    """Zipping a folder puts all of its files under its name. A folder of tests stays a folder."""
    tops = {name.partition("/")[0] for name in files}
    if len(tops) > 1 or not tops.isdisjoint({*files, "tests", "test"}):
        return files
    return {name.partition("/")[2]: data for name, data in files.items()}


def _is_wanted(name: str) -> bool:
    return not any(part in _JUNK or part.startswith(".") for part in name.split("/"))


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise UserError(f"{path} holds more than {MAX_BYTES // 10**6} MB")
