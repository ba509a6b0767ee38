"""Writing each test of a master as plain Python that stands alone.

Otter and nbgrader run their tests one after another in the notebook, so each can use what the
earlier ones left. Each of our checks has a snapshot of the notebook to itself, so it begins by
repeating what it needs. The zip's Python runs this file, so it uses only the standard library and
IPython.
"""

from __future__ import annotations

import ast
import builtins
import itertools
import re
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypedDict, TypeGuard

from autograder.builder import parsing
from autograder.model.errors import UserError

# A test is one of otter's doctests, one of its test functions, or a cell of nbgrader's.
Style = Literal["doctest", "function", "cell"]
View = Literal["graded", "shown"]
_GIVES_NOTHING = re.compile(r"print|display|show|assert.*|ok_|eq_")
_QUIETLY = "with contextlib.suppress(Exception), contextlib.redirect_stdout(io.StringIO()):"
# How many of the earlier tests a check repeats whole, for their effect on the student's objects.
AS_NEEDED, SINCE_LAST_CELL, ALL_EARLIER = range(3)
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
# Python evaluates these fields of a node first, though `ast` lists them after others.
_FIRST = ("value", "iter")


class Case(TypedDict):
    graded: str
    shown: str  # The part that students may see.


class Step(TypedDict):
    """A code cell or a test. A cell's code is its only case."""

    kind: Style | Literal["code", "locked"]
    cases: list[Case]
    where: str
    replay: int


class Program(Case):
    helpers: str  # The grader defines these first, in case a student has changed them.
    leaves: str  # Later cells need this much of the test.
    gives_score: bool  # It may end with a value, which nbgrader takes for its score.


def compose(steps: list[Step]) -> list[Program]:
    """A program for each step of a notebook. That of an ordinary cell is empty."""
    graded, shown = _Programs(steps, "graded"), _Programs(steps, "shown")
    return [
        Program(
            graded=graded.programs[number],
            shown=shown.programs[number],
            helpers=graded.helpers[number],
            leaves=shown.carrier.left_by(number),
            gives_score=step["kind"] == "cell"
            and any(_gives_value(view.programs[number]) for view in (graded, shown)),
        )
        for number, step in enumerate(steps)
    ]


class _Programs:
    """The programs as the grader has them, or as they can be with what students see alone."""

    def __init__(self, steps: Sequence[Step], view: View) -> None:
        self.carrier = _Carrier()
        self.programs, self.helpers = [""] * len(steps), [""] * len(steps)
        earlier: list[str] = []
        last_cell = 0
        for number, step in enumerate(steps):
            if step["kind"] in ("code", "locked"):
                cell = parsing.parse_cell(step["cases"][0]["graded"])
                self.carrier.cell(number, cell.body, step["kind"] == "locked")
                last_cell = len(earlier) if cell.body else last_cell
            elif not (cases := list(_cases(step, view))):
                continue
            elif step["kind"] == "cell":
                statements = _parse(cases[0])
                before = self.carrier.test(number, statements, step["replay"])
                self.programs[number] = "\n\n".join(filter(None, [before, _heeding(cases[0])]))
                self.helpers[number] = self.carrier.helpers(_parse(self.programs[number]))
            else:
                first = (len(earlier), last_cell, 0)[step["replay"]]
                self.programs[number] = _joined(earlier[first:], cases, step["kind"] == "doctest")
                earlier += cases


def _cases(step: Step, view: View) -> Iterator[str]:
    for case in step["cases"]:
        try:
            code = _plain(case[view])
        except SyntaxError as error:
            if view == "shown":
                continue  # Its hidden lines were a whole block, so students get none of it.
            problem = f"{error.msg}, at {(error.text or '').strip()!r}"
            raise UserError(f"{step['where']}: this test is not valid Python: {problem}") from None
        statements = _parse(code)
        is_idle = step["kind"] == "cell" and all(map(_does_nothing, statements))
        if view == "shown" and (is_idle or not statements) and case["shown"] != case["graded"]:
            continue
        if not statements:
            yield f"{code}\npass".lstrip()
        else:
            yield _called(code, step["where"]) if step["kind"] == "function" else code


def _plain(code: str) -> str:
    """The code with calls in position of IPython's magics."""
    try:
        _parse(code)
    except SyntaxError:
        from IPython.core.inputtransformer2 import TransformerManager

        code = TransformerManager().transform_cell(re.sub(r"(?m)^%matplotlib.*\n?", "", code))
        _parse(code)
    return code.rstrip()


def _parse(code: str) -> list[ast.stmt]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # A bad escape in a string is no concern of the import's.
        return ast.parse(code).body


