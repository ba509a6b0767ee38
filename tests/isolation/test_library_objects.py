"""Objects of libraries that do not cross as data: graphs, images, formulas and their numbers."""

import pytest

from support import needs_torch

CODE = """
import collections, math, queue
import mpmath, networkx, numpy, scipy.stats, sympy
from PIL import Image

x = sympy.Symbol("x")
class Roads(networkx.DiGraph): pass
def roots(): return sympy.Matrix([[2, 0], [0, 3]]).eigenvals()
def result(): return scipy.stats.f_oneway([1, 2, 4], [2, 3, 9])
def picture(): return Image.new("L", (2, 1), 7)
def one(): return 1
def same(f): return f
def is_own(f): return f is math.sin or f is numpy.sin
"""
CASES = [
    *("isinstance(m.Roads(), nx.DiGraph)", "isinstance(m.Roads(), nx.MultiGraph)"),
    *("isinstance(m.networkx.Graph(), nx.DiGraph)", "m.Roads().__class__.__name__"),
    *("isinstance(m.sympy.Float(1), sp.Float)", "isinstance(m.sympy.Integral(m.x), sp.Integral)"),
    *("isinstance(m.queue.Queue(), queue.Queue)", "isinstance(m.picture(), np.ndarray)"),
    *("np.asarray(m.picture()).tolist()", "np.asarray(m.picture(), float).dtype"),
    *("len(m.result())", "m.result().statistic > 0", "m.roots() == {2: 1, 3: 1}"),
    *("bool(sorted(m.roots())[0] == 2)", "m.sympy.Float(1) == 1", "m.sympy.Float(0.5) != 0.5"),
    *("m.sympy.Rational(1, 3) == Fraction(1, 3)", "m.sympy.Rational(1, 3) == 1 / 3"),
    *("bool(abs(m.sympy.sqrt(2) - 1.41421) < 1e-4)", "bool(round(m.sympy.pi, 2) > 3.13)"),
    *("m.mpmath.zeta(2) == pytest.approx(1.644934)", "pytest.approx(2) == m.mpmath.mpf(2)"),
    *("m.mpmath.mpf(3) == pytest.approx(2)", "float(2 * m.mpmath.mpf(2))"),
    *("m.is_own(math.sin)", "m.is_own(np.sin)", "m.is_own(math.cos)"),
    "m.same(np.tanh) is np.tanh",
]
TESTS = f"""
import math, queue
from fractions import Fraction
import networkx as nx, numpy as np, sympy as sp
CASES = {{{", ".join(f"{text!r}: lambda m: {text}" for text in CASES)}}}

@pytest.mark.parametrize("case", CASES)
def test_alike(case):
    assert CASES[case](student) == CASES[case](checks.solution("student"))

def test_expect_takes_a_librarys_number():
    checks.expect(student.sympy.sqrt, 2, equals=math.sqrt(2))

def test_a_formula(): assert student.x + 1 - student.x == 1 and student.x != 1
def test_a_number(): assert student.one() != 2
"""


def test_they_behave_as_they_do_directly(course):
    course.add(CODE, TESTS, 'requirements = ["networkx", "scipy", "sympy", "mpmath"]')
    results = course.grade(CODE)
    assert [(test["name"], test["output"]) for test in results.failed] == []
    assert len(results["tests"]) == len(CASES) + 3
    (row,) = course.grade(f"{CODE}def one(): return x").failed  # A formula decides nothing here.
    assert "where this check needs a plain value" in row["output"]


GRAPHS = """
import torch
layer = torch.nn.Linear(2, 1, bias=False)
torch.nn.init.ones_(layer.weight)
def predict(): return layer(torch.ones(2))
def is_recording(): return torch.is_grad_enabled()
"""


@needs_torch
def test_a_tensor_in_a_graph_is_judged_by_its_numbers(course):
    tests = """
    import torch
    from autograder.model.errors import StaffError
    def test_compared():
        out = student.predict()
        assert isinstance(out, torch.Tensor) and 1.5 < out < 2.5 and abs(out - 2) < 1e-6
        assert torch.allclose(out, torch.tensor([2.0])) and not torch.equal(out, torch.ones(1))
        assert (student.layer.weight == 1).all() and torch.relu(out).requires_grad
        torch.testing.assert_close(out, torch.tensor([2.0]))
    def test_the_copy_leads_nowhere():
        with pytest.raises(StaffError): torch.relu(student.predict()).backward()
        with pytest.raises(StaffError), torch.no_grad(): torch.zero_(student.layer.weight)
        student.predict().backward()
        assert student.layer.weight.grad.tolist() == [[1, 1]]
    def test_no_grad():
        with torch.no_grad(): assert not student.is_recording()
        assert student.is_recording()
    """
    results = course.add(GRAPHS, tests, 'requirements = ["torch"]').grade(GRAPHS)
    assert [test["output"] for test in results["tests"]] == [""] * 3


@pytest.mark.parametrize("where", ["", 'in_worker = ["*"]'])
def test_hypothesis_has_no_deadline_and_shows_its_example(course, where):
    tests = """
    from hypothesis import given, settings, strategies
    @weight(1)
    @settings(max_examples=3)
    @given(strategies.integers(7, 9))
    def test_a(n): assert student.f(n) == n
    """
    course.add("def f(n): return n", tests, f'requirements = ["hypothesis"]\n{where}')
    assert course.grade("import time\ndef f(n): return time.sleep(0.3) or n").full_marks
    assert "assert -7 == 7" in course.grade("def f(n): return -n").text


def test_an_exception_that_only_compiled_code_can_make_is_caught_by_its_base(course):
    tests = """
    import pydantic_core
    @weight(1)
    def test_a():
        with pytest.raises(ValueError): student.f()
    """
    course.add("def f(): int('x')", tests, 'requirements = ["pydantic"]')
    code = "import pydantic\ndef f(): pydantic.TypeAdapter(int).validate_python('x')"
    assert course.grade(code).full_marks
