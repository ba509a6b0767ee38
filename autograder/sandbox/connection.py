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
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from autograder import wire
from autograder.model.config import Limits
from autograder.model.errors import MachineError
from autograder.sandbox import processes
from autograder.sandbox.folders import Folder
from autograder.sandbox.layers import Layers
from autograder.wire.messages import Note
from autograder.worker.adapters import imports

_RECEIPT_SECONDS = 2
_PERIOD = 0.05  # While the runner waits for a worker, it looks at the processes this often.
# If a look comes late, the machine was busy, and nobody knows what the worker did meanwhile.
_LONGEST_GAP = 5 * _PERIOD
FILES_PER_DISK = 4  # A worker's files together may take this many times the limit for one.
MAX_NEW_FILES = 20_000
_DUMP_SECONDS = 5
_FRAME = re.compile(r'File "(.+)", line (\d{1,9}) in (.+)')
Stack = list[tuple[str, int, str]]  # The file, line and function of each frame, innermost first.


class Output:
    """A stream's text, cut in the middle when there is more than the limit."""

    def __init__(self, limit: int) -> None:
        self.limit = self.allowance = limit
        self.data = bytearray()
        self.dropped = 0

    def renew(self) -> None:
        """Forget what has been printed, and allow the whole limit again."""
        self.allowance, self.data, self.dropped = self.limit, bytearray(), 0

    def add(self, chunk: bytes) -> None:
        self.data += chunk
        if len(self.data) > 4 * self.limit:
            self._cut()

    def _cut(self) -> None:
        half = self.allowance // 2
        self.dropped += max(len(self.data) - 2 * half, 0)
        del self.data[half : max(len(self.data) - half, half)]

    def take(self) -> str:
        """The text since last time. Once the limit is used up, only a little is given."""
        self._cut()
        data, half = bytes(self.data), self.allowance // 2
        if self.dropped:
            head, tail = data[:half], data[half:]
            # Half a line could be read as another number, so cut at line ends where there are any.
            head, tail = head[: head.rfind(b"\n") + 1] or head, tail[tail.find(b"\n") + 1 :] or tail
            note = f"[... cut here: the output limit is {self.limit >> 10}KB ...]\n"
            data = head + note.encode() + tail
        self.allowance = max(self.allowance - len(self.data), 512)
        self.data, self.dropped = bytearray(), 0
        return data.decode(errors="replace")


class Reading(NamedTuple):
    """Seconds since the worker started."""

    processor: float = 0  # What all of its processes have used together.
    asleep: float = 0  # All of them slept or were blocked this long while we waited for them.
    claimed: float = 0  # The worker says that this much was not student code's. It is not trusted.
    claiming: bool = False  # The worker says that it is doing such work at this moment.


class _Clock:
    def __init__(self, pid: int, meter: int, home: str) -> None:
        """`meter` is the file in which the worker writes its claims."""
        self._pid, self._meter, self._home = pid, meter, home
        self._children = processes.ProcessorTime([pid])
        # Its children have no meter, and report their time for importing libraries in another file.
        self._imports_at_start, self._imports = imports.reported_seconds(home), 0.0
        self._sleeping_share, self._asleep = processes.system.sleep_gauge(), 0.0
        self._last = Reading()
        self.waited = 0.0  # The runner has waited this long for the worker since the last look.

    def look(self, group: set[int], waits_for_us: Callable[[], object]) -> None:
        """Take the measurements that are too slow to take with every message."""
        gap, self.waited = self.waited, 0
        self._children.update(group - {self._pid})
        reported = imports.reported_seconds(self._home) - self._imports_at_start
        self._imports = min(reported, self._children.seconds)
        if (share := self._sleeping_share(group)) and not waits_for_us():
            self._asleep += share * min(gap, _LONGEST_GAP)

    def read(self) -> Reading:
        meter = os.pread(self._meter, wire.METER.size, 0).ljust(wire.METER.size, b"\0")
        claimed, since = wire.METER.unpack(meter)
        if own := processes.system.own_seconds(self._pid):
            claimed += own - since if since else 0
            possible = 0 <= claimed <= own + 1  # NaN fails the comparison too.
            processor = max(own + self._children.seconds, self._last.processor)
            claimed = (claimed if possible else 0) + self._imports
            self._last = Reading(processor, self._asleep, claimed, since > 0)
            return self._last
        return self._last._replace(asleep=self._asleep)  # It has gone, so the last reading stands.


