"""What every kind of plain data is taken apart into, and the limits on one message."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

MAX_BYTES = 32 << 20
MAX_ITEMS = 1_000_000
MAX_DEPTH = 100


class WireError(ValueError):
    """The bytes are not a message, or a value cannot be sent."""


class TooLarge(WireError):
    """A value does not fit in one message."""

    def __init__(self, reason: str = f"it is larger than {MAX_BYTES >> 20} MB") -> None:
        super().__init__(reason)


class NotPlain(Exception):
    """A value cannot be carried exactly, so it has to stay where it is."""


class Packed(NamedTuple):
    """A value that has been taken apart. The reader puts it together again.

    A part may itself be packed, as the columns of a table are. Such a part belongs to the value
    around it, and is not linked to the other side's copy in its own right.
    """

    tag: bytes
    parts: Sequence[Any]


def require(condition: object, what: str) -> None:
    """Refuse a message unless a condition on one of its values holds."""
    if not condition:
        raise WireError(f"the message holds {what} that is not valid")
