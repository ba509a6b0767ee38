"""Every message that passes between the runner and a worker, with the types of its fields.

On the wire, a message is a tuple of its number and its fields. `make` writes one and `read` checks
one, so whoever matches on a message can rely on these types.
"""

from __future__ import annotations

import enum
from typing import Any

from autograder.wire.standard import WireError

# A `Note.PICTURE` is a JPEG or a PNG of at most this size.
MAX_PICTURE_BYTES = 2_000_000
SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG\r\n\x1a\n")
ANY_NAME = "*"  # What `from package import *` sets, among the names that a statement sets.


class Message(enum.Enum):
    fields: tuple[Any, ...]

    def __new__(cls, *fields: Any) -> Any:
        kind = object.__new__(cls)
        kind._value_, kind.fields = len(cls.__members__), fields
        return kind

    def make(self, *values: Any) -> tuple[Any, ...]:
        return self._value_, *values

    @classmethod
    def read(cls, raw: Any) -> tuple[Any, ...]:
        """The message with its kind in place of its number. A handle passes only for `object`."""
        is_tagged = type(raw) is tuple and raw and type(raw[0]) is int
        kind: Any = cls._value2member_map_.get(raw[0]) if is_tagged else None
        if not kind or len(raw) != 1 + len(kind.fields):
            raise WireError(f"not a {cls.__name__.lower()}")
        if not all(map(issubclass, map(type, raw[1:]), kind.fields)):
            raise WireError(f"a {kind.name} message has a field of the wrong type")
        return kind, *raw[1:]


class Order(Message):
    """What the runner sends. Each body is a message of `wire.Shared`."""

    REQUEST = int, bytes  # A serial number, and the test's surroundings followed by a `Request`.
    RETURNED = (bytes,)  # A callback's result, and perhaps its formula.
    RAISED = (bytes,)  # A callback's exception: its class, its arguments and its number.


class Request(Message):
    """What the runner can ask a worker to do."""

    # Modules and programs
    IMPORT = str, bool  # The flag says to reload it.
    SALVAGE = str, tuple  # Import a statement at a time, without those that ended a worker.
    RUN = list, str  # A command, and its input.
    SPY = (tuple,)
    SPIED = ()
    # Objects
    CALL = object, tuple, tuple
    GET = object, str
    SET = object, str, object
    DELETE = object, str
    NAMES = (object,)
    APPLY = str, tuple  # A built-in function such as `len`, or an operator, and its operands.
    SIGNATURE = (object,)
    LEAVE = object, object, tuple  # End a `with` block, with an exception's class and arguments.
    TAKE = object, int  # An iterator, and the most items to take from it.
    RELEASE = (tuple,)  # No test has these handles any longer.
    # Objects as plain data
    CONTENTS = (object,)
    STATE = (object,)
    MEMBERS = (object,)
    # `in_worker` tests
    LOAD_TESTS = str, tuple, tuple, str, bool, tuple
    RUN_TEST = str, str | None, int, int  # If the two numbers differ, this runs a decoy.
    # Notebooks
    KNOW_DATA = str, tuple
    RUN_CELL = str, str, int | None
    RESEED = int, str | None
    RUN_CHECK = tuple, tuple, str, bool
    AWAIT = (object,)
    TAKE_SNAPSHOT = (int,)
    DROP_SNAPSHOTS = ()
    LEND = (int | None,)  # Have a fork of a snapshot answer in the worker's place.
    # Files, for which no student code runs
    READ_NOTEBOOK = str, int
    READ_PICTURE = int, str
    READ_PDF = str, bool, int
    DRAW = str, int


class Note(Message):
    """What a worker sends. Student code can write any of it."""

    READY = (int,)  # Its process id.
    UNCONFINED = (str,)  # Why it could not confine itself.
    DONE = (bytes,)  # A request's `Result`.
    CALLBACK = str | int, bytes  # One of the test's functions, or its input, and the arguments.
    WARNING = tuple, str, str, int
    WATCHING = ()  # It will say if the name that was looked up is bound anew.
    REBOUND = ()
    FIGURE = int, str | None, dict, bytes
    PICTURE = (bytes,)  # A page of a file.
    # A salvaged import
    BEGUN = str, int
    FINISHED = ()
    # A program
    CRASHED = (dict,)
    CALLED = (list,)  # The student's functions that it called.
    # An `in_worker` test
    SET_UP = ()
    REMARK = (str,)
    NEEDS_ISOLATION = (str,)
    # A notebook
    STATEMENT = (int,)
    LEFT_OUT = dict, tuple  # Why a statement failed, and the names that it would have set.
    HABIT = (str,)
    UNSHOWN = (str,)  # The media type of a figure that has no picture.
    COPY_ENDED = (int,)


class Result(Message):
    """How a request ended."""

    RETURNED = (object,)
    RAISED = (dict,)
    UNSENT = (str,)  # Why its result cannot cross.


class Reference(Message):
    """What stands in a message for a value that is not plain data."""

    # From the runner
    NAME = (tuple,)  # A module, and attributes of it.
    HANDLE = (tuple,)
    FUNCTION = int, str | tuple  # A function of the test's, and its description.
    # From a worker
    OBJECT = tuple, bytes, tuple | None, tuple, int | None  # Its key, class, line, value and hash.
    EXCEPTION = (tuple,)
    KNOWN_CLASS = (str,)
    CALLBACK = (int,)
