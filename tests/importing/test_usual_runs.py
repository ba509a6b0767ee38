"""Suites as repositories keep them: with no runner, with settings for pytest, or for a notebook."""

import json
import shutil
import zipfile

import pytest

from autograder.importers import suites
from autograder.model import config
from autograder.model.errors import UserError

from support import grade, linux_only, write

pytestmark = [pytest.mark.slow, linux_only]
RIGHT = "def add(a, b):\n    return a + b\n"
STUB = "def add(a, b):\n    pass\n"
TEST = "import calc\ndef test_a():\n    assert calc.add(1, 2) == 3\n"
TASKS = "import unittest, absent\nunittest.TextTestRunner().run(None)"
READS = TEST.replace("3", "int(open('n.txt').read())")
IN_PACKAGE = TEST.replace("import calc", "import shop as calc")
PACKAGE = {"src/shop/__init__.py": "from .calc import add", "src/shop/calc.py": STUB}
HELPERS = {"tests/near.py": "", "tests/__init__.py": ""}
NAMING = "[pytest]\npython_files = check_*.py\npython_functions = it_*\n"
CASE = """import unittest
class Case(unittest.TestCase):
    def test_a(self): self.assertEqual(calc.add(1, 2), 3)
"""
FINDS = "import unittest as u\nu.TextTestRunner().run(u.TestLoader().discover('.', 'impl_*.py'))"
IN_ITS_PACKAGE = TEST.replace("import calc", "from lab import calc\nfrom lab.given import ONE")
MARKED = "def add(a, b):\n    # ANSWER STARTS HERE\n    {}\n    # ANSWER ENDS HERE\n"


def adopt(course, tmp_path, suite, solution):
    folders = write(tmp_path / "suite", suite), write(tmp_path / "sol", solution)
    said = suites.adopt(course.root, "a", *folders, print)
    return said, config.load(course.root / "assignment/a/assignment.toml")


@pytest.mark.parametrize(
    ("suite", "file"),
    [
        ({"tests/test_a.py": TEST}, "src/calc.py"),
        ({"tests/test_a.py": IN_PACKAGE} | PACKAGE, "src/shop/calc.py"),
        ({"hw/test_a.py": TEST, "hw/calc.py": STUB}, "calc.py"),
        ({"hw/test_a.py": READS, "hw/n.txt": "3", "README.md": "Add."}, "hw/calc.py"),
        ({"tests/test_a.py": f"import near\n{TEST}"} | HELPERS, "calc.py"),
        ({"test_a.py": TEST, "tasks.py": TASKS}, "calc.py"),
        ({"test_a.py": TEST, "pytest.ini": "[pytest]\npython_files = *.py"}, "calc.py"),
        ({"check_a.py": TEST.replace("test_a", "it_adds"), "pytest.ini": NAMING}, "calc.py"),
        (
            {"test_a.py": f"{CASE}if __name__ == '__main__': import calc; unittest.main()"},
            "calc.py",
        ),
        (
            {"lab/tests/test_a.py": IN_ITS_PACKAGE, "lab/given.py": "ONE = 1"}
            | {"lab/__init__.py": "", "lab/tests/__init__.py": ""},
            "lab/calc.py",
        ),
    ],
)
def test_a_suite_with_no_runner_is_run_as_its_course_would(course, tmp_path, suite, file):
    said, settings = adopt(course, tmp_path, suite, {file: RIGHT})
    assert "The solution earns 1 of 1, and the starter 0" in said
    assert not settings.in_worker
    wrong = write(tmp_path / "wrong", {settings.submit[0]: "def sub(a, b): return 3"})
    results = grade("a", wrong, cwd=course.root)
    assert results["score"] == 0
    assert "calc.py" in results["output"]


def test_student_code_finds_a_given_module_in_the_folder_of_the_tests(course, tmp_path):
    suite = {"tests/test_a.py": TEST, "tests/given.py": "def plus(a, b): return a + b"}
    said, settings = adopt(course, tmp_path, suite, {"calc.py": f"import given\n{RIGHT}"})
    assert "Even the solution" not in said and not settings.in_worker
    other = write(tmp_path / "other", {"calc.py": "from given import plus as add"})
    assert grade("a", other, cwd=course.root).full_marks


