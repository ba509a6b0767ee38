"""What each Python file of a suite says of itself. Nothing is run.

This is called on the zip's Python, before it has any packages.
"""

from __future__ import annotations

import ast
import contextlib
import warnings
from collections.abc import Iterator
from typing import TypedDict

from autograder.builder import syntax
from autograder.builder.pruning import mentions


class Outline(TypedDict):
    imports: list[str]  # These are dotted names. A relative one is spelled out from the top.
    required: list[str]  # It fails without these modules from outside the standard library.
    texts: list[str]  # These are its strings, in the form that `pruning.data_files` judges.
    checked: list[str]  # It gives these names to check_submitted_files.
    discovers: list[tuple[str, str]]  # It has unittest search these folders, each with a pattern.
    has_test_case: bool
    unfinished: list[str]  # These functions have only a placeholder for a body.
    finished: list[str]
    is_blank: bool  # It has no statement that does anything.


def of_all(texts: dict[str, str]) -> dict[str, Outline]:
    """A file that does not parse has no outline."""
    outlines = {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name, text in texts.items():
            with contextlib.suppress(SyntaxError, ValueError):
                outlines[name] = _outline(name, text)
    return outlines


def _outline(name: str, text: str) -> Outline:
    tree = ast.parse(text)
    nodes = list(ast.walk(tree))
    functions = [node for node in nodes if isinstance(node, mentions.Function)]
    bases = [base for node in nodes if isinstance(node, ast.ClassDef) for base in node.bases]
    imports = syntax.usages({name: [text]})[name]["imports"]
    or_skipped = [each for call in _calls(tree, "importorskip") for each in _strings(call)]
    return Outline(
        imports=[*imports, *(module for node in nodes for module in _imported(name, node))],
        required=[module for module in imports if imports[module] or module in or_skipped],
        texts=sorted({each for statement in tree.body for each in mentions.of(statement).texts}),
        checked=[each for call in _calls(tree, "check_submitted_files") for each in _strings(call)],
        discovers=[_discovery(call) for call in _calls(tree, "discover")],
        has_test_case=any(ast.unparse(base).endswith("TestCase") for base in bases),
        unfinished=[each.name for each in functions if all(map(_is_placeholder, each.body))],
        finished=[each.name for each in functions if not all(map(_is_placeholder, each.body))],
        is_blank=all(map(_is_placeholder, tree.body)),
    )


def _imported(file: str, node: ast.AST) -> Iterator[str]:
    """Unlike `syntax.usages`, this has relative imports and the standard library's names."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        package = file.split("/")[: -node.level] if node.level else []
        module = [*package, *filter(None, [node.module])]
        yield from (".".join([*module, alias.name]) for alias in node.names)


def _calls(tree: ast.AST, function: str) -> list[ast.Call]:
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    return [call for call in calls if ast.unparse(call.func).rpartition(".")[2] == function]


def _strings(tree: ast.AST) -> list[str]:
    constants = [node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)]
    return [value for value in constants if isinstance(value, str)]


def _discovery(call: ast.Call) -> tuple[str, str]:
    given = dict(zip(("start_dir", "pattern"), call.args, strict=False))
    given |= {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
    last = {name: strings[-1] for name, node in given.items() if (strings := _strings(node))}
    return last.get("start_dir", "."), last.get("pattern", "test*.py")


def _is_placeholder(statement: ast.stmt) -> bool:
    match statement:
        case ast.Pass() | ast.Expr(value=ast.Constant()) | ast.Return(value=None | ast.Constant()):
            return True
        case ast.Return(value=ast.List(elts=[]) | ast.Dict(keys=[]) | ast.Tuple(elts=[])):
            return True
        case ast.Raise():
            return "NotImplemented" in ast.unparse(statement)
    return False
