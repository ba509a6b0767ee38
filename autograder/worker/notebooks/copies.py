"""Keeping the notebook's state as it was after some cell, and lending a copy of it to one check.

A kept state is a fork of the worker that does nothing but wait. For each check it forks again, and
that copy answers the runner while the worker waits for it to end.
"""

from __future__ import annotations

import contextlib
import os
import stat
import sys
from collections.abc import Callable
from typing import NoReturn

from autograder.worker import channel
from autograder.worker.adapters import chance
from autograder.worker.notebooks import threads

_MAX_DESCRIPTOR = 256
# For each position, this has the kept process, the pipe on which it takes an order, and the pipe on
# which it says how the copy ended.
_kept: dict[int, tuple[int, int, int]] = {}
_surroundings: list[_Surroundings] = []  # These are the worker's own, at its latest kept state.


class _Surroundings:
    """What forks share or lose: the places in open files, the working folder, and chance."""

    def __init__(self) -> None:
        self._chance, self._folder = chance.state(), ""
        self._offsets: dict[int, int] = {}
        with contextlib.suppress(OSError):
            self._folder = os.getcwd()
        for descriptor in range(3, _MAX_DESCRIPTOR):
            try:
                if stat.S_ISREG(os.fstat(descriptor).st_mode):
                    self._offsets[descriptor] = os.lseek(descriptor, 0, os.SEEK_CUR)
            except OSError:
                continue

    def restore(self) -> None:
        chance.restore(self._chance)
        with contextlib.suppress(OSError):
            for descriptor, offset in self._offsets.items():
                os.lseek(descriptor, offset, os.SEEK_SET)
            os.chdir(self._folder)


def keep(position: int, serve: Callable[[], NoReturn]) -> bool:
    """Keep the present state. Says whether it has threads or children, which a copy will lack."""
    channel.flush()
    threads.end_idle_pools()
    _surroundings[:] = [surroundings := _Surroundings()]
    (orders, to_order), (endings, to_report) = os.pipe(), os.pipe()
    if (pid := os.fork()) == 0:
        try:
            for pipe in (to_order, endings, *(end for _, *ends in _kept.values() for end in ends)):
                os.close(pipe)
            _wait_for_orders(orders, to_report, surroundings, serve)
        finally:
            os._exit(0)
    os.close(orders)
    os.close(to_report)
    _kept[position] = pid, to_order, endings
    surroundings.restore()
    processes = sys.modules.get("multiprocessing.process")
    return threads.are_running() or bool(processes and processes.active_children())


def forget() -> None:
    """Let go of the memory of every kept state."""
    while _kept:
        pid, *pipes = _kept.popitem()[1]
        for pipe in pipes:
            os.close(pipe)
        with contextlib.suppress(ChildProcessError):
            os.waitpid(pid, 0)


def lend(position: int | None, serve: Callable[[], NoReturn]) -> None:
    """Have a copy of a kept state answer the runner. With None, the worker does, for good."""
    if position is None:
        serve()
    _, to_order, endings = _kept[position]
    os.write(to_order, b".")
    status = int(os.read(endings, 10))
    _surroundings[0].restore()
    channel.send("copy ended", status)


def _wait_for_orders(
    orders: int, to_report: int, surroundings: _Surroundings, serve: Callable[[], NoReturn]
) -> None:
    while os.read(orders, 1):
        if (pid := os.fork()) == 0:
            surroundings.restore()
            if pools := sys.modules.get("joblib.externals.loky.reusable_executor"):
                vars(pools)["_executor"] = None  # That pool's threads are gone, so make a new one.
            channel.take_over()
            serve()
        os.write(to_report, b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