@pytest.mark.parametrize("file", ["resource.py", "src/resource.py"])
def test_a_module_comes_before_a_library_that_workers_have_loaded(course, tmp_path, file):
    uses = {"src/calc.py": f"import resource\n{RIGHT.replace('a + b', 'resource.add(a, b)')}"}
    suite = {"tests/test_a.py": TEST}
    said, settings = adopt(course, tmp_path, suite, uses | {file: RIGHT})
    assert "The solution earns 1 of 1, and the starter 0" in said
    assert not settings.in_worker


def test_a_runner_that_is_named_like_a_test_says_which_tests_there_are(course, tmp_path):
    suite = {"test_runner.py": FINDS, "impl_a.py": f"import calc\n{CASE}", "test_other.py": TEST}
    settings = adopt(course, tmp_path, suite, {"calc.py": RIGHT})[1]
    assert settings.stock.test_files == ["impl_a.py"]


def test_a_failing_file_that_pytest_would_pass_over_is_left_out_and_named(course, tmp_path):
    suite = {"test_a.py": TEST, "testing.py": "def test_scrap(): 1 / 0"}
    said = adopt(course, tmp_path, suite, {"calc.py": RIGHT})[0]
    assert "earns 1 of 1" in said
    assert "none of the tests in these files:\n  testing.py\n" in said


@pytest.mark.parametrize(
    ("more", "moved"), [("", []), ("; assert type(add) is type(lambda: 0)", ["test_b.py"])]
)
def test_a_file_that_skips_itself_if_its_import_fails_keeps_its_tests(
    course, tmp_path, more, moved
):
    tests = f"""
        import unittest
        try:
            from lab.calc import *{more}
        except BaseException:
            raise unittest.SkipTest
        def test_b(): assert add(1, 2) == 3
    """
    suite = {"lab/__init__.py": "", "test_b.py": tests}
    suite["test_a.py"] = TEST.replace("import calc", "from lab import calc")
    said, settings = adopt(course, tmp_path, suite, {"lab/calc.py": RIGHT})
    assert "earns 2 of 2" in said
    assert settings.in_worker == moved


@pytest.mark.parametrize(("needs", "moved"), [("1", "test_a.py::test_b"), ("ran", "test_a.py")])
def test_a_file_goes_to_a_worker_only_if_its_failing_test_needs_it(course, tmp_path, needs, moved):
    tests = f"""
        import builtins, calc
        ran = []
        def test_a(): ran.append(calc.add(1, 2))
        def test_b():
            builtins.ONE = 1
            assert calc.add(1, 2) == calc.three() and {needs}
    """
    solution = {"calc.py": f"{RIGHT}def three():\n    return ONE + 2\n"}
    said, settings = adopt(course, tmp_path, {"test_a.py": tests}, solution)
    assert "earns 2 of 2" in said
    assert settings.in_worker == [moved]


def test_checks_outside_any_test_are_refused_with_the_step_to_take(course, tmp_path):
    suite = {"test_a.py": "import calc\nassert calc.add(1, 2) == 3"}
    with pytest.raises(UserError, match="put each check in a function named test_"):
        adopt(course, tmp_path, suite, {"calc.py": RIGHT})


def test_tests_that_need_a_worker_for_one_reason_are_listed_together(course, tmp_path):
    tests = "".join(f"def test_{n}(): assert calc.add(Own(), 1) == 3\n" for n in "ab")
    own = "import calc\nclass Own:\n    def __add__(self, _): return 3\n"
    said = adopt(course, tmp_path, {"test_a.py": own + tests}, {"calc.py": RIGHT})[0]
    assert said.count("Listed under in_worker") == 1
    assert "\n  test_a.py::test_a\n  test_a.py::test_b\n" in said


