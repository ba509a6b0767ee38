"""How a worker's other processes report the time that they spend importing libraries.

They share one file, and add a byte to it for each hundredth of a second.
"""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Iterator

from . import state

_FILE, _BYTES_PER_SECOND = "library-time", 100
_depth = 0
_since = _unreported = 0.0


@contextlib.contextmanager
def counting() -> Iterator[None]:
    """Count a module's loading. A report follows each inner module, so that none is far behind."""
    global _depth, _since
    if not _depth:
        _since = time.process_time()
    _depth += 1
    try:
        yield
    finally:
        _depth -= 1
        report_since(_since)


def report_since(moment: float) -> None:
    """Report the processor time from this moment until now."""
    global _since, _unreported
    _since = time.process_time()
    count, rest = divmod((_unreported + _since - moment) * _BYTES_PER_SECOND, 1)
    _unreported = rest / _BYTES_PER_SECOND
    if count > 0:
        with contextlib.suppress(OSError), open(state.path(_FILE), "ab") as file:
            file.write(bytes(int(count)))


def seconds(home: str) -> float:
    """For the runner: what a worker's processes have reported."""
    try:
        return os.path.getsize(os.path.join(home, state.FOLDER, _FILE)) / _BYTES_PER_SECOND
    except OSError:
        return 0
