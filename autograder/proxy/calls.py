"""The record of one call to student code, which has all that is needed to explain its result."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from autograder import wire
from autograder.proxy import values


@dataclass
class Call:
    function: str  # This has the form "module.function".
    defined_at: tuple[str, int] | None
    # These are the positional arguments and the pairs for the keywords. Once the call has been
    # sent, its message stands for them, so that they stay as they were before the call.
    given: tuple[tuple[Any, ...], tuple[tuple[str, Any], ...]] | wire.Snapshot
    number: int  # This counts the test's calls.
    result: Any = None
    error: BaseException | None = None

    def __str__(self) -> str:
        return values.call(self.name, self.args, self.kwargs)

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
