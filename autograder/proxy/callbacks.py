"""Running a test's own functions when student code calls them, and its `input`."""

from __future__ import annotations

import builtins
import io
import sys
from typing import Any

from autograder import wire
from autograder.model.errors import Fault
from autograder.proxy import exceptions, feedback
from autograder.proxy.references import References

NO_STDIN = io.StringIO()  # A test that supplies input replaces this `sys.stdin`, or `input`.
MAX_READS_PAST_THE_END = 1000
MAX_CALLS_OF_A_MOCK = 100_000  # It keeps a record of each, in the memory that all the tests share.
MAX_NESTING = 100  # Student code and a test's function may call each other this deep.
_FRAMES_FOR_EACH_LEVEL = 30
_KEPT_ERRORS = 100
_INPUT = builtins.input

Answer = tuple[str, bytes]  # This says whether a function "returned" or "raised", and what.


class Callbacks:
    def __init__(self, shared: wire.Shared, references: References) -> None:
        self._shared, self._references = shared, references
        self.errors: dict[int, Exception] = {}  # These are the latest few, by their numbers.
        self._reads_past_the_end = self._nesting = 0

    def answer(self, target: Any, body: bytes, quiet: bool) -> Answer:
        """Raises Fault if student code keeps on calling. With `quiet`, it gets no input."""
        args, kwargs = self._shared.loads(body)
        reads = target in ("input", "read", "readline")
        if reads and (quiet or (builtins.input is _INPUT and sys.stdin is NO_STDIN)):
            return self._end_of_input(feedback.NO_INPUT)
        if self._nesting >= MAX_NESTING:
            return self._raise(RecursionError, ("maximum recursion depth exceeded",))
        function = self._function(target, reads)
        try:
            result = self._call(function, args, kwargs)
            self._reads_past_the_end = 0
            return "returned", self._shared.dumps(result)
        except Exception as error:
            if reads and isinstance(error, StopIteration):  # A mock has run out of answers.
                return self._end_of_input(feedback.TOO_MUCH_INPUT)
            if reads and isinstance(error, EOFError):
                self._count_read_past_the_end()
            number = max(self.errors, default=0) + 1
            self.errors[number] = error
            self.errors.pop(number - _KEPT_ERRORS, None)
            return self._raise(*exceptions.for_worker(error), number)

    def _function(self, target: Any, reads: bool) -> Any:
        if not reads:
            return self._references.callbacks[target]
        return builtins.input if target == "input" else getattr(sys.stdin, target)

    def _call(self, function: Any, args: Any, kwargs: Any) -> Any:
        is_mock = isinstance(function, getattr(sys.modules.get("unittest.mock"), "Mock", ()))
        if is_mock and function.call_count >= MAX_CALLS_OF_A_MOCK:
            raise Fault(feedback.ENDLESS_CALLS.format(MAX_CALLS_OF_A_MOCK))
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(limit + _FRAMES_FOR_EACH_LEVEL)  # Our own frames must not use it up.
        self._nesting += 1
        try:
            return function(*args, **kwargs)
        finally:
            self._nesting -= 1
            sys.setrecursionlimit(limit)

    def _end_of_input(self, message: str) -> Answer:
        self._count_read_past_the_end()
        return self._raise(EOFError, (message,))

    def _count_read_past_the_end(self) -> None:
        self._reads_past_the_end += 1
        if self._reads_past_the_end > MAX_READS_PAST_THE_END:
            self._reads_past_the_end = 0
            raise Fault(feedback.ENDLESS_INPUT)

    def _raise(self, kind: type, args: tuple[Any, ...], number: int | None = None) -> Answer:
        return "raised", self._shared.dumps((kind, args, number))
