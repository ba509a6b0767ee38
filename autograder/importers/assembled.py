"""Test files for the suites that code assembles, which pytest would not find by itself.

That code is a runner script's own loop, or a module's `load_tests`. This is called on the zip's
Python.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

_ENDING = Path(__file__).with_name("assembled_ending.txt")
_LOOPS = ast.For | ast.While | ast.ListComp | ast.GeneratorExp
_ADDS_TEST = re.compile(r"\b(addTests?|TestSuite)\(")
_ONLY_FOR_RESULTS = re.compile(r"JSONTestRunner\(|results\.json|/autograder/results")


def test_files(texts: dict[str, str]) -> dict[str, tuple[str, str]]:
    """For each of these files that assembles tests, the name and text of a file that has them."""
    made = {}
    for file, text in texts.items():
        path, tree = PurePosixPath(file), ast.parse(text)
        if code := _from_module(path.stem, tree) or _from_script(tree):
            heading = f'"""The tests that {path.name} assembles. `gradepack import` wrote this."""'
            name = str(path.with_name(f"test_from_{path.name}"))
            made[file] = name, f"{heading}\n\nimport unittest\n{code}\n{_ENDING.read_text()}"
    return made


def _from_module(module: str, tree: ast.Module) -> str:
    if not any(getattr(statement, "name", "") == "load_tests" for statement in tree.body):
        return ""
    return f"import {module}\n\n_suite = unittest.defaultTestLoader.loadTestsFromModule({module})"


def _from_script(tree: ast.Module) -> str:
    """The script up to the point where it runs its suite, if it fills that suite in a loop."""
    nodes, text = list(ast.walk(tree)), ast.unparse(tree)
    has_loop = any(isinstance(node, _LOOPS) for node in nodes) and _ADDS_TEST.search(text)
    if not has_loop or re.search(r"\.(discover|loadTestsFrom\w+)\(", text):
        return ""
    for node in nodes:
        match node:
            case ast.Call(func=ast.Attribute(value=runner, attr="run"), args=[suite]):
                if "runner" in ast.unparse(runner).lower():
                    lines = map(ast.unparse, _before(node, tree.body))
                    kept = [line for line in lines if not _ONLY_FOR_RESULTS.search(line)]
                    return "\n".join([*kept, f"_suite = {ast.unparse(suite)}"])
    return ""


def _before(call: ast.Call, body: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    """The statements that lead up to a call, taken out of the blocks that are around it."""
    for statement in body:
        if call in ast.walk(statement):
            yield from _before(call, getattr(statement, "body", []))
            return
        if not (isinstance(statement, ast.ImportFrom) and statement.module == "__future__"):
            yield statement
