"""Settling what only running a master can show: who needs a worker or an earlier test, and time."""

from __future__ import annotations

import json
import re
import tempfile
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from autograder.builder import contents, in_worker, staging, zips
from autograder.builder.course import Source
from autograder.builder.examples import Submission
from autograder.builder.notebooks import both_ways
from autograder.builder.notebooks.recording import FailedChecks
from autograder.builder.proof import TooSlow
from autograder.grading import environment
from autograder.importers import drafts
from autograder.importers.masters import carrying, needs, outputs, writing
from autograder.importers.masters.nbgrader import autotests
from autograder.importers.masters.parts import Cell, Master, Notebook, SolutionFails
from autograder.importers.masters.writing import Check, Writer
from autograder.model.bundle import Bundle
from autograder.model.config import Config
from autograder.model.errors import UserError
from autograder.model.progress import Say
from autograder.model.results import Row

# A solution that still needs more after this many higher limits is taken to hang.
_RAISES = 2
_MEMORY_FACTOR = 3


class Trial(drafts.Settling):
    def __init__(self, source: Source, config: Config, master: Master, say: Say) -> None:
        super().__init__(source, config, say)
        self._master = master
        self._writers: dict[str, Writer] = {}
        self._replays: dict[str, int] = {}  # See `carrying` for what these numbers mean.
        self._left_out: set[str] = set()
        self._doubted: set[str] = set()  # These have shown something else than otter saved.
        self._in_vain: set[str] = set()  # Repeating the earlier tests did not help these.
        self._raises = 0
        self.missing = ""  # This is a note on the imports that the environment cannot satisfy.
        self.proof = self._outputs_note = ""

    @property
    def checks(self) -> dict[str, Check]:
        return {check.id: check for writer in self._writers.values() for check in writer.checks}

    @property
    def bundle(self) -> Bundle:
        return staging.staged_bundle(self._source, self._say)

    def run(self, folder: Path, keep_versions: bool) -> None:
        """Raises UserError if no settings make the master work. `folder` is the original's."""
        if not keep_versions:
            self._settle_versions()
        python, master = self._environment(), self._master
        self.missing = needs.missing(master, python)
        if master.tool == "nbgrader":
            autotests.expand(master, folder, self._value_left_by)
        for name, notebook in master.notebooks.items():
            has_others = sum(map(master.has_tests, master.notebooks)) > 1
            prefix = f"{Path(name).stem}: " if has_others else ""
            self._writers[name] = Writer(name, notebook, master.hidden_as, prefix)
        self._say("Running the master, and finding the checks that cannot be isolated...")
        while not self.proof:
            written = {
                name: writer.write(python, self._replays, self._left_out)
                for name, writer in self._writers.items()
            }
            contents.write(self._source.solution, written)
            self._attempt()
        self.notes += filter(None, [self._outputs_note])

    def _attempt(self) -> None:
        """Build the draft, or else change one thing that is in the way."""
        try:
            if self._outputs_are_settled():
                with tempfile.TemporaryDirectory() as scratch:
                    self.proof = zips.make_and_prove(self._source, Path(scratch), self._say)[2]
        except FailedChecks as error:
            if not (self._raise_limits(error.rows) or self._repair(error.rows)):
                raise self._failure(error.rows) from None
        except TooSlow as error:
            if not self._raise_limits([error.row]):
                raise
        except UserError as error:
            if not self._to_worker(_advised(str(error))):
                raise

    def _to_worker(self, reasons: dict[str, str]) -> bool:
        """List these checks under `in_worker`, and say whether any of them is new there."""
        before = len(self.reasons)
        self.reasons = reasons | self.reasons
        ordered = [id for id in self.checks if id in self.reasons]
        self._change(replace(self.config, in_worker=ordered))
        return len(self.reasons) > before

    def _raise_limits(self, rows: Sequence[Row]) -> bool:
        if self._raises == _RAISES:
            return False
        limits = self.config.limits
        if any(f"{limits.memory_mb} MB" in row.message for row in rows):
            limits = replace(limits, memory_mb=limits.memory_mb * _MEMORY_FACTOR)
            self._change(replace(self.config, limits=limits))
        elif not self._raise_time_limits(max(row.usage for row in rows)):
            return False
        self._raises += 1
        return True

    def _repair(self, failures: Sequence[Row]) -> bool:
        """A test may count on what earlier ones did. A preview may lack a hidden line."""
        failed = {row.test.id for row in failures}
        is_repaired = True
        for id in sorted({each.removesuffix(writing.PREVIEW) for each in failed}):
            if id in self._doubted and id in self._replays:
                self._stop_replaying(id)  # It passed without the earlier tests.
            elif self._replay_more(id):
                continue
            elif id in failed:
                is_repaired &= self._leave_out(id)
            else:
                self._left_out.add(id + writing.PREVIEW)
                del self._replays[id]
                self.notes.append(
                    f"{self.checks[id].test.cell.where}: the solution fails this test without its "
                    "hidden lines, so students get no part of it."
                )
        return is_repaired

    def _leave_out(self, id: str) -> bool:
        """Drop a test that the solution fails, if the solution has full marks without it."""
        test = self.checks[id].test
        if test.points or not any(each.points for each in self._master.tests):
            return False
        self._left_out |= {id, id + writing.PREVIEW}
        self.reasons = {
            each: why for each, why in self.reasons.items() if each not in self._left_out
        }
        self._to_worker({})
        self.notes.append(
            f"{test.cell.where}: the solution fails {test.title}, which has no points, so that "
            "test is left out."
        )
        return True

    def _replay_more(self, id: str) -> bool:
        """Have a check repeat more of the tests before it, if there are more."""
        level = self._replays.get(id, carrying.AS_NEEDED)
        if level == carrying.ALL_EARLIER or id in self._in_vain:
            return False
        self._replays[id] = level + 1
        return True

    def _stop_replaying(self, id: str) -> None:
        self._in_vain.add(id)
        del self._replays[id]

    def _outputs_are_settled(self) -> bool:
        """A doctest expects what the master shows in our run, which should be what otter saved."""
        shown = outputs.differing(self.bundle, self.checks.values())
        if self._isolation_differs(shown):
            return False
        # A test that already repeats others in order to pass has nothing more to try.
        untried = shown.keys() - self._in_vain - (self._replays.keys() - self._doubted)
        self._doubted |= untried
        for id in untried:
            if not self._replay_more(id):
                self._stop_replaying(id)
        wrong = (id for id in shown if outputs.is_wrong(self.checks[id].test, shown[id]))
        if untried or [id for id in wrong if self._leave_out(id)]:
            return False
        self._outputs_note = outputs.accept([(self.checks[id].test, shown[id]) for id in shown])
        return True

    def _isolation_differs(self, ids: Collection[str]) -> bool:
        """Move to the worker those of some checks that show something else there."""
        bundle = self.bundle
        python, tests = environment.provide(bundle, self._say), bundle.tests
        solution = Submission("the solution", bundle.solution)
        found = both_ways.find(bundle, python, [t for t in tests if t.id in ids], [solution], {})
        return self._to_worker(dict.fromkeys(found, "isolated, it shows something else"))

    def _failure(self, rows: Sequence[Row]) -> SolutionFails:
        own = [row for row in rows if not self.checks[row.test.id].is_preview]
        first, *others = (self.checks[row.test.id].test for row in own)
        lines = [f"{first.cell.where}: the solution fails {first.title}.", own[0].message]
        lines += [f"It also fails {test.title} ({test.cell.where})." for test in others]
        return SolutionFails("\n".join(lines))

    def _value_left_by(self, notebook: Notebook) -> dict[str, Any]:
        """Build a notebook that has one check, whose expected text is the value."""
        code = f"# CHECK: AUTOTEST\n# visibility: hidden\n# compare: text\n{autotests.REPORT}"
        cells = [cell for cell in (*notebook, Cell("check", code, "")) if isinstance(cell, Cell)]
        files = {name: writing.as_file([]) for name in self._master.notebooks}
        contents.write(
            self._source.solution, files | {self.config.submit[0]: writing.as_file(cells)}
        )
        bundle = self.bundle
        return dict(json.loads(outputs.shown_by(bundle, bundle.tests[0].id)))


def _advised(message: str) -> dict[str, str]:
    """The checks that an error's advice lists for `in_worker`, each with its reason."""
    problem, advised = in_worker.split_advice(message)
    lines = {id: re.search(rf"(?m)^  {re.escape(id)}: (.*?)( At .*)?$", problem) for id in advised}
    return {id: line[1] if line else problem.partition("\n")[0] for id, line in lines.items()}
