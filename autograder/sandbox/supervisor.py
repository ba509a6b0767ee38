"""The warm parent: it loads the libraries once, then starts, watches and ends workers.

It is started by exec with a clean environment, and is told only folders and limits. For each
worker the grader sends four streams and a lifeline. A byte on the lifeline asks for a stack
dump, closing it ends the worker, and the parent's last word on it says how the worker ended.
"""

from __future__ import annotations

import contextlib
import gc
import os
import select
import signal
import socket
import sys
import time
from typing import Any, NoReturn

from autograder import wire
from autograder.sandbox import linux, preload, watchdog
from autograder.worker import serve


def main(role: str, descriptors: str, *libraries: str) -> NoReturn:
    """`role` is "fork" or "exec" for a parent, and "worker" for the child of an "exec" parent."""
    gc.disable()
    streams = [int(number) for number in descriptors.split(",")]
    if role != "worker":
        if 0 in select.select([0, *streams], [], [])[0]:
            os._exit(0)
        os.environ["HOME"], *names = os.fsdecode(os.read(streams[0], 1 << 16)).split("\0")
        libraries = tuple(names)
    if role != "exec":
        preload.load(libraries)
    gc.freeze()  # A collection in a fork would copy every page.
    if role == "worker":
        serve.main(streams)
    Parent(socket.socket(fileno=streams[0]), role, libraries).run()


class Parent:
    def __init__(self, control: socket.socket, role: str, libraries: tuple[str, ...]) -> None:
        self.control, self.role, self.libraries = control, role, libraries
        self.workers: dict[int, watchdog.Watched] = {}
        self.lifelines: dict[int, int] = {}
        self.woken, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        linux.adopt_orphans()

    def run(self) -> NoReturn:
        inspected = time.monotonic()
        while True:
            open_lines = [self.lifelines[pid] for pid, w in self.workers.items() if not w.ending]
            sources = [0, self.woken, self.control.fileno(), *open_lines]
            ready = select.select(sources, [], [], watchdog.PERIOD if self.workers else None)[0]
            if 0 in ready:  # The grader has gone.
                for worker in self.workers.values():
                    worker.kill("stopped")
                while self.workers:
                    self.reap(0)
                os._exit(0)
            for pid, lifeline in self.lifelines.items():
                if lifeline in ready:
                    self.listen(pid, lifeline)
            if self.control.fileno() in ready:
                message, streams, _, _ = socket.recv_fds(self.control, 1 << 16, 5)
                self.start(wire.loads(message), streams)
            if self.woken in ready:
                os.read(self.woken, 1 << 16)
                self.reap(os.WNOHANG)
            if time.monotonic() - inspected > watchdog.PERIOD:
                watchdog.inspect(self.workers)
                inspected = time.monotonic()

    def listen(self, pid: int, lifeline: int) -> None:
        with contextlib.suppress(OSError):
            if os.read(lifeline, 1):
                return os.kill(pid, serve.DUMP_SIGNAL)
        self.workers[pid].kill("stopped")

    def start(self, settings: dict[str, Any], streams: list[int]) -> None:
        lifeline = streams.pop()
        if self.role == "fork" and not settings["early"]:
            preload.finish()
        pid = os.fork()
        if pid == 0:
            try:
                self.become_worker(streams)
            finally:
                os._exit(1)
        with contextlib.suppress(OSError):  # The child does the same; either may come first.
            os.setpgid(pid, pid)
        for stream in streams:
            os.close(stream)
        self.workers[pid] = watchdog.Watched(pid, **settings)
        self.lifelines[pid] = lifeline

    def become_worker(self, streams: list[int]) -> NoReturn:
        os.setpgid(0, 0)
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        self.control.detach()
        for low, high in zip([2, *sorted(streams)], [*sorted(streams), 1 << 12], strict=True):
            os.closerange(low + 1, high)
        if self.role == "fork":
            serve.main(streams)
        for stream in streams:
            os.set_inheritable(stream, True)
        arguments = ["worker", ",".join(map(str, streams)), *self.libraries]
        os.execv(sys.executable, [*sys.orig_argv[:3], *arguments])

    def reap(self, flags: int) -> None:
        with contextlib.suppress(ChildProcessError):
            while (child := os.waitpid(-1, flags))[0]:
                if worker := self.workers.pop(child[0], None):
                    self.bury(worker, os.waitstatus_to_exitcode(child[1]))

    def bury(self, worker: watchdog.Watched, status: int) -> None:
        """End whatever the worker started, and only then tell the grader."""
        worker.kill(str(status))
        with contextlib.suppress(ChildProcessError):
            while True:
                os.waitpid(-worker.pid, 0)
        lifeline = self.lifelines.pop(worker.pid)
        with contextlib.suppress(OSError):
            os.write(lifeline, worker.ending.encode())
        os.close(lifeline)
