"""Names that a test file imports and the submission lacks.

Under pytest, one missing name fails its whole file. Here it fails only the tests that use it.
"""

from __future__ import annotations

import ast
import contextlib
import functools
from collections.abc import Iterator
from pathlib import Path


def is_looked_for(name: str, tests: Path) -> bool:
    """Whether a test file's top level is ready for a name's absence, and so must be told of it."""
    return any(name in _looked_for(text) for text in _texts(tests) if name.encode() in text)


def is_probe(name: str, tests: Path, of_module: bool) -> bool:
    """Whether it is pytest that asks for a name, as it does of everything in a test file.

    pytest's names all begin with an underscore, but so can a helper that a test imports.
    """
    may_be_helper = of_module and not name.startswith("__")
    is_helper = may_be_helper and any(name.encode() in text for text in _texts(tests))
    return name.startswith("_") and not is_helper


@functools.cache  # pytest's collection asks each handle for many names that it lacks.
def _texts(tests: Path) -> list[bytes]:
    return [path.read_bytes() for path in tests.rglob("*.py")]


@functools.cache
def _looked_for(text: bytes) -> frozenset[str]:
    with contextlib.suppress(SyntaxError, ValueError):
        return frozenset(_names_looked_for(ast.parse(text), in_try=False))
    return frozenset()


def _names_looked_for(node: ast.AST, in_try: bool) -> Iterator[str]:
    match node:
        case ast.Call(ast.Name("hasattr"), [_, ast.Constant(str(name))]):
            yield name
        case ast.Call(ast.Name("getattr"), [_, ast.Constant(str(name)), _]):
            yield name
        case ast.alias(name) | ast.Attribute(_, name) if in_try:
            yield name
    # A function's body runs later, when a missing name is missing in any case.
    is_function = isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
    for child in getattr(node, "decorator_list", []) if is_function else ast.iter_child_nodes(node):
        yield from _names_looked_for(child, in_try or isinstance(node, ast.Try))