@dataclass(frozen=True)
class Workers:
    """What it takes to start a submission's workers."""

    submission: Path
    supervisor: socket.socket
    layers: Layers
    forks_safely: bool  # Otherwise a fork can crash a loaded library, so each worker loads its own.
    site: str  # The folder from which new interpreters load the adapters.
    library_bytes: int = 0  # The memory that a worker gets for libraries that it loads itself.
    roots: Sequence[str] = ()  # The subfolders of a submission that are on the import path.

    def new_folder(self) -> Folder:
        return Folder(self.submission, self.layers.own_uid)

    def start(self, folder: Folder, limits: Limits, early: bool = False, forks: int = 0) -> Worker:
        """`forks` is the number of processes beyond the limit, for a notebook's snapshots."""
        return Worker(self, folder, limits, early, forks)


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
    """A socket carries its messages, and three pipes carry its output, errors and stack dumps.

    Another socket, the lifeline, goes to the supervisor, which ends the worker when it closes.
    """

    def __init__(
        self, workers: Workers, folder: Folder, limits: Limits, early: bool, forks: int
    ) -> None:
        """Ask the supervisor for a worker. `start_clock` waits until that is ready."""
        self.folder, self.limits = folder, limits
        self.out, self.err = Output(limits.output_kb << 10), Output(limits.output_kb << 10)
        self._dumps, self._inbox, self._outbox = Output(1 << 15), bytearray(), bytearray()
        self._ending = ""  # The supervisor's word on how the worker ended.
        self._pid: int | None = None
        self._clock: _Clock | None = None
        watched = {
            "home": str(folder.home),
            "uid": folder.uid,
            "max_memory": (limits.memory_mb << 20) + workers.library_bytes,
            "max_processes": limits.processes + forks,
            "max_disk": folder.size + FILES_PER_DISK * (limits.file_mb << 20),
            "max_files": folder.file_count + MAX_NEW_FILES,
            "early": early,
        }
        self._hand_over(self._open_streams(), workers.supervisor, wire.dumps(watched))
        # The rest goes to the worker alone, since a datagram to the supervisor has little room.
        paths = {"folder": str(folder.path), "temp": str(folder.temp), "site": workers.site}
        confinement = {"max_file_size": limits.file_mb << 20, "layers": vars(workers.layers)}
        self.send(watched | paths | confinement | {"roots": list(workers.roots)})

    def _open_streams(self) -> list[int]:
        """Returns their other ends."""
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

    def _hand_over(self, ends: list[int], supervisor: socket.socket, message: bytes) -> None:
        """macOS destroys a socket whose only reference is in a message, so await a receipt."""
        with contextlib.suppress(ConnectionError):  # The lifeline then closes without a word.
            socket.send_fds(supervisor, [message], ends)
            while not self._poll.poll(_RECEIPT_SECONDS * 1000):
                with contextlib.suppress(BlockingIOError):
                    supervisor.send(b"", socket.MSG_DONTWAIT)  # This fails if it has gone.
            self._lifeline.recv(1)
        for end in ends:
            os.close(end)

    def start_clock(self) -> Reading:
        """Wait until the worker is ready, and begin to count its time. Raises Ended."""
        if self._ending:
            raise self._explain_ending()
        if self._clock:
            return self.read_clock()
        try:
            greeting = self.receive(lambda reading: None)
        except Ended as end:
            raise Ended("killed" if end.args[0] == "killed" else "unstarted") from None
        if greeting[0] is not Note.READY:  # No student code has run yet, so this can be trusted.
            raise MachineError(f"a worker could not be confined: {greeting[1]}")
        self._pid = greeting[1]
        self._clock = _Clock(greeting[1], self._meter, str(self.folder.home))
        return self._clock.read()

    def read_clock(self) -> Reading:
        """The time so far, with that of the worker's other processes brought up to date."""
        assert self._clock
        self._clock.look(self.members(), waits_for_us=lambda: True)
        return self._clock.read()

    @property
    def has_ended(self) -> bool:
        if not self._ending:
            self._pump(0, channel=False)
        return bool(self._ending)

    def members(self) -> set[int]:
        """The worker's own process and all that it has started."""
        return set(processes.by_leader(os.getpgid).get(self._pid or -1, []))

    def send(self, message: Any) -> None:
        """Whatever does not go out at once goes out during `receive`, under its time limit."""
        self._last_sent, data = time.time(), wire.dumps(message)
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
            elif clock.waited < _PERIOD:
                start = time.monotonic()
                self._pump(_PERIOD - clock.waited)
                clock.waited += time.monotonic() - start
            else:
                clock.look(self.members(), waits_for_us=lambda: self._poll.poll(0))
                charge(clock.read())
        self._pump(0, channel=False)
        if clock:
            charge(clock.read())
        return Note.read(wire.loads(data))

    def _take_message(self) -> bytes | None:
        """The next message, if all of it has come."""
        start = wire.HEADER.size
        size = wire.HEADER.unpack_from(self._inbox)[0] if len(self._inbox) >= start else 0
        if size > wire.MAX_BYTES:
            raise wire.WireError("the message is too large")
        if len(self._inbox) < start + size:
            return None
        data = bytes(self._inbox[start : start + size])
        del self._inbox[: start + size]
        return data

    def _pump(self, seconds: float, channel: bool = True) -> bool:
        """Read once from every stream that has something. False if none had."""
        events = self._poll.poll(seconds * 1000)
        for source, event in events:
            if channel or source != self._channel.fileno():
                self._flush() if event == select.POLLOUT else self._read(source)
        return bool(events)

    def _flush(self) -> None:
        try:
            del self._outbox[: self._channel.send(self._outbox)]
        except BlockingIOError:
            pass
        except OSError:  # The worker has gone, and the lifeline will say why.
            self._outbox.clear()
        with contextlib.suppress(FileNotFoundError):  # The channel has closed.
            self._poll.modify(self._channel, select.POLLIN | select.POLLOUT * bool(self._outbox))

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

    def _explain_ending(self) -> BaseException:
        if self._ending == "disk":
            self.folder.delete_written_since(self._last_sent)
        if self._ending != "lost":
            return Ended(self._ending)
        if self._pid:  # With no supervisor, it falls to us to end what the worker started.
            with contextlib.suppress(OSError):
                os.killpg(self._pid, signal.SIGKILL)
            self._pid = None  # Another process may get the id later.
        return MachineError("the supervisor of the workers has stopped")

    def stack(self) -> Stack:
        """Where the student's code is, or was when it crashed."""
        return self.stack_of(self._pid)

    def stack_of(self, pid: int | None) -> Stack:
        """The same for any of the worker's processes. With None, only a crash's dump is read."""
        if pid and not self._ending:
            self._dumps.renew()
            with contextlib.suppress(OSError):
                self._lifeline.send(wire.HEADER.pack(pid))
            deadline = time.monotonic() + _DUMP_SECONDS
            while not (self._dumps.data or self._ending or time.monotonic() > deadline):
                self._pump(0.05, channel=False)
            time.sleep(0.05)  # The dump is written a few bytes at a time.
            self._pump(0, channel=False)
        self._dumps.allowance, prefix = self._dumps.limit, f"{self.folder.path}/"
        return [
            (path.removeprefix(prefix).strip("<>"), int(line), function)
            for path, line, function in _FRAME.findall(self._dumps.take())
            if path.startswith((prefix, "<cell "))
        ]

    def close(self) -> None:
        """Return once the supervisor has ended the worker and everything that it started."""
        if self._lifeline.fileno() < 0:
            return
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
