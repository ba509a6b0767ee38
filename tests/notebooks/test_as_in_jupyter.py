"""Threads, extensions, `await`, figures for a browser, and questions that build on each other."""

import ast
import asyncio
import json

import pytest

from autograder.builder.notebooks.master import Master
from autograder.model.cell_checks import CellCheck
from autograder.runner.notebook_checks import _Names

from notebook_support import Built, add_master, answer, cell, failed, notebook_bytes
from support import contents

EXTENSION = """%%writefile shout.py
def load_ipython_extension(shell):
    shell.register_magic_function(str.upper, "line", "shout")
"""
MASTER = [
    "import asyncio",
    EXTENSION,
    "%load_ext shout\n%load_ext absent_formatter\nloud = %shout a",
    "1 / 0  # This raises ZeroDivisionError.",
    answer("rows = [3, 1, 2]", "rows = []"),
    "# CHECK: some rows\nassert rows and loud == 'A'",
    "# CHECK: all rows\n# visibility: after_published\nlen(rows)",
    answer("doubled = [2 * row for row in rows]", "doubled = None"),
    "# CHECK: doubled\n# rows: any order\ndoubled",
    answer("label = 'sum of ' + str(sum(doubled))", "label = None"),
    "# CHECK: label\nlabel",
    "# CHECK: label as text\n# compare: text\nprint(label)",
    "# CHECK: last\n# visibility: after_published\nlabel[-2:]",
    answer("async def twice(x):\n    await asyncio.sleep(0)\n    return 2 * x"),
    "# CHECK: awaited\nassert await twice(4) == 8\nawait asyncio.gather(twice(1), twice(2))",
    "# CHECK: in the worker\nasync def f(): return await twice(1)\nawait asyncio.gather(f())",
    "# CHECK: run\nasyncio.run(twice(3))",
    "# MANUAL: Chart\n" + answer("chart = None"),
]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return Built(tmp_path_factory.mktemp("jupyter"), MASTER, 'in_worker = ["in_the_worker"]')


def test_await_is_judged(built):
    wrong = "async def twice(x):\n    return 1 // (x - 1)"
    results = built.work().put("def twice", wrong).grade()
    assert failed(results) == ["awaited", "in the worker", "run"]
    assert "ZeroDivisionError" in results.row("in the worker")["output"]


def test_a_students_checks_pass_inside_a_running_loop(built, capsys):
    cells = [each["source"] for each in built.work().cells if "%" not in each["source"][:1]]
    code = "\n".join(["loud = 'A'", *(each for each in cells if not each.startswith("1 / 0"))])
    asyncio.run(eval(compile(code, "cell", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), {}))
    assert [line[:6] for line in capsys.readouterr().out.splitlines()] == ["Passed"] * 7


def test_a_failure_points_to_its_first_cause_and_keeps_the_answer(built):
    results = built.work().put("rows = [3", "rows = [3, 1]").grade()
    says = {name: results.row(name)["output"] for name in ("doubled", "as text", "last")}
    assert "This is built on rows" in says["doubled"]
    assert 'from doubled, which failed "doubled"' in says["as text"]
    assert 'from rows, which failed "all rows"' in says["last"]
    assert "all rows" not in results.visible
    assert "of 12" not in results.visible + str(contents(built.starter))
    results = built.work().put("rows = [3", "rows = [1, 2, 3]").put("label =", "label = ''").grade()
    assert (failed(results), "follow" in results.text) == (
        ["label", "label as text", "last"],
        False,
    )


def test_staff_are_told_of_a_figure_that_only_a_browser_draws(built):
    draw = "# MANUAL: Chart\ndisplay({{{!r}: '<b>'}}, raw=True)"
    for kind, is_figure in (("application/vnd.plotly.v1+json", True), ("text/html", False)):
        output = built.work().put("MANUAL", draw.format(kind)).grade().row("Chart")["output"]
        assert ("A figure was drawn" in output) == is_figure


def test_a_cell_of_the_master_that_raises_is_refused(course):
    cells = [
        answer("x = 1"),
        "# CHECK: x\n# visibility: hidden\nx",
        "x.absent",
        "import os\nopen('a')",
    ]
    error = add_master(course, cells).run("build", ok=False)
    assert "cell 3 fails in the grader" in error and "AttributeError" in error
    cells[2] = cell(cells[2]) | {"metadata": {"tags": ["raises-exception"]}}
    assert "cell 4 fails in the grader" in add_master(course, cells).run("build", ok=False)


@pytest.mark.parametrize(
    ("source", "stub"),
    [
        (f"%%bash\n{answer('ls')}", "%%bash\n# TODO: write your code here"),
        (f"%%time\n{answer('1')}", "raise NotImplementedError"),
        (
            "md: Why?\n### BEGIN SOLUTION\nSo.\n### END SOLUTION",
            "Why?\nTODO: write your answer here.",
        ),
        (f"md: ```python\n{answer('1')}\n```", "raise NotImplementedError\n```"),
    ],
)
def test_a_stub_is_in_its_cells_language(source, stub, tmp_path):
    starter = Master("n.ipynb", tmp_path, notebook_bytes([source]).decode()).split().starter
    assert "".join(json.loads(starter)["cells"][0]["source"]).endswith(stub)


def test_what_python_itself_looks_up_is_not_asked_of_the_notebook():
    notebook = {"__lazy_modules__": ["os"], "__version__": 1}
    names = _Names({}, notebook, CellCheck("n.ipynb", 1, "import os\n__version__", 0))
    assert names["__version__"] == 1
    with pytest.raises(KeyError):
        names["__lazy_modules__"]
