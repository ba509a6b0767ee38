"""Finding the uses of `autograder.checks` that cannot work in a worker."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from autograder import checks
from autograder.builder.pruning.code import Code
from autograder.builder.pruning.pieces import Piece
from autograder.worker.testing.helpers import NAMES

_MODULE = "autograder.checks"
_DOTTED = re.compile(r"[\w.]+")


class Unavailable:
    def __init__(self, code: Code) -> None:
        self._meanings = {file: dict(_imported(tree)) for file, tree in code.trees.items()}

    def used_by(self, piece: Piece) -> list[tuple[int, str]]:
        """The line and the full name of each such use."""
        meanings, found = self._meanings[piece.file], []
        outer_names = {*piece.mentions.names, *dict(_imported(piece.own))}
        for node in ast.walk(piece.own):
            if isinstance(node, ast.Name | ast.Attribute) and _DOTTED.fullmatch(ast.unparse(node)):
                first, dot, rest = ast.unparse(node).partition(".")
                if first in meanings and first in outer_names:
                    found.append((node.lineno, meanings[first] + dot + rest))
        if "*" not in [alias.name for alias in getattr(piece.own, "names", ()) if piece.is_import]:
            found += [(piece.own.lineno, name) for _, name in _imported(piece.own)]
        return [(line, name) for line, name in found if not _is_available(name)]


def _imported(tree: ast.AST) -> Iterator[tuple[str, str]]:
    """Each name that an import of the harness binds, with what it stands for."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                if alias.name.partition(".")[0] == "autograder":
                    yield (alias.asname, alias.name) if alias.asname else ("autograder",) * 2
        elif isinstance(node, ast.ImportFrom) and f"{node.module}.".startswith("autograder."):
            for alias in node.names:
                for name in checks.__all__ if alias.name == "*" else [alias.name]:
                    yield alias.asname or name, f"{node.module}.{name}"


def _is_available(name: str) -> bool:
    inside = name.removeprefix(f"{_MODULE}.").partition(".")[0]
    return name in ("autograder", _MODULE) or inside in NAMES
