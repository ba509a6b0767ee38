"""Deciding that a lost point is the submission's doing, and not this machine's.

That takes an environment whose files are as they were installed, in which the solution has passed.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from pathlib import Path

from autograder.grading import store
from autograder.grading.parents import Parents
from autograder.model import storage
from autograder.model.errors import UserError
from autograder.model.results import Grade

_NO_GRADE = "there is no grade, through no fault of the student's"
_NOT_RUN = "__pycache__|site-packages|test|idlelib"


def require_whole(environment: Path) -> None:
    if file := store.damaged_file(environment):
        with contextlib.suppress(OSError):
            (environment / store.READY).unlink()
        raise UserError(
            f"{_NO_GRADE}. {environment / file} is missing or has changed. "
            "Run the same again, and the environment will be made anew"
        )


def require_proof(parents: Parents, grade: Callable[[Path], Grade]) -> None:
    """Grade the solution, unless it has passed since the last change to what grading runs."""
    bundle, interpreter = parents.bundle, parents.interpreter

    def prove(_: Path) -> None:
        if failure := solutions_failure(parents, grade(bundle.solution)):
            raise UserError(
                f"{_NO_GRADE}. On this machine, {failure}\nIf it passes elsewhere, install Python "
                f"{bundle.python}, run `uv cache clean`, and delete {interpreter.prefix} and "
                f"{bundle.root}"
            )

    library = [path.parent for path in interpreter.base_prefix.glob("lib/python3*/os.py")]
    files = [store.inventory(each, _NOT_RUN) for each in (bundle.root, *library)]
    made = (interpreter.prefix / "pyvenv.cfg").stat().st_mtime_ns
    storage.cached(store.key("proof", bundle.root, interpreter.prefix, made, files), prove)


def solutions_failure(parents: Parents, grade: Grade) -> str:
    """What is wrong with the solution's own grade, if anything is."""
    for row in parents.bundle.solutions_failures(grade.rows):
        reasons = filter(None, (grade.fault or row.message, row.trace))
        return "\n".join([f"the solution fails {row.test.id}:", *reasons])
    return ""
