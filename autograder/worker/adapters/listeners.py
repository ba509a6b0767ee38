"""multiprocessing's local listeners, as a `Manager` uses them, made from pairs of sockets.

A worker cannot bind or connect a socket. Instead a few lines are laid in advance, which every fork
inherits. A listener claims a line, and a client connects by sending it one end of a new pair.
"""

from __future__ import annotations

import errno
import os
from typing import Any

from . import state

_LINES = 8
_UNREACHABLE = (
    "In the grader, a multiprocessing Manager or Listener serves only processes that are forked "
    f"from the one that imported multiprocessing, and at most {_LINES} can be open"
)


def adapt(connection: Any) -> None:
    """Replace the two names in `multiprocessing.connection` that listen and connect."""
    import socket
    from multiprocessing import util

    lines: dict[str, tuple[socket.socket, socket.socket]] = {}

    def lay_lines() -> None:
        # A worker lays its own just before its first fork. It must not share the supervisor's.
        if state.home and not lines:
            for number in range(_LINES):
                lines[f"line{os.getpid()}-{number}"] = socket.socketpair()

    class SocketListener:
        _last_accepted = ""

        def __init__(self, address: object, family: str, backlog: int = 1) -> None:
            lay_lines()
            self._address = state.claim_name(min(lines).rpartition("-")[0])
            remove = (state.path(self._address),)
            self.close = util.Finalize(self, os.unlink, remove, exitpriority=0)
            if self._address not in lines:
                raise PermissionError(errno.EPERM, _UNREACHABLE)

        def accept(self) -> Any:
            return connection.Connection(socket.recv_fds(lines[self._address][0], 1, 1)[1][0])

    def connect(address: str) -> Any:
        if address not in lines:
            raise PermissionError(errno.EPERM, _UNREACHABLE)
        os.stat(state.path(address))  # This fails once the listener has closed.
        ours, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(lines[address][1], [b"."], [theirs.fileno()])
        return connection.Connection(ours.detach())

    os.register_at_fork(before=lay_lines)
    connection.SocketListener, connection.SocketClient = SocketListener, connect
