"""The command line. Each command imports what it needs, so that none waits for another's."""

from __future__ import annotations

import io
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from autograder.model.errors import UserError

if TYPE_CHECKING:
    import argparse

    from autograder.model.bundle import Bundle
    from autograder.model.results import GradedTest

_WINDOWS = (
    "building and grading need Linux or macOS. On Windows, run gradepack inside WSL: "
    "`wsl --install` sets it up. The starter and its tests work on Windows as they are"
)


def main(course: str | None = None) -> NoReturn:
    """Without `course`, it is the nearest folder upward that has `assignment/` in it."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Students' text can be anything.
    sandbox = None
    if sys.argv[1:2] == ["grade"] and sys.platform != "win32":
        from autograder.sandbox import Sandbox

        sandbox = Sandbox()  # Grading waits for it, so it starts before anything else.
    from autograder.cli.arguments import parser

    options, here = parser().parse_args(), Path.cwd()
    options.sandbox = sandbox
    found = next(
        (
            folder
            for folder in (here, *here.parents)
            if (folder / "solution").is_dir() and (folder / "assignment").is_dir()
        ),
        here,
    )
    options.course = Path(course) if course else found
    try:
        if sys.platform == "win32":
            raise UserError(_WINDOWS)
        status = _COMMANDS[options.command](options) or 0
        sys.stdout.flush()
    except UserError as error:
        sys.exit(f"gradepack: {str(error).replace(f'{here}{os.sep}', '') if here.name else error}")
    except BrokenPipeError:
        status = 1
    except OSError as error:
        sys.exit(
            f"gradepack: {error.filename}: {error.strerror}"
            if error.filename
            else f"gradepack: {error}"
        )
    except KeyboardInterrupt:
        print("\ngradepack: interrupted; run the same command to go on", file=sys.stderr)
        sys.exit(130)
    if options.command == "grade":
        os._exit(status)  # Everything is written, and unloading the libraries would only take time.
    sys.exit(status)


def _build(options: argparse.Namespace) -> None:
    from autograder.build import course
    from autograder.build.zips import build

    sources = [
        course.Source(options.course, name, options.data)
        for name in options.names or course.names(options.course)
    ]
    if not sources:
        raise UserError(
            f"{options.course} has no assignment/NAME/assignment.toml; make one with `new`"
        )
    if options.data and not any(source.replacements for source in sources):
        raise UserError(
            f"{options.data} has no file with the name of one of the assignment's data files"
        )
    for number, source in enumerate(sources):
        print(
            "\n" * bool(number)
            + build(source, (options.out or options.course / "dist").absolute(), print),
            flush=True,
        )


def _target(options: argparse.Namespace) -> tuple[Bundle, list[Path]]:
    """The autograder to grade with, and where else its secrets lie."""
    from autograder.build import course, installed, staging
    from autograder.model import bundle

    path = Path(options.target)
    if path.is_file() or path.suffix == ".zip":
        found, secrets = bundle.open_zip(path), [path.absolute()]
    else:
        source = course.Source(options.course, options.target)
        found, secrets = staging.staged_bundle(source, print), [source.assignment, source.solution]
    installed.check(found.config, options.target)
    return found, secrets


def _grade(options: argparse.Namespace) -> int:
    from autograder.grading.grader import Grader
    from autograder.model import results

    options.submission.stat()
    bundle, secrets = _target(options)
    checks = _chosen(bundle.tests, options.only) if options.only else bundle.tests
    with Grader(bundle, secrets, options.no_sandbox, options.sandbox) as grader:
        grade = grader.grade(options.submission.absolute(), checks)
    outcome = results.to_gradescope(grade)
    for path in filter(None, (options.json, options.html)):
        path.parent.mkdir(parents=True, exist_ok=True)
    if options.json:
        results.write_json(options.json, outcome)
    if options.html:
        from autograder.classroom import pages

        title = f"{bundle.config.title}: {options.submission.resolve().name}"
        results.write_text(
            options.html, pages.submission(title, outcome, None if options.student_view else grade)
        )
    from autograder.cli.terminal import grade_table

    print(grade_table(bundle.config.title, grade, options.student_view))
    if grade.fault:
        raise UserError(f"the autograder is at fault, so there is no grade: {grade.fault}")
    return 0


def _chosen(checks: list[GradedTest], patterns: list[str]) -> list[GradedTest]:
    chosen = []
    for pattern in patterns:
        found = [check for check in checks if check.matches(pattern)]
        found = found or [check for check in checks if pattern.lower() in check.name.lower()]
        if not found:
            tags = ", ".join(dict.fromkeys(tag for check in checks for tag in check.tags))
            raise UserError(f"no check matches {pattern!r}; the tags are: {tags or 'none'}")
        chosen += found
    return [check for check in checks if check in chosen]


def _grade_all(options: argparse.Namespace) -> int:
    from autograder.classroom import batch

    if options.jobs is not None and options.jobs < 1:
        raise UserError("--jobs must be at least 1")
    bundle, secrets = _target(options)
    run = batch.Batch(bundle, options.export.resolve(), options.out.resolve())
    for line in run.grade(options.jobs, secrets, options.no_sandbox):
        print(line, flush=True)
    print(run.report())
    return 0


def _new(options: argparse.Namespace) -> None:
    from autograder.build.scaffold import new

    for path in new(options.course, options.name, options.notebook):
        print(os.path.relpath(path))
    print(f"\nIt builds as it is: {Path(sys.argv[0]).name} build {options.name}")


def _selftest(options: argparse.Namespace) -> int:
    import subprocess
    import tempfile

    checkout = Path(__file__).parents[2]
    if (checkout / "tests/conftest.py").exists() and (checkout / "build.py").exists():
        return subprocess.call(
            [sys.executable, "-m", "pytest", "-q", "-n", "auto", "--maxprocesses=4"], cwd=checkout
        )
    with tempfile.TemporaryDirectory() as course:
        steps = ["new script", "new notebook --notebook", "build", "grade script solution/script"]
        for step in steps:
            if subprocess.call([sys.executable, "-m", "autograder", *step.split()], cwd=course):
                return 1
    print("gradepack works on this machine.")
    return 0


_COMMANDS = {
    "build": _build,
    "grade": _grade,
    "grade-all": _grade_all,
    "new": _new,
    "selftest": _selftest,
}
