"""The bytes that pass between the runner and a worker."""

import struct

from autograder.wire.codec import HEADER, dumps, loads
from autograder.wire.shared import Shared, Snapshot
from autograder.wire.standard import MAX_BYTES, WireError

# A worker's meter file holds the seconds that it has claimed, and when its open claim began, or 0.
METER = struct.Struct("<dd")
# Using a message of the wrong shape can raise any of these.
GARBLED = (ValueError, TypeError, LookupError, AttributeError, RecursionError)

__all__ = [
    "GARBLED",
    "HEADER",
    "MAX_BYTES",
    "METER",
    "Shared",
    "Snapshot",
    "WireError",
    "dumps",
    "loads",
]
