"""A worker's life: it answers the runner's requests one by one."""

from __future__ import annotations

import builtins
import contextlib
import functools
import gc
import importlib
import inspect
import io
import os
import sys
import threading
from collections.abc import Callable, Iterator
from types import FunctionType, ModuleType
from typing import Any, NoReturn

from autograder import wire
from autograder.wire import formulas, lineages
from autograder.wire.messages import Note, Order, Reference, Request, Result
from autograder.worker import (
    adapters,
    ambient,
    attachments,
    channel,
    meter,
    modules,
    objects,
    script,
    spy,
    tracebacks,
)

_MAX_WATCHED = 32  # Looking at more names than this would cost more than it saves.
_TESTS = "autograder.worker.testing.pytest_session"  # It is preloaded only for `in_worker` tests.
# The notebook's kernel adds its own operations, where it is preloaded.
OPERATIONS: dict[Request, Callable[..., Any]] = {
    Request.IMPORT: modules.load,
    Request.SALVAGE: modules.salvage,
    Request.SPY: spy.start,
    Request.SPIED: spy.stop,
    Request.RUN: script.run,
    Request.READ_PDF: attachments.read,
    Request.DRAW: attachments.draw,
    Request.LOAD_TESTS: lambda *args: sys.modules[_TESTS].load(*args),
    Request.RUN_TEST: lambda *args: sys.modules[_TESTS].run(*args),
}


def main(home: str, folder: str, temp: str, site: str, roots: list[str]) -> NoReturn:
    """Serve from a process that is already confined."""
    modules.enter(folder, roots)
    for name in ("HOME", "TMPDIR", "MPLCONFIGDIR", "JOBLIB_TEMP_FOLDER"):
        os.environ[name] = temp
    os.environ.update(PYTHONPATH=site, PYTHONDONTWRITEBYTECODE="1")  # For new Pythons.
    if "tempfile" in sys.modules:
        sys.modules["tempfile"].tempdir = None  # type: ignore[attr-defined]
    sys.breakpointhook = _no_debugger
    _reopen_output()
    adapters.start_worker(home)
    adapters.imports.around_libraries(_loading_a_library)
    gc.enable()
    answer_requests()


def _reopen_output() -> None:
    """A stream remembers what kind of file it began with, and these two are now pipes.

    They are changed in place, because preloaded libraries hold on to them.
    """
    streams: list[Any] = [sys.stdout, sys.stderr]
    for stream in streams:
        pipe: Any = open(stream.fileno(), "wb", closefd=False)  # noqa: SIM115
        pipe.raw.name = stream.name
        pipe.close = pipe.flush  # A wrapper that one test drops must not close it for the next.
        stream.__init__(pipe, "utf-8", stream.errors, line_buffering=stream.line_buffering)


@contextlib.contextmanager
def _loading_a_library() -> Iterator[None]:
    """A library costs the student no time and no random numbers, as if it had been preloaded."""
    with adapters.chance.undisturbed(), meter.charged(to_student=False):
        yield


def answer_requests() -> NoReturn:
    """Serve as a new worker would, with no object of an earlier request's."""
    server = Server()
    with meter.charged(to_student=False):
        channel.send(Note.READY, os.getpid())
        while True:
            server.answer(*Order.read(channel.receive())[1:])


def _no_debugger(*_: Any, **__: Any) -> NoReturn:
    raise RuntimeError("breakpoint() was called, and no debugger is attached. Remove the call.")


