"""With no stub, the importer marks the answers in the solution, which gives a starter."""

import ast

from hypothesis import given, settings
from hypothesis import strategies as st

from autograder.importers import marking
from autograder.model import markers

# Pieces of a solution. Each answer has the word "secret", and each given part the word "given".
PIECES = [
    'def f(a,\n      b="é"):\n    """given"""\n    # secret\n    return "secret"\n    # secret',
    'def g(é): return "secret"',
    'class A:\n\t"given"\n\t@property\n\tdef h(self):\n\t\t@id\n\t\tdef secret(): 1\n\t\treturn 2',
    'class B:\n    tag = "secret"; n = 1\n    given: int\n    m = "secret"',
    'K = "given"\ndef k():\n    return K + "secret"',
    'answer = "secret"\nprint(\n"secret")',
    'try:\n    import os as given\nexcept ImportError:\n    pass\nprint("secret")',
    'if __name__ == "__main__":\n    x = input("secret")\n    print(x)',
]


@settings(max_examples=60)
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=4))
def test_marking_takes_out_the_answers_and_changes_no_code(pieces):
    text = "\n".join(pieces)
    marked = marking.mark(text, ["answer"])
    parts = markers.split(marked, "a.py")
    assert ast.dump(ast.parse(parts.solution)) == ast.dump(ast.parse(text))
    assert "secret" not in parts.starter
    assert parts.starter.count("given") == text.count("given")
    names = {"__name__": "a"}
    exec(parts.starter, names)
    assert ("answer" in names) == ("answer" in text)


def test_a_constant_is_given_only_if_the_tests_do_not_name_it():
    text = "RATE = 7\nages = [31]\ndef f():\n    return RATE * ages"
    starter = markers.split(marking.mark(text, ["ages"]), "a.py").starter
    assert ("RATE = 7" in starter, "ages = None" in starter, "31" in starter) == (True, True, False)


def test_a_librarys_setting_is_given_but_a_program_is_not():
    def starter(text):
        return markers.split(marking.mark(f"import sys, turtle\n{text}", []), "a.py").starter

    function = "def f():\n    return 1"
    assert "limit(9999)" in starter(f"sys.setrecursionlimit(9999)\n{function}")
    assert "forward" not in starter(f"{function}\nturtle.forward(9)")
    assert "forward" not in starter("turtle.forward(9)")
    assert "secret" not in starter(f"x = []\nx.append('secret')\nprint('secret')\n{function}")


@settings(max_examples=30)
@given(st.lists(st.sampled_from([*PIECES, "%%sql\nsecret", "x = !secret", "# secret", "secret("])))
def test_marking_a_notebook_takes_the_answers_out_of_every_kind_of_cell(cells):
    for cell, marked in zip(cells, marking.mark_cells(cells, []), strict=True):
        parts = markers.split(marked, "a cell")
        assert "secret" not in parts.starter
        assert "".join(parts.solution.split()) == "".join(cell.split())
