"""The Python and the packages that a zip is graded with."""

from __future__ import annotations

import sys
from collections.abc import Callable
from pathlib import Path

from autograder.model.bundle import Bundle


def provide(bundle: Bundle, say: Callable[[str], None]) -> Path:
    """The interpreter to grade with."""
    return Path(sys.executable)
