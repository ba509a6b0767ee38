"""The supervisor: a trusted process that loads the libraries, then starts and ends workers.

It has a clean environment, and is told only folders and limits, so a fork of it holds no secret.
For each worker the runner sends it some streams and a lifeline. A process id on the lifeline
asks for that process's stack, and closing it ends the worker. The supervisor answers with one byte
when it has the streams, and later with how the worker ended.
"""

from __future__ import annotations

import contextlib
import faulthandler
import gc
import os
import select
import signal
import socket
import sys
import time
from pathlib import Path
from typing import Any, NoReturn

from autograder import wire
from autograder.sandbox import linux, preload, processes, watchdog
from autograder.sandbox.interpreter import FOR_TESTS
from autograder.sandbox.layers import Layers
from autograder.sandbox.watchdog import Watched
from autograder.wire.messages import Note
from autograder.worker import channel, meter, server
from autograder.worker.adapters import signals, use_small_pages

_DUMP_SIGNAL = signal.SIGUSR2  # A worker answers it with its stack.


def main(role: str, descriptor: str, scratch: str, *libraries: str) -> NoReturn:
    """`role` is "preload", or "bare" where it is not safe to fork once a library has loaded."""
    gc.disable()
    sys.path[:] = [path for path in sys.path if path != os.path.join(sys.prefix, FOR_TESTS)]
    (preload.load if role == "preload" else preload.prepare)(libraries)
    gc.freeze()  # A collection in a fork would copy every page.
    Supervisor(socket.socket(fileno=int(descriptor))).run()
    if os.read(0, 1) == b"":  # The grader was killed, since it would have said goodbye.
        from autograder.sandbox.scratch import remove  # Workers are not to inherit its imports.

        remove(Path(scratch))
    os._exit(0)


class Supervisor:
    def __init__(self, control: socket.socket) -> None:
        self.control = control
        self.workers: dict[int, Watched] = {}
        self.child_ended, wake = os.pipe()
        os.set_blocking(self.child_ended, False)
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        linux.adopt_orphans()

    def run(self) -> None:
        """Serve until the grader speaks on standard input or closes it, then end every worker."""
        due = time.monotonic()
        while True:
            lifelines = {worker.lifeline: worker for worker in self.live_workers()}
            sources = [0, self.child_ended, self.control.fileno(), *lifelines]
            wait = max(due - time.monotonic(), 0) if self.workers else None
            ready = select.select(sources, [], [], wait)[0]
            if 0 in ready:
                break
            for lifeline in lifelines.keys() & ready:
                self.listen(lifelines[lifeline])
            if self.control.fileno() in ready:
                message, streams, _, _ = socket.recv_fds(self.control, 1 << 16, 6)
                if streams:  # A runner sends an empty message to find out whether we are alive.
                    self.start(wire.loads(message), streams)
            if self.child_ended in ready:
                self.reap()
            if time.monotonic() >= due:
                due = time.monotonic() + self.inspect()
        for worker in self.workers.values():
            worker.kill("stopped")
        while self.workers:
            select.select([self.child_ended], [], [], watchdog.PERIOD)
            self.reap()

    def live_workers(self) -> list[Watched]:
        return [worker for worker in self.workers.values() if not worker.ending]

    def listen(self, worker: Watched) -> None:
        with contextlib.suppress(OSError):
            if pid := os.read(worker.lifeline, wire.HEADER.size):
                return worker.signal_member(wire.HEADER.unpack(pid)[0], _DUMP_SIGNAL)
        worker.kill("stopped")

    def inspect(self) -> float:
        """Keep the workers within their limits, and return the seconds until the next look."""
        wait = watchdog.inspect(self.live_workers(), processes.by_leader(os.getpgid))
        for worker in self.live_workers():
            for target, number in signals.take_requests(worker.home):
                if number == signal.SIGKILL and target in (worker.pid, signals.WHOLE_GROUP):
                    worker.kill(str(-number))
                elif target == signals.WHOLE_GROUP:
                    worker.send(number)
                else:
                    worker.signal_member(target, number)
        return wait

    def start(self, limits: dict[str, Any], streams: list[int]) -> None:
        lifeline = streams.pop()
        with contextlib.suppress(OSError):
            os.write(lifeline, b"+")
        if (pid := os.fork()) == 0:
            try:
                self.control.detach()
                _become_worker(streams)
            finally:
                os._exit(1)
        with contextlib.suppress(OSError):  # The child does the same; either may come first.
            os.setpgid(pid, pid)
        for stream in streams:
            os.close(stream)
        self.workers[pid] = Watched(pid, lifeline, **limits)

    def reap(self) -> None:
        """Collect the processes that have ended, and never wait for one that is still ending.

        A large process takes a while to end, and the other workers must be watched meanwhile.
        """
        with contextlib.suppress(BlockingIOError):
            os.read(self.child_ended, 1 << 16)
        with contextlib.suppress(ChildProcessError):
            while (child := os.waitpid(-1, os.WNOHANG))[0]:
                if worker := self.workers.get(child[0]):
                    status = os.waitstatus_to_exitcode(child[1])
                    # Every SIGKILL that we send has set the worker's ending already.
                    worker.kill("killed" if status == -signal.SIGKILL else str(status))
        for worker in list(self.workers.values()):
            if worker.ending and not _has_children_in(worker.pid):
                del self.workers[worker.pid]
                with contextlib.suppress(OSError):
                    os.write(worker.lifeline, worker.ending.encode())
                os.close(worker.lifeline)


def _has_children_in(group: int) -> bool:
    """Whether a process of this group is still our child. Whatever a worker started becomes one."""
    try:
        while os.waitpid(-group, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def _become_worker(streams: list[int]) -> NoReturn:
    """In a fork: drop everything of the supervisor's but the streams, and confine the process."""
    os.setpgid(0, 0)
    os.nice(watchdog.WORKER_NICENESS)
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for descriptor in channel.open_descriptors() - {0, 1, 2, *streams}:
        with contextlib.suppress(OSError):
            os.close(descriptor)
    connection, out, err, dumps, claims = streams
    for source, target in ((os.open(os.devnull, os.O_RDONLY), 0), (out, 1), (err, 2)):
        os.dup2(source, target)
        os.close(source)
    faulthandler.enable(dumps)
    faulthandler.register(_DUMP_SIGNAL, dumps)
    channel.connect(connection)
    meter.connect(claims)
    settings = channel.receive()
    uid = settings["uid"]
    if settings["early"]:
        use_small_pages()
    try:
        linux.limit_resources(settings["max_memory"], settings["max_file_size"])
        if uid:
            # A flood is held back until the watchdog comes, whose limits hold in every mode.
            linux.limit_tasks_of_uid(settings["max_processes"] + 2 * watchdog.MAX_THREADS)
            for stream in (1, 2):  # Only a pipe's owner can open it again, as /dev/stdout does.
                os.fchown(stream, uid, uid)
        Layers(**settings["layers"]).apply(settings["home"], uid)
    except OSError as error:
        channel.send(Note.UNCONFINED, str(error))
        os._exit(1)
    sys.modules["autograder"].__path__ = []  # On no machine can student code import more of us.
    server.main(*(settings[name] for name in ("home", "folder", "temp", "site", "roots")))
