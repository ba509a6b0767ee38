"""Follow-through credit: the solution's helpers stand in for the student's broken ones."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

from autograder import wire
from autograder.model.bundle import Bundle
from autograder.model.errors import StaffError

# Student code chooses the arguments, and the solution runs on them in the runner's memory. So
# they may take only this many bytes beyond a multiple of what the test itself passed.
SPARE_BYTES, GROWTH = 1 << 14, 2


class StandIns:
    def __init__(self, bundle: Bundle, broken: Sequence[str] = ()) -> None:
        self._bundle, self._broken = bundle, broken
        self.used: set[str] = set()

    def under(self, function: str, given: object = ()) -> dict[str, Callable[..., Any]]:
        """What to swap in while a function runs: only helpers that are listed before it.

        `given` has the arguments that the test passed to that function.
        """
        order = self._bundle.config.follow_through
        allowed = order[: order.index(function)] if function in order else order
        if not (names := [name for name in self._broken if name in allowed]):
            return {}
        room = SPARE_BYTES
        with contextlib.suppress(wire.WireError):
            room += GROWTH * len(wire.dumps(given, refer=lambda value: None))
        return {name: self._stand_in(name, room) for name in names}

    def _stand_in(self, name: str, room: int) -> Callable[..., Any]:
        def stand_in(*args: Any, **kwargs: Any) -> Any:
            if len(wire.dumps((args, kwargs))) > room:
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
