"""The standard streams while a test runs."""

from __future__ import annotations

import contextlib
import io
import sys
from collections.abc import Iterator

from autograder.model.text import trim
from autograder.proxy.callbacks import NO_STDIN


class _BoundedOutput(io.StringIO):
    def write(self, text: str) -> int:
        super().write(text)
        if self.tell() > 1 << 20:
            kept = trim(self.getvalue(), 1 << 16)
            self.seek(0)
            self.truncate()
            super().write(kept)
        return len(text)


@contextlib.contextmanager
def captured() -> Iterator[io.StringIO]:
    """Collect what the test and the student's code print, and give them no input."""
    streams, printed = (sys.stdin, sys.stdout, sys.stderr), _BoundedOutput()
    sys.stdin, sys.stdout, sys.stderr = NO_STDIN, printed, printed
    try:
        yield printed
    finally:
        sys.stdin, sys.stdout, sys.stderr = streams
