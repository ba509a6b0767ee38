"""The build refuses a set-up that would give hidden inputs to student code in a visible test."""

import re
from textwrap import dedent, indent

import pytest

from autograder.builder import routing
from autograder.builder.course import Source

from support import IMPORTS, Course, write

MODULE = """
class Box:
    def __init__(self, *items): self.items = list(items)
    def add(self, item): self.items.append(item); return len(self.items)
    def open(self, name): return Box(name)
    def fit(self, data): self.items += data; return self
def f(*args, **kwargs): return [str(args), 1000]
def is_long(text): return len(text) > 1
def read(path): return open(path).read()
"""
HELPERS = f"""{IMPORTS}import student as m
def safely(function, argument):
    try: return function(argument)
    except Exception: return None
def first(results): return results[0]
"""


def in_class(set_up, visible="m.f(1)", hidden="self.x", hook="setUp"):
    body = "@classmethod\n" * (hook == "setUpClass")
    body += f"def {hook}(self):\n{indent(dedent(set_up), '    ')}\n"
    body += f"def test_shown(self): assert {visible}\n"
    body += f"@visibility('hidden')\ndef test_hidden(self): assert {hidden}\n"
    return f"class TestA(unittest.TestCase):\n{indent(body, '    ')}"


def at_top(code, visible="(): assert m.f(1)", hidden="(): assert X"):
    return f"{code}\ndef test_shown{visible}\n@visibility('hidden')\ndef test_hidden{hidden}\n"


def fixture(body, options=""):
    return f"@pytest.fixture({options})\ndef x():\n    {body}"


REFUSED = [
    in_class("self.x = m.f('SECRET')"),
    in_class("self.x = safely(m.f, 'SECRET')"),
    in_class("self.x = m.f('SECRET')", hook="setUpClass"),
    in_class("self.x = m.is_long('SECRET')\nself.y = True", visible="self.y"),
    in_class("self.x = str(m.f('SECRET'))"),
    in_class("result = m.f(key='SECRET')\nself.x = result[0]\nassert self.x"),
    in_class("self.x = m.Box()\nfor n in 'SECRET': self.x.add(n)"),
    in_class("self.x = m.Box()\nself.x.key = 'SECRET'"),
    in_class("self.y = m.Box()\nself.x = self.y.open('SECRET')", visible="self.y"),
    in_class("self.x = []\nself.x.append(m.f('SECRET'))"),
    in_class("setattr(self, 'x', m.f('SECRET'))"),
    in_class("with open('b.txt', 'w') as f: f.write('SECRET')", hidden="m.read('b.txt')"),
    in_class("self.y, self.x = m.f('a'), m.f('SECRET')", visible="self.y"),
    in_class("self.x = {k: m.f(k) for k in ['a', 'SECRET']}", "self.x['a']", "len(self.x)"),
    in_class("self.x = {k: m.is_long(k) for k in ['ab', 'SECRET']}", "self.x['ab']"),
    in_class("self.x = {}\nfor k in 'ab': self.x[k] = m.f(k, 'SECRET')", "self.x['a']"),
    in_class("self.x = [m.f('a'), m.f('SECRET')]", "first(self.x)", "self.x[1]"),
    at_top("X = m.f('SECRET')"),
    at_top("from student import f as g\nif True: Y = g('SECRET')\nX = [Y]"),
    at_top("X = checks.run('student.py', 'SECRET')"),
    at_top("def setup_module():\n    global X\n    X = m.f('SECRET')"),
    at_top(fixture("yield m.f('SECRET')", "autouse=True"), hidden="(x): assert x"),
    at_top(fixture("return m.f('a'), m.f('SECRET')"), "(x): assert x[0]", "(x): assert x[1]"),
    "def test_shown(): m.f(1)\n@pytest.mark.parametrize('x', [m.f('SECRET')])\n"
    "@visibility('hidden')\ndef test_hidden(x): assert x",
]
SAFE = [
    in_class("self.x = m.Box('Ada', 100)", visible="self.x.items", hidden="self.x.add(1)"),
    in_class("self.x = m.Box()"),
    in_class("self.x = m.Box([])"),
    in_class("super().setUp()\nself.__y = self.x = m.f(1)", visible="self.__y"),
    in_class("self.x = m.Box(1).fit([2, 3])", visible="self.x.items"),
    in_class("self.y = m.Box(1)\nself.x = self.y.open('a')", visible="self.x", hidden="self.y"),
    in_class("self.x = sorted(['SECRET'])", hidden="m.f(self.x)"),
    in_class("self.x = m.Box(3)\nself.y = m.Box(3)", visible="self.y"),
    in_class("self.x = m.Box(3)\nself.y = m.Box(self.x)", visible="self.y"),
    in_class("self.x = m.Box(3)\nself.y = m.Box()\nself.y.add(self.x)", visible="self.y"),
    in_class("self.x = m.Box(3)", visible="getattr(self, 'x')"),
    in_class("self.x = m.f('rows')", visible="self.x[0]", hidden="self.x[1]"),
    in_class("self.y, self.x = m.f('rows')", visible="self.y"),
    in_class("self.x = str(m.f('rows'))", visible="self.x.upper()"),
    in_class("self.x = m.is_long('rows')", visible="self.x"),
    in_class("self.x = [m.f(1), m.f(2)]", visible="len(self.x)", hidden="self.x[1]"),
    in_class("self.x = [m.f(11), m.f(12)]", visible="self.x != []", hidden="self.x[1]"),
    in_class("self.x = [m.f('first')]", visible="first(self.x)", hidden="self.x[0]"),
    in_class("self.x = lambda: m.f('SECRET')"),
    in_class("m.f('a setting')", hidden="1"),
    in_class("with open('a.txt', 'w') as f: f.write('rows')", "m.read('a.txt')", "m.read('a.txt')"),
    at_top("X = m.f(2)\ndef helper(): return X", visible="(): assert helper()"),
    at_top("X = getattr(m, 'f', None)"),
    at_top(fixture("return m.f('SECRET')", "scope='module'"), hidden="(x): assert x"),
    at_top(fixture("return m.is_long('ab')"), "(x): assert x", "(x): assert x"),
    "X = m.f('SECRET')\n@visibility('hidden')\ndef test_hidden(): assert X",
    "def test_shown(): m.f(1)\n"
    + in_class("self.x = m.f('SECRET')").replace("def test_shown", "def unused"),
]
# Beside student code, whatever a set-up stores is an input.
REFUSED_IN_A_WORKER = [
    in_class("self.x = ['SECRET']"),
    in_class("self.y = 1\nself.x = safely(str, 'SECRET')", "self.y", hook="setUpClass"),
    in_class("self.x = m.Box('SECRET')\nself.x.add(1)"),
    at_top("def setup_module():\n    global X\n    X = 'SECRET'"),
    at_top("@pytest.fixture(autouse=True)\ndef x(): return 'SECRET'", hidden="(x): assert x"),
]
SAFE_IN_A_WORKER = [
    in_class("self.x = m.Box(100)", visible="self.x"),
    in_class("self.x = 3\nself.y = m.Box(self.x)", visible="self.y"),
    in_class("self.unused = 3", hidden="1"),
    at_top("X = m.f('SECRET')"),
    at_top(fixture("return 'SECRET'"), hidden="(x): assert x"),
]
CASES = {
    f"test_{kind}_{number}.py": HELPERS + code
    for kind, table in {
        "refused": REFUSED,
        "safe": SAFE,
        "worker_refused": REFUSED_IN_A_WORKER,
        "worker_safe": SAFE_IN_A_WORKER,
    }.items()
    for number, code in enumerate(table)
}


