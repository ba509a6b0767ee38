"""Putting together everything that a build ships: the autograder, the starter and the documents."""

from __future__ import annotations

import hashlib
from pathlib import Path

from autograder.builder import handouts, routing
from autograder.builder.course import Files, under
from autograder.builder.draft import Draft, blanks, write, write_manifest
from autograder.builder.observing import Observed
from autograder.builder.starter import leaks
from autograder.grading import harness
from autograder.model.bundle import Bundle
from autograder.model.text import Say


def assemble(draft: Draft, folder: Path, say: Say) -> None:
    """Fill a folder with `autograder/`, `starter/` and `documents/`."""
    source, config, root = draft.source, draft.config, folder / "autograder"
    python = (seen := Observed(draft, root, say)).python
    # A check cell that fails has no value to store. The proof reports on the tests in files.
    if seen.reasons or seen.edits or any(row.test.is_cell for row in seen.failed):
        raise routing.Refusal(source, config.in_worker, routing.survey(source, say, seen.reasons))
    # The notebooks get their checks as students see them, with the masters' values.
    for name, parts in draft.cell_checks.finish(seen.tests, seen.recorded, python).items():
        seen.add({f"solution/{name}": parts.solution.encode()})
        if name in draft.starter and name not in draft.stubbed:
            draft.starter[name] = parts.starter.encode()

    # Documents are made from the files as they are written, and not from the runner's view.
    write_manifest(root, seen.manifest | {"views": {}})
    rendered = handouts.render(source, Bundle(root), seen.tests, python)
    starter = draft.starter | handouts.for_starter(rendered, config.starter)
    leaks.check(source, starter, draft.answers, seen.tests, draft.supplied, python)
    write(folder / "starter", starter)
    # Staff post a handout on the course's site too, even if the starter has it.
    only_inside = {name for name in starter if name in config.submit or not name.endswith(".pdf")}
    write(folder / "documents", {name: rendered[name] for name in rendered.keys() - only_inside})

    seen.add(blanks(config, starter))
    write(root, harness.files())
    files = digests(seen.files | under("supplied", draft.supplied))
    write_manifest(root, seen.manifest | {"files": files})


def digests(files: Files) -> dict[str, str]:
    return {name: hashlib.sha256(files[name]).hexdigest() for name in sorted(files)}
