"""Reading the tests' source for what would make a grade silently differ from a plain run."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from pathlib import Path

from autograder.builder import remote, syntax, unsupported
from autograder.builder.pruning.code import Code
from autograder.builder.pruning.reach import Reach
from autograder.model.cache import files_in
from autograder.model.config import in_worker_advice
from autograder.model.errors import UserError
from autograder.model.text import decode


def check_syntax(assignment: Path, python: Path) -> None:
    texts = {str(path): decode(path.read_bytes()) for path in _test_files(assignment)}
    for path, (number, reason, _) in remote.call(python, syntax.errors, texts).items():
        raise UserError(f"{path}, line {number}: {reason}")


def check(isolated: Path, assignment: Path, modules: Sequence[str], listed: Sequence[str]) -> None:
    """Refuse what an isolated test cannot grade rightly.

    `isolated` has the runner's copy of the assignment, and `listed` is its `in_worker`. This and
    `default_visibility` parse the tests, so they are called on the zip's Python.
    """
    problems = list(_problems(isolated, modules))
    if problems:
        path, node, reason = problems[0]
        patterns = [_tests_around(path, node, isolated) for path, node, _ in problems]
        where = _at(assignment / path.relative_to(isolated), node)
        raise UserError(f"{where}: {reason}\n{in_worker_advice(listed, patterns)}")


def refused_tests(assignment: Path, modules: Sequence[str], test_ids: list[str]) -> dict[str, str]:
    """Why `check` would refuse each of some tests, by its id."""
    problems = list(_problems(assignment, modules))
    code = Code.read(assignment, test_ids)
    reasons: dict[str, str] = {}
    reaches = {each: Reach(code, [each]) for each in test_ids if problems}
    for path, node, reason in problems:
        file, line = path.relative_to(assignment).as_posix(), unsupported.line_of(node)
        around = [p for p in code.pieces[file] if p.statement.lineno <= line <= _end(p.statement)]
        if not around:
            continue  # It runs only when the file is a script.
        users = [each for each in test_ids if around[-1] in reaches[each].pieces]
        if not (users or isinstance(around[-1].own, ast.FunctionDef)):  # It runs on import.
            users = [each for each in test_ids if file in reaches[each].files]
        reasons = dict.fromkeys(users, f"{file}, line {line}: {reason}") | reasons
    return reasons


def _end(statement: ast.stmt) -> int:
    return statement.end_lineno or 0


def _problems(folder: Path, modules: Sequence[str]) -> Iterator[tuple[Path, ast.AST, str]]:
    for path in _test_files(folder):
        found = unsupported.problems(ast.parse(decode(path.read_bytes())), modules)
        yield from ((path, node, reason) for node, reason in found)


def _tests_around(path: Path, node: ast.AST, folder: Path) -> str:
    """The narrowest pattern that surely matches every test that runs a line."""
    if not (path.match("test*.py") or path.match("*_test.py")):
        return "*"
    parts, scope = [path.relative_to(folder).as_posix()], ast.parse(decode(path.read_bytes())).body
    line = unsupported.line_of(node)
    while around := [each for each in scope if each.lineno <= line <= _end(each)]:
        match around[0]:
            case ast.ClassDef(name=name, body=scope) if _holds_tests(scope):
                parts.append(name)
            case ast.FunctionDef(name=name) if name.startswith("test"):
                return "::".join([*parts, name])
            case _:
                break
    return "::".join(parts)


def _holds_tests(body: Sequence[ast.stmt]) -> bool:
    return any(getattr(each, "name", "").startswith("test") for each in body)


def default_visibility(assignment: Path) -> str:
    """What an existing suite's own script tells JSONTestRunner."""
    visibility = "visible"
    for path, node in _nodes(assignment):
        if isinstance(node, ast.Call) and unsupported.called(node) == "JSONTestRunner":
            options = {keyword.arg: keyword.value for keyword in node.keywords}
            given = options.get("visibility", ast.Constant(None))
            if (
                "post_processor" in options
                or None in options
                or not isinstance(given, ast.Constant)
            ):
                raise UserError(
                    f"{_at(path, node)}: gradepack does not run this script, and cannot tell what "
                    "these options do. Use @visibility, [late] or [cap], and remove them."
                )
            visibility = str(given.value or visibility)
    return visibility


def _test_files(assignment: Path) -> list[Path]:
    """The Python files that could hold, help or run tests."""
    scripts = [path for path in files_in(assignment) if path.suffix == ".py"]
    return [path for path in scripts if b"test" in path.read_bytes().lower()]


def _nodes(assignment: Path) -> Iterator[tuple[Path, ast.AST]]:
    for path in _test_files(assignment):
        yield from ((path, node) for node in ast.walk(ast.parse(decode(path.read_bytes()))))


def _at(path: Path, node: ast.AST) -> str:
    return f"{path}, line {unsupported.line_of(node)}"
