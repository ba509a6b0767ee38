"""No point is lost to a damaged environment, or on a machine where the solution fails."""

import json

import pytest

from autograder.grading import harness, store
from autograder.grading.environment import provide
from autograder.grading.parents import Parents
from autograder.model.bundle import open_zip
from autograder.model.errors import UserError

from modes import public_folder
from support import LOOSE, Course, contents, grade, gradepack, make_zip, unzip, write

pytestmark = pytest.mark.slow
TESTS = """
import os

@weight(2)
def test_f():
    assert not os.path.exists({fault!r})
    assert student.f() == 1

@weight(1)
def test_g():
    assert student.g() == 2
"""
SOLUTION = "# BEGIN SOLUTION\ndef f(): return 1\ndef g(): return 2\n# END SOLUTION\n"
# It earns 2 of 3, with a module that the solution never loads.
WORK = {"ada/student.py": "def f():\n    import dateutil.easter\n    return 1\ndef g(): pass"}


@pytest.fixture(scope="module")
def zips(tmp_path_factory):
    """Today's zip and another release's, in a store of their own."""
    folder = tmp_path_factory.mktemp("trust")
    with public_folder() as top, pytest.MonkeyPatch.context() as patch:
        patch.setenv(store.VARIABLE, str(top / "store"))
        tests = TESTS.format(fault=str(folder / "fault"))
        current = Course(folder / "course").add(SOLUTION, tests).build()
        files = contents(unzip(current, folder / "unzipped"))
        files["autograder/__init__.py"] += b"# Another release.\n"
        yield {"current": current, "other": make_zip(folder / "other.zip", files), "in": folder}


@pytest.mark.parametrize("release", ["current", "other"])
def test_the_solution_is_graded_once_and_again_after_a_change(zips, release, tmp_path):
    autograder, fault, export = zips[release], zips["in"] / "fault", write(tmp_path / "in", WORK)
    everyone = ("grade-all", autograder, export, "--out", tmp_path / "out", "--jobs=1", *LOOSE)
    fault.touch()
    for command in (("grade", autograder, export / "ada", *LOOSE), everyone):
        assert "the solution fails test_a.py::test_f" in gradepack(*command, ok=False)
    fault.unlink()
    assert "ada: 2\n" in gradepack(*everyone)
    fault.touch()  # The proof stands, so this goes unseen until one of the zip's files changes.
    assert grade(autograder, export / "ada")["score"] == 0
    (open_zip(autograder).root / "installer.txt").write_text("")
    assert "solution fails" in gradepack("grade", autograder, export / "ada", *LOOSE, ok=False)
    fault.unlink()


def test_damage_in_the_middle_of_a_class_gives_no_grade_and_is_then_repaired(zips, tmp_path):
    bundle, export = open_zip(zips["current"]), write(tmp_path / "in", WORK)
    python = provide(bundle, print)
    with Parents(bundle, python) as parents:
        grader = harness.grader_for(parents, [], True)
        assert grader.grade(export / "ada").score == 2
        next(python.parents[1].glob("lib/*/site-packages/dateutil/easter.py")).unlink()
        with pytest.raises(UserError, match=r"no grade.*easter\.py is missing"):
            grader.grade(export / "ada")
    gradepack("grade", zips["current"], export / "ada", "--json", tmp_path / "r.json", *LOOSE)
    assert json.loads((tmp_path / "r.json").read_text())["score"] == 2
