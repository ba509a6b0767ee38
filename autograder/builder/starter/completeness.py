"""What the starter lacks, and what it takes from the solution whole."""

from __future__ import annotations

import html
import posixpath
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote, urlsplit

from autograder.builder.course import Files, Source, cells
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


def unmarked(
    source: Source, config: Config, solution: Files, starter: Files, folders: Sequence[str] = ()
) -> Iterator[str]:
    """A file to submit is one to write in, unless it is a module that the others build on."""
    for name in config.submit:
        in_folder = name.startswith(tuple(folders))
        is_meant = (source.assignment / name).exists() or (in_folder and name in config.starter)
        is_whole = starter.get(name) == solution[name] and solution[name].strip()
        if is_whole and not (is_meant or _is_imported(name, config, starter)):
            remedy = "name it under `starter`" if in_folder else "take it out of `submit`"
            yield (
                f"{source.solution / name} has no marked answer, so students would get the very "
                f"file that they are to submit. Mark its answers. If it has none, {remedy}, or put "
                f"the copy that students get in {source.assignment}."
            )


def broken_links(config: Config, starter: Files, supplied: Files) -> Iterator[str]:
    """Students have the supplied files and the documents too, and make those that they submit."""
    known = {*starter, *supplied, *config.documents, *config.submit}
    for name in (name for name in starter if not name.startswith("data/")):
        for path in (path for path in linked(name, starter[name]) if path not in known):
            yield f"The starter's {name} links to {path}, which students do not get."


def linked(name: str, data: bytes) -> Iterator[str]:
    """The files that a page links to or shows."""
    for address in map(urlsplit, dict.fromkeys(_addresses(name, data))):
        # As on GitHub, an address that begins with a slash starts from the top folder.
        path = posixpath.normpath(Path(name).parent / unquote(address.path)).lstrip("/")
        if address.path and Path(path).suffix and not (address.scheme or address.netloc):
            yield path


def _addresses(name: str, data: bytes) -> Iterator[str]:
    """Where the links and images of a page, or of a notebook's prose, lead."""
    is_page = name.lower().endswith((".md", ".markdown", ".html", ".ipynb"))
    for kind, text, _ in cells(name, data) if is_page else []:
        if kind == "markdown":
            from markdown_it import MarkdownIt  # Slow to import.
            from mdit_py_plugins.dollarmath import dollarmath_plugin

            page = MarkdownIt().use(dollarmath_plugin, double_inline=True).render(text)
            yield from map(html.unescape, _ADDRESS.findall(re.sub(r"(?s)<!--.*?-->", "", page)))
