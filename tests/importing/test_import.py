"""`gradepack import`: a suite becomes an assignment that builds, and scores as it did."""

import json
import subprocess
import sys
import zipfile
from functools import partial
from pathlib import Path

import pytest

from autograder.importers import originals, outlines, packages, suite_files, suite_layout, suites
from autograder.importers.suite_files import FileSet
from autograder.model import config
from autograder.model.errors import UserError

from support import contents, grade, linux_only, make_zip, write

PYTHON = Path(sys.executable)
SOLUTION = """
    from units import SCALE

    def double(number):
        doubled = number + number
        return doubled * SCALE
"""
STUB = "def double(number):\n    raise NotImplementedError\n"
UNITS = "SCALE = 1\n"
PLAIN_TEST = "from calc import double\n\ndef test_two():\n    assert double(2) == 4\n"
RUN_TESTS = """
    import sys, unittest
    from gradescope_utils.autograder_utils.json_test_runner import JSONTestRunner

    suite = unittest.defaultTestLoader.discover("tests")
    JSONTestRunner(visibility="after_published", stream=sys.stdout).run(suite)
"""
SCORED_TESTS = """
    import unittest
    from gradescope_utils.autograder_utils.decorators import partial_credit, visibility, weight
    from cases import CASES
    import calc

    class TestCalc(unittest.TestCase):
        @partial_credit(2)
        @visibility("visible")
        def test_bonus(self, set_score=None):
            "bonus"
            set_score(3 if calc.double(1) == 2 else -1)

        @partial_credit(4)
        def test_half(self, set_score=None):
            "half"
            set_score(calc.double(1))

        def test_unweighted(self):
            "unweighted"
            self.assertEqual(calc.double(1), 2)

        @weight(5)
        @unittest.skip("not this year")
        def test_skipped(self):
            self.fail()

    def make(number):
        @weight(1.5)
        def test(self):
            self.assertEqual(calc.double(number), 2 * number)
        test.__doc__ = f"case {number}"
        return test

    for number in CASES:
        setattr(TestCalc, f"test_case_{number}", make(number))
"""


def parsed(folder, files):
    return FileSet.parse(originals.read(write(folder, files)), PYTHON)


def arranged(tmp_path, suite, solution):
    suite, found = suite_files.discover(parsed(tmp_path / "suite", suite), PYTHON)
    return suite_layout.arrange(suite, parsed(tmp_path / "solution", solution), found)


def marks(results):
    return {t["name"]: (t["status"], t.get("score"), t.get("max_score")) for t in results["tests"]}


@linux_only
def test_an_autograder_zip_keeps_the_stock_runners_scores(course, tmp_path):
    files = {"run_tests.py": RUN_TESTS, "tests/test_calc.py": SCORED_TESTS, "units.py": UNITS}
    files |= {"tests/__init__.py": "", "tests/cases.py": "CASES = [0, 3]", "calc.py": SOLUTION}
    suite = write(tmp_path / "suite", files)
    source = make_zip(tmp_path / "old.zip", contents(suite))
    right = write(tmp_path / "right", {"calc.py": SOLUTION})
    said = course.run("import", source, "a", "--solution", right)
    assert "Every test is isolated" in said
    assert "tests/test_calc.py::TestCalc::test_skipped" in said
    built = course.build()
    with zipfile.ZipFile(built.with_name("a-starter.zip")) as starter:
        assert "calc.py" not in starter.namelist()

    wrong = write(tmp_path / "wrong", {"calc.py": "def double(number):\n    return 0\n"})
    for submission, score in ((right, 8), (wrong, 0.5)):
        write(suite, contents(submission))
        stock = json.loads(
            subprocess.check_output([sys.executable, "-B", "run_tests.py"], cwd=suite)
        )
        ours = grade(built, submission)
        assert marks(ours) == marks(stock)
        assert ours["score"] == stock["score"] == score
    assert {t["name"] for t in ours["tests"] if t["visibility"] == "visible"} == {"bonus"}


