"""Fixing chance, so that unseeded generators give the same values on every run.

Whatever would ask the system for random bytes gets them from one seeded stream instead. Each
generator takes the next bytes, so two in one run still differ, and so do two processes.
"""

from __future__ import annotations

import contextlib
import functools
import os
import random
import sys
from collections.abc import Iterator
from typing import Any

from . import imports

_stream = random.Random(0)
_global_seed = 0
_child_seed = b""


def install(global_seed: int) -> None:
    """`global_seed` is for the generators that `random`, numpy and torch each keep for everyone."""
    global _global_seed
    _global_seed, seed = global_seed, random.Random.seed

    @functools.wraps(seed)
    def seed_from_stream(self: random.Random, a: Any = None, version: int = 2) -> None:
        seed(self, urandom(32) if a is None else a, version)

    random.Random.seed = seed_from_stream  # type: ignore[method-assign]
    # The module's own `seed` is bound to the old method. SystemRandom reads `_urandom`, and
    # `secrets` and numpy's seeds come from there; `uuid4` reads `os.urandom`.
    vars(random).update(seed=vars(random)["_inst"].seed, _urandom=urandom)
    os.urandom = urandom
    imports.after_import("numpy.random", lambda module: module.seed(global_seed))
    imports.after_import("torch", lambda torch: torch.default_generator.manual_seed(global_seed))


def start(name: str) -> None:
    """Begin this process's stream, whatever was drawn before. Its forks will branch off from it."""
    _stream.seed(int.from_bytes(name.encode(), "big"))
    random.seed(_global_seed)
    os.register_at_fork(before=_choose_child_seed, after_in_child=_enter_child)


def state() -> tuple[Any, Any]:
    """What a fork changes, for a copy that has to go on just as the original would."""
    return _stream.getstate(), random.getstate()


def restore(saved: tuple[Any, Any]) -> None:
    _stream.setstate(saved[0])
    random.setstate(saved[1])


@contextlib.contextmanager
def undisturbed() -> Iterator[None]:
    """A library that loads in this block draws nothing, just as if it had been preloaded."""
    before = state()
    yield
    restore(before)


def seed_common_generators(value: int) -> None:
    random.seed(value)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(value)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(value)


def urandom(size: int, /) -> bytes:
    return _stream.randbytes(size)


def _choose_child_seed() -> None:
    global _child_seed
    _child_seed = urandom(32)


def _enter_child() -> None:
    _stream.seed(_child_seed)
    random.seed()  # Python has just seeded this from the system, as it does after every fork.
