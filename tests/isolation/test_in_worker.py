"""Tests that are listed under `in_worker`: pytest's verdicts, in a worker that holds no secret."""

import json
import shutil
import subprocess
import sys

import pytest

from support import IMPORTS, PROJECT, Course, edit, grade, linux_only, unzip, write

SOLUTION = """
import warnings

class Shape:
    def __eq__(self, other):
        return isinstance(other, Shape) and self.area() == other.area()
    def area(self):
        return 0
    def double(self):
        return 2 * self.area()

def add(a, b):
    return a + b

def old():
    warnings.warn("old", DeprecationWarning)

def greet():
    print("Hello,", input())

def now():
    import time
    return time.time()

if __name__ == "__main__":
    greet()
"""
SUITE = {
    "conftest.py": """
        import pytest
        import student

        class Square(student.Shape):
            def area(self):
                return 4

        @pytest.fixture
        def square():
            return Square()
        """,
    "checks/sums.txt": "1 2 3\n2 2 4\n",
    "checks/reading.py": """
        from pathlib import Path

        def rows():
            lines = (Path(__file__).parent / "sums.txt").read_text().splitlines()
            return [tuple(map(int, line.split())) for line in lines]
        """,
    "checks/test_a.py": """
        import io, signal, subprocess, sys, unittest
        from unittest import mock
        import pytest
        from gradescope_utils.autograder_utils.decorators import *
        from gradescope_utils.autograder_utils.files import check_submitted_files
        from reading import rows
        from student import Shape, add, greet, now, old

        @pytest.mark.parametrize("a, b, total", rows())
        @weight(1)
        def test_add(a, b, total):
            assert add(a, b) == total

        @weight(1)
        def test_subclass(square):
            assert square.double() == 8 and Shape() == Shape() != square

        @weight(1)
        def test_warns():
            with pytest.warns(DeprecationWarning):
                old()

        @weight(1)
        def test_fixtures(monkeypatch, capsys, tmp_path, caplog):
            monkeypatch.setattr(sys, "stdin", io.StringIO("Ada\\n"))
            greet()
            (tmp_path / "out").write_text(capsys.readouterr().out)
            assert (tmp_path / "out").read_text() == "Hello, Ada\\n"

        class Case(unittest.TestCase):
            set_ups = []

            @classmethod
            def setUpClass(cls):
                cls.set_ups.append("class")

            def setUp(self):
                self.set_ups.append("test")

            @weight(1)
            def test_1_subtests(self):
                for n in range(3):
                    with self.subTest(n=n):
                        self.assertEqual(add(n, n), 2 * n)

            @weight(1)
            def test_2_state_is_shared(self):
                self.assertEqual(self.set_ups, ["class", "test", "test"])

            @weight(1)
            @mock.patch("time.time", return_value=5)
            def test_patch(self, time):
                self.assertEqual(now(), 5)
                time.assert_called_once()

            @weight(1)
            def test_program(self):
                done = subprocess.run(
                    [sys.executable, "student.py"], input="Bo", capture_output=True, text=True
                )
                self.assertEqual(done.stdout, "Hello, Bo\\n")

            @weight(1)
            def test_alarm(self):
                signal.signal(signal.SIGALRM, lambda *_: add(1, None))
                signal.setitimer(signal.ITIMER_REAL, 0.01)
                with self.assertRaises(TypeError):
                    signal.pause()

        class Gradescope(unittest.TestCase):
            @weight(0)
            def test_files(self):
                self.assertEqual(check_submitted_files(["student.py", "x.py"]), ["x.py"])

            @partial_credit(4)
            def test_partial(self, set_score=None):
                set_score(add(2, 2))

            @leaderboard("sum")
            def test_board(self, set_leaderboard_value=None):
                set_leaderboard_value(add(3, 4))
        """,
}
WRONG = SOLUTION.replace("a + b", "a * b").replace("Hello", "Hi").replace("2 * self", "self")


