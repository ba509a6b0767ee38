"""The bytes that pass between the grader and a worker."""

from autograder.wire.codec import HEADER, MAX_BYTES, dumps, loads
from autograder.wire.kinds import WireError
from autograder.wire.shared import Shared

# What using a message of the wrong shape can raise.
GARBLED = (ValueError, TypeError, LookupError, AttributeError, RecursionError)

__all__ = ["GARBLED", "HEADER", "MAX_BYTES", "Shared", "WireError", "dumps", "loads"]
