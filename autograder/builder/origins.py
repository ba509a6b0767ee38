"""What a test file's own text says about where its values come from."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Collection, Iterable, Iterator

Function = ast.FunctionDef | ast.AsyncFunctionDef
ARRAY_LIBRARIES = ("numpy", "pandas", "torch")


class File:
    """What all the functions of a file have in common."""

    def __init__(self, tree: ast.Module, modules: Collection[str]) -> None:
        nodes, imports = list(ast.walk(tree)), list(_imports(tree))
        self.modules, self.imports = modules, imports
        imports = [(name, dotted.partition(".")[0]) for name, dotted in imports]
        self.origins = dict(imports)
        self.has_arrays = any(package in ARRAY_LIBRARIES for _, package in imports)
        attributes = {name: values for name, values in _assignments(nodes).items() if "." in name}
        self.assigned = _assignments(_own_nodes(tree)) | attributes
        # After `from student import *`, a name that nothing else defines is the student's.
        self.starred = next((p for name, p in imports if name == "*" and p in modules), "")
        self.defined = {*dir(builtins), *map(_defined_by, nodes)}


class Values:
    """What the text says about the values in one function, or at the top of a file."""

    def __init__(self, file: File, scope: ast.AST) -> None:
        self.file, self.nodes = file, list(_own_nodes(scope))
        parameters = {node.arg for node in self.nodes if isinstance(node, ast.arg)}
        self._assigned = {name: file.assigned[name] for name in file.assigned.keys() - parameters}
        self._assigned |= _assignments(self.nodes)

    def resolve(self, node: ast.AST) -> ast.AST:
        """What a variable stands for, if it is assigned just once."""
        if isinstance(node, ast.NamedExpr):
            return node.value
        assigned = self._assigned.get(ast.unparse(node), [])
        return assigned[0] if len(assigned) == 1 else node

    def origin(self, node: ast.AST) -> str:
        """The imported package at the start of an expression such as `np.ones(3).T`."""
        seen = set()
        while node not in seen:
            seen.add(node)
            match self.resolve(node):
                case ast.Call(func=inner) | ast.Attribute(value=inner) | ast.Subscript(value=inner):
                    node = inner
                case value:
                    node = value
        name = ast.unparse(node)
        is_unknown = isinstance(node, ast.Name) and name not in self.file.defined
        return self.file.origins.get(name) or (self.file.starred if is_unknown else "")

    def full_names(self, node: ast.AST) -> list[str]:
        """The dotted names that an expression such as `np.ones` may have, by the imports."""
        first, dot, rest = ast.unparse(self.resolve(node)).partition(".")
        imports = self.file.imports
        starred = [dotted.replace("*", first) for name, dotted in imports if name == "*"]
        named = [dotted for name, dotted in imports if name == first]
        found = named or ([] if first in self.file.defined else starred)
        return [dotted + dot + rest for dotted in found]

    def is_students(self, node: ast.AST) -> bool:
        return self.origin(node) in self.file.modules

    def is_immutable(self, node: ast.AST) -> bool:
        """Whole numbers are left out, since Python keeps just one of each small one."""
        match self.resolve(node):
            case ast.Constant(value=str() | bytes() | float()) | ast.Tuple() | ast.JoinedStr():
                return True
            case ast.Call(func=ast.Name(id=name)):
                return name in ("tuple", "frozenset", "str", "bytes", "float", "range")
        return False


def position(node: ast.AST) -> tuple[int, int]:
    return getattr(node, "lineno", 0), getattr(node, "col_offset", 0)


def _own_nodes(scope: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(scope):
        if not isinstance(child, Function):
            yield child
            yield from _own_nodes(child)


def _imports(tree: ast.Module) -> Iterator[tuple[str, str]]:
    """Each imported name, with the dotted name of what it stands for."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                package = alias.name.partition(".")[0]
                yield alias.asname or package, alias.name if alias.asname else package
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                yield alias.asname or alias.name, f"{node.module or ''}.{alias.name}"


def _defined_by(node: ast.AST) -> str:
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        return node.id
    return node.arg if isinstance(node, ast.arg) else getattr(node, "name", None) or ""


def _assignments(nodes: Iterable[ast.AST]) -> dict[str, list[ast.AST]]:
    assigned: dict[str, list[ast.AST]] = {}
    for node in nodes:
        match node:
            case ast.Assign(targets=[target], value=value) | ast.NamedExpr(target, value):
                if not isinstance(target, ast.Subscript):
                    # Each part of a call's result comes from that call.
                    is_unpacked = isinstance(target, ast.Tuple) and isinstance(value, ast.Call)
                    for each in getattr(target, "elts", ()) if is_unpacked else [target]:
                        assigned.setdefault(ast.unparse(each), []).append(value)
    return assigned