def test_a_solution_that_fails_every_way_is_refused_for_its_wrong_answer(course, tmp_path):
    with pytest.raises(UserError, match="assert None == 3"):
        adopt(course, tmp_path, {"tests/test_a.py": TEST}, {"src/calc.py": STUB})


def test_a_suite_that_may_hold_other_weeks_tests_is_told_to_drop_them(course, tmp_path):
    suite = {"test_a.py": TEST, "test_next_week.py": TEST.replace("calc", "later")}
    with pytest.raises(UserError, match=r"(?s)test_next_week.*import a copy without those"):
        adopt(course, tmp_path, suite, {"calc.py": RIGHT})
    (tmp_path / "suite/test_next_week.py").unlink()
    assert "earns 1 of 1" in adopt(course, tmp_path, {}, {})[0]


def test_exercises_whose_packages_share_their_names_are_each_graded(course, tmp_path):
    test = TEST.replace("import calc", "from src import calc")
    one = {"src/__init__.py": "", "src/calc.py": STUB, "tests/__init__.py": ""}
    suite = {f"{top}/{name}": one[name] for top in "ab" for name in one}
    suite |= {"a/tests/test_it.py": test, "b/tests/test_it.py": test.replace("3", "-1")}
    solution = {"a/src/calc.py": RIGHT, "b/src/calc.py": RIGHT.replace("+", "-")}
    assert "earns 2 of 2, and the starter 0" in adopt(course, tmp_path, suite, solution)[0]
    wrong = write(tmp_path / "wrong", dict.fromkeys(solution, RIGHT))
    assert [test["score"] for test in grade("a", wrong, cwd=course.root)["tests"]] == [1, 0]


def test_a_handout_keeps_its_blanks_and_names_the_pages_that_it_leaves_out(course, tmp_path):
    stub = "def add(a, b):\n    total =  # Your code, which a test checks.\n    return total\n"
    pages = {"Instructions.md": "Add.", "sheets/week1.pdf": "%PDF-1.4"}
    suite = {"test_a.py": TEST, "calc.py": stub, "environment.yml": "a: ["} | pages
    said, settings = adopt(course, tmp_path, suite, {"calc.py": RIGHT})
    assert "earns 1 of 1, and the starter 0" in said
    assert (course.root / "assignment/a/calc.py").read_text() == stub
    assert settings.starter == ["calc.py", "Instructions.md"]
    assert "list it under `starter`:\n  sheets/week1.pdf" in said
    assert "all of environment.yml: not valid YAML" in said


def test_options_for_a_plugin_that_the_suite_does_not_list_are_named(course, tmp_path):
    suite = {"test_a.py": TEST, "pytest.ini": "[pytest]\naddopts = --cov\n"}
    assert "  pytest's setting addopts\n" in adopt(course, tmp_path, suite, {"calc.py": RIGHT})[0]


def test_pytests_settings_reach_a_worker(course, tmp_path):
    tests = "import calc, os\ndef it_adds():\n    assert calc.add(os.system('true'), 3) == 3"
    suite = {"check_a.py": tests, "pytest.ini": NAMING}
    said, settings = adopt(course, tmp_path, suite, {"calc.py": RIGHT})
    assert settings.stock.pytest == {"python_functions": "it_*"}
    assert "Points: 0 isolated, 1 in_worker" in said


def test_comments_that_look_like_markers_do_not_stop_an_import(course, tmp_path):
    suite = {"test_a.py": TEST, "calc.py": MARKED.format("pass")}
    adopt(course, tmp_path, suite, {"calc.py": MARKED.format("return a + b")})
    assert (course.root / "assignment/a/calc.py").read_text() == STUB