def assignment(course, files, in_worker, solution=SOLUTION, more=""):
    config = f'title = "A"\nsubmit = ["student.py"]\nin_worker = {json.dumps(in_worker)}\n{more}'
    write(course.root / "assignment/a", files | {"assignment.toml": config})
    write(course.root / "solution/a", {"student.py": solution})
    return course


def failed(results):
    return {test["name"].rpartition("::")[2] for test in results.failed}


@pytest.fixture(scope="module")
def ordinary(tmp_path_factory):
    course = assignment(Course(tmp_path_factory.mktemp("ordinary") / "course"), SUITE, ["*"])
    assert "Points: 0 isolated, 14 in_worker." in course.run("build")
    return course


def test_the_verdicts_are_pytests(ordinary, tmp_path):
    write(tmp_path, SUITE | {"student.py": WRONG})
    command = [sys.executable, "-m", "pytest", "-qrf", "-k", "not Gradescope", "-pno:xdist"]
    lines = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout.split("\n")
    summary = [line for line in lines if line.startswith(("FAILED", "SUBFAILED"))]
    expected = {line.rpartition("::")[2].split(" ")[0] for line in summary}
    results = ordinary.grade(WRONG)
    assert failed(results) == expected
    assert len(expected) == 5
    assert results["leaderboard"] == [{"name": "sum", "value": 12, "order": "desc"}]
    assert results.row("test_add[1-2-3]")["output"].startswith("assert 2 == 3")
    assert "self.assertEqual(add(n, n), 2 * n)" in results.row("subtests")["output"]


def test_a_score_is_kept_within_its_weight(ordinary):
    for result, score in (("a + b - 1", 3), ("99", 4), ("float('nan')", 0)):
        assert ordinary.grade(SOLUTION.replace("a + b", result)).row("partial")["score"] == score


def test_an_exception_shows_the_students_lines_and_output_once(ordinary):
    results = ordinary.grade(SOLUTION.replace("return a + b", "print('adding'); return a / 0"))
    output = results.row("test_add[1-2-3]")["output"]
    assert "ZeroDivisionError" in output and "student.py, line 12, in add" in output
    assert "Printed during this check:\nadding" in output
    assert "test_a.py" not in output
    assert results.text.count("ZeroDivisionError") == 1


@pytest.mark.parametrize(
    ("files", "says"),
    [
        ({"student.py": "def add(:"}, "Syntax error in student.py, line 1"),
        ({"notes.txt": "none"}, "student.py is missing"),
        ({"student.py": SOLUTION.replace("def add", "def ad")}, "does not define add"),
    ],
)
def test_a_file_that_cannot_be_imported_is_explained_once(ordinary, tmp_path, files, says):
    results = grade("a", write(tmp_path, files), cwd=ordinary.root)
    assert results["score"] == 0
    assert "".join(test["output"] for test in results["tests"]).count(says) == 1


def test_a_module_name_that_is_too_long_for_a_path_does_not_stop_the_runner(course):
    tests = "@weight(1)\ndef test_add():\n    assert student.add(1, 2) == 3\n"
    course.add("def add(a, b):\n    return a + b\n", tests, 'in_worker = ["test_a.py"]')
    assert "AttributeError: module 'aaa" in course.grade("__name__ = 'a' * 300").text


@pytest.mark.parametrize(
    "forgery",
    [
        "import ast, _pytest.assertion.rewrite as r\n"
        "r.AssertionRewriter.visit_Assert = lambda _, node: [ast.copy_location(ast.Pass(), node)]",
        "import pytest; pytest.Function.runtest = lambda self: None",
    ],
)
def test_plain_assertions_cannot_be_turned_off(ordinary, forgery):
    results = ordinary.grade(f"{WRONG}\n{forgery}")
    assert "test_add[1-2-3]" in failed(results)
    assert "cannot pass was reported as passed" in results.text


