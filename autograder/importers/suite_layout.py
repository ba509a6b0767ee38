"""Deciding what becomes of each file of a suite and of its solution.

No copy of the solution may reach students, so copies are told from stubs and from given code.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from autograder.importers.suite_files import Discovery, FileSet, has_usual_name, module_names

_TAKEN_FROM_SUBMISSION = re.compile(r"submission\"?/([\w./*?-]+)")
_SCAFFOLDING = ("run_autograder", "setup.sh", "requirements*", "Makefile", "Dockerfile", "Pipfile*")
# Files of these kinds can hold a solution in a form that is hard to recognise, so they are kept
# only if the tests name them. Any other file may be data that the tests find by listing a folder.
_KEPT_IF_NAMED = (
    *("*.py", "*.py?", "*.py.*", "*.ipynb", "*.sh", "*.zip", "*.tar*", "*.tgz"),
    *("*.md", "*.pdf", "*.html", "*.tex", "*.docx", "*.ini", "*.cfg", "*.toml"),
    *("README*", "*.patch", "*.diff", *_SCAFFOLDING),
)
_PACKAGE_FILES = ("conftest.py", "__init__.py")
# Lines that are shorter than this, such as `else:`, are in every program.
_TELLING_LENGTH = 8
_COPIED_SHARE = 0.6
_NOT_TELLING = ("#", "import", "from", "def", "class", "@", "if__name__")


@dataclass(frozen=True)
class SuiteLayout:
    assignment: FileSet
    solution: FileSet  # The files that students submit.
    stubs: FileSet
    tests: list[str]
    supplied: list[str]
    references: list[str]  # Copies of the solution that are kept, since the tests use them.
    left_out: list[str]


def arrange(suite: FileSet, given: FileSet, found: Discovery) -> SuiteLayout:
    """`given` is the whole folder of the solution, which may hold more than is submitted."""
    solution = given.only(_submitted(suite, given, found))
    stubs = suite.only([name for name in solution.files if _is_stub(name, suite, solution)])
    # The solution's folder may be the only one to have a data file that its code reads.
    rest = given.only(given.used_by(solution)) | suite
    rest = _without_attempts(rest, solution)
    for_tests = _for_tests(rest, found)
    suspects = {name for name in rest.files if _may_hold_solution(name, rest, solution)}
    suspects -= set(found.tests)
    others = rest.only(rest.files.keys() - {*suspects, *found.tests, *found.scripts})
    supplied = others.used_by(solution) | others.used_by(stubs)
    data = {name for name in others.files if _may_be_data(name, suite, solution)}
    kept = {*for_tests, *supplied, *data}
    return SuiteLayout(
        assignment=rest.only(kept),
        solution=solution,
        stubs=stubs,
        tests=found.tests,
        supplied=sorted(supplied),
        references=sorted(suspects & kept),
        left_out=sorted(suite.files.keys() - {*kept, *stubs.files}),
    )


def _without_attempts(suite: FileSet, solution: FileSet) -> FileSet:
    """Drop each version of a submitted file, unless it is imported from a folder of its own."""
    versions = {name for name in suite.files if _is_version_of(name, solution)}
    imports = suite.imports()
    imported = {name for name in versions if imports.intersection(module_names(name)[:-1])}
    return suite.only(suite.files.keys() - versions | imported - solution.files.keys())


def _for_tests(suite: FileSet, found: Discovery) -> set[str]:
    """The test files, what pytest loads with them, and all that those import or name."""
    folders = {folder for name in found.tests for folder in PurePosixPath(name).parents}
    loaded = {str(folder / name) for folder in folders for name in _PACKAGE_FILES}
    own = suite.only({*found.tests, *loaded})
    return {*own.files, *found.scripts, *suite.used_by(own, loosely=True)}


def _submitted(suite: FileSet, given: FileSet, found: Discovery) -> set[str]:
    """The solution's files that the suite asks for, and the code that those need."""
    in_both = {name for name, data in given.files.items() if suite.files.get(name) == data}
    test_folders = {str(PurePosixPath(name).parent) for name in found.tests} - {"."}
    own = {name for name in in_both if str(PurePosixPath(name).parent) in test_folders}
    own |= {name for name in given.files if _is_for_testing(name, found)}
    candidates = given.only(given.files.keys() - own)
    rest = _without_attempts(suite, candidates)
    tests = rest.only(_for_tests(rest, found))

    patterns = _TAKEN_FROM_SUBMISSION.findall(suite.text("run_autograder"))
    demanded = {*patterns, *(name for each in tests.outlines.values() for name in each["checked"])}
    demanded &= candidates.files.keys()
    used = candidates.used_by(tests | candidates.only(demanded))
    used = used or candidates.used_by(tests, loosely=True)
    # A module in both folders is either given to students or a copy of the solution. It is taken
    # for a copy, which is never handed out, unless the suite shows that it is given.
    is_handout = any(_is_stub(name, suite, candidates) for name in used)
    for name in used & in_both:
        is_copied = any(fnmatchcase(name, pattern) or pattern == "." for pattern in patterns)
        if not name.endswith(".py") or is_handout or (patterns and not is_copied):
            used.remove(name)
    # Data that only the solution's code names is supplied to students, and not asked of them.
    data = candidates.only([name for name in used if not name.endswith(".py")])
    used -= data.files.keys() - data.used_by(tests)
    matching = {name for name in candidates.files for p in patterns if fnmatchcase(name, p)}
    return demanded | used or matching


