"""A broken helper is paid for once, and never goes unpaid."""

import pytest


def test_follow_through_takes_data_as_large_as_the_tests_own(course):
    code = "def total(rows): return sum(rows)\ndef mean(rows): return total(rows) / len(rows)"
    tests = """
    @weight(1)
    def test_total(): checks.expect(student.total, [1, 2])
    @weight(2)
    def test_mean(): checks.expect(student.mean, [0.5] * 30_000)
    """
    course.add(code, tests, 'follow_through = ["student.total"]')
    broken = code.replace("sum(rows)", "0")
    assert course.grade(broken)["score"] == 2
    inflated = broken.replace("total(rows) / len(rows)", "total(rows * 3) / len(rows * 3)")
    assert course.grade(inflated)["score"] == 0


CHAIN = """
def clean(rows): return [row for row in rows if row is not None]
def total(rows): return sum(rows)
"""
CHAIN_TESTS = """
@weight(1)
def test_clean(): assert student.clean([1, None]) == [1]
@weight(2)
def test_chained(): assert student.total(student.clean([1, None, 2])) == 3
@pytest.fixture
def rows(): return student.clean([None, 4])
@weight(4)
def test_by_fixture(rows): checks.expect(student.total, rows=rows)
@weight(8)
def test_clean_again(): checks.expect(student.clean, [None])
@weight(16)
def test_both_apart():
    rows = student.clean([None, 5])
    assert (student.total([1]), rows) == (1, [5])
@weight(32)
def test_clean_twice(): assert student.clean(student.clean([None])) == []
"""


@pytest.mark.parametrize("wrong", ["return rows", "pass", "raise ValueError"])
def test_follow_through_makes_a_later_functions_input_but_never_the_answer(course, wrong):
    course.add(CHAIN, CHAIN_TESTS, 'follow_through = ["student.clean"]')
    broken = CHAIN.replace("return [row for row in rows if row is not None]", wrong)
    results = course.grade(broken)
    assert results["score"] == 2 + 4
    assert "Checked with a correct clean" in results.row("test_chained")["output"]
    assert course.grade(broken.replace("sum(rows)", "-1"))["score"] == 0


OBJECTS = """
def mean(values): return sum(values) / len(values)
class Marks:
    def __init__(self, values): self.values = values
    @property
    def average(self): return mean(self.values)
    def __str__(self): return f"{mean(self.values)}"
    def __lt__(self, other): return mean(self.values) < mean(other.values)
def means(values): yield mean(values)
"""


def test_follow_through_reaches_properties_operators_and_generators(course):
    tests = """
    @weight(16)
    def test_mean(): assert student.mean([1, 2]) == 1.5
    @weight(1)
    def test_property(): assert student.Marks([1, 2]).average == 1.5
    @weight(2)
    def test_text(): assert str(student.Marks([1, 2])) == "1.5"
    @weight(4)
    def test_order(): assert checks.operate(student.Marks([1]), "<", student.Marks([2]))
    @weight(8)
    def test_generator(): assert list(student.means([1, 2])) == [1.5]
    """
    course.add(OBJECTS, tests, 'follow_through = ["student.mean"]')
    broken = OBJECTS.replace("sum(values) / len(values)", "0")
    assert course.grade(broken)["score"] == 15
    assert course.grade(broken.replace("yield mean(values)", "yield -mean(values)"))["score"] == 7


def test_a_chained_test_that_fails_by_the_helpers_side_effect_keeps_its_failure(course):
    tests = """
    @weight(1)
    def test_clean(): assert student.clean(rows := [None]) == [] and rows == [None]
    @weight(2)
    def test_chained(): assert student.total(student.clean(rows := [1, None])) == 1 and rows[1:]
    """
    course.add(CHAIN, tests, 'follow_through = ["student.clean"]')
    in_place = CHAIN.replace("return [row for", "rows.remove(None); return [row for")
    assert (course.grade(CHAIN)["score"], course.grade(in_place)["score"]) == (3, 0)


def test_a_helper_that_is_reached_by_another_name_is_still_the_students(course):
    tests = """
    @weight(1)
    def test_clean(): assert student.clean([None]) == []
    @weight(2)
    def test_by_module(): assert student.itself.clean([None]) == []
    """
    code = f"{CHAIN}import student as itself\n"
    course.add(code, tests, 'follow_through = ["student.clean"]')
    broken = code.replace("row is not None", "True")
    assert (course.grade(code)["score"], course.grade(broken)["score"]) == (3, 0)
