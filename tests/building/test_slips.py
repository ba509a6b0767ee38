"""The build refuses slips in the tests that no grade of the solution would show."""

from pathlib import Path

import nbformat
import pytest

from autograder.builder import proof
from autograder.model.config import Config
from autograder.model.errors import UserError
from autograder.model.results import GradedTest

from support import IMPORTS, grade, write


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


def test_a_verdict_that_changes_between_runs_is_refused(course, tmp_path):
    """The test fails in the build's last run of the solution, and in no other."""
    runs = f"open({str(tmp_path / 'runs')!r}, 'a+')"
    body = f"with {runs} as runs: assert student.f(1) and runs.write('x') and runs.tell() != 3"
    course.add(SOLUTION, f"@weight(1)\ndef test_f():\n    {body}")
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