class Server:
    """Holds the objects that the runner has handles to, and acts on them."""

    def __init__(self) -> None:
        # An object's key is the request's number and a count, so a repeated request gives the same.
        self.serial = self.made = 0
        self.held: dict[tuple[int, int], Any] = {}
        self.keys: dict[int, tuple[int, int]] = {}  # By the objects' ids.
        self.shared = wire.Shared(self.refer, self.resolve)
        self.callbacks: dict[int, Callable[..., Any]] = {}  # Forwarders, by their numbers.
        self.callback_numbers: dict[int, int] = {}  # By the forwarders' ids.
        self.replaced: dict[object, Any] = {}  # What each was patched over, by its number.
        self.formulas: dict[object, Callable[..., Any]] = {}  # Copies of some, for one request.
        self.watched: dict[tuple[ModuleType, str], Any] = {}  # The runner remembers these names.
        self.operations = objects.OPERATIONS | OPERATIONS
        self.operations |= {Request.GET: self.get, Request.SET: self.replace}
        self.operations |= {Request.CALL: self.call, Request.RELEASE: self.release}
        # Any thread of the student's may call back, but only one at a time can use the channel.
        self.channel_lock: Any = threading.Condition()
        self.channel_lock.acquire()
        self.open_callbacks = 0
        builtins.input = lambda prompt="", /: self.ask("input", str(prompt))
        sys.stdin = _Input(self.ask)

    def answer(self, serial: int, request: bytes) -> None:
        self.serial, self.made = serial, 0
        self.formulas.clear()  # The test may have changed a number that one uses.
        try:
            self.shared.begin(-(serial << 32))
            message = self.shared.loads(request)
            kind, *operands = Request.read(message[1:])
            state = ambient.in_force(dict(message[0])) if message[0] else contextlib.nullcontext()
            with meter.charged(to_student=True), state:
                outcome = Result.RETURNED.make(self.run_unlocked(self.operations[kind], operands))
        except BaseException as error:
            outcome = Result.RAISED.make(tracebacks.describe_for_a_test(error))
        body = self.encode(outcome)
        self.report_rebinding()
        channel.send(Note.DONE, body)

    def run_unlocked(self, operation: Callable[..., Any], operands: list[Any]) -> Any:
        """The runner waits only for the innermost exchange, so this outlasts its callbacks."""
        open_before, held = self.open_callbacks, self.channel_lock._release_save()
        try:
            return operation(*operands)
        finally:
            self.channel_lock._acquire_restore(held)
            while self.open_callbacks != open_before:
                self.channel_lock.wait()

    def encode(self, outcome: tuple[Any, ...]) -> bytes:
        """The outcome, with the changes to shared values; or else why they cannot be sent."""
        try:
            return self.shared.dumps(outcome)
        except (wire.WireError, MemoryError) as error:
            if outcome[0] != Result.RAISED.value or not isinstance(error, MemoryError):
                outcome = Result.UNSENT.make(str(error))
        # Either of these fails the test, so nobody will miss the changes that are left out.
        self.shared.lose_track()
        apart = wire.Shared(self.refer, self.resolve)
        apart.lose_track()
        return apart.dumps(outcome)

    def get(self, owner: Any, name: str) -> Any:
        """Watching a module's function or class spares the runner a request for each use."""
        value = getattr(owner, name)
        if type(value) in (FunctionType, type) and _is_bound(owner, name, value):
            self.report_rebinding()  # The runner must not be left holding this name's last value.
            if (owner, name) in self.watched or len(self.watched) < _MAX_WATCHED:
                self.watched[owner, name] = value
                channel.send(Note.WATCHING)
        return value

    def report_rebinding(self) -> None:
        """If any watched name has been bound anew, have the runner forget them all."""
        if not all(_is_bound(*place, value) for place, value in self.watched.items()):
            self.watched.clear()
            channel.send(Note.REBOUND)

    def replace(self, owner: Any, name: str, value: Any) -> None:
        if id(value) in self.callback_numbers and type(owner) is ModuleType and name in vars(owner):
            self.replaced.setdefault(self.callback_numbers[id(value)], vars(owner)[name])
        setattr(owner, name, value)

    def call(self, function: Any, args: Any, kwargs: Any) -> Any:
        result = function(*args, **dict(kwargs))
        return objects.keep_if_trainable(result, (*args, *dict(kwargs).values()))

    def release(self, keys: tuple[tuple[int, int], ...]) -> None:
        """Let go of the objects that no test refers to any longer."""
        for key in filter(self.held.__contains__, keys):
            del self.keys[id(self.held.pop(key))]

    def ask(self, target: str | int, /, *args: Any, **kwargs: Any) -> Any:
        """Call one of the runner's functions: `input`, or one that a test handed over."""
        # Only the harness runs with the lock held, and its calls must not meet a test's patch.
        if target in self.replaced and self.channel_lock._is_owned():
            return self.replaced[target](*args, **kwargs)
        if target in self.formulas:
            return self.formulas[target](*args, **kwargs)
        with self.channel_lock, meter.charged(to_student=False):
            self.open_callbacks += 1
            try:
                channel.send(Note.CALLBACK, target, self.shared.dumps((args, kwargs)))
                # A request in place of the answer means that the function is using a handle.
                while (message := Order.read(channel.receive()))[0] is Order.REQUEST:
                    interrupted = self.serial, self.made, self.shared.next_key
                    self.answer(*message[1:])
                    self.serial, self.made, self.shared.next_key = interrupted
                value = self.shared.loads(message[1])
            finally:
                self.open_callbacks -= 1
                self.channel_lock.notify_all()
        if message[0] is Order.RETURNED:
            result, formula = value
            self.formulas |= {target: formulas.rebuild(*formula)} if formula else {}
            return result
        kind, error_args, number = value
        error = objects.rebuild_error(kind, error_args)
        vars(error)[tracebacks.CALLBACK_NUMBER] = number
        raise error

    def refer(self, value: Any) -> Any:
        value = value.value if type(value) is objects.Kept else value
        if isinstance(value, type) and issubclass(value, Exception):
            return Reference.EXCEPTION.make(tracebacks.lineage(value))
        if lineages.is_known(value):
            return Reference.KNOWN_CLASS.make(value.__name__)
        if id(value) in self.callback_numbers:
            return Reference.CALLBACK.make(self.callback_numbers[id(value)])
        if id(value) not in self.keys:
            self.made += 1
            self.keys[id(value)] = (self.serial, self.made)
            self.held[self.serial, self.made] = value
        kind = objects.describe_class(type(value))
        held = objects.immutable_value(value), objects.own_hash(value)
        return Reference.OBJECT.make(self.keys[id(value)], kind, modules.defined_at(value), *held)

    def resolve(self, reference: Any) -> Any:
        kind, key, *description = Reference.read(reference)
        if kind is Reference.FUNCTION:
            if key not in self.callbacks:
                if isinstance(description[0], str):  # It names a function such as `math.sin`.
                    made = formulas.find(description[0])
                else:
                    made = _forwarder(functools.partial(self.ask, key), *description[0])
                self.callbacks[key], self.callback_numbers[id(made)] = made, key
            return self.callbacks[key]
        if kind is Reference.NAME:
            module = sys.modules.get(key[0]) or importlib.import_module(key[0])
            found = functools.reduce(getattr, key[1:], module)
            # The test imported this name before it patched it.
            return self.replaced.get(self.callback_numbers.get(id(found)), found)
        if key not in self.held:
            raise tracebacks.ObjectGone
        return self.held[key]


