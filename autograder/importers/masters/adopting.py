"""Importing an otter master or an nbgrader source. See docs/importing_notebooks.md."""

from __future__ import annotations

import contextlib
import glob
import re
import tempfile
from pathlib import Path

from autograder.builder import leftover_markers
from autograder.grading.installer import pythons
from autograder.importers import drafts, reading, report
from autograder.importers.masters import needs, older, sources, writing
from autograder.importers.masters.nbgrader import cells as nbgrader
from autograder.importers.masters.otter import blocks, questions
from autograder.importers.masters.parts import Cell, Master, SolutionFails, Test
from autograder.importers.masters.programs import Case
from autograder.importers.masters.trial import Trial
from autograder.model.config import Config, Imported, Limits, Seed
from autograder.model.errors import UserError
from autograder.model.progress import Say
from autograder.model.results import total
from autograder.model.versions import DEFAULT, Wanted

_REFUSED = "nothing was imported: "


def is_for_notebooks(source: Path, solution: Path | None) -> bool:
    """Whether a source is to be read as a master, and not as a suite."""
    notebooks = [path for path in sources.notebooks_in(source) if path.is_file()]
    if not solution:
        return bool(notebooks)
    if any(reading.has_marks(path.read_bytes()) for path in notebooks):
        raise UserError(f"{source} holds its own solution, so leave out --solution")
    return False


def adopt(course: Path, name: str, source: Path, say: Say) -> str:
    """Write the assignment and its solution, or else nothing. The text says what was decided."""
    drafts.check_place(course, name, source)
    master = read(source)
    config = _configure(name, master, say)
    try:
        return _adopt_with(config, master, course, name, source, say)
    except SolutionFails as failure:
        is_absent = re.search(r"No module named '\w+'", str(failure))  # No version cures that.
        for each in () if is_absent else older.configs(config, say):
            say(f"The solution fails a test, so trying {', '.join(each.requirements)}...")
            master = read(source)  # A trial changes its master.
            master.note(older.note(str(failure).removeprefix(_REFUSED)))
            with contextlib.suppress(UserError):
                return _adopt_with(each, master, course, name, source, say, keep_versions=True)
        raise


def _adopt_with(
    config: Config,
    master: Master,
    course: Path,
    name: str,
    source: Path,
    say: Say,
    keep_versions: bool = False,
) -> str:
    # The tests come in later. Until then, the draft serves to settle the environment.
    solution = master.submitted | {
        file: writing.as_file(part for part in notebook if isinstance(part, Cell))
        for file, notebook in master.notebooks.items()
    }
    with tempfile.TemporaryDirectory() as scratch:
        assignment = master.handed_out | master.withheld
        draft = drafts.write(Path(scratch), name, config, assignment, solution)
        trial = Trial(draft, config, master, say)
        folder = source if source.is_dir() else source.parent
        try:
            trial.run(folder, keep_versions)
        except UserError as error:
            problem = str(error).replace(f"{draft.config_file}: ", "")
            problem = problem.replace(str(draft.assignment), str(folder))
            problem = f"{problem.replace(f'{scratch}/', '')}\n{trial.missing}".strip()
            kind = SolutionFails if isinstance(error, SolutionFails) else UserError
            raise kind(f"{_REFUSED}{problem}") from None
        described = _describe(name, master, trial)
        drafts.put_in_place(draft, course)
    return described


def read(source: Path) -> Master:
    originals = {path: sources.cells_of(path) for path in sources.notebooks_in(source)}
    if of_otter := {path: cells for path, cells in originals.items() if blocks.is_master(cells)}:
        master = questions.read(of_otter)
    elif any(map(nbgrader.is_source, originals.values())):
        master = nbgrader.read(source, originals)
    else:
        raise UserError(
            f"{source} has neither otter's BEGIN QUESTION cells nor nbgrader's cell metadata. Name "
            "the instructor's own version, or add --solution DIR if this is a suite"
        )
    for file, data in list(master.handed_out.items()):
        if file in master.notebooks:
            del master.handed_out[file]
        elif not file.startswith("data/") and _is_marked(file, data):
            master.withhold(file)
    if not master.submit:
        raise UserError(f"{source} has no tests and no questions, so there is nothing to grade")
    if not master.tests:
        # An assignment needs one check, and this one lets staff have the written answers.
        cell, case = Cell("code", "", str(source)), Case(graded="pass", shown="")
        opens = Test("opens", "The notebook can be read", 0, "cell", [case], cell)
        master.notebooks[master.submit[0]].append(opens)
    return master


def _is_marked(file: str, data: bytes) -> bool:
    try:
        leftover_markers.check_as_it_is(Path(file), data)
    except UserError:
        return True
    return False


def _configure(name: str, master: Master, say: Say) -> Config:
    """The settings that can be read off the master. The trial settles the rest."""
    python = pythons.choose(Wanted.parse(master.python or DEFAULT), say)[0].path
    has_scripts = any(file.endswith(".py") for file in master.files)
    try:
        return Config(
            title=master.title or name,
            submit=[*master.submit, *master.submitted],
            starter=[*master.notebooks, *sorted(master.handed_out)],
            supplied=sorted(master.withheld.keys() - master.handed_out.keys()),
            python=master.python,
            requirements=needs.requirements(master, python),
            manual=master.manual,
            # A script whose name begins with "test" is only a helper here.
            imported=Imported(test_files=list(map(glob.escape, master.submit)) * has_scripts),
            seed=None if master.seed is None else Seed(master.seed, master.seed_variable),
            limits=Limits(seconds=master.seconds),
        )
    except ValueError as error:
        raise UserError(f"{_REFUSED}{error}") from None


def _describe(name: str, master: Master, trial: Trial) -> str:
    config, tests = trial.config, trial.bundle.tests
    hidden = sum(not test.visible for test in tests)
    manual = f"{total(config.manual.values()):g} points" if config.manual else ""
    lists = {
        "Students submit": config.submit,
        "They start from": config.starter,
        "Not handed out": config.supplied,
        "Requirements": config.requirements,
        "Checks": [f"{len(tests)}, of which {hidden} hidden"],
        "Graded by staff": [manual] if manual else [],
    }
    return "\n".join(
        [
            f"Wrote assignment/{name} and solution/{name}, from {master.tool}'s format.",
            *report.table(lists),
            *master.notes,
            *trial.notes,
            *filter(None, [trial.missing]),
            *report.worker_tests(trial.reasons),
            trial.proof,
        ]
    )
