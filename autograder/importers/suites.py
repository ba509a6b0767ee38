"""Importing a unittest, pytest or gradescope-utils suite. See docs/importing.md."""

from __future__ import annotations

import glob
import tempfile
from pathlib import Path

from autograder.grading.installer import pythons
from autograder.importers import discovery, drafts, layout, packages, reading, report
from autograder.importers.discovery import Discovery
from autograder.importers.folders import Folder
from autograder.importers.layout import Layout
from autograder.importers.trial import Trial
from autograder.model.config import Config, Imported
from autograder.model.errors import UserError
from autograder.model.progress import Say
from autograder.model.versions import DEFAULT, Wanted

_WEIGHT_MARKS = (b"gradescope_utils", b"__weight__")


def adopt(course: Path, name: str, source: Path, solution: Path | None, say: Say) -> str:
    """Write the assignment and its solution, or else nothing. The text says what was decided."""
    drafts.check_place(course, name, source)
    originals = reading.read(source)
    reading.refuse_other_kinds(source, originals)
    if solution is None:
        raise UserError("a suite needs --solution DIR, a folder with a correct submission")
    python = pythons.choose(Wanted.parse(DEFAULT), say)[0].path
    suite, given = Folder.parse(originals, python), Folder.parse(reading.read(solution), python)
    suite, found = discovery.discover(suite, python)
    if not found.tests:
        raise UserError(f"{source} has no unittest or pytest tests, such as a test_*.py")
    files = layout.arrange(suite, given, found)
    if not files.solution.files:
        raise UserError(
            f"the tests in {source} import or name none of the files in {solution}. "
            "Name the solution's files as a student would"
        )
    config = _configure(name, suite, found, files)
    warnings = report.steps_not_run(suite.text("run_autograder"))
    with tempfile.TemporaryDirectory() as scratch:
        assignment = files.assignment.files | files.stubs.files
        draft = drafts.write(Path(scratch), name, config, assignment, files.solution.files)
        trial = Trial(draft, config, files, say)
        try:
            trial.run()
        except UserError as error:
            problem = str(error).replace(f"{draft.config_file}: ", "")
            problem = problem.replace(str(draft.assignment), str(source))
            problem = problem.replace(str(draft.solution), str(solution))
            raise UserError("\n".join([f"nothing was imported: {problem}", *warnings])) from None
        drafts.put_in_place(draft, course)
    return "\n".join([report.describe(name, files, trial), *warnings])


def _configure(name: str, suite: Folder, found: Discovery, files: Layout) -> Config:
    """The settings that can be read off the files. The trial settles the rest."""
    declared = packages.declared(suite)
    kept = files.assignment.files
    usual = sorted(file for file in kept if discovery.has_usual_name(file))
    has_weights = any(mark in kept[f] for f in files.assignment.outlines for mark in _WEIGHT_MARKS)
    return Config(
        title=name,
        submit=sorted(files.solution.files),
        starter=[*sorted(files.stubs.files), *files.supplied] if files.stubs.files else [],
        supplied=files.supplied,
        requirements=declared
        + packages.imported([files.assignment, files.stubs, files.solution], declared),
        system_packages=packages.of_the_system(suite),
        imported=Imported(
            weight=None if has_weights else 1,
            test_files=[] if found.tests == usual else list(map(glob.escape, found.tests)),
            import_path=found.import_path,
        ),
    )
