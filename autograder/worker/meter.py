"""Telling the runner which of this worker's processor time is not the student's.

That is the time for reading and writing messages, and for importing libraries. Student code could
tamper with these claims, so the runner accepts them only up to a bound.
"""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections.abc import Iterator

from autograder import wire

_file = _owner = -1
_claimed = 0.0
_since = 0.0  # This is the processor time when the open claim began, or 0 while student code runs.


def connect(descriptor: int) -> None:
    global _file, _owner
    _file, _owner = descriptor, os.getpid()
    os.set_inheritable(descriptor, False)


@contextlib.contextmanager
def charged(to_student: bool) -> Iterator[None]:
    """Say whose time a block of code takes. Only the thread that answers requests has a say."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = not _since
    _switch(to_student)
    try:
        yield
    finally:
        _switch(before)


def _switch(to_student: bool) -> None:
    global _claimed, _since
    if to_student == bool(_since) and os.getpid() == _owner:
        now = time.clock_gettime(time.CLOCK_PROCESS_CPUTIME_ID)
        _claimed, _since = (_claimed + now - _since, 0.0) if to_student else (_claimed, now)
        with contextlib.suppress(OSError):
            os.pwrite(_file, wire.METER.pack(_claimed, _since), 0)