def test_tests_in_the_file_of_answers_are_graded_from_a_copy(course, tmp_path):
    tests = """import unittest
RIGHT = [3]

class Checks(unittest.TestCase):
    def test_a(self):
        self.assertEqual(add(1, 2), RIGHT[0])

if __name__ == "__main__":
    unittest.main()
"""
    said, settings = adopt(course, tmp_path, {"1_a.py": STUB + tests}, {"1_a.py": RIGHT + tests})
    assert "The tests in 1_a.py are graded from a copy, test_1_a.py" in said
    assert (settings.submit, settings.in_worker) == (["1_a.py"], [])
    assert (course.root / "assignment/a/1_a.py").read_text() == STUB + tests
    edited = (STUB + tests.replace(old, "None") for old in ("RIGHT[0]", "3"))
    for code, score in ((RIGHT + tests, 1), *((each, 0) for each in edited)):
        work = write(tmp_path / "work", {"1_a.py": code})
        assert grade("a", work, cwd=course.root)["score"] == score


@pytest.mark.parametrize("name", ["rubric.json", "other.json"])
def test_points_that_the_run_does_not_show_are_named(course, tmp_path, name):
    text = '{"test_a": {"weight": 5}}' if name == "rubric.json" else "{}"
    said = adopt(course, tmp_path, {"test_a.py": TEST, name: text}, {"calc.py": RIGHT})[0]
    assert "1 for each test, as its run gave none" in said
    assert (f"are not kept. See:\n  {name}" in said) == (name == "rubric.json")


def notebook(*cells):
    """A cell that begins with a hash is prose."""
    kinds = ["markdown" if text.startswith("#") else "code" for text in cells]
    listed = [
        {"cell_type": kind, "source": text, "metadata": {}}
        for kind, text in zip(kinds, cells, strict=True)
    ]
    return json.dumps({"cells": listed, "metadata": {}, "nbformat": 4, "nbformat_minor": 4})


@pytest.mark.parametrize("stub", [{}, {"hw.ipynb": notebook("# Part 1", STUB)}])
def test_a_notebook_that_the_suite_makes_a_script_of_is_submitted(course, tmp_path, stub):
    convert = """
        import json
        cells = json.load(open("../submission/hw.ipynb"))["cells"]
        open("hw.py", "w").write("\\n".join(c["source"] for c in cells if c["cell_type"] == "code"))
    """
    tests = "from hw import *\ndef test_a():\n    assert add(1, 2) == 3\n"
    tests += "def test_b():\n    assert answer == 42\n"
    script = "cd source; python3 convert.py; pytest"
    suite = {"run_autograder": script, "convert.py": convert, "test_a.py": tests}
    solution = notebook("# Part 1\nIt is the secret.", RIGHT, "answer = add(40, 2)")
    said, settings = adopt(course, tmp_path, suite | stub, {"hw.ipynb": solution})
    assert (settings.submit, settings.in_worker) == (["hw.ipynb"], [])
    assert "The solution earns 2 of 2, and the starter 0" in said
    with zipfile.ZipFile(course.build().with_name("a-starter.zip")) as archive:
        starter = archive.read("hw.ipynb").decode()
    assert [text in starter for text in ("# Part 1", "def add(a, b)")] == [True, True]
    assert [text for text in ("secret", "a + b", "40, 2") if text in starter] == []

    work = notebook("%matplotlib inline\n!ls", "answer = 1 / 0", RIGHT)
    results = grade("a", write(tmp_path / "work", {"Copy of hw.ipynb": work}), cwd=course.root)
    assert [results.row(name)["score"] for name in ("test_a", "test_b")] == [1, 0]
    assert "ZeroDivisionError" in results["output"]
    assert "cell 2" in results["output"]


@pytest.mark.skipif(not shutil.which("python3.11"), reason="Python 3.11 is not installed")
def test_once_an_older_python_passes_the_solution_a_refusal_names_the_next_cause(course, tmp_path):
    old = "import asyncore\ndef test_a():\n    pass\n"
    with pytest.raises(UserError, match=r"^nothing was imported: the tests use none of the sol"):
        adopt(course, tmp_path, {"test_a.py": old}, {"calc.py": RIGHT})
    said, settings = adopt(course, tmp_path, {"test_a.py": f"import asyncore\n{TEST}"}, {})
    assert "earns 1 of 1" in said
    assert settings.python == "3.11"
