"""The build refuses hidden inputs that students could see, and other slips in the tests."""

import ast
import re
from pathlib import Path
from textwrap import dedent, indent

import nbformat
import pytest

from autograder.build import set_ups, slips, unsupported
from autograder.model.config import Config
from autograder.model.errors import UserError
from autograder.model.results import GradedTest

from support import IMPORTS, edit, grade, write


def in_class(set_up, visible="m.f(1)", hidden="self.x", hook="setUp"):
    body = f"def {hook}(self):\n{indent(dedent(set_up), '    ')}\n"
    body += f"def test_shown(self): assert {visible}\ndef test_hidden(self): assert {hidden}\n"
    return f"class TestA(unittest.TestCase):\n{indent(body, '    ')}"


def at_top(code, visible="(): assert m.f(1)", hidden="(): assert X"):
    return f"{code}\ndef test_shown{visible}\ndef test_hidden{hidden}\n"


def fixture(body, options=""):
    return f"@pytest.fixture({options})\ndef x():\n    {body}"


@pytest.fixture
def check(tmp_path):
    def check(code, others={}):  # noqa: B006
        files = {"test_a.py": f"import m, pytest, unittest\n{code}", **others}
        ids = [
            f"{file}::{'TestA::' if spaces else ''}{name}"
            for file, text in files.items()
            for spaces, name in re.findall(r"^( *)def (test\w+)", text, re.MULTILINE)
        ]
        visible, hidden = ([i for i in ids if word in i] for word in ("shown", "hidden"))
        return set_ups.check(write(tmp_path, files), Path("a"), ["m"], visible, hidden)

    return check


LEAKY = [
    in_class("self.x = m.f('SECRET')"),
    in_class("self.x = m.load('SECRET')", hook="setUpClass"),
    in_class("self.y, self.x = m.f('a'), m.f('SECRET')", visible="self.y"),
    in_class("result = m.f(key='SECRET')\nself.x = result[0]"),
    in_class("self.x = m.Stack()\nself.x.push('SECRET')"),
    in_class("self.y = m.Bank()\nself.x = self.y.open('SECRET')", visible="self.y"),
    in_class("self.x = {k: m.f(k) for k in ['a', 'SECRET']}", "self.x['a']", "self.x['b']"),
    in_class("self.x = {}\nfor k in 'ab': self.x[k] = m.f(k, 'SECRET')", "self.x['a']"),
    "def make(text): return m.f(text)\n" + in_class("self.x = make('SECRET')"),
    in_class("with open('b.txt', 'w') as f: f.write('SECRET')", hidden="m.f('b.txt')"),
    in_class("self.x = folder / 'b.txt'\nself.x.write_text('SECRET')"),
    at_top("X = 'b.csv'\nshutil.copy(data_file('SECRET.csv'), X)"),
    at_top("X = m.f('SECRET')"),
    at_top("from m import *\nX = f('SECRET')"),
    at_top("from m import f as g\nif True: Y = g('SECRET')\nX = [Y]"),
    at_top("X = checks.run('m.py', 'SECRET')"),
    at_top("X = checks.notebook()['f']('SECRET')"),
    at_top("def setup_module():\n    global X\n    X = m.f('SECRET')"),
    at_top(fixture("yield m.f('SECRET')", "autouse=True"), hidden="(x): assert x"),
    at_top(fixture("return m.f('a'), m.f('SECRET')"), "(x): assert x[0]", "(x): assert x[1]"),
    "def test_shown(): m.f(1)\n@pytest.mark.parametrize('x', [m.f('SECRET')])\n"
    "def test_hidden(x): assert x",
]


@pytest.mark.parametrize("code", LEAKY, ids=range(len(LEAKY)))
def test_a_set_up_that_shows_a_hidden_input_is_refused_at_its_line(check, code):
    line = code[: code.index("SECRET")].count("\n") + 2
    with pytest.raises(UserError, match=f"a/test_a.py, line {line}: .* only hidden tests use"):
        check(code)


SAFE = [
    in_class("self.x = m.Bank('Ada', 100)", visible="self.x.balance", hidden="self.x.owner"),
    in_class("self.x = m.Stack()"),
    in_class("self.x = m.Stack([])"),
    in_class("self.x = sorted(['SECRET'])", hidden="m.f(self.x)"),
    in_class("self.x = m.Box(3)\nself.y = m.Box(3)", visible="self.y"),
    in_class("self.x = m.Item(3)\nself.y = m.Bag(self.x)", visible="self.y"),
    in_class("self.x = m.Item(3)\nself.y = m.Bag()\nself.y.add(self.x)", visible="self.y"),
    in_class("self.x = m.Item(3)", visible="getattr(self, name)"),
    in_class("self.x = m.load('rows')", visible="self.x[0]", hidden="self.x[1]"),
    in_class("self.x = [m.f(1), m.f(2)]", visible="len(self.x)", hidden="self.x[1]"),
    in_class("self.x = lambda: m.f('SECRET')"),
    in_class("open('a.txt', 'w').write('rows')", "m.f('a.txt')", "m.g('a.txt')"),
    in_class("self.x = open('expected.txt').read()"),
    in_class("self.unused = m.f(2)"),
    at_top("X = m.f(2)\ndef helper(): return X", visible="(): assert helper()"),
    at_top("X = getattr(m, 'f', None)"),
    at_top(fixture("return m.f('SECRET')", "scope='module'"), hidden="(x): assert x"),
    at_top(fixture("return m.f(2)"), "(x): pass", "(x): assert x"),
    "def test_shown(): m.f(1)\n" + in_class("self.x = m.f('SECRET')").replace("shown", "hidden_2"),
]


