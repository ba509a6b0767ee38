"""Putting together everything that a build ships: the autograder, the starter and the documents."""

from __future__ import annotations

import dataclasses
import hashlib
from pathlib import Path
from typing import Any

from autograder.builder import contents, documents, handouts, leaks, listing, points, slips
from autograder.builder.course import SCRIPTS, Files, script, under
from autograder.builder.gathering import Draft
from autograder.builder.notebooks import both_ways, recording
from autograder.model.bundle import PACKAGE, Bundle
from autograder.model.cache import files_in
from autograder.model.progress import Say
from autograder.sandbox import preload

_NOT_ON_GRADESCOPE = ("audit/", "builder/", "classroom/", "cli/", "importers/")
_NOT_ON_GRADESCOPE += ("grading/pool.py", "__main__.py")


def assemble(draft: Draft, folder: Path, say: Say) -> None:
    """Fill a folder with `autograder/`, `starter/` and `documents/`."""
    source, config, root = draft.source, draft.config, folder / "autograder"
    python = contents.lay_out(draft, root, say)
    tests, views, pruned = listing.list_all(draft, root, python)
    tests = slips.with_lines_left_out(Bundle(root), python, tests)
    tests = points.apply(tests, config, source.config_file)
    manifest = contents.basic_manifest(draft) | {"preload": draft.libraries.preload(python)}
    manifest["checks"] = list(map(dataclasses.asdict, tests))
    if not all(test.in_worker for test in tests):
        manifest["preload_for_tests"] = draft.libraries.preload_for_tests(python)
    if views:
        manifest["preload"].append(preload.IN_WORKER)
        manifest["views"] = views
    recorded: Files = {}
    if config.notebooks:
        draft, recorded = _run_masters(draft, root, python, manifest)

    rendered = handouts.render(source, Bundle(root), tests, python, say)
    starter = draft.starter | documents.for_starter(rendered, config.starter)
    leaks.check(source, starter, draft.answers, tests, draft.supplied, python)
    contents.write(folder / "starter", starter)
    separate = {name: rendered[name] for name in rendered if name not in starter}
    contents.write(folder / "documents", separate)

    blanks = contents.blanks(config, starter)
    files = contents.assignment_files(draft) | recorded | pruned | blanks
    manifest["files"] = _digests(files | under("supplied", draft.supplied))
    contents.write(root, blanks | _harness_files())
    contents.write_manifest(root, manifest)


def _run_masters(
    draft: Draft, root: Path, python: Path, manifest: dict[str, Any]
) -> tuple[Draft, Files]:
    """Record the masters' values. Gives the draft with finished notebooks, and `notebooks.json`."""
    contents.write_manifest(root, manifest | {"recording": True})
    found = recording.record(draft.source, Bundle(root), python)
    stored = draft.cell_checks.stored(found.values)
    contents.write(root, stored)
    contents.write_manifest(root, manifest)
    if found.not_isolated:
        raise both_ways.refusal(draft.source, Bundle(root), python, found.not_isolated)
    finished = draft.cell_checks.finish(Bundle(root).tests, found.values, python)
    solution = {name: each.solution.encode() for name, each in finished.items()}
    starter = {name: finished[name].starter.encode() for name in finished if name in draft.starter}
    contents.write(root, under("solution", solution))
    solution, starter = draft.solution | solution, draft.starter | starter
    return dataclasses.replace(draft, solution=solution, starter=starter), stored


def _harness_files() -> Files:
    paths = {path.relative_to(PACKAGE).as_posix(): path for path in files_in(PACKAGE)}
    files = {
        f"autograder/{name}": path.read_bytes()
        for name, path in paths.items()
        if name.endswith(".py") and not name.startswith(_NOT_ON_GRADESCOPE)
    }
    return files | {name: script(name).read_bytes() for name in SCRIPTS}


def _digests(files: Files) -> dict[str, str]:
    return {name: hashlib.sha256(files[name]).hexdigest() for name in sorted(files)}