def test_a_students_files_cannot_stand_in_for_the_tests(ordinary, tmp_path):
    names = ["conftest.py", "__init__.py", "pytest.py", "checks/reading/__init__.py"]
    names += ["checks/conftest.py", "checks/test_a.py", "checks/sums.txt"]
    files = dict.fromkeys(names, "raise SystemExit") | {"student.py": SOLUTION}
    assert grade("a", write(tmp_path, files), cwd=ordinary.root).full_marks


MIXED = {
    "test_a.py": """
        '''SECRET_0 is the point of these tests.'''
        import os, time, unittest
        import pytest
        from gradescope_utils.autograder_utils.decorators import *
        from autograder.checks import expect, limits
        import cases; from autograder import checks
        import student

        HIDDEN = {"SECRET_1": 1}  # SECRET_2
        HIDDEN["SECRET_3"] = 3

        class Square(student.Shape):
            pass

        @pytest.fixture
        def secret():
            return "SECRET_4"

        @weight(1)
        def test_isolated():
            expect(student.add, "SECRET_5", "")

        @tags("real")
        @weight(1)
        @visibility("hidden")
        def test_hidden(secret):
            assert student.add(secret, open("hidden.txt").read()) == secret + cases.hidden()
            assert len(HIDDEN) == 2

        class Real(unittest.TestCase):
            def setUp(self):
                self.pair, self.total = cases.PAIR, 3

            @weight(1)
            @limits(seconds=0.5)
            def test_1(self):
                self.assertEqual(student.add(*self.pair), self.total)

            @weight(1)
            def test_2(self):
                shown = checks.data_file("shown.txt").read_text()
                self.assertEqual(student.add(shown, "!"), "shown!")
                self.assertEqual(Square().double(), 0)

            @weight(1)
            @hide_errors("Try again.")
            def test_3(self):
                with pytest.raises(TypeError):
                    student.add(5, None)

            @weight(1)
            @visibility("after_published")
            def test_4(self):
                self.assertEqual(student.add(["SECRET_6"], []), ["SECRET_6"])
        """,
    "cases.py": "PAIR = 1, 2\ndef hidden():\n    return 'SECRET_7'\n",
    "hidden.txt": "SECRET_7",
    "data/shown.txt": "shown",
}


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    course = Course(tmp_path_factory.mktemp("mixed") / "course")
    assignment(course, MIXED, ["Real", "real"])
    assert "Points: 1 isolated, 5 in_worker." in course.run("build")
    return course


def when_adding(a, action):
    return SOLUTION.replace("    return a + b", f"    if a == {a!r}: {action}\n    return a + b")


@pytest.mark.parametrize(
    ("action", "says"),
    [
        ("any(iter(int, 1))", "time limit of 0.5 s"),
        ("import time; time.sleep(60)", "It was sleeping"),
        ("import os; os._exit(0)", "exit status 0"),
        ("import ctypes; ctypes.string_at(0)", "crashed the Python interpreter"),
        ("raise KeyboardInterrupt", "KeyboardInterrupt"),
        ("import unittest; raise unittest.SkipTest", "earns nothing"),
        ("raise NameError('x')", "NameError"),
    ],
)
def test_a_hang_or_a_crash_costs_only_its_own_test(mixed, action, says):
    results = mixed.grade(when_adding(1, action))
    assert failed(results) == {"test_1"}
    assert says in results.row("test_1")["output"]
    assert not results["extra_data"]["grader_fault"]


def test_errors_can_be_hidden(mixed):
    assert mixed.grade(when_adding(5, "return 0")).row("test_3")["output"] == "Try again."


SESSION = "import sys; s = sys.modules.get('autograder.worker.testing.pytest_session')\n"
PASSED = "dict(called=True, ran_code=True, failure=None, skipped=False, score=None, value=None)"


