"""The build refuses hidden inputs that students could see, and other slips in the tests."""

import ast
import re
import zipfile
from pathlib import Path
from textwrap import dedent, indent

import nbformat
import pytest

from autograder.builder import set_ups, slips, unsupported
from autograder.model import left_out
from autograder.model.config import Config
from autograder.model.errors import UserError
from autograder.model.results import GradedTest

from support import IMPORTS, grade, write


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
        return set_ups.examine(write(tmp_path, files), ["m"], visible, hidden)

    return check


LEFT_OUT = [
    in_class("self.x = m.f('SECRET')"),
    in_class("self.x = m.load(\n    'SECRET'\n)", hook="setUpClass"),
    in_class("result = m.f(key='SECRET')\nself.x = result[0]\nassert self.x"),
    in_class("self.x = m.Stack()\nfor n in 'SECRET':\n    self.x.push(n)"),
    in_class("self.y = m.Bank()\nself.x = self.y.open('SECRET')", visible="self.y"),
    in_class("self.x = m.f('SECRET')\npytest.keep(self.x)", visible="pytest.approx(1)"),
    "def make(text): return m.f(text)\n" + in_class("self.x = make('SECRET')"),
    in_class("with open('b.txt', 'w') as f: f.write('SECRET')", hidden="m.f('b.txt')"),
    in_class("self.x = folder / 'b.txt'\nself.x.write_text('SECRET')"),
]


@pytest.mark.parametrize("code", LEFT_OUT, ids=range(len(LEFT_OUT)))
def test_a_hidden_input_in_a_classs_set_up_is_left_out_with_all_that_needs_it(check, code):
    spans, refused = check(code)
    rest = left_out.without(spans, "test_a.py", f"\n{code}")
    set_up = ast.unparse(ast.parse(rest).body[-1].body[0])
    assert (refused, re.findall(r"SECRET|self\.x|result", set_up)) == ([], [])
    assert ("self.y" in set_up, rest.count("\n")) == ("self.y" in code, code.count("\n") + 1)


REFUSED = [
    in_class("self.y, self.x = m.f('a'), m.f('SECRET')", visible="self.y"),
    in_class("self.y = m.f('a'); self.x = m.f('SECRET')", visible="self.y"),
    in_class("self.x = {k: m.f(k) for k in ['a', 'SECRET']}", "self.x['a']", "self.x['b']"),
    in_class("self.x = {}\nfor k in 'ab': self.x[k] = m.f(k, 'SECRET')", "self.x['a']"),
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


@pytest.mark.parametrize("code", REFUSED, ids=range(len(REFUSED)))
def test_any_other_is_refused_at_its_line(check, code):
    assert check(code) == ([], [("test_a.py", code[: code.index("SECRET")].count("\n") + 2)])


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
    assert check(code) == ([], [])


def test_set_ups_in_other_files(check):
    shown = "def test_shown(): m.f(1)"
    assert check(shown, {"test_b.py": "import m\nX = m.f(2)\ndef test_hidden(): X"}) == ([], [])
    others = {
        "conftest.py": "import m, pytest\n" + fixture("return m.f(2)", "autouse=True"),
        "test_b.py": "def test_hidden(x): x",
    }
    assert check(shown, others) == ([], [("conftest.py", 4)])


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
        ("from time import time\nt = time()\nfor n in range(9): f(n)\ntime() - t", True),
        ("import m, time\nt = time.time()\n[m.f(n) for n in ns]\ntime.time() - t", True),
        ("import time\ndef cost(f): t = time.time(); f(); d = time.time() - t; return d", True),
        ("from torch import nn\nassert type(net[-1]) is not nn.Softmax", True),
        ("from torch import nn\nBAD = (nn.GRU,)\nall(type(m) not in BAD for m in net)", True),
        ("from torch.nn import GRU\nkinds = [type(m) for m in net]\nGRU not in kinds", True),
        ("from torch import nn\nnn.GRU not in set(map(type, net))", True),
        ("from torch import nn\nissubclass(type(m), nn.GRU)", True),
        ("from torch import nn\ntype(m).__name__ != nn.GRU.__name__", False),
        ("import pandas as pd, torch\ntype(x) in (pd.Series, torch.Tensor, int)", False),
        ("import m, numpy\nx = numpy.ones(3)\na, b = m.split(x)\nx[0] = 9\nassert a[0] == 1", True),
        ("import timeit\ntimeit.timeit(f, number=1)", False),
        ("from time import time\na = time()\nfor n in ns: f(n)\nassert a < f() < time()", False),
        ("from time import time\nt = time()\nfor n in ns: n\nt = time()\ntime() - t", False),
        ("import networkx as nx\ntype(e.value) is nx.NetworkXNoPath", False),
        ("import m, pandas\nt = pandas.DataFrame()\na, b = m.f(t)\nt['a'] = a\nassert b", False),
        ("import timeit\ntimeit.timeit(f)", True),
        ("import m, time\nt = time.time()\nm.f([n for n in ns])\ntime.time() - t", False),
        ("import time\nfor n in ns: t = time.time(); f(n); assert time.time() - t < 9", False),
        ("import time\nend = time.time() + 9\nwhile time.time() < end: poll()", False),
        ("import time\ndef now(): return time.time()", False),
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
    @classmethod
    def setUpClass(cls):
        cls.once = student.f("SECRET once")

    def setUp(self):
        super().setUp()
        self.each = student.f("SECRET each")

    @weight(1)
    def test_shown(self):
        self.assertEqual(student.f("shown"), 1)

    @weight(1)
    @visibility("hidden")
    def test_hidden(self):
        self.assertEqual([self.once, self.each], [1, 1])
"""


@pytest.mark.parametrize("settings", ["", 'in_worker = ["*"]'])
def test_only_hidden_tests_get_their_part_of_a_shared_set_up(course, settings):
    with zipfile.ZipFile(course.add(SOLUTION, TESTS, settings).build()) as archive:
        views = [archive.read(name) for name in archive.namelist() if name.startswith("views/")]
    assert not any(b"test_shown" in text and b"SECRET" in text for text in views)
    echo = course.grade("seen = []\ndef f(x): return seen.append(x) or ' '.join(seen)")
    assert "'shown' != 1" in echo.visible and "SECRET" not in echo.visible
    assert "['SECRET once', 'SECRET once SECRET each'] != [1, 1]" in echo.text


def test_a_hidden_input_that_breaks_the_code_costs_only_hidden_tests(course):
    """Under pytest, the set-up would fail the visible test too."""
    edits = '[{file = "student.py", old = "return 1", new = "return 1 / (len(x) == 5)"}]'
    example = f'[short_only]\nfails = ["test_hidden"]\nedits = {edits}'
    write(course.add(SOLUTION, TESTS).root, {"solution/a/examples/wrong.toml": example})
    assert "0 right, 1 wrong" in course.run("build")


def test_the_build_refuses_a_hidden_input_that_it_cannot_leave_out(course):
    tests = "KEPT = student.f('SECRET')\n@weight(1)\ndef test_shown(): assert student.f(1)\n"
    tests += "@visibility('hidden')\ndef test_hidden(): assert KEPT"
    error = course.add(SOLUTION, tests).run("build", ok=False)
    assert "test_a.py, line 6: this gives student code an input that only hidden tests" in error
    course.add(SOLUTION, tests.replace("assert KEPT", "assert student.f(2)").partition("\n")[2])
    assert "is built" in course.run("build")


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
