"""Writing each test of a master as plain Python that stands alone.

Otter and nbgrader run their tests one after another in the notebook, so each can use what the
earlier ones left. Each of our checks has a snapshot of the notebook to itself, so it begins by
repeating what it needs. The zip's Python runs this file, so it uses only the standard library and
IPython.
"""

from __future__ import annotations

import ast
import builtins
import contextlib
import dis
import itertools
import re
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from types import CodeType
from typing import Literal, TypedDict, TypeGuard

from autograder.builder import parsing
from autograder.model.errors import UserError
from autograder.values.rules import Import

# A test is one of otter's doctests, one of its test functions, or a cell of nbgrader's.
Style = Literal["doctest", "function", "cell"]
View = Literal["graded", "shown"]
_GIVES_NOTHING = re.compile(r"print|display|show|assert.*|ok_|eq_")
_QUIETLY = "with contextlib.suppress(Exception), contextlib.redirect_stdout(io.StringIO()):"
# How many of the earlier tests a check repeats whole, for their effect on the student's objects.
AS_NEEDED, SINCE_LAST_CELL, ALL_EARLIER = range(3)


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
    warnings.simplefilter("ignore")  # A bad escape in a string is no concern of the import's.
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
                if statements := parsing.parse_cell(step["cases"][0]["graded"]).body:
                    self.carrier.cell(number, statements, step["kind"] == "locked")
                    last_cell = len(earlier)
            elif not (cases := list(_cases(step, view))):
                continue
            elif step["kind"] == "cell":
                before = self.carrier.test(number, _parse(cases[0]), step["replay"])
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
    """The code with calls in place of IPython's magics."""
    try:
        _parse(code)
    except SyntaxError:
        from IPython.core.inputtransformer2 import TransformerManager

        code = TransformerManager().transform_cell(re.sub(r"(?m)^%matplotlib.*\n?", "", code))
        _parse(code)
    return code.rstrip()


def _parse(code: str) -> list[ast.stmt]:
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
    used = {node.id for node in ast.walk(function) if isinstance(node, ast.Name)}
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


class _Carrier:
    """Follows the cells of one notebook in order, and remembers which statements made each name.

    A statement of a test is known by its position among them all.
    """

    def __init__(self) -> None:
        self._statements: list[ast.stmt] = []
        self._steps: list[int] = []  # The number of each statement's cell.
        self._needs: list[set[int]] = []
        self._origins: dict[str, set[int]] = {}
        self._imports: set[int] = set()
        self._sure: set[int] = set()  # Nothing in their own tests can keep these from running.
        self._known = set(dir(builtins))
        self._helpers: dict[str, ast.FunctionDef] = {}
        self._last_cell = -1
        self._left: set[int] = set()

    def cell(self, step: int, statements: Sequence[ast.stmt], is_locked: bool) -> None:
        """Follow a cell that is no test."""
        self._last_cell, used = step, _names(statements)
        needed = self._needed(used.reads)
        self._left |= needed
        # The notebook now holds these names itself. An import is still repeated, which is free.
        for name, positions in list(self._origins.items()):
            if name in used.sets - {"*"} or (positions <= needed and positions - self._imports):
                del self._origins[name]
        self._known |= used.sets
        self._helpers = {n: each for n, each in self._helpers.items() if n not in used.sets}
        if is_locked:
            self._helpers |= {each.name: each for each in statements if _is_helper(each)}

    def test(self, step: int, statements: list[ast.stmt], replay: int) -> str:
        """Follow a test, and return the code that has to come before it."""
        needed = self._needed(_names(statements).reads)
        first = {AS_NEEDED: step, SINCE_LAST_CELL: self._last_cell, ALL_EARLIER: -1}[replay]
        # A test that stops early sets nothing more, so the one that needs it fails with it.
        whole = {self._steps[p] for p in needed - self._sure if self._steps[p] > self._last_cell}
        for number, needs in zip(self._steps, self._needs, strict=True):
            needed |= needs if number > first or number in whole else set()
        self._record(step, [each for each in statements if not _does_nothing(each)])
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
        own = [self._statements[p] for p in sorted(self._left) if self._steps[p] == step]
        return "\n".join(map(ast.unparse, own))

    def _record(self, step: int, statements: list[ast.stmt]) -> None:
        restored, is_sure = _restored(statements), True
        for position, statement in enumerate(statements, len(self._statements)):
            used = _names([statement])
            needs = {position, *self._needed(used.reads)}
            self._statements.append(statement)
            self._steps.append(step)
            self._needs.append(needs)
            self._imports |= {position} if isinstance(statement, Import) else set()
            self._sure |= {position} if is_sure else set()
            is_sure &= _is_inert(statement)
            # Only these certainly replace a name. `import a.b` adds to what `import a.c` set.
            is_final = isinstance(statement, ast.Assign | ast.FunctionDef | ast.ClassDef)
            is_final |= isinstance(statement, ast.ImportFrom) and "*" not in used.sets
            for name in used.sets - restored:
                self._origins[name] = needs | (
                    set() if is_final else self._origins.get(name, set())
                )
                self._helpers.pop(name, None)
            for name in _changed_by(statement):
                if self._origins.get(name, set()) - self._imports:
                    self._origins[name] = needs | self._origins[name]
            self._known |= used.sets

    def _needed(self, reads: set[str]) -> set[int]:
        """The statements behind some names, and behind those that their functions read."""
        positions: set[int] = set()
        while True:
            reads = reads | ({"*"} if reads - self._known else set())
            if not (more := {p for name in reads for p in self._origins.get(name, ())} - positions):
                return positions
            positions |= more
            made = [self._statements[position] for position in more]
            reads = _names(s for s in made if isinstance(s, ast.FunctionDef | ast.ClassDef)).reads

    def _repeated(self, positions: Iterable[int]) -> Iterable[str]:
        for _, group in itertools.groupby(sorted(positions), self._steps.__getitem__):
            statements = [self._statements[position] for position in group]
            sure = list(itertools.takewhile(_is_inert, statements))
            yield from map(ast.unparse, sure)
            if rest := "\n".join(map(ast.unparse, statements[len(sure) :])):
                yield "try:  # This repeats an earlier check, for what it leaves behind."
                yield f"{textwrap.indent(rest, '    ')}\nexcept Exception:\n    pass"


