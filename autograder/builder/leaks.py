"""Making sure that the starter holds no text of the solution or of a hidden test."""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from autograder.builder import leftover_markers, remote, syntax
from autograder.builder.course import Files, Source
from autograder.builder.starter import text_of
from autograder.model import config
from autograder.model.errors import UserError
from autograder.model.results import GradedTest
from autograder.model.text import decode

# Shorter text than this, without its white space, turns up by chance.
BLOCK_SIZE, LINE_SIZE = 16, 36
_PROSE = (".md", ".markdown", ".txt", ".rst", ".tex", ".html", ".pdf")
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
    settings = config.load(source.config_file)
    leftover_markers.check(source, settings, starter)
    files = [_Given(name, data, name in settings.submit) for name, data in starter.items()]
    for origin, body in _hidden_tests(source, tests, supplied, python):
        for file in files:
            if _squeeze(body) in file.squeezed:
                raise _leak(file, origin, body)
    # An imported assignment's own tool handed out all the text beside its answers, so none of that
    # text is a secret.
    for name, blocks in ({} if settings.imported else answers).items():
        for block in blocks:
            for file, secret in _copies(name, block, files):
                raise _leak(file, f"a solution block of {source.solution / name}", secret)


class _Given:
    """A file of the starter, and the part of it that is working code."""

    def __init__(self, name: str, data: bytes, is_submitted: bool) -> None:
        self.name, self.is_submitted = name, is_submitted
        self.is_python = name.endswith((".py", ".ipynb"))
        if name.endswith(".ipynb"):
            cells = [
                (c["cell_type"], "".join(c["source"])) for c in json.loads(decode(data))["cells"]
            ]
        else:
            cells = [("prose" if name.lower().endswith(_PROSE) else "code", decode(data))]
        self._text = "\n".join(text for _, text in cells)
        self._sources = [text for kind, text in cells if kind == "code"]
        self.squeezed = _squeeze(self._text)

    @functools.cached_property
    def lines(self) -> set[str]:
        return {"".join(line.split()) for line in self._text.splitlines()}

    @functools.cached_property
    def code(self) -> str:
        return _squeeze("\n".join(_working(text, self.is_python) for text in self._sources))

    def defines_twice(self, code: str) -> bool:
        """Whether some code is in an unmarked twin of a function that students have to write."""
        found = [each for text in self._sources for each in _DEFINITION.finditer(text)]
        stubs = {each[1] for each in found if "# TODO:" in each[0]}
        twins = [each[0] for each in found if each[1] in stubs and "# TODO:" not in each[0]]
        return any(code in _squeeze(_working(text, is_python=True)) for text in twins)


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


def _leak(file: _Given, origin: str, secret: str) -> UserError:
    first = secret.strip().splitlines()[0]
    return UserError(f"the starter's {file.name} holds text from {origin}: {first[:80]}")


def _hidden_tests(
    source: Source, tests: Sequence[GradedTest], supplied: Files, python: Path
) -> Iterator[tuple[str, str]]:
    """The body of each hidden test, with its origin."""
    in_files = [test for test in tests if not test.is_cell]  # The build removes hidden cells.
    hidden = [test.function.split("::") for test in in_files if not test.visible]
    for file in sorted({parts[0] for parts in hidden}):
        if file in supplied:
            raise UserError(
                f"{source.config_file}: {file} has hidden tests, so students cannot be given it"
            )
        path, names = source.assignment / file, [parts[-1] for parts in hidden if parts[0] == file]
        for name, body in remote.call(python, syntax.function_bodies, text_of(path), names):
            if len(_squeeze(body)) >= LINE_SIZE:
                yield f"the hidden test {name} in {path}", body


def _squeeze(text: str) -> str:
    return "".join(text.split()).replace("#", "")
