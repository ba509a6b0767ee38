"""The changes to try on one assignment's solution, each with a name that outlasts other edits."""

from __future__ import annotations

import hashlib
import json
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import nbformat

from autograder.audit import variants
from autograder.audit.changes import Change, Piece
from autograder.builder.course import Source
from autograder.builder.starter import text_of
from autograder.model import markers
from autograder.model.bundle import Bundle
from autograder.model.cache import files_in
from autograder.model.errors import UserError

ID_LENGTH = 7


def find(source: Source, bundle: Bundle) -> tuple[list[Change], list[str]]:
    """The changes in the marked code, or else in all submitted code; and what could not be read."""
    pieces = list(_pieces(source, bundle))
    any_marked = any(piece.marked for piece in pieces)
    changes, unread, seen = [], [], Counter[str]()
    for piece in pieces:
        if not (piece.marked if any_marked else piece.file in bundle.config.submit):
            continue
        allowed = piece.marked if any_marked else range(len(piece.origins))
        try:
            found = variants.of(piece.text, allowed, is_cell=piece.cell is not None)
        except SyntaxError as error:
            unread.append(f"{piece.name} cannot be read as Python, so it was not changed: {error}")
            continue
        for variant in found:
            # Neither a line's number nor its indent is in the id, so edits elsewhere keep it.
            lines = [[line.strip() for line in side] for side in (variant.old, variant.new)]
            identity = json.dumps([piece.file, variant.scope, *lines])
            seen[identity] += 1
            digest = hashlib.sha256(f"{identity}{seen[identity]}".encode()).hexdigest()
            changes.append(Change(digest[:ID_LENGTH], piece, variant))
    if not changes:
        what = "its marked blocks hold" if any_marked else "its submitted files hold"
        raise UserError("\n".join([f"{source.solution}: {what} no code to change", *unread]))
    return changes, unread


def sources_in(path: Path) -> list[str]:
    """The text of a script, or that of each cell of a notebook."""
    if path.suffix != ".ipynb":
        return [text_of(path)]
    return ["".join(cell["source"]) for cell in json.loads(text_of(path))["cells"]]


def _pieces(source: Source, bundle: Bundle) -> Iterator[Piece]:
    for path in files_in(bundle.solution):
        name = path.relative_to(bundle.solution).as_posix()
        if (bundle.supplied / name).exists():
            continue  # The course's own copy is laid over every submission's.
        if path.suffix == ".py":
            parts = markers.split(text_of(source.solution / name), name)
            yield Piece(name, parts.solution, parts.origins)
        elif name in bundle.config.notebooks:
            yield from _cells(source.solution / name, name, sources_in(path))


def _cells(master: Path, name: str, shipped: list[str]) -> Iterator[Piece]:
    """The author's code cells that are in the zip's notebook, whose cells' texts are `shipped`."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The build has already reported any real problem.
        cells = nbformat.reads(text_of(master), 4).cells  # type: ignore[no-untyped-call]
    position = 0
    for number, cell in enumerate(cells, 1):
        parts = markers.split(cell.source, name)
        if (text := parts.solution.rstrip("\n")) in shipped[position:]:
            position = shipped.index(text, position) + 1
            if cell.cell_type == "code":
                yield Piece(name, text, parts.origins, position - 1, number)
        elif parts.answers and cell.cell_type == "code":
            raise UserError(f"{master}, cell {number}, changed while it was read; audit it again")