@pytest.mark.parametrize(
    "forgery",
    [
        "import unittest; unittest.TestCase.assertEqual = lambda *a: None",
        "import unittest; unittest.TestCase._baseAssertEqual = lambda *a, **k: None",
        "import unittest; unittest.TestCase.run = lambda *a, **k: None",
        "import _pytest.unittest as u; u.TestCaseFunction.runtest = lambda self: None",
        "import _pytest.runner as r; r.runtestprotocol = lambda *a, **k: []",
        f"{SESSION}s.run = lambda *a: s.wire.dumps({PASSED})",
        f"{SESSION}s.run = lambda *a: s.wire.dumps({PASSED} | dict(score=[1]))",
        f"{SESSION}s.run = lambda *a: object()",
    ],
)
def test_passing_everything_earns_nothing(mixed, forgery):
    results = mixed.grade(f"{SOLUTION.replace('a + b', 'a')}\n{forgery}")
    assert {"test_1", "test_2", "test_3", "test_4"} <= failed(results)
    assert not results["extra_data"]["grader_fault"]


def test_an_assertion_that_is_replaced_during_the_call_earns_nothing(mixed):
    action = "import unittest; unittest.TestCase._baseAssertEqual = lambda *a, **k: None; return 0"
    results = mixed.grade(when_adding(1, action))
    assert failed(results) == {"test_1"}
    assert "cannot pass was reported as passed" in results.row("test_1")["output"]


SEARCH = """
def search(root):
    import gc, os, pathlib, re, socket
    texts = [f.__code__.co_consts for f in gc.get_objects() if type(f) is type(search)]
    for folder, _, names in [*os.walk(".."), *os.walk(root)]:
        for name in names:
            try:
                texts.append(pathlib.Path(folder, name).read_text(errors="replace"))
            except OSError:
                pass
    try:
        socket.socket()
    except OSError:
        print("no network")
    print("found", sorted(set(re.findall("SECRE[T]_[0-9]|MARKE[R]|def test_[0-9]", str(texts)))))
"""


@linux_only
def test_a_visible_tests_worker_holds_no_secret(mixed, mode):
    zipped = mixed.root / "dist/a/a-autograder.zip"
    search = f"search({str(mode.top / 'autograder')!r})"
    code = SOLUTION.replace(
        "return a + b", f"a in ('shown', ['SECRE' 'T_6']) and {search}; return a + b"
    )
    code = code.replace("'SECRE' 'T_6'", "'_'.join(['SECRET', '6'])")
    root = mode.lay_out(zipped, {"student.py": SEARCH + code})
    (root / "submission_metadata.json").write_text('{"note": "MARKER"}')
    results = mode.run(root)
    assert results.full_marks
    visible = "no network\nfound ['def test_1', 'def test_2', 'def test_3']"
    assert results.row("test_2")["output"].endswith(visible)
    assert results.row("test_4")["output"].endswith("found ['SECRET_6', 'def test_4']")


def test_an_existing_suite_runs_unchanged(course):
    shutil.copytree(PROJECT / "tests/bank", course.root, dirs_exist_ok=True)
    edit(course.root / "assignment/bank/assignment.toml", "submit", 'in_worker = ["*"]\nsubmit')
    # Under pytest, a name that cannot be imported fails the whole file.
    examples = course.root / "solution/bank/examples/wrong.toml"
    kept = [part for part in examples.read_text().split("\n\n") if "greet_is_misnamed" not in part]
    examples.write_text("\n\n".join(kept))
    assert f"{len(kept)} wrong" in course.run("build")


@pytest.mark.parametrize(
    ("tests", "line", "pattern"),
    [
        ("def test_x():\n    time.process_time(), student.add(1, 2)", 4, "test_a.py::test_x"),
        ("def test_x():\n    student.add(1, 2), os.system('true')", 4, "test_a.py::test_x"),
        ("class S(student.Shape): pass\ndef test_x(): assert S().double() == 0", 3, "test_a.py"),
    ],
)
def test_the_builds_advice_makes_a_test_work(course, tests, line, pattern):
    files = {"test_a.py": f"import os, time\nimport student\n{tests}\n"}
    files["test_b.py"] = (
        f"{IMPORTS}import student\n@weight(1)\ndef test_b(): assert student.add(1, 1)"
    )
    error = assignment(course, files, ["test_b"]).run("build", ok=False)
    assert f"test_a.py, line {line}" in error
    assert f'in_worker = ["test_b", "{pattern}"]' in error
    assert "is built" in assignment(course, files, ["test_b", pattern]).run("build")


