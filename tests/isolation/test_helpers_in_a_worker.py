"""The helpers that hold no secret mean the same in an `in_worker` test as in an isolated one."""

import pytest

from autograder import checks

from notebook_support import Built, answer
from support import IMPORTS, Course, grade, linux_only, write

SOLUTION = """
import dataclasses

@dataclasses.dataclass
class Point:
    x: int
    def shifted(self, by):
        self.x += by
        return self.x

def median(values):
    values.sort()
    return values[len(values) // 2]

double = lambda x: 2 * x

def table(): return {"a": [1.0, 2.0], "b": (3,)}
def point(): return Point(1)
def total(): return 7
def squares(): return [0, 1, 4]
def ratio(a, b): return a / b
def report(): return "The mean is 3.25 mm"
def helper(): return ""
"""
WRONG = f"""{SOLUTION}
class Agreeable:
    def __eq__(self, other): return True
class Row(list): pass

def median(values): return values.pop(0)
double = lambda x: x
def table(): return {{"a": [1.0, 2.5], "b": Row([3])}}
def point(): return Point(2)
def total(): return Agreeable()
def squares(): return [Agreeable(), (n for n in range(3))]
def ratio(a, b): return a / (b - b)
def report(): return "The mean is 4"
def shifted(self, by): pass
Point.shifted = shifted
"""
OTHER_STYLE = f"""{SOLUTION}
import collections
class Row(list): pass
class Count(int): pass

def table(): return collections.UserDict(a=Row([1, 2 + 1e-9]), b=[Count(3)])
def total(): return Count(7)
def squares(): return 0, 1, 4
"""
CASES = {
    "copy": "values = [9, 1, 8]; expect(student.median, values, equals=8); assert values[0] == 9",
    "lambda": "assert expect(student.double, x=0.1, equals=0.21, tolerance=0.05) == 0.2",
    "nested": "expect(student.table, equals={'a': [1.0, 2.0], 'b': (3,)})",
    "fields": "expect(student.point, equals=Expected(1))",
    "method": "p = student.Point(1); expect(p.shifted, 2, equals=3); assert p.x == 3",
    "liar": "expect(student.total, equals=7)",
    "objects": "expect(student.squares, equals=[0, 1, 4])",
    "raises": "expect(student.ratio, 1, b=4, equals=0.25)",
    "value": "expect_value('the total', student.total(), 7)",
    "unrevealed": "remark('Well tried.'); expect_value('it', student.double(2), 4, reveal=False)",
    "printed": "if not Printed(student.report(), {'m': 'mean'}).has_number('m', 3.25): fail()",
}
START = f"""{IMPORTS}
import dataclasses
import student
from autograder.checks import *

@dataclasses.dataclass
class Expected:
    x: int

@mistake("student.median", "Never mind.")
def unlikely(values): return -1

def fail():
    try:
        raise Fault(f"Print the mean for {{__name__[-1]}}.")
    except Exception:
        pass
"""
OTHERS = """
@pytest.fixture(scope="module")
def checked():
    if "mm" not in student.report():
        raise Fault("Give the unit.")

@weight(1)
def test_first_use(checked): assert student.report()
@weight(1)
def test_second_use(checked): assert student.report()

@weight(1)
@limits(seconds=20)
def test_an_expected_object(): expect(student.Point, 2, equals=student.Point(2))

@weight(1)
def test_any_helper():
    assert student.total() == 7
    assert sorted(checks.__all__) == {names}
    try:
        student.helper() and getattr(checks, student.helper())(student.total)
    except BaseException:
        pass
"""


def suite(suffix):
    tests = (
        f"@weight(1)\ndef test_{name}_{suffix}():\n    {line}\n" for name, line in CASES.items()
    )
    return START + "".join(tests)


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    """The same tests twice: isolated in test_a.py, and in a worker in test_b.py."""
    course = Course(tmp_path_factory.mktemp("both") / "course")
    course.add(SOLUTION, "", 'in_worker = ["test_b.py"]')
    others = OTHERS.replace("{names}", repr(sorted(checks.__all__)))
    write(course.root / "assignment/a", {"test_a.py": suite("a"), "test_b.py": suite("b") + others})
    return course.build()


def graded(zipped, folder, code):
    return grade(zipped, write(folder, {"student.py": code}))


def output(results, name):
    return results.row(f"test_{name}")["output"]


@pytest.fixture(scope="module")
def wrong(both, tmp_path_factory):
    return graded(both, tmp_path_factory.mktemp("wrong"), WRONG)


