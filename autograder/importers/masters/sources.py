"""Finding and reading the notebooks of a source, and the files beside them."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import nbformat
import yaml

from autograder.builder.course import Files
from autograder.builder.starter import text_of
from autograder.importers import reading
from autograder.importers.masters.parts import Cell
from autograder.model.errors import UserError

Originals = dict[Path, list[Cell]]


def notebooks_in(source: Path) -> list[Path]:
    """The notebook that this is, or those at the top of this folder."""
    paths = sorted(source.iterdir()) if source.is_dir() else [source]
    return [path for path in paths if path.suffix == ".ipynb" and not path.name.startswith(".")]


def cells_of(path: Path) -> list[Cell]:
    library: Any = nbformat
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            notebook = library.convert(library.reader.reads(text_of(path)), 4)
        cells = [_cell(each, f"{path}, cell {n}") for n, each in enumerate(notebook.cells, 1)]
        language = notebook.metadata.get("kernelspec", {}).get("language") or "python"
    except (ValueError, TypeError, AttributeError, nbformat.ValidationError) as error:
        raise UserError(f"{path}: not a valid notebook: {str(error)[:200]}") from None
    if not language.lower().startswith("python"):
        raise UserError(f"{path} is written in {language}, and gradepack grades only Python")
    return cells


def _cell(cell: Any, where: str) -> Cell:
    outputs = [
        each.get("text", "") + each.get("data", {}).get("text/plain", "")
        for each in cell.get("outputs", [])
    ]
    if cell.cell_type not in ("code", "markdown", "raw"):
        raise ValueError(f"a cell is of the unknown type {cell.cell_type!r}")
    return Cell(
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


def named_files(folder: Path, texts: Iterable[str]) -> Files:
    """The files in a folder that some cells name or import, and those that these do in turn."""
    paths = {
        name: path for name, path in reading.paths_in(folder).items() if path.suffix != ".ipynb"
    }
    found: Files = {}
    text = "\n".join(texts)
    while names := [name for name in paths if name not in found and _is_named(name, text)]:
        found |= {name: paths[name].read_bytes() for name in names}
        text = "\n".join(
            found[name].decode(errors="replace") for name in names if name[-3:] == ".py"
        )
    return found


def _is_named(name: str, text: str) -> bool:
    top, slash, _ = name.partition("/")
    module = re.escape(top.removesuffix(".py"))
    if name.endswith(".py") and re.search(rf"\b(from|import) +([\w.]+ *, *)*{module}\b", text):
        return True
    # A path may be put together from its folder, as in os.path.join("data", name).
    if slash and re.search(rf"""["'](\./)?{re.escape(top)}/?(["'*{{%])""", text):
        return True
    return name in text and bool(re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", text))
