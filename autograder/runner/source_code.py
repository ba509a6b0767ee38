"""Keeping student code from choosing which source code the runner reads.

A warning, a traceback and a code object each name a file, and Python shows that file's lines. From
a worker, the name could be the solution's or a hidden test's.
"""

from __future__ import annotations

import inspect
import linecache
import os
import sys
import traceback
from types import ModuleType
from typing import Any

from autograder.proxy import exceptions
from autograder.proxy.context import Context
from autograder.proxy.handles import Handle, Module
from autograder.runner.file_rights import FileRights
from autograder.wire.messages import Request

_PASS_NAMES_ON = ("linecache", "traceback")
# inspect is trusted, since it is left with only the runner's own objects.
_TRUSTED = ("autograder", "inspect")


def guard(context: Context, rights: FileRights) -> None:
    getlines, findsource = linecache.getlines, inspect.findsource

    def lines_for_the_trusted(*args: Any, **kwargs: Any) -> list[str]:
        frames = traceback.walk_stack(sys._getframe(1))
        callers = (frame.f_globals.get("__name__", "").partition(".")[0] for frame, _ in frames)
        caller = next((each for each in callers if each not in _PASS_NAMES_ON), "")
        return getlines(*args, **kwargs) if caller in _TRUSTED else []

    def find_where_it_is(value: Any) -> Any:
        is_proxy = isinstance(value, Handle | Module)
        if is_proxy or exceptions.is_local_class(value):
            host = value._gradepack.host if is_proxy else context.workspace
            return host.request(Request.APPLY, "inspect.findsource", (value,), what="Its source")
        if type(value) is ModuleType and rights.is_for_a_test(sys._getframe(1)):
            # The test may have found it by a student's `__module__`.
            rights.require("open", (inspect.getfile(value), None, os.O_RDONLY))
        return findsource(value)

    linecache.getlines, inspect.findsource = lines_for_the_trusted, find_where_it_is  # type: ignore[assignment]
