"""What a check has to repeat of the tests before it.

nbgrader runs its tests in the notebook's own namespace, so each can use what the earlier ones
left there. Each of our checks has a copy of the notebook's state to itself.
"""

from __future__ import annotations

import ast
import builtins
import itertools
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeGuard

from autograder.importers.masters import names

# How many of the earlier tests a check repeats whole, for their effect on the student's objects.
AS_NEEDED, SINCE_LAST_CELL, ALL_EARLIER = range(3)


@dataclass(frozen=True, order=True)
class _Place:
    step: int  # This is the number of the statement's cell.
    index: int


class Carrier:
    """Follows the cells of one notebook in order, and remembers which statements made each name."""

    def __init__(self) -> None:
        self._statements: dict[int, list[ast.stmt]] = {}
        self._needs: dict[_Place, set[_Place]] = {}
        self._origins: dict[str, set[_Place]] = {}
        self._known = set(dir(builtins))
        self._helpers: dict[str, ast.FunctionDef] = {}
        self._last_cell = -1
        self._left: set[_Place] = set()

    def cell(self, step: int, statements: Sequence[ast.stmt], is_locked: bool) -> None:
        """Follow a cell that is no test."""
        if not statements:
            return
        self._last_cell, used = step, names.of(statements)
        needed = self._needed(used.reads)
        self._left |= needed
        # The notebook now holds these names itself. An import is still repeated, which is free.
        for name, places in list(self._origins.items()):
            is_held = places <= needed and not all(map(self._is_import, places))
            if is_held or name in used.sets - {"*"}:
                del self._origins[name]
        self._known |= used.sets
        self._helpers = {
            name: each for name, each in self._helpers.items() if name not in used.sets
        }
        if is_locked:
            self._helpers |= {each.name: each for each in statements if _is_helper(each)}

    def test(self, step: int, statements: list[ast.stmt], replay: int) -> str:
        """Follow a test, and return the code that has to come before it."""
        needed = self._needed(names.of(statements).reads)
        first = {AS_NEEDED: step, SINCE_LAST_CELL: self._last_cell, ALL_EARLIER: -1}[replay]
        whole = {each for each in self._statements if each > first}
        # A test that stops early sets nothing more, so the one that needs it fails with it.
        whole |= {p.step for p in needed if p.step > self._last_cell and not self._is_sure(p)}
        for place, needs in self._needs.items():
            needed |= needs if place.step in whole else set()
        self._record(step, statements)
        return "\n".join(self._repeated(needed))

    def helpers(self, statements: Sequence[ast.stmt]) -> str:
        """The functions of read-only cells that a test calls. nbgrader restores those to grade."""
        calls = [n for each in statements for n in ast.walk(each) if isinstance(n, ast.Call)]
        wanted = {ast.unparse(call.func) for call in calls} & names.of(statements).reads
        found: dict[str, ast.FunctionDef] = {}
        while more := {n: each for n, each in self._helpers.items() if n in wanted - found.keys()}:
            found |= more
            wanted = names.of(more.values()).reads
        return "\n".join(map(ast.unparse, found.values()))

    def left_by(self, step: int) -> str:
        """The statements of a test that later cells need. Ask once every cell has been followed."""
        return "\n".join(ast.unparse(self._at(p)) for p in sorted(self._left) if p.step == step)

    def _record(self, step: int, statements: list[ast.stmt]) -> None:
        self._statements[step], restored = statements, names.restored(statements)
        for index, statement in enumerate(statements):
            place, used = _Place(step, index), names.of([statement])
            self._needs[place] = needs = {place, *self._needed(used.reads)}
            # Only these certainly replace a name. `import a.b` adds to what `import a.c` set.
            is_final = isinstance(statement, ast.Assign | ast.FunctionDef | ast.ClassDef)
            is_final |= isinstance(statement, ast.ImportFrom) and "*" not in used.sets
            for name in used.sets - restored:
                earlier = set() if is_final else self._origins.get(name, set())
                self._origins[name] = needs | earlier
                self._helpers.pop(name, None)
            for name in used.changes & self._origins.keys():
                if not all(map(self._is_import, self._origins[name])):
                    self._origins[name] = needs | self._origins[name]
            self._known |= used.sets

    def _needed(self, reads: set[str]) -> set[_Place]:
        """The statements behind some names, and behind those that their functions read."""
        places: set[_Place] = set()
        while True:
            reads = reads | ({"*"} if reads - self._known else set())
            more = {place for name in reads for place in self._origins.get(name, ())} - places
            if not more:
                return places
            places |= more
            late = [s for s in map(self._at, more) if isinstance(s, ast.FunctionDef | ast.ClassDef)]
            reads = names.of(late).reads

    def _repeated(self, places: Iterable[_Place]) -> Iterable[str]:
        for _, group in itertools.groupby(sorted(places), lambda place: place.step):
            statements = [each for each in map(self._at, group) if not _is_docstring(each)]
            sure = list(itertools.takewhile(names.is_inert, statements))
            yield from map(ast.unparse, sure)
            if rest := "\n".join(map(ast.unparse, statements[len(sure) :])):
                yield "try:  # This repeats an earlier check, for what it leaves behind."
                yield f"{textwrap.indent(rest, '    ')}\nexcept Exception:\n    pass"

    def _at(self, place: _Place) -> ast.stmt:
        return self._statements[place.step][place.index]

    def _is_import(self, place: _Place) -> bool:
        return isinstance(self._at(place), ast.Import | ast.ImportFrom)

    def _is_sure(self, place: _Place) -> bool:
        """Whether nothing before a statement, in its own test, can keep it from running."""
        before = self._statements[place.step][: place.index]
        return all(names.is_inert(each) or _is_docstring(each) for each in before)


def _is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def _is_helper(statement: ast.stmt) -> TypeGuard[ast.FunctionDef]:
    """Whether this is a function that means the same when it is defined again."""
    if not isinstance(statement, ast.FunctionDef) or statement.decorator_list:
        return False
    has_state = any(isinstance(node, ast.Global) for node in ast.walk(statement))
    return not has_state and not names.of([statement.args]).reads
