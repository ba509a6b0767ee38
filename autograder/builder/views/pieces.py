"""A Python file as the pieces that can each be kept or cut, and the names that each one uses."""

from __future__ import annotations

import ast
import copy
import re
import symtable
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

Function = ast.FunctionDef | ast.AsyncFunctionDef
Import = ast.Import | ast.ImportFrom
MADE_TESTS = "<made>"  # A statement that makes tests at run time binds this name.
# pytest, unittest and Python itself find these by name, though no test mentions them.
_HOOK = re.compile(
    r"(setUp|tearDown)(Class|Module)?|async(SetUp|TearDown)"
    r"|(setup|teardown)(_(module|class|method|function))?"
    r"|pytest_\w+|pytestmark|collect_ignore(_glob)?|__(?!all__)\w+__"
)


@dataclass
class Mentions:
    binds: set[str] = field(default_factory=set)
    # It changes these in place, as `CASES.append(1)` does.
    changes: set[str] = field(default_factory=set)
    names: set[str] = field(default_factory=set)  # These leave out local variables.
    attributes: set[str] = field(default_factory=set)
    fixtures: set[str] = field(default_factory=set)
    texts: set[str] = field(default_factory=set)  # Its strings, but for docstrings.

    @property
    def uses(self) -> set[str]:
        return self.names | self.attributes | self.fixtures


@dataclass(eq=False)
class Piece:
    """A statement at the top of a file or in a class of tests; or an imported name."""

    file: str
    statement: ast.stmt  # The statement in the file's tree.
    own: ast.stmt  # The part of it that no other piece stands for.
    parent: Piece | None
    mentions: Mentions

    @property
    def is_import(self) -> bool:
        return isinstance(self.own, Import)

    @property
    def is_implicit(self) -> bool:
        """Whether it is needed wherever its file or class is."""
        if isinstance(self.own, ast.ImportFrom) and (
            self.own.module == "__future__" or self.own.names[0].name == "*"
        ):
            return True
        is_hook = any(map(_HOOK.fullmatch, self.mentions.binds))
        return is_hook or "autouse=True" in _decorators(self.own)

    @property
    def is_set_up(self) -> bool:
        return self.is_implicit or is_fixture(self.own)

    @property
    def only_defines(self) -> bool:
        """Whether it is there to bind a name."""
        kinds = Function | ast.ClassDef | ast.Assign | ast.AnnAssign
        is_definition = isinstance(self.own, kinds) and not self.mentions.changes
        return is_definition and MADE_TESTS not in self.mentions.binds


def split(file: str, tree: ast.Module, test_classes: Collection[str]) -> list[Piece]:
    """A file's pieces, in order. `test_classes` has the classes of tests, and their bases."""
    statements = [each for each in tree.body if not _runs_only_as_script(each)]
    pieces = [piece for each in statements for piece in _split(file, each, None, test_classes)]
    imported = {name for piece in pieces if piece.is_import for name in piece.mentions.binds}
    for piece in pieces:
        found = piece.mentions
        is_definition = isinstance(piece.own, Function | ast.ClassDef)
        if not is_definition and found.names & {"setattr", "globals", "locals", "vars"}:
            found.binds.add(MADE_TESTS)
        else:
            found.binds |= found.changes - imported
    return pieces


def with_bases(classes: set[str], trees: Collection[ast.Module]) -> set[str]:
    """The names of some classes, and of all that they inherit from."""
    definitions = [n for tree in trees for n in ast.walk(tree) if isinstance(n, ast.ClassDef)]
    while True:
        bases = [base for node in definitions if node.name in classes for base in node.bases]
        names = {ast.unparse(base).rpartition(".")[2] for base in bases}
        if names <= classes:
            return classes
        classes = classes | names


def _split(
    file: str, statement: ast.stmt, parent: Piece | None, test_classes: Collection[str]
) -> Iterator[Piece]:
    def piece(**parts: object) -> Piece:
        own = copy.copy(statement)
        vars(own).update(parts)
        return Piece(file, statement, own, parent, mentions_of(own))

    if isinstance(statement, Import):
        yield from (piece(names=[alias]) for alias in statement.names)
    elif isinstance(statement, ast.ClassDef) and (
        statement.name in test_classes or _is_namespace(statement)
    ):
        yield (header := piece(body=[ast.Pass()]))
        for member in statement.body:
            yield from _split(file, member, header, test_classes)
    else:
        yield piece()


def _is_namespace(node: ast.ClassDef) -> bool:
    """Any other helper class stays whole, since student code may call any of its methods."""
    only_values = all(isinstance(each, ast.Assign | ast.Expr) for each in node.body)
    return only_values and not (node.bases or node.decorator_list)


def _runs_only_as_script(statement: ast.stmt) -> bool:
    if not isinstance(statement, ast.If) or statement.orelse:
        return False
    return ast.unparse(statement.test) == "__name__ == '__main__'"


def mentions_of(statement: ast.stmt) -> Mentions:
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
    return "fixture" in _decorators(node).replace("usefixtures", "")


def _decorators(node: ast.AST) -> str:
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
            yield text
    for child in ast.iter_child_nodes(node):
        yield from _texts(child)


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
