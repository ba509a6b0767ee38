"""The record of one call to student code, which has all that is needed to explain its result."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from autograder.proxy import values


@dataclass
class Call:
    function: str  # This has the form "module.function".
    defined_at: tuple[str, int] | None
    args: tuple[Any, ...]  # These are as they were before the call.
    kwargs: dict[str, Any]
    result: Any = None
    error: BaseException | None = None

    def __str__(self) -> str:
        return values.call(self.name, self.args, self.kwargs)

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
