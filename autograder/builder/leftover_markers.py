"""Making sure that no marker, ours or another tool's, is handed out with what it marks."""

from __future__ import annotations

import contextlib
import io
import json
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

from autograder.builder.course import Files, Source
from autograder.model import markers
from autograder.model.config import Config
from autograder.model.errors import UserError
from autograder.model.text import decode

MAX_MEMBER_BYTES = 5_000_000
_OURS = re.compile(r"BEGIN (SOLUTION|GRADER ONLY)")


def check(source: Source, config: Config, starter: Files) -> None:
    # An imported suite's solution is never handed out, and is graded as it was written.
    for name in dict.fromkeys([*starter, *([] if config.imported else config.submit)]):
        own, marked = source.assignment / name, source.solution / name
        if name in starter and own.is_file():
            if not name.startswith("data/"):  # A data set may well quote other tools' words.
                check_as_it_is(own, starter[name])
        elif marked.is_file() and marked.suffix != ".ipynb":  # A master checks its own cells.
            text = decode(marked.read_bytes())
            if _is_text(text):
                markers.refuse_foreign(markers.split(text, str(marked)).unmarked, str(marked))
    for name, data in starter.items():
        if found := next(filter(None, map(_OURS.search, _texts_in(data))), None):
            works = "in a check's cell" if "GRADER" in found[0] else "in plain text and in cells"
            raise UserError(
                f"the starter's {name} still has {found[0]}, so students would be given what it "
                f"marks. That marker works only {works}, in {source.solution}"
            )


def check_as_it_is(path: Path, data: bytes) -> None:
    """A file of the assignment's own folder is handed out unchanged."""
    for where, text in _cells(path, data):
        markers.refuse_foreign(text, where)
        if markers.seems_marked(text):
            raise UserError(
                f"{where} has solution markers, but files in the assignment's folder are handed "
                "out as they are. Move it to the solution's folder"
            )


def _cells(path: Path, data: bytes) -> Iterator[tuple[str, str]]:
    """A text file whole, or each cell of a notebook, with its place."""
    text = decode(data)
    if path.suffix != ".ipynb":
        yield from [(str(path), text)] if _is_text(text) else []
        return
    try:
        cells = [(c.get("metadata", {}), "".join(c["source"])) for c in json.loads(text)["cells"]]
    except (ValueError, LookupError, TypeError, AttributeError):
        raise UserError(f"{path}: not a valid notebook. Save it again with Jupyter") from None
    for number, (metadata, source) in enumerate(cells, 1):
        markers.refuse_foreign_metadata(metadata, f"{path}, cell {number}")
        yield f"{path}, cell {number}", source


def _is_text(text: str) -> bool:
    return "\0" not in text


def _texts_in(data: bytes) -> Iterator[str]:
    """What can be read in any file: UTF-16 without its mark, a zip, or a Word document."""
    yield data.replace(b"\0", b"").decode("latin-1")
    with contextlib.suppress(Exception), zipfile.ZipFile(io.BytesIO(data)) as archive:
        for member in archive.infolist():
            if member.file_size <= MAX_MEMBER_BYTES:
                text = archive.read(member).replace(b"\0", b"").decode("latin-1")
                yield re.sub(r"</?\w+:[^<>]*>", "", text)
