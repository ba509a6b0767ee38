"""Letting multiprocessing, joblib and torch work without /dev/shm or named sockets.

A worker cannot be given those: other workers, and the user's own programs, use them too.
"""

from __future__ import annotations

import _thread
import functools
import importlib
import operator
import os
import sys
from typing import Any, NoReturn

from . import imports, listeners, semaphores, state

CORES = 2  # A pool's default size must not depend on the machine.
THREAD_STACK_MB = 8  # Without this, the size would follow the shell's `ulimit -s`.


def install() -> None:
    os.cpu_count = lambda: CORES
    vars(os).update(sched_getaffinity=lambda pid, /: set(range(CORES)))
    _thread.stack_size(THREAD_STACK_MB << 20)
    imports.after_import("multiprocessing", _adapt_multiprocessing)
    imports.after_import("multiprocessing.connection", listeners.adapt)
    imports.after_import("multiprocessing.heap", _keep_shared_arrays_in_temp)
    imports.after_import("joblib", _keep_joblib_from_measuring_the_machine)
    imports.after_import("torch.multiprocessing", _send_tensors_as_copies)


def _adapt_multiprocessing(multiprocessing: Any) -> None:
    semaphores.adapt(importlib.import_module("_multiprocessing"))
    vars(importlib.import_module("_posixshmem")).update(
        shm_open=lambda name, flags, mode=0o600: os.open(state.path(name), flags, mode),
        shm_unlink=lambda name: os.unlink(state.path(name)),
    )
    # A fork server listens on a named socket. Python 3.14 makes it the default.
    contexts = multiprocessing.context._concrete_contexts
    contexts["forkserver"] = contexts["spawn"]
    default = multiprocessing.context._default_context
    if default._default_context.get_start_method() == "forkserver":
        default._default_context = contexts["fork"]


def _keep_shared_arrays_in_temp(heap: Any) -> None:
    heap.Arena._dir_candidates = []


def _keep_joblib_from_measuring_the_machine(joblib: Any) -> None:
    """It would read the container's share of the cores, and /proc, which Landlock closes."""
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
    import ctypes

    torch = sys.modules["torch"]
    if not storage.nbytes():
        return torch.UntypedStorage, ()
    data = bytearray(ctypes.string_at(storage.data_ptr(), storage.nbytes()))
    # The receiver may know this package by another name, so the recipe names only torch's own.
    return operator.methodcaller("untyped_storage"), (_Bytes(data),)


class _Bytes:
    """This arrives as a tensor of bytes."""

    def __init__(self, data: bytearray) -> None:
        self.data = data

    def __reduce__(self) -> tuple[Any, ...]:
        torch = sys.modules["torch"]
        return functools.partial(torch.asarray, dtype=torch.uint8, copy=True), (self.data,)


def _refuse_to_share(*_: object) -> NoReturn:
    raise RuntimeError("The grader sends tensors between processes as copies; none can be shared")
