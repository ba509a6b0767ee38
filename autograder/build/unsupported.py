"""The lines of a test file that would silently mean something else isolated.

Each rule needs the file itself to show that a value is the student's, an array or immutable.
Where it does not, the line is let through, and comparing the verdicts may still catch it.
"""

from __future__ import annotations

import ast
import builtins
import re
from collections.abc import Collection, Iterable, Iterator

Problem = tuple[ast.AST, str]
Function = ast.FunctionDef | ast.AsyncFunctionDef

_TIME = "Use autograder.checks.limits, or time the call by the wall clock."
_VIEWS = "Arrays cross as copies, so check with autograder.checks.syntax_tree."
_SOURCE = "Use autograder.checks.syntax_tree or spy."
_LOGS = "Use autograder.checks.spy, or read what is printed."
# Each of these would look at the grader's process, find nothing wrong there, and pass.
_LOOKS_AT_THE_GRADER = {
    **dict.fromkeys(("process_time", "process_time_ns", "thread_time"), _TIME),
    **dict.fromkeys(("getrusage", "get_traced_memory"), "Use autograder.checks.limits."),
    **dict.fromkeys(("settrace", "setprofile", "setrecursionlimit", "getrefcount"), _SOURCE),
    **dict.fromkeys(("threading.active_count", "threading.enumerate"), _SOURCE),
    **dict.fromkeys(("gc.get_objects", "gc.get_referrers"), _SOURCE),
    **dict.fromkeys(("assertLogs", "assertNoLogs"), _LOGS),
    **dict.fromkeys(("shares_memory", "may_share_memory", "data_ptr"), _VIEWS),
}
_ARRAY_LIBRARIES = ("numpy", "pandas", "torch")
_IDENTITY = ("assertIs", "assertIsNot", "assertIsNone", "assertIsNotNone")
_EQUALITY = ("assertEqual", "assertNotEqual")
_OWN_MEMORY = re.compile(r".*\.flags(\.owndata|\['OWNDATA'\])|.*\.ctypes\.data")
_EXCEPTION = re.compile(r"Error|Exception|Warning|\.(value|exception)\)")


def problems(tree: ast.Module, modules: Collection[str]) -> list[Problem]:
    """Each such place with its reason, in the file's order. `modules` are the student's."""
    file = _File(tree, modules)
    found: list[Problem] = []
    for scope in [tree, *(node for node in ast.walk(tree) if isinstance(node, Function))]:
        values = _Values(file, scope)
        for node in values.nodes:
            reasons = (rule(node, values) for rule in (_wrong_process, _identity, _type, _view))
            found += [(node, reason) for reason in reasons if reason]
    return sorted(found, key=lambda problem: line_of(problem[0]))


def called(node: ast.AST) -> str:
    """The last part of the name that a call calls."""
    return ast.unparse(node.func).rpartition(".")[2] if isinstance(node, ast.Call) else ""


def line_of(node: ast.AST) -> int:
    return getattr(node, "lineno", 0)


class _File:
    """What all the functions of a file have in common."""

    def __init__(self, tree: ast.Module, modules: Collection[str]) -> None:
        nodes, imports = list(ast.walk(tree)), list(_imports(tree))
        self.modules, self.origins = modules, dict(imports)
        self.has_arrays = any(package in _ARRAY_LIBRARIES for _, package in imports)
        attributes = {name: values for name, values in _assignments(nodes).items() if "." in name}
        self.assigned = _assignments(_own_nodes(tree)) | attributes
        # After `from student import *`, a name that nothing else defines is the student's.
        self.starred = next((p for name, p in imports if name == "*" and p in modules), "")
        self.defined = {*dir(builtins), *map(_defined_by, nodes)}


class _Values:
    """What the text says about the values in one function, or at the top of a file."""

    def __init__(self, file: _File, scope: ast.AST) -> None:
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


def _wrong_process(node: ast.AST, values: _Values) -> str:
    name, advice = "", None
    if isinstance(node, ast.Call):
        name = called(node) if called(node) in _LOOKS_AT_THE_GRADER else ast.unparse(node.func)
        advice = _LOOKS_AT_THE_GRADER.get(name)
        if advice != _VIEWS and values.is_students(node.func):
            advice = None  # The student's own function just has the same name.
    elif isinstance(node, ast.arg) and node.arg == "caplog":
        name, advice = "caplog", _LOGS
    operands = _operands(node)
    names = [each.value for each in operands if isinstance(each, ast.Constant)]
    if (
        "sys.modules" in map(ast.unparse, operands)
        and names
        and names[0] not in values.file.modules
    ):
        name, advice = "sys.modules", _SOURCE
    return f"{name} cannot see into the student's worker. {advice}" if advice else ""


def _identity(node: ast.AST, values: _Values) -> str:
    pair = _identical(node)
    if len(pair) == 2 and any(
        values.is_immutable(ours) and values.is_students(theirs)
        for ours, theirs in (pair, pair[::-1])
    ):
        return (
            "a string, tuple or other immutable value crosses as a copy, so it is never the same "
            "object as a result. Use == to compare the values."
        )
    return ""


