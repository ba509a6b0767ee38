"""Running notebook cells in IPython's own shell, so that magics and `display` work."""

from __future__ import annotations

import json
import linecache
import re
import sys
from types import CodeType, ModuleType, SimpleNamespace
from typing import Any

from IPython.core.compilerop import CachingCompiler
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from autograder.worker import channel, figures, modules

_INSTALLER = re.compile(r"\b(pip3?|conda|mamba|apt|apt-get|uv)\b.*\b(install|update|add)\b")
# These set up a screen, an editor or the environment, none of which the grader has or allows.
_IGNORED_MAGICS = "pip conda mamba uv matplotlib autoreload aimport load_ext reload_ext"


class _Compiler(CachingCompiler):  # type: ignore[misc]
    label = ""

    def get_code_name(self, raw_code: str, transformed_code: str, number: int) -> str:
        return f"<{self.label}>"


class _Shell(InteractiveShell):  # type: ignore[misc]
    """Reports each statement as it starts, so that a fatal one can be left out of a rerun."""

    started = nesting = 0
    stop_at: int | None = None
    error: BaseException | None = None

    async def run_code(self, code_obj: CodeType, result: Any = None, **kwargs: Any) -> bool:
        if not self.nesting:
            if self.started == self.stop_at:
                return True
            channel.send("statement", self.started)
            self.started += 1
        self.nesting += 1
        try:
            return bool(await super().run_code(code_obj, result, **kwargs))
        finally:
            self.nesting -= 1

    def showtraceback(self, *_: Any, **__: Any) -> None:
        self.error = self.error or sys.exc_info()[1]

    showsyntaxerror = showindentationerror = show_usage_error = showtraceback

    def system(self, cmd: str) -> None:
        if not _INSTALLER.search(cmd):
            self.system_raw(cmd)

    def ask_exit(self) -> None:
        """A cell that calls `exit()` must not stop the cells after it."""

    def init_virtualenv(self) -> None:
        """IPython would add a virtual environment to the path, but the worker is in its own."""


def _make_shell() -> _Shell:
    config = Config({"HistoryManager": {"enabled": False}})
    module = sys.modules[modules.NOTEBOOK] = ModuleType("__main__")
    shell: _Shell = _Shell.instance(config=config, user_module=module, compiler_class=_Compiler)
    for name in _IGNORED_MAGICS.split():
        shell.register_magic_function(lambda _: None, "line", name)
    figures.inline = True
    return shell


def _pretend_to_be_colab() -> None:
    """Notebooks from Colab fetch the supplied files first. Here those are in place already."""
    colab = sys.modules["google.colab"] = ModuleType("google.colab")
    vars(colab).update(
        drive=SimpleNamespace(mount=lambda *_, **__: None),
        files=SimpleNamespace(upload=dict, download=lambda _: None),
    )


_shell = _make_shell()
_pretend_to_be_colab()


def read(path: str) -> tuple[tuple[str, str, str], ...]:
    """Each cell's kind, id and source. Saved outputs are never sent to the runner."""
    with open(path, "rb") as file:
        cells = json.loads(file.read())["cells"]
    return tuple((str(c["cell_type"]), str(c.get("id")), "".join(c["source"])) for c in cells)


def run_cell(label: str, source: str, stop_at: int | None) -> None:
    """Run a cell, or its statements before number `stop_at`, and raise what it raised."""
    _Compiler.label = label
    _shell.started, _shell.stop_at, _shell.error = 0, stop_at, None
    _shell.run_cell(source)
    linecache.cache[f"<{label}>"] = (len(source), None, source.splitlines(True), f"<{label}>")
    figures.flush()
    if _shell.error:
        raise _shell.error
