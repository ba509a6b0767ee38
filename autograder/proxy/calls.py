"""Calls to student code: the record of one, and the solution's functions that stand in for some."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from autograder import wire
from autograder.model.bundle import Bundle
from autograder.model.errors import Fault, MachineError, StaffError
from autograder.proxy.restraint import restrained
from autograder.values import showing


@dataclass
class Call:
    function: str  # In the form "module.function".
    defined_at: tuple[str, int] | None
    # The positional arguments and the pairs for the keywords. Once the call has been
    # sent, its message stands for them, so that they stay as they were before the call.
    given: tuple[tuple[Any, ...], tuple[tuple[str, Any], ...]] | wire.Snapshot
    number: int  # This counts the test's calls.
    result: Any = None
    error: BaseException | None = None
    helpers: tuple[str, ...] = ()  # The solution's versions of these stood in meanwhile.
    fits: set[object] = field(default_factory=set)  # The known mistakes that it does not refute.

    def __str__(self) -> str:
        return showing.call(self.name, self.args, self.kwargs)

    @property
    def args(self) -> tuple[Any, ...]:
        return self._arguments()[0]

    @property
    def kwargs(self) -> dict[str, Any]:
        return dict(self._arguments()[1])

    def _arguments(self) -> tuple[tuple[Any, ...], tuple[tuple[str, Any], ...]]:
        if isinstance(self.given, wire.Snapshot):
            try:
                self.given = self.given.read()[-2:]  # A call's request ends with its arguments.
            except wire.WireError:  # The worker has refused them too, and its error says why.
                self.given = (), ()
        assert isinstance(self.given, tuple)
        return self.given

    @property
    def name(self) -> str:
        return self.function.rpartition(".")[2]

    @property
    def pointer(self) -> str:
        """A line that tells the student where to look."""
        return showing.pointer(self.name, self.defined_at)

    def unwrap(self) -> Any:
        """Return the result or raise the error, as the student's function did."""
        if self.error is not None:
            raise self.error
        return self.result


# Student code chooses the arguments, and the solution runs on them in the runner's memory. So
# they may take only this many bytes beyond a multiple of what the test itself passed.
SPARE_BYTES, GROWTH = 1 << 14, 2
PROGRAM_BYTES = 1 << 23  # A program loads its own data.


class Substitutes:
    def __init__(
        self, bundle: Bundle, broken: Sequence[str] = (), for_inputs: bool = False
    ) -> None:
        """With `for_inputs`, they also answer the calls that the test itself makes to a helper."""
        self._bundle, self.broken, self._for_inputs = bundle, tuple(broken), for_inputs
        self.used: set[str] = set()
        self.made_inputs = False
        self.in_set_ups = False  # The fixtures that tests share are this try's alone.
        # One has raised, or has used a student's object, whose attributes may have other names.
        self.may_be_at_fault = False
        self._bytes_passed = 0
        # The test got these from substitutes, and has not passed them on to a later function.
        self._not_passed_on: list[Call] = []

    @property
    def has_any(self) -> bool:
        return bool(self.broken)

    @property
    def may_have_been_judged(self) -> bool:
        """Whether the test had a substitute's result for any purpose but to pass it on."""
        return bool(self._not_passed_on)

    def helpers_of(self, function: str) -> list[str]:
        """The broken helpers that a function may build on, which are those listed before it."""
        order, function = self._bundle.follow_through, listed_name(self._bundle, function)
        allowed = order[: order.index(function)] if function in order else order
        return [name for name in self.broken if name in allowed]

    def under(self, function: str, home: Path, given: object = ()) -> dict[str, Callable[..., Any]]:
        """What to swap in while a function runs. `given` has the test's arguments for it."""
        if not self.broken:
            return {}
        with contextlib.suppress(wire.WireError):  # An object keeps what earlier calls gave it.
            self._bytes_passed += _size(given)
        room = SPARE_BYTES + GROWTH * self._bytes_passed
        return {name: self._substitute(name, room, home) for name in self.helpers_of(function)}

    def in_program(self, home: Path) -> dict[str, Callable[..., Any]]:
        return {name: self._substitute(name, PROGRAM_BYTES, home) for name in self.broken}

    def note_arguments(self, function: str, *arguments: Any) -> None:
        if self._not_passed_on:
            helpers, passed = self.helpers_of(function), set(map(id, arguments))
            self._not_passed_on = [
                call
                for call in self._not_passed_on
                if call.error
                or (name := listed_name(self._bundle, call.function)) not in helpers
                # What a method did reaches a later one through their object.
                or (name == call.function and id(call.result) not in passed)
            ]

    def answer(self, call: Call, function: Any, home: Path) -> bool:
        """Fill in the result of a call of the test's, if a substitute is to give it."""
        name = listed_name(self._bundle, call.function) if self._for_inputs else ""
        if name not in self.broken:
            return False
        self.made_inputs = True
        is_bound = name != call.function and hasattr(function, "__self__")
        args = (function.__self__, *call.args) if is_bound else call.args
        try:
            call.result = self._run(name, args, call.kwargs, home)
        except Exception as error:
            call.error = error
        self._not_passed_on.append(call)
        return True

    def _substitute(self, name: str, room: int, home: Path) -> Callable[..., Any]:
        def substitute(*args: Any, **kwargs: Any) -> Any:
            if _size((args, kwargs)) > room:
                self.may_be_at_fault = True
                raise ValueError(f"these arguments are too large for the substitute for {name}")
            result = self._run(name, args, kwargs, home)
            wire.dumps(result, refer=_only_handles)  # No function or object of the solution's.
            return result

        return substitute

    def _run(self, name: str, args: Sequence[Any], kwargs: dict[str, Any], home: Path) -> Any:
        self.used.add(name)
        self.may_be_at_fault |= any(map(showing.is_handle, args))
        try:
            function = solution_function(self._bundle, name)
            with restrained(self._bundle, home):
                return function(*args, **kwargs)
        except BaseException as error:
            self.may_be_at_fault = True
            if isinstance(error, Exception | Fault | MachineError):
                raise
            raise ValueError(f"the substitute for {name} cannot work on this") from None


def _size(value: object) -> int:
    return len(wire.dumps(value, refer=lambda each: None))


def _only_handles(value: object) -> None:
    if not showing.is_handle(value):
        raise ValueError("a substitute can give only plain data")


def listed_name(bundle: Bundle, function: str) -> str:
    """The call of a method is labelled "Class.method", and the list has its module too."""
    names = bundle.follow_through if function not in bundle.follow_through else ()
    return next((name for name in names if name.endswith(f".{function}")), function)


def solution_function(bundle: Bundle, name: str) -> Any:
    """The solution's "module.function" or "module.Class.method"."""
    for module, *attributes in (name.rsplit(".", 1), name.rsplit(".", 2)):
        if attributes and module.partition(".")[0] in bundle.modules:
            with contextlib.suppress(ImportError, AttributeError):
                return functools.reduce(getattr, attributes, bundle.reference(module))
    raise StaffError(f"The solution has no function {name}; give the value as equals=.")
