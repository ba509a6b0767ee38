"""Calls to student code: the record of one, and the solution's functions that stand in for some."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from autograder import wire
from autograder.model.bundle import Bundle
from autograder.model.errors import StaffError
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
        if not self.defined_at:
            return ""
        return f"\nYour {self.name} begins at {self.defined_at[0]}, line {self.defined_at[1]}."

    def unwrap(self) -> Any:
        """Return the result or raise the error, as the student's function did."""
        if self.error is not None:
            raise self.error
        return self.result


# Student code chooses the arguments, and the solution runs on them in the runner's memory. So
# they may take only this many bytes beyond a multiple of what the test itself passed.
SPARE_BYTES, GROWTH = 1 << 14, 2


class Substitutes:
    def __init__(
        self, bundle: Bundle, broken: Sequence[str] = (), for_inputs: bool = False
    ) -> None:
        """With `for_inputs`, they also answer the calls that the test itself makes to a helper."""
        self._bundle, self._broken, self._for_inputs = bundle, broken, for_inputs
        self.used: set[str] = set()
        self.made_inputs = False
        # The test got these from substitutes, and has not passed them on to a later function.
        self._not_passed_on: list[Call] = []

    @property
    def has_any(self) -> bool:
        return bool(self._broken)

    @property
    def may_have_been_judged(self) -> bool:
        """Whether the test had a substitute's result for any purpose but to pass it on."""
        return bool(self._not_passed_on)

    def helpers_of(self, function: str) -> list[str]:
        """The broken helpers that a function may build on, which are those listed before it."""
        order = self._bundle.config.follow_through
        allowed = order[: order.index(function)] if function in order else order
        return [name for name in self._broken if name in allowed]

    def under(self, function: str, given: object = ()) -> dict[str, Callable[..., Any]]:
        """What to swap in while a function runs. `given` has the test's arguments for it."""
        if not (names := self._broken and self.helpers_of(function)):
            return {}
        room = SPARE_BYTES
        with contextlib.suppress(wire.WireError):
            room += GROWTH * len(wire.dumps(given, refer=lambda value: None))
        return {name: self._substitute(name, room) for name in names}

    def note_arguments(self, function: str, *arguments: Any) -> None:
        if self._not_passed_on:
            helpers, passed = self.helpers_of(function), set(map(id, arguments))
            self._not_passed_on = [
                call
                for call in self._not_passed_on
                if call.error or call.function not in helpers or id(call.result) not in passed
            ]

    def answer(self, call: Call) -> bool:
        """Fill in the result of a call of the test's, if a substitute is to give it."""
        if not (self._for_inputs and call.function in self._broken):
            return False
        self.used.add(call.function)
        self.made_inputs = True
        self._not_passed_on.append(call)
        try:
            call.result = solution_function(self._bundle, call.function)(*call.args, **call.kwargs)
        except Exception as error:
            call.error = error
        return True

    def _substitute(self, name: str, room: int) -> Callable[..., Any]:
        def substitute(*args: Any, **kwargs: Any) -> Any:
            if len(wire.dumps((args, kwargs))) > room:
                raise ValueError(f"these arguments are too large for the substitute for {name}")
            self.used.add(name)
            return solution_function(self._bundle, name)(*args, **kwargs)

        return substitute


def solution_function(bundle: Bundle, name: str) -> Any:
    module, _, attribute = name.rpartition(".")
    if module.partition(".")[0] in bundle.modules:
        with contextlib.suppress(ImportError, AttributeError):
            return getattr(bundle.reference(module), attribute)
    raise StaffError(f"The solution has no function {name}; give the value as equals=.")
