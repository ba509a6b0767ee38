"""Which of a notebook's names some statements set, change and read."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from dataclasses import dataclass, field

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
# These fields are evaluated before the others of their node, though they are listed after some.
_FIRST = ("value", "iter")


@dataclass
class Names:
    reads: set[str] = field(default_factory=set)  # It reads these before it has set them.
    sets: set[str] = field(default_factory=set)  # A star import sets "*".
    changes: set[str] = field(default_factory=set)  # It calls a method of these, or sets a part.


def of(nodes: Iterable[ast.AST]) -> Names:
    names = Names()
    for node in nodes:
        _visit(node, names)
    return names


def is_inert(statement: ast.stmt) -> bool:
    """Whether a statement only defines something, so that no answer can make it fail."""
    if isinstance(statement, ast.Assign):
        return not of([statement]).reads
    return isinstance(statement, ast.Import | ast.ImportFrom | ast.FunctionDef | ast.ClassDef)


def restored(statements: Iterable[ast.stmt]) -> set[str]:
    """The names that are saved under another name and later put back."""
    copies = {
        (node.targets[0].id, node.value.id)
        for statement in statements
        for node in ast.walk(statement)
        if isinstance(node, ast.Assign)
        and isinstance(node.targets[0], ast.Name)
        and isinstance(node.value, ast.Name)
    }
    return {name for name, other in copies if (other, name) in copies}


def _visit(node: ast.AST, names: Names) -> None:
    if isinstance(node, (*_FUNCTIONS, *_COMPREHENSIONS, ast.ClassDef)):
        inner = of(_children(node))
        own = inner.sets if isinstance(node, _FUNCTIONS) else set()
        names.reads |= inner.reads - own - names.sets
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            names.sets.add(node.name)
        return
    match node:
        case ast.Name(id=name, ctx=ast.Store()) | ast.arg(arg=name):
            names.sets.add(name)
        case ast.ExceptHandler(name=str(name)) | ast.MatchAs(name=str(name)):
            names.sets.add(name)
        case ast.Name(id=name) | ast.AugAssign(target=ast.Name(id=name)):
            names.reads |= {name} - names.sets
        case ast.alias():
            names.sets.add(node.asname or node.name.partition(".")[0])
        case ast.Expr(value=ast.Call(func=ast.Attribute(value=owner))):
            names.changes |= _root(owner)
        case (
            ast.Attribute(ctx=ast.Store() | ast.Del()) | ast.Subscript(ctx=ast.Store() | ast.Del())
        ):
            names.changes |= _root(node)
    for child in _children(node):
        _visit(child, names)


def _children(node: ast.AST) -> list[ast.AST]:
    """A node's children, in about the order in which Python evaluates them."""
    order = ("generators",) if isinstance(node, _COMPREHENSIONS) else _FIRST
    fields = sorted(ast.iter_fields(node), key=lambda each: each[0] not in order)
    values = [
        each for _, value in fields for each in (value if isinstance(value, list) else [value])
    ]
    return [value for value in values if isinstance(value, ast.AST)]


def _root(node: ast.expr) -> set[str]:
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return {node.id} if isinstance(node, ast.Name) else set()
