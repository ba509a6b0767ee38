"""Reading Python source and notebook cells.

These functions are called on the zip's Python, before it has any packages, so this file uses only
the standard library.
"""

from __future__ import annotations

import ast
import contextlib
import re
import sys
import warnings
from collections.abc import Iterator
from typing import TypedDict

# The rest of a cell under one of these magics is Python. Under any other, it is another language.
_PYTHON_CELL = re.compile(r"%%(?:time|timeit|capture|prun|(?:writefile|file)\b.*?(\w+)\.py)\b")
_MAGIC_LINE = re.compile(r"(?P<indent>\s*)(?:[\w.,\s]+=\s*)?(?P<magic>[%!?].*)|(\s*)[\w.]+\?+\s*")
_TIMED_STATEMENT = re.compile(r"%(?:time|timeit|prun)\s+(?:-[nrpsl]\s*\w+\s+|-\w+\s+)*(.*)")
_IMPORT_ERROR = re.compile(r"\b(ImportError|ModuleNotFoundError)\b")
_ONLY_SOMETIMES = re.compile(r"\b(TYPE_CHECKING|version_info|platform|os\.name|sys\.modules)\b")
_NAME_FIELDS = ("id", "attr", "name")


class Usage(TypedDict):
    """What one file refers to."""

    imports: dict[str, bool]  # This says of each dotted name whether the file fails without it.
    standard: list[str]  # These are its imports from the standard library, which `imports` lacks.
    writes: list[str]  # A notebook's cells write out these modules.
    reads_pdf: bool
    names: list[str]  # These are all its variables, attributes and imported names.


def version() -> str:
    return f"Python {sys.version_info.major}.{sys.version_info.minor}"


def errors(texts: dict[str, str]) -> dict[str, tuple[int, str, str]]:
    """For each text that does not parse: the line's number, the reason and the line."""
    found = {}
    for name, text in texts.items():
        try:
            _parse(text)
        except (SyntaxError, ValueError) as error:  # Before 3.12, a null byte is a ValueError.
            reason = f"{getattr(error, 'msg', error)}, in {version()}"
            line = getattr(error, "text", None) or ""
            found[name] = (getattr(error, "lineno", None) or 1, reason, line.strip())
    return found


def usages(files: dict[str, list[str]]) -> dict[str, Usage]:
    """What each file uses, given its text or its code cells."""
    return {name: _usage(cells) for name, cells in files.items()}


def function_bodies(text: str, names: list[str]) -> list[tuple[str, str]]:
    """The name and the body's text of each function that has one of these names."""
    lines = text.split("\n")
    return [
        (node.name, "\n".join(lines[node.body[0].lineno - 1 : node.end_lineno]))
        for node in ast.walk(_parse(text))
        if isinstance(node, ast.FunctionDef) and node.name in names
    ]


def parse_cell(cell: str) -> ast.Module:
    """The Python in a cell, without IPython's magics. It is empty if the cell cannot run.

    A line is taken for a magic only once Python has rejected it, which leaves strings and the
    `%` operator alone.
    """
    lines = cell.strip().split("\n")
    if lines[0].startswith("%%"):
        lines = lines[1:] if _PYTHON_CELL.match(lines[0]) else []
    while True:
        try:
            return _parse("\n".join(lines))
        except (SyntaxError, ValueError) as error:
            if not _replace_magic(lines, getattr(error, "lineno", None) or 1):
                return ast.Module([], [])


def _replace_magic(lines: list[str], error_line: int) -> bool:
    """Put Python in place of the last magic up to an error's line, and say if there was one."""
    for index in reversed(range(min(error_line, len(lines)))):
        if match := _MAGIC_LINE.fullmatch(lines[index]):
            while lines[index].endswith("\\") and index + 1 < len(lines):
                lines[index] = lines.pop(index + 1)
            lines[index] = (match["indent"] or match[3] or "") + _meaning(match["magic"] or "")
            return True
    return False


def _meaning(magic: str) -> str:
    if timed := _TIMED_STATEMENT.fullmatch(magic):
        return timed[1] or "pass"
    return "import numpy, matplotlib" if magic.startswith("%pylab") else "pass"


def _parse(text: str) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # A bad escape in a string is no concern of the build's.
        return ast.parse(text)


def _usage(cells: list[str]) -> Usage:
    usage = Usage(imports={}, standard=[], writes=[], reads_pdf=False, names=[])
    for cell in cells:
        tree = parse_cell(cell)
        for name, required in _imports(tree, required=True):
            if name.partition(".")[0] not in {*sys.stdlib_module_names, "__main__"}:
                usage["imports"][name] = required or usage["imports"].get(name, False)
            else:
                usage["standard"].append(name)
        if (magic := _PYTHON_CELL.match(cell.lstrip())) and magic[1]:
            usage["writes"].append(magic[1])
        names = {getattr(node, field, None) for node in ast.walk(tree) for field in _NAME_FIELDS}
        usage["names"] += [name for name in names if isinstance(name, str)]
        usage["reads_pdf"] |= "read_pdf" in names
        # The labels of a figure that is saved as a PDF are looked for in that file.
        usage["reads_pdf"] |= "savefig" in cell and ".pdf" in cell
    return usage


def _imports(node: ast.AST, required: bool) -> Iterator[tuple[str, bool]]:
    """`from a import b` gives both `a` and `a.b`, since `b` may be a module."""
    if isinstance(node, ast.Import):
        yield from ((alias.name, required) for alias in node.names)
    elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
        yield node.module, required
        yield from ((f"{node.module}.{alias.name}", False) for alias in node.names)
    elif isinstance(node, ast.Call) and (name := _imported_by_call(node)):
        yield name, False
    if not isinstance(node, ast.expr) or isinstance(node, ast.Call | ast.Attribute):
        for child in ast.iter_child_nodes(node):
            yield from _imports(child, required and not _guards_imports(node))


def _imported_by_call(call: ast.Call) -> str | None:
    """The module in a call such as `importlib.import_module("numpy")`."""
    function = getattr(call.func, "attr", None) or getattr(call.func, "id", None)
    if function in ("__import__", "import_module", "importorskip", "library"):
        with contextlib.suppress(IndexError, ValueError):
            return str(ast.literal_eval(call.args[0]))
    return None


def _guards_imports(node: ast.AST) -> bool:
    """Whether a statement is written to cope with a missing module."""
    if isinstance(node, ast.Try):
        caught = [ast.unparse(each.type) if each.type else "Exception" for each in node.handlers]
        return any(_IMPORT_ERROR.search(kind) or kind == "Exception" for kind in caught)
    if isinstance(node, ast.With):
        return any(_IMPORT_ERROR.search(ast.unparse(item)) for item in node.items)
    return isinstance(node, ast.If) and bool(_ONLY_SOMETIMES.search(ast.unparse(node.test)))
