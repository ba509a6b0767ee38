"""Reading an assignment's files and settings, before any of its code runs."""

from __future__ import annotations

import dataclasses
from pathlib import Path

from autograder.builder import csv_files, suite
from autograder.builder.course import LOCK, Files, Source, under
from autograder.builder.libraries import Libraries
from autograder.builder.notebooks.checks import Checks
from autograder.builder.requirements import Pinner
from autograder.builder.starter import check_syntax, split_solution
from autograder.model.cache import files_in
from autograder.model.config import Config, load
from autograder.model.errors import UserError
from autograder.model.progress import Say

_BUILD_ONLY = ("templates/", LOCK)


@dataclasses.dataclass(frozen=True)
class Draft:
    """An assignment that has been read and pinned. None of its code has run yet."""

    source: Source
    config: Config
    assignment: Files
    solution: Files
    starter: Files  # The rendered documents are added later.
    supplied: Files
    answers: dict[str, list[str]]  # These are the marked blocks of each file.
    cell_checks: Checks
    libraries: Libraries
    python: str
    pins: list[str]


def gather(source: Source, say: Say) -> Draft:
    """Read an assignment, and settle its Python and packages. This may write its lock file."""
    config = load(source.config_file)
    assignment = _read_assignment(source, config)
    solution, stubs, answers = split_solution(source.solution)
    _check_names(source, config, assignment, solution)
    starter: Files = {}
    for name in config.starter or [name for name in config.submit if answers.get(name)]:
        if name not in config.documents:
            starter |= _select(name, assignment) or _select(name, stubs) or _lacks(source, name)
    supplied = {name: data for name, data in starter.items() if name not in config.submit}
    for name in config.supplied:
        supplied |= _select(name, assignment) or _lacks(source, name)

    pinner = Pinner(source, config, say)
    check_syntax(source.solution, stubs, pinner.python.path)
    suite.check_syntax(source.assignment, pinner.python.path)
    checks = Checks(source, config, pinner.python.path)
    code = under("solution", solution) | under("assignment", assignment | checks.code)
    libraries = Libraries(source, config, code | under("supplied", supplied), pinner.python.path)
    pins = pinner.pin(libraries)
    shipped = {name: data for name, data in assignment.items() if not name.startswith(_BUILD_ONLY)}
    if config.imported:  # A test that reads a submitted file must never find its stub instead.
        shipped = {name: data for name, data in shipped.items() if name not in config.submit}
    python = str(pinner.python)
    return Draft(
        source,
        config,
        shipped,
        solution,
        starter,
        supplied,
        answers,
        checks,
        libraries,
        python,
        pins,
    )


def _read_assignment(source: Source, config: Config) -> Files:
    """The assignment's files, with any replacement data, and with its tables tidied."""
    files = {}
    tables = {f"data/{name}": table for name, table in config.tables.items()}
    for own in files_in(source.assignment):
        name = own.relative_to(source.assignment).as_posix()
        path = source.replacements.get(own, own)
        files[name] = csv_files.clean(path, tables[name]) if name in tables else path.read_bytes()
    for name in sorted(tables.keys() - files.keys()):
        _lacks(source, name)
    return files


def _check_names(source: Source, config: Config, assignment: Files, solution: Files) -> None:
    """The files and modules that the settings name must exist."""
    where = source.config_file
    for name in config.submit:
        if name not in solution:
            raise UserError(f"{where}: submit lists {name}, which {source.solution} lacks")
    for key, run in config.runs.items():
        program = run.command.split()[0]
        exists = program in assignment or (source.solution / program).exists()
        if program.endswith(".py") and not exists:
            raise UserError(f"{where}: runs.{key} runs {program}, which does not exist")
    for name in config.follow_through:
        if name.rpartition(".")[0].replace(".", "/") + ".py" not in config.submit:
            raise UserError(f"{where}: follow_through: {name} is not a submitted module.function")


def _select(name: str, files: Files) -> Files:
    """A file, or all that is in a folder."""
    return {path: data for path, data in files.items() if Path(path).is_relative_to(name)}


def _lacks(source: Source, name: str) -> Files:
    raise UserError(f"{source.config_file}: it lists {name}, but the assignment has no such file")
