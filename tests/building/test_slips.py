"""The build refuses slips in the tests that no grade of the solution would show."""

import zipfile
from pathlib import Path

import nbformat
import pytest

from autograder.builder import csv_files, proof, uncollected
from autograder.builder.course import Source
from autograder.builder.starter import completeness
from autograder.model.bundle import open_zip
from autograder.model.config import Config, Table
from autograder.model.errors import UserError
from autograder.model.results import GradedTest
from autograder.model.storage import files_in

from support import IMPORTS, edit, grade, write


def test_a_leaderboard_value_has_to_come_from_a_visible_test():
    def board(visibility):
        return [GradedTest("n.ipynb::speed", "", visibility=visibility, leaderboard="speed")]

    assert proof.check_leaderboards(Path("a"), board("visible")) is None
    with pytest.raises(UserError, match=r"n\.ipynb::speed is after_due_date.*Make it visible"):
        proof.check_leaderboards(Path("a"), board("after_due_date"))


def test_an_assignment_has_to_be_worth_points():
    def check(*weights, **settings):
        tests = [GradedTest("t.py::test_a", "", weight) for weight in weights]
        board = GradedTest("t.py::test_board", "", 5, leaderboard="speed")
        return proof.check_points(Path("a"), Config("A", ["m.py"], **settings), [*tests, board])

    assert check(None, 0.5) is check(None, manual={"Essay": 5}) is check() is None
    with pytest.raises(UserError, match=r"worth no points.*t\.py::test_a.*@weight\(1\)"):
        check(None, 0)


SOLUTION = "def f(x):\n    # BEGIN SOLUTION\n    return 1\n    # END SOLUTION\n"


@pytest.mark.parametrize(("code", "runs"), [("import math", 2), ("import time", 6)])
def test_only_the_authors_code_decides_how_often_the_solution_runs(course, code, runs):
    course.run("new", "a", "--data-science")
    edit(course.root / "solution/a/exercises.ipynb", "import pandas", f"{code}, pandas")
    assert proof.runs_of_solution(Source(course.root, "a")) == runs


def test_a_verdict_that_changes_between_runs_is_refused(course, tmp_path):
    """The test fails in the build's last run of the solution, and in no other."""
    tests = f"""
    import itertools, os
    @weight(1)
    def test_f():
        run = next(n for n in itertools.count(1) if not os.path.exists(f"{tmp_path}/{{n}}"))
        os.mkdir(f"{tmp_path}/{{run}}")
        assert student.f(1) and run != 3
    """
    course.add(SOLUTION, tests)
    error = course.run("build", ok=False)
    assert "test_f gives the solution different verdicts: it passes in one run and fails" in error


def test_check_started_in_a_notebook(course, tmp_path):
    def notebook(*sources):
        cells = [nbformat.v4.new_code_cell(text) for text in sources]
        return nbformat.writes(nbformat.v4.new_notebook(cells=cells))

    def started(*sources):
        folder = write(tmp_path / "work", {"n.ipynb": notebook(*sources)})
        return grade("a", folder, cwd=course.root).full_marks

    files = {
        "assignment/a/assignment.toml": 'title = "A"\nsubmit = ["n.ipynb"]',
        "assignment/a/test_a.py": f"{IMPORTS}def test_started(): checks.check_started()",
        "solution/a/n.ipynb": notebook(SOLUTION),
    }
    write(course.root, files)
    assert not started("# Ada", "def f(x):\n    raise NotImplementedError", "")
    assert started("def f(x):\n    return 2")


MEANT = """
from pkg import g
@visibility("hidden")
@tags("outer")
@hide_errors("No.")
@checks.limits(seconds=7, memory_mb=300)
class TestSecret:
    @weight(2)
    @pytest.mark.parametrize("x", [1, 2, 3])
    def test_cases(self, x): assert student.f(x) == 1
    class TestInner:
        @weight(1)
        @tags("own")
        @visibility("after_due_date")
        @checks.limits(seconds=8)
        def test_own(self): assert g() == 1
@weight(1)
def test_present(): checks.submitted("student.py")
@weight(1)
def test_style():
    checks.check_started()
    assert "lambda" not in checks.read_text("student.py")
def test_forgotten(): assert student.f(0)
"""