def _type(node: ast.AST, values: _Values) -> str:
    pair = _compared(node, _IDENTITY + _EQUALITY, (ast.Is, ast.IsNot, ast.Eq, ast.NotEq))
    # A student's exception is raised as an instance of a real class, so its type can be compared.
    if len(pair) != 2 or _EXCEPTION.search(" ".join(map(ast.unparse, pair))):
        return ""
    if any(_is_type_call(a) and _is_class_of_handles(b, values) for a, b in (pair, pair[::-1])):
        return "type() of a student's object is the type of its handle. Use isinstance."
    return ""


def _is_type_call(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and ast.unparse(node.func) == "type"


def _is_class_of_handles(node: ast.AST, values: _Values) -> bool:
    name = ast.unparse(node).rpartition(".")[2]
    is_class = name.isidentifier() and name[0].isupper()
    return name in ("GeneratorType", "FunctionType") or (is_class and values.is_students(node))


def _view(node: ast.AST, values: _Values) -> str:
    if not values.file.has_arrays:
        return ""
    bases = [each for each in _compared(node, _IDENTITY) if getattr(each, "attr", "") == "base"]
    asks = isinstance(node, ast.Attribute | ast.Subscript) and _OWN_MEMORY.match(ast.unparse(node))
    if any(map(values.is_students, [*bases, node] if asks else bases)) or _probes(node, values):
        return f"a view of an array is a separate copy outside the student's worker. {_VIEWS}"
    return ""


def _probes(node: ast.AST, values: _Values) -> bool:
    """Whether this writes to an array or to its result, only to see if the other one changes."""
    if not (isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store)):
        return False
    written = ast.unparse(node.value).partition(".")[0]
    later = [each for each in values.nodes if _position(each) > _position(node)]
    asserted = [_names(each) for each in later if _is_assertion(each)]
    read = {
        name
        for names in asserted
        for name in names
        if written not in names and _made_from(name, written, node, values)
    }
    # An array that goes on to another call was changed in order to make a new input.
    calls = [each for each in later if isinstance(each, ast.Call) and not _is_assertion(each)]
    return bool(read) and not any(written in map(ast.unparse, each.args) for each in calls)


def _made_from(first: str, second: str, before: ast.AST, values: _Values) -> bool:
    """Whether one variable is an array, and the other is what the student's function made of it."""
    for array, result in ((first, second), (second, first)):
        call = values.resolve(ast.Name(result))
        if (
            isinstance(call, ast.Call)
            and _position(call) < _position(before)
            and values.is_students(call)
            and not called(call)[:1].isupper()  # An instance stays in the worker, with its views.
            and array in map(ast.unparse, call.args)
            and values.origin(ast.Name(array)) in _ARRAY_LIBRARIES
        ):
            return True
    return False


def _operands(node: ast.AST) -> list[ast.expr]:
    if isinstance(node, ast.Compare):
        return [node.left, *node.comparators]
    return node.args if isinstance(node, ast.Call) and _is_assertion(node) else []


def _compared(
    node: ast.AST, assertions: Collection[str], operators: tuple[type, ...] = (ast.Is, ast.IsNot)
) -> list[ast.expr]:
    """The two sides, if this is one of the assertions or has one of the operators."""
    has_operator = isinstance(node, ast.Compare) and isinstance(node.ops[0], operators)
    if called(node).endswith("None"):  # A second argument would be the message.
        return _operands(node)[:1] if called(node) in assertions else []
    return _operands(node)[:2] if has_operator or called(node) in assertions else []


def _identical(node: ast.AST) -> list[ast.expr]:
    """The two sides of `a is b`, in any of its spellings."""
    equal = _compared(node, _EQUALITY, (ast.Eq, ast.NotEq))
    ids = [e.args[0] for e in equal if isinstance(e, ast.Call) and called(e) == "id" and e.args]
    return ids or _compared(node, _IDENTITY)


def _is_assertion(node: ast.AST) -> bool:
    return isinstance(node, ast.Assert) or called(node).startswith("assert")


def _names(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def _position(node: ast.AST) -> tuple[int, int]:
    return line_of(node), getattr(node, "col_offset", 0)


def _own_nodes(scope: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(scope):
        if not isinstance(child, Function):
            yield child
            yield from _own_nodes(child)


def _imports(tree: ast.Module) -> Iterator[tuple[str, str]]:
    """Each imported name, with the package that it comes from."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                package = alias.name.partition(".")[0]
                yield alias.asname or package, package
        elif isinstance(node, ast.ImportFrom):
            package = (node.module or "").partition(".")[0]
            yield from ((alias.asname or alias.name, package) for alias in node.names)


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
                    assigned.setdefault(ast.unparse(target), []).append(value)
    return assigned
