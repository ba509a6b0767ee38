"""The usual ways of running a suite that has no `run_autograder`. The import tries each in turn."""

from __future__ import annotations

import posixpath
import re
import shlex
from collections import Counter
from pathlib import PurePosixPath

from autograder.builder.course import Files

TEST_FILE = re.compile(r"(.*/)?(test[^/]*|[^/]*_test)\.py")
_FOR_PYTEST = re.compile(r"(.*/)?(test_[^/]*|[^/]*_test)\.py")
DEFINES_TEST = re.compile(rb"(?m)^\s*(async )?def test")
_RUNS_TESTS = re.compile(rb"(?m)^(?!\s*class ).*(TestRunner\(|testRunner=)")


def test_files(suite: Files) -> list[str]:
    """The files that may hold tests. Only the run shows which of them do."""
    code = [file for file in suite if file.endswith(".py")]
    tests = [file for file in code if TEST_FILE.fullmatch(file) or b"TestCase" in suite[file]]
    tests = tests or [file for file in code if DEFINES_TEST.search(suite[file])]
    return tests or (code if _sets(suite, b"python_files") else [])


def scripts(suite: Files, given: Files, tests: list[str]) -> list[str]:
    """Each is a `run_autograder`. The first are plain, and the later ones supply what a course's
    instructions may have asked for: another folder, an import path, or a plugin for pytest."""
    chosen = [] if _sets(suite, b"python_files") else [*filter(TEST_FILE.fullmatch, tests)] or tests
    pytest = shlex.join(["-m", "pytest", *chosen])
    plain = [_script(command) for command in (_own_runner(suite, tests), pytest) if command]

    home = _home(suite, given)
    code = [PurePosixPath(home, name) for name in given if name.endswith(".py")]
    packages = {
        path.parent for path in (*code, *map(PurePosixPath, suite)) if path.stem == "__init__"
    }
    roots = sorted({folder for path in code for folder in path.parents} - packages)
    roots += sorted({PurePosixPath(file).parent for file in tests} - {*roots})  # As for unittest.
    path = (
        ":".join(f"/autograder/source/{root}" for root in roots)
        if any(r.name for r in roots)
        else ""
    )
    options = ["-oaddopts="] if _sets(suite, b"addopts") else []
    adapted = []
    for folder in (".", _common([*tests, *map(str, code)]), _common(tests)):
        files = [posixpath.relpath(f"/{file}", f"/{folder}") for file in chosen]
        adapted.append(_script(shlex.join(["-m", "pytest", *options, *files]), home, folder, path))
    # Exercises in folders of their own may have modules of one name, so each file runs alone.
    apart = ""
    for file in map(PurePosixPath, chosen if len(chosen) > 1 else ()):
        top = next((each for each in file.parents if each not in packages), PurePosixPath())
        command = shlex.join(["-m", "pytest", *options, str(file.relative_to(top))])
        apart += f"({_script(command, home, str(top))})\n"
    # A file may set its tests up only when it is run as a program.
    programs = [file for file in chosen if DEFINES_TEST.search(suite[file])]
    last = "".join(f"({_script(shlex.quote(file), home)})\n" for file in programs)
    last *= all(b"__main__" in suite[file] for file in programs)
    # A file such as testing.py may be a helper or a scrap, which pytest by itself passes over.
    usual = list(filter(_FOR_PYTEST.fullmatch, chosen))
    fewer = scripts(suite, given, usual) if usual and usual != chosen else []
    return list(dict.fromkeys(filter(None, [*plain, *adapted, apart, last, *fewer])))


def _script(command: str, home: str = ".", folder: str = ".", path: str = "") -> str:
    home, folder = (shlex.quote(str(PurePosixPath("source", each))) for each in (home, folder))
    setting = f"PYTHONPATH={shlex.quote(path)} " if path else ""
    return f"cp -R submission/. {home}\ncd {folder}\n{setting}python3 {command}\n"


def _own_runner(suite: Files, tests: list[str]) -> str:
    code = [file for file in suite if file.endswith(".py")]
    others = [file for file in code if file not in tests or not DEFINES_TEST.search(suite[file])]
    if runners := [file for file in others if _RUNS_TESTS.search(suite[file])]:
        package, is_main, _ = (runner := min(runners, key=len)).partition("/__main__.py")
        command = shlex.join(["-m", package.replace("/", ".")] if is_main else [runner])
        return f"{command} > ../results/results.json"
    assembles = any(b"def load_tests(" in suite[file] for file in tests)
    return shlex.join(["-m", "unittest", *tests]) if assembles else ""


def _home(suite: Files, given: Files) -> str:
    """The suite's folder that has most of the solution's files by name, as it has their stubs."""
    homes = Counter({".": len(given.keys() & suite.keys())})
    for file in sorted(suite, key=len):
        homes.update(file[: -len(name) - 1] for name in given if file.endswith(f"/{name}"))
    return homes.most_common(1)[0][0]


def _common(files: list[str]) -> str:
    return posixpath.commonpath(map(posixpath.dirname, files)) or "."


def _sets(suite: Files, setting: bytes) -> bool:
    """Whether pytest's settings mention this one."""
    return any(setting in suite[file] for file in suite if file.endswith((".ini", ".cfg", ".toml")))
