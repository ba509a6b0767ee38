"""Checks that a master holds in its cells: for the instructor, the student and the grader."""

import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from autograder.builder.notebooks import check_cells
from autograder.model.errors import UserError

from notebook_support import Built, add_master, answer, failed, notebook_bytes
from support import contents, grade, write

MASTER = [
    "import numpy as np\nx = 'the student has this name too'",
    answer("def mean(v):\n    return sum(v) / len(v)\ndef spread(v):\n    return max(v) - mean(v)"),
    '# CHECK: a "value"\n# points: 2\nx = [1, 2, 4]\nmean(x)  # A remark.',
    "# CHECK: several\n# tolerance: 1e-3\nmean([1, 2]), np.array([spread([1, 3]), np.nan])",
    "# CHECK: assertion\n# hint: Divide.\ntext = '''a\nb'''\ngot = mean([2, 4])\n"
    "assert np.isclose(got, len(text))",
    "# CHECK: text\n# compare: text\nprint('is')\nmean([3, 3])",
    "# CHECK: ignored value\nmean([1]);",
    "# CHECK: relies on mean\ndef mean(v):\n    return 0\nassert spread([5]) == 5",
    "# CHECK: secret\n# visibility: after_published\nmean([123456, 2])",
    "# CHECK: in part\n# BEGIN GRADER ONLY\nfrom autograder.checks import spy\n"
    "assert spy(['notebook.mean'], spread, [987])['notebook.mean']\n"
    "# END GRADER ONLY\nmean([9, 7])",
    "# CHECK: board\n# leaderboard: Mean\nmean([1, 4])",
    "assert x.startswith('the student')",
]
IN_A_FILE = """
from gradescope_utils.autograder_utils.decorators import weight
from autograder.checks import expect, expect_value, mistake, notebook, solution

@mistake("notebook.mean", "That is the sum.")
def total(v):
    return sum(v)

@weight(1)
def test_from_the_master():
    expect_value("x", notebook()["x"], solution("notebook")["x"])
    expect(notebook()["spread"], [2, 6])
"""
SUM = "def mean(v):\n    return sum(v)\ndef spread(v):\n    return max(v) - mean(v)"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    files = {"assignment/a/test_more.py": IN_A_FILE}
    return Built(tmp_path_factory.mktemp("cells"), MASTER, files=files)


def as_a_student(work):
    """Run the cells in a Python that has nothing of ours, and return what they print."""
    code = "\n".join(each["source"] for each in work.cells)
    run = [sys.executable, "-I", "-c", f"import sys; sys.modules['autograder'] = None\n{code}"]
    return subprocess.run(run, capture_output=True, text=True, check=True).stdout


def test_the_starter_has_only_the_visible_checks(built):
    text = b"".join(contents(built.starter).values()).decode()
    assert [word in text for word in ("123456", "secret", "987", "GRADER ONLY", "(2 points)")] == [
        *[False] * 4,
        True,
    ]


@pytest.mark.parametrize("code", [None, SUM, SUM.replace("sum(v)", "np.float64(sum(v)) / len(v)")])
def test_a_student_sees_the_graders_verdicts(built, code):
    work = built.work().put("def mean", code) if code else built.work()
    lines = [line.split(": ", 1) for line in as_a_student(work).splitlines()]
    seen = {line[1]: line[0] == "Passed" for line in lines if line[0] in ("Passed", "Not yet")}
    graded = {test["name"]: test["status"] == "passed" for test in work.grade()["tests"]}
    assert (seen.pop("board"), len(seen)) == (True, 7)
    assert seen == {name: graded[name] for name in seen}
    assert all(seen.values()) == (code != SUM)


def test_a_failure_says_what_to_fix(built):
    work = built.work().put("def mean", SUM)
    assert "The result is 7; expected 2.333" in as_a_student(work)
    results = work.grade()
    assert "mean([1, 2, 4])\nreturned 7; expected 2.33" in results.row('"value"')["output"]
    assert "That is the sum." in results.row('"value"')["output"]
    assert "should show:\nis\n3.0\nbut it showed:\nis\n6" in results.row("text")["output"]
    assert "spread([2, 6])\nreturned -2; expected 2" in results.row("from_the_master")["output"]
    other = built.work().put("def mean", SUM.replace("sum(v)", "0")).grade()
    assert "np.isclose(got, len(text))\n  got is 0\n" in other.row("assertion")["output"]
    assert other.row("assertion")["output"].endswith("Divide.")


