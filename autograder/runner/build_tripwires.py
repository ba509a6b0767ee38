"""The tripwires that are on only in the build.

They find the tests that would look at the wrong process, at a copy or at a handle, and so would
give a verdict without seeing the student's work.
"""

from __future__ import annotations

import ast
import operator
import os
import sys
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

from autograder.proxy.context import Context
from autograder.proxy.exceptions import NeedsWorker, is_local_class
from autograder.proxy.handles import Handle
from autograder.runner.instrumenting import Instrument
from autograder.runner.tripwires import LIMITS, LOGS, WRONG_PROCESS
from autograder.values.showing import library_kind
from autograder.wire.lineages import Kind
from autograder.wire.messages import Request

_SOURCE = "Use autograder.checks.syntax_tree or spy."
_VIEWS = "Arrays cross as copies, so check with autograder.checks.syntax_tree."
# Each of these functions would find nothing wrong in the runner, and so would pass.
_INTROSPECTORS = {
    f"{module}.{name}": advice
    for module, names, advice in [
        ("time", "process_time process_time_ns thread_time thread_time_ns", LIMITS),
        ("resource", "getrusage", LIMITS),
        ("posix", "times", LIMITS),
        ("_tracemalloc", "get_traced_memory", LIMITS),
        ("tracemalloc", "take_snapshot", LIMITS),
        ("sys", "settrace setprofile getrefcount", _SOURCE),
        ("sys", "setrecursionlimit", "Set the limit in the student's file, or a supplied one."),
        ("threading", "settrace setprofile active_count enumerate", _SOURCE),
        ("gc", "get_objects get_referrers", _SOURCE),
        ("numpy", "shares_memory may_share_memory", _VIEWS),
        ("unittest", "assertLogs assertNoLogs", LOGS),
    ]
    for name in names.split()
}
_ABOUT_MEMORY = ("base", "owndata", "OWNDATA", "data_ptr", "ctypes")  # An array's attributes.
_CLOCKS = {
    f"time.{name}{unit}" for name in ("time", "monotonic", "perf_counter") for unit in ("", "_ns")
}
# A test reads one of these before and after a call, to see that student code leaves it alone.
_STATES = {
    *("posix.getcwd", "pathlib.cwd"),
    *("random.getstate", "numpy.get_state", "torch.get_rng_state"),
}
_TIMERS = {f"timeit.{name}" for name in ("timeit", "repeat", "autorange")}
_MAX_TIMED_CALLS = 3
_SLOW_TO_PASS_SECONDS = 2  # Of the runner's processor time, which is 20,000 small calls or so.
_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "Is": operator.is_,
    "IsNot": operator.is_not,
    "Eq": operator.eq,
    "NotEq": operator.ne,
    "In": lambda item, container: item in container,
    "NotIn": lambda item, container: item not in container,
}
_COMPARING_FUNCTIONS = {
    **dict.fromkeys(("unittest.assertIs", "unittest.assertIsNot"), "Is"),
    **dict.fromkeys(("_operator.is_", "_operator.is_not"), "Is"),
    **dict.fromkeys(("unittest.assertEqual", "unittest.assertNotEqual"), "Eq"),
    **dict.fromkeys(("unittest.assertIn", "unittest.assertNotIn"), "In"),
    **dict.fromkeys(("builtins.issubclass", "numpy.array_equal", "torch.equal"), "Eq"),
    **dict.fromkeys(("numpy.assert_equal", "numpy.assert_array_equal"), "Eq"),
}
_IDENTITY = (
    "A string, tuple or other immutable value crosses as a copy, so it is never the same object "
    "as a result. Use == to compare the values."
)
_MAY_BE_ONE = (
    "These two could be one object in the worker, and would still differ in the grader. Compare "
    "their `__qualname__` or `__module__`, or take both from the student's module inside the test."
)
_IMMUTABLE = (str, bytes, tuple, frozenset, float, range)
# Each of these would describe a handle in place of its object, and raise no error.
_MISLED_BY_A_HANDLE = {
    "dataclasses.fields",
    "inspect.classify_class_attrs",
    "inspect.getattr_static",
    "inspect.getmodule",
    "inspect.isbuiltin",
    "inspect.isroutine",
}
_READ_ONE_ATTRIBUTE = ("builtins.getattr", "builtins.hasattr")
_WRAPPED = {
    *_CLOCKS,
    *_STATES,
    *_TIMERS,
    *_COMPARING_FUNCTIONS,
    *_MISLED_BY_A_HANDLE,
    *_READ_ONE_ATTRIBUTE,
    "builtins.id",
}
# `type(x)` and a student's exception class are stand-ins, which have these attributes right.
_NAMES = ("__name__", "__qualname__")
_LINEAGE = (*_NAMES, "__module__", "__base__", "__bases__", "__mro__", "mro")
_STAND_IN = (
    "This class is the grader's stand-in, with the name of the student's class and none of its "
    "contents. In place of `type(x)`, ask the object, or the class by its name."
)
_READ_A_CLASS = (  # A function's name begins with one of these.
    *("builtins.dir", "builtins.vars", "dataclasses.fields", "dataclasses.is_dataclass"),
    *("inspect.classify", "inspect.get", "inspect.isabstract", "inspect.signature"),
    "typing.get_type_hints",
)
_COMPILED_FUNCTIONS = ("builtin_function_or_method", "ufunc", "_ArrayFunctionDispatcher")
_NEVER_HANDLES = ("builtins", "collections", "numpy", "pandas")  # Their objects cross as data.


