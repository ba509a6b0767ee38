"""The runner's end of one worker: its messages, its output, its time and its end."""

from __future__ import annotations

import contextlib
import os
import re
import select
import signal
import socket
import tempfile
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

FILES_PER_DISK = 4  # A worker's files together may take this many times the limit for one.
MAX_NEW_FILES = 20_000
_DUMP_SECONDS, _RECEIPT_SECONDS = 5, 2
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
        self.out, self.err = Output(limits.output_kb << 10), Output(limits.output_kb << 10)
        self._dumps = Output(1 << 15)
        self._ending: str | None = None
        self._pid: int | None = None
        self._clock: WorkerClock | None = None
        self._inbox, self._outbox = bytearray(), bytearray()
        self._supervisor, self._extra_memory = sandbox.supervisor, sandbox.library_bytes
        # macOS destroys a socket whose only reference is in a message, so ours stay for now.
        self._in_transit = self._open_streams()
        try:
            message = wire.dumps(self._watch_settings(early))
            socket.send_fds(self._supervisor, [message], self._in_transit)
        except ConnectionError:
            self._let_go()
            raise MachineError("the supervisor of the workers has stopped") from None
        self.send(self._worker_settings(sandbox))

    def _wait_for_receipt(self) -> None:
        """Once the supervisor has the worker's ends of the streams, or has gone, close ours."""
        waiting = select.poll()
        waiting.register(self._lifeline, select.POLLIN)
        with contextlib.suppress(ConnectionError):
            while self._in_transit and not waiting.poll(_RECEIPT_SECONDS * 1000):
                with contextlib.suppress(BlockingIOError):
                    self._supervisor.send(b"", socket.MSG_DONTWAIT)  # This fails if it has gone.
            if self._in_transit:
                self._lifeline.recv(1)
        self._let_go()

    def _let_go(self) -> None:
        while self._in_transit:
            os.close(self._in_transit.pop())

    def _open_streams(self) -> list[int]:
        """Keep our end of each stream, and return the other ends."""
        self._channel, their_channel = socket.socketpair()
        self._channel.setblocking(False)
        self._lifeline, their_lifeline = socket.socketpair()
        with tempfile.TemporaryFile(buffering=0, dir=self.folder.home.parent) as meter:
            self._meter = os.dup(meter.fileno())
        readers, writers = zip(*(os.pipe() for _ in range(3)), strict=True)
        self._outputs = dict(zip(readers, (self.out, self.err, self._dumps), strict=True))
        self._poll = select.poll()
        for source in (*readers, self._channel, self._lifeline):
            self._poll.register(source, select.POLLIN)
        return [their_channel.detach(), *writers, os.dup(self._meter), their_lifeline.detach()]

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
        if self._ending:
            raise Ended(self._ending)
        if self._clock:
            return self.read_clock()
        self._wait_for_receipt()
        try:
            greeting = self.receive(lambda reading: None)
        except Ended as end:
            raise Ended("killed" if end.args[0] == "killed" else "unstarted") from None
        if greeting[0] != "ready":  # No student code has run yet, so the greeting can be trusted.
            raise MachineError(f"a worker could not be confined: {greeting[1]}")
        self._pid = greeting[1]
        self._clock = WorkerClock(greeting[1], self._meter, str(self.folder.home))
        return self._clock.read()

    @property
    def has_ended(self) -> bool:
        if not self._ending:
            self._pump(0, channel=False)
        return bool(self._ending)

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
        data, self._last_sent = wire.dumps(message), time.time()
        self._outbox += wire.HEADER.pack(len(data)) + data
        self._flush()

    def receive(self, charge: Callable[[Reading], None]) -> Any:
        """The next message, with all output before it. Raises Ended or WireError.

        `charge` is given the worker's time at intervals, and raises to stop the wait.
        """
        clock = self._clock
        while (data := self._take_message()) is None:
            if self._ending:
                if not self._pump(0):
                    raise self._explain_ending()
            elif not clock:
                self._pump(60)
            elif clock.until_next_look() > 0:
                start = time.monotonic()
                self._pump(clock.until_next_look())
                clock.count_wait(time.monotonic() - start)
            else:
                clock.look(waits_for_us=lambda: bool(self._poll.poll(0)))
                charge(clock.read())
        self._pump(0, channel=False)
        if clock:
            charge(clock.read())
        return wire.loads(data)

    def _take_message(self) -> bytes | None:
        start = wire.HEADER.size
        size = wire.HEADER.unpack_from(self._inbox)[0] if len(self._inbox) >= start else 0
        if size > wire.MAX_BYTES:
            raise wire.WireError("the message is too large")
        if len(self._inbox) < start + size:
            return None
        data = bytes(self._inbox[start : start + size])
        del self._inbox[: start + size]
        return data

    def _explain_ending(self) -> BaseException:
        if self._ending == "disk":
            self.folder.delete_written_since(self._last_sent)
        if self._ending != "lost":
            return Ended(self._ending)
        if self._pid:  # With no supervisor, it falls to us to end what the worker started.
            with contextlib.suppress(OSError):
                os.killpg(self._pid, signal.SIGKILL)
        return MachineError("the supervisor of the workers has stopped")

    def _flush(self) -> None:
        try:
            del self._outbox[: self._channel.send(self._outbox)]
        except BlockingIOError:
            pass
        except OSError:  # The worker has gone, and the lifeline will say why.
            self._outbox.clear()
        with contextlib.suppress(FileNotFoundError):  # The channel has closed.
            self._poll.modify(self._channel, select.POLLIN | select.POLLOUT * bool(self._outbox))

    def _pump(self, seconds: float, channel: bool = True) -> bool:
        """Read once from every stream that has something. False if none had."""
        events = self._poll.poll(max(seconds, 0) * 1000)
        for source, event in events:
            if source != self._channel.fileno():
                self._read(source)
            elif channel and event == select.POLLOUT:
                self._flush()
            elif channel:
                self._read(source)
        return bool(events)

    def _read(self, source: int) -> None:
        try:
            data = os.read(source, 1 << 18)
        except ConnectionError:
            data = b""
        if not data:
            self._poll.unregister(source)
        if source in self._outputs:
            self._outputs[source].add(data)
        elif source == self._channel.fileno():
            self._inbox += data
        else:
            self._ending = self._ending or data.decode() or "lost"

    def stack(self) -> Stack:
        """Where the student's code is, or was when it crashed."""
        self.wait_for_dump(lambda: self._lifeline.send(b"?"))
        return self.dumped_stack()

    def wait_for_dump(self, ask_for_it: Callable[[], object]) -> None:
        if self._ending:
            return
        self._dumps.take()
        with contextlib.suppress(OSError):
            ask_for_it()
        deadline = time.monotonic() + _DUMP_SECONDS
        while not self._dumps.data and not self._ending and time.monotonic() < deadline:
            self._pump(0.05, channel=False)
        time.sleep(0.05)  # The dump is written a few bytes at a time.
        self._pump(0, channel=False)

    def dumped_stack(self) -> Stack:
        self._dumps.allowance = self._dumps.limit
        prefix = f"{self.folder.path}/"
        return [
            (path.removeprefix(prefix).strip("<>"), int(line), function)
            for path, line, function in _FRAME.findall(self._dumps.take())
            if path.startswith((prefix, "<cell "))
        ]

    def close(self) -> None:
        """Return once the worker and everything that it started are gone."""
        if self._lifeline.fileno() < 0:
            return
        self._wait_for_receipt()
        if not self._ending:
            with contextlib.suppress(OSError):
                self._lifeline.shutdown(socket.SHUT_WR)
                self._lifeline.recv(100)
            self._ending = "stopped"
        self._pump(0, channel=False)
        for stream in (self._lifeline, self._channel):
            stream.close()
        for descriptor in (*self._outputs, self._meter):
            os.close(descriptor)
