"""Otter's assignment config: its files, its packages, its seed and its scoring."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from autograder.builder.course import Files
from autograder.builder.starter import text_of
from autograder.importers import reading
from autograder.importers.masters import needs, sources
from autograder.importers.masters.otter import blocks
from autograder.importers.masters.parts import Cell, Master
from autograder.model.errors import UserError

# Otter's own environment always has these, so a submission may use them unasked.
_ALWAYS_INSTALLED = ("numpy", "pandas")
_NOT_CARRIED_OVER = {
    "plugins": "Otter's plugins are not run.",
    "score_threshold": "score_threshold is not carried over: the score is the sum of the points.",
    "grade_from_log": "grade_from_log is not carried over: each notebook is run from the top.",
}


class Settings:
    """The config cells of one notebook, with the file that they name."""

    def __init__(self, path: Path, cells: Sequence[Cell]) -> None:
        self._path = path
        self._values: dict[str, Any] = {}
        for cell in cells:
            if blocks.edge(cell) == blocks.CONFIG:
                own = sources.mapping(cell.text, cell.where)
                if own.get("config_file"):
                    file = path.parent / str(own["config_file"])
                    self._update(sources.mapping(text_of(file), file))
                self._update(own)

    def _update(self, values: dict[str, Any]) -> None:
        for key, value in values.items():
            earlier = self._values.get(key)
            both_tables = isinstance(earlier, dict) and isinstance(value, dict)
            self._values[key] = (earlier or {}) | value if both_tables else value

    def get(self, *keys: str) -> Any:
        """A setting, or None. A table of settings can also be written as `true` or `false`."""
        value: Any = self._values
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def apply(self, master: Master) -> None:
        master.title = master.title or str(self.get("name") or "")
        master.handed_out |= self._files("files")
        master.withheld |= self._files("autograder_files")
        master.submitted |= self._files("student_files")
        master.requirements += [*_ALWAYS_INSTALLED, *self._requirements()]
        master.python = needs.python(self.get("python_version")) or master.python
        # Older versions of otter called this setting show_hidden_tests_on_release.
        shown = any(
            self.get("generate", k) for k in ("show_hidden", "show_hidden_tests_on_release")
        )
        master.hidden_as = "after_published" if shown else "hidden"
        self._seed(master)
        for key, note in _NOT_CARRIED_OVER.items():
            if self.get(key) or self.get("generate", key):
                master.note(note)

    def _seed(self, master: Master) -> None:
        seed, variable = self.get("generate", "seed"), self.get("generate", "seed_variable")
        if self.get("seed", "variable"):
            seed, variable = self.get("seed", "autograder_value"), self.get("seed", "variable")
        if seed is None:
            return
        if type(seed) is not int or seed < 0:
            raise UserError(f"{self._path}: the seed must be a whole number, not {seed!r}")
        if master.seed is not None and (master.seed, master.seed_variable) != (seed, variable):
            raise UserError(
                f"{self._path} has another seed than the notebook before it. Import each "
                "notebook as an assignment of its own"
            )
        master.seed, master.seed_variable = seed, variable

    def _requirements(self) -> list[str]:
        folder, given = self._path.parent, self.get("requirements")
        if isinstance(given, list):
            lines = list(map(str, given))
        elif isinstance(given, str):
            lines = needs.in_file(folder / given)
        else:
            lines = needs.declared_in(folder)
        environment = self.get("environment")
        return (needs.in_file(folder / str(environment)) if environment else []) + lines

    def _files(self, key: str) -> Files:
        listed, folder = self.get(key) or [], self._path.parent
        files: Files = {}
        for item in map(str, listed if isinstance(listed, list) else [listed]):
            path, name = folder / item, Path(os.path.relpath(folder / item, folder))
            if not path.exists():
                raise UserError(f"{self._path}: {key} lists {item}, which does not exist")
            if ".." in name.parts:  # Otter copies a folder from elsewhere under its last name.
                name = Path(name.name)
            if path.is_dir():
                files |= {
                    (name / each).as_posix(): data for each, data in reading.read(path).items()
                }
            else:
                files[name.as_posix()] = path.read_bytes()
        return files
