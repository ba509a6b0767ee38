"""The lines of a test file that would silently mean something else isolated.

Each rule needs the file itself to show that a value is the student's, an array or immutable.
Where it does not, the line is let through, and comparing the verdicts may still catch it.
"""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Collection

from autograder.builder import stopwatches
from autograder.builder.origins import ARRAY_LIBRARIES, File, Function, Values, position

Problem = tuple[ast.AST, str]

_TIME = "Use autograder.checks.limits, or time a single call by the wall clock."
_MEMORY = "Use autograder.checks.limits."
_VIEWS = "Arrays cross as copies, so check with autograder.checks.syntax_tree."
_SOURCE = "Use autograder.checks.syntax_tree or spy."
_LOGS = "Use autograder.checks.spy, or read what is printed."
# Each of these would look at the grader's process, find nothing wrong there, and pass.
_LOOKS_AT_THE_GRADER = {
    **dict.fromkeys(("time.process_time", "time.process_time_ns"), _TIME),
    **dict.fromkeys(("time.thread_time", "time.thread_time_ns"), _TIME),
    **dict.fromkeys(("resource.getrusage", "tracemalloc.get_traced_memory"), _MEMORY),
    **dict.fromkeys(("sys.settrace", "sys.setprofile"), _SOURCE),
    "sys.setrecursionlimit": "Set the limit in the student's file, or in one that is supplied.",
    **dict.fromkeys(("sys.getrefcount", "threading.settrace", "threading.setprofile"), _SOURCE),
    **dict.fromkeys(("threading.active_count", "threading.enumerate"), _SOURCE),
    **dict.fromkeys(("gc.get_objects", "gc.get_referrers"), _SOURCE),
    **dict.fromkeys(("numpy.shares_memory", "numpy.may_share_memory"), _VIEWS),
}
_IDENTITY = ("assertIs", "assertIsNot", "assertIsNone", "assertIsNotNone")
_EQUALITY = ("assertEqual", "assertNotEqual")
_COMPARING_CALLS = (*_IDENTITY, *_EQUALITY, "assertIn", "assertNotIn", "issubclass")
_CROSSES_OR_IS_RAISED = re.compile(
    r"^(numpy|pandas)\.|^torch\.(Tensor|Size)$|Error|Exception|Warning"
)
_OWN_MEMORY = re.compile(r".*\.flags(\.owndata|\['OWNDATA'\])|.*\.ctypes\.data")
_EXCEPTION = re.compile(r"Error|Exception|Warning|\.(value|exception)\)")


def problems(tree: ast.Module, modules: Collection[str]) -> list[Problem]:
    """Each such place with its reason, in the file's order. `modules` are the student's."""
    file = File(tree, modules)
    found: list[Problem] = []
    for scope in [tree, *(node for node in ast.walk(tree) if isinstance(node, Function))]:
        values = Values(file, scope)
        for node in values.nodes:
            reasons = (rule(node, values) for rule in _RULES)
            found += [(node, reason) for reason in reasons if reason]
    return sorted(found, key=lambda problem: line_of(problem[0]))


def in_cells(sources: dict[str, str]) -> dict[str, str]:
    """The first reason for each of a notebook's checks that has one. Each has its imports."""
    found = {name: problems(ast.parse(source), []) for name, source in sources.items()}
    return {name: each[0][1] for name, each in found.items() if each}


def called(node: ast.AST) -> str:
    """The last part of the name that a call calls."""
    return ast.unparse(node.func).rpartition(".")[2] if isinstance(node, ast.Call) else ""


def line_of(node: ast.AST) -> int:
    return getattr(node, "lineno", 0)


def _wrong_process(node: ast.AST, values: Values) -> str:
    name, advice = "", None
    if isinstance(node, ast.Call):
        # A function or a method of the student's may have the same name as one of these.
        name = next((n for n in values.full_names(node.func) if n in _LOOKS_AT_THE_GRADER), "")
        advice = _LOOKS_AT_THE_GRADER.get(name)
        if called(node) in ("assertLogs", "assertNoLogs") and not values.is_students(node.func):
            name, advice = called(node), _LOGS
        elif called(node) == "data_ptr" and values.file.has_arrays:
            name, advice = "data_ptr", _VIEWS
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


def _identity(node: ast.AST, values: Values) -> str:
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


