"""Imports run one way, as the table in docs/architecture.md says."""

import ast
import re
import subprocess
import sys

import pytest

from support import PROJECT

PACKAGE = PROJECT / "autograder"
SOURCES = [path for path in sorted(PACKAGE.rglob("*.py")) if "scaffolds" not in path.parts]
ROWS = re.findall(r"^\| (`.*?`) \|", (PROJECT / "docs/architecture.md").read_text(), re.MULTILINE)
LEVELS = {name: level for level, row in enumerate(ROWS) for name in re.findall(r"\w+", row)}


def part(path):
    return path.relative_to(PACKAGE).parts[0].removesuffix(".py")


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)


def test_the_table_has_every_module():
    assert set(LEVELS) == {part(path) for path in SOURCES} - {"__init__"}


def test_imports_run_one_way():
    edges = {(part(p), name[1]) for p in SOURCES for name in imports(p) if name[0] == "autograder"}
    assert {(a, b) for a, b in edges if LEVELS[b] < LEVELS[a]} == {("course", "pack")}
    assert {b for a, b in edges if a == "worker"} == {"worker", "wire"}
    assert not [
        (a, b)
        for a, b in edges - {("course", "pack")}
        if a != b and (b, a) in edges - {("course", "pack")}
    ]


def test_the_harness_knows_no_assignment_and_unpickles_nothing():
    for path in SOURCES:
        assert not re.search("LinearRegression|fit_SGD|ridge|hw03", path.read_text())
        assert not {"pickle", "marshal"} & {name[0] for name in imports(path)}


def test_help_imports_nothing_heavy():
    run = [sys.executable, "-X", "importtime", PROJECT / "build.py", "--help"]
    done = subprocess.run(run, capture_output=True, text=True, check=True)
    assert "grade-all" in done.stdout
    assert not re.search(
        r"\| +(numpy|matplotlib|pytest|jinja2|yaml|tomli)$", done.stderr, re.MULTILINE
    )


def test_windows_users_are_pointed_to_wsl(monkeypatch):
    from autograder.cli import main

    monkeypatch.setattr(sys, "argv", ["gradepack", "grade", "hw03", "."])
    monkeypatch.setattr(sys, "platform", "win32")
    with pytest.raises(SystemExit, match="WSL"):
        main.main()
