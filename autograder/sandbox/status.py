"""What the watchdog and the clocks need to know of one process."""

from __future__ import annotations

from typing import NamedTuple


class Status(NamedTuple):
    is_zombie: bool
    is_asleep: bool  # This is so only where the system can tell.
    threads: int
    page_faults: int
    own_seconds: float
    childrens_seconds: float  # These are of the children that it has waited for.