@pytest.fixture(scope="module")
def refused(tmp_path_factory):
    """The lines that the build names, by file."""
    course = Course(tmp_path_factory.mktemp("inputs") / "course")
    course.add(
        MODULE, "@weight(1)\ndef test_a(): assert student.f()", 'in_worker = ["test_worker*"]'
    )
    write(course.root / "assignment/a", CASES)
    obstacles = routing.survey(Source(course.root, "a"), print)
    assert (obstacles.reasons, [row.test.id for row in obstacles.failed]) == ({}, [])
    places = [re.search(r"(\w+\.py), line (\d+): this", edit) for edit in obstacles.edits]
    return {file: [int(each[2]) for each in places if each[1] == file] for file in CASES}


@pytest.mark.parametrize("file", CASES)
def test_a_hidden_input_is_refused_at_its_line_and_nothing_else_is(refused, file):
    line = CASES[file].partition("SECRET")[0].count("\n") + 1
    assert refused[file] == ([line] if "refused" in file else [])


@pytest.mark.parametrize("module", ["conftest", "common"])
def test_an_input_at_the_top_of_a_module_that_two_files_import(course, module):
    def edits(visible):
        tests = f"from {module} import X\n@weight(1)\ndef test_shown(): assert {visible}"
        hidden = f"{IMPORTS}from {module} import X\n@visibility('hidden')\ndef test_h(): assert X"
        files = {f"{module}.py": "import student\nX = student.f('SECRET')", "test_b.py": hidden}
        write(course.add(MODULE, tests).root / "assignment/a", files)
        return routing.survey(Source(course.root, "a"), print).edits

    assert edits("X") == []
    assert ", line " in edits("student.f(1)")[0]


def test_a_hidden_test_in_a_worker_cannot_be_watched_so_its_set_up_is_refused(course):
    def build(visible):
        tests = "import student as m\n" + in_class("self.x = m.f('SECRET')", visible)
        tests = tests.replace("    def test_shown", "    @weight(1)\n    def test_shown")
        course.add(MODULE, tests, 'in_worker = ["test_hidden"]')
        return course.run("build", ok=visible == "self.x")

    assert "test_a.py, line 9: this gives student code an input" in build("m.f(1)")
    assert "is built" in build("self.x")


def test_a_file_with_both_kinds_of_test_shows_nothing_hidden(course):
    tests = "import student as m\n" + in_class("self.x = m.Box(100)", "self.x", "m.f('SECRET')")
    course.add(MODULE, f"{tests}@weight(1)\ndef test_last(): assert m.f(2)").build()
    echo = course.grade(f"{MODULE}seen = []\ndef f(x): seen.append(x); print(seen)")
    assert "[2]" in echo.visible and "SECRET" in echo.text and "SECRET" not in echo.visible