def _is_helper(statement: ast.stmt) -> TypeGuard[ast.FunctionDef]:
    """Whether a statement defines a function that means the same when it is defined again."""
    if not isinstance(statement, ast.FunctionDef) or statement.decorator_list:
        return False
    has_state = any(isinstance(node, ast.Global) for node in ast.walk(statement))
    return not (has_state or any(isinstance(node, ast.Name) for node in ast.walk(statement.args)))


@dataclass
class Names:
    """Which of a notebook's names some statements read and set."""

    reads: set[str] = field(default_factory=set)  # Read before they are set.
    sets: set[str] = field(default_factory=set)  # A star import sets "*".


def _names(statements: Iterable[ast.stmt]) -> Names:
    module, names = ast.Module(list(statements), []), Names()
    with contextlib.suppress(SyntaxError):  # Such code cannot run, so it uses nothing.
        _add_names(compile(module, "", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)
    names.sets |= {"*"} & {node.name for node in ast.walk(module) if isinstance(node, ast.alias)}
    return names


def _is_inert(statement: ast.stmt) -> bool:
    """Whether a statement only defines something, so that no answer can make it fail."""
    if isinstance(statement, ast.Assign):
        return not _names([statement]).reads
    return isinstance(statement, ast.Import | ast.ImportFrom | ast.FunctionDef | ast.ClassDef)


def _restored(statements: list[ast.stmt]) -> set[str]:
    """The names that are saved under another name and later put back."""
    text = "\n".join(map(ast.unparse, statements))
    copies = re.findall(r"(?m)^\s*(\w+) = (\w+)$", text)
    return {name for name, other in copies if (other, name) in copies}


def _add_names(code: CodeType, names: Names) -> None:
    """Bytecode has the names in about the order in which Python uses them."""
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_NAME", "LOAD_GLOBAL", "DELETE_NAME"):
            names.reads |= {step.argval} - names.sets
        elif step.opname == "STORE_NAME" and code.co_name == "<module>":
            names.sets.add(step.argval)
        elif isinstance(step.argval, CodeType):
            _add_names(step.argval, names)


def _changed_by(statement: ast.stmt) -> Iterator[str]:
    """The names whose objects it may change, by a method's call or by setting a part."""
    for node in ast.walk(statement):
        is_call = isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)
        if is_call or isinstance(getattr(node, "ctx", None), ast.Store | ast.Del):
            yield from re.findall(r"^(\w+)[.\[]", ast.unparse(node))
