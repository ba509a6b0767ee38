"""A student's Markdown as a page shows it. Its HTML stays text, and its links lead nowhere."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token
from markupsafe import Markup, escape
from mdit_py_plugins.amsmath import amsmath_plugin
from mdit_py_plugins.dollarmath import dollarmath_plugin

from autograder.classroom.pages import code, mathml
from autograder.model.results_json import picture_address
from autograder.model.text import printable

FindPicture = Callable[[str], str]  # From an address to a picture in base64, or to "".
Tokens = Sequence[Token]
_IMAGE_TAG = re.compile(r"""<img\b[^>]*?\bsrc=["']([^"']*)""", re.IGNORECASE)
_PLAIN_TAG = re.compile(r"<br\s*/?>", re.IGNORECASE)
_ADDRESS_LENGTH = 200


@dataclass(frozen=True)
class Heading:
    level: int
    text: str
    line: int  # It is counted from 0.


class _Renderer(RendererHTML):
    """markdown-it calls each method for the tokens of its name."""

    def heading_open(self, tokens: Tokens, index: int, *_: Any) -> str:
        """The page's own headings stay above a student's."""
        level = min(int(tokens[index].tag[1]) + 3, 6)
        return f"<h{level}>" if tokens[index].nesting > 0 else f"</h{level}>\n"

    heading_close = heading_open

    def th_open(self, tokens: Tokens, index: int, *_: Any) -> str:
        is_right = "right" in str(tokens[index].attrs.get("style"))
        return f'<{tokens[index].tag} class="number">' if is_right else f"<{tokens[index].tag}>"

    td_open = th_open

    def link_open(self, tokens: Tokens, index: int, options: Any, env: Any) -> str:
        is_bare = tokens[index].markup == "autolink"
        env["link"] = "" if is_bare else unquote(str(tokens[index].attrs["href"])[:_ADDRESS_LENGTH])
        return "<u>"

    def link_close(self, tokens: Tokens, index: int, options: Any, env: Any) -> str:
        return f"</u> {_quiet(f'({address})')}" if (address := env["link"]) else "</u>"

    def image(self, tokens: Tokens, index: int, options: Any, env: Any) -> str:
        return _picture(str(tokens[index].attrs["src"]), tokens[index].content, env["find"])

    def html_inline(self, tokens: Tokens, index: int, options: Any, env: Any) -> str:
        tag = tokens[index].content
        if image := _IMAGE_TAG.match(tag):
            return _picture(image[1], "", env["find"])
        return "<br>" if _PLAIN_TAG.fullmatch(tag) else _quiet(tag)

    def fence(self, tokens: Tokens, index: int, options: Any, env: Any) -> str:
        language = tokens[index].info.strip().lower()
        if language == "math":
            return self.math_block(tokens, index)
        return str(
            code.listing(tokens[index].content, "py" if language in ("py", "python") else "")
        )

    def math_inline(self, tokens: Tokens, index: int, *_: Any) -> str:
        return str(mathml.formula(tokens[index].content, False))

    def math_block(self, tokens: Tokens, index: int, *_: Any) -> str:
        return f'<span class="formula">{mathml.formula(tokens[index].content.strip(), True)}</span>'

    math_inline_double = amsmath = math_block


_parser = MarkdownIt("commonmark").enable(["table", "strikethrough"]).disable("html_block")
_parser.use(dollarmath_plugin, allow_digits=False, allow_labels=False, double_inline=True)
_parser.use(amsmath_plugin)
_renderer = _Renderer()


def markdown(text: str, find_picture: FindPicture = lambda address: "") -> Markup:
    return Markup(_renderer.render(_parse(text), _parser.options, {"find": find_picture}))


def headings(text: str) -> list[Heading]:
    tokens = _parse(text)
    return [
        Heading(int(token.tag[1]), tokens[index + 1].content, token.map[0])
        for index, token in enumerate(tokens)
        if token.type == "heading_open" and token.map
    ]


@lru_cache(128)  # Most of a notebook's cells are the same for the whole class.
def _parse(text: str) -> list[Token]:
    return _parser.parse(printable(text))


def _quiet(text: str) -> str:
    return f'<span class="quiet">{escape(text)}</span>'


def _picture(address: str, description: str, find: FindPicture) -> str:
    address = unquote(address[:_ADDRESS_LENGTH])
    if picture := find(address):
        source = escape(picture_address(picture))
        return f'<img alt="{escape(description or address)}" src="{source}">'
    name = "one that is written into the text" if address.startswith("data:") else address
    return _quiet(f"[A picture that is not shown: {name}]")
