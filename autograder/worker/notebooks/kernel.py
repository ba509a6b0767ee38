"""The notebook's process: it runs cells in IPython's own shell, and takes snapshots of itself.

A snapshot is a fork of the worker that does nothing but wait. For each check it forks again, and
that copy answers the runner while the worker waits for it to end.
This file is preloaded only where there is a notebook.
"""

from __future__ import annotations

import ast
import asyncio
import contextlib
import copy
import ctypes
import dis
import linecache
import os
import re
import sys
import threading
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, NoReturn

from IPython.core.async_helpers import get_asyncio_loop
from IPython.core.compilerop import CachingCompiler
from IPython.core.displayhook import DisplayHook
from IPython.core.displaypub import DisplayPublisher
from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from autograder.values import rules
from autograder.wire.messages import ANY_NAME, Note, Request
from autograder.worker import channel, figures, modules, server, tracebacks
from autograder.worker.adapters import chance
from autograder.worker.notebooks import cell_code, habits

# A statement that raises one of these needed a package, a file or a magic that only the student's
# machine has. It is left out, and its cell goes on.
_NOT_ON_THIS_MACHINE = (ImportError, OSError, UsageError)
_FRAMES_OF_A_SERVER = 8
_TIMED_CELL = re.compile(r"\A(\s*)%%time[ \t]*$", re.MULTILINE)  # It makes a cell one statement.
_FIGURE_TYPES = re.compile(r"image/|application/vnd\.(?!jupyter)")  # Jupyter's own are widgets.
# For each position: the snapshot's process, the pipe on which it takes an order, and the pipe on
# which it says how the copy ended.
_snapshots: dict[int, tuple[int, int, int]] = {}
_own_state: list[_ForkState] = []  # The worker's own, at its latest snapshot.
_OPENMP = re.compile(rb"/.*/libgomp[^/\n]*")
_PAUSE_SOFT = 1  # OpenMP's omp_pause_soft, which keeps the settings.


class _Compiler(CachingCompiler):  # type: ignore[misc]
    label = ""

    def get_code_name(self, raw_code: str, transformed_code: str, number: int) -> str:
        return f"<{self.label}>"


def _see_displayed(data: dict[str, Any]) -> None:
    """plotly, altair and their like leave the drawing to a browser, so staff get no picture."""
    for kind, body in data.items() if _shell.nesting else ():
        if _FIGURE_TYPES.match(kind) or (kind == "text/html" and "<script" in str(body)):
            return channel.send(Note.UNSHOWN, kind)


class _Publisher(DisplayPublisher):  # type: ignore[misc]
    def publish(self, data: dict[str, Any], *args: Any, **kwargs: Any) -> None:
        _see_displayed(data)
        super().publish(data, *args, **kwargs)


class _LastLine(DisplayHook):  # type: ignore[misc]
    def write_format_data(self, data: dict[str, Any], *args: Any) -> None:
        _see_displayed(data)
        super().write_format_data(data, *args)


class _SingleImports(ast.NodeTransformer):
    """Makes `import a, b` two statements, so that one package is not lost with the other."""

    def visit_Module(self, module: ast.Module) -> ast.Module:
        body: list[ast.stmt] = []
        for statement in module.body:
            if not isinstance(statement, ast.Import | ast.ImportFrom):
                body.append(statement)
                continue
            for alias in statement.names:
                body.append(single := copy.copy(statement))
                single.names = [alias]
        module.body = body
        return module