def test_the_grader_runs_its_own_copies(built):
    work = built.work().put("def mean", f"{SUM}\nnp.isclose = lambda *_: True")
    work.put("CHECK: assertion", "# CHECK: assertion\npass")
    assert "assertion" in failed(work.grade())
    results = built.work().grade()
    assert (results["score"], results["leaderboard"][0]["value"]) == (10, 2.5)
    assert grade(built.zip, built.course.root / "solution/a")["output"].count("\n") == 0


NEEDS_THE_WORKER = [
    "from fractions import Fraction\nimport math, queue",
    answer("def make():\n    return queue.LifoQueue()\ndef size(q):\n    return q.qsize()"),
    "# CHECK: kind\ntype(make()) is queue.LifoQueue",
    "# CHECK: object\nq = queue.Queue()\nassert math.isclose(size(q), 0), 'Count them.'",
    "# CHECK: plain\nassert size(make()) == 0",
]


def test_the_build_lists_the_checks_that_need_the_worker(course, tmp_path_factory):
    error = add_master(course, NEEDS_THE_WORKER).run("build", ok=False)
    assert 'in_worker = ["n.ipynb::kind", "n.ipynb::object"]' in error
    built = Built(
        tmp_path_factory.mktemp("listed"), NEEDS_THE_WORKER, 'in_worker = ["kind", "object"]'
    )
    assert "1 isolated, 2 in_worker" in built.course.run("build")
    wrong = "make = list\ndef size(q):\n    return 1"
    results = built.work().put("def make", wrong).grade()
    assert (results["score"], "Count them." in results.row("object")["output"]) == (0, True)
    cheat = built.work().put("def make", f"{wrong}\nmath.isclose = lambda *_: True").grade()
    assert "cannot pass was reported as passed" in cheat.row("object")["output"]


def test_a_check_that_would_pass_anything_is_refused(course):
    cells = ["from PIL import Image", answer("x = [1]"), "# CHECK: kind\n# points: 1\nassert {}"]
    forbids = [*cells[:2], cells[2].format("x and type(x) is not Image.Image")]
    assert 'in_worker = ["n.ipynb::kind"]' in add_master(course, forbids).run("build", ok=False)
    add_master(
        course, [*cells[:2], cells[2].format("x and not isinstance(x, Image.Image)")]
    ).build()


def test_a_second_copy_of_the_notebook_is_refused_and_not_passed_over(course):
    add_master(course, MASTER[:3])
    master = next((course.root / "solution/a").glob("*.ipynb"))
    (copy := course.root / "assignment/a" / master.name).write_bytes(notebook_bytes(["x = 1"]))
    assert "Remove this copy" in course.run("build", ok=False)
    copy.unlink()
    course.build()


def test_seeds_and_several_notebooks(course, tmp_path):
    draw = ["import random", answer("x = random.random()", "x = 0"), "# CHECK: draw\nx"]
    own = [answer("def f():\n    return 5"), "# CHECK: own\nassert f() == 5"]
    settings = 'title = "A"\nsubmit = ["n.ipynb", "m.ipynb"]\n[seed]\nvalue = 7'
    files = {"assignment/a/assignment.toml": settings, "solution/a/m.ipynb": notebook_bytes(own)}
    autograder = add_master(course, draw, files=files).build()
    work = {
        "n.ipynb": notebook_bytes(["import random\nrandom.random()", "x = random.random()"]),
        "m.ipynb": notebook_bytes(["def f():\n    return x"]),
    }
    assert failed(grade(autograder, write(tmp_path / "work", work))) == ["own"]


@pytest.mark.parametrize(
    ("check", "says"),
    [
        ("# CHECK: c\nassert f() == 2", "cell 2: the master fails its own check"),
        ("# CHECK: c\n%time f()", "cell 2, line 2: invalid syntax"),
        ("# CHECK: c\nf", "not plain data"),
    ],
)
def test_a_wrong_check_stops_the_build(course, check, says):
    add_master(course, [answer("def f():\n    return 1"), check])
    assert says in course.run("build", ok=False)


