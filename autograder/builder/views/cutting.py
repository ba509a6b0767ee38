"""Cutting the tests' files down to each view, and finding the secrets that cannot be cut out."""

from __future__ import annotations

import ast
import copy
import io
import itertools
import tokenize
import unittest
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, TypedDict

from autograder.builder.views import pieces, reach
from autograder.builder.views.pieces import MADE_TESTS, Function, Import, Piece
from autograder.builder.views.reach import Code, Reach, path_of
from autograder.model.results import ISOLATED, GradedTest

View = dict[str, str | None]  # Each file's pruned text, or None if it is as the author wrote it.


class Cuts(TypedDict):
    views: dict[str, View]
    names: dict[str, dict[str, list[str]]]  # What each view's files define, for the build to print.
    reasons: dict[str, str]  # Why some isolated tests have to join those in a worker, by their id.
    edits: list[str]  # What the author has to change, each beginning with its file.


def make(texts: dict[str, str], described: list[dict[str, Any]]) -> Cuts:
    """`texts` has all the Python files. A worker's view gets its data files later."""
    tests = [GradedTest(**each) for each in described]
    code = Code(texts, [test.id for test in tests])
    cuts = Cuts(views={ISOLATED: _for_runner(code, texts, tests)}, names={}, reasons={}, edits=[])
    for name in dict.fromkeys(test.view for test in tests if test.in_worker):
        own = [test for test in tests if test.view == name]
        rest = [test for test in tests if test.view != name]
        ours = Reach(code, [test.id for test in own])
        _find_obstacles(ours, own, rest, cuts)
        others = reach.of_each_file(code, [test.id for test in rest])
        ours = reach.with_unnamed(ours, others, _is_for_its_effect if rest else lambda _: True)
        cuts["views"][name] = _pruned(code, ours.files, ours.pieces)
        cuts["names"][name] = {file: _defined(ours, file) for file in ours.files}
    return cuts


def _for_runner(code: Code, files: Iterable[str], tests: Sequence[GradedTest]) -> View:
    """Only what `in_worker` tests alone use is cut, since it may not work through proxies."""
    others = reach.of_each_file(code, [test.id for test in tests if test.in_worker])
    isolated = reach.of_each_file(code, [test.id for test in tests if not test.in_worker])
    shared = {file for each in others for file in each.files}

    def may_add(piece: Piece) -> bool:
        return not (isinstance(piece.own, ast.ClassDef) and piece.file in shared)

    ours = [reach.with_unnamed(each, others, may_add) for each in isolated]
    kept = {piece for each in ours for piece in each.pieces}
    needed = {file for each in ours for file in each.files}
    view: View = dict.fromkeys(set(files) - shared)
    return view | _pruned(code, shared & needed, kept)


def _is_for_its_effect(piece: Piece) -> bool:
    """A definition that no test names could be an answer key, unless it is for unittest itself."""
    is_unittests = bool(piece.parent) and not piece.mentions.binds.isdisjoint(
        dir(unittest.TestCase)
    )
    return is_unittests or not piece.only_defines


def _defined(ours: Reach, file: str) -> list[str]:
    kept = [each for each in ours.code.pieces[file] if each in ours.pieces and not each.is_import]
    names = (name for piece in kept for name in sorted(piece.mentions.binds - {"", MADE_TESTS}))
    return list(dict.fromkeys(names))


# What cannot be cut out


def _find_obstacles(
    ours: Reach, own: Sequence[GradedTest], rest: Sequence[GradedTest], cuts: Cuts
) -> None:
    secret = [test for test in rest if not test.visible and test.visibility != own[0].visibility]
    functions = {test.function for test in own}
    for other in rest:
        is_closed = other in secret or not other.in_worker
        if not is_closed or other.function in functions or not _is_made_by(ours, other):
            continue
        if other in secret:
            cuts["edits"].append(
                f"{other.file}: {other.function} is made by code that {own[0].function} needs "
                "too, so that test's worker would hold it. Move it to a file of its own."
            )
        else:
            cuts["reasons"][other.id] = f"the code that makes it also makes {own[0].function}"
    theirs = {
        p for each in reach.of_each_file(ours.code, [t.id for t in secret]) for p in each.pieces
    }
    for piece, line, name in _stored_for_others(ours.pieces, theirs - ours.pieces):
        cuts["edits"].append(
            f"{piece.file}, line {line}: this set-up runs beside student code for "
            f"{own[0].function}, and only hidden tests read {name}. Move that into those tests, "
            "or into a fixture or a class that only they use."
        )


