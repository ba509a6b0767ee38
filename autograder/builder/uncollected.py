"""What pytest never runs, so that only its source can tell: lost tests, and a suite's own script.

This runs on the zip's Python.
"""

from __future__ import annotations

import ast
import contextlib
import re
from collections import Counter
from collections.abc import Iterator

from autograder.model.errors import UserError

_GIVES_POINTS = re.compile(r"(\w+\.)*(weight|partial_credit|leaderboard)\b")


def refuse(folder: str, scripts: dict[str, str], collected: list[str]) -> None:
    """`collected` has the functions' ids. Only names count, since a class can inherit a test."""
    found, written = Counter(id.rpartition("::")[2] for id in set(collected)), []
    for file, text in scripts.items():
        with contextlib.suppress(SyntaxError, ValueError):  # Such a file is data for some test.
            written += [(name, f"{file}, line {line}") for name, line in _weighted(ast.parse(text))]
    for name in Counter(name for name, _ in written) - found:
        places = " or ".join(place for each, place in written if each == name)
        raise UserError(
            f"{folder}: pytest does not find {name} at {places}, so its points would be lost. Give "
            "points to functions named test*, each defined once, in files named test*.py. A class "
            "must be named Test*, and have no __init__ and no points of its own."
        )


def _weighted(scope: ast.Module | ast.ClassDef) -> Iterator[tuple[str, int]]:
    for node in scope.body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) and any(
            _GIVES_POINTS.match(ast.unparse(each)) for each in node.decorator_list
        ):
            yield node.name, node.lineno
        if isinstance(node, ast.ClassDef):
            yield from _weighted(node)


def visibility_in(scripts: dict[str, str], is_imported: bool) -> str:
    """What an existing suite's own script tells JSONTestRunner.

    An import has watched the script run, and has kept or named what its other options do.
    """
    visibility = "visible"
    for path, node in ((p, n) for p, text in scripts.items() for n in ast.walk(ast.parse(text))):
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("JSONTestRunner"):
            options = {keyword.arg: keyword.value for keyword in node.keywords}
            given = options.get("visibility", ast.Constant(None))
            is_unclear = (
                options.keys() & {"post_processor", None} or type(given) is not ast.Constant
            )
            if is_unclear and not is_imported:
                raise UserError(
                    f"{path}, line {node.lineno}: gradepack does not run this script, and cannot "
                    "tell what these options do. Use @visibility, [late] or [cap], and remove them."
                )
            visibility = str((isinstance(given, ast.Constant) and given.value) or visibility)
    return visibility
