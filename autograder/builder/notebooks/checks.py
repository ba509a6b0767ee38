"""An assignment's check cells, from their masters to what the zip and the starter hold."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from autograder.builder import in_worker, remote
from autograder.builder.course import Files, Source
from autograder.builder.notebooks import names, shown
from autograder.builder.notebooks.master import Master
from autograder.builder.starter import text_of
from autograder.model.bundle import NOTEBOOKS
from autograder.model.cell_checks import CellCheck
from autograder.model.config import Config
from autograder.model.markers import Split
from autograder.model.results import GradedTest
from autograder.proxy.notebooks.recorded import LAST_VALUE

Recorded = Mapping[str, Mapping[str, str]]


class Checks:
    def __init__(self, source: Source, config: Config, python: Path) -> None:
        paths = {name: source.solution / name for name in config.notebooks}
        self._masters = [Master(name, path, text_of(path)) for name, path in paths.items()]
        self._cells: dict[str, CellCheck] = {}
        modules = [Path(name).parts[0].removesuffix(".py") for name in config.submit]
        for master in (master for master in self._masters if master.checks):
            self._describe(master, modules, python)
        self.tests = in_worker.choose(config, [c.test for m in self._masters for c in m.checks])

    def _describe(self, master: Master, modules: Sequence[str], python: Path) -> None:
        own = [(c.position, c.source, f"{master.path}, cell {c.number}") for c in master.checks]
        found = remote.call(python, names.of_checks, master.code, own, modules)
        for check, uses in zip(master.checks, found, strict=True):
            header = check.header
            self._cells[check.test.id] = CellCheck(
                master.name,
                check.number,
                check.source,
                check.position,
                header.hint,
                header.as_text,
                header.tolerance,
                as_score=header.as_score,
                praise=header.praise,
                **uses,
            )

    @property
    def code(self) -> Files:
        """The checks as the cells of a notebook, whose imports the environment has to satisfy."""
        files = {}
        for master in self._masters:
            cells = [{"cell_type": "code", "source": check.source} for check in master.checks]
            files[master.name] = json.dumps({"cells": cells}).encode()
        return files

    def stored(self, recorded: Recorded) -> Files:
        """The zip's file about them."""
        checks = {id: dataclasses.asdict(cell) for id, cell in self._cells.items()}
        text = json.dumps({"checks": checks, "recorded": recorded}, indent=1)
        return {NOTEBOOKS: text.encode()} if self._masters else {}

    def finish(
        self, tests: Sequence[GradedTest], recorded: Recorded, python: Path
    ) -> dict[str, Split]:
        """Each master's starter and solution, with the checks as students get them."""
        weights = {test.id: test.weight for test in tests}
        finished = {}
        for master in self._masters:
            checks = {
                check.test.id: {
                    "where": f"{master.path}, cell {check.number}",
                    "header": dataclasses.asdict(check.header),
                    "weight": weights.get(check.test.id),
                    "source": check.source,
                    "recorded": recorded.get(check.test.id, {}).get(LAST_VALUE),
                }
                for check in master.checks
                if check.header.is_shown
            }
            texts = remote.call(python, shown.write_all, list(checks.values())) if checks else []
            finished[master.name] = master.split(dict(zip(checks, texts, strict=True)))
        return finished