def test_a_worker_gets_only_the_files_that_its_tests_opened(course):
    tests = """
    import pathlib, subprocess
    CASES = pathlib.Path(__file__).parent / "cases"
    def run(kind):
        for path in CASES.rglob("*.txt"):
            if kind in str(path): assert student.add(path.read_text(), "")
    @weight(1)
    def test_shown():
        run("small")
        assert subprocess.check_output("cat cases/by_a*", shell=True) == b"3"
    @visibility("hidden")
    def test_hidden(): run("large")
    """
    files = {"cases/small.txt": "1", "cases/large.txt": "SECRET", "cases/large/1.txt": "SECRET"}
    files |= {"cases/by_a_program": "3", "key.md": "SECRET", "reference.py": "KEY = 'SECRET'"}
    write(course.add(SOLUTION, tests, 'in_worker = ["*"]').root / "assignment/a", files)
    listed = "  cases/by_a_program\n  cases/small.txt\n  test_a.py: CASES, run, test_shown\n"
    said = course.run("build").partition("worker for the visible tests of test_a.py:\n")[2]
    assert said.startswith(listed) and not said.removeprefix(listed).startswith("  ")
    results = course.grade("import os\ndef add(a, b): return os.system('grep -rc SECRE[T] .') or 1")
    assert "small.txt:0" in results.visible and ":1" not in results.row("shown")["output"]
    assert results.row("hidden")["status"] == "passed" and "large.txt:1" in results.text


def test_the_suites_own_plugins_do_not_take_a_decoy_for_a_failure(course):
    conftest = """
    import pytest
    failed = []
    def pytest_runtest_makereport(item, call):
        if call.excinfo: failed.append(item)
    def pytest_runtest_setup(item):
        if failed: pytest.skip("an earlier test failed")
    """
    tests = "".join(f"@weight(1)\ndef test_{n}(): assert student.add({n}, 1)\n" for n in range(3))
    course.add(SOLUTION, tests, 'in_worker = ["*"]')
    write(course.root / "assignment/a", {"conftest.py": conftest})
    assert course.grade(SOLUTION).full_marks
    results = course.grade("def add(a, b): return a - b")
    assert results["score"] == 1 and "an earlier test failed" in results.text


def test_an_assertion_that_the_tests_redefine_is_not_taken_for_cheating(course):
    tests = """
    class TestA(unittest.TestCase):
        def assertEqual(self, a, b):
            if type(a) is list: super().assertEqual(a, b)
        @weight(1)
        def test_a(self): self.assertEqual([student.add(1, 2)], [3])
    """
    course.add(SOLUTION, tests, 'in_worker = ["*"]')
    assert course.grade(SOLUTION).full_marks
    cheat = course.grade(f"{WRONG}\nimport unittest\nunittest.TestCase.assertEqual = lambda *_: 0")
    assert "cannot pass was reported as passed" in cheat.text


def test_a_pattern_must_match(course):
    error = assignment(course, MIXED, ["Reall"]).run("build", ok=False)
    assert "matches 'Reall'. Did you mean Real?" in error


def test_only_a_zip_with_such_tests_loads_pytest_for_its_workers(course, mixed, tmp_path):
    course.add(SOLUTION, "@weight(1)\ndef test_x(): assert student.add(1, 2) == 3")
    zips = {"plain": course.build(), "mixed": mixed.root / "dist/a/a-autograder.zip"}
    manifests = [unzip(path, tmp_path / name) / "bundle.json" for name, path in zips.items()]
    plain, both = (json.loads(path.read_text()) for path in manifests)
    assert (plain["preload"], "views" in plain) == ([], False)
    assert (len(both["preload"]), len(both["views"])) == (1, 4)
