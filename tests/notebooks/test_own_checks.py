"""A student's own check gives the grader's verdict, and does not give the answer away."""

import base64
import contextlib
import datetime
from collections import Counter, OrderedDict
from decimal import Decimal
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autograder import wire
from autograder.builder import parsing
from autograder.builder.notebooks import check_cells
from autograder.checks import expecting
from autograder.model.cell_checks import CellCheck
from autograder.runner import notebook_checks
from autograder.values import stored
from autograder.values.self_check import self_check


def in_the_notebook(actual, expected, settings="", is_answer=False):
    """What the cell that the build writes says of a value."""
    source, said = f"# CHECK: c\n{settings}\nx", []
    recorded = base64.b64encode(wire.dumps(expected)).decode()
    cell = check_cells._student_copy(
        check_cells.read(source, ""), "", 1, source, recorded, is_answer
    )
    with contextlib.redirect_stdout(SimpleNamespace(write=said.append)):
        exec(cell, {"self_check": self_check, "x": actual})
    return "".join(said)


def in_the_grader(actual, expected, settings="", is_answer=False, students_compare=True):
    header = check_cells.read(f"# CHECK: c\n{settings}\nx", "")
    own = {"tolerance": header.tolerance, "any_order": header.any_order, "is_answer": is_answer}
    check = CellCheck("n.ipynb", 1, "x", 0, students_compare=students_compare, **own)
    session = SimpleNamespace(running=SimpleNamespace(recent_calls=[]))
    context = SimpleNamespace(session=session, mistakes={})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(notebook_checks.recorded, "recall", lambda *_: expected)
        patch.setattr(expecting, "current", lambda: context)
        try:
            notebook_checks._compare_value(context, check, actual)
        except expecting.Mismatch:
            return False
    return True


NUMBERS = st.integers(-9, 9) | st.floats(-1e9, 1e9) | st.sampled_from([np.nan, np.inf, 0.999, 1.0])
ROWS = st.lists(st.tuples(st.sampled_from("ab"), NUMBERS), min_size=1, max_size=3)
VALUES = st.recursive(
    NUMBERS
    | st.text("ab1'", max_size=2)
    | st.booleans()
    | st.sets(st.integers(0, 3))
    | st.lists(NUMBERS, min_size=1, max_size=3).map(np.array)
    | ROWS.map(lambda rows: pd.DataFrame(rows, columns=["k", "v"]))
    | ROWS.map(lambda rows: pd.Series(dict(rows))),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from([1, "1"]), inner),
    max_leaves=4,
)


def restyled(value, draw):
    """The value as another student might have it: in another form or order, or a little off."""
    if isinstance(value, dict):
        return {key: restyled(value[key], draw) for key in value}
    if isinstance(value, pd.DataFrame | pd.Series):
        return draw(st.sampled_from([value, value.iloc[::-1], value.values, value.iloc[1:]]))
    if isinstance(value, list | np.ndarray):
        items = [restyled(each, draw) for each in value]
        return draw(st.sampled_from([items, tuple(items), items[::-1], [[each] for each in items]]))
    if isinstance(value, int | float):
        return value * (1 + draw(st.sampled_from([0, 1e-12, 0.99e-7, 1.01e-7, 0.05, -0.05, 1])))
    return value


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    VALUES,
    st.data(),
    st.sampled_from(["", "# tolerance: 0.05", "# rows: any order"]),
    st.booleans(),
)
def test_the_two_never_disagree(expected, data, header, is_answer):
    actual = restyled(expected, data.draw)
    assert in_the_notebook(expected, expected, header, is_answer).startswith("Passed")
    said = in_the_notebook(actual, expected, header, is_answer)
    assert said.startswith("Passed") == in_the_grader(actual, expected, header, is_answer)
    assert "Error" not in said


MEANS = pd.Series({"a": 1.5, "b": 2.5})
TABLE = pd.DataFrame({"k": ["a", "b"], "v": [1, None]})
DAY = np.array(["2024-03-03"], "datetime64[ns]")
ANY_ORDER = "# rows: any order"


