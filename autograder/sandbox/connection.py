"""The runner's end of one worker: its messages, its output, its time and its end."""

from __future__ import annotations

import contextlib
import os
import re
import signal
import socket
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from autograder import wire
from autograder.model.config import Limits
from autograder.model.errors import MachineError
from autograder.sandbox import processes
from autograder.sandbox.clock import Reading, WorkerClock
from autograder.sandbox.folders import Folder
from autograder.sandbox.layers import Layers
from autograder.sandbox.output import Output
from autograder.sandbox.streams import Streams

FILES_PER_DISK = 4  # A worker's files together may take this many times the limit for one.
MAX_NEW_FILES = 20_000
_DUMP_SECONDS = 5
_FRAME = re.compile(r'File "(.+)", line (\d{1,9}) in (.+)')
Stack = list[tuple[str, int, str]]  # The file, line and function of each frame, innermost first.


@dataclass(frozen=True)
class Sandbox:
    """What it takes to start a worker."""

    supervisor: socket.socket
    layers: Layers
    preloads: bool  # Otherwise a fork is not safe once a library has loaded, so workers load them.
    site: str  # The folder from which new interpreters load the adapters.
    library_bytes: int = 0  # The memory that a worker gets for libraries that it loads itself.


class Ended(Exception):
    """The worker is gone. The argument is its exit status, or a word for why it was stopped."""


class Connection(Protocol):
    """What a conversation needs of a worker, or of a copy of one."""

    limits: Limits
    out: Output
    err: Output

    def start_clock(self) -> Reading: ...
    def send(self, message: Any) -> None: ...
    def receive(self, charge: Callable[[Reading], None]) -> Any: ...
    def stack(self) -> Stack: ...
    def close(self) -> None: ...


class Worker:
    def __init__(
        self, sandbox: Sandbox, folder: Folder, limits: Limits, early: bool, own_processes: int = 0
    ) -> None:
        """Ask the supervisor for a worker. This does not wait for it to start.

        It may have `own_processes` beyond the limit, in which to keep a notebook's states.
        """
        self.folder, self.limits = folder, limits
        self._max_processes = limits.processes + own_processes
        self._extra_memory = sandbox.library_bytes
        self._pid: int | None = None
        self._clock: WorkerClock | None = None
        self._streams = Streams(folder.home.parent, limits.output_kb << 10)
        self.out, self.err = self._streams.out, self._streams.err
        try:
            self._streams.hand_over(sandbox.supervisor, wire.dumps(self._watch_settings(early)))
        except ConnectionError:
            raise MachineError("the supervisor of the workers has stopped") from None
        self.send(self._worker_settings(sandbox))

    def _watch_settings(self, early: bool) -> dict[str, Any]:
        return {
            "home": str(self.folder.home),
            "uid": self.folder.uid,
            "max_memory": (self.limits.memory_mb << 20) + self._extra_memory,
            "max_processes": self._max_processes,
            "max_disk": self.folder.size + FILES_PER_DISK * (self.limits.file_mb << 20),
            "max_files": self.folder.file_count + MAX_NEW_FILES,
            "early": early,
        }

    def _worker_settings(self, sandbox: Sandbox) -> dict[str, Any]:
        return {
            "memory": (self.limits.memory_mb << 20) + self._extra_memory,
            "file_size": self.limits.file_mb << 20,
            "processes": self._max_processes,
            "layers": vars(sandbox.layers),
            "uid": self.folder.uid,
            "home": str(self.folder.home),
            "folder": str(self.folder.path),
            "temp": str(self.folder.temp),
            "site": sandbox.site,
        }

    def start_clock(self) -> Reading:
        """Wait until the worker is ready, and begin to count its time. Raises Ended."""
        if self._streams.ending:
            raise Ended(self._streams.ending)
        if self._clock:
            return self.read_clock()
        self._streams.wait_for_receipt()
        try:
            greeting = self.receive(lambda reading: None)
        except Ended as end:
            raise Ended("killed" if end.args[0] == "killed" else "unstarted") from None
        if greeting[0] != "ready":  # No student code has run yet, so the greeting can be trusted.
            raise MachineError(f"a worker could not be confined: {greeting[1]}")
        self._pid = greeting[1]
        self._clock = WorkerClock(greeting[1], self._streams.meter, str(self.folder.home))
        return self._clock.read()

    @property
    def has_ended(self) -> bool:
        if not self._streams.ending:
            self._streams.pump(0, channel=False)
        return bool(self._streams.ending)

    def members(self) -> set[int]:
        """The worker's own process and all that it has started."""
        return set(processes.by_leader(os.getpgid).get(self._pid or -1, []))

    def read_clock(self) -> Reading:
        """The time so far, with that of the worker's other processes brought up to date."""
        assert self._clock
        self._clock.look(waits_for_us=lambda: True)
        return self._clock.read()

    def send(self, message: Any) -> None:
        """Whatever does not go out at once goes out during `receive`, under its time limit."""
        self._last_sent = time.time()
        self._streams.send(wire.dumps(message))

    def receive(self, charge: Callable[[Reading], None]) -> Any:
        """The next message, with all output before it. Raises Ended or WireError.

        `charge` is given the worker's time at intervals, and raises to stop the wait.
        """
        clock = self._clock
        while (data := self._streams.take_message()) is None:
            if self._streams.ending:
                if not self._streams.pump(0):
                    raise self._explain_ending()
            elif not clock:
                self._streams.pump(60)
            elif clock.until_next_look() > 0:
                start = time.monotonic()
                self._streams.pump(clock.until_next_look())
                clock.count_wait(time.monotonic() - start)
            else:
                clock.look(waits_for_us=self._streams.need_attention)
                charge(clock.read())
        self._streams.pump(0, channel=False)
        if clock:
            charge(clock.read())
        return wire.loads(data)

    def _explain_ending(self) -> BaseException:
        if self._streams.ending == "disk":
            self.folder.delete_written_since(self._last_sent)
        if self._streams.ending != "lost":
            return Ended(self._streams.ending)
        if self._pid:  # With no supervisor, it falls to us to end what the worker started.
            with contextlib.suppress(OSError):
                os.killpg(self._pid, signal.SIGKILL)
        return MachineError("the supervisor of the workers has stopped")

    def stack(self) -> Stack:
        """Where the student's code is, or was when it crashed."""
        self.wait_for_dump(self._streams.ask_for_dump)
        return self.dumped_stack()

    def wait_for_dump(self, ask_for_it: Callable[[], object]) -> None:
        if self._streams.ending:
            return
        self._streams.dumps.take()
        with contextlib.suppress(OSError):
            ask_for_it()
        deadline = time.monotonic() + _DUMP_SECONDS
        while (
            not self._streams.dumps.data
            and not self._streams.ending
            and time.monotonic() < deadline
        ):
            self._streams.pump(0.05, channel=False)
        time.sleep(0.05)  # The dump is written a few bytes at a time.
        self._streams.pump(0, channel=False)

    def dumped_stack(self) -> Stack:
        self._streams.dumps.allowance = self._streams.dumps.limit
        prefix = f"{self.folder.path}/"
        return [
            (path.removeprefix(prefix).strip("<>"), int(line), function)
            for path, line, function in _FRAME.findall(self._streams.dumps.take())
            if path.startswith((prefix, "<cell "))
        ]

    def close(self) -> None:
        """Return once the worker and everything that it started are gone."""
        self._streams.close()
