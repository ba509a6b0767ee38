"""Reading what an assignment's code imports."""

import ast

import pytest
from hypothesis import given
from hypothesis import strategies as st

from autograder.builder import parsing


@pytest.mark.parametrize(
    ("code", "required", "optional"),
    [
        ("import os, yaml; import a.b as c", "yaml a.b", ""),
        ("def f():\n    from a.b import c", "a.b", "a.b.c"),
        ("from . import a\n'''\nimport b\n'''  # import c", "", ""),
        ("try:\n    import a\nexcept ImportError:\n    pass", "", "a"),
        ("try:\n    import a\nexcept KeyError:\n    pass", "a", ""),
        ("if TYPE_CHECKING:\n    import a\nif x:\n    import b", "b", "a"),
        ("frame = library('pandas').DataFrame()", "", "pandas"),
        ("%matplotlib inline\n!pip install a \\\n  b\nimport c\nc.f?", "c", ""),
        ("%time import a\n%timeit -n 3 import b\nx = !ls", "a b", ""),
        ("%%time\nimport a", "a", ""),
        ("%%bash\nimport a", "", ""),
        ("%pylab inline", "numpy matplotlib", ""),
        ("for x in y:\n    %cd there\nz = (1\n     % 2)\nimport a", "a", ""),
    ],
)
def test_imports_are_found(code, required, optional):
    expected = dict.fromkeys(required.split(), True) | dict.fromkeys(optional.split(), False)
    assert parsing.usages({"f": [code]})["f"]["imports"] == expected


STATEMENTS = ["import a", "x = 7 % 2", "y = (7\n% 2)", "s = '''\n%magic\n!ls\n'''", "x != y"]
MAGICS = ["%cd it's", "!echo (", "z = %pwd", "a, b = !ls", "len?", "?len", "!pip \\\n install"]


@given(st.lists(st.sampled_from(STATEMENTS + MAGICS)))
def test_magics_never_hide_or_change_a_cells_python(parts):
    kept = [
        node for node in parsing.parse_cell("\n".join(parts)).body if type(node) is not ast.Pass
    ]
    expected = ast.parse("\n".join(part for part in parts if part in STATEMENTS)).body
    assert list(map(ast.dump, kept)) == list(map(ast.dump, expected))


@given(st.text("%!?\\\n (='time-n1\0"))
def test_any_cell_can_be_read(cell):
    assert isinstance(parsing.parse_cell(cell), ast.Module)
