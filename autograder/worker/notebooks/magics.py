"""Magics, shell commands and Colab's module, in a grader that has no screen and no network."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

from autograder.worker.notebooks import paths

# These set up a screen, an editor, a debugger or the environment, none of which the grader has.
_IGNORED = (
    "pip conda mamba micromamba uv matplotlib gui autoreload aimport load_ext reload_ext store "
    "debug pdb edit autosave clear qtconsole connect_info less more man"
)
# A download that fails can leave an empty file in place of one of the assignment's.
_NEEDS_NETWORK = re.compile(
    r"\b(pip3?|conda|mamba|apt|apt-get|uv)\b.*\b(install|update|add)\b"
    r"|\b(wget|curl|gdown|kaggle|git +(clone|pull))\b"
)
_TIMED_CELL = re.compile(r"\A(\s*)%%time[ \t]*$", re.MULTILINE)


def install(shell: Any) -> None:
    for name in _IGNORED.split():
        shell.register_magic_function(lambda _: None, "line", name)
    timeit = shell.find_line_magic("timeit")

    def time_once(line: str, cell: str | None = None) -> Any:
        """Its usual repeats would use up the time of a cell that is quick."""
        line = re.sub(r"^\s*((?:-[oqtc]\s+)*)(?:-[nr]\s*\d+\s*)*", r"-n1 -r1 \1", line)
        return timeit(line, cell)

    shell.register_magic_function(time_once, "line_cell", "timeit")
    _pretend_to_be_colab()


def needs_network(command: str) -> bool:
    return bool(_NEEDS_NETWORK.search(command))


def without_timer(source: str) -> str:
    """`%%time` would run a whole cell as one statement."""
    return _TIMED_CELL.sub(r"\1# %%time", source)


class _Uploaded(Mapping[str, bytes]):
    """What `files.upload()` gives: the assignment's data, which is in place already."""

    def __getitem__(self, name: str) -> bytes:
        return Path(name).read_bytes()

    def __iter__(self) -> Iterator[str]:
        return iter(paths.data_files())

    def __len__(self) -> int:
        return len(paths.data_files())


def _pretend_to_be_colab() -> None:
    def nothing(*_: object, **__: object) -> None:
        pass

    parts = {
        "drive": SimpleNamespace(mount=nothing, flush_and_unmount=nothing),
        "files": SimpleNamespace(upload=lambda *_, **__: _Uploaded(), download=nothing),
    }
    colab = sys.modules["google.colab"] = ModuleType("google.colab")
    vars(colab).update(parts)
