"""The lines of a notebook's cells, and how like a starter's they are.

The grader itself reads these files, so it does not parse them. It picks the cells' sources out of
a stream of text, which takes little memory and works on old formats and damaged files too.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import IO

import webencodings

from autograder.model.markers import PLACEHOLDER

MAX_LINES = 20_000
LONGEST_CELL = 1 << 18
# A notebook is like a starter if it keeps this share of its lines. It is more like one starter
# than another if it keeps this much more of the lines that only the first one has.
CLEAR_SHARE = 0.25
_STRING = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"')
# Before format 4, a code cell's source was called its input.
_SOURCE = re.compile(
    rf'"(?:source|input)"\s*:\s*({_STRING.pattern}|\[(?:\s*{_STRING.pattern}\s*,?)*)'
)
_BLANK = re.compile(rf"#TODO:|raiseNotImplementedError|{re.escape(PLACEHOLDER.replace(' ', ''))}")


@dataclass(frozen=True)
class Contents:
    lines: tuple[str, ...] = ()  # These have no white space, and none is empty.
    indents: tuple[int, ...] = ()

    @functools.cached_property
    def distinct(self) -> frozenset[str]:
        return frozenset(self.lines)

    @functools.cached_property
    def blanks(self) -> int:
        """How many of the lines that the build writes in place of an answer it has."""
        return sum(bool(_BLANK.match(line)) for line in self.lines)

    @functools.cached_property
    def given(self) -> frozenset[str]:
        """A starter's lines that a student has no reason to change."""
        return frozenset(line for line in self.lines if not _BLANK.match(line))

    def share_of(self, lines: frozenset[str], if_none: float = 0) -> float:
        return len(self.distinct & lines) / len(lines) if lines else if_none


def read(file: IO[bytes]) -> Contents:
    chunks = iter(functools.partial(file.read, 1 << 20), b"")
    sources = _sources(webencodings.iter_decode(chunks, "utf-8")[0])
    lines = list(itertools.islice(filter(str.strip, _lines(sources)), MAX_LINES))
    squeezed = tuple("".join(line[:500].split()) for line in lines)
    return Contents(squeezed, tuple(len(line) - len(line.lstrip()) for line in lines))


def closest(notebook: Contents, starters: Mapping[str, Contents]) -> str | None:
    """The name of the one starter that a notebook was clearly made from."""

    def lead(ours: frozenset[str], theirs: frozenset[str]) -> float:
        # Where one starter is part of another, it is the rest of the larger one that decides.
        return notebook.share_of(ours - theirs, 0.5) - notebook.share_of(theirs - ours, 0.5)

    for name, starter in starters.items():
        others = [starters[other].given for other in starters if other != name]
        if resembles(notebook, starter) and all(
            lead(starter.given, other) >= CLEAR_SHARE for other in others
        ):
            return name
    return None


def resembles(notebook: Contents, starter: Contents) -> bool:
    return notebook.share_of(starter.given) >= CLEAR_SHARE


def _sources(chunks: Iterable[str]) -> Iterator[str]:
    """The JSON text of each cell's source."""
    text = ""
    for chunk in chunks:
        text += chunk
        # A source that starts after this point may go on in the next chunk.
        done = max(len(text) - LONGEST_CELL, 0)
        for match in _SOURCE.finditer(text):
            if match.start() >= done:
                break
            done = max(done, match.end())
            yield match[1]
        text = text[done:]
    yield from (match[1] for match in _SOURCE.finditer(text))


def _lines(sources: Iterable[str]) -> Iterator[str]:
    strings = (match[0] for source in sources for match in _STRING.finditer(source))
    for string in itertools.islice(strings, 5 * MAX_LINES):
        with contextlib.suppress(ValueError):
            yield from json.loads(string, strict=False).splitlines()
