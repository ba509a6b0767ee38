"""Running notebook cells in IPython's own shell, so that magics and `display` work."""

from __future__ import annotations

import ast
import copy
import dis
import linecache
import sys
from types import CodeType, ModuleType
from typing import Any

from IPython.core.compilerop import CachingCompiler
from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from autograder.worker import channel, figures, modules, tracebacks
from autograder.worker.adapters import chance
from autograder.worker.notebooks import magics

# A statement that raises one of these needed a package, a file or a magic that only the student's
# machine has. It is left out, and its cell goes on.
_NOT_ON_THIS_MACHINE = (ImportError, OSError, UsageError)
ANY_NAME = "*"  # `from package import *` could have set any name.


class _Compiler(CachingCompiler):  # type: ignore[misc]
    label = ""

    def get_code_name(self, raw_code: str, transformed_code: str, number: int) -> str:
        return f"<{self.label}>"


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
    unset: frozenset[str] = frozenset()  # Statements that were left out would have set these.

    async def run_code(self, code_obj: CodeType, result: Any = None, **kwargs: Any) -> bool:
        """Run one statement, and say whether the cell stops there."""
        if not self.nesting:
            if self.started == self.stop_at:
                return True
            channel.send("statement", self.started)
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
        channel.send("left out", tracebacks.describe(error), names)
        return True

    def remember_source(self) -> None:
        """Tracebacks then show the lines as the student wrote them, with their magics."""
        name = f"<{_Compiler.label}>"
        linecache.cache[name] = (len(self.source), None, self.source.splitlines(True), name)

    def showtraceback(self, *_: Any, **__: Any) -> None:
        self.error = self.error or sys.exc_info()[1]

    showsyntaxerror = showindentationerror = show_usage_error = showtraceback

    def system(self, cmd: str) -> None:
        if not magics.needs_network(cmd):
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
    shell: _Shell = _Shell.instance(config=config, user_module=module, compiler_class=_Compiler)
    shell.db = {}  # The usual one is in a profile's folder, which is closed to workers.
    shell.ast_transformers.append(_SingleImports())
    magics.install(shell)
    figures.inline = True
    return shell


_shell = _make_shell()


def names() -> dict[str, Any]:
    return vars(sys.modules[modules.NOTEBOOK])


def reseed(value: int, variable: str | None) -> None:
    if variable:
        names()[variable] = value
    else:
        chance.seed_common_generators(value)


def run_cell(label: str, source: str, stop_at: int | None) -> None:
    """Run a cell, or its statements before number `stop_at`, and raise what it raised."""
    _Compiler.label, _shell.source = label, source
    _shell.started, _shell.stop_at, _shell.error = 0, stop_at, None
    _shell.run_cell(magics.without_timer(source))
    _shell.remember_source()
    figures.flush()
    if _shell.error:
        raise _shell.error
