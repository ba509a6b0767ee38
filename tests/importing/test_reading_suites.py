"""What the importer learns of a suite: how it runs, whose each file is, and what it needs."""

import json
import socket
import sys
from pathlib import Path

import pytest

from autograder.grading import pythons
from autograder.importers import originals, packages, stock_run
from autograder.importers.suite_layout import SuiteLayout
from autograder.model.errors import UserError

from suite_support import PLAIN_TEST, RUN_TESTS, SOLUTION, STUB, UNITS
from support import linux_only, make_zip, write

pytestmark = [pytest.mark.slow, linux_only]
PYTHON = Path(sys.executable)


def watched(tmp_path, suite, solution):
    """The suite's own run, and the files as they were read."""
    script = {"run_autograder": "cp -R submission/. source; cd source; pytest"}
    suite, solution = (
        originals.read(write(tmp_path / name, files))
        for name, files in (("suite", script | suite), ("solution", solution))
    )
    return suite, solution, stock_run.watch(suite, solution, PYTHON)


def arranged(tmp_path, suite, solution):
    suite, solution, run = watched(tmp_path, suite, solution)
    assert not run.problem
    return SuiteLayout(suite, solution, run)


def test_the_suites_own_run_is_confined(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        outside = tmp_path / "outside.txt"
        tests = f"""
            import pathlib, pytest, socket

            def test_confined():
                pathlib.Path("inside.txt").write_text("allowed")
                with pytest.raises(PermissionError):
                    socket.create_connection({server.getsockname()})
        """
        script = "cd source; sh ./write; pytest"
        files = {"run_autograder": script, "write": f"echo > {outside}", "test_a.py": tests}
        run = watched(tmp_path, files, {"calc.py": ""})[2]
    assert (run.problem, len(run.tests), outside.exists()) == ("", 1, False)


def test_copies_of_the_solution_are_left_out_and_data_is_kept(tmp_path):
    solution = f'{SOLUTION}\n    RATES = open("rates.csv").read()\n'
    suite = {"test_calc.py": PLAIN_TEST, "units.py": UNITS, "rates.csv": "1", "cases/1.out": "2"}
    names = ("calc.py", "calc.bak", "old/calc.py", "answer.py", "README.md")
    files = arranged(tmp_path, suite | dict.fromkeys(names, solution), {"calc.py": solution})
    assert set(files.assignment) == set(suite)
    assert (list(files.solution), files.stubs) == (["calc.py"], {})
    assert (files.handed_out, files.telltales) == ({"rates.csv", "units.py"}, ["README.md"])


@pytest.mark.parametrize(
    ("more", "submit", "stubs"),
    [
        ({}, ["calc.py", "units.py"], []),
        ({"calc.py": f"{STUB}    # return doubled * SCALE\n"}, ["calc.py", "units.py"], []),
        ({"starter/calc_template.py": STUB}, ["calc.py"], ["calc.py"]),
        ({"run_autograder": "cd source; cp ../submission/calc.py .; pytest"}, ["calc.py"], []),
    ],
)
def test_a_module_in_both_folders_is_handed_out_only_on_evidence(tmp_path, more, submit, stubs):
    suite = {"test_calc.py": PLAIN_TEST, "units.py": UNITS} | more
    files = arranged(tmp_path, suite, {"calc.py": SOLUTION, "units.py": UNITS})
    assert (sorted(files.solution), list(files.stubs)) == (submit, stubs)
    assert files.handed_out == {"units.py"} - set(submit)


def test_a_readme_is_handed_out_with_its_pictures(tmp_path):
    readme = "![A plan](img/plan.png) Staff compare with [these](expected.txt)."
    others = dict.fromkeys(("img/plan.png", "img/answer.png", "expected.txt"), "1")
    suite = {"test_calc.py": PLAIN_TEST, "units.py": UNITS, "README.md": readme} | others
    files = arranged(tmp_path, suite, {"calc.py": SOLUTION})
    assert files.handed_out == {"README.md", "img/plan.png", "units.py"}


@pytest.mark.parametrize(("stub", "more"), [({}, set()), ({"calc.py": STUB}, {"demo.csv"})])
def test_the_pages_that_a_readme_leads_to_are_handed_out(tmp_path, stub, more):
    readme = "See [part 1](/parts/1.md), hints.md and solution.md. Try demo.csv. We use out.txt."
    pages = {"README.md": readme, "parts/1.md": "![](a.png)", "parts/a.png": "1"}
    kept = {"solution.md": "42", "out.txt": "4", "demo.csv": "1", "staff.md": "Mark it so."}
    suite = {"test_calc.py": f"{PLAIN_TEST}    open('out.txt').read()", "units.py": UNITS}
    suite |= pages | kept | stub | {"hints.md": SOLUTION}
    files = arranged(tmp_path, suite, {"calc.py": SOLUTION})
    assert files.handed_out == {*pages, "units.py", *more}


@pytest.mark.parametrize(
    "stub", ["# TODO\ndef double(number):\n    return number + 1\n", "NAME = 'doubling'\n"]
)
def test_a_stub_is_known_though_the_solution_keeps_its_todo_or_changes_its_quotes(tmp_path, stub):
    solution = '# TODO\nNAME = "doubling"\ndef double(number):\n    return number * 2\n'
    suite = {"test_calc.py": PLAIN_TEST, "calc.py": stub}
    assert list(arranged(tmp_path, suite, {"calc.py": solution}).stubs) == ["calc.py"]


@pytest.mark.parametrize(
    ("version", "is_stub"),
    [
        ('"""Write `double`.\n\nIt returns twice its number.\nTests call it by name."""', True),
        ("def double(number):\n    return 'FIXME'\n", True),
        ("def double(number):\n    result = number * 3\n    return result\n", False),
    ],
)
def test_instructions_alone_are_a_stub_and_an_attempt_is_not(tmp_path, version, is_stub):
    suite = {"test_calc.py": PLAIN_TEST, "units.py": UNITS, "calc.py": version}
    assert bool(arranged(tmp_path, suite, {"calc.py": SOLUTION}).stubs) == is_stub


@pytest.mark.parametrize(
    ("length", "quoted", "is_stub"), [(9, 1, True), (9, 2, False), (3, 1, False)]
)
def test_a_stub_may_have_one_line_of_a_long_answer_in_a_comment(tmp_path, length, quoted, is_stub):
    lines = [f"    step_{n} = number + {n}\n" for n in range(length)]
    head = "def double(number):\n"
    stub = f"{head}    pass\n" + "".join(f"#{line}" for line in lines[:quoted])
    solution = {"calc.py": f"{head}{''.join(lines)}    return 2 * number\n"}
    files = arranged(tmp_path, {"test_calc.py": PLAIN_TEST, "calc.py": stub}, solution)
    assert bool(files.stubs) == is_stub


def test_a_file_of_imports_has_a_stub_that_imports_less(tmp_path):
    suite = {"test_calc.py": PLAIN_TEST, "calc.py": "from math import pi\n"}
    solution = {"calc.py": "from math import pi\nfrom own import double\n"}
    solution["own.py"] = "def double(number):\n    return 2 * number\n"
    assert list(arranged(tmp_path, suite, solution).stubs) == ["calc.py"]


def test_a_file_that_a_test_looks_for_in_a_listing_is_submitted(tmp_path):
    suite = {"test_a.py": "import os, calc\ndef test_a(): assert 'plot.png' in os.listdir('.')"}
    solution = {"calc.py": STUB, "plot.png": "A picture", "notes.txt": "No test names these."}
    assert list(arranged(tmp_path, suite, solution).solution) == ["calc.py", "plot.png"]


@pytest.mark.parametrize("folder", ["~/miniconda3", "$HOME/.venv", "/opt/conda", "/usr", "venv"])
def test_a_python_in_any_folder_is_the_environments(tmp_path, folder):
    script = f"cp submission/* source; cd source; {folder}/bin/python3 -m pytest"
    suite = {"run_autograder": script, "test_calc.py": PLAIN_TEST}
    run = watched(tmp_path, suite, {"calc.py": SOLUTION, "units.py": UNITS})[2]
    assert (run.problem, len(run.tests), run.steps) == ("", 1, [])


def test_the_solutions_only_file_is_submitted_though_it_imports_unittest(tmp_path):
    solution = {"calc.py": "import unittest\ndef double(number): return 2 * number"}
    assert arranged(tmp_path, solution | {"test_calc.py": PLAIN_TEST}, solution).solution


def test_code_of_the_solution_that_is_not_submitted_is_named(tmp_path):
    same = {"units.py": UNITS, "part2.py": "DONE = True"}
    suite = same | {"calc.py": STUB, "test_calc.py": f"{PLAIN_TEST}    assert open('part2.py')"}
    files = arranged(tmp_path, suite, same | {"calc.py": SOLUTION, "part3.py": ""})
    assert (files.handed_out, files.not_submitted) == ({"units.py"}, ["part2.py", "part3.py"])


def test_a_subfolder_that_the_solution_names_is_handed_out(tmp_path):
    data = {"data/prices/a.csv": "1", "data/answers/a.csv": "2"}
    solution = {"calc.py": f"{SOLUTION}    FOLDER = 'data/prices'"}
    files = arranged(tmp_path, data | {"test_calc.py": PLAIN_TEST, "units.py": UNITS}, solution)
    assert files.handed_out == {"units.py", "data/prices/a.csv"}


def test_an_old_copy_of_what_the_solution_writes_is_left_out(tmp_path):
    calc = """
        def run():
            total = open("in.txt").read() + open("both.txt").read()
            open("out.txt", "w").write(total)
            open("both.txt", "w").write("done")
    """
    test = "import calc\ndef test_a():\n    calc.run()\n    assert open('out.txt').read() == '12'"
    data = {"in.txt": "1", "both.txt": "2", "out.txt": "12"}
    files = arranged(tmp_path, data | {"test_a.py": test}, {"calc.py": calc, "out.txt": "12"})
    assert (list(files.solution), files.handed_out) == (["calc.py"], {"in.txt", "both.txt"})
    assert files.left_out == ["out.txt"]


def test_data_files_of_one_name_are_no_sign_of_a_stub(tmp_path):
    test = f"{PLAIN_TEST}    assert open('in/1.json').read() != open('out/1.json').read()"
    same = {"calc.py": SOLUTION, "units.py": UNITS, "in/1.json": "[1]", "out/1.json": "..."}
    files = arranged(tmp_path, same | {"test_calc.py": test}, same)
    assert (sorted(files.solution), files.stubs) == (["calc.py", "units.py"], {})


@pytest.mark.parametrize(
    ("command", "steps"),
    [
        ("pytest -x", ["stopping at a failure"]),
        ("python3 -m unittest -f", ["stopping at a failure"]),
        ("python3 -m unittest", []),
    ],
)
def test_a_runner_that_stops_at_a_failure_is_named(tmp_path, command, steps):
    test = "import unittest\nclass A(unittest.TestCase):\n    def test_a(self): pass"
    files = {"run_autograder": f"cd source; {command}", "test_a.py": test}
    assert watched(tmp_path, files, {"calc.py": ""})[2].steps == steps


def test_a_package_is_submitted_whole(tmp_path):
    package = {"shop/__init__.py": "", "shop/cart.py": "from .tax import RATE"}
    package["shop/tax.py"] = "RATE = 1"
    tests = {"tests/test_cart.py": "from shop import cart\ndef test_a(): pass"}
    assert set(arranged(tmp_path, tests, package | {"notes.py": ""}).solution) == set(package)


def test_the_suites_own_script_says_which_files_are_tests(tmp_path):
    script = RUN_TESTS.replace('"tests"', '"/autograder/source/checks", pattern="q*.py"')
    test = "import tools, calc, unittest\nclass A(unittest.TestCase):\n    def test_a(self): pass"
    files = {"run_tests.py": script, "checks/q1.py": test, "checks/tools.py": "", "test_old.py": ""}
    files["run_autograder"] = "cp submission/* source; python3 source/run_tests.py"
    found = arranged(tmp_path, files, {"calc.py": "A = 1"})
    assert (found.tests, found.import_path) == (["checks/q1.py"], ["checks"])


def test_a_solution_beside_its_tests_is_submitted(tmp_path):
    files = {"hw/test_calc.py": PLAIN_TEST, "hw/calc.py": SOLUTION, "hw/units.py": UNITS}
    assert list(arranged(tmp_path, files, files).solution) == ["hw/calc.py", "hw/units.py"]


def test_a_file_that_the_runner_copies_to_several_names_is_refused(tmp_path):
    script = "cd source; for n in {}; do cp ../submission/calc.py $n.py; done; pytest"
    suite = {"run_autograder": script.format("a"), "test_a.py": "def test_a(): import a"}
    assert list(arranged(tmp_path / "one", suite, {"calc.py": STUB}).solution) == ["a.py"]
    suite = {"run_autograder": script.format("a b"), "test_a.py": "def test_a(): import a, b"}
    with pytest.raises(UserError, match=r"copies calc\.py to several names"):
        arranged(tmp_path / "two", suite, {"calc.py": STUB})


def test_a_script_that_the_runner_edits_is_submitted_and_the_step_is_named(tmp_path):
    script = "cd source; sed /print/d ../submission/calc.py >calc.py; pytest"
    suite = {"run_autograder": script, "test_calc.py": PLAIN_TEST, "units.py": UNITS}
    suite, solution, run = watched(tmp_path, suite, {"calc.py": f"{SOLUTION}    print(1)\n"})
    assert SuiteLayout(suite, solution, run).solution == solution
    assert run.steps == ["sed /print/d ../submission/calc.py"]


@pytest.mark.parametrize("command", ["poetry install; poetry run pytest", "uv run ../source/go.py"])
def test_a_project_tool_runs_its_command_with_the_project_on_the_path(tmp_path, command):
    script = f"cp source/test_calc.py submission/tests; cd submission; {command}"
    suite = {"run_autograder": script, "test_calc.py": PLAIN_TEST}
    suite["go.py"] = "import pytest; pytest.main([])"
    run = watched(tmp_path, suite, {"calc.py": SOLUTION, "units.py": UNITS, "tests/a": ""})[2]
    assert (run.problem, len(run.tests), run.steps) == ("", 1, [])


def test_answers_inside_the_file_of_tests_are_refused(tmp_path):
    test = "def test_a(): assert double(2) == 4\n"
    solution = {"test_a.py": f"def double(n): return 2 * n\n{test}"}
    with pytest.raises(UserError, match=r"test_a\.py holds both answers and tests"):
        arranged(tmp_path, {"test_a.py": STUB + test}, solution)


def test_what_the_solution_names_is_handed_out_from_any_folder(tmp_path):
    solution = """
        from units import SCALE

        def page(folder):
            return open(f"{folder}/page.html").read(), open(f"{folder}/{folder[-1]}.txt").read()
    """
    tests = """
        import pytest, units, calc

        def test_shown(): calc.page("pages/a")
        @pytest.mark.visibility("hidden")
        def test_hidden(): calc.page("pages/b")
    """
    given = {"src/units.py": UNITS, "src/README.md": "Do this.", "pages/a/page.html": "1"}
    kept = {"pages/a/a.txt": "2", "pages/b/page.html": "3", "pages/b/b.txt": "4"}
    suite = given | kept | {"src/test_calc.py": tests, "staff/README.md": "Mark it so."}
    files = arranged(tmp_path, suite, {"src/calc.py": solution})
    assert (files.handed_out, files.supplied) == (set(given), ["pages/a/a.txt"])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("pyproject.toml", '[project]\ndependencies = ["rare-tool", "black"]'),
        ("pyproject.toml", '[tool.poetry.dependencies]\npython = "3"\nrare-tool = "^1"'),
        ("pyproject.toml", '[project.optional-dependencies]\ntest = ["rare-tool", "black"]'),
        ("pyproject.toml", '[dependency-groups]\ndev = ["rare-tool", {include-group = "a"}]'),
        ("pyproject.toml", '[tool.poetry.group.dev.dependencies]\nrare-tool = "^1"'),
        ("Pipfile", '[packages]\nrare-tool = "*"\n[dev-packages]\nblack = "*"'),
        ("environment.yml", "dependencies:\n- black\n- pip:\n  - rare-tool"),
        (".github/workflows/classroom.yml", "steps:\n- run: pip install black rare-tool"),
        (".github/classroom/autograding.json", '{\n"setup": "sudo pip3 install rare-tool",\n}'),
    ],
)
def test_a_repository_can_list_a_package_beside_its_tools(tmp_path, name, text):
    files = {name: text, "run_autograder": "", "test_a.py": "import rare_tool"}
    suite = originals.read(write(tmp_path / "suite", files))
    assert originals.read(make_zip(tmp_path / "suite.zip", files)) == suite
    assert packages.of_suite(suite, {}, ["test_a.py"], [], print).requirements == ["rare-tool"]


