"""Whose fault it is: the person at the command line, the tests, the machine or the student."""

import errno

# The system ran out of something, or its hardware failed.
_SHORTAGES = {errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.EROFS, errno.ENOMEM, errno.EAGAIN}
_SHORTAGES |= {errno.EMFILE, errno.ENFILE}


class UserError(Exception):
    """Bad input from staff. The message is complete: it names the file and the cause."""


class ConfinementError(UserError):
    """This machine cannot keep student code away from what it must not reach."""


class StaffError(BaseException):
    """A test did something that cannot be graded rightly. `except Exception` cannot hide it."""


class MachineError(BaseException):
    """The machine failed, so this attempt gives no grade. `except Exception` cannot hide it."""


class Fault(BaseException):
    """A submission gave no answer: it hung, crashed, lacks a file or does not compile.

    It is no `Exception`, so `assertRaises(Exception)` cannot take it for a right answer. Tests
    that fail with the same `cause` share one message.
    """

    def __init__(self, message: str, cause: str = "") -> None:
        super().__init__(message)
        self.cause = cause or message
        # If student code raised an exception, these have its class's name and what it lacked.
        self.raised = self.missing_name = self.missing_module = ""


class Unusable(Exception):
    """An `in_worker` test's own code raised what this names. It is never the grader's fault."""


class NeedsIsolation(Unusable):
    """An `in_worker` test called a helper that works only in the runner.

    Student code can forge this, so it means something only in a run of the solution.
    """


def is_shortage(error: BaseException) -> bool:
    """Whether an error in one of the grader's own processes is the machine's doing."""
    return isinstance(error, OSError) and error.errno in _SHORTAGES
