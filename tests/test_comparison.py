"""The build's comparison of isolated verdicts with pytest's, and its reading of the tests."""

import ast
import json
import re

import pytest

from autograder.builder import unsupported
from autograder.builder.comparison import needing_worker
from autograder.builder.course import Source
from autograder.builder.pruning import footprints

from support import edit, write

SOLUTION = """
items = []
def one(): return 1
def two(): return one() + 1
def three(): return 3
class Box:
    def __eq__(self, other): return isinstance(other, Box)
"""


def example(name, old, new, fails=()):
    edits = f'[{{file = "student.py", old = {json.dumps(old)}, new = {json.dumps(new)}}}]'
    return f"[{name}]\nfails = {json.dumps(list(fails))}\nedits = {edits}\n"


def add_examples(course, *examples):
    write(course.root, {"solution/a/examples/examples.toml": "\n".join(examples)})


def follow_advice(course, error):
    (setting,) = re.findall(r"in_worker = .*", error)
    edit(course.root / "assignment/a/assignment.toml", "submit", f"{setting}\nsubmit")
    return json.loads(setting.partition("=")[2])


def test_one_refusal_lists_exactly_the_tests_that_need_a_worker(course):
    tests = """
    import time
    from student import one, three
    def clock(): return time.process_time()
    def test_refused(): assert clock() and one() == 1
    @weight(1)
    def test_fine(): assert three() == 3
    def test_equal(): assert student.Box() == student.Box()
    def test_exists(): assert globals()["on" + "e"] is not None
    @pytest.mark.parametrize(("function", "value"), [(one, 1), (three, 3)])
    def test_table(function, value): assert function() == value
    """
    others = {
        "test_b.py": "import student\nclass Big(student.Box): pass\ndef test_big(): assert Big()",
        "test_c.py": """
            import student
            def test_add(): student.items.append(1)
            def test_added(): assert student.items == [1]
            def test_later(): assert student.one() == 1
        """,
    }
    write(course.add(SOLUTION, tests).root / "assignment/a", others)
    error = course.run("build", ok=False)
    assert "test_exists: an empty file passes isolated, but fails under pytest" in error
    assert "test_equal: the solution fails isolated, but passes under pytest" in error
    assert follow_advice(course, error) == [
        *(f"test_a.py::test_{name}" for name in ("refused", "equal", "exists")),
        "test_b.py::test_big",
        "test_c.py::test_add",
        "test_c.py::test_added",
    ]
    assert "is built" in course.run("build")


def test_needing_worker_gives_a_line_for_each_case(course):
    tests = """
    def test_fine(): assert student.one() == 1
    def test_wrong_both_ways(): assert student.one() == 2
    @pytest.mark.parametrize("n", [1, 2])
    def test_equal(n): assert [student.Box()] * n == [student.Box()] * n
    for name, make in {"test_box": student.Box, "test_int": student.one}.items():
        globals()[name] = (lambda make: lambda: check(make))(make)
    def check(make): assert make() == make()
    """
    reasons = needing_worker(Source(course.add(SOLUTION, tests).root, "a"), print)
    assert "the code that makes it" in reasons.pop("test_a.py::test_int")
    assert list(reasons) == [f"test_a.py::test_{n}" for n in ("equal[1]", "equal[2]", "box")]
    assert all("the solution fails" in why and "\n" not in why for why in reasons.values())


def test_the_documented_rulings_do_not_stop_the_build(course):
    tests = """
    from student import one, three
    @weight(1)
    def test_one(): assert one() == 1
    def test_two(): assert student.two() == 2
    @pytest.mark.parametrize(("function", "value"), [(one, 1), (student.three, 3)], ids="ab")
    def test_table(function, value): assert function() == value
    def test_fresh(): assert student.items == []
    """
    course.add(SOLUTION, tests, 'follow_through = ["student.one"]')
    agreeable = 'return type("Yes", (), {"__eq__": lambda *_: True})()'
    add_examples(
        course,
        example("fails_on_import", "items = []", "items = []\n1 / 0"),
        example("lacks_a_name", "def three", "def tree", ["test_table[b]"]),
        example("leaves_state", "return 3", "return items.append(0) or 3"),
        example("broken_helper", "return 1", "return 0", ["test_one", "test_table[a]"]),
        example("agrees", "return 3", agreeable, ["test_table[b]"]),
    )
    assert "2 right, 3 wrong" in course.run("build")


