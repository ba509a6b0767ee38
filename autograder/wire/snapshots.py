"""What a message held when it was sent, which is how a call's arguments are kept for feedback."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from autograder.wire.codec import loads


class Snapshot:
    """Few are ever looked at, so this keeps only the message's bytes until then."""

    def __init__(self, message: bytes, referred: Sequence[Any]) -> None:
        self.message, self._referred = message, referred

    def read(self) -> Any:
        """A copy of the plain data in the message's body. Anything else is the original object."""
        referred = iter(self._referred)
        copies: dict[int, Any] = {}  # With one copy for each key, aliases stay aliases.
        return loads(self.message, lambda _: next(referred), copies.setdefault)[0]
