"""Putting solution markers into a solution that has no stub. The zip's Python runs this file."""

from __future__ import annotations

import ast
import itertools
import warnings
from collections.abc import Collection, Iterator, Sequence

from autograder.builder import parsing

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_Block = tuple[Sequence[ast.stmt], list[str]]  # An answer's statements, and the lines of its stub.


def mark(text: str, named: list[str]) -> str:
    """The text with its answers marked. The tests' code has the words `named`.

    A function that no test runs is marked too, since it may be an answer that staff grade.
    """
    warnings.simplefilter("ignore", SyntaxWarning)  # A bad escape is no concern of the import's.
    return _marked(text, ast.parse(text).body, named)


def mark_cells(cells: list[str], named: list[str]) -> list[str]:
    """The same for a notebook's code. A cell that is not plain Python is an answer as a whole."""
    marked = []
    for text in map(str.strip, cells):
        magic, _, rest = text.partition("\n") if text.startswith("%%") else ("", "", text)
        if body := [] if magic else parsing.parse_cell(text).body:
            text = _marked(text, body, named)
        elif rest:
            text = f"{magic}\n# BEGIN SOLUTION\n# STARTER:\n{rest}\n# END SOLUTION".lstrip()
        marked.append(text)
    return marked


def _marked(text: str, body: Sequence[ast.stmt], named: list[str]) -> str:
    lines = text.split("\n")
    blocks = [block for block in (*_in_definitions(body), *_top_level(body, named)) if block[0]]
    # Such a file has only classes without methods, say, and those are then the answer.
    blocks = blocks or [([e], ["pass"]) for e in _after_docstring(body) if not _is_import(e)]
    for statements, stub in sorted(blocks, key=lambda block: -block[0][0].lineno):
        _enclose(lines, statements, stub)
    return "\n".join(lines)


def _in_definitions(body: Sequence[ast.stmt]) -> Iterator[_Block]:
    """The body of each function, and the values that each class sets."""
    for statement in body:
        if isinstance(statement, _Function):
            yield _after_docstring(statement.body), []
        elif isinstance(statement, ast.ClassDef):
            yield from _in_definitions(statement.body)
            groups = itertools.groupby(statement.body, type)
            yield from ((list(group), ["pass"]) for kind, group in groups if kind is ast.Assign)


def _top_level(body: Sequence[ast.stmt], named: Collection[str]) -> Iterator[_Block]:
    """All but the imports, settings, definitions, the constants that those read, and a main call.

    A constant that the tests name is an answer.
    """
    definitions = [each for each in body if isinstance(each, _Function | ast.ClassDef)]
    given: list[ast.stmt] = [*definitions, *filter(_is_import, body)]
    if definitions:
        before, variables = body[: body.index(definitions[0])], _names(body, ast.Store)
        given += (each for each in before if _is_setting(each, variables))
    for statement in reversed(body):
        if isinstance(statement, ast.If) and "__name__" in _names([statement.test]):
            given.append(statement)
            if len(_names(statement.body)) > 1 or len(statement.body) > 1:
                yield statement.body, ["pass"]
        elif isinstance(statement, ast.Assign | ast.AnnAssign):
            is_computed = not _names([statement]).isdisjoint(each.name for each in definitions)
            sets = _names([statement], ast.Store)
            if sets & _names(given) and sets.isdisjoint(named) and not is_computed:
                given.append(statement)
    for is_given, group in itertools.groupby(_after_docstring(body), given.__contains__):
        if not is_given:
            statements = list(group)
            assignments = [each for each in statements if isinstance(each, ast.Assign)]
            names = sorted(_names(assignments, ast.Store).intersection(named))
            yield statements, [f"{name} = None" for name in names] or ["pass"]


def _enclose(lines: list[str], statements: Sequence[ast.stmt], stub: list[str]) -> None:
    start, end = _first_line(statements[0]) - 1, statements[-1].end_lineno or 0
    line, column = lines[start].encode(), statements[0].col_offset
    indent = line[:column].decode()
    if indent.strip():  # The body is on the line of its `def`.
        head, indent = indent, f"{indent[: -len(indent.lstrip())]}    "
        lines[start : start + 1] = [head.rstrip(), indent + line[column:].decode()]
        start, end = start + 1, end + 1
    # The comments in a body describe its answer.
    while indent and (lines[start - 1].strip() or "#").startswith("#"):
        start -= 1
    while indent and end < len(lines) and lines[end].startswith(f"{indent}#"):
        end += 1
    begin = [f"{indent}# BEGIN SOLUTION", *(f"{indent}# STARTER: {each}" for each in stub)]
    lines[start:end] = [*begin, *lines[start:end], f"{indent}# END SOLUTION"]


def _first_line(statement: ast.stmt) -> int:
    return min(each.lineno for each in (statement, *getattr(statement, "decorator_list", ())))


def _after_docstring(body: Sequence[ast.stmt]) -> Sequence[ast.stmt]:
    match body:
        case [ast.Expr(value=ast.Constant(value=str())), *rest]:
            return rest
    return body


def _is_import(statement: ast.stmt) -> bool:
    first = statement.body[0] if isinstance(statement, ast.Try) else statement
    return isinstance(first, ast.Import | ast.ImportFrom)


def _is_setting(statement: ast.stmt, variables: set[str]) -> bool:
    """Whether it tells a library something fixed, as `sys.setrecursionlimit(10000)` does."""
    match statement:
        case ast.Expr(value=ast.Call(func=ast.Attribute(), args=args, keywords=keywords)):
            values = [*args, *(keyword.value for keyword in keywords)]
            is_fixed = all(isinstance(value, ast.Constant) for value in values)
            return is_fixed and variables.isdisjoint(_names([statement]))
    return False


def _names(trees: Sequence[ast.AST], use: type[ast.expr_context] = ast.Load) -> set[str]:
    nodes = (node for tree in trees for node in ast.walk(tree))
    return {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, use)}
