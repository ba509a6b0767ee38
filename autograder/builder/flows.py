"""How values pass from name to name in the tests' set-ups, and what they give to student code.

An attribute goes by its own name, so `self.x` and `cls.x` are both "x". A function's local
variable has the function's place in front of its name.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from autograder.builder.origins import File, Function
from autograder.builder.pruning.code import Code
from autograder.builder.pruning.pieces import Piece

# These helpers give student code's objects. The others pass on all but their first argument.
_GIVE_STUDENTS = {"notebook", "library"}
_PASS_ON = {"expect", "operate", "run", "map"}
_COLLECTIONS = (ast.Dict, ast.List, ast.Tuple, ast.DictComp, ast.ListComp, ast.GeneratorExp)


@dataclass(frozen=True)
class Step:
    """An expression, and the names that its value is given to or that it changes."""

    value: ast.expr
    targets: frozenset[str]
    scope: str = ""
    local: frozenset[str] = frozenset()
    is_entry: bool = False  # It fills one entry of a collection.
    writes: bool = False  # It writes the file that its target names.

    @property
    def line(self) -> int:
        return self.value.lineno

    def names_in(self, node: ast.AST) -> set[str]:
        return {name for each in ast.walk(node) if (name := _name(each, self.scope, self.local))}


class Flows:
    def __init__(self, code: Code, modules: Collection[str], steps: list[Step]) -> None:
        seeds, nodes = set(_GIVE_STUDENTS), list[ast.AST]()
        for tree in code.trees.values():
            seeds |= _imported_from(File(tree, modules), tree)
            nodes += ast.walk(tree)
        # A call such as `os.remove(path)` does not keep its argument in the library.
        imports = [alias for node in nodes if isinstance(node, ast.Import) for alias in node.names]
        self.libraries = {alias.asname or alias.name.partition(".")[0] for alias in imports} - seeds
        self._edges = [(step.names_in(step.value), step.targets - self.libraries) for step in steps]
        aliases = [node for node in nodes if isinstance(node, ast.alias)]
        self._edges += [({a.name}, frozenset([a.asname])) for a in aliases if a.asname]
        self._students = self._closure(seeds)
        every = [piece.own for pieces in code.pieces.values() for piece in pieces]
        self._helpers = {each.name: each for each in every if isinstance(each, Function)}

    def reached_from(self, step: Step) -> set[str]:
        return self._closure(step.targets)

    def inputs(self, step: Step) -> set[str]:
        """The text of each argument that a step gives to student code, itself or by a helper."""
        if step.writes:  # A test works in its worker's folder, where student code can read.
            return {ast.unparse(step.value)}
        return set(self._inputs(step, step.value, set()))

    def has_parts(self, step: Step) -> bool:
        """Whether a step's result is a collection that holds the results of several calls."""
        if step.is_entry or isinstance(step.value, _COLLECTIONS):
            return True
        is_call = isinstance(step.value, ast.Call) and not step.writes
        return is_call and not any(self._passed(step, step.value))

    def _inputs(self, step: Step, within: ast.AST, seen: set[str]) -> Iterator[str]:
        for call in _calls(within):
            yield from map(ast.unparse, self._passed(step, call))
            name = _name(call.func)
            if name in self._helpers.keys() - seen and not self._is_students(step, call.func):
                seen.add(name)
                body = ast.Module(self._helpers[name].body, [])
                if inner := list(self._inputs(Step(step.value, frozenset()), body, seen)):
                    yield from [*inner, *map(ast.unparse, call.args)]

    def _passed(self, step: Step, call: ast.expr) -> Iterator[ast.expr]:
        """The arguments of a call that reach student code, and could tell it something."""
        assert isinstance(call, ast.Call)
        given, name = [*call.args, *(each.value for each in call.keywords)], _name(call.func)
        if name in _PASS_ON and given and (name == "run" or self._is_students(step, given[0])):
            given = given[1:]
        elif name in _GIVE_STUDENTS or not self._is_students(step, call.func):
            given = []
        for argument in given:
            leaves = [n for n in ast.walk(argument) if isinstance(n, ast.Name | ast.Constant)]
            is_blank = not any(getattr(leaf, "value", True) for leaf in leaves)
            if not (is_blank or _name(argument, step.scope, step.local) in self._students):
                yield argument

    def _is_students(self, step: Step, node: ast.AST) -> bool:
        """Whether an expression such as `self.bank.open` starts from one of the student's names."""
        while _name(node, step.scope, step.local) not in self._students:
            match node:
                case ast.Attribute(value=inner) | ast.Subscript(value=inner) | ast.Call(func=inner):
                    node = inner
                case _:
                    return False
        return True

    def _closure(self, names: Iterable[str]) -> set[str]:
        found, size = set(names), -1
        while size != (size := len(found)):
            found |= {each for read, targets in self._edges if read & found for each in targets}
        return found


def steps(piece: Piece) -> list[Step]:
    """The steps of a set-up, or of a statement outside any function."""
    return list(_steps(*_parts(piece)))