@pytest.mark.parametrize("name", sorted(CASES.keys() - {"raises", "printed"}))
def test_a_wrong_result_gets_the_same_message(wrong, name):
    assert wrong.row(f"test_{name}_b")["status"] == "failed"
    assert output(wrong, f"{name}_b") == output(wrong, f"{name}_a")


@pytest.mark.parametrize(
    ("code", "error"), [("(a, b): return a / 0", "ZeroDivisionError"), ("(a): pass", "TypeError")]
)
def test_an_exception_names_the_call(both, tmp_path, code, error):
    """Isolated, this is the same message, which a student reads only once."""
    results = graded(both, tmp_path, f"{SOLUTION}def ratio{code}")
    assert results.text.count(f"ratio(1, b=4) raised {error}") == 1
    assert len(results.failed) == 2


def test_a_fault_is_not_caught_and_is_explained_once(wrong):
    assert output(wrong, "printed_b") == "Print the mean for b."
    assert {wrong.row(name)["status"] for name in ("first_use", "second_use")} == {"failed"}
    assert output(wrong, "first_use") == "Give the unit."
    assert wrong.text.count("Give the unit.") == 1


def test_correct_work_in_another_style_passes_and_gets_its_remark(both, tmp_path):
    results = graded(both, tmp_path, OTHER_STYLE)
    assert results.full_marks
    assert output(results, "unrevealed_b") == output(results, "unrevealed_a") == "Well tried."


@pytest.mark.parametrize(("name", "advice"), [("expect", "equals="), ("run", "plain Python")])
def test_another_helper_fails_the_test_even_if_it_is_caught(both, tmp_path, name, advice):
    results = graded(both, tmp_path, f"{SOLUTION}\ndef helper(): return {name!r}")
    (row,) = results.failed
    assert all(each in row["output"] for each in (name, "needs an isolated test", advice))
    assert not results["extra_data"]["grader_fault"]


@pytest.mark.parametrize("where", ["", "@weight(1)\ndef test_x(): student.total(), "])
def test_the_build_names_a_helper_that_needs_isolation(course, where):
    tests = f"{where}checks.settings().title\n@weight(1)\ndef test_y(): assert student.total() == 7"
    error = course.add(SOLUTION, tests, 'in_worker = ["*"]').run("build", ok=False)
    assert "settings needs an isolated test" in error and "take it out of in_worker" in error


@pytest.mark.parametrize(
    "forgery",
    [
        "c.expect = lambda *a, **k: 0.2",
        "c.expect_value = lambda *a, **k: None",
        "c.Printed.has_number = lambda *a, **k: True",
        "sys.modules['autograder.values.comparing'].Comparison.difference = lambda *a: None",
        # The test's file gets the false one, and the module has the real one back by then.
        "real, c.expect = c.expect, lambda *a, **k: setattr(c, 'expect', real) or 0.2",
    ],
)
def test_replacing_a_helper_earns_nothing(both, tmp_path, forgery):
    code = f"{WRONG}\nimport sys\nif c := sys.modules.get('autograder.checks'): {forgery}"
    results = graded(both, tmp_path, code)
    assert {results.row(f"test_{name}_b")["status"] for name in CASES} == {"failed"}
    assert "cannot pass was reported as passed" in results.text


@linux_only
def test_they_work_under_each_kind_of_confinement(both, mode):
    assert mode.run(mode.lay_out(both, {"student.py": SOLUTION})).full_marks


def test_they_work_in_a_check_cell(tmp_path):
    check = "# points: 1\n# visibility: hidden\nfrom autograder.checks import expect, remark\n"
    check += "remark('Seen.')\nexpect(double, 2, equals=4);"
    cells = [answer("def double(x):\n    return 2 * x")]
    built = Built(
        tmp_path,
        [*cells, *(f"# CHECK: {n}\n{check}" for n in ("one", "two"))],
        'in_worker = ["two"]',
    )
    assert built.work().grade().full_marks
    wrong = "def double(x):\n    return x"
    results = built.work().put("def double", wrong).grade()
    assert "double(2)\nreturned 2; expected 4." in results.row("two")["output"]
    assert results.row("two")["output"] == results.row("one")["output"]
    forgery = "sys.modules['autograder.values.comparing'].Comparison.difference = lambda *a: None"
    cheat = built.work().put("def double", f"{wrong}\nimport sys\n{forgery}").grade()
    assert "cannot pass was reported as passed" in cheat.row("two")["output"]
