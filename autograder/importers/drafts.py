"""The draft of an imported assignment, from its first settings to its place in the course."""

from __future__ import annotations

import contextlib
import math
import shutil
from dataclasses import replace
from pathlib import Path

from autograder.builder import contents, gathering, proof, scaffold
from autograder.builder.course import Files, Source
from autograder.grading import environment
from autograder.importers import packages, settings
from autograder.model.config import Config
from autograder.model.errors import UserError
from autograder.model.progress import Say
from autograder.model.writing import write_text


class Settling:
    """A draft whose settings change until it grades its solution rightly."""

    def __init__(self, source: Source, config: Config, say: Say) -> None:
        self._source, self._say = source, say
        self.config = config
        self.reasons: dict[str, str] = {}  # This says why each item of `in_worker` is there.
        self.notes: list[str] = []

    def _change(self, config: Config) -> None:
        self.config = config
        write_text(self._source.config_file, settings.as_toml(config))

    def _settle_versions(self) -> None:
        """An old assignment may ask for versions that today's Python does not have."""
        loose = packages.without_versions(self.config.requirements)
        if loose == self.config.requirements:
            return
        try:
            self._environment()
        except UserError:
            self.notes.append(
                f"{', '.join(self.config.requirements)} could not be installed, so the "
                "requirements are listed without their versions."
            )
            self._source.lock_file.unlink(missing_ok=True)
            self._change(replace(self.config, requirements=loose))

    def _environment(self) -> Path:
        draft = gathering.gather(self._source, self._say)
        return environment.with_packages(draft.python, draft.pins, self._say)

    def _raise_time_limits(self, usage: float) -> bool:
        """The original runner had other limits or none, so a slow solution is no mistake."""
        if usage <= 1 / (proof.HEADROOM + 1):
            return False
        limits, factor = self.config.limits, 2 * proof.HEADROOM * usage
        limits = replace(
            limits,
            seconds=math.ceil(limits.seconds * factor),
            deadline=math.ceil(limits.deadline * min(factor, 2)),
        )
        self._change(replace(self.config, limits=limits))
        return True


def check_place(course: Path, name: str, source: Path) -> None:
    scaffold.check_free(course, name)
    if course.resolve().is_relative_to(source.resolve()):
        raise UserError(
            f"assignment/{name} would be written inside {source}, which an import leaves as it "
            "is. Run this in your course's folder, outside that one"
        )


def write(course: Path, name: str, config: Config, assignment: Files, solution: Files) -> Source:
    config_file = {"assignment.toml": settings.as_toml(config).encode()}
    contents.write(course / "assignment" / name, assignment | config_file)
    contents.write(course / "solution" / name, solution)
    return Source(course, name)


def put_in_place(draft: Source, course: Path) -> None:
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
