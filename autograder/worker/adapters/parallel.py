"""Letting multiprocessing, joblib and torch work without /dev/shm or named sockets.

A worker cannot be given those: other workers, and the user's own programs, use them too.
"""

from __future__ import annotations

import _thread
import ctypes
import errno
import functools
import importlib
import mmap
import operator
import os
import sys
from typing import Any, NoReturn

from . import imports, state

CORES = 2  # A pool's default size must not depend on the machine.
THREAD_STACK_MB = 8  # Otherwise the size would follow the shell's `ulimit -s`.
_SEMAPHORE_BYTES = 64  # Room enough for a sem_t.
_LINES = 8
_UNREACHABLE = (
    "In the grader, a multiprocessing Manager or Listener serves only processes that are forked "
    f"from the one that imported multiprocessing, and at most {_LINES} can be open"
)


def install() -> None:
    os.cpu_count = lambda: CORES
    vars(os).update(sched_getaffinity=lambda pid, /: set(range(CORES)))
    _thread.stack_size(THREAD_STACK_MB << 20)
    imports.after_import("multiprocessing", _adapt_multiprocessing)
    imports.after_import("multiprocessing.connection", _adapt_listeners)
    imports.after_import("multiprocessing.heap", lambda heap: heap.Arena._dir_candidates.clear())
    imports.after_import("multiprocessing.synchronize", _name_semaphores_by_process)
    imports.after_import("joblib", _keep_joblib_from_measuring_the_machine)
    # scikit-learn uses it. Landlock opens /proc/self only to a worker's first process.
    imports.after_import("threadpoolctl", lambda module: setattr(module, "_HAS_PROCFS", False))
    imports.after_import("torch.multiprocessing", _send_tensors_as_copies)


def _adapt_multiprocessing(multiprocessing: Any) -> None:
    if sys.platform != "darwin":  # There a semaphore is a descriptor, and Seatbelt allows it.
        _adapt_semaphores(importlib.import_module("_multiprocessing"))
    vars(importlib.import_module("_posixshmem")).update(
        shm_open=lambda name, flags, mode=0o600: os.open(state.path(name), flags, mode),
        shm_unlink=lambda name: os.unlink(state.path(name)),
    )
    # A fork server listens on a named socket. Python 3.14 makes it the default.
    contexts = multiprocessing.context._concrete_contexts
    contexts["forkserver"] = contexts["spawn"]
    if sys.platform != "darwin":  # There the default is to spawn, since a fork can crash BLAS.
        multiprocessing.context._default_context._default_context = contexts["fork"]


def _name_semaphores_by_process(synchronize: Any) -> None:
    """Chance is fixed, so every worker would draw the same names, and macOS has one set of them."""
    lock = synchronize.SemLock
    lock._make_name = staticmethod(lambda: f"/mp-{os.getpid()}-{next(lock._rand)}")


def _keep_joblib_from_measuring_the_machine(joblib: Any) -> None:
    """joblib would read the container's share of the cores, and /proc, which Landlock closes."""
    if context := sys.modules.get("joblib.externals.loky.backend.context"):
        vars(context)["_cpu_count_cgroup"] = lambda *_: CORES
    if executor := sys.modules.get("joblib.externals.loky.process_executor"):
        vars(executor)["_USE_PSUTIL"] = False


def _send_tensors_as_copies(torch_multiprocessing: Any) -> None:
    from multiprocessing.reduction import ForkingPickler

    storage = sys.modules["torch"].UntypedStorage
    storage._new_shared = classmethod(lambda kind, size, device="cpu": kind(size, device=device))
    storage._share_fd_cpu_ = storage._share_filename_cpu_ = _refuse_to_share
    ForkingPickler.register(storage, _take_storage_apart)


def _take_storage_apart(storage: Any) -> tuple[Any, ...]:
    torch = sys.modules["torch"]
    if not storage.nbytes():
        return torch.UntypedStorage, ()
    data = bytearray(ctypes.string_at(storage.data_ptr(), storage.nbytes()))
    # The receiver may know this package by another name, so the recipe names only torch's own.
    return operator.methodcaller("untyped_storage"), (_Bytes(data),)


class _Bytes:
    """Bytes that are unpickled as a tensor."""

    def __init__(self, data: bytearray) -> None:
        self.data = data

    def __reduce__(self) -> tuple[Any, ...]:
        torch = sys.modules["torch"]
        return functools.partial(torch.asarray, dtype=torch.uint8, copy=True), (self.data,)


def _refuse_to_share(*_: object) -> NoReturn:
    raise RuntimeError("The grader sends tensors between processes as copies; none can be shared")


def _adapt_semaphores(module: Any) -> None:
    """Keep the semaphores of `_multiprocessing` in the worker's own memory or folder."""
    original = module.SemLock

    class SemLock(original):  # type: ignore[misc,valid-type]
        name: str | None = None

        def __new__(cls, kind: int, value: int, maxvalue: int, name: str, unlink: bool) -> Any:
            if not 0 <= value <= original.SEM_VALUE_MAX:
                raise ValueError("a semaphore's value cannot be negative")
            if not unlink:  # Otherwise only forks will use it, and they inherit the memory.
                state.create(name)
            lock = cls._rebuild(0, kind, maxvalue, None if unlink else name)
            ctypes.CDLL(None).sem_init(ctypes.c_void_p(lock.handle), 1, value)
            return lock

        @classmethod
        def _rebuild(cls, handle: int, kind: int, maxvalue: int, name: str | None) -> Any:
            memory = _map_semaphore(name)
            address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
            lock = super()._rebuild(address, kind, maxvalue, None)  # With no name it opens nothing.
            lock.name, lock.memory = name, memory
            return lock

    module.SemLock = SemLock
    module.sem_unlink = lambda name: os.unlink(state.path(name))


def _map_semaphore(name: str | None) -> mmap.mmap:
    if name is None:
        return mmap.mmap(-1, _SEMAPHORE_BYTES)
    with open(state.path(name), "r+b") as file:
        file.truncate(_SEMAPHORE_BYTES)
        return mmap.mmap(file.fileno(), _SEMAPHORE_BYTES)


def _adapt_listeners(connection: Any) -> None:
    """Make multiprocessing's local listeners, as a `Manager` uses them, from pairs of sockets.

    A worker cannot bind or connect a socket. Instead a few lines are laid in advance, which every
    fork inherits. A listener claims a line, and a client sends it one end of a new pair.
    """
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
        os.stat(state.path(address))  # Fails once the listener has closed.
        ours, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(lines[address][1], [b"."], [theirs.fileno()])
        return connection.Connection(ours.detach())

    os.register_at_fork(before=lay_lines)
    connection.SocketListener, connection.SocketClient = SocketListener, connect
