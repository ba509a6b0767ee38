"""Watching the solution's run for an input that a set-up gives away.

Student code can remember whatever it is given, and repeat it in a visible test's feedback. So when
a set-up serves visible and hidden tests, a visible test has to be seen to read the result of each
input. The results are followed by their identity, as the tests' code stores and loads them.
"""

from __future__ import annotations

import ast
import contextlib
import os
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from autograder.model.results import GradedTest
from autograder.proxy.context import Context
from autograder.proxy.handles import Handle
from autograder.proxy.runs import Run
from autograder.runner.instrumenting import Instrument
from autograder.values.showing import show
from autograder.wire.messages import Request

# unittest calls these in what pytest counts as the test itself.
_SET_UPS = ("setUp", "asyncSetUp", "tearDown", "asyncTearDown")
_MAX_PARTS = 10_000


class Input(NamedTuple):
    """A call that a set-up makes, or a file that it writes."""

    place: str  # The file and line.
    number: int  # A loop gives several at one place.
    is_file: bool = False


Inputs = frozenset[Input]


class HiddenInputs:
    """The tests' code calls the public methods that take a value. See `_InputHooks`."""

    def __init__(self, context: Context) -> None:
        self._tests = f"{context.session.bundle.assignment}{os.sep}"
        self._is_set_up = True
        # The inputs that each value comes from. The value is kept, so that its id stays its own.
        self._sources: dict[object, tuple[Any, Inputs]] = {}
        self._arguments: dict[Input, str] = {}  # A call that has none gives nothing away.
        self._files: dict[str, Input] = {}
        self._trail: list[Inputs] = []  # What the running set-up has made or loaded, in order.
        self._given: list[Input] = []
        self._at_top_level: dict[str, list[Input]] = {}
        self._given_to: dict[bool, set[Input]] = {True: set(), False: set()}  # By visibility.
        self._given_in: dict[str, set[Input]] = {}  # To the visible tests of a class or a file.
        self._read: set[Input] = set()
        self._public: set[Input] = set()
        self._needs: dict[Input, set[Input]] = {}  # The results that went into each call.
        self._hooks = _InputHooks(self, self._tests)
        context.session.after_request.append(self._see_request)

    def end_top_level(self, file: str) -> None:
        """With no file, the inputs were those of a conftest.py, and so are for every test."""
        self._at_top_level.setdefault(file, []).extend(self._given)
        self._given = []

    @contextlib.contextmanager
    def phase(self, is_set_up: bool) -> Iterator[None]:
        before, self._is_set_up = self._is_set_up, is_set_up
        self._see_opened_files()
        try:
            yield
        finally:
            self._see_opened_files()
            self._is_set_up = before

    def end_test(self, test: GradedTest) -> list[str]:
        """The places that give this test's inputs to visible tests, which have all run by then."""
        given = self._given_to[test.visible]
        given.update(self._given, *(self._at_top_level.get(file, ()) for file in ("", test.file)))
        beside = self._given_in.setdefault(test.function.rpartition("::")[0], set())
        beside.update(self._given if test.visible else ())
        given |= beside if test.in_worker else set()  # It cannot be watched, so assume the worst.
        read, self._read, self._given, self._trail = self._read, set(), [], []
        if test.visible:
            self._public |= read
            return []
        while (
            more := {e for each in self._public for e in self._needs.get(each, ())} - self._public
        ):
            self._public |= more
        shown = {self._arguments.get(each) for each in self._public} | {None}
        unread = ((given | read) & self._given_to[True]) - self._public
        calls = {each for each in unread if self._arguments.get(each) not in shown}
        return sorted({each.place for each in calls | {f for f in unread & read if f.is_file}})

    # What student code is given

    def see_written_file(self, path: str) -> None:
        if self._is_set_up and (new := self._new_input(is_file=True)):
            self._files[os.path.abspath(path)] = new

    def _see_opened_files(self) -> None:
        """A file's time of access shows whether anyone has read it since the last look."""
        for path, each in list(self._files.items()):
            try:
                status = os.stat(path)
                self._read |= {each} if status.st_atime > status.st_mtime else set()
                os.utime(path, (0, 1))
            except OSError:
                del self._files[path]

    def _see_request(self, request: tuple[Any, ...], result: Any) -> None:
        used = self._inputs_in(request)
        if not self._is_set_up:
            self._read |= used
        elif request[0] is Request.CALL:
            self._see_call(request[1]._gradepack.label, request[2:], result, used)
        elif request[0] is Request.SET or request[:2] == (Request.APPLY, "operator.setitem"):
            owner, *data = request[1:] if request[0] is Request.SET else request[2]
            if stored := self._see_call("=", (tuple(data),), None, used):
                self._goes_into(self._inputs_in(owner), stored)
        elif used and _has_identity(result) and id(result) not in self._sources:
            self._add(result, frozenset(used))  # It is a method, or another part of an object.

    def _see_call(self, name: str, arguments: Any, result: Any, used: set[Input]) -> Input | None:
        if not (new := self._new_input()):
            return None
        # An empty collection or a student's own object tells them nothing.
        if any(
            not (isinstance(part, Handle) or _is_collection(part)) for part in _parts(arguments)
        ):
            self._arguments[new] = f"{name}{[show(part) for part in _parts(arguments)]}"
        self._needs[new] = used
        self._trail.append(frozenset([new]))
        for earlier in self._sources.get(id(result), (None, ()))[1]:  # As `fit` returns `self`.
            self._goes_into({earlier}, new)
        for part in _parts(result):
            if _has_identity(part) and id(part) not in self._sources:
                self._add(part, frozenset([new]))
        return new

    def _new_input(self, is_file: bool = False) -> Input | None:
        """It is placed at the outermost line of the tests, which is where the author can act."""
        frame: Any = sys._getframe()
        place = ""
        while frame := frame.f_back:
            if (file := frame.f_code.co_filename).startswith(self._tests):
                place = f"{file.removeprefix(self._tests)}, line {frame.f_lineno}"
        if not place:
            return None
        count = sum(each.place == place for each in self._given[-_MAX_PARTS:])
        self._given.append(Input(place, count, is_file))
        return self._given[-1]

    def _goes_into(self, owners: set[Input], unread: Input) -> None:
        """An input with no result to read belongs to the objects that it went into, if any."""
        for owner in owners:
            self._needs.setdefault(owner, set()).add(unread)
        self._public |= set() if owners else {unread}

    # Following the results

    def load(self, value: Any, name: str = "") -> Any:
        if type(value) is Run and self._is_set_up and id(value) not in self._sources:
            self._see_call("run", (value.command, value.stdout), value, set())
        if self._sources and (found := self._sources.get(_key(value, name))):
            if self._is_set_up:
                self._trail.append(found[1])
            else:
                self._read |= found[1]
        return value

    def load_for_a_part(self, value: Any, name: str = "") -> Any:
        """In a value that was made of several results, the part may come from just one."""
        found = self._sources.get(_key(value, name))
        return value if found and len(found[1]) > 1 else self.load(value, name)

    def use_whole(self, value: Any, function: str = "") -> Any:
        """A function of the tests' own is watched too, so passing it a value reads nothing."""
        if self._sources and _is_collection(value) and function not in self._hooks.functions:
            for part in _parts(value):
                self.load(part)
        return value

    def mark(self) -> int:
        return len(self._trail)

    def store(self, mark: int, value: Any, name: str) -> Any:
        """A value comes from all that was made or loaded for it, unless its parts say more."""
        if not _has_identity(value):
            self._sources.pop(_key(value, name), None)
        is_new = len(self._trail) > mark and _key(value, name) not in self._sources
        if is_new and (rest := frozenset().union(*self._trail[mark:]) - self._inputs_in(value)):
            self._add(value, rest, name)
        return value

    def throw_away(self, mark: int, function: Any) -> Any:
        """What to call in place of a function whose result the statement does not keep."""
        if not (self._is_set_up and issubclass(type(function), Handle)):
            return function
        owners = set().union(*self._trail[mark:])

        def call(*args: Any, **kwargs: Any) -> None:
            function(*args, **kwargs)
            self._goes_into(owners | self._inputs_in(args), self._given[-1])

        return call

    def _add(self, value: Any, inputs: Inputs, name: str = "") -> None:
        self._sources[_key(value, name)] = value, inputs

    def _inputs_in(self, value: Any) -> set[Input]:
        found = (self._sources.get(id(part)) for part in _parts(value)) if self._sources else ()
        return {each for entry in found if entry for each in entry[1]}


