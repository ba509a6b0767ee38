"""Reading a template's Markdown, and refusing what would be lost in typesetting.

pandoc has a CommonMark reader of its own, but that takes "$5-$6" for mathematics, and a line of a
formula that starts with "-" for a list. So markdown-it reads the text, and pandoc is given HTML.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from markdown_it import MarkdownIt
from markdown_it.token import Token
from mdit_py_plugins.dollarmath import dollarmath_plugin

from autograder.builder.typesetting import formulas
from autograder.builder.typesetting.images import Picture

_COMMENTS = re.compile(r"(\s*<!--((?!-->).)*-->)+\s*", re.DOTALL)
_LINE_BREAK = re.compile(r"<br\s*/?>", re.IGNORECASE)
# Within a sentence, other words in angle brackets are prose, such as <your name> or List<int>.
_HTML_IN_A_SENTENCE = re.compile(r"</|<\w+[^>]*=|<(img|hr|wbr)\b", re.IGNORECASE)
_LOOSE_FORMULA = re.compile(r"^\$\$\s*(\\|$)")
_MATH_TYPES = {
    "math_inline": "math/tex",
    "math_inline_double": "math/tex; mode=display",
    "math_block": "math/tex; mode=display",
}


@dataclass
class Document:
    html: str = ""
    formulas: list[str] = field(default_factory=list)
    images: dict[str, bytes] = field(default_factory=dict)  # The keys are the paths in `html`.


def read(text: str, load_image: Callable[[str], Picture], image_folder: str) -> Document:
    parser = MarkdownIt("commonmark").enable("table")
    parser.use(
        dollarmath_plugin,
        allow_space=False,
        allow_digits=False,
        allow_labels=False,
        double_inline=True,
    )
    blocks = parser.parse(text)
    _check_tables(blocks, text.split("\n"))
    document = Document()
    for token in [token for block in blocks for token in block.children or [block]]:
        if token.type in ("html_block", "html_inline"):
            _replace_html(token)
        elif token.type in _MATH_TYPES:
            _replace_formula(token, document)
        elif token.type == "text" and _LOOSE_FORMULA.search(token.content):
            raise ValueError(
                f"the mathematics at {token.content[:60]} is cut short; "
                "put an empty line before its first $$ and after its last"
            )
        elif token.type == "image":
            _attach_image(token, load_image(str(token.attrs["src"])), image_folder, document)
    document.html = parser.renderer.render(blocks, parser.options, {})
    return document


def _check_tables(blocks: list[Token], lines: list[str]) -> None:
    """CommonMark's tables drop the cells of a row that is longer than the header."""
    for table in blocks:
        if table.type == "table_open" and table.map:
            rows = lines[table.map[0] : table.map[1]]
            cells = [len(re.split(r"(?<!\\)\|", row.lstrip("> \t").strip("| \t"))) for row in rows]
            for row, count in zip(rows[2:], cells[2:], strict=True):
                if count > cells[1]:
                    raise ValueError(
                        f"the row {row.strip()} has more cells than its table has columns; "
                        r"write a bar inside a cell as \|"
                    )


def _replace_html(token: Token) -> None:
    if _COMMENTS.fullmatch(token.content):
        token.content = ""
    elif token.type == "html_inline" and _LINE_BREAK.fullmatch(token.content):
        token.type = "hardbreak"
    elif token.type == "html_inline" and not _HTML_IN_A_SENTENCE.match(token.content):
        token.type = "text"
    else:
        raise ValueError(
            f"HTML cannot be typeset: {' '.join(token.content.split())[:60]}; "
            "use Markdown, or put it in backticks to show it as code"
        )


def _replace_formula(token: Token, document: Document) -> None:
    formula = formulas.prepare(token.content)
    document.formulas.append(formula)
    token.content = f'<script type="{_MATH_TYPES[token.type]}">{formula}</script>'
    if token.type == "math_block":
        token.content = f"<p>{token.content}</p>"
    token.type = "html_inline"


def _attach_image(token: Token, picture: Picture, folder: str, document: Document) -> None:
    # Images are numbered, because their own names may clash or hold TeX's special characters.
    name = f"{folder}/{len(document.images) + 1}{picture.suffix}"
    document.images[name] = picture.data
    token.attrs |= {"src": name, "width": f"{picture.inches_wide:.3f}in"}