def test_a_pass_that_no_ruling_explains_stops_the_build(course):
    # The test hides from the build's reading that it asks for the identity of a tuple.
    tests = """
    def same(a, b): return a is b
    @weight(1)
    def test_copy(): assert not same(student.copy(PAIR), PAIR)
    PAIR = (1, 2)
    def test_helper(): checks.expect(student.one)
    """
    course.add(SOLUTION + "def copy(pair): return (*pair,)", tests)
    add_examples(course, example("lazy", "(*pair,)", "pair"))
    error = course.run("build", ok=False)
    assert re.search(r"test_copy: .*\[lazy\] passes isolated, but fails under pytest", error)
    assert follow_advice(course, error) == ["test_a.py::test_copy"]
    add_examples(course, example("lazy", "(*pair,)", "pair", ["test_copy"]))
    assert "1 wrong" in course.run("build")


def test_a_verdict_that_rests_on_chance_is_no_difference(course):
    # Each isolated case gets a fresh worker's first toss. Under pytest the cases share a worker,
    # and the test's own draws come from the student's generator.
    tests = """
    import random
    @weight(1)
    @pytest.mark.parametrize("draws", range(4))
    def test_toss(draws):
        [random.random() for _ in range(draws)]
        assert student.toss() == FIRST
    """
    coin = "import random\ndef toss(): return random.random() < 0.5"
    probe = course.add(coin, "def test_toss(): assert student.toss()").grade(coin)
    course.add(coin, f"{tests}\n    FIRST = {not probe.failed}")
    assert "is built" in course.run("build")


def test_only_submissions_that_the_tests_cannot_tell_apart_share_a_footprint(tmp_path):
    codes = [SOLUTION, *(SOLUTION.replace(f"return {n}", "return 0") for n in (3, 1))]
    folders = [write(tmp_path / str(n), {"student.py": code}) for n, code in enumerate(codes)]
    same, unreached, reached = footprints.of(folders, ["assert student.two() == 2"])
    assert same == unreached != reached
    assert len({*footprints.of(folders, ["assert getattr(student, name)()"])}) == 3


def refused_lines(body):
    text = "import numpy as np, threading, types\nimport student\nfrom student import *\n"
    text += f"def test_a(self):\n    {body}"
    return [node.lineno for node, _ in unsupported.problems(ast.parse(text), ["student"])]


@pytest.mark.parametrize(
    ("refused", "control"),
    [
        ("t = (1, 2); assert f(t) is not t", "t = [1, 2]; assert f(t) is not t"),
        ("s = 'a'; r = student.f(s); self.assertIs(r, s)", "self.assertIsNone(student.f(), 'a')"),
        ("self.assertIsNot(f(s := frozenset()), s)", "self.assertIs(f(()), True)"),
        ("t = (1,); assert id(f(t)) != id(t)", "t = (1,); assert tuple(t) is t"),
        ("assert type(f()) is not student.Box", "assert type(f()) is dict"),
        ("self.assertEqual(type(f()), Box)", "self.assertEqual(type(f()), type(g()))"),
        ("assert type(f()) != types.GeneratorType", "assert type(caught.value) is student.Empty"),
        ("assert f(a).base is None", "assert Triangle(1, 2).base == 1"),
        ("assert f(a).flags.owndata", "assert f(a).flags.writeable"),
        (
            "a = np.ones(2); b = f(a); b[0] = 9; assert a[0] == 1",
            "a = [1, 1]; b = f(a); b[0] = 9; assert a[0] == 1",
        ),
        (
            "a = np.ones(2); b = f(a); a[0] = 9; self.assertEqual(b[0], 1)",
            "a = np.ones(2); b = f(a); a[0] = 9; c = f(a); assert b[0] != c[0]",
        ),
        ("with self.assertLogs(): f()", "with self.assertRaises(KeyError): f()"),
        ("def inner(caplog): pass", "def inner(capsys): pass"),
        ("assert threading.active_count() == 1", "assert student.Queue().process_time() == 1"),
    ],
)
def test_what_would_mean_something_else_is_refused_at_its_line(refused, control):
    assert refused_lines(refused) == [5]
    assert refused_lines(control) == []