def _is_made_by(ours: Reach, test: GradedTest) -> bool:
    """A test that has no `def` of its own cannot be cut out of the code that makes it."""
    code, (file, *names) = ours.code, path_of(test.id)
    definition = code.definition(test.id)
    if file not in ours.files or not ours.pieces.issuperset(definition):
        return False
    if definition and not isinstance(definition[-1].own, ast.ClassDef):
        return not definition[-1].is_import and not hasattr(definition[-1].own, "decorator_list")
    every = [piece for pieces in code.pieces.values() for piece in pieces]
    if any(piece.parent and names[-1] in piece.mentions.binds for piece in every):
        return False  # It is inherited, and is cut out of the class that defines it.
    makers = [piece for piece in code.pieces[file] if MADE_TESTS in piece.mentions.binds]
    return not makers or not ours.pieces.isdisjoint(makers)


def _stored_for_others(ours: set[Piece], theirs: set[Piece]) -> list[tuple[Piece, int, str]]:
    """A set-up is never edited, so a worker holds each value that one stores."""
    set_ups = [each for each in ours if isinstance(each.own, Function) and each.is_set_up]
    needed = {name for each in ours - {*set_ups} for name in each.mentions.uses}
    needed |= {name for each in set_ups for name in each.mentions.fixtures}
    stores = [(piece, *each) for piece in set_ups for each in _stores(piece)]
    while more := {n for _, _, stored, read in stores if stored & needed for n in read} - needed:
        needed |= more
    secret = {name for each in theirs for name in each.mentions.uses} - needed
    found = [(p, line, name) for p, line, stored, _ in stores for name in stored & secret]
    firsts = {
        (p.file, name): (p, line, name) for p, line, name in sorted(found, key=lambda f: -f[1])
    }
    return sorted(firsts.values(), key=lambda each: (each[0].file, *each[1:]))


def _stores(set_up: Piece) -> Iterator[tuple[int, set[str], set[str]]]:
    """Each statement's line, the attributes and globals that it changes, and those it reads."""
    function: Any = set_up.own
    for statement in function.body:
        nodes = list(ast.walk(statement))
        attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
        stored = {node.attr for node in attributes if isinstance(node.ctx, ast.Store)}
        own = {node.attr for node in attributes if ast.unparse(node.value) in ("self", "cls")}
        names = {node.id for node in nodes if isinstance(node, ast.Name)} & set_up.mentions.binds
        yield statement.lineno, (stored or own) | names, own
    if pieces.is_fixture(function):
        yield function.lineno, {function.name}, set()


# Cutting


def _pruned(code: Code, files: Iterable[str], kept: set[Piece]) -> View:
    texts = {file: _keep_only(code, file, kept) for file in files}
    return {file: None if text == code.texts[file] else text for file, text in texts.items()}


def _keep_only(code: Code, file: str, kept: Collection[Piece]) -> str:
    """Lines keep their numbers. Comments and docstrings go, as they may tell of what is cut."""
    if all(piece in kept for piece in code.pieces[file]):
        return code.texts[file]
    data = _without_comments(code.texts[file]).encode()  # The tree counts columns in bytes.
    starts = [0, *itertools.accumulate(len(line) + 1 for line in data.split(b"\n"))]
    changes = sorted(_changes(code, file, kept), key=lambda change: _start(change[0]), reverse=True)
    for statement, replacement in changes:
        line, column = _start(statement)
        start = starts[line - 1] + column
        end = starts[(statement.end_lineno or line) - 1] + (statement.end_col_offset or 0)
        line_end = b"\\\n" if data[end:].lstrip(b" \t").startswith(b";") else b"\n"
        padding = line_end * data.count(b"\n", start, end)
        data = data[:start] + replacement.encode() + padding + data[end:]
    return data.decode()


def _changes(code: Code, file: str, kept: Collection[Piece]) -> Iterator[tuple[ast.stmt, str]]:
    """Each statement that has to change, with the one line that takes its place."""
    statements: dict[ast.stmt, list[Piece]] = {each: [] for each in code.trees[file].body}
    for piece in code.pieces[file]:
        if piece.parent is None or piece.parent in kept:
            statements.setdefault(piece.statement, []).extend([piece] if piece in kept else [])
    for statement, staying in statements.items():
        if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant):
            yield statement, '""'
        elif not staying:
            yield statement, "pass"
        elif isinstance(statement, Import) and len(staying) < len(statement.names):
            shorter = copy.copy(statement)
            shorter.names = [vars(piece.own)["names"][0] for piece in staying]
            yield statement, ast.unparse(shorter)


def _start(statement: ast.stmt) -> tuple[int, int]:
    decorators = getattr(statement, "decorator_list", None)
    return (decorators[0] if decorators else statement).lineno, statement.col_offset


def _without_comments(text: str) -> str:
    lines = text.split("\n")
    for token in tokenize.generate_tokens(io.StringIO(text).readline):
        if token.type == tokenize.COMMENT:
            line = lines[token.start[0] - 1]
            lines[token.start[0] - 1] = line.removesuffix(token.string)
    return "\n".join(lines)