@pytest.mark.parametrize("code", SAFE, ids=range(len(SAFE)))
def test_a_set_up_that_shows_nothing_new_is_let_through(check, code):
    assert check(code) is None


def test_set_ups_in_other_files(check):
    shown = "def test_shown(): m.f(1)"
    assert check(shown, {"test_b.py": "import m\nX = m.f(2)\ndef test_hidden(): X"}) is None
    others = {
        "conftest.py": "import m, pytest\n" + fixture("return m.f(2)", "autouse=True"),
        "test_b.py": "def test_hidden(x): x",
    }
    with pytest.raises(UserError, match=r"conftest\.py, line 4"):
        check(shown, others)


def test_a_leaderboard_value_has_to_come_from_a_visible_test():
    def board(visibility):
        return [GradedTest("n.ipynb::speed", "", visibility=visibility, leaderboard="speed")]

    assert slips.check_leaderboards(Path("a"), board("visible")) is None
    with pytest.raises(UserError, match=r"n\.ipynb::speed is after_due_date.*Make it visible"):
        slips.check_leaderboards(Path("a"), board("after_due_date"))


def test_an_assignment_has_to_be_worth_points():
    def check(*weights, **settings):
        tests = [GradedTest("t.py::test_a", "", weight) for weight in weights]
        board = GradedTest("t.py::test_board", "", 5, leaderboard="speed")
        return slips.check_points(Path("a"), Config("A", ["m.py"], **settings), [*tests, board])

    assert check(None, 0.5) is check(None, manual={"Essay": 5}) is check() is None
    with pytest.raises(UserError, match=r"worth no points.*t\.py::test_a.*@weight\(1\)"):
        check(None, 0)


@pytest.mark.parametrize(
    ("code", "is_refused"),
    [
        ("import time\ntime.process_time()", True),
        ("import time as t\nclock = t.thread_time\nclock()", True),
        ("from time import process_time as now\nnow()", True),
        ("from sys import *\nsettrace(None)", True),
        ("from threading import active_count\nactive_count()", True),
        ("import numpy as np\nnp.shares_memory(a, b)", True),
        ("import time\ndef test(job): job.process_time()", False),
        ("import m\nfor job in m.jobs(): job.process_time()", False),
        ("from m import *\nprocess_time()", False),
        ("def process_time(): pass\nprocess_time()", False),
        ("def test(page): page.shares_memory(page), page.data_ptr()", False),
    ],
)
def test_a_name_is_refused_only_where_it_is_the_librarys(code, is_refused):
    assert bool(unsupported.problems(ast.parse(code), ["m"])) == is_refused


SOLUTION = "def f(x):\n    # BEGIN SOLUTION\n    return 1\n    # END SOLUTION\n"
TESTS = """
class TestA(unittest.TestCase):
    def setUp(self):
        self.kept = student.f("SECRET")

    @weight(1)
    def test_shown(self):
        assert student.f("shown") == 1

    @weight(1)
    @visibility("hidden")
    def test_hidden(self):
        assert self.kept == 1
"""


def test_the_build_refuses_a_leaky_set_up_and_takes_its_own_advice(course):
    course.add(SOLUTION, TESTS)
    assert "test_a.py, line 9: this gives student code" in course.run("build", ok=False)
    tests = course.root / "assignment/a/test_a.py"
    edit(tests, 'self.kept = student.f("SECRET")', "pass")
    edit(tests, "self.kept", 'student.f("SECRET")')
    course.build()
    echo = course.grade("seen = []\ndef f(x): return seen.append(x) or seen")
    assert "shown" in echo.visible and "SECRET" not in echo.visible


def test_a_verdict_that_changes_between_runs_is_refused(course, tmp_path):
    """The first run to make the file passes, and any later one fails."""
    first = f"open({str(tmp_path / 'seen')!r}, 'x')"
    course.add(SOLUTION, f"@weight(1)\ndef test_f(): assert student.f(1) and {first}")
    error = course.run("build", ok=False)
    assert "test_f gives the solution different verdicts: it earned 1 in one run and fail" in error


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
