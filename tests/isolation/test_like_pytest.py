"""One table of tests and submissions, on which isolation has to give pytest's verdicts."""

import subprocess
import sys
from textwrap import dedent

import pytest

from support import Course, write

SOLUTION = """
class Value:
    def __init__(self, n): self.n = n
    def __mul__(self, other): return Value(self.n * getattr(other, "n", other))
    __rmul__ = __mul__
    def __iadd__(self, other): self.n += other; return self
    def __lt__(self, other): return self.n < other.n
    def __eq__(self, other): return self.n == other.n
    def __hash__(self): return hash(self.n)
class Evens:
    def __contains__(self, n): return n % 2 == 0
class Quiet:
    def __enter__(self): pass
    def __exit__(self, kind, *_): return kind is KeyError
class Basket:
    def __init__(self): self.items = []
class Tag:
    def __init__(self, text): self.text = text
def same(tags): return list(tags)
def tally(text): return {letter: text.count(letter) for letter in text}
def numbers(n): return list(range(n))
def area(f): return sum(f((n + 0.5) / 100) for n in range(100)) / 100
def half(n: int) -> float: return n / 2
class Pair:
    def __init__(self, first, second): "Keep both."
"""
TESTS = """
import inspect, student
from student import *
def test_reflected(): assert (2 * Value(3)).n == 6
def test_in_place():
    a = b = Value(1); a += 2
    assert b.n == 3
def test_order(): assert Value(1) < Value(2) and not Value(1) > Value(2)
def test_sorted(): assert [each.n for each in sorted(map(Value, [2, 1]))] == [1, 2]
def test_equal(): assert Value(1) == Value(1) != Value(2)
def test_set(): assert len({Value(1), Value(1), Value(2)}) == 2
def test_in(): assert 4 in Evens() and 3 not in Evens()
def test_swallowed():
    with Quiet(): raise KeyError
def test_fill():
    basket = Basket(); basket.items.append(1)
    assert basket.items == [1]
def test_starts_empty(): assert Basket().items == []
def test_same():
    tag = Tag("a")
    assert same([tag]) == [tag]
def test_distinct(): assert len({Tag("a"), Tag("b")}) == 2
def test_tally(): assert "a" in tally("aba") and tally("aba")["a"] == 2
def test_numbers(): assert sum(numbers(150_000)) == 11_249_925_000
def test_area(): assert area(lambda x: x * x) == pytest.approx(1 / 3, abs=1e-3)
def test_hints(): assert half.__annotations__
def test_documented(): assert Pair.__init__.__doc__ and Pair(1, 2).__init__.__doc__
def test_parameters(): assert len(inspect.signature(Pair.__init__).parameters) == 3
def test_source(): assert "while" not in inspect.getsource(Pair)
def test_no_truth(): assert not hasattr(Pair, "__bool__") and not hasattr(Pair(1, 2), "__bool__")
def test_names():
    functions = [each for _, each in inspect.getmembers(student, inspect.isfunction)]
    assert all(f.__name__.islower() for f in functions if f.__module__ == student.__name__)
"""
# Each is added to the end of the solution, with the tests that it then fails.
SUBMISSIONS = {
    "the solution": ("", ""),
    "a class attribute": ("class Basket: items = []", "starts_empty"),
    "a mutable default": (
        "class Basket:\n  def __init__(self, items=[]): self.items = items",
        "starts_empty",
    ),
    "no reflected product": ("del Value.__rmul__", "reflected"),
    "a copy in place": ("Value.__iadd__ = lambda a, b: Value(a.n + b)", "in_place"),
    "a reversed order": ("Value.__lt__ = lambda a, b: a.n > b.n", "order sorted"),
    "only greater than": ("del Value.__lt__; Value.__gt__ = lambda a, b: a.n > b.n", ""),
    "a hash by identity": ("Value.__hash__ = object.__hash__", "set"),
    "everything is even": ("Evens.__contains__ = lambda *_: True", "in"),
    "nothing is swallowed": ("Quiet.__exit__ = lambda *_: None", "swallowed"),
    "all tags are equal": ("Tag.__eq__ = lambda *_: True; Tag.__hash__ = lambda _: 0", "distinct"),
    "copies of a dataclass": (
        """
        import copy, dataclasses
        @dataclasses.dataclass(frozen=True)
        class Tag: text: str
        same = copy.deepcopy
        """,
        "",
    ),
    "a mapping that gives pairs": (
        """
        class tally:
            def __init__(self, text): self.text = text
            def __contains__(self, letter): return letter in self.text
            def __getitem__(self, letter): return self.text.count(letter)
            def __iter__(self): return ((letter, self[letter]) for letter in self.text)
        """,
        "",
    ),
    "no type hints": ("def half(n): return n / 2", "hints"),
    "another constructor": ("Pair.__init__ = lambda *_: None", "documented parameters"),
    "a truth value": ("Pair.__bool__ = lambda _: True", "no_truth"),
    "a badly named function": ("def Helper(): pass", "names"),
    "a loop in a class": ("class Box(Pair):\n  while False: pass\nPair = Box", "source"),
    "a long generator": ("def numbers(n): yield from range(n)", ""),
    "a million calls": ("def area(f): return sum(f(n / 1e6) for n in range(10**6)) / 1e6", ""),
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return Course(tmp_path_factory.mktemp("like") / "course").add(SOLUTION, TESTS)


@pytest.mark.parametrize("name", SUBMISSIONS)
def test_the_verdicts_are_pytests(built, tmp_path, name):
    more, fails = SUBMISSIONS[name]
    code, expected = SOLUTION + dedent(more), [f"test_{each}" for each in fails.split()]
    assert [row["name"] for row in built.grade(code).failed] == expected
    write(tmp_path, {"student.py": code, "test_a.py": f"import pytest\n{TESTS}"})
    command = [sys.executable, "-m", "pytest", "-qrf", "-pno:xdist", "-pno:hypothesispytest"]
    lines = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout.split("\n")
    assert [line.split("::")[1].split()[0] for line in lines if line[:6] == "FAILED"] == expected


def test_an_operator_counts_only_in_the_tests_and_on_the_classes_that_used_it(course):
    tests = """
    def test_objects(): assert student.Value(1) == student.Value(1) and student.one() == 1
    def test_number(): assert student.one() == 1
    def test_other_class(): assert student.make(1) == student.Value(2) * 0.5
    """
    solution = f"{SOLUTION}def one(): return 1\nmake = Value\n"
    assert not course.add(solution, tests).grade(solution).failed
    agreeable = "Value.__eq__ = lambda *_: True\none = lambda: Value(9)\n"
    agreeable += "make = type('Yes', (), dict(__init__=lambda *_: None, __eq__=lambda *_: True))"
    assert len(course.grade(solution + agreeable).failed) == 3
