"""Telling the runner which of this worker's processor time is not the student's.

That is the time for reading and writing messages, and for importing libraries. Student code could
tamper with these claims, so the runner accepts them only up to a bound.
"""

from __future__ import annotations

import contextlib
import os
import threading
import time

from autograder import wire

_file = _owner = -1
_claimed = 0.0
_since = 0.0  # The processor time when the open claim began, or 0 while student code runs.


def connect(descriptor: int) -> None:
    global _file, _owner
    _file, _owner = descriptor, os.getpid()
    os.set_inheritable(descriptor, False)


class charged:
    """Say whose time a block of code takes. Only the thread that answers requests has a say."""

    def __init__(self, to_student: bool) -> None:
        self._inside, self._outside = to_student, not _since

    def __enter__(self) -> None:
        _switch(self._inside)

    def __exit__(self, *_: object) -> None:
        _switch(self._outside)


def _switch(to_student: bool) -> None:
    global _claimed, _since
    if to_student != bool(_since) or os.getpid() != _owner:
        return
    if threading.get_ident() == threading.main_thread().ident:
        now = time.clock_gettime(time.CLOCK_PROCESS_CPUTIME_ID)
        _claimed, _since = (_claimed + now - _since, 0.0) if to_student else (_claimed, now)
        with contextlib.suppress(OSError):
            os.pwrite(_file, wire.METER.pack(_claimed, _since), 0)
