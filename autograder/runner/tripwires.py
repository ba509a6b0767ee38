"""Tripwires, which raise `NeedsWorker` when an isolated test does what only a worker's test can.

The build runs every test on the solution, so each reaches the author before any student. `Guard`
is on in every run, since it keeps student code out of the runner. `BuildGuard` is on only in the
build, and finds the tests that would look at the wrong process or at a copy.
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
from autograder.proxy.exceptions import NeedsWorker
from autograder.proxy.handles import Handle, Module
from autograder.runner import patches
from autograder.runner.instrumenting import Instrument
from autograder.sandbox.folders import Folder
from autograder.values.showing import library_kind
from autograder.wire.messages import Request

_STARTS_PROCESS = {
    "subprocess.Popen",
    "os.system",
    "os.exec",
    "os.posix_spawn",
    "os.spawn",
    "os.forkpty",
}
_WRITES = {"open", "os.mkdir", "os.rename"}
_CODE = (".py", ".pyc")
_WATCHED = {*_STARTS_PROCESS, *_WRITES, "exec", "import", "pickle.find_class"}
_RUN_CODE = (Request.CALL, Request.IMPORT, Request.SALVAGE, Request.RUN)
_TRANSPARENT = {*sys.stdlib_module_names, "psutil"}
# A patch of one of these does reach student code, since the proxy carries it to the worker.
_CARRIED = {("builtins", "input"), ("sys", "stdin"), ("sys", "stdout"), ("sys", "stderr")}

_WRONG_PROCESS = "{} looks at the grader's process, and student code runs in a worker. {}"
_LIMITS = "Use autograder.checks.limits."
_SOURCE = "Use autograder.checks.syntax_tree or spy."
_VIEWS = "Arrays cross as copies, so check with autograder.checks.syntax_tree."
_LOGS = "Use autograder.checks.spy, or read what is printed."
CAPLOG = _WRONG_PROCESS.format("caplog", _LOGS)
# Each of these functions would find nothing wrong in the runner, and so would pass.
_INTROSPECTORS = {
    f"{module}.{name}": advice
    for module, names, advice in [
        ("time", "process_time process_time_ns thread_time thread_time_ns", _LIMITS),
        ("resource", "getrusage", _LIMITS),
        ("posix", "times", _LIMITS),
        ("_tracemalloc", "get_traced_memory", _LIMITS),
        ("tracemalloc", "take_snapshot", _LIMITS),
        ("sys", "settrace setprofile getrefcount", _SOURCE),
        ("sys", "setrecursionlimit", "Set the limit in the student's file, or a supplied one."),
        ("threading", "settrace setprofile active_count enumerate", _SOURCE),
        ("gc", "get_objects get_referrers", _SOURCE),
        ("numpy", "shares_memory may_share_memory", _VIEWS),
        ("unittest.case", "assertLogs assertNoLogs", _LOGS),
    ]
    for name in names.split()
}
_ABOUT_MEMORY = ("base", "owndata", "OWNDATA", "data_ptr", "ctypes")  # An array's attributes.
_CLOCKS = {
    f"time.{name}{unit}" for name in ("time", "monotonic", "perf_counter") for unit in ("", "_ns")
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
    **dict.fromkeys(("unittest.case.assertIs", "unittest.case.assertIsNot"), "Is"),
    **dict.fromkeys(("_operator.is_", "_operator.is_not"), "Is"),
    **dict.fromkeys(("unittest.case.assertEqual", "unittest.case.assertNotEqual"), "Eq"),
    **dict.fromkeys(("unittest.case.assertIn", "unittest.case.assertNotIn"), "In"),
    "builtins.issubclass": "Eq",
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
_WRAPPED = {*_CLOCKS, *_TIMERS, *_COMPARING_FUNCTIONS, *_MISLED_BY_A_HANDLE, "builtins.id"}
_COMPILED_FUNCTIONS = ("builtin_function_or_method", "ufunc", "_ArrayFunctionDispatcher")
_NEVER_HANDLES = ("builtins", "collections", "numpy", "pandas")  # Their objects cross as data.


class Guard:
    def __init__(self, context: Context) -> None:
        self.context, session = context, context.session
        self.tests = f"{session.bundle.assignment}{os.sep}"
        self.submissions = f"{session.submission.folder.parent}{os.sep}"  # It holds every copy.
        self.on_write: Callable[[str], None] = lambda path: None
        session.before_request = self.before_request
        self.useless_patches: dict[object, str] = {}  # In force, and reach no worker.
        self.wrote = False  # The test has made a file since the last request.
        self.reads_submission = False  # The last data file that was opened is in a worker's folder.
        sys.addaudithook(self.audit)
        sys.path_hooks.insert(0, self.path_hook)
        patches.watch_patching(self.patch_began, self.useless_patches)

    def before_request(self, folder: Folder, operation: Request) -> None:
        if operation in _RUN_CODE and self.useless_patches:
            raise NeedsWorker(
                f"{next(iter(self.useless_patches.values()))} changes only the grader's copy, and "
                "student code runs in a worker. To see calls, use autograder.checks.spy. To "
                "replace a function, patch it through the student's module, as in "
                '"module.random.randint". To read what is printed, use contextlib.redirect_stdout.'
            )
        if self.wrote:
            folder.hand_over()
            self.wrote = False

    def patch_began(self, patcher: object, target: Any, attribute: str) -> None:
        if not isinstance(target, Handle | Module):
            name = getattr(target, "__name__", type(target).__name__)
            in_tests = (getattr(target, "__file__", None) or "").startswith(self.tests)
            if not in_tests and (name, attribute) not in _CARRIED:
                self.useless_patches[patcher] = f"The patch of {name}.{attribute}"

    def path_hook(self, path: str) -> Any:
        """Nothing is imported from a submission's folder, even if a test puts it on the path."""
        students = (self.submissions, "/autograder/submission")  # Gradescope has the upload there.
        if os.path.abspath(path).startswith(students) and not path.endswith(".py"):
            return _NoModules
        raise ImportError

    def audit(self, event: str, args: tuple[Any, ...]) -> None:
        if event not in _WATCHED:
            return
        if event in _WRITES:
            if not isinstance(args[0], int):
                self._see_file(event, os.fsdecode(args[0]), args)
        elif event in _STARTS_PROCESS:
            if not self._asker().f_globals["__name__"].startswith(("autograder.", "matplotlib.")):
                raise NeedsWorker(
                    "A test cannot start a process: student code would run outside a worker. "
                    "Use autograder.checks.run."
                )
        elif self._would_run_student_code(event, args):
            raise NeedsWorker(
                "A test cannot exec, eval, unpickle or load a file: student code would run "
                "outside a worker. Use a plain import, autograder.checks.run or ast.literal_eval."
            )

    def _see_file(self, event: str, path: str, args: tuple[Any, ...]) -> None:
        is_students = self._is_students(path)
        if event == "open" and not path.endswith(_CODE):
            self.reads_submission = is_students
        if path.startswith(("/proc/self/", f"/proc/{os.getpid()}/")) and self._is_for_a_test():
            raise NeedsWorker(_WRONG_PROCESS.format(path, _LIMITS))
        if event != "open" or args[2] & os.O_CREAT:
            self.wrote = True
            if is_students and not self._asker().f_globals["__name__"].startswith("autograder."):
                self.context.workspace.note_use(wrote_file=True)
                self.on_write(path)

    def _is_for_a_test(self) -> bool:
        return self._asker().f_code.co_filename.startswith(self.tests)

    def _would_run_student_code(self, event: str, args: tuple[Any, ...]) -> bool:
        if event == "pickle.find_class":
            # A library unpickles too, as in `joblib.load`, and student code can replace any file.
            return self.reads_submission or self._is_for_a_test()
        if event == "exec" and sys._getframe(2).f_code.co_filename.startswith(self.tests):
            return True
        path = (getattr(args[0], "co_filename", None) if event == "exec" else args[1]) or "<"
        return path[0] != "<" and self._is_students(path)

    def _is_students(self, path: str) -> bool:
        try:
            return os.path.abspath(path).startswith(self.submissions)
        except OSError:  # The working folder was a worker's, and student code has removed it.
            return True

    def _asker(self) -> types.FrameType:
        """The nearest caller outside the standard library and psutil."""
        frame = sys._getframe()
        while frame.f_back and (
            frame.f_globals is globals()
            or frame.f_globals["__name__"].partition(".")[0] in _TRANSPARENT
        ):
            frame = frame.f_back
        return frame


