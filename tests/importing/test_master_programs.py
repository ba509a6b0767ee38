"""Writing an imported master's tests so that each stands alone."""

import contextlib
import io
from textwrap import dedent

import pytest
from hypothesis import given
from hypothesis import strategies as st

from autograder.importers import master_import, standalone
from autograder.model.errors import UserError
from autograder.values.self_check import self_check

from masters import code, question, read


def composed(*steps, replay=0):
    """The program of each step, which is a kind and then the texts of its cases."""
    described = [
        {"kind": kind, "where": "", "replay": replay}
        | {"cases": [{"graded": dedent(text), "shown": dedent(text)} for text in texts]}
        for kind, *texts in steps
    ]
    return standalone.compose(described)


def outcome(text, names):
    """What some code prints, or None if it fails."""
    with contextlib.suppress(Exception), contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(text, names)
        return printed.getvalue()


STATEMENTS = [
    *("import math", "from math import *", "a = 1", "a = a + 1", "b = [a]", "b.append(2)"),
    *("def f(): return a", "for a in range(3): assert a < 2", "assert a == 2", "c = floor(1.5)"),
    *("assert len(b) == 1", "assert f() == 1", "assert math.pi", "assert c", "b[0] = 5"),
]


@given(st.lists(st.lists(st.sampled_from(STATEMENTS), min_size=1, max_size=4), max_size=6))
def test_a_test_alone_has_the_verdict_that_it_has_after_the_others(tests):
    texts, shared = list(map("\n".join, tests)), {}
    alone = [outcome(each["graded"], {}) for each in composed(*(("cell", t) for t in texts))]
    assert alone == [outcome(text, shared) for text in texts]


def test_a_test_repeats_only_what_it_needs_and_leaves_what_later_cells_need():
    first, _, second = composed(
        ("cell", "import math, os\nrows = [1]\nunused = 2\nassert f(rows)"),
        ("code", "total = sum(rows)"),
        ("cell", "assert math.isclose(total, sum(rows))"),
    )
    assert first["leaves"] == "rows = [1]"
    assert second["graded"] == "import math, os\n\nassert math.isclose(total, sum(rows))"


def test_a_name_that_a_test_puts_back_is_not_carried():
    found = composed(("cell", "old = f\ndel f\nf = old"), ("cell", "assert f()"))
    assert found[1]["graded"] == "assert f()"


def test_the_grader_has_its_own_copy_of_a_read_only_function():
    helper = "def close(a, b):\n    return abs(a - b) < 1"
    for kind, copied in (("locked", helper), ("code", "")):
        assert composed((kind, helper), ("cell", "assert close(x, 2)"))[1]["helpers"] == copied


def test_otters_cases_share_their_effects_but_not_their_names():
    (joined,) = composed(("doctest", "x = x + 1\nitems.append(x)\nx", "print(x, items)"))
    assert outcome(joined["graded"], {"x": 1, "items": []}) == "2\n1 [2]\n"
    _, later = composed(("doctest", "print(1)\nitems.pop()"), ("doctest", "print(items)"), replay=1)
    assert outcome(later["graded"], {"items": [1, 2]}) == "[1]\n"


def test_a_test_function_is_called_with_the_notebooks_names():
    text = "def test(x, env, absent):\n    assert x == env['y']\n\ntest(1, {}, 2)"
    (program,) = composed(("function", text))
    assert [outcome(program["graded"], {"x": 1, "y": y}) for y in (1, 2)] == ["", None]
    with pytest.raises(UserError, match="one function"):
        composed(("function", "assert x"))


def test_a_doctest_that_now_shows_false_is_a_failure_and_other_text_a_note(tmp_path):
    (test,) = read(tmp_path, *question("name: q", [], [code("x == 1", "True")])).tests
    assert "q - 1: '1', not 'True'" in master_import.accept_output(test, "1")
    with pytest.raises(UserError, match="the solution fails q - 1"):
        master_import.accept_output(test, "np.False_")


def test_a_numpy_scalar_shows_as_the_python_value_does():
    shown = "(np.True_, np.False_, np.uint8(3)) \n[np.float64(-1e-05), np.str_('a) b')]\n"
    assert self_check.plain_text(shown) == "(True, False, 3)\n[-1e-05, 'a) b']"
    for other in ("<class 'numpy.float64'>", "np.mean(x)", "jnp.int32(1)", "array([1, 2])"):
        assert self_check.plain_text(other) == other


def test_a_test_that_complains_on_standard_error_fails():
    (program,) = composed(("cell", "import sys\nif x:\n    print('No.', file=sys.stderr)"))
    assert [outcome(program["graded"], {"x": x}) for x in (0, 1)] == ["", None]