@linux_only
def test_only_the_tests_that_need_a_worker_get_one(course, tmp_path):
    tests = """
        import glob, subprocess, sys
        import pytest
        from calc import double

        def test_plain():
            assert double(2) == 4

        def test_program():
            command = [sys.executable, "-c", "import calc; print(calc.double(4))"]
            assert subprocess.check_output(command, cwd="/autograder/source") == b"8\\n"

        def test_no_printing():
            assert double(0) == 0
            for name in glob.glob("/autograder/submission/calc*.py"):
                assert "print" not in open(name).read()

        @pytest.mark.xfail
        def test_some_day():
            assert double("a") == 0
    """
    files = {"test_calc.py": tests, "calc.py": STUB, "units.py": UNITS, "key/calc.py": SOLUTION}
    files["requirements.txt"] = "six>=1.5"
    files["test_later.py"] = "import pytest\npytest.skip(allow_module_level=True)\ndef test_a(): 1"
    suite = write(tmp_path / "suite", files)
    before = contents(suite)
    said = course.run("import", suite, "a", "--solution", suite / "key")
    assert contents(suite) == before
    assignment = course.root / "assignment/a"
    assert (assignment / "test_calc.py").read_bytes() == before["test_calc.py"]
    assert not any(b"number + number" in data for data in contents(assignment).values())
    settings = config.load(assignment / "assignment.toml")
    assert settings.in_worker == ["test_calc.py::test_program", "test_calc.py::test_no_printing"]
    assert settings.starter == ["calc.py", "units.py"]
    assert (settings.requirements, settings.limits) == (["six>=1.5"], config.Limits())
    assert "cannot start a process" in said
    assert "No test is graded in test_later.py" in said
    assert "Points: 1 isolated, 2 in_worker" in said

    noisy = write(tmp_path / "noisy", {"calc.py": "def double(n):\n    return 2 * n  # print\n"})
    results = grade("a", noisy, cwd=course.root)
    assert ([t["name"] for t in results.failed], results["score"]) == (["test_no_printing"], 2)


@linux_only
def test_a_refused_import_leaves_nothing_and_none_overwrites(course, tmp_path):
    tests = "import os, calc, reference\ndef test_same():\n"
    tests += "    assert calc.double(2) == reference.double(2)\n"
    files = {"test_calc.py": tests, "reference.py": SOLUTION, "units.py": UNITS}
    suite, solution = write(tmp_path / "suite", files), write(tmp_path / "s", {"calc.py": STUB})
    command = ("import", suite, "a", "--solution", solution)
    assert "the solution fails test_calc.py::test_same" in course.run(*command, ok=False)

    # In a worker, student code could read the copy of the solution.
    write(solution, {"calc.py": SOLUTION})
    write(suite, {"test_calc.py": f'{tests}    os.system("true")\n'})
    assert "reference.py, which looks like a solution" in course.run(*command, ok=False)
    assert list(course.root.iterdir()) == []

    write(suite, {"test_calc.py": tests})
    assert "Every test is isolated" in course.run(*command)
    assert config.load(course.root / "assignment/a/assignment.toml").supplied == ["units.py"]
    before = contents(course.root)
    assert "already exists" in course.run(*command, ok=False)
    assert contents(course.root) == before


@linux_only
def test_time_limits_are_raised_for_a_solution_that_needs_it(course, tmp_path, monkeypatch):
    # With the usual ten seconds, the slow solution would have to be ten times as slow.
    monkeypatch.setattr(suites, "Config", partial(config.Config, limits=config.Limits(seconds=1)))
    slow = """
        import time

        def double(number):
            start = time.process_time()
            while time.process_time() < start + 0.5:
                pass
            return 2 * number
    """
    suite = write(tmp_path / "suite", {"test_calc.py": PLAIN_TEST})
    suites.adopt(course.root, "a", suite, write(tmp_path / "slow", {"calc.py": slow}), print)
    assert config.load(course.root / "assignment/a/assignment.toml").limits.seconds >= 3


@linux_only
def test_the_memory_limit_is_raised_for_a_solution_that_needs_it(course, tmp_path):
    large = "def double(number):\n    return len(b'x' * (500 << 20)) and 2 * number\n"
    suite = write(tmp_path / "suite", {"test_calc.py": PLAIN_TEST})
    suites.adopt(course.root, "a", suite, write(tmp_path / "large", {"calc.py": large}), print)
    settings = config.load(course.root / "assignment/a/assignment.toml")
    assert (settings.limits.memory_mb, settings.in_worker) == (1200, [])


@linux_only
def test_a_version_that_cannot_be_installed_is_dropped_with_a_note(course, tmp_path):
    files = {"test_calc.py": PLAIN_TEST, "requirements.txt": "six==0.0.0.1"}
    right = write(tmp_path / "right", {"calc.py": "import six\ndouble = lambda n: 2 * n\n"})
    said = course.run("import", write(tmp_path / "suite", files), "a", "--solution", right)
    assert config.load(course.root / "assignment/a/assignment.toml").requirements == ["six"]
    assert "six==0.0.0.1 could not be installed" in said


