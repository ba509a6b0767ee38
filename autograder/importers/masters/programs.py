"""Writing each test as plain Python that stands alone.

This is called on the zip's Python, so it imports only the standard library and IPython.
"""

from __future__ import annotations

import ast
import re
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from typing import Literal, TypedDict

from autograder.builder import syntax
from autograder.importers.masters import carrying, names
from autograder.model.errors import UserError

# A test is one of otter's doctests, one of its test functions, or a cell of nbgrader's.
Style = Literal["doctest", "function", "cell"]
View = Literal["graded", "shown"]
_GIVES_NOTHING = re.compile(r"print|display|show|assert.*|ok_|eq_")
_QUIETLY = "with contextlib.suppress(Exception), contextlib.redirect_stdout(io.StringIO()):"


class Case(TypedDict):
    graded: str
    shown: str  # This is the part that students may see.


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
    graded, shown = _Notebook(steps, "graded"), _Notebook(steps, "shown")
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


class _Notebook:
    """The programs as the grader has them, or as they can be with what students see alone."""

    def __init__(self, steps: Sequence[Step], view: View) -> None:
        self.carrier = carrying.Carrier()
        self.programs, self.helpers = [""] * len(steps), [""] * len(steps)
        earlier: list[str] = []
        last_cell = 0
        for number, step in enumerate(steps):
            if step["kind"] in ("code", "locked"):
                cell = syntax.parse_cell(step["cases"][0]["graded"])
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
    """The code with calls in place of IPython's magics."""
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
    used = names.of(function.body).reads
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
        later = [names.of(_parse(each)).reads for each in pieces[number + 1 :]]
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
    used = names.of(_parse(code))
    if used.sets.isdisjoint(read_later) or "*" in used.sets:
        return code
    parameters = ", ".join(f"{name}={name}" for name in sorted(used.sets & used.reads))
    return f"def _case({parameters}):\n{_indented(code)}\n_case()"


def _indented(code: str) -> str:
    """The code is written out anew, since indenting a string of several lines would change it."""
    return textwrap.indent("\n".join(map(ast.unparse, _parse(code))), "    ")