def _does_nothing(statement: ast.stmt) -> bool:
    match statement:
        case ast.Pass() | ast.Expr(value=ast.Constant()):
            return True
        case ast.Expr(value=ast.Call(func=ast.Name(id="print"), args=[ast.Constant()])):
            return True
    return False


def _gives_value(code: str) -> bool:
    last = _parse(code)[-1] if code else None
    if not isinstance(last, ast.Expr) or re.search(r";\s*(#.*)?$", code):
        return False
    callee = ast.unparse(last.value.func) if isinstance(last.value, ast.Call) else ""
    return not _GIVES_NOTHING.fullmatch(callee.rpartition(".")[2])


def _heeding(code: str) -> str:
    """A test can fail under nbgrader by writing to standard error, and raise nothing."""
    if "sys.stderr" not in code or _gives_value(code):
        return code
    start = "import contextlib, io\nwith contextlib.redirect_stderr(io.StringIO()) as _errors:"
    return f"{start}\n{_indented(code)}\nassert not _errors.getvalue(), _errors.getvalue()"


def _called(code: str, where: str) -> str:
    """A test function and the call that otter makes of it, with the notebook's names."""
    function, *rest = _parse(code)
    if not isinstance(function, ast.FunctionDef) or len(rest) > 1:
        raise UserError(
            f"{where}: with `ok_format: false`, a test is one function and at most a call of it"
        )
    used = _names(function.body).reads
    # Otter passes None for a name that the notebook lacks, which is harmless if it is not used.
    arguments = [
        "None" if each.arg not in used else "globals()" if each.arg == "env" else each.arg
        for each in (*function.args.args, *function.args.kwonlyargs)
    ]
    for index, each in enumerate(function.args.kwonlyargs, len(function.args.args)):
        arguments[index] = f"{each.arg}={arguments[index]}"
    returns = any(isinstance(node, ast.Return) for node in ast.walk(function))
    definition = "\n".join(code.split("\n")[: function.end_lineno])
    return f"{definition}\n\n{function.name}({', '.join(arguments)}){';' if returns else ''}"


def _joined(earlier: Sequence[str], cases: Sequence[str], is_doctest: bool) -> str:
    """Otter's cases as one program, after earlier ones that are run only for their effects."""
    pieces = [*earlier, *(map(_printing, cases[:-1]) if is_doctest else cases[:-1]), cases[-1]]
    lines = ["import contextlib, io"] if earlier else []
    for number, piece in enumerate(pieces):
        later = [_names(_parse(each)).reads for each in pieces[number + 1 :]]
        piece = _scoped(piece, set().union(*later))
        if number < len(earlier):
            remark = "# This repeats an earlier check, for what it changes."
            piece = f"{remark}\n{_QUIETLY}\n{_indented(piece)}"
        lines.append(piece)
    return "\n\n".join(lines)


def _printing(code: str) -> str:
    """A doctest that prints its last value, so that more code can follow it."""
    *statements, last = _parse(code)
    if not isinstance(last, ast.Expr):
        return code
    shown = ast.unparse(ast.Call(ast.Name("repr"), [last.value], []))
    return "\n".join([*map(ast.unparse, statements), f"print({shown})"])


def _scoped(code: str, read_later: set[str]) -> str:
    """The names that one of otter's cases sets are its own, so no later case may see them."""
    used = _names(_parse(code))
    if used.sets.isdisjoint(read_later) or "*" in used.sets:
        return code
    parameters = ", ".join(f"{name}={name}" for name in sorted(used.sets & used.reads))
    return f"def _case({parameters}):\n{_indented(code)}\n_case()"


def _indented(code: str) -> str:
    """The code is written out anew, since indenting a string of several lines would change it."""
    return textwrap.indent("\n".join(map(ast.unparse, _parse(code))), "    ")


@dataclass(frozen=True, order=True)
class _Position:
    step: int  # The number of the statement's cell.
    index: int


