"""Follow-through credit: the solution's helpers stand in for the student's broken ones."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

from autograder import wire
from autograder.model.bundle import Bundle
from autograder.model.errors import StaffError

# Student code chooses the arguments, and the solution runs on them in the runner's memory.
MAX_ARGUMENT_BYTES = 1 << 14


class StandIns:
    def __init__(self, bundle: Bundle, broken: Sequence[str] = ()) -> None:
        self._bundle, self._broken = bundle, broken
        self.used: set[str] = set()

    def under(self, function: str) -> dict[str, Callable[..., Any]]:
        """What to swap in while a function runs: only helpers that are listed before it."""
        order = self._bundle.config.follow_through
        allowed = order[: order.index(function)] if function in order else order
        return {name: self._stand_in(name) for name in self._broken if name in allowed}

    def _stand_in(self, name: str) -> Callable[..., Any]:
        def stand_in(*args: Any, **kwargs: Any) -> Any:
            if len(wire.dumps((args, kwargs))) > MAX_ARGUMENT_BYTES:
                raise ValueError(f"these arguments are too large for the stand-in for {name}")
            self.used.add(name)
            return solution_function(self._bundle, name)(*args, **kwargs)

        return stand_in


def solution_function(bundle: Bundle, name: str) -> Any:
    module, _, attribute = name.rpartition(".")
    if module.partition(".")[0] in bundle.modules:
        with contextlib.suppress(ImportError, AttributeError):
            return getattr(bundle.reference(module), attribute)
    raise StaffError(f"The solution has no function {name}; give the value as equals=.")