class BuildGuard:
    """The tests' code calls these methods in place of its own operators. See `_BuildHooks`."""

    def __init__(self, context: Context) -> None:
        self._session = context.session
        self._readings: dict[int, tuple[Any, int]] = {}  # Of clocks, each with the calls so far.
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

    def function(self, value: Any) -> Any:
        """What to use in place of a function that the test is about to call."""
        name = _full_name(value)
        if name in _INTROSPECTORS:
            raise NeedsWorker(_WRONG_PROCESS.format(value.__name__, _INTROSPECTORS[name]))
        is_lookup = name == "None.get" and value.__self__ is sys.modules
        if not (is_lookup or name in _WRAPPED):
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
            result = value(*args, **kwargs)
            if name in _CLOCKS:
                self._readings[id(result)] = result, calls
            elif name in _TIMERS:
                self._see_timed(self._session.running.call_count - calls)
            return result

        return watched

    def passed_on(self, value: Any) -> Any:
        """A function that is only named may be called by a library, where no hook would see it."""
        self.function(value)
        return value

    def asked_about_memory(self, owner: Any) -> Any:
        if library_kind(owner) in ("array", "tensor") or type(owner).__name__ == "flagsobj":
            raise NeedsWorker(f"The test asks whether an array is a view. {_VIEWS}")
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
            raise NeedsWorker(f"This would mostly time the passing of calls to a worker. {_LIMITS}")

    def _examine(self, how: str, left: Any = None, right: Any = None) -> None:
        is_identity = how.startswith("Is")
        if right is sys.modules and str(left).partition(".")[0] not in self._session.bundle.modules:
            raise NeedsWorker(_WRONG_PROCESS.format("sys.modules", _SOURCE))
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
    """Nothing else is asked for its name, since that might run student code."""
    is_numpys = type(value).__name__ == "_ArrayFunctionDispatcher"
    if is_numpys or type(value) in (types.BuiltinFunctionType, types.FunctionType):
        return f"{value.__module__}.{value.__name__}"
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
        node.func = self.hook("function", node.func)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        if not isinstance(node.ctx, ast.Load):
            return node
        if node.attr in _ABOUT_MEMORY:
            node.value = self.hook("asked_about_memory", node.value)
        is_named = any(name.endswith(f".{node.attr}") for name in _INTROSPECTORS)
        return self.hook("passed_on", node) if is_named else node

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Store):
            node.value = self.hook("written_to", node.value)
        elif isinstance(node.slice, ast.Constant) and node.slice.value == "OWNDATA":
            node.value = self.hook("asked_about_memory", node.value)
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        how = type(node.ops[0]).__name__
        is_watched = len(node.ops) == 1 and how in _COMPARISONS
        return self.hook("compare", how, node.left, *node.comparators) if is_watched else node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        return self.hook("subtract", node.left, node.right) if type(node.op) is ast.Sub else node


class _NoModules:
    @staticmethod
    def find_spec(name: str, target: object = None) -> None:
        return None
