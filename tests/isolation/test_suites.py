"""Existing gradescope-utils suites, and the contract of the proxies."""

import json
import shutil
import subprocess
import sys
from textwrap import dedent
from types import SimpleNamespace

import pytest

from autograder.runner.tripwires import Guard

from support import PROJECT, edit, grade, write

STOCK_RUNNER = """
import sys, unittest
from gradescope_utils.autograder_utils import files
from gradescope_utils.autograder_utils.json_test_runner import JSONTestRunner
files.check_submitted_files.__defaults__ = (".",)
JSONTestRunner(open("results.json", "w")).run(unittest.defaultTestLoader.discover("tests"))
"""


def test_an_unchanged_suite_builds_and_agrees_with_the_stock_runner(course, tmp_path):
    shutil.copytree(PROJECT / "tests/bank", course.root, dirs_exist_ok=True)
    autograder = course.build("bank")  # This grades its five wrong examples too.
    work = shutil.copytree(course.root / "solution/bank", tmp_path / "work")
    edit(work / "bank.py", "        self.withdraw(amount)\n", "")
    ours = grade(autograder, work)
    shutil.copytree(course.root / "assignment/bank/tests", work / "tests")
    subprocess.check_call([sys.executable, "-c", STOCK_RUNNER], cwd=work)
    stock = json.loads((work / "results.json").read_text())

    def rows(results):
        keys = ("name", "score", "max_score", "status", "number")
        return sorted(
            (*map(t.get, keys), t.get("tags", []), t.get("visibility", "visible"))
            for t in results["tests"]
        )

    assert rows(ours) == rows(stock)
    assert (ours["score"], ours["leaderboard"]) == (stock["score"], stock["leaderboard"])
    assert ours["score"] == 12


SOLUTION = """
import collections, dataclasses, datetime, enum, random

class Colour(enum.Enum):
    RED = 1

class Box:
    def __init__(self, value): self.value = value
    def __eq__(self, other): return self.value == other.value
    def __add__(self, other): return Box(self.value + other.value)

def roll(): return random.randint(1, 6)
def apply(function, value): return function(value)
def count(): yield from range(3)
def grid(): return [[0] * 2] * 2
def shallow(rows): return rows[:]
def views(): return {"a": 1}.keys(), range(3), collections.Counter("aab"), datetime.date(2027, 1, 1)
def read(path): return open(path).read()
def wait(): __import__("time").sleep(5)
def origin(): return Point(0, 0.0)

@dataclasses.dataclass
class Point:
    x: int
    y: float

def colour(): return Colour.RED
def grow(items, fail=False):
    items.append(1)
    if fail: raise KeyError("k")
    return items

if __name__ == "__main__":
    import atexit, sys, threading, time
    log = open("log.txt", "w")
    log.write("never closed")
    atexit.register(print, "at exit")
    threading.Thread(target=lambda: time.sleep(0.1) or print("thread")).start()
    print(sys.argv[1:], input(), sys.stdin.read())
    sys.exit(3)
"""


