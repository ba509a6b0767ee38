"""A suite's files: which of them some code refers to, and which its own runner takes for tests."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from autograder.builder import remote
from autograder.builder.course import Files
from autograder.importers import outlines
from autograder.importers.outlines import Outline
from autograder.model.text import decode

_ASSEMBLED_ENDING = Path(__file__).with_name("assembled_ending.txt")
_MOST_WILDCARDS = 4  # A text with more is no file name, and is slow to match.
_WORD = re.compile(r"[\w./*-]+")
_USUAL = ("test*.py", "*_test.py")
_PYTEST_SETTINGS = ("pytest.ini", "pyproject.toml", "setup.cfg", "tox.ini")
_ON_GRADESCOPE = "/autograder/source"


@dataclass(frozen=True)
class FileSet:
    files: Files
    outlines: dict[str, Outline]

    @classmethod
    def parse(cls, files: Files, python: Path) -> FileSet:
        code = {name: decode(data) for name, data in files.items() if name.endswith(".py")}
        return cls(files, remote.call(python, outlines.of_all, code))

    def only(self, names: Collection[str]) -> FileSet:
        return FileSet(
            {name: data for name, data in self.files.items() if name in names},
            {name: outline for name, outline in self.outlines.items() if name in names},
        )

    def __or__(self, other: FileSet) -> FileSet:
        return FileSet(self.files | other.files, self.outlines | other.outlines)

    def text(self, name: str) -> str:
        return decode(self.files.get(name, b""))

    def imports(self) -> set[str]:
        return {module for outline in self.outlines.values() for module in outline["imports"]}

    def texts(self) -> set[str]:
        """The strings of its code, and the file names among their words and its shell scripts'."""
        texts = {text for outline in self.outlines.values() for text in outline["texts"]}
        scripts = [self.text(name) for name in self.files if name.endswith(".sh")]
        words = {word for text in (*texts, *scripts) for word in _WORD.findall(text)}
        return texts | {word for word in words if "." in word.strip(".")}

    def used_by(self, users: FileSet, loosely: bool = False) -> set[str]:
        """The files that `users` import or name, and those that these do in turn.

        With `loosely`, a name counts even if a part of it is only known at run time.
        """
        found: set[str] = set()
        while more := self.only(self.files.keys() - found)._named_by(users, loosely):
            found |= more
            users = self.only(more)
        return found

    def _named_by(self, users: FileSet, loosely: bool) -> set[str]:
        texts = users.texts()
        ends = {text.rstrip("/").rpartition("/")[2] for text in texts}
        # A string can name a module too, as in patch("shop.cart.total") or import_module("shop").
        modules = _with_packages({*users.imports(), *(text for text in texts if "." in text)})
        return {
            name
            for name in self.files
            if not modules.isdisjoint(module_names(name))
            or (not name.endswith("__init__.py") and _is_named(name, ends, loosely))
        }


def _is_named(file: str, texts: set[str], loosely: bool) -> bool:
    """Whether the texts have a file's name or stem, or a pattern and the parts that fill it."""
    path = PurePosixPath(file)
    if path.name in texts or (path.stem in texts and not path.stem.isdigit()):
        return True
    patterns = [t for t in texts if 0 < t.count("*") <= _MOST_WILDCARDS and re.search(r"[\w.]", t)]
    found = (re.fullmatch("(.*)".join(map(re.escape, p.split("*"))), path.name) for p in patterns)
    return any(match and (loosely or texts.issuperset(match.groups())) for match in found)


def module_names(file: str) -> list[str]:
    """The names under which a file can be imported, if any of its folders may be on the path."""
    if not file.endswith(".py"):
        return []
    parts = PurePosixPath(file.removesuffix(".py").removesuffix("/__init__")).parts
    return [".".join(parts[start:]) for start in range(len(parts))]


def _with_packages(modules: Iterable[str]) -> set[str]:
    split = [module.split(".") for module in modules]
    return {".".join(parts[:end]) for parts in split for end in range(1, len(parts) + 1)}


@dataclass(frozen=True)
class Discovery:
    tests: list[str]
    scripts: list[str]  # A script runs the tests with gradescope-utils, and sets their visibility.
    import_path: list[str]


def discover(suite: FileSet, python: Path) -> tuple[FileSet, Discovery]:
    """The suite, with a test file added for any tests that its code assembles, and its parts."""
    scripts = [name for name in suite.outlines if "JSONTestRunner(" in suite.text(name)]
    scripts = [name for name in scripts if name in suite.text("run_autograder")] or scripts
    tests = _test_files(suite, scripts)
    assembling = suite.only([*scripts, *tests]).outlines.items()
    if made := {f: _file_for(f, each["assembles"]) for f, each in assembling if each["assembles"]}:
        suite |= FileSet.parse({name: text.encode() for name, text in made.values()}, python)
        # A script that assembles its suite runs no other tests.
        tests = [name for name in scripts if name in made] or tests
        tests = [made[name][0] if name in made else name for name in tests]
    folders = [*map(_inside, _pytest_setting(suite, "pythonpath")), *_with_siblings(suite, tests)]
    return suite, Discovery(sorted(tests), scripts, [f for f in dict.fromkeys(folders) if f != "."])


def _file_for(assembler: str, code: str) -> tuple[str, str]:
    """The name and text of a file in which pytest finds the tests that some code assembles."""
    path = PurePosixPath(assembler)
    heading = f'"""The tests that {path.name} assembles. `gradepack import` wrote this."""'
    text = f"{heading}\n\nimport unittest\n{code}\n{_ASSEMBLED_ENDING.read_text()}"
    return str(path.with_name(f"test_from_{path.name}")), text


def _test_files(suite: FileSet, scripts: list[str]) -> list[str]:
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


def _pytest_setting(suite: FileSet, name: str) -> list[str]:
    """The words of a setting that is on one line, as an INI or a TOML file has it."""
    text = "\n".join(map(suite.text, _PYTEST_SETTINGS))
    values = re.findall(rf"^{name}\s*=(.*)", text, re.MULTILINE)
    return [word for value in values for word in re.findall(r"[\w./*-]+", value)]


def _with_siblings(suite: FileSet, tests: list[str]) -> list[str]:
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
