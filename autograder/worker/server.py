"""Answering requests, and holding the objects that the runner has handles to."""

from __future__ import annotations

import builtins
import functools
import importlib
import io
import sys
from collections.abc import Callable
from typing import Any

from autograder import wire
from autograder.wire import lineages
from autograder.worker import callbacks, channel, meter, modules, objects, surroundings, tracebacks
from autograder.worker.bindings import Bindings
from autograder.worker.floor import Floor


class Server:
    """Holds the objects that the runner has handles to, and acts on them."""

    def __init__(self, operations: dict[str, Callable[..., Any]]) -> None:
        """`operations` are those that it offers beyond the ones on objects."""
        self.serial = self.made = 0
        self.held: dict[tuple[int, int], Any] = {}
        self.keys: dict[int, tuple[int, int]] = {}
        self.shared = wire.Shared(self.refer, self.resolve)
        self.callbacks: dict[int, Callable[..., Any]] = {}  # These call the test's functions.
        self.callback_numbers: dict[int, int] = {}  # The keys are their ids.
        self.operations = objects.OPERATIONS | operations
        self.bindings = Bindings()
        self.floor = Floor()
        self.operations.update(get=self.bindings.get, call=self.call, within=self.within)
        builtins.input = lambda prompt="", /: self.ask("input", str(prompt))
        sys.stdin = _Input(self.ask)

    def answer(self, serial: int, request: bytes) -> None:
        self.serial, self.made = serial, 0
        try:
            self.shared.begin(-(serial << 32))
            name, *operands = self.shared.loads(request)
            with meter.charged(to_student=True):
                outcome = ("returned", self.floor.run_open(self.operations[name], operands))
        except BaseException as error:
            outcome = ("raised", tracebacks.describe_for_a_test(error))
        body = self.encode(outcome)
        self.bindings.report_changes()
        channel.send("done", body)

    def encode(self, outcome: tuple[str, Any]) -> bytes:
        """The outcome, with the changes to shared values; or else why they cannot be sent."""
        try:
            return self.shared.dumps(outcome)
        except (wire.WireError, MemoryError) as error:
            if outcome[0] != "raised" or not isinstance(error, MemoryError):
                outcome = ("unsent", str(error))
        # Either of these fails the test, so nobody will miss the changes that are left out.
        self.shared.lose_track()
        apart = wire.Shared(self.refer, self.resolve)
        apart.lose_track()
        return apart.dumps(outcome)

    def within(self, state: Any, operation: str, *operands: Any) -> Any:
        with surroundings.in_force(dict(state)):
            return self.operations[operation](*operands)

    def call(self, function: Any, args: Any, kwargs: Any) -> Any:
        result = function(*args, **dict(kwargs))
        return objects.keep_if_trainable(result, (*args, *dict(kwargs).values()))

    def ask(self, target: str | int, /, *args: Any, **kwargs: Any) -> Any:
        """Call one of the runner's functions: `input`, or one that a test handed over."""
        with self.floor.taken_for_a_callback(), meter.charged(to_student=False):
            channel.send("callback", target, self.shared.dumps((args, kwargs)))
            # A request in place of the answer means that the function is using a handle.
            while type((message := channel.receive())[0]) is int:
                interrupted = self.serial, self.made, self.shared.next_key
                self.answer(*message)
                self.serial, self.made, self.shared.next_key = interrupted
            value = self.shared.loads(message[1])
        if message[0] == "returned":
            return value
        kind, error_args, number = value
        error = objects.rebuild_error(kind, error_args)
        vars(error)[tracebacks.CALLBACK_NUMBER] = number
        raise error

    def refer(self, value: Any) -> Any:
        value = value.value if type(value) is objects.Kept else value
        if isinstance(value, type) and issubclass(value, Exception):
            return ("exception", tracebacks.lineage(value))
        if lineages.is_known(value):
            return ("class", value.__name__)
        if id(value) in self.callback_numbers:
            return ("callback", self.callback_numbers[id(value)])
        if id(value) not in self.keys:
            self.made += 1
            self.keys[id(value)] = (self.serial, self.made)
            self.held[self.serial, self.made] = value
        kind = objects.describe_class(type(value))
        held = objects.immutable_value(value), objects.hash_of_number(value)
        return ("handle", self.keys[id(value)], kind, modules.defined_at(value), *held)

    def resolve(self, reference: Any) -> Any:
        kind, key, *description = reference
        if kind == "callback":
            if key not in self.callbacks:
                made = callbacks.make(functools.partial(self.ask, key), *description)
                self.callbacks[key], self.callback_numbers[id(made)] = made, key
            return self.callbacks[key]
        if kind == "name":
            module = sys.modules.get(key[0]) or importlib.import_module(key[0])
            return functools.reduce(getattr, key[1:], module)
        if key not in self.held:
            raise tracebacks.ObjectGone
        return self.held[key]


class _Input(io.TextIOBase):
    """Reads from the runner's `sys.stdin`, which a test may have replaced."""

    def __init__(self, ask: Callable[..., str]) -> None:
        self.ask = ask

    def read(self, size: int | None = -1, /) -> str:
        return self.ask("read", size)

    def readline(self, size: int = -1, /) -> str:  # type: ignore[override]
        return self.ask("readline", size)
