"""What each Python file of a suite says of itself. Nothing is run.

The zip's Python runs this file before it has any packages, so it uses only the standard library.
"""

from __future__ import annotations

import ast
import contextlib
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import TypedDict

from autograder.builder import parsing

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_PLACEHOLDER = re.compile(r"\{[^{}]*\}|%\d*[sd]")
_RUNS_UNASKED = re.compile(r"(?i)(async)?(set_?up|tear_?down)|__|pytest_")
_LOOPS = ast.For | ast.While | ast.ListComp | ast.GeneratorExp
_ADDS_TEST = re.compile(r"\b(addTests?|TestSuite)\(")
_ONLY_FOR_RESULTS = re.compile(r"JSONTestRunner\(|results\.json|/autograder/results")


class Outline(TypedDict):
    imports: list[str]  # Dotted names. A relative one is spelled out from the top.
    required: list[str]  # The modules from outside the standard library that it fails without.
    texts: list[str]  # Its strings and whole numbers, with * for a part that is filled in later.
    checked: list[str]  # The names that it gives to check_submitted_files.
    discovers: list[tuple[str, str]]  # Each folder that it has unittest search, and the pattern.
    assembles: str  # Code that sets `_suite`, if it assembles tests that pytest would not find.
    has_test_case: bool
    unfinished: list[str]  # The functions that have only a placeholder for a body.
    finished: list[str]
    is_blank: bool  # No statement does anything.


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
    functions = [node for node in nodes if isinstance(node, _Function)]
    bases = [base for node in nodes if isinstance(node, ast.ClassDef) for base in node.bases]
    imports = parsing.usages({name: [text]})[name]["imports"]
    or_skipped = [each for call in _calls(tree, "importorskip") for each in _strings(call)]
    return Outline(
        imports=[*imports, *(module for node in nodes for module in _imported(name, node))],
        required=[module for module in imports if imports[module] or module in or_skipped],
        texts=sorted(set(_texts(tree))),
        checked=[each for call in _calls(tree, "check_submitted_files") for each in _strings(call)],
        discovers=[_discovery(call) for call in _calls(tree, "discover")],
        assembles=_from_module(PurePosixPath(name).stem, tree) or _from_script(tree),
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


def _texts(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.Expr(value=ast.Constant()):
            return  # A docstring names nothing.
        case ast.Constant(value=str(text)):
            yield from (text, _PLACEHOLDER.sub("*", text))
        case ast.Constant(value=int(number)) if number.bit_length() < 64:
            yield str(number)
        case ast.JoinedStr() | ast.BinOp(op=ast.Add()):
            yield re.sub(r"\*+", "*", _pattern(node))
    for child in ast.iter_child_nodes(node):
        if not (isinstance(node, ast.JoinedStr) and isinstance(child, ast.Constant)):
            yield from _texts(child)


def _pattern(node: ast.AST) -> str:
    match node:
        case ast.Constant(value=str(text)):
            return text
        case ast.JoinedStr():
            return "".join(map(_pattern, node.values))
        case ast.BinOp(op=ast.Add()):
            return _pattern(node.left) + _pattern(node.right)
    return "*"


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


def leading_to(folder: str, texts: dict[str, str]) -> list[str]:
    """The modules, classes, functions and variables whose code leads to a path in a folder.

    Things of one name are not told apart, which can only add to the list.
    """
    trees = [(PurePosixPath(file).stem, parsing.parse_cell(text)) for file, text in texts.items()]
    modules = {module for module, _ in trees}
    uses = [use for module, tree in trees for use in _uses(tree.body, module, modules)]
    found = {text for _, named in uses for text in named if folder in text}
    while more := {name for name, named in uses if named & found} - found:
        found |= more
    return sorted(found)


def _uses(body: list[ast.stmt], owner: str, modules: set[str]) -> Iterator[tuple[str, set[str]]]:
    """Each name that a module or class defines, with what its code names.

    The `owner` stands for the code that runs without being named, such as a set-up.
    """
    for statement in body:
        text, named = ast.unparse(statement), _named(statement)
        # A path that only goes on sys.path works isolated, and pytest runs no main block.
        if text.startswith(("sys.path", "if __name__")):
            continue
        match statement:
            case ast.ClassDef(name=name):
                header = [*statement.bases, *statement.decorator_list]
                yield from ((name, _named(each)) for each in header)
                yield from _uses(statement.body, name, modules)
            case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name):
                yield owner if _RUNS_UNASKED.match(name) or "autouse" in text else name, named
            case ast.Assign(targets=[target]) | ast.AnnAssign(target=target):
                yield from ((name, named) for name in _named(target) or [owner])
            case ast.Import() | ast.ImportFrom():
                yield from ((each.asname, {each.name}) for each in statement.names if each.asname)
                yield owner, set(re.findall(r"\w+", text)) & modules
            case _:
                yield owner, named


def _named(tree: ast.AST) -> set[str]:
    """The variables, attributes and fixtures in some code, with its strings."""
    named = set(_texts(tree))
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(value=ast.Name(id=module)) if module in sys.stdlib_module_names:
                pass  # `os.path` is not the suite's `path`.
            case ast.Name(id=name) | ast.Attribute(attr=name) | ast.arg(arg=name):
                named.add(name)
    return named