class BuildGuard:
    """The tests' code calls these methods in place of its own operators. See `_BuildHooks`."""

    def __init__(self, context: Context) -> None:
        self._session = context.session
        self._readings: dict[int, tuple[Any, int]] = {}  # Each with the number of calls so far.
        self._timed = 0
        self._write: types.TracebackType | None = None  # No call has come since this line.
        self._arrays: list[Any] = []  # The last call that gave an array, took and gave these.
        context.session.after_request.append(self._see_request)
        _BuildHooks(self, context.session.bundle.assignment)

    def begin_test(self) -> None:
        self._readings.clear()
        self._timed, self._write, self._arrays = 0, None, []

    def end_test(self) -> None:
        if self._write:
            reason = f"The test writes to an array to see if another changes. {_VIEWS}"
            raise NeedsWorker(reason).with_traceback(self._write)

    def function(self, value: Any, has_arguments: bool = False) -> Any:
        """What to use in place of a function that the test is about to call."""
        name = _full_name(value)
        if name in _INTROSPECTORS:
            raise NeedsWorker(WRONG_PROCESS.format(value.__name__, _INTROSPECTORS[name]))
        is_lookup = name == "None.get" and value.__self__ is sys.modules
        reads_class = has_arguments and name.startswith(_READ_A_CLASS)  # `vars()` reads its caller.
        if not (is_lookup or reads_class or name in _WRAPPED):
            return value

        def watched(*args: Any, **kwargs: Any) -> Any:
            calls = self._session.running.call_count
            if is_lookup or name in _COMPARING_FUNCTIONS:
                operands = (args[0], sys.modules) if is_lookup else args[:2]
                self._examine(_COMPARING_FUNCTIONS.get(name, "In"), *operands)
            elif name == "builtins.id" and self._is_copied_result(*args):
                raise NeedsWorker(_IDENTITY)
            elif name in _MISLED_BY_A_HANDLE and any(isinstance(each, Handle) for each in args):
                raise NeedsWorker(f"{name} would describe a handle, and not the student's object.")
            elif name in _READ_ONE_ATTRIBUTE and len(args) > 1:
                self.asked(*args[:2])
            elif name == "dataclasses.is_dataclass" and args and not isinstance(args[0], type):
                self.asked(type(args[0]), "__dict__")
            elif reads_class and args:
                self.asked(args[0], "__dict__")
            result = value(*args, **kwargs)
            if name in _CLOCKS or name in _STATES:
                for each in (result, *_arrays_in(result)):
                    self._readings[id(each)] = each, calls
            elif name in _TIMERS:
                self._see_timed(self._session.running.call_count - calls)
            return result

        return watched

    def passed_on(self, value: Any) -> Any:
        """A function that is only named may be called by a library, where no hook would see it."""
        self.function(value)
        return value

    def asked(self, owner: Any, attribute: str) -> Any:
        if attribute in _ABOUT_MEMORY and (
            library_kind(owner) in ("array", "tensor") or type(owner).__name__ == "flagsobj"
        ):
            raise NeedsWorker(f"The test asks whether an array is a view. {_VIEWS}")
        if issubclass(type(owner), type):
            is_of_a_handle = type(vars(owner).get("_kind")) is Kind
            if (is_of_a_handle and attribute not in _NAMES) or (
                is_local_class(owner) and attribute not in _LINEAGE
            ):
                raise NeedsWorker(_STAND_IN)
        return owner

    def written_to(self, array: Any) -> Any:
        """If no later call takes it as a new input, this was to find out about a view."""
        if any(array is each for each in self._arrays):
            frame = sys._getframe(1)
            self._write = types.TracebackType(None, frame, frame.f_lasti, frame.f_lineno)
        return array

    def subtract(self, later: Any, earlier: Any) -> Any:
        if id(later) in self._readings and id(earlier) in self._readings:
            self._see_timed(abs(self._readings[id(later)][1] - self._readings[id(earlier)][1]))
            self._readings[id(later)] = later, self._readings[id(earlier)][1]  # It counts once.
        return later - earlier

    def compare(self, how: str, left: Any, right: Any) -> Any:
        self._examine(how, left, right)
        return _COMPARISONS[how](left, right)

    def _see_request(self, request: tuple[Any, ...], result: Any) -> None:
        is_slow = self._session.running.allowance.overhead > _SLOW_TO_PASS_SECONDS
        if is_slow and self._session.bundle.moves_slow_tests and request[0] is not Request.RELEASE:
            raise NeedsWorker("The test makes so many calls that passing them on takes seconds.")
        if request[0] is Request.CALL:
            self._write = None
            given, made = _arrays_in(request[2]), _arrays_in(result)
            is_in_place = any(each is other for each in given for other in made)
            self._arrays = [*given, *made] if given and made and not is_in_place else []

    def _see_timed(self, calls: int) -> None:
        """One call can be timed against a generous limit, but not many, nor one against another."""
        self._timed += bool(calls)
        if calls > _MAX_TIMED_CALLS or self._timed > 1:
            raise NeedsWorker(f"This would mostly time the passing of calls to a worker. {LIMITS}")

    def _examine(self, how: str, left: Any = None, right: Any = None) -> None:
        is_identity = how.startswith("Is")
        if right is sys.modules and str(left).partition(".")[0] not in self._session.bundle.modules:
            raise NeedsWorker(WRONG_PROCESS.format("sys.modules", _SOURCE))
        earlier, later = self._readings.get(id(left)), self._readings.get(id(right))
        if earlier and later and earlier[1] != later[1]:
            raise NeedsWorker(WRONG_PROCESS.format("This comparison", _SOURCE))
        may_be_copy = is_identity and type(left) is type(right) and type(left) in _IMMUTABLE
        if may_be_copy and left is not right and left == right and self._session.running.ran_code:
            raise NeedsWorker(_IDENTITY)
        for ours, theirs in ((left, right), (right, left)):
            if issubclass(type(theirs), Handle) and self._could_be(theirs, ours, is_identity):
                raise NeedsWorker(_MAY_BE_ONE)
            if type in type(ours).__mro__:
                is_collection = type(theirs) in (tuple, list, set, frozenset)
                for other in theirs if is_collection else [theirs]:
                    if _is_misled(ours, other, is_identity) or _is_misled(other, ours, is_identity):
                        raise NeedsWorker("type() gives the type of a handle. Use isinstance.")

    def _could_be(self, handle: Handle, other: Any, is_identity: bool) -> bool:
        """Whether a handle could stand for `other`, although comparing them would deny it."""
        kind = type(other)
        if kind in (types.ModuleType, types.WrapperDescriptorType):
            return True
        if not is_identity or other is handle:
            return False
        if kind is type(handle):  # A name that a test file imported has a handle of its own.
            return not handle._gradepack.owner
        if kind is types.FunctionType:  # One of the test's comes back from a worker as itself.
            return not other.__code__.co_filename.startswith(str(self._session.bundle.assignment))
        return kind.__name__ in _COMPILED_FUNCTIONS

    def _is_copied_result(self, value: Any) -> bool:
        calls = self._session.running.recent_calls
        return type(value) in _IMMUTABLE and any(value is call.result for call in calls)


