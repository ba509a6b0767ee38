"""What a runner reports to the grader. Each line of JSON has one of these, and its value."""

import enum


class Event(enum.IntEnum):
    TEST = enum.auto()  # A test that it has collected.
    UNLOADABLE = enum.auto()  # A test file, and why it could not be imported.
    BEGIN = enum.auto()  # The id of the test that it is about to run.
    ROW = enum.auto()
    NOTE = enum.auto()  # Something to tell the student at the top of the results.
    EXHIBIT = enum.auto()
    REFUND = enum.auto()  # Seconds that the workers spent, and that were not the student's.
    PICTURE = enum.auto()  # An item's number, and one picture of it in base64.
    PAGES = enum.auto()  # An item's number, and how many pages it has.
    INTERRUPTION = enum.auto()  # Either the submission or the machine could have caused this.
    MACHINE = enum.auto()  # The machine failed.
    STOPPED = enum.auto()  # Why the runner cannot go on.
    END = enum.auto()
    TICK = enum.auto()  # The grader adds these itself, to keep the deadline.