def test_what_was_plainly_meant_is_honoured_and_the_rest_is_said(course, tmp_path):
    settings = 'due = 2020-01-01T00:00:00Z\n[tables]\n"t.csv" = { columns = 2, header = true }'
    course.add(SOLUTION, MEANT, settings)
    submit = '"student.py", "pkg/__init__.py", "pkg/core.py", "own.py"'
    edit(course.root / "assignment/a/assignment.toml", '"student.py"', submit)
    elsewhere = {
        "more/test_more.py": f"{IMPORTS}import own\n@weight(7)\ndef test_more(): assert own.h()",
        "pkg/__init__.py": "from .core import g",
        "pkg/core.py": SOLUTION.replace("f(x)", "g()"),
    }
    write(tmp_path, elsewhere)
    (course.root / "assignment/a/more").symlink_to(tmp_path / "more")
    (course.root / "solution/a/pkg").symlink_to(tmp_path / "pkg")
    files = {
        "assignment/a/data/t.csv": 'town,people\nA,900\nB,"1,200"\n',
        "solution/a/own.py": "def h(): return 1",
        "solution/a/part2.py": SOLUTION,
    }
    write(course.root, files)
    first, again = course.run("build"), course.run("build")
    assert "is up to date" in again
    for said in (
        "earns 16 of 16, and the starter 1, none of it for code (test_a.py::test_present)",
        "assignment.toml is already past",
        "data/t.csv: column people has '1,200'",
        "test_cases worth 6, its weight times 3",
        "test_forgotten has no @weight",
        "The starter has no own.py",
        "the solution's pkg/__init__.py whole",
        "part2.py has marked answers, but is not under `submit`",
    ):
        assert said in first and said in again
    with zipfile.ZipFile(course.root / "dist/a/a-starter.zip") as starter:
        assert starter.namelist() == ["pkg/__init__.py", "pkg/core.py", "student.py", "check.py"]
    tests = {
        test.id.rpartition("::")[2]: (test.visibility, test.tags, test.hide_errors, test.limits)
        for test in open_zip(course.root / "dist/a/a-autograder.zip").tests
    }
    limits = {"seconds": 7, "memory_mb": 300}
    assert tests["test_cases[2]"] == ("hidden", ["outer"], "No.", limits)
    assert tests["test_own"] == ("after_due_date", ["own", "outer"], "No.", limits | {"seconds": 8})
    assert tests["test_present"] == ("visible", [], "", {})


def test_a_starter_is_refused_for_what_it_lacks_gives_away_or_earns(course):
    tests = """
    @weight(1)
    def test_f(): assert student.f(1) == 1
    @weight(1)
    def test_style(): assert "sorted(" not in checks.submitted("student.py").read_text()
    """
    solution = f"import given\n{SOLUTION}".replace("return 1", "return given.ONE")
    course.add(solution, tests, 'starter = ["student.py", "README.md"]')
    settings = course.root / "assignment/a/assignment.toml"
    edit(settings, 'submit = ["student.py"', 'submit = ["student.py", "README.md"')
    write(course.root / "solution/a", {"given.py": "ONE = 1", "README.md": "Why? Because."})
    error = course.run("build", ok=False)
    assert "the starter fails test_a.py::test_f. It lacks given.py" in error
    assert "README.md has no marked answer" in error
    assert "for how its code is written, in test_a.py::test_style" in error

    edit(settings, 'starter = ["student.py"', 'starter = ["given.py", "student.py"')
    edit(course.root / "assignment/a/test_a.py", 'assert "sorted(', 'assert student.f(1) and "s(')
    marked = "Why?\n<!-- BEGIN SOLUTION -->\nBecause.\n<!-- END SOLUTION -->\n"
    write(course.root / "solution/a", {"README.md": marked})
    assert "and the starter 0" in course.run("build")


@pytest.mark.parametrize(
    ("decorator", "cause"),
    [("@weight(3)", "from the class to each test"), ("@pytest.mark.hidden", "use @visibility")],
)
def test_a_decorator_that_would_do_nothing_is_refused(course, decorator, cause):
    course.add(SOLUTION, f"{decorator}\nclass TestA:\n  def test_f(self): assert student.f(1)")
    assert cause in course.run("build", ok=False)


def test_a_module_is_given_code_if_the_code_to_complete_imports_it(tmp_path):
    write(tmp_path, {"assignment/a/assignment.toml": ""})
    names = ["m.py", "tools.py", "main.py", "README.md"]
    solution = dict.fromkeys([*names, "private.py", "words.txt"], b"x = 1")
    write(tmp_path / "solution/a", solution)
    setting = Source(tmp_path, "a"), Config("A", names), solution
    stub = {"m.py": b"from tools import x\n", "tests.py": b"import main\n"}
    assert completeness.lacking(*setting, stub) == ["tools.py", "words.txt"]
    whole = completeness.unmarked(*setting, solution | stub)
    assert [Path(each.split()[0]).name for each in whole] == ["main.py", "README.md"]


def test_a_submitted_folder_gives_a_module_whole_only_if_the_starter_names_it(tmp_path):
    files = {"pkg/extra.py": b"x = 1"}
    write(tmp_path, {"assignment/a/assignment.toml": "", "solution/a/pkg/extra.py": ""})

    def refused(*starter):
        config = Config("A", [*files], starter=[*starter])
        return "".join(completeness.unmarked(Source(tmp_path, "a"), config, files, files, ["pkg/"]))

    assert "name it under `starter`" in refused("pkg")
    assert not refused("pkg", "pkg/extra.py")