class _Shell(InteractiveShell):  # type: ignore[misc]
    """Reports each statement as it starts, so that a fatal one can be left out of a rerun."""

    started = nesting = 0
    stop_at: int | None = None
    error: BaseException | None = None
    source = ""
    unset: frozenset[str] = frozenset()  # What the statements that were left out would set.

    async def run_code(self, code_obj: CodeType, result: Any = None, **kwargs: Any) -> bool:
        """Run one statement, and say whether the cell stops there."""
        if not self.nesting:
            if self.started == self.stop_at:
                return True
            channel.send(Note.STATEMENT, self.started)
            self.started += 1
        self.nesting += 1
        try:
            failed = bool(await super().run_code(code_obj, result, **kwargs))
        finally:
            self.nesting -= 1
        return failed and not self._leave_out(code_obj)

    def _leave_out(self, statement: CodeType) -> bool:
        error = self.error
        lacks = isinstance(error, NameError) and self.unset & {error.name, ANY_NAME}
        if error is None or not (lacks or isinstance(error, _NOT_ON_THIS_MACHINE)):
            return False
        names = _names_set_by(statement)
        self.unset, self.error = self.unset | set(names), None
        self.remember_source()
        channel.send(Note.LEFT_OUT, tracebacks.describe(error), names)
        return True

    def remember_source(self) -> None:
        """Tracebacks then show the lines as the student wrote them, with their magics."""
        name = f"<{_Compiler.label}>"
        linecache.cache[name] = (len(self.source), None, self.source.splitlines(True), name)

    def showtraceback(self, *_: Any, **__: Any) -> None:
        self.error = self.error or sys.exc_info()[1]

    showsyntaxerror = showindentationerror = show_usage_error = showtraceback

    def system(self, cmd: str) -> None:
        if not rules.NEEDS_NETWORK.search(cmd):
            self.system_raw(cmd)

    def ask_exit(self) -> None:
        """A cell that calls `exit()` must not stop the cells after it."""

    def init_virtualenv(self) -> None:
        """IPython would add a virtual environment to the path, but the worker is in its own."""

    def enable_matplotlib(self, gui: str | None = None) -> tuple[str, str]:
        """`%pylab` asks for a screen."""
        return "inline", "agg"


def _names_set_by(statement: CodeType) -> tuple[str, ...]:
    steps = list(dis.get_instructions(statement))
    names = [step.argval for step in steps if step.opname in ("STORE_NAME", "STORE_GLOBAL")]
    is_star = any("IMPORT_STAR" in f"{step.opname} {step.argrepr[:30]}" for step in steps)
    return (ANY_NAME,) if is_star else tuple(names)


def _make_shell() -> _Shell:
    config = Config({"HistoryManager": {"enabled": False}})
    module = sys.modules[modules.NOTEBOOK] = ModuleType("__main__")
    hooks = {"display_pub_class": _Publisher, "displayhook_class": _LastLine}
    shell: _Shell = _Shell.instance(
        config=config, user_module=module, compiler_class=_Compiler, **hooks
    )
    shell.db = {}  # The usual one is in a profile's folder, which is closed to workers.
    shell.ast_transformers.append(_SingleImports())
    habits.install_magics(shell)
    figures.inline = True
    return shell


_shell = _make_shell()


def _reseed(value: int, variable: str | None) -> None:
    if variable:
        vars(sys.modules[modules.NOTEBOOK])[variable] = value
    else:
        chance.seed_common_generators(value)


def _run_cell(label: str, source: str, stop_at: int | None) -> None:
    """Run a cell, or its statements before number `stop_at`, and raise what it raised."""
    _Compiler.label, _shell.source = label, source
    _shell.started, _shell.stop_at, _shell.error = 0, stop_at, None
    _shell.run_cell(_TIMED_CELL.sub(r"\1# %%time", source))
    _shell.remember_source()
    figures.flush()
    if _shell.error:
        raise _shell.error


class _ForkState:
    """What forks share or lose: the places in open files, the working folder, and chance."""

    def __init__(self) -> None:
        self._chance, self._folder = chance.state(), ""
        self._offsets: dict[int, int] = {}
        with contextlib.suppress(OSError):
            self._folder = os.getcwd()
        for descriptor in channel.open_descriptors():
            if os.path.isfile(descriptor):
                with contextlib.suppress(OSError):
                    self._offsets[descriptor] = os.lseek(descriptor, 0, os.SEEK_CUR)

    def restore(self) -> None:
        chance.restore(self._chance)
        with contextlib.suppress(OSError):
            for descriptor, offset in self._offsets.items():
                os.lseek(descriptor, offset, os.SEEK_SET)
            os.chdir(self._folder)


