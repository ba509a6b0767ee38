"""Laying out everything that a build ships."""

from __future__ import annotations

import dataclasses
import hashlib
import json
from collections.abc import Callable, Iterable, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

from autograder.build import (
    csv_files,
    documents,
    handouts,
    in_worker,
    leaks,
    lock,
    points,
    remote,
    slips,
    suite,
)
from autograder.build.course import LOCK, SCRIPTS, Files, Source, script
from autograder.build.libraries import Libraries
from autograder.build.notebooks import both_ways, recording
from autograder.build.notebooks.checks import Checks
from autograder.build.requirements import Pinner
from autograder.build.starter import check_syntax, split_solution
from autograder.grading import environment
from autograder.grading.grader import Grader
from autograder.grading.parents import Parents
from autograder.model.bundle import FORMAT, PACKAGE, Bundle, Views
from autograder.model.cache import files_in
from autograder.model.config import Config, load
from autograder.model.errors import UserError
from autograder.model.results import GradedTest
from autograder.sandbox import preload

Say = Callable[[str], None]
_BUILD_ONLY = ("templates/", LOCK)
_NOT_ON_GRADESCOPE = ("build/", "classroom/", "cli/", "grading/pool.py", "__main__.py")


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
    code = _under("solution", solution) | _under("assignment", assignment | checks.code)
    libraries = Libraries(source, config, code | _under("supplied", supplied), pinner.python.path)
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


def stage(draft: Draft, folder: Path, say: Say) -> None:
    """Fill a folder with `autograder/`, `starter/` and `documents/`."""
    source, config, root = draft.source, draft.config, folder / "autograder"
    python = lay_out(draft, root, say)
    tests, views, pruned = _list_all(draft, root, python)
    tests = slips.with_lines_left_out(Bundle(root), python, tests)
    tests = points.apply(tests, config, source.config_file)
    manifest = _manifest(draft) | {"preload": draft.libraries.preload(python)}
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
    write(folder / "starter", starter)
    write(folder / "documents", {name: rendered[name] for name in rendered if name not in starter})

    blanks = _blanks(config, starter)
    files = _assignment_files(draft) | recorded | pruned | blanks
    manifest["files"] = _digests(files | _under("supplied", draft.supplied))
    write(root, blanks | _harness_files() | _manifest_file(manifest))


def lay_out(draft: Draft, root: Path, say: Say) -> Path:
    """Write a bundle that has no tests listed yet, and return the Python that it runs on."""
    files = _assignment_files(draft) | _environment_files(draft)
    files |= draft.cell_checks.stored({}) | _blanks(draft.config, draft.starter)
    write(root, files | _manifest_file(_for_listing(draft)))
    python = environment.provide(Bundle(root), say)
    draft.libraries.check_installed(python)
    return python


def list_directly(draft: Draft, root: Path, python: Path) -> list[GradedTest]:
    """The tests as plain pytest finds them beside the solution, in a bundle from `lay_out`."""
    write(root, _manifest_file(_for_listing(draft) | {"direct": True}))
    tests = _list_tests(draft.source, Bundle(root), python)
    write(root, _manifest_file(_for_listing(draft)))
    in_worker.check_patterns(draft.source, draft.config, [*draft.cell_checks.tests, *tests])
    return slips.with_lines_left_out(Bundle(root), python, in_worker.choose(draft.config, tests))


def for_isolated_tests(
    draft: Draft, root: Path, python: Path, tests: Sequence[GradedTest], say: Say
) -> Bundle:
    """A bundle that can run the isolated ones among some tests, and nothing else."""
    lay_out(draft, root, say)
    manifest = _for_listing(draft) | {"preload": draft.libraries.preload(python)}
    views: Views = {}
    pruned: Files = {}
    if any(test.in_worker for test in tests):
        views, pruned = _make_views(draft, tests, python, runner_only=True)
    write(root, pruned | _manifest_file(manifest | {"views": views}))
    return Bundle(root)


