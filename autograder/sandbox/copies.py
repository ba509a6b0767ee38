"""The runner's end of a copy of a notebook's state, which borrows its worker's streams."""

from __future__ import annotations

import contextlib
import os
import signal
import time
from collections.abc import Callable
from typing import Any

from autograder import wire
from autograder.sandbox import processes
from autograder.sandbox.clock import Reading
from autograder.sandbox.confine import DUMP_SIGNAL
from autograder.sandbox.connection import Ended, Stack, Worker

_PATIENCE_SECONDS = 10  # Starting and ending a copy take a moment, unless student code interferes.
_KILLING_ROUNDS = 200


class Copy:
    """Student code runs in the worker too, so nothing that it says of the copy is trusted."""

    def __init__(self, worker: Worker, position: int | None, is_doubtful: bool = False) -> None:
        """With no `position`, the worker itself is used, and is closed afterwards."""
        self._worker, self.is_fork = worker, position is not None
        self.limits, self.out, self.err = worker.limits, worker.out, worker.err
        self.is_doubtful = is_doubtful  # Code that fails here might work in the original.
        self.ending = ""  # This says why it ended, if that was not our doing.
        self._pid = 0
        self._is_gone = self._is_closed = False
        self._others = worker.members()
        for output in (self.out, self.err):
            output.renew()
        worker.send((0, wire.dumps((("lend", position),))))

    def begin(self) -> bool:
        """Wait until the copy is ready. If it never is, its worker is ended too."""
        with contextlib.suppress(Ended, *wire.GARBLED):
            match self.receive(self._impatient()):
                case ("ready", int(pid)):
                    self._pid = pid
                    return True
        self._worker.close()
        return False

    def start_clock(self) -> Reading:
        if not self._pid:
            raise Ended(self.ending or "garbled")
        return self._worker.read_clock()

    def send(self, message: Any) -> None:
        self._worker.send(message)

    def receive(self, charge: Callable[[Reading], None]) -> Any:
        try:
            match message := self._worker.receive(charge):
                case ("copy ended", int(status)) if -32 < status < 256:
                    self._is_gone = True
                    raise Ended(str(int(status)))
        except Ended as end:
            self.ending = end.args[0]
            raise
        return message

    def stack(self) -> Stack:
        if not self.is_fork:
            return self._worker.stack()
        if not self._is_gone and self._pid in self._own_processes():
            self._worker.wait_for_dump(lambda: os.kill(self._pid, DUMP_SIGNAL))
        return self._worker.dumped_stack()

    def close(self) -> None:
        """End the copy and all that it started. If that does not go cleanly, end the worker."""
        if self._is_closed:
            return
        self._is_closed = True
        if self.is_fork and not self._worker.has_ended:
            with contextlib.suppress(Ended, *wire.GARBLED):
                return self._end_the_copy()
        self._worker.close()

    def _end_the_copy(self) -> None:
        charge = self._impatient()
        self._kill()
        while not self._is_gone:
            self._is_gone = self._worker.receive(charge)[0] == "copy ended"
        if self._worker.receive(charge)[0] != "done":  # This answers the request for the copy.
            raise Ended("garbled")
        for _ in range(_KILLING_ROUNDS):
            if not self._kill():
                return
            time.sleep(0.005)
        raise Ended("processes")

    def _own_processes(self) -> list[int]:
        new = self._worker.members() - self._others
        return [pid for pid, status in processes.statuses(new).items() if not status.is_zombie]

    def _kill(self) -> bool:
        """Signal each of the copy's processes, and say whether there were any."""
        own = self._own_processes()
        for pid in own:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        return bool(own)

    def _impatient(self) -> Callable[[Reading], None]:
        """A way to wait that gives up once the worker has had enough time."""
        start: float | None = None

        def charge(now: Reading) -> None:
            nonlocal start
            start = now.processor + now.asleep if start is None else start
            if now.processor + now.asleep - start > _PATIENCE_SECONDS:
                raise Ended("garbled")

        return charge
