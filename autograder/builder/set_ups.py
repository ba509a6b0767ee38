"""Finding the hidden inputs that a set-up gives to student code before the visible tests end.

Student code can remember an input, and repeat it in a visible test's feedback. So whatever runs
for a visible test may not pass in anything whose result only hidden tests use. Such a statement is
left out for visible tests, or else refused. This follows names through the tests' source, and is
called on the zip's Python.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from autograder.builder import flows
from autograder.builder.flows import Flows, Step
from autograder.builder.origins import Function
from autograder.builder.pruning import mentions
from autograder.builder.pruning.code import Code, path_of
from autograder.builder.pruning.pieces import Piece
from autograder.builder.pruning.reach import Reach
from autograder.model.left_out import Span

_WHOLE = object()  # This stands for a use of a value that does not pick one fixed part of it.


@dataclass(frozen=True)
class _Leak:
    piece: Piece
    step: Step
    is_whole: bool  # No visible test uses any part of its result.


def examine(
    folder: Path, modules: Sequence[str], visible: list[str], hidden: list[str]
) -> tuple[list[Span], list[tuple[str, int]]]:
    """The statements to leave out for visible tests, and the places where that is not possible."""
    code = Code.read(folder, [*visible, *hidden])
    shown, secret = _groups(code, visible), _groups(code, hidden)
    pieces = list(_run_for(code, shown))
    graph = Flows(code, modules, [step for piece in pieces for step in flows.steps(piece)])
    spans: set[tuple[str, int, int]] = set()
    places = []
    for leak in _leaks(graph, pieces, shown, secret, _hidden_definitions(code, shown, secret)):
        removable = leak.is_whole and _to_leave_out(code, graph, leak, pieces, shown)
        spans.update(removable or ())
        places += [] if removable else [(leak.piece.file, leak.step.line)]
    return [list(span) for span in sorted(spans)], places


@dataclass
class _Group:
    """The tests of one class, or those at the top of one file."""

    reach: Reach
    definitions: set[Piece]
    # For each name that the tests and their helpers use, this has the parts of it that they pick.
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
            case ast.arg(arg=name):  # A test may ask for a fixture only for its side effects.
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


def _leaks(
    graph: Flows, pieces: list[Piece], shown: list[_Group], secret: list[_Group], tests: list[Piece]
) -> list[_Leak]:
    found, public = [], set[str]()
    steps = [(piece, step) for piece in pieces for step in flows.steps(piece)]
    for piece, step in steps:
        if inputs := graph.inputs(step):
            ours, theirs = (_uses(graph, piece, step, groups) for groups in (shown, secret))
            if _is_only_theirs(ours, theirs, graph.has_parts(step)):
                found.append(_Leak(piece, step, is_whole=ours is None))
            elif ours is not None:
                public |= inputs
    found += [_Leak(test, step, False) for test in tests for step in flows.decorators(test)]
    return [leak for leak in found if graph.inputs(leak.step) - public]


def _to_leave_out(
    code: Code, graph: Flows, leak: _Leak, pieces: list[Piece], shown: list[_Group]
) -> list[tuple[str, int, int]]:
    """Every statement that needs a leak's result, or none if any of them has to stay.

    Only the set-ups of a class are sure to run again for its hidden tests.
    """
    names, running = graph.reached_from(leak.step), [g for g in shown if g.runs(leak.piece)]
    spans = []
    for piece in (each for each in pieces if any(group.runs(each) for group in running)):
        is_used = any(group.runs(piece) and names & group.uses.keys() for group in shown)
        for statement, changed in flows.statements_with(piece, names):
            lines = code.texts[piece.file].split("\n")
            does_more = changed - names - graph.libraries
            if is_used or does_more or not (_is_method(piece) and _stands_alone(statement, lines)):
                return []
            spans.append((piece.file, statement.lineno, statement.end_lineno or 0))
    return spans


def _is_method(piece: Piece) -> bool:
    """Whether it is a plain method, whose code the runner can find in its class."""
    decorators = {ast.unparse(each) for each in getattr(piece.own, "decorator_list", [])}
    return bool(piece.parent) and isinstance(piece.own, Function) and decorators <= {"classmethod"}


def _stands_alone(statement: ast.stmt, lines: list[str]) -> bool:
    """Whether `pass` can take the place of a statement's lines, with no effect on the others."""
    before = lines[statement.lineno - 1].encode()[: statement.col_offset]
    after = lines[(statement.end_lineno or 0) - 1].encode()[statement.end_col_offset :]
    nodes = list(ast.walk(statement))
    is_tied = any(isinstance(n, ast.Return | ast.Yield) or _is_super(n) for n in nodes)
    return not (is_tied or before.strip() or after.strip().startswith(b";"))


def _is_super(node: ast.AST) -> bool:
    return isinstance(node, ast.Name) and node.id == "super"
