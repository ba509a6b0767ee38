"""Grading many submissions at once, with one warm grader for each core."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, TypeVar

from autograder.grading.grader import Grader
from autograder.grading.parents import Parents
from autograder.model.bundle import Bundle
from autograder.model.errors import UserError

Item = TypeVar("Item")
Result = TypeVar("Result")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def each(
    work: Callable[[Callable[[], Grader], Item], Result],
    items: Iterable[Item],
    bundle: Bundle,
    python: Path,
    jobs: int,
    secrets: Sequence[Path] = (),
    trusted: bool = False,
) -> Iterator[tuple[Item, Result | Exception]]:
    """Yield each item with what `work` made of it, or with the error that stopped it.

    An item that fails is tried once more, in a new process.
    `work` gets a function that gives its process's grader, which starts only if it is wanted.
    """
    context, waiting = multiprocessing.get_context("spawn"), iter(items)
    busy: dict[Connection, Item] = {}
    processes: dict[Connection, Any] = {}

    tried_again: set[Connection] = set()

    def feed(connection: Connection | None, source: Iterator[Item] = waiting) -> None:
        for item in source:
            if connection is None:
                connection, theirs = context.Pipe()
                arguments = (theirs, work, bundle.root, python, secrets, trusted)
                processes[connection] = context.Process(target=_serve, args=arguments)
                processes[connection].start()
                theirs.close()
            with contextlib.suppress(OSError):  # Its death shows when its answer is read.
                connection.send(item)
            busy[connection] = item
            (tried_again.discard if source is waiting else tried_again.add)(connection)
            return

    try:
        for _ in range(jobs):
            feed(None)
        while busy:
            ready: Any = wait(list(busy))[0]
            item = busy.pop(ready)
            try:
                result = ready.recv()
            except (EOFError, OSError):
                result = ChildProcessError("the process that was grading it stopped")
            if isinstance(result, UserError):
                raise result
            if isinstance(result, Exception):
                ready.close()
                if ready not in tried_again:
                    feed(None, iter([item]))
                    continue
            feed(None if ready.closed else ready)
            yield item, result
    finally:
        for connection, process in processes.items():
            connection.close()
            if connection in busy:
                process.terminate()
        for process in processes.values():
            process.join()


def _serve(
    connection: Connection,
    work: Any,
    root: Path,
    python: Path,
    secrets: Sequence[Path],
    trusted: bool,
) -> None:
    import signal

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(EOFError, OSError, KeyboardInterrupt), contextlib.ExitStack() as stack:

        @cache
        def grader() -> Grader:
            return Grader(stack.enter_context(Parents(Bundle(root), python)), secrets, trusted)

        while True:
            item = connection.recv()
            try:
                result = work(grader, item)
            except Exception as error:
                result = error if isinstance(error, UserError) else RuntimeError(repr(error))
            connection.send(result)
