"""Answering requests, and holding the objects that the runner has handles to."""

from __future__ import annotations

import builtins
import copy
import functools
import importlib
import inspect
import io
import operator
import sys
from collections.abc import Callable
from typing import Any

from autograder import wire
from autograder.worker import channel, meter, modules, tracebacks


def _signature(function: Any) -> tuple[list[tuple[Any, ...]], str | None]:
    """Each parameter's name, kind, default (in a tuple) and annotation; then the result's."""
    signature = inspect.signature(function)

    def text(annotation: Any) -> str | None:
        return None if annotation is signature.empty else inspect.formatannotation(annotation)

    return [
        (p.name, int(p.kind), () if p.default is p.empty else (p.default,), text(p.annotation))
        for p in signature.parameters.values()
    ], text(signature.return_annotation)


class Server:
    """Holds the objects that the runner has handles to, and acts on them."""

    def __init__(self, operations: dict[str, Callable[..., Any]]) -> None:
        """`operations` are those that it offers beyond the ones on objects."""
        self.serial = self.made = 0
        self.objects: dict[tuple[int, int], Any] = {}
        self.keys: dict[int, tuple[int, int]] = {}
        self.shared = wire.Shared(self.refer, self.resolve)
        self.operations: dict[str, Callable[..., Any]] = {
            "get": getattr,
            "set": setattr,
            "delete": delattr,
            "call": self.call,
            "apply": lambda name, *args: getattr(builtins, name)(*args),
            "operate": lambda name, *args: getattr(operator, name)(*args),
            "copy": lambda name, value: getattr(copy, name)(value),
            "signature": _signature,
            **operations,
        }
        builtins.input = lambda prompt="", /: self.ask("input", str(prompt))
        sys.stdin = _Input(self.ask)

    def answer(self, serial: int, request: bytes) -> None:
        self.serial, self.made = serial, 0
        try:
            self.shared.begin(-(serial << 32))
            name, *operands = self.shared.loads(request)
            with meter.charged(to_student=True):
                outcome = ("returned", self.operations[name](*operands))
        except BaseException as error:
            outcome = ("raised", tracebacks.describe(error))
        try:
            channel.send("done", self.shared.dumps(outcome))
        except (wire.WireError, MemoryError) as error:
            self.shared = wire.Shared(self.refer, self.resolve)
            outcome = outcome if outcome[0] == "raised" else ("unsent", str(error))
            channel.send("done", self.shared.dumps(outcome))

    def call(self, function: Any, args: Any, kwargs: Any, swaps: Any) -> Any:
        with modules.swapped(dict(swaps)):
            return function(*args, **dict(kwargs))

    def ask(self, target: str | int, /, *args: Any, **kwargs: Any) -> Any:
        """Call one of the runner's functions: `input`, or one that a test handed over."""
        with meter.charged(to_student=False):
            channel.send("callback", target, self.shared.dumps((args, kwargs)))
            # A request in place of the answer means that the function is using a handle.
            while type((message := channel.receive())[0]) is int:
                interrupted = self.serial, self.made, self.shared.next_key
                self.answer(*message)
                self.serial, self.made, self.shared.next_key = interrupted
            error, value = message[0], self.shared.loads(message[1])
        if error:
            raise getattr(builtins, error)(value)
        return value

    def refer(self, value: Any) -> Any:
        if isinstance(value, type) and issubclass(value, Exception):
            return ("exception", tracebacks.lineage(value))
        if id(value) not in self.keys:
            self.made += 1
            self.keys[id(value)] = (self.serial, self.made)
            self.objects[self.serial, self.made] = value
        where = modules.defined_at(value)
        return ("handle", self.keys[id(value)], type(value).__name__, callable(value), where)

    def resolve(self, reference: Any) -> Any:
        kind, key = reference
        if kind == "callback":
            return functools.partial(self.ask, key)
        if kind == "name":
            module = sys.modules.get(key[0]) or importlib.import_module(key[0])
            return functools.reduce(getattr, key[1:], module)
        return self.objects[key]


class _Input(io.TextIOBase):
    """Reads from the runner's `sys.stdin`, which a test may have replaced."""

    def __init__(self, ask: Callable[..., str]) -> None:
        self.ask = ask

    def read(self, size: int | None = -1, /) -> str:
        return self.ask("read", size)

    def readline(self, size: int = -1, /) -> str:  # type: ignore[override]
        return self.ask("readline", size)