def test_bad_input_is_named(course, tmp_path):
    suite = write(tmp_path / "suite", {"test_calc.py": PLAIN_TEST})
    other = write(tmp_path / "other", {"other.py": SOLUTION})
    master = write(tmp_path / "master", {"hw.ipynb": '{"metadata": {"nbgrader": {}}}'})
    for arguments, message in [
        ((suite, "a"), "needs --solution"),
        ((master, "a", "--solution", other), "leave out --solution"),
        ((make_zip(tmp_path / "o.zip", {"otter_config.json": ""}), "a"), "neither a suite nor"),
        ((tmp_path / "absent", "a", "--solution", other), "absent does not exist"),
        ((other, "a", "--solution", other), "has no unittest or pytest tests"),
        ((suite, "a", "--solution", other), "import or name none of the files"),
        ((tmp_path, "a", "--solution", other), "would be written inside"),
    ]:
        assert message in course.run("import", *arguments, ok=False)
    assert list(course.root.iterdir()) == []


def test_a_zip_is_unwrapped_and_cannot_lead_out_of_its_folder(tmp_path):
    wrapped = make_zip(tmp_path / "a.zip", {"hw/test_a.py": "", "__MACOSX/hw/._test_a.py": ""})
    assert originals.read(wrapped) == {"test_a.py": b""}
    with pytest.raises(UserError, match="must be a path inside"):
        originals.read(make_zip(tmp_path / "b.zip", {"../test_a.py": ""}))


def test_copies_of_the_solution_are_left_out_and_data_is_kept(tmp_path):
    solution = f'{SOLUTION}\n    RATES = open("rates.csv").read()\n'
    suite = {"test_calc.py": PLAIN_TEST, "units.py": UNITS, "rates.csv": "1", "cases/1.out": "2"}
    copies = dict.fromkeys(("calc.py", "calc.bak", "old/calc.py", "answer.py"), solution)
    files = arranged(tmp_path, suite | copies, {"calc.py": solution, "notes.py": ""})
    assert set(files.assignment.files) == set(suite)
    assert list(files.solution.files) == ["calc.py"]
    assert files.supplied == ["rates.csv", "units.py"]
    assert files.stubs.files == {}


@pytest.mark.parametrize(
    ("more", "submit"),
    [
        ({}, ["calc.py", "units.py"]),
        ({"calc.py": STUB}, ["calc.py"]),
        ({"run_autograder": "cp /autograder/submission/calc.py ."}, ["calc.py"]),
    ],
)
def test_a_module_in_both_folders_is_handed_out_only_on_evidence(tmp_path, more, submit):
    suite = {"test_calc.py": PLAIN_TEST, "units.py": UNITS} | more
    files = arranged(tmp_path, suite, {"calc.py": SOLUTION, "units.py": UNITS})
    assert sorted(files.solution.files) == submit
    assert files.supplied == sorted({"units.py"} - set(submit))


@pytest.mark.parametrize(
    ("comment", "stubs"), [("TODO", ["calc.py"]), ("return doubled * SCALE", [])]
)
def test_a_stub_with_the_answer_in_a_comment_is_not_handed_out(tmp_path, comment, stubs):
    suite = {"test_calc.py": PLAIN_TEST, "calc.py": f"{STUB}    # {comment}\n"}
    assert list(arranged(tmp_path, suite, {"calc.py": SOLUTION}).stubs.files) == stubs


def test_a_package_is_submitted_whole(tmp_path):
    package = {"shop/__init__.py": "", "shop/cart.py": "from .tax import RATE", "shop/tax.py": ""}
    files = arranged(tmp_path, {"tests/test_cart.py": "from shop import cart"}, package)
    assert set(files.solution.files) == set(package)


@pytest.mark.parametrize(
    ("code", "surely", "loosely"),
    [
        ('open("data/in_1.txt")', ["in_1.txt"], ["in_1.txt"]),
        ('open(f"in_{n}.txt")', [], ["in_1.txt", "in_2.txt"]),
        ('n = 2; open("in_%d.txt" % n)', ["in_2.txt"], ["in_1.txt", "in_2.txt"]),
        ('open("in_" + n + ".txt")', [], ["in_1.txt", "in_2.txt"]),
        ('glob("*.csv")', [], ["key.csv"]),
        ('load("key")', ["key.csv"], ["key.csv"]),
        ('"key.csv"  # in_1.txt\nprint(f"{n}")', [], []),
    ],
)
def test_the_files_that_code_names(tmp_path, code, surely, loosely):
    files = parsed(tmp_path, {"a.py": code, "in_1.txt": "", "in_2.txt": "", "key.csv": ""})
    assert sorted(files.used_by(files.only(["a.py"]))) == surely
    assert sorted(files.used_by(files.only(["a.py"]), loosely=True)) == loosely