def test_the_contract(course):
    tests = """
    from student import *

    def test_changes_to_arguments_come_back():
        items = []
        assert grow(items) is items
        with pytest.raises(KeyError):
            grow(items, fail=True)
        assert items == [1, 1]

    def test_functions_and_handles_go_in():
        assert apply(lambda box: box.value + 1, Box(2)) == 3
        assert apply(len, "abc") == 3

    def test_iteration_identity_and_operators():
        assert list(count()) == [0, 1, 2]
        assert colour() is student.Colour.RED
        assert (Box(1) + Box(2)).value == 3
        assert checks.operate(Box(1), "==", Box(1)) is True

    def test_aliasing_survives():
        rows = grid()
        rows[0][0] = 1
        assert rows == [[1, 0], [1, 0]]
        rows = [[1], [2]]
        assert shallow(rows) is not rows and shallow(rows)[1] is rows[1]
        box = Box([[]])
        box.value[0].append(5)
        assert box.value == [[5]]

    def test_library_values():
        keys, numbers, counts, day = views()
        assert (keys, list(numbers), day.year) == ({"a"}, [0, 1, 2], 2027)
        assert counts.most_common(1) == [("a", 2)]
        checks.expect(origin)
        assert apply(len, checks.library("array").array("i", [1, 2])) == 2

    def test_introspection_sees_the_students_objects():
        import copy, inspect
        assert "roll" in dict(inspect.getmembers(student, inspect.isfunction))
        assert "random" in vars(student) and vars(Box(1)) == {"value": 1}
        assert "randint" in inspect.getsource(roll) and "randint" in roll.__code__.co_names
        assert "def roll" in open(student.__file__).read()
        assert inspect.isgeneratorfunction(count) and inspect.isclass(Box)
        assert copy.deepcopy(Box([1])).value == [1]

    def test_a_supplied_file_by_its_full_path():
        assert "title" in read(__file__.replace("test_a.py", "assignment.toml"))

    def test_the_tests_own_alarm():
        import signal
        def ring(*_): raise TimeoutError
        signal.signal(signal.SIGALRM, ring)
        signal.setitimer(signal.ITIMER_REAL, 0.5)
        with pytest.raises(TimeoutError):
            wait()
        assert apply(len, "ab") == 2

    def test_spy():
        calls = checks.spy(["random.randint", "builtins.sorted"], roll)
        assert [call[1:] for call in calls["random.randint"]] == [(1, 6)]
        assert calls["builtins.sorted"] == []

    def test_a_file_is_written():
        student.left_over = 1
        open("left_over", "w").close()

    def test_nothing_is_left_over():
        assert not hasattr(student, "left_over")
        assert not __import__("os").path.exists("left_over")

    def test_a_script_behaves_as_under_python():
        run = checks.run("student.py", "a b", stdin="first\\nrest")
        assert (run.status, run.stdout) == (3, "['a b'] first rest\\nthread\\nat exit\\n")
        assert run.file("log.txt").read_text() == "never closed"

    class TestKeptFunction(unittest.TestCase):
        @classmethod
        def setUpClass(cls):
            cls.grow = student.grow
        def test_once(self): assert self.grow([]) == [1]
        def test_again(self): assert self.grow([]) == [1]

    def test_another_program():
        assert checks.run("cat", stdin="text").check().stdout == "text"
    """
    results = course.add(SOLUTION, tests, 'supplied = ["assignment.toml"]').grade(SOLUTION)
    assert len(results["tests"]) == 15
    assert not results.failed


@pytest.mark.parametrize(
    "assertion",
    [
        "x == 1",
        "not x != 1",
        "x < 1",
        "abs(x - 1) < 0.1",
        "1 in x",
        "x == pytest.approx(1)",
        "list(x)",
    ],
)
def test_an_object_that_agrees_with_everything_earns_nothing(course, assertion):
    agreeable = """
    class Yes:
        __eq__ = __lt__ = __contains__ = __bool__ = lambda *_: True
        __sub__ = lambda *_: 0
        __iter__ = lambda self: iter(lambda: 0, 1)
    def f(): return Yes()
    """
    course.add(
        "def f(): pass",
        f"@weight(1)\n@checks.limits(seconds=1)\ndef test_a():\n    x = student.f()\n"
        f"    assert {assertion}",
    )
    assert course.grade(agreeable)["score"] == 0


@pytest.mark.parametrize(
    ("line", "helper"),
    [
        ("subprocess.run([sys.executable, 'student.py'])", "autograder.checks.run"),
        ("os.system('python3 student.py')", "autograder.checks.run"),
        ("exec(open('student.py').read())", "plain import"),
        ("runpy.run_path('student.py')", "plain import"),
        ("eval(repr(student.roll()))", "literal_eval"),
        ("with mock.patch('random.randint'): student.roll()", "autograder.checks.spy"),
        ("with mock.patch('builtins.print'): student.roll()", "redirect_stdout"),
        ("with mock.patch.dict(os.environ, A='1'): student.roll()", "changes only the grader's"),
        ("monkeypatch.setattr('random.randint', max); student.roll()", "autograder.checks.spy"),
        ("student.read(__file__)", "listed under supplied"),
        ("student.apply(len, object())", "Pass plain data"),
    ],
)
def test_the_build_names_the_line_that_cannot_work_and_the_helper(course, line, helper):
    tests = "import os, runpy, subprocess, sys\nfrom unittest import mock\n"
    tests += f"@weight(1)\ndef test_a(monkeypatch):\n    {line}"
    error = course.add(SOLUTION, tests).run("build", ok=False)
    assert f"assignment/a/test_a.py, line 10: {line}" in error
    assert helper in error


