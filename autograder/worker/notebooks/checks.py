"""Running a check cell among some names. The runner does this too, for an isolated check."""

from __future__ import annotations

import ast
import reprlib
import sys
from types import ModuleType
from typing import Any

from autograder.worker import modules, tracebacks

FILE = "cell of the check"  # Tracebacks keep the frames of any file whose name begins as a cell's.


def last_expression(source: str, tree: ast.Module) -> ast.expr | None:
    """The expression whose value Jupyter would show under the cell."""
    if not (tree.body and isinstance(last := tree.body[-1], ast.Expr)):
        return None
    rest = source.split("\n")[(last.end_lineno or 1) - 1].encode()[last.end_col_offset :]
    return None if rest.lstrip().startswith(b";") else last.value


def evaluate(source: str, file: str, names: dict[str, Any]) -> Any:
    """Run a check's statements, and return the value of its last expression, or None."""
    tree = ast.parse(source, file)
    if last := last_expression(source, tree):
        tree.body.pop()
    exec(compile(tree, file, "exec", dont_inherit=True), names)
    return last and eval(compile(ast.Expression(last), file, "eval", dont_inherit=True), names)


def run(
    imports: tuple[str, ...], shadowed: tuple[str, ...], source: str, as_text: bool
) -> tuple[Any, ...]:
    """Either the last value, or the error with a short form of each value that the check names."""
    names = vars(sys.modules[modules.NOTEBOOK])
    used = {node.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)}
    try:
        # The student may have changed an import, or used its name for something else since.
        imported: dict[str, Any] = {}
        exec("\n".join(imports), imported)
        names.update({name: imported[name] for name in used & imported.keys() - {*shadowed}})
        value = evaluate(source, f"<{FILE}>", names)
        return "passed", repr(value) if as_text and value is not None else value
    except BaseException as error:
        values = {name: names[name] for name in sorted(used & names.keys())}
        shown = [
            (name, " ".join(reprlib.repr(value).split()))
            for name, value in values.items()
            if not (callable(value) or isinstance(value, ModuleType))
        ]
        return "failed", tracebacks.describe(error), isinstance(error, AssertionError), tuple(shown)
