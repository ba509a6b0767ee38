"""Putting hooks into the tests' code as it is compiled, so that the build can watch it run.

Python has no hook for `is`, or for reading a variable. This is done only for the solution's run.
"""

from __future__ import annotations

import ast
import builtins
import sys
from types import FrameType
from typing import Any

_HOOKS = "__gradepack_{}__"


def module_of(frame: FrameType) -> str:
    """Empty for a tripwire, which only passes a call on, and so must not hide who made it."""
    name = str(frame.f_globals.get("__name__"))
    return "" if name.startswith("autograder.") and name.endswith("tripwires") else name


class Instrument(ast.NodeTransformer):
    """A subclass wraps the expressions that it cares about in calls of a watcher's methods."""

    def __init__(self, watcher: object, tests: str) -> None:
        """From now on, instrument each file whose path begins with `tests`."""
        self._name = _HOOKS.format(type(watcher).__name__)
        self._visiting: list[ast.AST] = []
        setattr(builtins, self._name, watcher)
        sys.dont_write_bytecode = True  # No later run may find the changed code.
        original: Any = builtins.compile

        def compile(
            source: Any,
            filename: Any,
            mode: str,
            flags: int = 0,
            dont_inherit: bool = True,
            *more: Any,
            **options: Any,
        ) -> Any:
            """Nothing is ever inherited, since that would be this file's `__future__` import."""
            if str(filename).startswith(tests) and not flags & ast.PyCF_ONLY_AST:
                tree = original(source, filename, mode, flags | ast.PyCF_ONLY_AST, True)
                source = self.visit(tree)
            return original(source, filename, mode, flags, True, *more, **options)

        builtins.compile = compile

    def hook(self, method: str, *arguments: ast.expr | str | bool) -> ast.expr:
        """A call of one of the watcher's methods, at the line of the node that is being visited."""
        owner = ast.Name(self._name, ast.Load())
        function = ast.Attribute(owner, method, ast.Load())
        nodes = [each if isinstance(each, ast.expr) else ast.Constant(each) for each in arguments]
        call = ast.Call(function, nodes, [])
        for node in (owner, function, call):
            vars(node)["is_hook"] = True
        for each in (owner, function, call, *nodes):
            if not hasattr(each, "lineno"):
                ast.copy_location(each, self._visiting[-1])
        return call

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.pattern | ast.arg):
            return node  # A pattern cannot hold a call, and an annotation may be kept as text.
        if "is_hook" in vars(node):  # It is another instrument's.
            return self.generic_visit(node)
        kept: dict[str, Any] = {
            name: vars(node)[name] for name in ("annotation", "returns") if name in vars(node)
        }
        vars(node).update(dict.fromkeys(kept))
        self._visiting.append(node)
        visited = super().visit(node)
        self._visiting.pop()
        vars(node).update(kept)
        return visited
