"""Writing an assignment's check.py from the one beside this file, and trying it out."""

from __future__ import annotations

import os
import pprint
import re
import subprocess
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from autograder.builder.assembly import digests
from autograder.builder.course import Files, Source, cells, read
from autograder.builder.draft import write
from autograder.model import storage
from autograder.model.bundle import Bundle
from autograder.model.cell_checks import NOT_RUN
from autograder.model.errors import UserError
from autograder.model.markers import PLACEHOLDER
from autograder.model.text import decode
from autograder.values import rules

EXTRA = "extra_checks.py"
_NAMES = {"check", "check_work", "check_my_work"}  # The script takes the shortest that is free.
_TO_START = 20  # The seconds that a laptop may need to load the libraries.


def add(
    source: Source, bundle: Bundle, python: Path, starter_zip: Path, given: Files
) -> tuple[Path, list[str]]:
    """Put the script in with the `given` files. Gives its zip of the solution, and notes."""
    solution = read(bundle.solution)
    work = solution | given | {name: solution[name] for name in bundle.config.submit}
    taken = {Path(each.lower()).stem for each in [*work, *bundle.modules] if "/" not in each}
    name = f"{min(_NAMES - taken, key=len)}.py"
    notes = [] if name == "check.py" else [f"The course has a check.py, so ours is {name}."]
    steps, settings = list(_steps(bundle, given, work)), _settings(bundle, python, given)

    def run(files: Files, steps: list[Any]) -> tuple[Path, str]:
        """The folder in which the script ran, and its output if it failed."""

        def fill(folder: Path) -> None:
            plain = {key: value for key, value in os.environ.items() if key[:6] != "PYTHON"}
            write(folder, files)
            done = subprocess.run([python, "-Xutf8", folder / name], env=plain, capture_output=True)
            (folder / ".said").write_bytes(done.stdout + done.stderr if done.returncode else b"")

        files = files | {name: _script(name, settings | {"STEPS": steps}).encode()}
        # No hidden test is among these files, so an edit of one runs nothing again.
        folder = storage.cached((python, digests(files)), fill, of=(name, source))
        return folder, (folder / ".said").read_text("utf-8")

    # Some tests work only in the grader, and must not stop a student whose work is right.
    for step in [step for step in steps if EXTRA not in step] if run(work, steps)[1] else []:
        if said := run(work, [step])[1]:
            steps.remove(step)
            notes.append(
                f"{name} leaves out a step that the solution fails outside the grader:\n{said}"
            )
    folder, said = run(work, steps)
    if said:
        raise UserError(f"{source.assignment}: {name} fails on the solution:\n{said}")
    if not run(given, steps)[1]:
        notes.append(f"{name} finds nothing wrong with the starter. Add a check to {EXTRA}.")
    with zipfile.ZipFile(starter_zip, "a") as archive:
        member = zipfile.ZipInfo(name, (2000, 1, 1, 0, 0, 0))
        member.external_attr = 0o100644 << 16
        archive.writestr(member, (folder / name).read_bytes())
    return folder / "submission.zip", notes


def _script(name: str, settings: dict[str, Any]) -> str:
    """The template, with the settings and the shared rules in place of its imports of ours."""
    text = Path(__file__).with_name("check.py").read_text("utf-8").replace("check.py", name)
    text = re.sub(r"(from autograder.*\n)+", f"{NOT_RUN = }\n{PLACEHOLDER = }\n", text)
    shared = Path(rules.__file__).read_text("utf-8").partition('"""\n')[2]
    text = re.sub(r"\brules\.", "", text).replace("\nif __name__", f"{shared}\n\nif __name__")
    for key, value in settings.items():
        before, after = re.split(rf"(?m)^{key}:.*", text)
        text = f"{before}{key} = {pprint.pformat(value, width=96, compact=True)}{after}"
    return text


def _settings(bundle: Bundle, python: Path, given: Files) -> dict[str, Any]:
    submit, installed = bundle.config.submit, python.parents[1].glob("lib/*/site-packages/[!_]*")
    modules = {p.name.partition(".")[0] for p in installed if p.suffix in ("", ".py", ".so")}
    names = [*given, *(path.name for path in bundle.supplied.glob("*"))]
    code = {name: rules.fingerprints(_code(name, given)) for name in names if name.endswith(".py")}
    return {
        "SUBMIT": [*submit, *bundle.folders],
        "GIVEN": {name: code.get(name, []) for name in names if name not in submit},
        "PYTHON": tuple(map(int, bundle.python.split(".")[:2])),
        "PACKAGES": ", ".join(bundle.packages) or "no package",
        "MODULES": sorted(filter(str.isidentifier, modules)),
    }


def _code(name: str, files: Files) -> Iterator[str]:
    """The text of a file or of a notebook's code cells, or all of those in a folder."""
    for file in files:
        if file == name or (name.endswith("/") and file.startswith(name)):
            for kind, text, _ in cells(file, files[file]):
                yield text if kind == "code" or not file.endswith(".ipynb") else ""


def _steps(bundle: Bundle, given: Files, work: Files) -> Iterator[list[Any]]:
    """In the order in which a student should mend things."""
    config = bundle.config

    def seconds(*limits: float | None) -> int:
        return round(2 * max([config.limits.seconds, *filter(None, limits)]) + _TO_START)

    def changed(title: str, name: str) -> Iterator[list[Any]]:
        blank = rules.fingerprints(_code(name, given))
        if rules.is_started(_code(name, work), blank):
            yield [title, 0, "changed", name, blank]

    code = [name for name in config.submit if name.endswith((".py", ".ipynb"))]
    for name in dict.fromkeys(next(filter(n.startswith, bundle.folders), n) for n in code):
        yield from changed(f"{name} has your code", name)
    yield ["The code is valid, and imports only what the grader has", 0, "importable", ""]
    if quiet := [name for name, rule in bundle.rules.items() if rule == "quiet"]:
        yield [f"Importing {' or '.join(quiet)} does nothing", seconds(), "quiet", *quiet]
    needed = [t for t in bundle.tests if t.visible and t.file in given and not t.bonus]
    for file in dict.fromkeys(test.file for test in needed):
        tests, text = [t for t in needed if t.file == file], "".join(_code(file, given))
        names = list(dict.fromkeys(test.function.partition("::")[2] for test in tests))
        is_plain = "TestCase" in text and "pytest" not in text and all("::" in n for n in names)
        limit = seconds(*(test.limits.get("seconds") for test in tests))
        if not file.endswith(".ipynb"):
            yield [f"The tests in {file}", limit, "public_tests", file, names, not is_plain]
        elif titles := [test.name for test in tests if f"# CHECK: {test.name}" in text]:
            yield [f"The checks in {file}, from a clean start", limit, "notebook", file, titles]
    if EXTRA in given:
        longest = seconds(*(run.seconds for run in config.runs.values()))
        values = {key: value for key, value in config.values.items() if key in decode(given[EXTRA])}
        yield ["The assignment's own checks", longest, "extra_checks", EXTRA, values]
    for name in (name for name in config.submit if not name.endswith(".py")):
        title, blank = f"{name} is filled in", decode(given.get(name, b""))
        if PLACEHOLDER in blank or name in bundle.rules:
            words = int(bundle.rules.get(name, 0))
            yield [title, 0, "answered", name, "" if name in config.notebooks else blank, words]
        elif name not in config.notebooks:
            yield from changed(title, name)
