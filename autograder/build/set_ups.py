"""Finding the hidden inputs that a set-up gives to student code before the visible tests end.

Student code can remember an input, and repeat it in a visible test's feedback. So whatever runs
for a visible test may not pass in anything whose result only hidden tests use. This follows names
through the tests' source, and is called on the zip's Python.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from autograder.build import flows
from autograder.build.flows import Flows, Step
from autograder.build.origins import Function
from autograder.build.pruning import mentions
from autograder.build.pruning.code import Code, path_of
from autograder.build.pruning.pieces import Piece
from autograder.build.pruning.reach import Reach
from autograder.model.cache import files_in
from autograder.model.errors import UserError
from autograder.model.text import decode

_WHOLE = object()  # This stands for a use of a value that does not pick one fixed part of it.


def check(
    folder: Path, assignment: Path, modules: Sequence[str], visible: list[str], hidden: list[str]
) -> None:
    """`folder` has the test files, and `assignment` is where their author keeps them."""
    paths = [path for path in files_in(folder) if path.suffix == ".py"]
    texts = {path.relative_to(folder).as_posix(): decode(path.read_bytes()) for path in paths}
    code = Code(texts, [*visible, *hidden])
    shown, secret = _groups(code, visible), _groups(code, hidden)
    steps = [(piece, step) for piece in _run_for(code, shown) for step in flows.steps(piece)]
    graph = Flows(code, modules, [step for _, step in steps])
    private, public = [], set[str]()
    for piece, step in steps:
        if inputs := graph.inputs(step):
            ours, theirs = (_uses(graph, piece, step, groups) for groups in (shown, secret))
            if _is_only_theirs(ours, theirs, graph.has_parts(step)):
                private.append((piece, step, inputs))
            else:
                public |= inputs
    for piece in _hidden_definitions(code, shown, secret):
        private += [(piece, step, graph.inputs(step)) for step in flows.decorators(piece)]
    for piece, step, inputs in private:
        if inputs - public:
            raise UserError(
                f"{assignment / piece.file}, line {step.line}: this gives student code an input "
                "that only hidden tests use, and it runs for visible tests too. The code could "
                "remember that input, and show it in a visible test's feedback. Move the call into "
                "the hidden tests or a fixture of their own, or give them a file of their own."
            )


@dataclass
class _Group:
    """The tests of one class, or those at the top of one file."""

    reach: Reach
    definitions: set[Piece]
    # For each name that the tests and their helpers use: the parts of it that they pick.
    uses: dict[str, set[object]] = field(default_factory=dict)
    looks_names_up: bool = False

    def runs(self, piece: Piece) -> bool:
        is_function = isinstance(piece.statement, Function)
        return piece in self.reach.pieces if is_function else piece.file in self.reach.files


def _groups(code: Code, test_ids: list[str]) -> list[_Group]:
    by_class: dict[tuple[str, ...], list[str]] = {}
    for test_id in test_ids:
        if path_of(test_id)[0] in code.pieces:
            by_class.setdefault(tuple(path_of(test_id)[:-1]), []).append(test_id)
    groups = []
    for ids in by_class.values():
        group = _Group(Reach(code, ids), {p for each in ids for p in code.definition(each)})
        for piece in group.reach.pieces:
            if isinstance(piece.own, Function | ast.ClassDef) and not _is_set_up(piece):
                _note_uses(group, piece.own)
        groups.append(group)
    return groups


def _note_uses(group: _Group, definition: ast.AST) -> None:
    nodes = list(ast.walk(definition))
    local = flows.assigned_names(definition)
    keys: dict[ast.AST, object] = {}
    for node in nodes:
        match node:
            case ast.Subscript(value=owner, slice=ast.Constant(value=key)):
                keys[owner] = key
            case ast.Attribute(value=owner, attr=key) if key not in dir(dict):
                keys[owner] = key
            case ast.Call(func=ast.Name(id="getattr" | "vars" | "globals" | "eval")):
                group.looks_names_up |= not any(isinstance(a, ast.Constant) for a in node.args)
    for node in nodes:
        match node:
            case ast.Name(id=name, ctx=ast.Load()) if name not in local:
                group.uses.setdefault(name, set()).add(keys.get(node, _WHOLE))
            case ast.Attribute(attr=name, ctx=ast.Load()) | ast.Constant(value=str(name)):
                group.uses.setdefault(name, set()).add(keys.get(node, _WHOLE))
            case ast.arg(arg=name):  # A test may ask for a fixture only for what that does.
                group.uses.setdefault(name, set())


def _is_set_up(piece: Piece) -> bool:
    is_function = isinstance(piece.own, Function)
    return is_function and (piece.is_implicit or mentions.is_fixture(piece.own))


def _run_for(code: Code, groups: list[_Group]) -> Iterator[Piece]:
    """The set-ups, and the statements outside functions, that run for some tests."""
    for pieces in code.pieces.values():
        for piece in pieces:
            in_function = piece.parent and isinstance(piece.parent.own, Function)
            is_statement = not (in_function or isinstance(piece.own, Function | ast.ClassDef))
            if (is_statement or _is_set_up(piece)) and any(each.runs(piece) for each in groups):
                yield piece


def _hidden_definitions(code: Code, shown: list[_Group], secret: list[_Group]) -> list[Piece]:
    """The hidden tests whose decorators run when a visible test's file is imported."""
    files = {file for group in shown for file in group.reach.files}
    hidden = {piece for group in secret for piece in group.definitions}
    hidden -= {piece for group in shown for piece in group.reach.pieces}
    return [piece for file in sorted(files) for piece in code.pieces[file] if piece in hidden]


def _uses(graph: Flows, piece: Piece, step: Step, groups: list[_Group]) -> set[object] | None:
    """The parts of a step's result that some tests use, or None if they do not use it."""
    running, names = [group for group in groups if group.runs(piece)], graph.reached_from(step)
    found = [group.uses[name] for group in running for name in names if name in group.uses]
    found += [{_WHOLE} for group in running if group.looks_names_up]
    return set().union(*(parts or {_WHOLE} for parts in found)) if found else None


def _is_only_theirs(ours: set[object] | None, theirs: set[object] | None, has_parts: bool) -> bool:
    """In a table of results, each entry comes from an input of its own."""
    if theirs is None or ours is None:
        return theirs is not None
    return has_parts and _WHOLE not in ours and bool(theirs - ours)
