"""Making sure that the starter gives nothing away: no marker, answer or hidden test."""

from __future__ import annotations

import contextlib
import functools
import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from autograder.builder import parsing, remote
from autograder.builder.course import Files, Source, cells
from autograder.model import markers
from autograder.model.config import Config, load
from autograder.model.errors import UserError
from autograder.model.results import GradedTest
from autograder.model.text import decode, text_of

MAX_MEMBER_BYTES = 5_000_000
_OURS = re.compile(r"BEGIN (SOLUTION|GRADER ONLY)")
# Shorter text than this, without its white space, turns up by chance.
BLOCK_SIZE, LINE_SIZE = 16, 36
_PYTHON_TOKEN = re.compile(
    r"(?P<comment>#.*)"
    r"|(?P<alone>^[ \t]*[rRuU]?)?(?P<quotes>\"\"\"|'''|\"|')"
    r"(?s:\\.|(?!(?P=quotes))[^\\])*(?P=quotes)",
    re.MULTILINE,
)
_OTHER_COMMENT = re.compile(r"(?s:/\*.*?\*/)|(?:^|\s)(?:#|//|--|%)\s.*", re.MULTILINE)
_DEFINITION = re.compile(r"^def (\w+).*(?:\n(?:[ \t)].*)?)*", re.MULTILINE)


def check(
    source: Source,
    starter: Files,
    answers: dict[str, list[str]],
    tests: Sequence[GradedTest],
    supplied: Files,
    python: Path,
) -> None:
    """Raise UserError at the first leak. `answers` has the marked blocks of each file."""
    config = load(source.config_file)
    _check_markers(source, config, starter)
    files = [_Given(name, data, name in config.submit) for name, data in starter.items()]
    found = [
        (file, origin, body)
        for origin, body in _hidden_tests(source, tests, supplied, python)
        for file in files
        if _squeeze(body) in file.squeezed
    ]
    # An imported assignment's own tool handed out all the text beside its answers, so none of that
    # text is a secret.
    for name, blocks in ({} if config.imported else answers).items():
        origin = f"a solution block of {source.solution / name}"
        found += [(file, origin, text) for b in blocks for file, text in _copies(name, b, files)]
    for file, origin, secret in found:
        first = secret.strip().splitlines()[0]
        raise UserError(f"the starter's {file.name} holds text from {origin}: {first[:80]}")


# Markers


def _check_markers(source: Source, config: Config, starter: Files) -> None:
    """No marker, ours or another tool's, may be handed out with what it marks."""
    # An imported suite's solution is never handed out, and is graded as it was written.
    for name in dict.fromkeys([*starter, *([] if config.imported else config.submit)]):
        own, marked = source.assignment / name, source.solution / name
        if name in starter and own.is_file():
            if not name.startswith("data/"):  # A data set may well quote other tools' words.
                check_as_it_is(own, starter[name])
        elif marked.is_file() and marked.suffix != ".ipynb":  # A master checks its own cells.
            text = decode(marked.read_bytes())
            if "\0" not in text:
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
    for number, (_, text, metadata) in enumerate(cells(path.name, data), 1):
        where = f"{path}, cell {number}" if path.suffix == ".ipynb" else str(path)
        markers.refuse_foreign_metadata(metadata, where)
        markers.refuse_foreign(text := "" if "\0" in text else text, where)
        if markers.seems_marked(text):
            raise UserError(
                f"{where} has solution markers, but files in the assignment's folder are handed "
                "out as they are. Move it to the solution's folder"
            )


def _texts_in(data: bytes) -> Iterator[str]:
    """What can be read in any file: UTF-16 without its mark, a zip, or a Word document."""
    yield data.replace(b"\0", b"").decode("latin-1")
    with contextlib.suppress(Exception), zipfile.ZipFile(io.BytesIO(data)) as archive:
        for member in archive.infolist():
            if member.file_size <= MAX_MEMBER_BYTES:
                text = archive.read(member).replace(b"\0", b"").decode("latin-1")
                yield re.sub(r"</?\w+:[^<>]*>", "", text)


