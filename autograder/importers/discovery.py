"""Finding a suite's test files and its import path, as its own runner would."""

from __future__ import annotations

import posixpath
import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from autograder.builder import remote
from autograder.importers import assembled
from autograder.importers.folders import Folder

_USUAL = ("test*.py", "*_test.py")
_PYTEST_SETTINGS = ("pytest.ini", "pyproject.toml", "setup.cfg", "tox.ini")
_ON_GRADESCOPE = "/autograder/source"


@dataclass(frozen=True)
class Discovery:
    tests: list[str]
    scripts: list[str]  # These run the tests with gradescope-utils, and give their visibility.
    import_path: list[str]


def discover(suite: Folder, python: Path) -> tuple[Folder, Discovery]:
    """The suite, with a test file added for any tests that its code assembles, and its parts."""
    scripts = [name for name in suite.outlines if "JSONTestRunner(" in suite.text(name)]
    scripts = [name for name in scripts if name in suite.text("run_autograder")] or scripts
    tests = _test_files(suite, scripts)
    texts = {name: suite.text(name) for name in (*scripts, *tests) if name in suite.outlines}
    if made := remote.call(python, assembled.test_files, texts):
        suite |= Folder.parse({name: text.encode() for name, text in made.values()}, python)
        # A script that assembles its suite runs no other tests.
        tests = [name for name in scripts if name in made] or tests
        tests = [made[name][0] if name in made else name for name in tests]
    folders = [*map(_inside, _pytest_setting(suite, "pythonpath")), *_with_siblings(suite, tests)]
    return suite, Discovery(sorted(tests), scripts, [f for f in dict.fromkeys(folders) if f != "."])


def _test_files(suite: Folder, scripts: list[str]) -> list[str]:
    code = [name for name in suite.files if name.endswith(".py")]
    searches = [
        (_inside(folder), pattern)
        for name in scripts
        for folder, pattern in suite.outlines[name]["discovers"]
    ]
    tests = [name for name in code if any(_finds(name, *search) for search in searches)]
    if not tests:
        patterns = [*_USUAL, *_pytest_setting(suite, "python_files")]
        tests = [name for name in code if any(_finds(name, ".", each) for each in patterns)]
    return tests or [name for name, outline in suite.outlines.items() if outline["has_test_case"]]


def has_usual_name(file: str) -> bool:
    """Whether gradepack takes a file for one of tests without being told."""
    return not file.startswith("data/") and any(_finds(file, ".", each) for each in _USUAL)


def _finds(file: str, folder: str, pattern: str) -> bool:
    path = PurePosixPath(file)
    return path.is_relative_to(folder) and fnmatchcase(path.name, pattern)


def _inside(folder: str) -> str:
    return posixpath.normpath(folder.removeprefix(_ON_GRADESCOPE).lstrip("/"))


def _pytest_setting(suite: Folder, name: str) -> list[str]:
    """The words of a setting that is on one line, as an INI or a TOML file has it."""
    text = "\n".join(map(suite.text, _PYTEST_SETTINGS))
    values = re.findall(rf"^{name}\s*=(.*)", text, re.MULTILINE)
    return [word for value in values for word in re.findall(r"[\w./*-]+", value)]


def _with_siblings(suite: Folder, tests: list[str]) -> list[str]:
    """The folders whose modules the tests import by their bare names."""
    tops = {module.partition(".")[0] for module in suite.only(tests).imports()}
    folders = sorted({str(folder) for name in tests for folder in PurePosixPath(name).parents})
    return [
        folder
        for folder in folders
        if any(
            f"{folder}/{top}{ending}" in suite.files
            for top in tops
            for ending in (".py", "/__init__.py")
        )
    ]