def _make_views(
    draft: Draft, tests: Sequence[GradedTest], python: Path, runner_only: bool = False
) -> tuple[Views, Files]:
    students_have = [*draft.config.submit, *draft.supplied]
    return in_worker.make_views(
        draft.source, draft.assignment, students_have, tests, python, runner_only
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


def _list_all(draft: Draft, root: Path, python: Path) -> tuple[list[GradedTest], Views, Files]:
    """The check cells and the tests in files, with any views and pruned files of the latter."""
    cells = draft.cell_checks.tests
    if cells and not any(name.endswith(".py") and "test" in name for name in draft.assignment):
        in_worker.check_patterns(draft.source, draft.config, cells)
        return cells, {}, {}
    if not draft.config.in_worker:
        return [*cells, *_list_isolated(draft.source, Bundle(root), python)], {}, {}
    tests, views, pruned = _list_both_kinds(draft, root, python)
    return [*cells, *tests], views, pruned


def _run_masters(
    draft: Draft, root: Path, python: Path, manifest: dict[str, Any]
) -> tuple[Draft, Files]:
    """Record the masters' values, and finish the notebooks. This also gives the zip's record."""
    write(root, _manifest_file(manifest | {"recording": True}))
    found = recording.record(draft.source, Bundle(root), python)
    stored = draft.cell_checks.stored(found.values)
    write(root, stored | _manifest_file(manifest))
    if found.not_isolated:
        raise both_ways.refusal(draft.source, Bundle(root), python, found.not_isolated)
    finished = draft.cell_checks.finish(Bundle(root).tests, found.values, python)
    solution = {name: each.solution.encode() for name, each in finished.items()}
    starter = {name: finished[name].starter.encode() for name in finished if name in draft.starter}
    write(root, _under("solution", solution))
    solution, starter = draft.solution | solution, draft.starter | starter
    return dataclasses.replace(draft, solution=solution, starter=starter), stored


def _list_both_kinds(
    draft: Draft, root: Path, python: Path
) -> tuple[list[GradedTest], Views, Files]:
    """The tests, their views, and the pruned files that this has added to the bundle."""
    source, manifest = draft.source, _for_listing(draft)
    direct = list_directly(draft, root, python)
    views, pruned = _make_views(draft, direct, python)
    write(root, pruned | _manifest_file(manifest | {"views": views}))
    any_isolated = not all(test.in_worker for test in direct)
    isolated = _list_isolated(source, Bundle(root), python) if any_isolated else []
    write(root, _manifest_file(manifest))  # Documents are made from the files as written.
    return in_worker.merge(direct, isolated), views, pruned


def _list_isolated(source: Source, bundle: Bundle, python: Path) -> list[GradedTest]:
    listed = bundle.config.in_worker
    remote.call(python, suite.check, bundle.assignment, source.assignment, bundle.modules, listed)
    return _list_tests(source, bundle, python)


def _list_tests(source: Source, bundle: Bundle, python: Path) -> list[GradedTest]:
    """The tests that a runner finds, each with its final visibility."""
    visibility = remote.call(python, suite.default_visibility, source.assignment)
    with Parents(bundle, python) as parents:
        try:
            tests = Grader(parents, trusted=True).list_tests()
        except UserError as error:
            raise UserError(f"{source.assignment}: {error}") from None
    if imported := bundle.config.imported:
        tests = [test for test in tests if not any(map(test.matches, imported.leave_out))]
    if not (tests or bundle.cell_checks):
        raise UserError(
            f"{source.assignment} has no tests; they go in files named test*.py, "
            "or in a notebook's CHECK cells"
        )
    # A suite's default hides rows of the results, and a leaderboard's test has no row.
    usual = {True: visibility, False: "visible"}
    return [
        dataclasses.replace(test, visibility=test.visibility or usual[test.leaderboard is None])
        for test in tests
    ]


def _manifest(draft: Draft) -> dict[str, Any]:
    """`bundle.json`, without the parts that take the environment to find out."""
    scripts = [Path(name) for name in draft.config.submit if name.endswith(".py")]
    return {
        "format": FORMAT,
        "name": draft.source.name,
        "python": draft.python,
        "modules": sorted({path.parts[0].removesuffix(".py") for path in scripts}),
        "preload": [],
        "packages": draft.libraries.announced,
        "supplied": {name: _origin(draft, name) for name in sorted(draft.supplied)},
        "files": {},
        "checks": [],
    }


def _for_listing(draft: Draft) -> dict[str, Any]:
    """The top level of a test file may use a notebook, or ask for a value from its master."""
    notebooks = {"preload": ["IPython"], "recording": True} if draft.config.notebooks else {}
    return _manifest(draft) | notebooks


def _blanks(config: Config, starter: Files) -> Files:
    return _under("starter", {name: starter[name] for name in config.submit if name in starter})


def _origin(draft: Draft, name: str) -> str:
    """The folder of the zip that holds a supplied file. Only a stub needs a copy of its own."""
    if draft.assignment.get(name) == draft.supplied[name]:
        return "assignment"
    return "solution" if draft.solution.get(name) == draft.supplied[name] else "starter"


def _assignment_files(draft: Draft) -> Files:
    stubs = {n: data for n, data in draft.supplied.items() if _origin(draft, n) == "starter"}
    files = _under("assignment", draft.assignment) | _under("solution", draft.solution)
    return files | _under("starter", stubs)


def _environment_files(draft: Draft) -> Files:
    # setup.sh opens the zip with these before there is an environment. It takes the uv that we
    # have, because an older one might not know where to download the zip's Python.
    installer = [f"{name}=={lock.tested()[name]}" for name in ("tomli", "webencodings")]
    return {
        "installer.txt": _as_lines([*installer, f"uv=={metadata.version('uv')}"]),
        "packages.txt": _as_lines(draft.config.system_packages),
        "requirements.txt": _as_lines(draft.pins),
    }


def _harness_files() -> Files:
    paths = {path.relative_to(PACKAGE).as_posix(): path for path in files_in(PACKAGE)}
    files = {
        f"autograder/{name}": path.read_bytes()
        for name, path in paths.items()
        if name.endswith(".py") and not name.startswith(_NOT_ON_GRADESCOPE)
    }
    return files | {name: script(name).read_bytes() for name in SCRIPTS}


def _manifest_file(manifest: dict[str, Any]) -> Files:
    return {"bundle.json": json.dumps(manifest, indent=1).encode()}


def _digests(files: Files) -> dict[str, str]:
    return {name: hashlib.sha256(files[name]).hexdigest() for name in sorted(files)}


def _as_lines(items: Iterable[str]) -> bytes:
    return "".join(f"{item}\n" for item in items).encode()


def write(folder: Path, files: Files) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def _under(folder: str, files: Files) -> Files:
    return {f"{folder}/{name}": data for name, data in files.items()}


def _select(name: str, files: Files) -> Files:
    """A file, or all that is in a folder."""
    return {path: data for path, data in files.items() if Path(path).is_relative_to(name)}


def _lacks(source: Source, name: str) -> Files:
    raise UserError(f"{source.config_file}: it lists {name}, but the assignment has no such file")
