"""The draft of an imported assignment: tried until it grades its solution, then put in place."""

from __future__ import annotations

import abc
import contextlib
import copy
import dataclasses
import itertools
import math
import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import tomli_w

from autograder.builder import graders, proof, routing, scaffold, zips
from autograder.builder.course import Source
from autograder.builder.draft import Draft, write
from autograder.grading import environment, pythons
from autograder.importers import packages
from autograder.model.bundle import Bundle
from autograder.model.config import Config
from autograder.model.errors import UserError
from autograder.model.results import Failure, GradedTest, Row
from autograder.model.storage import write_text
from autograder.model.text import Say
from autograder.model.versions import Wanted

REFUSED = "nothing was imported: "
ABSENT = "If it needs these modules, name their packages after --require:"
_CHANGED = "The requirements could not be installed with these as they were:"
_RAISES = 2  # A solution that needs its limits raised more often is taken to hang.
_MEMORY_FACTOR = 3
_MOST_NAMES = 12
_ON_IMPORTED = (
    "\n# With this table, tests are scored as their own runner scored them.\n[imported]\n"
)
_OLDER = (
    "The solution fails with today's Python and libraries, so the settings ask for older ones. "
    "Students need those too, until the original is brought up to date:"
)


class SolutionFails(UserError):
    """In the environment that was tried, the solution fails a test or lacks a package."""