# Copies of answers and of hidden tests


class _Given:
    """A file of the starter, and the part of it that is working code."""

    def __init__(self, name: str, data: bytes, is_submitted: bool) -> None:
        self.name, self.is_submitted = name, is_submitted
        self.is_python = name.endswith((".py", ".ipynb"))
        parts = cells(name, data)
        self._text = "\n".join(text for _, text, _ in parts)
        self._sources = [text for kind, text, _ in parts if kind == "code"]
        self.squeezed = _squeeze(self._text)

    @functools.cached_property
    def lines(self) -> set[str]:
        return {"".join(line.split()) for line in self._text.splitlines()}

    @functools.cached_property
    def code(self) -> str:
        return _squeeze("\n".join(_working(text, self.is_python) for text in self._sources))

    def defines_twice(self, code: str) -> bool:
        """Whether some code is in an unmarked copy of a function that students have to write."""
        found = [each for text in self._sources for each in _DEFINITION.finditer(text)]
        stubs = {each[1] for each in found if "# TODO:" in each[0]}
        copies = [each[0] for each in found if each[1] in stubs and "# TODO:" not in each[0]]
        return any(code in _squeeze(_working(text, is_python=True)) for text in copies)


def _copies(name: str, block: str, files: list[_Given]) -> Iterator[tuple[_Given, str]]:
    """Where the starter has a block, a run of four of its lines, or one of its long lines.

    Code that students are given anyway is no secret, though an answer may repeat it.
    """
    lines = [line for line in block.splitlines() if _squeeze(line)]
    runs = ["\n".join(lines[start : start + 4]) for start in range(len(lines) - 3)]
    long_lines = [line for line in lines if len(_squeeze(line)) >= LINE_SIZE]
    is_python = name.endswith((".py", ".ipynb"))
    sharing = [file for file in files if file.is_python or file.name == name]
    for secret in (block, *runs, *long_lines):
        squeezed, code = _squeeze(secret), _squeeze(_working(secret, is_python))
        holders = [
            file for file in files if len(squeezed) >= BLOCK_SIZE and squeezed in file.squeezed
        ]
        if not holders:
            continue
        is_line = len(lines) > 1 and secret in lines
        if is_line and any("".join(secret.split()) in file.lines for file in sharing):
            continue
        if not code or not any(code in file.code for file in files):
            yield holders[0], secret
        elif secret is block:
            # A whole answer is still a leak in a second copy of its function, or of its file.
            for file in holders:
                is_apart = len(lines) > 1 and not file.is_submitted and file.name != name
                if is_apart or file.defines_twice(code):
                    yield file, secret


def _working(text: str, is_python: bool) -> str:
    """Code without its comments and docstrings."""
    if not is_python:
        return _OTHER_COMMENT.sub("", text)

    def keep(token: re.Match[str]) -> str:
        is_docstring = token["alone"] is not None and len(token["quotes"]) == 3
        return "" if token["comment"] or is_docstring else token[0]

    return _PYTHON_TOKEN.sub(keep, text)


def _hidden_tests(
    source: Source, tests: Sequence[GradedTest], supplied: Files, python: Path
) -> Iterator[tuple[str, str]]:
    """The body of each hidden test, with its origin. The build removes hidden cells."""
    hidden = [test.function.split("::") for test in tests if not (test.visible or test.is_cell)]
    for file in sorted({parts[0] for parts in hidden}):
        if file in supplied:
            raise UserError(
                f"{source.config_file}: {file} has hidden tests, so students cannot be given it"
            )
        path, names = source.assignment / file, [parts[-1] for parts in hidden if parts[0] == file]
        for name, body in remote.call(python, parsing.function_bodies, text_of(path), names):
            if len(_squeeze(body)) >= LINE_SIZE:
                yield f"the hidden test {name} in {path}", body


def _squeeze(text: str) -> str:
    return "".join(text.split()).replace("#", "")
