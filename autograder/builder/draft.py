"""An assignment before any of its code runs, and the bundle in which that first happens."""

from __future__ import annotations

import json
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path
from typing import Any

from autograder.builder import csv_files, locks, parsing, projects, remote
from autograder.builder.course import LOCK, Files, Source, under
from autograder.builder.locks import Pinner
from autograder.builder.locks.libraries import Libraries
from autograder.builder.notebooks.master import Checks
from autograder.builder.starter import split_solution
from autograder.model.bundle import FORMAT
from autograder.model.config import Config, load
from autograder.model.errors import UserError
from autograder.model.storage import files_in
from autograder.model.text import Say, decode, text_of


class Draft:
    """An assignment that has been read and pinned. None of its code has run yet."""

    def __init__(self, source: Source, say: Say, unfinished: bool = False) -> None:
        """This settles its Python and packages, and so may write its lock file."""
        self.source, written = source, load(source.config_file)
        assignment = _read_assignment(source, written)
        solution, stubs, self.answers = split_solution(source.solution)
        config = projects.with_files(written, solution, solution)
        if not unfinished:  # `run` may be about to make a file that the solution lacks.
            _check_names(source, config, assignment, solution)
        marked = [name for name in config.submit if self.answers.get(name)]
        packages = [f"{folder}/__init__.py" for name in marked for folder in Path(name).parents]
        listed = config.starter or [*marked, *(name for name in packages if name in stubs)]
        # The rendered documents are added later.
        listed = [name for name in listed if name not in config.documents]
        starter = _select(source, listed, assignment, stubs)
        self.solution, self.starter = solution, starter
        self.folders = projects.folders(written, solution)  # `config.submit` lists only files.
        self.config = config = projects.with_files(written, solution, [*starter, *marked])
        self.supplied = {name: starter[name] for name in starter if name not in config.submit}
        self.supplied |= _select(source, config.supplied, assignment)

        pinner = Pinner(source, config, say)
        # A stub that is written by hand may have blanks for students to fill, as in `x = `.
        tests = {name: assignment[name] for name in assignment if name not in config.submit}
        _check_syntax(source, tests, stubs, python := pinner.python.path)
        self.cell_checks = Checks(source, config, self.supplied, python)
        # A suite's notebook may have a stub. Any other's checks need the master's own cells.
        self.stubbed = [name for name in config.notebooks if name in assignment]
        if self.stubbed and (self.cell_checks.tests or not config.imported):
            raise UserError(
                f"{source.assignment / self.stubbed[0]}: students get this notebook from its "
                f"master in {source.solution}, with the marked answers taken out. Remove this copy"
            )
        code = under("solution", solution) | under("assignment", assignment | self.cell_checks.code)
        self.libraries = Libraries(source, config, code | under("supplied", self.supplied), python)
        self.pins = pinner.pin(self.libraries)
        self.python = str(pinner.python)
        # An imported test that reads a submitted file must never find its stub instead.
        left_out = {LOCK, *(config.submit if config.imported else ())}
        left_out |= {name for name in assignment if name.startswith("templates/")}
        self.assignment = {name: assignment[name] for name in assignment if name not in left_out}

    def contents(self) -> tuple[Files, dict[str, Any]]:
        """The files that `model/bundle.py` describes, and the manifest, as far as known."""
        files = under("assignment", self.assignment) | under("solution", self.solution)
        files |= self.cell_checks.stored({}) | blanks(self.config, self.starter)
        origins = {}  # The folder that holds each supplied file. Only a stub needs its own copy.
        for name, data in sorted(self.supplied.items()):
            holders = (t for t in ("assignment", "solution") if files.get(f"{t}/{name}") == data)
            origins[name] = next(holders, "starter")
            files[f"{origins[name]}/{name}"] = data
        # setup.sh opens the zip with these before there is an environment. It takes the uv that we
        # have, because an older one might not know where to download the zip's Python.
        installer = [f"{name}=={locks.tested()[name]}" for name in ("tomli", "webencodings")]
        lists = {
            "installer.txt": [*installer, f"uv=={metadata.version('uv')}"],
            "packages.txt": self.config.system_packages,
            "requirements.txt": self.pins,
        }
        files |= {name: "".join(f"{each}\n" for each in lists[name]).encode() for name in lists}
        stock = self.config.stock
        names = (*self.config.submit, *stock.scripts)
        scripts = [Path(name) for name in names if name.endswith(".py")]
        held = [*scripts, *(Path(name) for name in self.supplied if name.endswith(".py"))]
        roots = [root for root in stock.import_path if any(p.is_relative_to(root) for p in held)]
        scripts += [
            s.relative_to(root) for root in roots for s in scripts if s.is_relative_to(root)
        ]
        return files, {
            "format": FORMAT,
            "name": self.source.name,
            "python": self.python,
            "modules": sorted({path.parts[0].removesuffix(".py") for path in scripts}),
            "roots": roots,
            "submit": self.config.submit,
            "folders": self.folders,
            "preload": [],
            "packages": self.libraries.announced,
            "supplied": origins,
            "files": {},
        }


def _read_assignment(source: Source, config: Config) -> Files:
    """The assignment's files, with any replacement data, and with its tables tidied."""
    files = {}
    tables = {f"data/{name}": table for name, table in config.tables.items()}
    for own in files_in(source.assignment):
        name = own.relative_to(source.assignment).as_posix()
        path = source.replacements.get(own, own)
        files[name] = csv_files.clean(path, tables[name]) if name in tables else path.read_bytes()
    return files | _select(source, tables, files)  # Each table has to be there.


def _select(source: Source, names: Iterable[str], *places: Files) -> Files:
    """Each file, or all that is in each folder, from the first of the places that has it."""
    chosen: Files = {}
    for name in names:
        found = ({n: files[n] for n in files if Path(n).is_relative_to(name)} for files in places)
        if not (first := next(filter(None, found), None)):
            raise UserError(
                f"{source.config_file}: it lists {name}, but the assignment has no such file"
            )
        chosen |= first
    return chosen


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
    for name in [] if config.follow_through == ["all"] else config.follow_through:
        paths = [name.rsplit(".", parts)[0].replace(".", "/") + ".py" for parts in (1, 2)]
        if not set(paths) & set(config.submit):
            raise UserError(f"{where}: follow_through: {name} is not a submitted module.function")


def _check_syntax(source: Source, assignment: Files, stubs: Files, python: Path) -> None:
    """The tests must be valid on `python`, and the solution both with its blocks and without."""
    scripts = {source.solution / name: stubs[name] for name in stubs if name.endswith(".py")}
    tests = {source.assignment / n: data for n, data in assignment.items() if n.endswith(".py")}
    texts = {str(path): text_of(path) for path in scripts}
    texts |= {f"{path}: without its solution blocks": decode(scripts[path]) for path in scripts}
    texts |= {str(path): decode(data) for path, data in tests.items() if b"test" in data.lower()}
    for place, (number, reason, line) in remote.call(python, parsing.errors, texts).items():
        if Path(place) in scripts | tests:
            raise UserError(f"{place}, line {number}: {reason}")
        raise UserError(
            f"{place} it is not valid Python ({reason}, at {line!r}). Put markers around whole "
            "statements, at their indent"
        )


def write(folder: Path, files: Files) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def write_manifest(root: Path, manifest: dict[str, Any]) -> None:
    write(root, {"bundle.json": json.dumps(manifest, indent=1).encode()})


def blanks(config: Config, starter: Files) -> Files:
    """The starter's version of each submitted file, by its path in the zip."""
    return under("starter", {name: starter[name] for name in config.submit if name in starter})
