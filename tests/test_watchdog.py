"""The sum of memory over a worker's processes, which change while they are being read."""

import pytest

from autograder.sandbox import watchdog

ARRAY = 600 << 20


@pytest.mark.parametrize("readings_per_exit", [1, 2, 3, 5, 100])
def test_shared_memory_is_counted_once_while_its_sharers_let_go(monkeypatch, readings_per_exit):
    holders, readings = [1, 2, 3, 4], []

    def share(pid):
        held = ARRAY // len(holders) if pid in holders else 0
        readings.append(pid)
        if len(holders) > 1 and len(readings) % readings_per_exit == 0:
            holders.pop(0)
        return held

    monkeypatch.setattr(watchdog.system, "memory_share", share)
    counted = watchdog._shares([1, 2, 3, 4])
    assert 0 < counted <= ARRAY
    assert counted == ARRAY or len(holders) < 4


def test_a_measure_grows_by_every_write_and_by_nothing_else():
    then = {1: (10, 500), 2: (0, 500)}
    assert watchdog._grown(500, then, then | {3: (0, 500)}) == 500
    assert watchdog._grown(500, then, {1: (10, 100), 2: (40, 500), 3: (5, 600)}) == 500 + 40 + 105
