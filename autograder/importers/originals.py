"""Reading what is to be imported: a suite's or a solution's files, and a master's notebooks."""

from __future__ import annotations

import re
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import Any

import yaml

from autograder.builder.course import Files
from autograder.builder.notebooks.master import reading
from autograder.grading.unpacking import MAX_BYTES
from autograder.importers.master_cells import MasterCell
from autograder.model.config import check_inside
from autograder.model.errors import UserError
from autograder.model.storage import files_in
from autograder.model.text import decode, text_of

_JUNK = {"__pycache__", "__MACOSX", "site-packages", "node_modules"}
# A notebook with one of these is otter's or nbgrader's.
MARKS = re.compile(b'"nbgrader"|# ASSIGNMENT CONFIG|BEGIN QUESTION|BEGIN ASSIGNMENT')
GITHUB = "github/"  # What `.github/` is read as. GitHub Classroom keeps commands and tests there.
_MASTER_FILES = ("otter_config.json", "nbgrader_config.py")


def read(path: Path) -> Files:
    """The files, without dot files and installed packages."""
    if not path.exists():
        raise UserError(f"{path} does not exist")
    if path.is_dir():
        wanted = _paths_in(path) | {GITHUB + n: p for n, p in _paths_in(path / ".github").items()}
        _check_size(path, sum(each.stat().st_size for each in wanted.values()))
        return {name: each.read_bytes() for name, each in wanted.items()}
    return _read_zip(path) if path.suffix.lower() == ".zip" else {path.name: path.read_bytes()}


def _paths_in(folder: Path) -> dict[str, Path]:
    paths = {each.relative_to(folder).as_posix(): each for each in files_in(folder)}
    return {name: each for name, each in paths.items() if _is_wanted(name) and each.is_file()}


def refuse_other_kinds(path: Path, files: Files) -> None:
    """Raise UserError if this is something other than a suite."""
    if "assignment.toml" in files or "assignment/assignment.toml" in files:
        raise UserError(f"{path} is a gradepack assignment already")
    notebooks = [data for name, data in files.items() if name.endswith(".ipynb")]
    has_master = any(map(MARKS.search, notebooks))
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
            named = {re.sub(r"(?<![^/])\.github/", GITHUB, n): each for n, each in named.items()}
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


def notebooks_in(source: Path) -> list[Path]:
    """The source itself if it is a notebook, or those at the top of its folder."""
    paths = sorted(source.iterdir()) if source.is_dir() else [source]
    return [path for path in paths if path.suffix == ".ipynb" and not path.name.startswith(".")]


def cells_of(path: Path) -> list[MasterCell]:
    with reading(path) as library:
        notebook = library.convert(library.reader.reads(text_of(path)), 4)
        cells = [_cell(each, f"{path}, cell {n}") for n, each in enumerate(notebook.cells, 1)]
        language = notebook.metadata.get("kernelspec", {}).get("language") or "python"
    if not language.lower().startswith("python"):
        raise UserError(f"{path} is written in {language}, and gradepack grades only Python")
    return cells


def _cell(cell: Any, where: str) -> MasterCell:
    outputs = [
        each.get("text", "") + each.get("data", {}).get("text/plain", "")
        for each in cell.get("outputs", [])
    ]
    if cell.cell_type not in ("code", "markdown", "raw"):
        raise ValueError(f"a cell is of the unknown type {cell.cell_type!r}")
    return MasterCell(
        kind=cell.cell_type,
        text=re.sub(r"\r\n?", "\n", cell.source),
        where=where,
        id=cell.get("id") or "",
        metadata=cell.get("metadata", {}),
        attachments=cell.get("attachments", {}),
        saved_output="".join(outputs),
    )


def mapping(text: str, where: object) -> dict[str, Any]:
    """Settings that are written in YAML."""
    try:
        settings = yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise UserError(f"{where}: not valid YAML: {error}") from None
    if not isinstance(settings, dict | None):
        raise UserError(f"{where}: expected settings such as `name: value`, not {settings!r}")
    return settings or {}


def points(value: object, where: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < 1e9:
        raise UserError(f"{where}: points must be a number, 0 or more, not {value!r}")
    return value


def named(files: Files, texts: Iterable[str]) -> Files:
    """The files that some code names or imports, and those that these do in turn."""
    found: Files = {}
    text = "\n".join(texts)
    while names := [name for name in files if name not in found and _is_named(name, text)]:
        found |= {name: files[name] for name in names}
        text = "\n".join(decode(files[name]) for name in names if name.endswith(".py"))
    return found


def named_beside(folder: Path, texts: list[str]) -> Files:
    """A notebook's folder may hold a whole course, so only what may be named is read."""
    paths = {name: path for name, path in _paths_in(folder).items() if path.suffix != ".ipynb"}
    scripts = {
        name: path.read_bytes() if path.suffix == ".py" else b"" for name, path in paths.items()
    }
    return {name: paths[name].read_bytes() for name in named(scripts, texts)}


def _is_named(name: str, text: str) -> bool:
    module = re.escape(name.partition("/")[0].removesuffix(".py"))
    if name.endswith(".py") and re.search(rf"\b(from|import) +([\w.]+ *, *)*{module}\b", text):
        return True
    # A path may be put together from its folder, as in os.path.join("data", name).
    folders = "|".join(re.escape(str(each)) for each in PurePosixPath(name).parents if each.name)
    if folders and re.search(rf"""["'](\./)?({folders})/?["'*{{%]""", text):
        return True
    return name in text and bool(re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", text))
