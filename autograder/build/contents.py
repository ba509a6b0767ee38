"""Laying out everything that a build ships."""

from __future__ import annotations

import dataclasses
import hashlib
import json
import sys
from pathlib import Path

from autograder.build import csv_files, documents, installed, leaks, requirements, suite
from autograder.build.course import LOCK, Source, script
from autograder.build.starter import split_solution
from autograder.grading.grader import Grader
from autograder.model import config
from autograder.model.bundle import FORMAT, PACKAGE, Bundle, files_in
from autograder.model.errors import UserError
from autograder.model.results import GradedTest, total

Files = dict[str, bytes]
_BUILD_ONLY = ("templates/", LOCK)
_NOT_ON_GRADESCOPE = ("build/", "classroom/", "cli/", "grading/pool.py", "__main__.py")


def stage(source: Source, folder: Path) -> None:
    settings = config.load(source.config_file)
    installed.check(settings, source.config_file)
    assignment = _assignment(source, settings)
    solution, stubs, answers = split_solution(source.solution)
    for name in settings.submit:
        if name not in solution:
            raise UserError(
                f"{source.config_file}: submit lists {name}, which {source.solution} lacks"
            )
    starter: Files = {}
    for name in settings.starter or [name for name in settings.submit if answers.get(name)]:
        if name not in settings.documents:
            starter |= _select(name, assignment) or _select(name, stubs) or _lacks(source, name)
    supplied = {name: data for name, data in starter.items() if name not in settings.submit}
    for name in settings.supplied:
        supplied |= _select(name, assignment) or _lacks(source, name)

    root = folder / "autograder"
    (root / "supplied").mkdir(parents=True)
    assignment = {n: data for n, data in assignment.items() if not n.startswith(_BUILD_ONLY)}
    files = (
        _under("assignment", assignment)
        | _under("solution", solution)
        | _under("supplied", supplied)
    )
    pins, preload, packages = requirements.resolve(source, settings, solution, assignment)
    manifest = {
        "format": FORMAT,
        "name": source.name,
        "modules": sorted(
            {Path(n).parts[0].removesuffix(".py") for n in settings.submit if n.endswith(".py")}
        ),
        "preload": preload,
        "packages": packages,
        "files": {},
        "checks": [],
    }
    write(root, files | {"bundle.json": json.dumps(manifest).encode()})
    checks = _checks(source, Bundle(root))

    rendered = documents.render(source, Bundle(root), checks)
    starter |= {name: data for name, data in rendered.items() if name in settings.starter}
    leaks.check(source, starter, answers, checks, supplied)
    write(folder / "starter", starter)
    write(folder / "documents", {n: data for n, data in rendered.items() if n not in starter})
    files |= _under("starter", {n: data for n, data in starter.items() if n in settings.submit})
    manifest["files"] = {name: hashlib.sha256(files[name]).hexdigest() for name in sorted(files)}
    manifest["checks"] = list(map(dataclasses.asdict, checks))
    harness = {p.relative_to(PACKAGE).as_posix(): p for p in files_in(PACKAGE) if p.suffix == ".py"}
    files |= {
        f"autograder/{name}": path.read_bytes()
        for name, path in harness.items()
        if not name.startswith(_NOT_ON_GRADESCOPE)
    }
    files |= {name: script(name).read_bytes() for name in ("setup.sh", "run_autograder")}
    files["requirements.txt"] = "".join(f"{pin}\n" for pin in pins).encode()
    files["packages.txt"] = "".join(f"{name}\n" for name in settings.system_packages).encode()
    files["bundle.json"] = json.dumps(manifest, indent=1).encode()
    write(root, files)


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


def _assignment(source: Source, settings: config.Config) -> Files:
    files = {}
    forms = {f"data/{name}": form for name, form in settings.tables.items()}
    for path in files_in(source.assignment):
        name, path = (
            path.relative_to(source.assignment).as_posix(),
            source.replacements.get(path, path),
        )
        files[name] = csv_files.clean(path, forms[name]) if name in forms else path.read_bytes()
    for name in forms.keys() - files.keys():
        _lacks(source, name)
    for key, run in settings.runs.items():
        program = run.command.split()[0]
        if (
            program.endswith(".py")
            and program not in files
            and not (source.solution / program).exists()
        ):
            raise UserError(
                f"{source.config_file}: runs.{key} runs {program}, which does not exist"
            )
    for name in settings.follow_through:
        if name.rpartition(".")[0].replace(".", "/") + ".py" not in settings.submit:
            raise UserError(
                f"{source.config_file}: follow_through: {name} is not a submitted module.function"
            )
    return files


def _checks(source: Source, bundle: Bundle) -> list[GradedTest]:
    """The tests, in the order of `[points]`, with each tag's weights scaled to its points."""
    suite.check(source.assignment, bundle.modules)
    visibility = suite.default_visibility(source.assignment)
    with Grader(bundle, Path(sys.executable), trusted=True) as grader:
        try:
            checks = grader.list_tests()
        except UserError as error:
            raise UserError(f"{source.assignment}: {error}") from None
    if not checks:
        raise UserError(f"{source.assignment} has no tests; they go in files named test*.py")
    checks = [dataclasses.replace(c, visibility=c.visibility or visibility) for c in checks]
    points = bundle.config.points
    if not points:
        return checks
    for check in checks:
        if check.leaderboard is None and len(points.keys() & check.tags) != 1:
            raise UserError(f"{source.config_file}: {check.id} needs exactly one tag from [points]")
    scaled = []
    for tag, worth in points.items():
        group = [check for check in checks if tag in check.tags and check.leaderboard is None]
        group.sort(key=lambda check: check.id.partition("::")[0] not in bundle.config.starter)
        whole, so_far, given = total(check.weight or 0 for check in group), 0.0, 0.0
        if not whole and (worth or not group):
            raise UserError(
                f"{source.config_file}: points.{tag}: no test with a weight has that tag"
            )
        for check in group:
            if check.weight and whole != worth:
                so_far = total([so_far, check.weight])
                reached = worth if so_far == whole else round(worth * so_far / whole, 2)
                check, given = dataclasses.replace(check, weight=total([reached, -given])), reached
            scaled.append(check)
    return scaled + [check for check in checks if check.leaderboard is not None]
