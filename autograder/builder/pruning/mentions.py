"""What one statement binds, and everything by which it could refer to something else."""

from __future__ import annotations

import ast
import re
import symtable
from collections.abc import Iterator
from dataclasses import dataclass, field

Function = ast.FunctionDef | ast.AsyncFunctionDef
GAP = "\0"  # In a text, this stands for a part that is filled in at run time.
_PLACEHOLDER = re.compile(r"\{[^{}]*\}|%\d*[sd]")


@dataclass
class Mentions:
    binds: set[str] = field(default_factory=set)
    # It changes these in place, as `CASES.append(1)` does.
    changes: set[str] = field(default_factory=set)
    names: set[str] = field(default_factory=set)  # These leave out local variables.
    attributes: set[str] = field(default_factory=set)
    fixtures: set[str] = field(default_factory=set)
    texts: set[str] = field(default_factory=set)  # These are its strings and whole numbers.


def of(statement: ast.stmt) -> Mentions:
    found = Mentions()
    _add_names(symtable.symtable(ast.unparse(statement), "", "exec"), found, top=True)
    for node in ast.walk(statement):
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load):
            found.attributes.add(node.attr)
        elif isinstance(node, Function) and (is_fixture(node) or node.name.startswith("test")):
            found.fixtures |= {each.arg for each in (*node.args.args, *node.args.kwonlyargs)}
    found.texts = set(_texts(statement))
    # A string can be a name too, as in usefixtures("db"), getattr(self, "x") or patch("a.b").
    words = {w for text in found.texts if re.fullmatch(r"[\w.]+", text) for w in text.split(".")}
    found.attributes |= words
    found.fixtures |= words
    found.names |= words if found.names & {"globals", "eval"} else set()
    if isinstance(statement, Function):
        found.binds |= set(_fixture_names(statement))
    elif not isinstance(statement, ast.ClassDef):
        found.changes = set(_changed(statement))
        found.names -= set(_loop_variables(statement))
    return found


def is_fixture(node: ast.AST) -> bool:
    return "fixture" in decorators(node).replace("usefixtures", "")


def decorators(node: ast.AST) -> str:
    return "\n".join(map(ast.unparse, getattr(node, "decorator_list", ())))


def _add_names(table: symtable.SymbolTable, found: Mentions, top: bool) -> None:
    for symbol in table.get_symbols():
        at_top = top or symbol.is_declared_global()
        if at_top and (symbol.is_assigned() or symbol.is_imported()):
            found.binds.add(symbol.get_name())
        # Only a function's own variables hide a global name from all of its lines.
        is_local = isinstance(table, symtable.Function) and (symbol.is_local() or symbol.is_free())
        if symbol.is_referenced() and not is_local:
            found.names.add(symbol.get_name())
    for child in table.get_children():
        _add_names(child, found, top=False)


def _texts(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.Expr(value=ast.Constant()):
            return  # A docstring refers to nothing.
        case ast.Constant(value=str(text)):
            yield from (text, _PLACEHOLDER.sub(GAP, text))
        case ast.Constant(value=int(number)) if number.bit_length() < 64:
            yield str(number)
        case ast.JoinedStr() | ast.BinOp(op=ast.Add()):
            yield _template(node)
    for child in ast.iter_child_nodes(node):
        if not (isinstance(node, ast.JoinedStr) and isinstance(child, ast.Constant)):
            yield from _texts(child)


def _template(node: ast.AST) -> str:
    match node:
        case ast.Constant(value=str(text)):
            return text
        case ast.JoinedStr(values=parts):
            return "".join(map(_template, parts))
        case ast.BinOp(op=ast.Add()):
            return _template(node.left) + _template(node.right)
    return GAP


def _fixture_names(function: Function) -> Iterator[str]:
    for decorator in function.decorator_list if is_fixture(function) else ():
        for keyword in getattr(decorator, "keywords", ()):
            if keyword.arg == "name" and isinstance(keyword.value, ast.Constant):
                yield str(keyword.value.value)


def _changed(statement: ast.stmt) -> Iterator[str]:
    for node in ast.walk(statement):
        match node:
            case ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()):
                yield _root(node)
            case ast.Expr(value=ast.Call(func=ast.Attribute() as method, args=arguments)):
                yield from map(_root, [method, *arguments[:1]])
            case ast.Expr(value=ast.Call(args=[first, *_])):
                yield _root(first)


def _root(node: ast.AST) -> str:
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""


def _loop_variables(statement: ast.stmt) -> Iterator[str]:
    """Two loops that both count with `i` do not depend on each other."""
    for node in ast.walk(statement):
        match node:
            case (
                ast.For(target=target)
                | ast.comprehension(target=target)
                | ast.withitem(optional_vars=ast.expr() as target)
            ):
                yield from (each.id for each in ast.walk(target) if isinstance(each, ast.Name))