def test_a_plugin_is_required_if_tests_use_it_and_a_broken_list_is_named():
    suite = {"run_autograder": b"", "pyproject.toml": b"[project"}
    suite["test_a.py"] = b"def test_a(mocker): mocker.patch('a')"
    needs = packages.of_suite(suite, {}, ["test_a.py"], [], print)
    assert needs.requirements == ["pytest-mock"]
    assert needs.left_out[0].startswith("all of pyproject.toml, which is not valid TOML")


def test_only_a_version_that_would_be_compiled_is_dropped():
    python = pythons.Python(sys.version_info[:3], PYTHON)
    listed = ["six==1.16.0", "numpy==1.19.5", "tqdm"]
    assert packages.with_wheels(listed, python) == ["six==1.16.0", "numpy", "tqdm"]


def test_requirements_come_from_files_setup_imports_and_the_flag():
    setup = b"""
        apt-get install -y python3 python3-pip graphviz  # and not gcc
        pip3 install -r /autograder/source/requirements.txt
        python3 -m pip install --upgrade pip 'sympy>=1.9' \\
            networkx > /dev/null && echo done
    """
    listed = b"gradescope-utils>=0.3\n# why\n-r base.txt\ngit+https://example.invalid/a.git\n"
    suite = {"setup.sh": setup, "requirements.txt": listed, "base.txt": b"scipy==1.15.0 # why"}
    suite |= {"test_a.py": b"import scipy, json, lost_helper", "a/conftest.py": b"import yaml"}
    suite["run_autograder"] = b"pip install late"
    needs = packages.of_suite(
        suite | {"unused.py": b"import torch"}, {}, ["test_a.py"], ["x"], print
    )
    assert needs.requirements == ["sympy>=1.9", "networkx", "late", "scipy==1.15.0", "x", "PyYAML"]
    assert needs.left_out == ["git+https://example.invalid/a.git"]
    assert packages.of_the_system(suite) == ["graphviz"]


