"""A file's text with only some of its pieces. Every line that stays keeps its number."""

from __future__ import annotations

import ast
import copy
import io
import itertools
import tokenize
from collections.abc import Collection, Iterator

from autograder.builder.pruning.code import Code
from autograder.builder.pruning.pieces import Import, Piece


def keep_only(code: Code, file: str, kept: Collection[Piece]) -> str:
    """Comments and the docstrings of files and classes go too, as they may tell of what is cut."""
    if all(piece in kept for piece in code.pieces[file]):
        return code.texts[file]
    data = _without_comments(code.texts[file]).encode()  # The tree counts columns in bytes.
    starts = [0, *itertools.accumulate(len(line) + 1 for line in data.split(b"\n"))]
    changes = sorted(_changes(code, file, kept), key=lambda change: _start(change[0]), reverse=True)
    for statement, replacement in changes:
        line, column = _start(statement)
        start = starts[line - 1] + column
        end = starts[(statement.end_lineno or line) - 1] + (statement.end_col_offset or 0)
        line_end = b"\\\n" if data[end:].lstrip(b" \t").startswith(b";") else b"\n"
        padding = line_end * data.count(b"\n", start, end)
        data = data[:start] + replacement.encode() + padding + data[end:]
    return data.decode()


def _changes(code: Code, file: str, kept: Collection[Piece]) -> Iterator[tuple[ast.stmt, str]]:
    """Each statement that has to change, with the one line that takes its place."""
    statements: dict[ast.stmt, list[Piece]] = {each: [] for each in code.trees[file].body}
    for piece in code.pieces[file]:
        if piece.parent is None or piece.parent in kept:
            statements.setdefault(piece.statement, []).extend([piece] if piece in kept else [])
    for statement, staying in statements.items():
        if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant):
            yield statement, '""'
        elif not staying:
            yield statement, "pass"
        elif isinstance(statement, Import) and len(staying) < len(statement.names):
            shorter = copy.copy(statement)
            shorter.names = [vars(piece.own)["names"][0] for piece in staying]
            yield statement, ast.unparse(shorter)


def _start(statement: ast.stmt) -> tuple[int, int]:
    decorators = getattr(statement, "decorator_list", None)
    return (decorators[0] if decorators else statement).lineno, statement.col_offset


def _without_comments(text: str) -> str:
    lines = text.split("\n")
    for token in tokenize.generate_tokens(io.StringIO(text).readline):
        if token.type == tokenize.COMMENT:
            line = lines[token.start[0] - 1]
            lines[token.start[0] - 1] = line.removesuffix(token.string)
    return "\n".join(lines)