@pytest.mark.parametrize(
    ("expected", "right", "wrong", "header"),
    [
        (0.3, 0.1 + 0.2, 0.3001, ""),
        (100.0, 95.1, 94.9, "# tolerance: 0.05"),
        (0.5, 0.549, 0.551, "# tolerance: 0.05"),
        (0.25, 0.25, 0.25 + 1e-9, "# tolerance: 0"),
        (10**9, 1e9, 10**9 + 1, ""),
        (np.array([100, 3]), [102, 3], [110, 3], "# tolerance: 0.05"),
        (np.array([6, 7]), [6 + 1e-12, 7], [[6], [7]], ""),
        ([1, 2], pd.Series([1, 2]), {1, 2}, ""),
        ({1, 2}, {2.0: 0, 1: 0}.keys(), [1, 2], ""),
        ({1: 2}, Counter([1, 1]), {"1": 2}, ""),
        (OrderedDict(a=1, b=2), {"b": 2, "a": 1}, OrderedDict(b=2, a=1), ""),
        (np.nan, np.float32("nan"), "nan", ""),
        (1 / 3, Fraction(1, 3), "1/3", ""),
        (Decimal("0.1"), Fraction(1, 10), 0.1, ""),
        (np.array([1j]), np.array([1j + 1e-12]), np.array([1]), ""),
        (DAY, DAY.astype("datetime64[D]"), DAY.astype(str), ""),
        (datetime.timedelta(1), pd.Timedelta(hours=24), 1, ""),
        (TABLE, TABLE.astype({"v": "Int64"}), TABLE[::-1], ""),
        (MEANS, MEANS.rename("mean"), MEANS.to_frame(), ""),
        (MEANS, MEANS[::-1], pd.Series({"b": 1.5, "a": 2.5}), ANY_ORDER),
        (TABLE, TABLE[::-1].reset_index(drop=True), TABLE.iloc[[0, 0]], ANY_ORDER),
        ([(1, 2), (3, 4)], [[3, 4], [1, 2]], [(2, 1), (3, 4)], ANY_ORDER),
    ],
    ids=lambda value: type(value).__name__,
)
def test_shown_secret_and_hidden_values_are_judged_alike(expected, right, wrong, header):
    for actual, verdict in ((right, True), (wrong, False)):
        assert in_the_grader(actual, expected, header, students_compare=False) == verdict
        for is_answer in (False, True):
            said = in_the_notebook(actual, expected, header, is_answer)
            assert said.startswith("Passed") == verdict, said


def test_a_failure_says_what_is_wrong_and_keeps_the_answer():
    assert "is 'a'; expected 'secret'" in in_the_notebook("a", "secret")
    assert "is 'a', which is not right" in in_the_notebook("a", "secret", is_answer=True)
    assert "expected 2 items" in in_the_notebook([1], [5, 6], is_answer=True)
    assert "a DataFrame with the columns ['k', 'v']" in in_the_notebook(
        MEANS, TABLE, is_answer=True
    )
    literal = stored.for_students({"a": [3712.25, "secret"]}, None, False, is_answer=True)[0]
    assert ("371" in repr(literal), "secret" in repr(literal)) == (False, False)
    assert not self_check.agrees(self_check.plain(literal), literal, 1e-7)


@pytest.mark.parametrize(
    ("check", "is_answer"),
    [
        ("best", True),
        ("round(best, 2)", True),
        ("choice()", True),
        ("f(1), best", True),
        ("f(1)", False),
        ("got = f(best)\ngot", False),
        ("box = Box()\nbox.size", False),
    ],
)
def test_only_a_result_for_the_checks_own_input_is_shown(check, is_answer):
    code = "best = 1\ndef f(x): ...\ndef choice(): ...\nclass Box: ..."
    [found] = parsing.names_in_checks([(0, code, True)], [(1, check, "", "id")], [])
    assert found["is_answer"] == is_answer