class _InputBytes(io.BufferedIOBase):
    """`sys.stdin.buffer`, which never reads ahead, so that no input is left for the next test."""

    name = "<stdin>"

    def __init__(self, ask: Callable[..., str]) -> None:
        self.ask = ask

    def read(self, size: int | None = -1, /) -> bytes:
        return self.ask("read", size).encode()

    def readline(self, size: int | None = -1, /) -> bytes:
        return self.ask("readline", size).encode()

    read1 = readline

    def readable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 0

    def close(self) -> None:
        """A wrapper that one test drops must not close it for the next."""


class _Input(io.TextIOWrapper):
    """Reads from the runner's `sys.stdin`, which a test may have replaced."""

    def __init__(self, ask: Callable[..., str]) -> None:
        super().__init__(_InputBytes(ask), "utf-8")
        self.ask = ask

    def read(self, size: int | None = -1, /) -> str:
        return self.ask("read", size)

    def readline(self, size: int = -1, /) -> str:  # type: ignore[override]
        return self.ask("readline", size)


class _Object:
    """Stands for any callable of the test's that is no function, such as a mock."""

    def __init__(self, call: Callable[..., Any]) -> None:
        self._gradepack_call = call

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._gradepack_call(*args, **kwargs)


def _forwarder(call: Callable[..., Any], names: Any, parameters: Any, is_function: bool) -> Any:
    """What student code gets in place of a callable that a test hands over.

    `names` has attributes such as `__name__`. Only a function becomes a method in a class.
    """

    def function(*args: Any, **kwargs: Any) -> Any:
        return call(*args, **kwargs)

    made: Any = function if is_function else _Object(call)
    for name, text in names:
        setattr(made, name, text)
    if parameters is not None:
        made.__signature__ = inspect.Signature([inspect.Parameter(*each) for each in parameters])
    return made


def _is_bound(module: Any, name: str, value: Any) -> bool:
    """Whether a name has this value, and will keep it until the next request."""
    if type(module) is not ModuleType or threading.active_count() > 1:
        return False
    names = vars(module)
    return names.get(name) is value and sys.modules.get(names.get("__name__", "")) is module
