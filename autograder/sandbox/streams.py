"""The sockets and pipes between the runner and one worker, and the bytes that wait in them."""

from __future__ import annotations

import contextlib
import os
import select
import socket
import tempfile
from pathlib import Path

from autograder import wire
from autograder.sandbox.output import Output

_RECEIPT_SECONDS = 2


class Streams:
    """A channel carries messages, and three pipes carry output, errors and stack dumps.

    The lifeline goes to the supervisor, which ends the worker when it closes. The meter is a file.
    """

    def __init__(self, scratch: Path, max_output: int) -> None:
        self.out, self.err, self.dumps = Output(max_output), Output(max_output), Output(1 << 15)
        self.ending: str | None = None  # This is the supervisor's word on how the worker ended.
        self._inbox, self._outbox = bytearray(), bytearray()
        self._channel, their_channel = socket.socketpair()
        self._channel.setblocking(False)
        self._lifeline, their_lifeline = socket.socketpair()
        with tempfile.TemporaryFile(buffering=0, dir=scratch) as meter:
            self.meter = os.dup(meter.fileno())
        readers, writers = zip(*(os.pipe() for _ in range(3)), strict=True)
        self._outputs = dict(zip(readers, (self.out, self.err, self.dumps), strict=True))
        self._poll = select.poll()
        for source in (*readers, self._channel, self._lifeline):
            self._poll.register(source, select.POLLIN)
        # macOS destroys a socket whose only reference is in a message, so these stay open for now.
        self._their_ends = [their_channel.detach(), *writers, os.dup(self.meter)]
        self._their_ends.append(their_lifeline.detach())

    def hand_over(self, supervisor: socket.socket, message: bytes) -> None:
        """Send the other ends to the supervisor. Raises ConnectionError if it has gone."""
        self._supervisor = supervisor
        try:
            socket.send_fds(supervisor, [message], self._their_ends)
        except ConnectionError:
            self._let_go()
            raise

    def wait_for_receipt(self) -> None:
        """Once the supervisor has the other ends, or has gone, close our copies of them."""
        waiting = select.poll()
        waiting.register(self._lifeline, select.POLLIN)
        with contextlib.suppress(ConnectionError):
            while self._their_ends and not waiting.poll(_RECEIPT_SECONDS * 1000):
                with contextlib.suppress(BlockingIOError):
                    self._supervisor.send(b"", socket.MSG_DONTWAIT)  # This fails if it has gone.
            if self._their_ends:
                self._lifeline.recv(1)
        self._let_go()

    def _let_go(self) -> None:
        while self._their_ends:
            os.close(self._their_ends.pop())

    def send(self, data: bytes) -> None:
        """Whatever does not go out at once goes out during `pump`."""
        self._outbox += wire.HEADER.pack(len(data)) + data
        self._flush()

    def take_message(self) -> bytes | None:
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

    def need_attention(self) -> bool:
        return bool(self._poll.poll(0))

    def pump(self, seconds: float, channel: bool = True) -> bool:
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
            self.ending = self.ending or data.decode() or "lost"

    def ask_for_dump(self) -> None:
        self._lifeline.send(b"?")

    def close(self) -> None:
        """Return once the supervisor has ended the worker and everything that it started."""
        if self._lifeline.fileno() < 0:
            return
        self.wait_for_receipt()
        if not self.ending:
            with contextlib.suppress(OSError):
                self._lifeline.shutdown(socket.SHUT_WR)
                self._lifeline.recv(100)
            self.ending = "stopped"
        self.pump(0, channel=False)
        for stream in (self._lifeline, self._channel):
            stream.close()
        for descriptor in (*self._outputs, self.meter):
            os.close(descriptor)
