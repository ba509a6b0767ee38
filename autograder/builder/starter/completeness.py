"""What the starter lacks, and what it takes from the solution whole."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit

from markdown_it import MarkdownIt
from mdit_py_plugins.dollarmath import dollarmath_plugin

from autograder.builder.course import Files, Source
from autograder.builder.starter import leaks
from autograder.model.config import Config
from autograder.model.text import decode

_IMPORT = re.compile(r"^\W*((?:from|import) .*)", re.MULTILINE)
_ADDRESS = re.compile(r"""<\w[^<>]*\s(?:src|href)=["']([^"']*)""")


def lacking(source: Source, config: Config, solution: Files, starter: Files) -> list[str]:
    """The solution's files that students would not have after putting in every answer."""
    return [
        name
        for name in sorted(solution.keys() - starter.keys())
        if not (name in config.submit and is_marked(source, name))
        if (
            _is_imported(name, config, starter)
            if name.endswith(".py")
            else name not in config.submit
        )
    ]


def is_marked(source: Source, name: str) -> bool:
    return "BEGIN SOLUTION" in decode((source.solution / name).read_bytes())


def _is_imported(name: str, config: Config, starter: Files) -> bool:
    """Whether another file that students complete imports this module, or is in this package."""
    module = Path(name.removesuffix("/__init__.py")).stem
    return any(
        module in Path(other).parent.parts
        or any(module in re.findall(r"\w+", line) for line in _IMPORT.findall(decode(data)))
        for other, data in starter.items()
        if other != name and other in config.submit
    )


def unmarked(source: Source, config: Config, solution: Files, starter: Files) -> Iterator[str]:
    """A file to submit is one to write in, unless it is a module that the others build on."""
    for name in config.submit:
        is_whole = starter.get(name) == solution[name] and not (source.assignment / name).exists()
        if is_whole and solution[name].strip() and not _is_imported(name, config, starter):
            yield (
                f"{source.solution / name} has no marked answer, so students would get the very "
                "file that they are to submit. Mark its answers. If it has none, take it out of "
                f"`submit`, or put the copy that students get in {source.assignment}."
            )


def broken_links(config: Config, starter: Files, supplied: Files) -> Iterator[str]:
    """Students have the supplied files and the documents too, and make those that they submit."""
    known = {*starter, *supplied, *config.documents, *config.submit}
    for name in (name for name in starter if not name.startswith("data/")):
        for address in map(urlsplit, dict.fromkeys(_addresses(name, starter[name]))):
            path = posixpath.normpath(Path(name).parent / unquote(address.path))
            is_file = address.path and Path(path).suffix and not (address.scheme or address.netloc)
            if is_file and path not in known:
                yield f"The starter's {name} links to {path}, which students do not get."


def _addresses(name: str, data: bytes) -> Iterator[str]:
    """Where the links and images of a page, or of a notebook's prose, lead."""
    texts = [decode(data)] if name.lower().endswith((".md", ".markdown", ".html")) else []
    if name.endswith(".ipynb"):
        texts = [text for kind, text, _ in leaks.cells(Path(name), data) if kind == "markdown"]
    for text in texts:
        for block in MarkdownIt().use(dollarmath_plugin, double_inline=True).parse(text):
            for token in block.children or [block]:
                yield from (str(token.attrs[key]) for key in token.attrs.keys() & {"src", "href"})
                if token.type.startswith("html_"):
                    yield from _ADDRESS.findall(re.sub(r"(?s)<!--.*?-->", "", token.content))
