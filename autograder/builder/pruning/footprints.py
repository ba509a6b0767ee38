"""Telling which submissions are the same as far as some tests can see."""

from __future__ import annotations

import ast
import hashlib
import re
from collections.abc import Iterable
from pathlib import Path

from autograder.builder.pruning.pieces import runs_only_as_script
from autograder.model.cache import files_in
from autograder.model.text import decode

# With one of these, code can reach a function without naming it, or can read its source.
_INDIRECT = {"getattr", "globals", "vars", "dir", "eval", "exec", "open", "read_text", "read_bytes"}
_INDIRECT |= {"inspect", "runpy", "doctest", "subprocess", "__dict__", "__file__", "__code__"}


def of(folders: list[Path], tests: list[str]) -> list[str]:
    """A key for each folder. `tests` has the text of each file that the tests load.

    Folders with one key differ only in functions that nothing names, or in what only a script runs.
    """
    words = _words(statement for text in tests for statement in _imported(text))
    return [_key(folder, words) for folder in folders]


def _key(folder: Path, tests_words: set[str]) -> str:
    if not folder.is_dir():
        return str(folder)
    files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in files_in(folder)}
    try:
        modules = {name: _imported(decode(files[name])) for name in files if name.endswith(".py")}
    except (SyntaxError, ValueError, RecursionError):
        return str(folder)
    statements = [statement for module in modules.values() for statement in module]
    words = tests_words
    while more := _words(_as_reached(each, words) for each in statements) - words:
        words = words | more
    if words.isdisjoint(_INDIRECT):
        for name, module in modules.items():
            files[name] = "".join(ast.dump(_as_reached(each, words)) for each in module).encode()
    return hashlib.sha256(repr(files).encode()).hexdigest()


def _as_reached(statement: ast.stmt, words: set[str]) -> ast.AST:
    """Of a function that nothing names, only its first line runs."""
    if not isinstance(statement, ast.FunctionDef) or statement.decorator_list:
        return statement
    if statement.name in words or statement.name.startswith("__"):
        return statement
    annotation = statement.returns or ast.Constant(None)
    return ast.Lambda(statement.args, annotation)


def _imported(text: str) -> list[ast.stmt]:
    return [each for each in ast.parse(text).body if not runs_only_as_script(each)]


def _words(nodes: Iterable[ast.AST]) -> set[str]:
    return {word for node in nodes for word in re.findall(r"\w+", ast.unparse(node))}
