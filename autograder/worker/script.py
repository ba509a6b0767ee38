"""Running a program in a worker, as `python3 script.py` would."""

from __future__ import annotations

import atexit
import builtins
import contextlib
import gc
import io
import os
import sys
import threading
import traceback
from types import ModuleType
from typing import NoReturn

from autograder.wire.messages import Note
from autograder.worker import called, channel, modules, tracebacks

_INPUT = builtins.input


def run(command: list[str], stdin: str) -> NoReturn:
    """Become the program. Its exit status is the worker's."""
    path = os.path.join(os.environ["TMPDIR"], f".stdin{os.getpid()}")
    with open(path, "w+", encoding="utf-8") as source:
        os.unlink(path)
        source.write(stdin)
        source.seek(0)
        os.dup2(source.fileno(), 0)
    if not command[0].endswith(".py"):
        os.execvp(command[0], command)
    # Without the second name, wrapping `sys.stdin.buffer` anew would close that buffer.
    sys.stdin = vars(sys)["__stdin__"] = open(0, encoding="utf-8", closefd=False)  # noqa: SIM115
    builtins.input = _INPUT
    atexit._clear()
    called.start()
    status = _main(command)
    channel.send(Note.CALLED, [(modules.own(path), line) for path, line in called.so_far()])
    _shut_down()
    os._exit(status)


def _main(command: list[str]) -> int:
    main = sys.modules["__main__"] = ModuleType("__main__")
    main.__file__ = path = os.path.abspath(command[0])
    sys.argv, sys.path[0] = command, os.path.dirname(path)
    try:
        with open(path, "rb") as file:
            code = compile(source := file.read(), path, "exec", dont_inherit=True)
        exec(modules.prepare(code, source), vars(main))
    except SystemExit as stop:
        if stop.code is None or isinstance(stop.code, int):
            return (stop.code or 0) & 0xFF
        print(stop.code, file=sys.stderr)
        return 1
    except BaseException as error:
        channel.send(Note.CRASHED, tracebacks.describe(error))
        with contextlib.suppress(Exception):
            traceback.print_exception(type(error), error, error.__traceback__.tb_next)  # type: ignore[union-attr]
        return 1
    return 0


def _shut_down() -> None:
    """Do what the interpreter does at exit, less the slow unloading of the libraries."""
    with contextlib.suppress(BaseException):
        threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
    streams = [each for each in gc.get_objects() if issubclass(type(each), io.IOBase)]
    for stream in (*streams, sys.__stdout__, sys.__stderr__):
        with contextlib.suppress(BaseException):
            stream.flush()  # type: ignore[union-attr]
    del streams, stream
    for names in modules.namespaces():
        for name in reversed(list(names)):  # Finalizers run, and open archives close.
            names.pop(name, None)
    channel.flush()
