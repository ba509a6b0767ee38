"""What a message held when it was sent, which is how a call's arguments are kept for feedback."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from autograder.wire.codec import Writer, loads
from autograder.wire.parts import Packed


class Snapshot:
    """Few are ever looked at, so this keeps only the message's bytes until then."""

    def __init__(
        self, message: bytes, referred: Sequence[Any], unsent: Mapping[int, Packed]
    ) -> None:
        """`unsent` has the parts of each large value that went as its key alone."""
        self.message, self._referred, self._unsent = message, referred, unsent

    def read(self) -> Any:
        """A copy of the plain data in the message's body. Anything else is the original object.

        What is nested in a value that went as its key is copied as it is now.
        """
        referred = iter(self._referred)
        copies: dict[int, Any] = {}  # With one copy for each key, aliases stay aliases.

        def copy_of(key: int) -> Any:
            if key not in copies:
                writer = Writer(lambda _: None)
                writer.put((self._unsent[key],))
                copies[key] = Snapshot(writer.finish(), writer.referred, {}).read()
            return copies[key]

        return loads(self.message, lambda _: next(referred), copies.setdefault, copy_of)[0]