class Settling(abc.ABC):
    """A draft whose settings change until it grades its solution rightly."""

    def __init__(self, name: str, config: Config, needs: packages.Needs, say: Say) -> None:
        self._name, self._needs, self._say = name, needs, say
        self.config = replace(config, requirements=needs.requirements)
        self._reasons: dict[str, str] = {}  # Why each test or file needs a worker.
        self._absent: list[str] = []  # The modules that it imports, and the environment lacks.
        self._raises = 0
        self.tests: list[GradedTest] = []
        self.notes: list[str] = []
        self._table: dict[str, Sequence[str]] = {}  # The report's rows for this kind of source.

    @abc.abstractmethod
    def _prepare(self) -> None:
        """Write the files, and install the requirements."""

    @abc.abstractmethod
    def _attempt(self) -> str:
        """Try the draft, and sum it up. The text is empty if it has changed and needs a new try."""

    @abc.abstractmethod
    def _repair(self, failures: Sequence[Row]) -> bool:
        """Make a change that may let the solution pass these tests, if there is one."""

    def adopt(self, course: Path) -> str:
        """Write both folders, with older libraries if the solution needs those, and report."""
        try:
            return self._try_copy(course.resolve())
        except SolutionFails as failure:
            first, *rest = str(failure.__cause__).split("\n")
            self._note(_OLDER, [first, *rest[-1:]])
            wanted = Wanted.parse(packages.OLDER_PYTHON)
            python = pythons.choose(wanted, self._say)[0]
            if not wanted.admits(python.version):
                raise
            usable = packages.with_wheels(self.config.requirements, python)
            self._note(_CHANGED, [each for each in self.config.requirements if each not in usable])
            # That Python's environments came with pkg_resources, which old releases import.
            usable += ["setuptools<81"] if usable != packages.without_versions(usable) else []
            obstacle: UserError = failure
            for listed in packages.older_versions(usable):
                tried = ", ".join([f"Python {wanted}", *listed])
                self._say(f"The solution fails, so trying {tried}...")
                self.config = replace(self.config, python=str(wanted), requirements=listed)
                try:
                    return self._try_copy(course.resolve())
                except UserError as error:  # Once the solution passes, its failure is no obstacle.
                    obstacle = obstacle if isinstance(error, SolutionFails) else error
            raise obstacle from obstacle.__cause__

    def _try_copy(self, course: Path) -> str:
        return copy.deepcopy(self, {id(self._say): self._say})._adopt(course)

    def _adopt(self, course: Path) -> str:
        """The draft's folder is the working one, so messages name its files as the course will."""
        with tempfile.TemporaryDirectory() as scratch, graders.kept() as stack:
            stack.callback(os.chdir, Path.cwd())
            os.chdir(scratch)
            write(Path("assignment", self._name), {"assignment.toml": b""})
            write(Path("solution", self._name), {})
            self._source = Source(Path(), self._name)
            try:
                report = self._describe(self.settle())
            except UserError as error:
                self._note(ABSENT, self._absent)
                kind = SolutionFails if isinstance(error, SolutionFails) else UserError
                raise kind("\n".join([f"{REFUSED}{error}", *self.notes])) from error
            _put_in_place(self._source, course)
            return report

    def settle(self) -> str:
        """What was proved. Raises UserError if no settings make the draft work."""
        self._note("These lines of its requirements are left out:", self._needs.left_out)
        self._prepare()
        while True:
            try:
                if summary := self._attempt():
                    return summary
            except proof.TooSlow as error:
                if not self._raise_limits([error.row]):
                    raise
            except routing.Refusal as error:
                reasons, failed = error.obstacles.reasons, error.obstacles.failed
                if not (self._to_worker(reasons) or (failed and self._mend(failed))):
                    raise

    def _mend(self, failures: Sequence[Row]) -> bool:
        return self._raise_limits(failures) or self._repair(failures)

    def _install(self) -> Path:
        """An environment's interpreter. Old versions, or unused packages, may be out of reach."""
        asked = self.config.requirements
        loose = packages.without_versions(asked)
        used = list(filter(self._needs.is_used, loose))
        nearest = pythons.choose(self.config.wanted_python, self._say)[0]
        usable = packages.with_wheels(asked, nearest)
        choices = usable, packages.suiting_our_pytest(usable), loose, used
        for requirements, _ in itertools.groupby(choices):  # A step may have changed nothing.
            self._source.lock_file.unlink(missing_ok=True)
            self._change(requirements=requirements)
            try:
                draft = Draft(self._source, self._say)
                python = environment.with_packages(draft.python, draft.pins, self._say)
                break
            except UserError as error:
                if requirements == used:  # They may have been made for an older Python.
                    raise SolutionFails(str(error)) from error
        self._note(_CHANGED, [each for each in asked if each not in requirements])
        self._absent = self._needs.absent_from(python)
        return python

    def _prove(self) -> tuple[Bundle, str]:
        bundle, _, summary = zips.make_and_prove(self._source, Path("dist"), self._say)
        return bundle, summary

    def _describe(self, summary: str) -> str:
        hidden = sum(not test.visible for test in self.tests)
        rows: dict[str, Sequence[str]] = {
            "Students submit": self.config.submit,
            "They start from": self.config.starter,
            "Only supplied": self.config.supplied,
            "Requirements": [*self.config.requirements, *self.config.system_packages],
            "Tests": [f"{len(self.tests)}, of which {hidden} hidden"],
        }
        lines = [f"Wrote assignment/{self._name} and solution/{self._name}."]
        lines += [f"  {k:17}{some(v)}" for k, v in (rows | self._table).items() if v]
        moved: dict[str, list[str]] = {}  # By the reason, without the line at which it arose.
        for test in self.config.in_worker:
            moved.setdefault(self._reasons[test].partition(" At ")[0], []).append(test)
        for tests in moved.values():
            self._note(f"Listed under in_worker: {self._reasons[tests[0]]}", tests)
        return "\n".join([*lines, *self.notes, *["Every test is isolated."] * (not moved), summary])

    def _note(self, heading: str, items: Sequence[str]) -> None:
        if items and (note := "\n  ".join([heading, *dict.fromkeys(items)])) not in self.notes:
            self.notes.append(note)

    def _change(self, **settings: Any) -> None:
        self.config = replace(self.config, **settings)
        text = tomli_w.dumps(_differing(self.config, Config(title="", submit=["*"])))
        write_text(self._source.config_file, text.replace("\n[imported]\n", _ON_IMPORTED))

    def _to_worker(self, reasons: Mapping[str, str]) -> bool:
        """Note that some tests or files need a worker, and say whether that is news."""
        before = len(self._reasons)
        for name, reason in reasons.items():
            self._reasons.setdefault(name.partition("[")[0], reason)
        return len(self._reasons) > before

    def _raise_limits(self, rows: Sequence[Row]) -> bool:
        """The original runner had other limits or none, so a solution may need more than ours."""
        if self._raises == _RAISES:
            return False
        limits, usage = self.config.limits, max(row.time.share for row in rows)
        if any(row.failure is Failure.OVER_MEMORY for row in rows):
            limits = replace(limits, memory_mb=limits.memory_mb * _MEMORY_FACTOR)
        elif usage > 1 / (proof.HEADROOM + 1):
            factor = 2 * proof.HEADROOM * usage
            deadline = math.ceil(limits.deadline * min(factor, 2))
            limits = replace(limits, seconds=math.ceil(limits.seconds * factor), deadline=deadline)
        else:
            return False
        self._change(limits=limits)
        self._raises += 1
        return True


def some(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + (f" and {more} more" if more > 0 else "")


def _differing(table: Any, usual: Any) -> dict[str, Any]:
    """The settings that differ from their defaults. An empty `[imported]` table does."""
    return {
        name: _differing(value, type(value)) if dataclasses.is_dataclass(value) else value
        for name, value in vars(table).items()
        if value not in (getattr(usual, name, None), [], {})
    }


def check_place(course: Path, name: str, source: Path) -> None:
    scaffold.check_free(course, name)
    if course.resolve().is_relative_to(source.resolve()):
        raise UserError(
            f"assignment/{name} would be written inside {source}, which an import leaves as it "
            "is. Run this in your course's folder, outside that one"
        )


def _put_in_place(draft: Source, course: Path) -> None:
    """Write both folders or neither. Making a folder fails if it has appeared meanwhile."""
    with contextlib.ExitStack() as undo:
        for part in scaffold.PARTS:
            target = course / part / draft.name
            if not target.parent.exists():
                target.parent.mkdir(exist_ok=True)
                undo.callback(target.parent.rmdir)
            target.mkdir()
            undo.callback(shutil.rmtree, target)
            shutil.copytree(draft.course / part / draft.name, target, dirs_exist_ok=True)
        undo.pop_all()