def test_what_a_module_in_a_subfolder_imports_is_required_and_sklearn_is_renamed():
    suite = {"run_autograder": b"", "requirements.txt": b"sklearn", "test_a.py": b"load('calc')"}
    suite["src/unused.py"] = b"import torch"
    given = {"src/calc.py": b"import scipy", "src/unused.py": b"import torch"}
    needs = packages.of_suite(suite, given, ["test_a.py"], [], print)
    assert needs.requirements == ["scikit-learn", "scipy"]


def test_a_tool_that_a_test_runs_is_required_and_another_is_named_once():
    suite = {"run_autograder": b"", "test_a.py": b"run(['pylint', 'a.py'])"}
    suite["github/workflows/a.yml"] = b"- run: pip install pylint black\n" * 2
    needs = packages.of_suite(suite, {}, ["test_a.py"], [], print)
    assert (needs.requirements, needs.left_out) == (["pylint"], ["black (nothing imports it)"])


def test_what_a_submitted_notebook_imports_is_required():
    cells = [("code", ["%matplotlib inline\n", "import scipy"]), ("markdown", "import torch")]
    notebook = {"cells": [{"cell_type": kind, "source": text} for kind, text in cells]}
    given = {"hw.ipynb": json.dumps(notebook).encode(), "broken.ipynb": b"{"}
    needs = packages.of_suite({"run_autograder": b""}, given, [], [], print)
    assert needs.requirements == ["matplotlib", "scipy"]


@pytest.mark.parametrize(
    ("comment", "stubs"), [("Add up the prices.", ["q.sql"]), ("SELECT sum(price) FROM t;", [])]
)
def test_a_stub_in_another_language_can_be_all_comments(tmp_path, comment, stubs):
    suite = {"test_a.py": "def test_a(): assert open('q.sql').read()", "q.sql": f"-- {comment}"}
    assert list(arranged(tmp_path, suite, {"q.sql": "SELECT sum(price) FROM t;"}).stubs) == stubs
