"""A Python file as the pieces that can each be kept or cut."""

from __future__ import annotations

import ast
import copy
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from autograder.builder.pruning import mentions
from autograder.builder.pruning.mentions import Function, Mentions

MADE_TESTS = "<made>"  # A statement that makes tests at run time binds this name.
Import = ast.Import | ast.ImportFrom
# pytest, unittest and Python itself find these by name, though no test mentions them.
_HOOK = re.compile(
    r"(setUp|tearDown)(Class|Module)?|async(SetUp|TearDown)"
    r"|(setup|teardown)(_(module|class|method|function))?"
    r"|pytest_\w+|pytestmark|collect_ignore(_glob)?|__(?!all__)\w+__"
)
# Calling one of these only makes or reads data, so leaving the call out changes nothing else.
_MAKES_DATA = re.compile(
    r"dict|list|set|frozenset|tuple|range|array|tensor|DataFrame|Series|Path|join|open|data_file"
    r"|read(_\w+)?|loads?|loadtxt"
)


@dataclass(eq=False)
class Piece:
    """A statement at the top of a file, in a class of tests or in a set-up; or an imported name."""

    file: str
    statement: ast.stmt  # This is the statement in the file's tree.
    own: ast.stmt  # This is the part of it that no other piece stands for.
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
        return is_hook or "autouse=True" in mentions.decorators(self.own)

    @property
    def only_defines(self) -> bool:
        """Whether running it does nothing but bind a name."""
        if isinstance(self.own, Function | ast.ClassDef):
            return not self.own.decorator_list or mentions.is_fixture(self.own)
        is_assignment = isinstance(self.own, ast.Assign | ast.AnnAssign)
        return is_assignment and not self.mentions.changes and _only_makes_data(self.own)


def split(file: str, tree: ast.Module, test_classes: Collection[str]) -> list[Piece]:
    """A file's pieces, in order. `test_classes` has the classes of tests, and their bases."""
    statements = [each for each in tree.body if not runs_only_as_script(each)]
    pieces = [piece for each in statements for piece in _split(file, each, None, test_classes)]
    imported = {name for piece in pieces if piece.is_import for name in piece.mentions.binds}
    for piece in pieces:
        found = piece.mentions
        is_definition = isinstance(piece.own, Function | ast.ClassDef)
        if not is_definition and found.names & {"setattr", "globals", "locals", "vars"}:
            found.binds.add(MADE_TESTS)
        elif not (piece.parent and isinstance(piece.parent.own, Function)):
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
        return Piece(file, statement, own, parent, mentions.of(own))

    if isinstance(statement, Import):
        yield from (piece(names=[alias]) for alias in statement.names)
    elif isinstance(statement, ast.ClassDef) and (
        statement.name in test_classes or _is_namespace(statement)
    ):
        yield (header := piece(body=[ast.Pass()]))
        for member in statement.body:
            yield from _split(file, member, header, test_classes)
    elif parent and isinstance(statement, ast.FunctionDef) and _HOOK.fullmatch(statement.name):
        stores = {each: name for each in statement.body if (name := _stored_attribute(each))}
        rest = [each for each in statement.body if each not in stores]
        yield (set_up := piece(body=rest or [ast.Pass()]))
        for store, name in stores.items():
            yield (stored := Piece(file, store, store, set_up, mentions.of(store)))
            stored.mentions.binds = {name}
    else:
        yield piece()


def _is_namespace(node: ast.ClassDef) -> bool:
    """Any other helper class stays whole, since student code may call any of its methods."""
    only_values = all(isinstance(each, ast.Assign | ast.Expr) for each in node.body)
    return only_values and not (node.bases or node.decorator_list)


def _stored_attribute(statement: ast.stmt) -> str:
    """The x of `self.x = [1, 2]`, if that is all that the statement does."""
    match statement:
        case ast.Assign(targets=[ast.Attribute(value=ast.Name(id="self" | "cls"), attr=name)]):
            return name if _only_makes_data(statement) else ""
    return ""


def _only_makes_data(statement: ast.stmt) -> bool:
    called = [ast.unparse(node.func) for node in ast.walk(statement) if isinstance(node, ast.Call)]
    return all(_MAKES_DATA.fullmatch(name.rpartition(".")[2]) for name in called)


def runs_only_as_script(statement: ast.stmt) -> bool:
    if not isinstance(statement, ast.If) or statement.orelse:
        return False
    return ast.unparse(statement.test) == "__name__ == '__main__'"