def _has_identity(value: Any) -> bool:
    """Python keeps just one of each small number, for example, wherever it came from."""
    if type(value) in (str, bytes, tuple):
        return len(value) > 1
    return not (value is None or type(value) is bool or (type(value) is int and -6 < value < 257))


def _key(value: Any, name: str) -> object:
    """A value without an identity can be followed only as far as the variable that holds it."""
    return id(value) if _has_identity(value) else (name or object(), id(value))


def _is_collection(value: Any) -> bool:
    return type(value) is dict or tuple in type(value).__mro__ or type(value) in (list, set)


def _parts(value: Any) -> list[Any]:
    """A value, and all that its collections hold."""
    parts = [value]
    for part in parts:
        if _is_collection(part) and not isinstance(part, Handle) and len(parts) < _MAX_PARTS:
            parts += [*part, *part.values()] if type(part) is dict else part
    return parts


class _InputHooks(Instrument):
    def __init__(self, watcher: HiddenInputs, tests: str) -> None:
        super().__init__(watcher, tests)
        self.functions: set[str] = set()  # The names of those that the tests define.
        self._inside = [""]

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> ast.AST:
        self.functions.add(node.name)
        self._inside.append(node.name)
        self.generic_visit(node)
        self._inside.pop()
        if node.name in _SET_UPS:
            block = ast.With([ast.withitem(self.hook("phase", True))], node.body)
            node.body = [ast.copy_location(block, node.body[0])]
        return node

    visit_AsyncFunctionDef = visit_FunctionDef

    def _load(self, node: Any, method: str = "load") -> Any:
        """A name, an attribute, an item or a call, seen as it gives its value."""
        if isinstance(node, ast.Attribute | ast.Subscript):
            node.value = self._load(node.value, "load_for_a_part")
            if isinstance(node, ast.Subscript):
                node.slice = self.visit(node.slice)
        elif isinstance(node, ast.Call) and "is_hook" not in vars(node):
            self._visit_arguments(node)
        elif not isinstance(node, ast.Name):
            return self.visit(node)
        is_read = isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
        return self.hook(method, node, _name_of(node)) if is_read else node

    visit_Name = visit_Attribute = visit_Subscript = visit_Call = _load

    def _visit_arguments(self, call: ast.Call) -> None:
        function = _name_of(call.func)
        self.generic_visit(call)
        starred: list[Any] = [each for each in call.args if isinstance(each, ast.Starred)]
        for holder in [*call.keywords, *starred]:
            holder.value = self.hook("use_whole", holder.value, function)
        call.args = [
            each if isinstance(each, ast.Starred) else self.hook("use_whole", each, function)
            for each in call.args
        ]

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        node.left, *node.comparators = (
            self.hook("use_whole", each) for each in [node.left, *node.comparators]
        )
        return node

    def _store(self, node: Any) -> Any:
        """What a fixture gives is found under its name."""
        target = getattr(node, "target", None) or getattr(node, "targets", [None])[0]
        name = _name_of(target) if target else self._inside[-1]
        self.generic_visit(node)
        if node.value:
            node.value = self.hook("store", self.hook("mark"), node.value, name)
        return node

    visit_Assign = visit_AnnAssign = visit_Return = visit_Yield = _store

    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        call = node.value
        self.generic_visit(node)
        if isinstance(call, ast.Call):
            call.func = self.hook("throw_away", self.hook("mark"), call.func)
        return node


def _name_of(node: ast.AST) -> str:
    return str(getattr(node, "id", None) or getattr(node, "attr", ""))