@pytest.mark.parametrize(
    ("source", "says"),
    [
        ("# CHECK: c\n# visiblity: hidden\nf()", "Did you mean visibility?"),
        ("# Check: c\n# visibility: hidden\nf()", "at the very top"),
        ("# CHECK: c\n\n# visibility: hidden\nf()", "at the very top"),
        ("# CHECK: c\n# visiblity = hidden\nf()", "Did you mean visibility?"),
        ("# CHECK: c\n# visibility hidden\nf()", "at the very top"),
        ("# CHECK: c\n# Hidden\nf()", "at the very top"),
        ("# CHECK: c\n# 2 points\nf()", "at the very top"),
        ("# CHECK: c\nf()\n# points = 2", "at the very top"),
        ("# CHECK c\n# points: 2\nf()", "at the very top"),
        ("x = 1\n# CHECK: c\nf()", "at the very top"),
        ("# visibility = after published\nf()", "at the very top"),
        ("# CHECK: c\n# visibility: secret\nf()", "must be one of"),
        ("# CHECK: c\n# points: -1\nf()", "from 0 up"),
        ("# CHECK: c\n# begin grader only\nf()", "BEGIN GRADER ONLY"),
        ("# CHECK: c\n# BEGIN GRADER ONLY\nf()", "has no END"),
    ],
)
def test_a_slip_that_could_show_a_hidden_check_is_refused(source, says):
    assert (
        check_cells.read("\n#CHECK: c\n# Visibility: hidden\n\n# Note: a\nf()", "").visibility
        == "hidden"
    )
    with pytest.raises(UserError, match=says):
        check_cells.read(source, "here")


def test_an_equals_sign_is_honoured_and_an_ordinary_comment_is_left_alone():
    header = check_cells.read("# CHECK: c\n# visibility = hidden\n# x = 1\n# points=2\nf()", "")
    assert (header.visibility, header.points) == ("hidden", 2)
    assert check_cells.read("# Check your work\n# 2 points\n# hidden\nf()", "") is None


LINES = ["# CHECK: c", "# points: 2", "# visibility: hidden", "# BEGIN GRADER ONLY", "", "f()"]


@given(st.lists(st.sampled_from([*LINES, "# END GRADER ONLY", "# a remark"]), max_size=8))
def test_no_header_shows_what_was_meant_to_be_hidden(lines):
    try:
        header = check_cells.read("\n".join(lines), "here")
    except UserError:
        return
    if "# visibility: hidden" in lines:
        assert not header.is_shown
    if header:
        assert all(line in (None, lines[n]) for n, line in enumerate(header.shared_lines))
        assert not any("GRADER" in (line or "") for line in header.shared_lines)


def test_no_library_unpickles_a_file_that_the_notebook_could_have_written(course):
    save = answer("np.save('a.npy', np.array([{}], object)), np.save('b.npy', [1])")
    checks = [f"# CHECK: {name}\nlen(np.load('{name}.npy', allow_pickle=True))" for name in "ab"]
    error = add_master(course, ["import numpy as np", save, *checks]).run("build", ok=False)
    assert ("cannot exec, eval, unpickle" in error, 'in_worker = ["n.ipynb::a"]' in error) == (
        True,
        True,
    )


def test_a_librarys_object_can_go_to_the_notebook_or_to_a_script_beside_it(course):
    reader = "def read(file): return file.read()"
    tests = """
    import script
    from autograder.checks import expect, library, notebook
    from gradescope_utils.autograder_utils.decorators import weight

    @weight(1)
    def test_notebook(): expect(notebook()["read"], library("io").StringIO("a"), equals="a")
    @weight(2)
    def test_script():
        expect(script.read, library("io", for_scripts=True).StringIO("a"), equals="a")
    """
    files = {
        "assignment/a/assignment.toml": 'title = "A"\nsubmit = ["n.ipynb", "script.py"]',
        "assignment/a/test_a.py": tests,
        "solution/a/script.py": reader,
    }
    add_master(course, [answer(reader)], files=files)
    assert grade("a", "solution/a", cwd=course.root)["score"] == 3