@pytest.mark.parametrize(
    "line",
    [
        "time.process_time()",
        "assert 'numpy' not in sys.modules",
        "JSONTestRunner(post_processor=f)",
    ],
)
def test_the_build_names_what_would_pass_without_looking(course, line):
    error = course.add(SOLUTION, f"import sys, time\ndef test_a():\n    {line}").run(
        "build", ok=False
    )
    assert "test_a.py, line 8: " in error and "Use " in error


def test_the_visibility_in_a_suites_own_script_is_kept(course):
    course.add(SOLUTION, "def test_a(): pass\n@visibility('visible')\ndef test_b(): pass")
    write(course.root, {"assignment/a/run_tests.py": "JSONTestRunner(visibility='hidden').run(s)"})
    assert [test["visibility"] for test in course.grade("")["tests"]] == ["hidden", "visible"]


@pytest.mark.parametrize("missing", ["shapes/__init__.py", "shapes/round.py"])
def test_a_missing_file_of_a_package_is_named(course, missing):
    files = {
        "shapes/__init__.py": "from .round import Bad",
        "shapes/round.py": "class Bad(Exception): 0",
    }
    test = "import pytest\nfrom shapes import Bad\n"
    test += "def test_a():\n    with pytest.raises(Bad): raise Bad"
    config = f'title = "A"\nsubmit = {list(files)}'
    write(course.root / "assignment/a", {"assignment.toml": config, "test_a.py": test})
    work = shutil.copytree(write(course.root / "solution/a", files), course.root / "work")
    (work / missing).unlink()
    assert grade("a", work, cwd=course.root)["tests"][0]["output"].startswith(
        f"{missing} is missing"
    )


def test_a_package_may_give_a_modules_name_to_a_function(course):
    files = {
        "tools/__init__.py": "from .double import double\nfrom . import sizes",
        "tools/double.py": "def double(n): return 2 * n",
        "tools/sizes.py": "LARGE = 9",
        "tools/extra.py": "MORE = 1",
    }
    tests = """
        import tools
        from tools.double import double as directly
        from tools import double, extra, sizes
        def test_function(): assert double(2) == tools.double(2) == directly(2) == 4
        def test_modules(): assert (sizes.LARGE, tools.sizes.LARGE, extra.MORE) == (9, 9, 1)
    """
    config = f'title = "A"\nsubmit = {list(files)}\n[imported]\nweight = 1'
    write(course.root / "assignment/a", {"assignment.toml": config, "test_a.py": dedent(tests)})
    assert grade("a", write(course.root / "solution/a", files), cwd=course.root)["score"] == 2


def test_a_submission_is_never_imported_by_the_grader(course, tmp_path):
    tests = "import sys\nsys.path.insert(0, '.')\n"
    tests += "def test_a():\n    import colorsys\n    assert colorsys.ONE_THIRD"
    work = tmp_path / "work"
    work.mkdir()
    for name in ("student.py", "colorsys.py", "conftest.py", "sitecustomize.py"):
        (work / name).write_text(f"open({str(tmp_path / 'marker')!r}, 'w')")
    assert not grade("a", work, cwd=course.add(SOLUTION, tests).root).failed
    assert not (tmp_path / "marker").exists()


def test_gradescopes_submission_folder_offers_no_modules():
    guard = SimpleNamespace(submissions="/copies/")
    for folder in ("/autograder/submission", "/autograder/source/../submission/src"):
        assert Guard.path_hook(guard, folder).find_spec("student") is None
    with pytest.raises(ImportError):  # Any other folder is left to Python's own finder.
        Guard.path_hook(guard, "/autograder/source")
