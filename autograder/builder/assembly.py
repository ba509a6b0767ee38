"""Putting together everything that a build ships: the autograder, the starter and the documents."""

from __future__ import annotations

import dataclasses
import hashlib
from pathlib import Path

from autograder.builder import handouts, routing
from autograder.builder.course import Files, under
from autograder.builder.draft import Draft, assignment_files, blanks, lay_out, write, write_manifest
from autograder.builder.observing import Observed, observe
from autograder.builder.starter import leaks
from autograder.grading import harness
from autograder.model.bundle import Bundle
from autograder.model.text import Say


def assemble(draft: Draft, folder: Path, say: Say) -> None:
    """Fill a folder with `autograder/`, `starter/` and `documents/`."""
    source, config, root = draft.source, draft.config, folder / "autograder"
    python = lay_out(draft, root, say)
    seen = observe(draft, root, python)
    # A check cell that fails has no value to store. The proof reports on the tests in files.
    if seen.reasons or seen.edits or any(row.test.is_cell for row in seen.failed):
        raise routing.Refusal(source, config.in_worker, routing.survey(source, say, seen.reasons))
    if config.notebooks:
        draft = _with_finished_notebooks(draft, seen, root, python)

    # Documents are made from the files as they are written, and not from the runner's view.
    write_manifest(root, seen.manifest | {"views": {}})
    rendered = handouts.render(source, Bundle(root), seen.tests, python, say)
    starter = draft.starter | handouts.for_starter(rendered, config.starter)
    leaks.check(source, starter, draft.answers, seen.tests, draft.supplied, python)
    write(folder / "starter", starter)
    write(folder / "documents", {name: rendered[name] for name in rendered if name not in starter})

    files = assignment_files(draft) | seen.files | blanks(config, starter)
    write(root, blanks(config, starter) | harness.files())
    write_manifest(
        root, seen.manifest | {"files": _digests(files | under("supplied", draft.supplied))}
    )


def _with_finished_notebooks(draft: Draft, seen: Observed, root: Path, python: Path) -> Draft:
    """Put the checks into the notebooks as students get them, with the masters' values."""
    finished = draft.cell_checks.finish(seen.tests, seen.recorded, python)
    solution = {name: each.solution.encode() for name, each in finished.items()}
    starter = {name: finished[name].starter.encode() for name in finished if name in draft.starter}
    write(root, under("solution", solution))
    return dataclasses.replace(
        draft, solution=draft.solution | solution, starter=draft.starter | starter
    )


def _digests(files: Files) -> dict[str, str]:
    return {name: hashlib.sha256(files[name]).hexdigest() for name in sorted(files)}
