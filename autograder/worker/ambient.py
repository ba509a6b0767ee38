"""Putting the state that a test has set in force for one operation."""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
import sys
import warnings
from collections.abc import Iterator
from typing import Any

from autograder.wire.messages import Note
from autograder.worker import channel, meter, modules, tracebacks


@contextlib.contextmanager
def in_force(state: dict[str, Any]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for library, function, seed in state.get("seeds", ()):
            getattr(importlib.import_module(library), function)(seed)
        for name, value in state.get("environment", ()):
            stack.callback(_set_variable, name, os.environ.get(name))
            _set_variable(name, value)
        if "swaps" in state:
            stack.enter_context(modules.swapped(dict(state["swaps"])))
        if "folder" in state:
            stack.callback(os.chdir, os.getcwd())
            os.chdir(state["folder"])
        if "errstate" in state:
            stack.enter_context(
                importlib.import_module("numpy").errstate(**dict(state["errstate"]))
            )
        if "no_grad" in state:
            stack.enter_context(importlib.import_module("torch").no_grad())
        if "absorb_logs" in state:
            with meter.charged(to_student=False):
                import logging
            # As under pytest, `basicConfig` does nothing meanwhile, and nothing is printed.
            stack.callback(setattr, logging.root, "handlers", logging.root.handlers)
            logging.root.handlers = [logging.NullHandler()]
        if "filters" in state:
            stack.enter_context(warnings.catch_warnings())
            _filter_and_report(state["filters"])
        yield


def _set_variable(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value


def _filter_and_report(filters: tuple[Any, ...]) -> None:
    for action, text, (module, name), where, line in reversed(filters):
        # A class that this worker has not loaded cannot be the class of any warning here.
        with contextlib.suppress(KeyError, AttributeError):
            kind: Any = functools.reduce(getattr, name.split("."), sys.modules[module])
            warnings.filterwarnings(action, text, kind, where, line)

    def report(message: object, kind: type[Warning], file: str, line: int, *_: object) -> None:
        text = str(message)
        with meter.charged(to_student=False):
            channel.send(Note.WARNING, tracebacks.lineage(kind), text, os.path.basename(file), line)

    warnings.showwarning = report  # type: ignore[assignment]
