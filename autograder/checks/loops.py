"""Finding the loops in a function and in everything of the student's that it calls."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from autograder.checks.files import syntax_tree
from autograder.model.errors import Fault
from autograder.proxy.context import current

_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_PRINTS = {"print", "pprint", "write", "debug", "info", "warning", "warn"}
_SHOWS = _PRINTS | {"plot", "scatter", "annotate", "text", "axhline", "axvline", "savefig", "grid"}


@dataclass(frozen=True)
class Loop:
    file: str
    line: int
    function: str
    inside: Loop | None  # The loop that it runs in, perhaps in a caller.

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}, in {self.function}"


def loops(function: str, skip: Sequence[str] = ()) -> list[Loop]:
    """The loops and comprehensions that "module.function" reaches, other than through `skip`.

    Loops that only print or plot are left out, as are those over a tuple that is written out.
    """
    module, _, name = function.rpartition(".")
    file = f"{module.replace('.', '/')}.py"
    syntax_tree(file)
    if not (start := _lookup(file, name, set())):
        raise current().session.blame.undefined(module, name)
    skipped = {found[1] for each in skip for found in _find(each) if found not in start}
    search = _Search(skipped)
    for found in start:
        search.enter(*found, None)
    return list(dict.fromkeys(search.found))


def _find(function: str) -> list[tuple[str, ast.AST]]:
    module, _, name = function.rpartition(".")
    return _lookup(f"{module.replace('.', '/')}.py", name, set())


@cache
def _tree(file: str) -> ast.Module | None:
    try:
        return None if (current().session.bundle.supplied / file).exists() else syntax_tree(file)
    except Fault:
        return None


@cache
def _top_level(node: ast.AST) -> list[ast.AST]:
    found: list[ast.AST] = []
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt | ast.ExceptHandler):
            found += [child] if isinstance(child, _DEFINITIONS) else [child, *_top_level(child)]
    return found


def _lookup(file: str, name: str, seen: set[tuple[str, str]]) -> list[tuple[str, ast.AST]]:
    """What a global name stands for, following imports between the student's files."""
    tree = _tree(file) or _tree(file := f"{file.removesuffix('.py')}/__init__.py")
    if not tree or (file, name) in seen:
        return []
    seen.add((file, name))
    found: list[tuple[str, ast.AST]] = []
    for node in _top_level(tree):
        if isinstance(node, _DEFINITIONS) and node.name == name:
            found = [(file, node)]  # A later definition replaces an earlier one.
        elif isinstance(node, ast.Assign) and name in [getattr(t, "id", "") for t in node.targets]:
            # An alias or a lambda runs on each call. A constant's comprehension does not.
            found += [] if isinstance(node.value, _COMPREHENSIONS) else [(file, node.value)]
    return found or _imported(tree, file, name, seen)


def _imported(
    tree: ast.AST, file: str, name: str, seen: set[tuple[str, str]]
) -> list[tuple[str, ast.AST]]:
    """`name` is "helper", or "module.helper"."""
    found = []
    for node in _imports(tree):
        base = []
        if isinstance(node, ast.ImportFrom):
            base = file.split("/")[: -node.level] + (node.module.split(".") if node.module else [])
        for alias in node.names:
            bound = alias.asname or alias.name
            if alias.name == "*":
                path = [*base, name]
            elif name == bound or name.startswith(f"{bound}."):
                path = [*base, *f"{alias.name}{name.removeprefix(bound)}".split(".")]
            else:
                continue
            found += _lookup("/".join(path[:-1]) + ".py", path[-1], seen)
    return found


@cache
def _imports(tree: ast.AST) -> list[ast.Import | ast.ImportFrom]:
    return [node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)]


@cache
def _locals(function: ast.AST) -> set[str]:
    return {
        node.arg if isinstance(node, ast.arg) else node.id
        for node in ast.walk(function)
        if isinstance(node, ast.arg) or (isinstance(node, ast.Name) and type(node.ctx) is ast.Store)
    }


def _dotted(node: ast.AST) -> str:
    """A name such as `module.helper`, or nothing for any other expression."""
    if isinstance(node, ast.Attribute):
        return (owner := _dotted(node.value)) and f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def _called(node: ast.AST) -> str:
    function = getattr(node, "func", None)
    return getattr(function, "id", None) or getattr(function, "attr", "")


def _only_shows(body: Sequence[ast.stmt]) -> bool:
    """Whether statements print or plot, and otherwise at most name things for that purpose."""
    nodes = [node for statement in body for node in ast.walk(statement)]
    statements = [node for node in nodes if isinstance(node, ast.stmt)]
    shows = [s for s in statements if isinstance(s, ast.Expr) and _called(s.value) in _SHOWS]

    def harmless(statement: ast.stmt) -> bool:
        if isinstance(statement, ast.Assign):
            uses = {n.id for n in ast.walk(statement.value) if isinstance(n, ast.Name)}
            return all(isinstance(t, ast.Name) and t.id not in uses for t in statement.targets)
        return statement in shows or isinstance(statement, ast.If | ast.For | ast.Continue)

    return bool(shows) and all(map(harmless, statements))


class _Search:
    def __init__(self, skipped: set[ast.AST]) -> None:
        self.skipped = skipped
        self.found: list[Loop] = []
        self.entered: set[tuple[ast.AST, Loop | None]] = set()
        self.active: list[ast.AST] = []

    def enter(self, file: str, node: ast.AST, inside: Loop | None) -> None:
        if node in self.skipped or node in self.active or (node, inside) in self.entered:
            return
        self.entered.add((node, inside))
        self.active.append(node)
        self.visit(file, node, getattr(node, "name", "a lambda"), _locals(node), inside)
        self.active.pop()

    def visit(
        self, file: str, node: ast.AST, name: str, local: set[str], inside: Loop | None
    ) -> None:
        if isinstance(node, ast.Call) and _called(node) in _PRINTS:
            return
        if isinstance(node, ast.For | ast.While) and _only_shows(node.body):
            return
        if isinstance(node, ast.Raise):
            return
        outside = inside
        for over in _iterates(node):
            if not isinstance(over, ast.Tuple | ast.List):
                inside = Loop(file, getattr(node, "lineno", 0), name, inside)
                self.found.append(inside)
        if (dotted := _dotted(node)) and dotted.partition(".")[0] not in local:
            for found in _lookup(file, dotted, set()):
                self.enter(*found, inside)
        for child in ast.iter_child_nodes(node):
            before = isinstance(node, ast.For) and child is node.iter
            self.visit(file, child, name, local, outside if before else inside)


def _iterates(node: ast.AST) -> list[ast.expr]:
    """What a node loops over: one item for each loop that it is."""
    if isinstance(node, ast.For):
        return [node.iter]
    if isinstance(node, ast.While):
        return [node.test]
    if isinstance(node, _COMPREHENSIONS):
        return [generator.iter for generator in node.generators]
    if isinstance(node, ast.Call) and _dotted(node.func) == "map":
        return node.args[1:2]
    return []