def _type(node: ast.AST, values: Values) -> str:
    pair = _compared(node, _IDENTITY + _EQUALITY, (ast.Is, ast.IsNot, ast.Eq, ast.NotEq))
    # A student's exception is raised as an instance of a real class, so its type can be compared.
    if len(pair) != 2 or _EXCEPTION.search(" ".join(map(ast.unparse, pair))):
        return ""
    if any(_is_type_call(a) and _is_class_of_handles(b, values) for a, b in (pair, pair[::-1])):
        return "type() of a student's object is the type of its handle. Use isinstance."
    return ""


def _library_type(node: ast.AST, values: Values) -> str:
    """A test that forbids a class, as `type(layer) is not nn.Softmax` does, would always pass."""
    if not (isinstance(node, ast.Compare) or called(node) in _COMPARING_CALLS):
        return ""
    operands = node.args[:2] if isinstance(node, ast.Call) else _operands(node)
    parts = [part for each in operands for part in _alternatives(each, values)]
    kinds = [each for each in parts if not _EXCEPTION.search(ast.unparse(each))]
    if any(map(_is_type_call, kinds)) and any(_is_library_class(each, values) for each in parts):
        return "type() of a library's object is the type of its handle. Use isinstance."
    return ""


def _alternatives(node: ast.AST, values: Values, depth: int = 3) -> list[ast.AST]:
    """What an operand is, or else what the collection that it names holds."""
    match values.resolve(node):
        case ast.Tuple(elts=inner) | ast.List(elts=inner) | ast.Set(elts=inner) if depth:
            pass
        case ast.ListComp(elt=one) | ast.SetComp(elt=one) | ast.GeneratorExp(elt=one) if depth:
            inner = [one]
        case ast.Call(func=ast.Name(id="set" | "list" | "tuple"), args=inner) if depth:
            pass
        case ast.Call(func=ast.Name(id="map"), args=[ast.Name(id="type") as function, items]):
            return [ast.Call(function, [items], [])]
        case other:
            return [other]
    return [part for each in inner for part in _alternatives(each, values, depth - 1)]


def _is_library_class(node: ast.AST, values: Values) -> bool:
    """Whether it names a class of a library whose objects do not cross as data."""
    names = values.full_names(node) if isinstance(node, ast.Name | ast.Attribute) else []
    return any(
        re.fullmatch("[A-Z][A-Za-z0-9]*", name.rpartition(".")[2])
        and name.partition(".")[0] not in (*sys.stdlib_module_names, *values.file.modules)
        and not _CROSSES_OR_IS_RAISED.search(name)
        for name in names
    )


def _is_type_call(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and ast.unparse(node.func) == "type"


def _is_class_of_handles(node: ast.AST, values: Values) -> bool:
    name = ast.unparse(node).rpartition(".")[2]
    is_class = name.isidentifier() and name[0].isupper()
    return name in ("GeneratorType", "FunctionType") or (is_class and values.is_students(node))


def _view(node: ast.AST, values: Values) -> str:
    if not values.file.has_arrays:
        return ""
    bases = [each for each in _compared(node, _IDENTITY) if getattr(each, "attr", "") == "base"]
    asks = isinstance(node, ast.Attribute | ast.Subscript) and _OWN_MEMORY.match(ast.unparse(node))
    if any(map(values.is_students, [*bases, node] if asks else bases)) or _probes(node, values):
        return f"a view of an array is a separate copy outside the student's worker. {_VIEWS}"
    return ""


def _probes(node: ast.AST, values: Values) -> bool:
    """Whether this writes to an array or to its result, only to see if the other one changes."""
    if not (isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store)):
        return False
    if isinstance(node.slice, ast.Constant) and isinstance(node.slice.value, str):
        return False  # Setting a table's column replaces it, and writes through no view.
    written = ast.unparse(node.value).partition(".")[0]
    later = [each for each in values.nodes if position(each) > position(node)]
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


def _made_from(first: str, second: str, before: ast.AST, values: Values) -> bool:
    """Whether one variable is an array, and the other is what the student's function made of it."""
    for array, result in ((first, second), (second, first)):
        call = values.resolve(ast.Name(result))
        if (
            isinstance(call, ast.Call)
            and position(call) < position(before)
            and values.is_students(call)
            and not called(call)[:1].isupper()  # An instance stays in the worker, with its views.
            and array in map(ast.unparse, call.args)
            and values.origin(ast.Name(array)) in ARRAY_LIBRARIES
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


_RULES = (_wrong_process, stopwatches.problem, _identity, _type, _library_type, _view)
