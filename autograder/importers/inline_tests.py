"""Copying the tests out of a file that also holds the answers. The zip's Python runs this file."""

from __future__ import annotations

import ast
import symtable
from collections.abc import Iterable
from pathlib import PurePosixPath

from autograder.model.errors import UserError

_START = '''"""The tests of {file}, which `gradepack import` put beyond the students' edits."""

import importlib

_work = importlib.import_module({module!r})
'''


def extract(file: str, stub: str, solution: str) -> str:
    """A file with the stub's imports, its tests, and the given values and helpers that only those
    use. It takes any other name from the student's file."""
    try:
        body, solved = ast.parse(stub).body, ast.parse(solution).body
    except (SyntaxError, ValueError) as error:
        raise UserError(f"{file} holds tests, but is not valid Python: {error}") from None
    unchanged = set(map(ast.dump, solved))
    of_work = _read(node for node in solved if not _is_for_testing(node))
    for_tests = _read(filter(_is_for_testing, body)) - of_work
    lines, kept = stub.split("\n"), []
    for node in body:
        is_import = isinstance(node, ast.Import | ast.ImportFrom)
        is_given = ast.dump(node) in unchanged and _bound(node) & for_tests
        if _is_for_testing(node) or is_given or is_import:
            first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
            kept.append("\n" * (not is_import) + "\n".join(lines[first - 1 : node.end_lineno]))
    tests = ast.parse(code := "\n".join(each for each in kept if "__future__" not in each))
    taken = _read(tests.body) & _bound(ast.Module(solved, [])) - _bound(tests)
    start = _START.format(file=file, module=PurePosixPath(file).stem)
    return "".join([start, *(f"{name} = _work.{name}\n" for name in sorted(taken)), code, "\n"])


def _is_for_testing(node: ast.stmt) -> bool:
    if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return False
    marks = " ".join(map(ast.unparse, [*node.decorator_list, *getattr(node, "bases", ())]))
    return node.name.startswith(("test", "Test")) or "TestCase" in marks or "fixture" in marks


def _read(statements: Iterable[ast.stmt]) -> set[str]:
    names = (node for each in statements for node in ast.walk(each) if isinstance(node, ast.Name))
    return {node.id for node in names if isinstance(node.ctx, ast.Load)}


def _bound(code: ast.stmt | ast.Module) -> set[str]:
    symbols = symtable.symtable(ast.unparse(code), "", "exec").get_symbols()
    return {each.get_name() for each in symbols if each.is_assigned() or each.is_imported()}
