"""Telling a copy of the solution from a stub of it, and from other files."""

from __future__ import annotations

from pathlib import PurePosixPath

from autograder.importers.folders import Folder

# Lines that are shorter than this, such as `else:`, are in every program.
_TELLING_LENGTH = 8
_COPIED_SHARE = 0.6
_NOT_TELLING = ("#", "import", "from", "def", "class", "@", "if__name__")


def may_hold_solution(name: str, suite: Folder, solution: Folder) -> bool:
    """Whether a file is named as a solution is, or has most of the lines of one of its files."""
    if is_version_of(name, solution) or (name.endswith(".py") and "solution" in name.lower()):
        return True
    text = "".join(suite.text(name).replace('\\"', '"').split())  # Notebooks escape their quotes.
    for own, data in solution.files.items():
        lines = _telling_lines(solution.text(own))
        if data.strip() and data.split() == suite.files[name].split():
            return True
        if len(lines) > 1 and sum(line in text for line in lines) > _COPIED_SHARE * len(lines):
            return True
    return False


def is_version_of(name: str, solution: Folder) -> bool:
    """Whether a file has the name of a submitted one, as another's attempt at it would."""
    base = PurePosixPath(name).name
    return any(
        name == own or (base == PurePosixPath(own).name != "__init__.py") for own in solution.files
    )


def is_stub(name: str, suite: Folder, solution: Folder) -> bool:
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


def _finishes_work(name: str, suite: Folder, solution: Folder) -> bool:
    """A file that has finished most of its functions is an attempt, and no stub."""
    stub = suite.outlines[name]
    shared = set(stub["finished"]) & set(solution.outlines[name]["finished"])
    ordinary = [function for function in shared if not function.startswith("__")]
    return len(ordinary) > len(stub["unfinished"])


def _telling_lines(text: str) -> set[str]:
    lines = {"".join(line.split()) for line in text.splitlines()}
    return {n for n in lines if len(n) >= _TELLING_LENGTH and not n.startswith(_NOT_TELLING)}