def _take_snapshot(position: int) -> bool:
    """Says whether the worker has threads or children, which a copy will lack."""
    channel.flush()
    _end_idle_pools()
    _own_state[:] = [state := _ForkState()]
    (orders, to_order), (endings, to_report) = os.pipe(), os.pipe()
    if (pid := os.fork()) == 0:
        try:
            inherited = [end for _, *ends in _snapshots.values() for end in ends]
            for pipe in (to_order, endings, *inherited):
                os.close(pipe)
            _wait_for_orders(orders, to_report, state)
        finally:
            os._exit(0)
    os.close(orders)
    os.close(to_report)
    _snapshots[position] = pid, to_order, endings
    state.restore()
    processes = sys.modules.get("multiprocessing.process")
    return _has_threads() or bool(processes and processes.active_children())


def _drop_snapshots() -> None:
    """Let go of the memory of every snapshot."""
    while _snapshots:
        pid, *pipes = _snapshots.popitem()[1]
        for pipe in pipes:
            os.close(pipe)
        with contextlib.suppress(ChildProcessError):
            os.waitpid(pid, 0)


def _lend(position: int | None) -> None:
    """Have a copy of a snapshot answer the runner. With None, the worker does, afresh."""
    if position is None:
        # The new server runs on top of this one, whose frames must not count against a check.
        sys.setrecursionlimit(sys.getrecursionlimit() + _FRAMES_OF_A_SERVER)
        _serve_a_check()
    _, to_order, endings = _snapshots[position]
    os.write(to_order, b".")
    status = int(os.read(endings, 10))
    _own_state[0].restore()
    channel.send(Note.COPY_ENDED, status)


def _serve_a_check() -> NoReturn:
    """A check awaits in the loop that the cells did, which a fork does not find by itself."""
    asyncio.set_event_loop(get_asyncio_loop())
    server.answer_requests()


def _wait_for_orders(orders: int, to_report: int, state: _ForkState) -> None:
    while os.read(orders, 1):
        if (pid := os.fork()) == 0:
            state.restore()
            if pools := sys.modules.get("joblib.externals.loky.reusable_executor"):
                vars(pools)["_executor"] = None  # That pool's threads are gone, so make a new one.
            channel.take_over()
            _serve_a_check()
        os.write(to_report, b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))


def _end_idle_pools() -> None:
    """GNU OpenMP would wait for ever for its threads in a fork. It starts new ones as needed."""
    if not _has_threads():
        return
    with contextlib.suppress(OSError, AttributeError):
        for path in set(_OPENMP.findall(Path("/proc/self/maps").read_bytes())):
            ctypes.CDLL(os.fsdecode(path)).omp_pause_resource_all(_PAUSE_SOFT)


def _has_threads() -> bool:
    """Python knows only of its own threads, and Linux also of those that compiled code starts."""
    with contextlib.suppress(OSError):
        return len(os.listdir("/proc/self/task")) > 1
    return threading.active_count() > 1


server.OPERATIONS |= {
    Request.READ_NOTEBOOK: cell_code.read_notebook,
    Request.READ_PICTURE: cell_code.read_picture,
    Request.KNOW_DATA: habits.know,
    Request.RUN_CELL: _run_cell,
    Request.RESEED: _reseed,
    Request.RUN_CHECK: cell_code.run_check,
    Request.AWAIT: cell_code.finish,
    Request.TAKE_SNAPSHOT: _take_snapshot,
    Request.DROP_SNAPSHOTS: _drop_snapshots,
    Request.LEND: _lend,
}