def statements_with(piece: Piece, names: set[str]) -> Iterator[tuple[ast.stmt, set[str]]]:
    """A piece's outermost statements that mention any of some names, with what each changes.

    A variable that only one statement has, such as that of a loop, is no change.
    """
    body, scope, local, result = _parts(piece)
    for statement in body:
        nodes = list(ast.walk(statement))
        texts = {str(node.value) for node in nodes if isinstance(node, ast.Constant)}
        if names & {*texts, *(_name(node, scope, local) for node in nodes)}:
            others = (node for each in body if each is not statement for node in ast.walk(each))
            private = {scope + name for name in local} - {_name(n, scope, local) for n in others}
            own = _steps([statement], scope, local, result)
            yield statement, {name for step in own for name in step.targets} - private


def _parts(piece: Piece) -> tuple[list[ast.stmt], str, frozenset[str], str]:
    """A piece's statements, the prefix of its local variables, those, and its function's name."""
    own = piece.statement
    if not isinstance(own, Function):
        return [own], "", frozenset(), ""
    return own.body, f"{piece.file}:{own.lineno}:", assigned_names(own), own.name


def decorators(piece: Piece) -> list[Step]:
    return [Step(each, frozenset()) for each in getattr(piece.own, "decorator_list", [])]


def assigned_names(function: ast.AST) -> frozenset[str]:
    """A function's local variables, other than its parameters."""
    nodes = list(ast.walk(function))
    shared = {name for node in nodes if isinstance(node, ast.Global) for name in node.names}
    stored = [n for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)]
    return frozenset({node.id for node in stored} - shared)


def _steps(body: list[ast.stmt], scope: str, local: frozenset[str], result: str) -> Iterator[Step]:
    """`result` is the name of whatever the function returns or yields."""

    def step(value: ast.expr, *targets: ast.expr) -> Step:
        names = {name for each in targets for name in _changed(each, scope, local)}
        is_entry = any(isinstance(each, ast.Subscript) for each in targets)
        return Step(value, frozenset(names), scope, local, is_entry)

    for node in (each for statement in body for each in _walk(statement)):
        if isinstance(node, ast.Call) and (file := _file_written_by(node)):
            texts = [each.value for each in ast.walk(file) if isinstance(each, ast.Constant)]
            name = str(texts[-1]) if texts else _name(file, scope, local)
            yield Step(node, frozenset([name]), scope, local, writes=True)
        match node:
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(values):
                yield from map(step, values, targets)
            case ast.Assign(targets=targets, value=value):
                yield step(value, *targets)
            case ast.AnnAssign(target, value=value) | ast.AugAssign(target, value=value) if value:
                yield step(value, target)
            case ast.For(target, value) | ast.withitem(value, target) if target:
                yield step(value, target)
            case ast.Return(value) | ast.Yield(value) if value:
                yield Step(value, frozenset([result]), scope, local)
            case ast.Expr(ast.Call(func=ast.Attribute(value=owner)) as value):
                yield step(value, owner)


def _file_written_by(call: ast.Call) -> ast.expr | None:
    """The expression that names the file, if a call writes one."""
    given = [*call.args, *(each.value for each in call.keywords)]
    modes = [each.value for each in given if isinstance(each, ast.Constant)]
    opens_to_write = any(re.fullmatch("[wax][bt+]*", str(mode)) for mode in modes)
    match call.func:
        case ast.Name(id="open") if opens_to_write:
            return given[0]
        case ast.Attribute(value=path, attr="write_text" | "write_bytes"):
            return path
        case ast.Attribute(value=path, attr="open") if opens_to_write:
            return path if len(call.args) < 2 else given[0]
        case ast.Attribute(attr="to_csv" | "to_json" | "savetxt" | "savez") if call.args:
            return given[0]
        case ast.Attribute(value=ast.Name(id="shutil"), attr=name) if name.startswith("copy"):
            return given[1] if len(given) > 1 else None
    return None


def _changed(target: ast.expr, scope: str, local: frozenset[str]) -> Iterator[str]:
    """`self.bank.accounts[0]` is a part of both "bank" and "accounts"."""
    if (name := _name(target, scope, local)) not in ("", "self", "cls"):
        yield name
    for part in getattr(target, "elts", None) or filter(None, [getattr(target, "value", None)]):
        if isinstance(part, ast.expr):
            yield from _changed(part, scope, local)


def _name(node: ast.AST, scope: str = "", local: Collection[str] = ()) -> str:
    if isinstance(node, ast.Name):
        return scope + node.id if node.id in local else node.id
    return node.attr if isinstance(node, ast.Attribute) else ""


def _walk(node: ast.AST) -> Iterator[ast.AST]:
    """The nodes that run when this one does, which leaves out the functions that it defines."""
    if not isinstance(node, Function | ast.Lambda):
        yield node
        for child in ast.iter_child_nodes(node):
            yield from _walk(child)


def _calls(node: ast.AST) -> list[ast.Call]:
    return [each for each in _walk(node) if isinstance(each, ast.Call)]


def _imported_from(file: File, tree: ast.Module) -> set[str]:
    """The names that a file takes from the student's modules."""
    names = {name for name, package in file.origins.items() if package in file.modules}
    if file.starred:
        used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
        names |= used - file.defined - file.origins.keys()
    return names
