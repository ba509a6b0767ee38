"""Whose fault it is: the person at the command line, the student, or the course's tests."""


class UserError(Exception):
    """Bad input from staff. The message is complete: it names the file and the cause."""


class StaffError(BaseException):
    """A test did something that cannot be graded rightly. `except Exception` cannot hide it."""


class Fault(BaseException):
    """A submission gave no answer: it hung, crashed, lacks a file or does not compile.

    It is no `Exception`, so `assertRaises(Exception)` cannot take it for a right answer. Checks
    that fail with the same `cause` share one message.
    """

    def __init__(self, message: str, cause: str = "") -> None:
        super().__init__(message)
        self.cause = cause or message
