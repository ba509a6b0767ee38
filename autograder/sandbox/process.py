"""The grader's end of one worker: its messages, its output and its end."""

from __future__ import annotations

import contextlib
import os
import re
import select
import socket
import time
from typing import Any

from autograder import wire
from autograder.model.config import Limits
from autograder.sandbox import Sandbox
from autograder.sandbox.folders import Folder
from autograder.sandbox.layers import Layers

START_SECONDS = 120
FILES_PER_DISK = 4  # A worker's files together may take this many times the limit for one.
_FRAME = re.compile(r'File "(.+)", line (\d{1,9}) in (.+)')


class Ended(Exception):
    """The worker is gone. The argument is its exit status, or a word for why it was stopped."""


class Late(Exception):
    """No message came in time."""


class Output:
    """A stream's text, cut in the middle when there is more than the limit."""

    def __init__(self, limit: int) -> None:
        self.limit = self.allowance = limit
        self.data = bytearray()
        self.dropped = 0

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


class Worker:
    def __init__(
        self, sandbox: Sandbox, layers: Layers, folder: Folder, limits: Limits, early: bool = False
    ) -> None:
        self.folder, self.limits = folder, limits
        self.ending: str | None = None
        self.inbox = bytearray()
        self.out, self.err = Output(limits.output_kb << 10), Output(limits.output_kb << 10)
        self.dumps = Output(1 << 15)
        self.channel, their_channel = socket.socketpair()
        self.lifeline, their_lifeline = socket.socketpair()
        pipes = [os.pipe() for _ in range(3)]
        self.outputs = dict(
            zip([r for r, _ in pipes], (self.out, self.err, self.dumps), strict=True)
        )
        self.poll = select.poll()
        for source in (*self.outputs, self.channel.fileno(), self.lifeline.fileno()):
            self.poll.register(source, select.POLLIN)
        theirs = [their_channel.detach(), *(w for _, w in pipes), their_lifeline.detach()]
        memory, file_size = limits.memory_mb << 20, limits.file_mb << 20
        watch = {
            "folder": str(folder.home),
            "memory": memory,
            "processes": limits.processes,
            "disk": folder.bytes + FILES_PER_DISK * file_size,
            "files": len(folder.fresh),
            "early": early,
        }
        processes = limits.processes if layers.uid else None
        settings = {
            "limits": {"memory": memory, "file_size": file_size, "processes": processes},
            "layers": layers.settings(str(folder.home), folder.uid.number),
            "folder": str(folder.path),
            "temp": str(folder.temp),
        }
        socket.send_fds(sandbox.control, [wire.dumps(watch)], theirs)
        for descriptor in theirs:
            os.close(descriptor)
        self.send(settings, time.monotonic() + START_SECONDS)
        self.ready = False

    def wait_until_ready(self) -> None:
        """No student code has run yet, so any failure here is the grader's."""
        if not self.ready:
            try:
                greeting = self.receive(time.monotonic() + START_SECONDS)
            except (Ended, Late):
                greeting = self.err.take()
            if greeting != ("ready",):
                raise ChildProcessError(f"a worker could not start: {greeting}")
            self.ready = True

    def send(self, message: Any, deadline: float) -> None:
        data = wire.dumps(message)
        self.channel.settimeout(max(deadline - time.monotonic(), 0.1))
        with contextlib.suppress(OSError):  # The next receive finds out what has happened.
            self.channel.sendall(wire.HEADER.pack(len(data)) + data)

    def receive(self, deadline: float) -> Any:
        """The next message, with all output before it. Raises Ended, Late or WireError."""
        while True:
            start = wire.HEADER.size
            size = wire.HEADER.unpack_from(self.inbox)[0] if len(self.inbox) >= start else 0
            if size > wire.MAX_BYTES:
                raise wire.WireError("the message is too large")
            if time.monotonic() > deadline:
                raise Late
            if len(self.inbox) >= start + size:
                data = bytes(self.inbox[start : start + size])
                del self.inbox[: start + size]
                self._pump(0, channel=False)
                return wire.loads(data)
            if not self._pump(0 if self.ending else deadline - time.monotonic()) and self.ending:
                raise Ended(self.ending)

    def _pump(self, seconds: float, channel: bool = True) -> bool:
        """Read once from every stream that has something. False if none had."""
        events = self.poll.poll(min(max(seconds, 0), 60) * 1000)
        for source, _ in events:
            if source == self.channel.fileno() and not channel:
                continue
            try:
                data = os.read(source, 1 << 20)
            except ConnectionError:
                data = b""
            if not data:
                self.poll.unregister(source)
            if source in self.outputs:
                self.outputs[source].add(data)
            elif source == self.channel.fileno():
                self.inbox += data
            else:
                self.ending = self.ending or data.decode() or "lost"
        return bool(events)

    def stack(self) -> list[tuple[str, int, str]]:
        """Where the student's code is, or was when it crashed: innermost first."""
        if not self.ending:
            self.dumps.take()
            with contextlib.suppress(OSError):
                self.lifeline.send(b"?")
            deadline = time.monotonic() + 1
            while not self.dumps.data and not self.ending and time.monotonic() < deadline:
                self._pump(0.05, channel=False)
            time.sleep(0.05)  # The dump is written a few bytes at a time.
            self._pump(0, channel=False)
        self.dumps.allowance = self.dumps.limit
        prefix = f"{self.folder.path}/"
        return [
            (path.removeprefix(prefix).strip("<>"), int(line), function)
            for path, line, function in _FRAME.findall(self.dumps.take())
            if path.startswith((prefix, "<cell "))
        ]

    def dismiss(self) -> None:
        with contextlib.suppress(OSError):
            self.lifeline.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        """Return once the worker and everything that it started are gone."""
        if self.lifeline.fileno() < 0:
            return
        if not self.ending:
            self.dismiss()
            with contextlib.suppress(OSError):
                self.lifeline.recv(100)
            self.ending = "stopped"
        self._pump(0, channel=False)
        self.lifeline.close()
        self.channel.close()
        for descriptor in self.outputs:
            os.close(descriptor)