def _is_for_testing(name: str, found: Discovery) -> bool:
    is_conftest = PurePosixPath(name).name == "conftest.py"
    return name in (*found.tests, *found.scripts) or has_usual_name(name) or is_conftest


def _may_be_data(name: str, suite: FileSet, solution: FileSet) -> bool:
    path = PurePosixPath(name)
    attempts = [each for each in suite.files if _is_version_of(each, solution)]
    folders = {PurePosixPath(each).parent for each in attempts if each not in solution.files}
    if path.parent in folders or any("solution" in part.lower() for part in path.parts):
        return False
    return not any(fnmatchcase(path.name, pattern) for pattern in _KEPT_IF_NAMED)


def _may_hold_solution(name: str, suite: FileSet, solution: FileSet) -> bool:
    """Whether a file is named as a solution is, or has most of the lines of one of its files."""
    if _is_version_of(name, solution) or (name.endswith(".py") and "solution" in name.lower()):
        return True
    text = "".join(suite.text(name).replace('\\"', '"').split())  # Notebooks escape their quotes.
    for own, data in solution.files.items():
        lines = _telling_lines(solution.text(own))
        if data.strip() and data.split() == suite.files[name].split():
            return True
        if len(lines) > 1 and sum(line in text for line in lines) > _COPIED_SHARE * len(lines):
            return True
    return False


def _is_version_of(name: str, solution: FileSet) -> bool:
    """Whether a file has the name of a submitted one, as another's attempt at it would."""
    base = PurePosixPath(name).name
    return any(
        name == own or (base == PurePosixPath(own).name != "__init__.py") for own in solution.files
    )


def _is_stub(name: str, suite: FileSet, solution: FileSet) -> bool:
    """Whether the suite's file of this name leaves undone some work that the solution's does."""
    stub, own = suite.outlines.get(name), solution.outlines.get(name)
    if not (stub and own) or own["is_blank"] or "BEGIN SOLUTION" in suite.text(name):
        return False
    left_undone = set(stub["unfinished"]) - set(own["unfinished"])
    is_undone = stub["is_blank"] or (left_undone and not _finishes_work(name, suite, solution))
    return bool(is_undone) and not _hides_answers(suite.text(name), solution.text(name))


def _hides_answers(stub: str, solution: str) -> bool:
    """Whether a stub was made by turning the solution's lines into comments."""
    answers = _telling_lines(solution) - _telling_lines(stub)
    commented = _telling_lines("\n".join(line.lstrip("# \t") for line in stub.splitlines()))
    return not answers.isdisjoint(commented)


def _finishes_work(name: str, suite: FileSet, solution: FileSet) -> bool:
    """A file that has finished most of its functions is an attempt, and no stub."""
    stub = suite.outlines[name]
    shared = set(stub["finished"]) & set(solution.outlines[name]["finished"])
    ordinary = [function for function in shared if not function.startswith("__")]
    return len(ordinary) > len(stub["unfinished"])


def _telling_lines(text: str) -> set[str]:
    lines = {"".join(line.split()) for line in text.splitlines()}
    return {n for n in lines if len(n) >= _TELLING_LENGTH and not n.startswith(_NOT_TELLING)}