class _Carrier:
    """Follows the cells of one notebook in order, and remembers which statements made each name."""

    def __init__(self) -> None:
        self._statements: dict[int, list[ast.stmt]] = {}
        self._needs: dict[_Position, set[_Position]] = {}
        self._origins: dict[str, set[_Position]] = {}
        self._known = set(dir(builtins))
        self._helpers: dict[str, ast.FunctionDef] = {}
        self._last_cell = -1
        self._left: set[_Position] = set()

    def cell(self, step: int, statements: Sequence[ast.stmt], is_locked: bool) -> None:
        """Follow a cell that is no test."""
        if not statements:
            return
        self._last_cell, used = step, _names(statements)
        needed = self._needed(used.reads)
        self._left |= needed
        # The notebook now holds these names itself. An import is still repeated, which is free.
        for name, positions in list(self._origins.items()):
            is_held = positions <= needed and not all(map(self._is_import, positions))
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
        needed = self._needed(_names(statements).reads)
        first = {AS_NEEDED: step, SINCE_LAST_CELL: self._last_cell, ALL_EARLIER: -1}[replay]
        whole = {each for each in self._statements if each > first}
        # A test that stops early sets nothing more, so the one that needs it fails with it.
        whole |= {p.step for p in needed if p.step > self._last_cell and not self._is_sure(p)}
        for position, needs in self._needs.items():
            needed |= needs if position.step in whole else set()
        self._record(step, statements)
        return "\n".join(self._repeated(needed))

    def helpers(self, statements: Sequence[ast.stmt]) -> str:
        """The functions of read-only cells that a test calls. nbgrader restores those to grade."""
        calls = [n for each in statements for n in ast.walk(each) if isinstance(n, ast.Call)]
        wanted = {ast.unparse(call.func) for call in calls} & _names(statements).reads
        found: dict[str, ast.FunctionDef] = {}
        while more := {n: each for n, each in self._helpers.items() if n in wanted - found.keys()}:
            found |= more
            wanted = _names(more.values()).reads
        return "\n".join(map(ast.unparse, found.values()))

    def left_by(self, step: int) -> str:
        """The statements of a test that later cells need. Ask once every cell has been followed."""
        return "\n".join(ast.unparse(self._at(p)) for p in sorted(self._left) if p.step == step)

    def _record(self, step: int, statements: list[ast.stmt]) -> None:
        self._statements[step], restored = statements, _restored(statements)
        for index, statement in enumerate(statements):
            position, used = _Position(step, index), _names([statement])
            self._needs[position] = needs = {position, *self._needed(used.reads)}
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

    def _needed(self, reads: set[str]) -> set[_Position]:
        """The statements behind some names, and behind those that their functions read."""
        positions: set[_Position] = set()
        while True:
            reads = reads | ({"*"} if reads - self._known else set())
            more = {
                position for name in reads for position in self._origins.get(name, ())
            } - positions
            if not more:
                return positions
            positions |= more
            late = [s for s in map(self._at, more) if isinstance(s, ast.FunctionDef | ast.ClassDef)]
            reads = _names(late).reads

    def _repeated(self, positions: Iterable[_Position]) -> Iterable[str]:
        for _, group in itertools.groupby(sorted(positions), lambda position: position.step):
            statements = [each for each in map(self._at, group) if not _is_docstring(each)]
            sure = list(itertools.takewhile(_is_inert, statements))
            yield from map(ast.unparse, sure)
            if rest := "\n".join(map(ast.unparse, statements[len(sure) :])):
                yield "try:  # This repeats an earlier check, for what it leaves behind."
                yield f"{textwrap.indent(rest, '    ')}\nexcept Exception:\n    pass"

    def _at(self, position: _Position) -> ast.stmt:
        return self._statements[position.step][position.index]

    def _is_import(self, position: _Position) -> bool:
        return isinstance(self._at(position), ast.Import | ast.ImportFrom)

    def _is_sure(self, position: _Position) -> bool:
        """Whether nothing before a statement, in its own test, can keep it from running."""
        before = self._statements[position.step][: position.index]
        return all(_is_inert(each) or _is_docstring(each) for each in before)


def _is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def _is_helper(statement: ast.stmt) -> TypeGuard[ast.FunctionDef]:
    """Whether a statement defines a function that means the same when it is defined again."""
    if not isinstance(statement, ast.FunctionDef) or statement.decorator_list:
        return False
    has_state = any(isinstance(node, ast.Global) for node in ast.walk(statement))
    return not has_state and not _names([statement.args]).reads


@dataclass
class Names:
    """Which of a notebook's names some statements read, set and change."""

    reads: set[str] = field(default_factory=set)  # Read before they are set.
    sets: set[str] = field(default_factory=set)  # A star import sets "*".
    changes: set[str] = field(default_factory=set)  # By a method's call, or by setting a part.


def _names(nodes: Iterable[ast.AST]) -> Names:
    names = Names()
    for node in nodes:
        _visit(node, names)
    return names


def _is_inert(statement: ast.stmt) -> bool:
    """Whether a statement only defines something, so that no answer can make it fail."""
    if isinstance(statement, ast.Assign):
        return not _names([statement]).reads
    return isinstance(statement, ast.Import | ast.ImportFrom | ast.FunctionDef | ast.ClassDef)


def _restored(statements: Iterable[ast.stmt]) -> set[str]:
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
        inner = _names(_children(node))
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