@pytest.mark.parametrize(
    ("text", "lost"),
    [
        ("![a](img/b.png)", "doc/img/b.png"),
        ("![a][1]\n\n[1]: ../b.png", "b.png"),
        ('<p><img width="9" src="b.svg"></p>', "doc/b.svg"),
        ("See [the data](../data/all.csv#top).", "data/all.csv"),
        ("![a](img/A%20b.png)", "doc/img/A b.png"),
        ("![a](./img/a%20b.png) ![yours](../plot.png) [b](../given.csv) [c](../sheet.pdf)", None),
        ("[a](https://a.example/b.png) [b](#part.1) ![c](attachment:c.png) [d](img/)", None),
        ('`![a](b.png)` $f[i](x.y)$ <!-- <img src="b.png"> -->\n\n    ![a](b.png)', None),
    ],
)
def test_the_starter_has_every_file_that_it_links_to(text, lost):
    config = Config("A", ["plot.png"], documents={"sheet.pdf": "t.md"})
    cells = [nbformat.v4.new_markdown_cell(text), nbformat.v4.new_code_cell("f[0](x.y)")]
    pages = {
        "doc/a.md": text,
        "doc/a.ipynb": nbformat.writes(nbformat.v4.new_notebook(cells=cells)),
    }
    starter = {name: page.encode() for name, page in pages.items()} | {"doc/img/a b.png": b""}
    assert list(completeness.broken_links(config, starter, {"given.csv": b""})) == [
        f"The starter's {name} links to {lost}, which students do not get."
        for name in pages
        if lost
    ]


@pytest.mark.parametrize(
    ("text", "lost"),
    [
        ("@weight(1)\ndef tset_b(): pass", "tset_b at t.py, line 4"),
        ("@weight(1)\ndef test_a(): pass", "test_a at t.py, line 2 or t.py, line 4"),
        ("class Checks:\n  @d.partial_credit(1)\n  def test_b(): pass", "test_b at t.py, line 5"),
        ("@leaderboard('x')\nclass TestB: pass", "TestB at t.py, line 4"),
    ],
)
def test_points_on_something_that_pytest_does_not_find(text, lost):
    found, ids = "@weight(1)\ndef test_a(): pass\n", ["t.py::test_a", "t.py::test_a"]
    assert uncollected.refuse("a", {"t.py": f"{found}def helper(): pass", "b.py": "?"}, ids) is None
    with pytest.raises(UserError, match=f"pytest does not find {lost},"):
        uncollected.refuse("a", {"t.py": found + text}, ids)


@pytest.mark.parametrize(
    ("rows", "doubt"),
    [
        ('A,"1,200"\nB,"3,400"', "column n has '1,200'"),
        ("A,5\nB,$6", "'$6'"),
        ("A,5\nB,6\nC,#DIV/0!", "'#DIV/0!'"),
        ("A,5\nB,6\nTotal,11", "Total,11, looks like totals"),
        ("A,0.1\nB,0.2\nC,0.4\n,0.7", "looks like totals"),
        ("A,5\nB,\nC,NA\nD,6\nE,7\nF,8", None),
        ("2020-01-02,0\n2020-01-03,0\n2020-01-04,0\n2020-01-05,0", None),
        ("Up,1\n1984,2\nJaws,3", None),
    ],
)
def test_a_column_of_numbers_that_is_not_quite_one(rows, doubt):
    doubts = list(csv_files.doubts(f"name,n\n{rows}\n", Table(2, header=True)))
    assert [doubt in each for each in doubts] == ([True] if doubt else [])


def test_links_are_followed_but_not_in_a_circle(tmp_path):
    write(tmp_path, {"a/1": "", "b/2": ""})
    (tmp_path / "a/to_b").symlink_to(tmp_path / "b")
    assert files_in(tmp_path / "a") == [tmp_path / "a/1", tmp_path / "a/to_b/2"]
    (tmp_path / "b/to_a").symlink_to(tmp_path / "a")
    with pytest.raises(UserError, match="to_a is a link to a folder that holds it"):
        files_in(tmp_path / "a")


@pytest.mark.parametrize(("top", "is_told"), [("import absent", True), ("import os", False)])
def test_the_author_hears_what_the_top_of_the_solutions_feedback_says(course, top, is_told):
    solution = f"{top}\ndef one():\n    # BEGIN SOLUTION\n    return 1\n    # END SOLUTION\n"
    course.add(solution, "@weight(1)\ndef test_a(): assert student.one()", "[imported]")
    told = "Even the solution is told: student.py, line 1, imports absent"
    assert (told in course.run("build")) == is_told
