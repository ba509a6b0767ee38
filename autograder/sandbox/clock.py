"""Measuring a worker's time in a way that does not depend on how busy the machine is."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import NamedTuple

from autograder import wire
from autograder.sandbox import processes
from autograder.worker.adapters import tally

PERIOD = 0.05
# If a look comes late, the machine was busy, and nobody knows what the worker did meanwhile.
_LONGEST_GAP = 5 * PERIOD


class Reading(NamedTuple):
    """Seconds since the worker started."""

    processor: float = 0  # All of its processes together have used this much.
    asleep: float = 0  # All of them slept or were blocked this long while we waited for them.
    claimed: float = 0  # The worker says that this much was not student code's. It is not trusted.
    claiming: bool = False  # It says that it is doing such work at this moment.


class WorkerClock:
    def __init__(self, pid: int, meter: int, home: str) -> None:
        """`meter` is the file in which the worker writes its claims."""
        self._pid, self._meter, self._home = pid, meter, home
        self._tally_at_start, self._tally = tally.seconds(home), 0.0
        self._others, self._asleep = processes.ProcessorTime([pid]), 0.0
        self._waited = 0.0  # The runner has waited this long for the worker since the last look.
        self._last = Reading()
        self._sleeping_share = processes.system.sleep_gauge()

    def until_next_look(self) -> float:
        return PERIOD - self._waited

    def count_wait(self, seconds: float) -> None:
        self._waited += seconds

    def look(self, waits_for_us: Callable[[], bool]) -> None:
        """Take the measurements that are too slow to take with every message."""
        gap, self._waited = self._waited, 0
        group = processes.by_leader(os.getpgid).get(self._pid, [])
        self._others.update(pid for pid in group if pid != self._pid)
        self._tally = min(tally.seconds(self._home) - self._tally_at_start, self._others.seconds)
        if (share := self._sleeping_share(group)) and not waits_for_us():
            self._asleep += share * min(gap, _LONGEST_GAP)

    def read(self) -> Reading:
        meter = os.pread(self._meter, wire.METER.size, 0).ljust(wire.METER.size, b"\0")
        claimed, since = wire.METER.unpack(meter)
        if own := processes.system.own_seconds(self._pid):
            claimed += own - since if since else 0
            possible = 0 <= claimed <= own + 1  # This also rules out NaN.
            processor = max(own + self._others.seconds, self._last.processor)
            claimed = (claimed if possible else 0) + self._tally
            self._last = Reading(processor, self._asleep, claimed, since > 0)
            return self._last
        return self._last._replace(asleep=self._asleep)  # It has gone, so the last reading stands.