@pytest.mark.parametrize(
    ("code", "found"),
    [
        ("def test_a(): open(ROOT)\ndef test_b(): os.path.exists('a')", {"test_a"}),
        ("from tools import ROOT as R\ndef f(): R\ndef test_a(): f()", {"test_a"}),
        ("import tools\ndef test_a(): tools.path\ndef test_b(): tools.other", {"test_a"}),
        ("def test_a(folder): 1\ndef test_b(): 1", {"test_a"}),
        ("class Base:\n  def setUp(self): ROOT\nclass TestA(Base): pass", {"TestA"}),
        ("@fixture(autouse=True)\ndef go(): os.chdir(ROOT)", {"test_file"}),
        ("from moving import anything", {"test_file"}),
        ("sys.path.append(ROOT)\nif __name__ == '__main__': open(ROOT)", set()),
        ("def test_a():\n  'See /autograder.'", set()),
    ],
)
def test_the_tests_that_lead_to_a_path_on_gradescope(code, found):
    tools = "ROOT = '/autograder/source'\npath = ROOT + '/a'\ndef folder(): return ROOT"
    texts = {"test_file.py": code, "tools.py": tools, "moving.py": "os.chdir('/autograder')"}
    names = outlines.leading_to("/autograder", texts)
    assert {name for name in names if name.lower().startswith("test")} == found


def test_requirements_come_from_files_setup_and_imports(tmp_path):
    setup = """
        apt-get install -y python3 python3-pip graphviz  # and not gcc
        pip3 install -r /autograder/source/requirements.txt
        python3 -m pip install --upgrade pip 'sympy>=1.9' \\
            networkx > /dev/null && echo done
    """
    files = {"setup.sh": setup, "requirements.txt": "gradescope-utils>=0.3\nscipy==1.15.0 # why\n"}
    suite = parsed(tmp_path, files | {"test_a.py": "import yaml, scipy, json, lost_helper"})
    declared = ["sympy>=1.9", "networkx", "scipy==1.15.0"]
    assert packages.of_suite(suite, []) == declared
    assert packages.of_suite(suite, [suite]) == [*declared, "PyYAML"]
    assert packages.of_the_system(suite) == ["graphviz"]


def test_the_suites_own_script_says_which_files_are_tests(tmp_path):
    script = RUN_TESTS.replace('"tests"', '"/autograder/source/checks", pattern="q*.py"')
    files = {"run_tests.py": script, "checks/q1.py": "import tools", "checks/tools.py": ""}
    _, found = suite_files.discover(parsed(tmp_path, files | {"test_old.py": ""}), PYTHON)
    assert (found.tests, found.import_path) == (["checks/q1.py"], ["checks"])


CASE = """
    import unittest

    class Case(unittest.TestCase):
        def __init__(self, method, number=0):
            super().__init__(method)
            self.number = number

        def test_small(self):
            self.assertLess(self.number, 2)

        def test_unused(self):
            self.fail()
"""
LOAD_TESTS = """
    def load_tests(loader, tests, pattern):
        return unittest.TestSuite(Case("test_small", number) for number in range(3))
"""
ASSEMBLING_SCRIPT = """
    import unittest
    from gradescope_utils.autograder_utils.json_test_runner import JSONTestRunner
    from test_cases import Case

    if __name__ == "__main__":
        suite = unittest.TestSuite()
        for number in range(3):
            suite.addTest(Case("test_small", number))
        with open("/autograder/results/results.json", "w") as results:
            JSONTestRunner(stream=results).run(suite)
"""


@pytest.mark.parametrize(
    "files",
    [{"test_cases.py": CASE + LOAD_TESTS}, {"test_cases.py": CASE, "run.py": ASSEMBLING_SCRIPT}],
)
def test_pytest_runs_the_tests_that_code_assembles(tmp_path, files):
    suite, found = suite_files.discover(parsed(tmp_path, files), PYTHON)
    command = [PYTHON, "-m", "pytest", "-q", *found.tests]
    done = subprocess.run(command, cwd=write(tmp_path, suite.files), capture_output=True, text=True)
    assert "Case3::test_small - AssertionError" in done.stdout
    assert "1 failed, 2 passed" in done.stdout
