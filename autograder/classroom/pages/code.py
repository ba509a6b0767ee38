"""Code with numbered lines, and feedback whose line numbers lead to them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import cache, lru_cache
from pathlib import PurePath
from typing import Any

import pygments
from markupsafe import Markup, escape
from pygments.formatters.html import HtmlFormatter
from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound

from autograder.model.text import printable

_FORMATTER = HtmlFormatter(nowrap=True)
# These classes are for names, punctuation and spaces, which have no colour.
_UNCOLOURED = re.compile(r'<span class="[npow]">([^<]*)</span>')


def language_of(file: str) -> str:
    suffix = PurePath(file).suffix.lower().lstrip(".")
    return "" if suffix in ("md", "markdown", "txt") else suffix


def listing(text: str, language: str, anchor: str = "") -> Markup:
    """With an `anchor`, line 5 has the id `anchor-L5`. An unknown language is left plain."""
    lines = _lines(printable(text).removesuffix("\n"), language)
    spans = [
        f'<span id="{anchor}-L{number}">{line}\n</span>' if anchor else f"<span>{line}\n</span>"
        for number, line in enumerate(lines, 1)
    ]
    return Markup(f'<pre class="code">{"".join(spans)}</pre>')


@lru_cache(128)  # Most of a notebook's cells are the same for the whole class.
def _lines(text: str, language: str) -> list[str]:
    if not (lexer := _lexer(language)):
        return str(escape(text)).split("\n")
    coloured = pygments.highlight(f"{text}\n", lexer, _FORMATTER)
    return _UNCOLOURED.sub(r"\1", coloured).removesuffix("\n").split("\n")


@cache
def _lexer(language: str) -> Any:
    try:
        return get_lexer_by_name(language, stripnl=False) if language else None
    except ClassNotFound:
        return None


class Links:
    """Finds the places that a message names, such as "lib/fit.py, line 5" or "Cell 3"."""

    def __init__(self, anchors: Mapping[tuple[str, int], tuple[str, int]]) -> None:
        """`anchors` has an id and a number of lines for each file and cell. A file is cell 0."""
        self._anchors = anchors
        self._notebooks = sorted({file for file, cell in anchors if cell})
        files = sorted({file for file, _ in anchors}, key=len, reverse=True)
        place = "|".join([*map(re.escape, files), r"[Cc]ell (?P<cell>\d{1,4})"])
        self._pattern = re.compile(
            rf"(?<![\w.-])(?:[Ll]ine (?P<before>\d{{1,6}}) of )?(?P<place>{place})(?![\w-])"
            rf"(?:(?P<between>[\">]?,? line |:| [^\n]{{1,90}}? on lines? )"
            rf"(?P<lines>\d{{1,6}}(?:, \d{{1,6}}\b)*))?"
        )

    def linked(self, text: str, notebook: str = "") -> Markup:
        """`notebook` is the one whose cells are meant, where that is known."""
        text, parts, end = printable(text), [], 0
        named = [name for name in self._notebooks if name == notebook]
        named = named or [name for name in self._notebooks if name in text] or self._notebooks
        for match in self._pattern.finditer(text):
            is_cell = match["cell"] and len(named) == 1
            place = (named[0], int(match["cell"])) if is_cell else (match["place"], 0)
            if place in self._anchors:
                parts += [text[end : match.start()], self._link(match, *self._anchors[place])]
                end = match.end()
        return Markup().join([*parts, text[end:]])

    def _link(self, match: re.Match[str], anchor: str, length: int) -> Markup:
        def link(label: str, line: str | None) -> Markup:
            target = f"{anchor}-L{int(line)}" if line and 0 < int(line) <= length else anchor
            return Markup('<a href="#{}">{}</a>').format(target, label)

        if " on line" not in (match["between"] or ""):
            return link(match[0], match["before"] or (match["lines"] or "").partition(",")[0])
        lines = Markup(", ").join(link(line, line) for line in match["lines"].split(", "))
        return match.string[match.start() : match.start("lines")] + lines