def _full_name(value: Any) -> str:
    """A function's package and name. Nothing else is asked, since that might run student code."""
    is_numpys = type(value).__name__ in ("_ArrayFunctionDispatcher", "cython_function_or_method")
    if is_numpys or type(value) in (types.BuiltinFunctionType, types.FunctionType):
        return f"{str(value.__module__).partition('.')[0]}.{value.__name__}"
    return _full_name(value.__func__) if type(value) is types.MethodType else ""


def _arrays_in(value: Any) -> list[Any]:
    parts = value if type(value) is tuple else [value]
    return [each for each in parts if library_kind(each) in ("array", "tensor")]


def _is_misled(found: Any, wanted: Any, is_identity: bool) -> bool:
    """Whether `found` may be a result's type, and could never be `wanted` for a handle."""
    if type not in type(found).__mro__:
        return False
    if issubclass(type(wanted), Handle):
        return is_identity and wanted._kind.is_class
    if wanted is types.GeneratorType or wanted is types.FunctionType:
        return True
    if type not in type(wanted).__mro__ or issubclass(wanted, Handle | BaseException):
        return False
    package, own = (each.__module__.partition(".")[0] for each in (wanted, found))
    if issubclass(found, Handle):
        return package not in _NEVER_HANDLES
    # The solution gave plain data, but a student could give such an object.
    is_installed = "-packages" in str(getattr(sys.modules.get(package), "__file__", ""))
    is_data = package in _NEVER_HANDLES or wanted.__name__ in ("Tensor", "Size")
    return own in _NEVER_HANDLES and is_installed and not is_data


class _BuildHooks(Instrument):
    def __init__(self, guard: BuildGuard, tests: Path) -> None:
        super().__init__(guard, f"{tests}{os.sep}")

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        node.func = self.hook("function", node.func, bool(node.args))
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        if not isinstance(node.ctx, ast.Load):
            return node
        node.value = self.hook("asked", node.value, node.attr)
        is_named = any(name.endswith(f".{node.attr}") for name in _INTROSPECTORS)
        return self.hook("passed_on", node) if is_named else node

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Store):
            node.value = self.hook("written_to", node.value)
        elif isinstance(node.slice, ast.Constant) and node.slice.value == "OWNDATA":
            node.value = self.hook("asked", node.value, "OWNDATA")
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        how = type(node.ops[0]).__name__
        is_watched = len(node.ops) == 1 and how in _COMPARISONS
        return self.hook("compare", how, node.left, *node.comparators) if is_watched else node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        return self.hook("subtract", node.left, node.right) if type(node.op) is ast.Sub else node
