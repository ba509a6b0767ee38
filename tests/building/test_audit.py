"""`gradepack audit`: the mutants that it makes, and what it reports of them."""

import ast
import json
import re
import signal
import subprocess
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autograder.audit import mutation, records
from autograder.audit.trials import Original
from autograder.builder import course as courses
from autograder.builder import zips
from autograder.grading.environment import provide
from autograder.grading.grader import NOT_REACHED, Grader
from autograder.grading.parents import Parents

from support import PROJECT, command, edit, environment, write

SOLUTION = """\
LIMIT = 1 + 2


def is_adult(age):
    # BEGIN SOLUTION
    return age >= 18
    # END SOLUTION
"""
TESTS = """
@weight(1)
def test_child():
    assert student.is_adult(5) is False
@weight(1)
def test_grown():
    assert student.is_adult(40) is True
@weight(1)
def test_hollow():
    assert student.is_adult(50) in (True, False, None)
"""
BOUNDARY = "@weight(1)\ndef test_boundary():\n    assert student.is_adult(18)\n"


def audit(course, *options, name="a"):
    done = subprocess.run(
        command("audit", name, *options),
        cwd=course.root,
        env=environment(),
        capture_output=True,
        text=True,
    )
    assert "Traceback" not in done.stderr
    return done


def survivors(done):
    """Each id that is listed, by the new line of its diff."""
    found = re.findall(r"^(\w{7})  solution/.*\n  - .*\n  \+ (.*)", done.stdout, re.MULTILINE)
    return {new: name for name, new in found}


def test_from_a_survivor_to_a_clean_audit(course):
    first = audit(course.add(SOLUTION, TESTS))
    alive = survivors(first)
    assert (first.returncode, list(alive)) == (1, ["return age > 18", "return age >= 19"])
    assert "solution/a/student.py, line 6, in is_adult\n  - return age >= 18\n" in first.stdout
    assert "3 mutants. Caught: 1." in first.stdout
    # The one mutant that is caught stops at test_child, so only a second look fails test_grown.
    assert re.findall(r"::(test_\w+)", first.stdout) == ["test_hollow"]
    assert "Grading mutants: 0 of 3" in first.stderr

    strict, later = alive.values()
    assert "no check yet" in audit(course, "--example", strict).stdout
    assert "already" in audit(course, "--example", strict).stderr
    assert audit(course, "--harmless", later, "--reason", 'Say "why".').returncode == 0
    resumed = audit(course)
    assert list(survivors(resumed).values()) == [strict]
    assert resumed.stderr.count("Grading mutants") == 1
    assert "Grading mutants: 2 of 2" in resumed.stderr

    course.add("# A new first line moves every other.\n" + SOLUTION, TESTS + BOUNDARY)
    clean = audit(course)
    assert (clean.returncode, survivors(clean)) == (0, {})
    assert "Caught: 2. Recorded as harmless: 1." in clean.stdout
    examples = course.root / "solution/a/examples/from_audit.toml"
    assert "test_boundary failed" in course.run("build", ok=False)
    examples.unlink()
    assert "fails test_a.py::test_boundary" in audit(course, "--example", strict).stdout
    assert "0 right, 1 wrong" in course.run("build")


def test_files_as_windows_saves_them_and_a_record_that_is_out_of_date(course):
    course.add(SOLUTION, TESTS)
    clean = mutants_of(course.root, "a")
    record = '# Mine.\n[1234abc]\nreason = "Gone."\n'
    saved = {"student.py": SOLUTION, records.HARMLESS: record}
    folder = write(
        course.root / "solution/a",
        {name: text.replace("\n", "\r\n").encode("utf-8-sig") for name, text in saved.items()},
    )
    assert mutants_of(course.root, "a") == clean
    assert audit(course, "--harmless", *(c.id for c in clean), "--reason", "Fine.").returncode == 0
    assert (folder / records.HARMLESS).read_text().startswith(record)
    done = audit(course)
    assert (done.returncode, "You can delete them: 1234abc." in done.stdout) == (0, True)


def mutants_of(root, name):
    source = courses.Source(root, name)
    return mutation.find(source, zips.staged_bundle(source, print))[0]


def test_bad_input_is_named_and_writes_nothing(course):
    known = mutants_of(course.add(SOLUTION, TESTS).root, "a")[0].id
    for options, cause in [
        (["--harmless", known], "--reason"),
        (["--harmless", known, "--reason", " "], "the reason is empty"),
        (["--harmless", known, known[:-1], "--reason", "Fine."], f"Did you mean {known}?"),
        (["--jobs", "0"], "at least 1"),
    ]:
        done = audit(course, *options)
        assert (done.returncode, cause in done.stderr) == (1, True), done.stderr
    assert not (course.root / "solution/a/examples").exists()
    edit(course.root / "solution/a/student.py", ">= 18", "< 18")
    assert "fails test_a.py::test_child unchanged" in audit(course).stderr
    write(course.root / "solution/a", {records.HARMLESS: "[1234abc]\nwhy = 'Fine.'"})
    assert "harmless.toml: 1234abc.why is not a setting" in audit(course).stderr


def test_unmarked_code_is_changed_anywhere_and_an_interrupted_audit_resumes(
    course, tmp_path, monkeypatch
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    solution = "def total(n):\n    while n > 3:\n        n -= 2\n    return n + 1 + 2 + 3\n"
    tests = (
        "@weight(1)\ndef test_total():\n    assert [*map(student.total, (3, 4, 5))] == [9, 8, 9]"
    )
    course.add(solution, tests, "[limits]\nseconds = 0.5")
    count = len(mutants_of(course.root, "a"))
    cache = zips.staged(courses.Source(course.root, "a"), print).parent
    with subprocess.Popen(
        command("audit", "a", "--jobs", 1),
        cwd=course.root,
        env=environment(),
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        # The first entry is the solution's.
        while process.poll() is None and len([*cache.glob("*/*.trial")]) < 3:
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
        assert "run the same command to go on" in process.stderr.read()
    done = audit(course)
    assert 0 < int(re.search(r"Grading mutants: (\d+) of", done.stderr)[1]) < count
    assert (done.returncode, f"Caught: {count}." in done.stdout) == (0, True), done.stdout


def test_a_difference_from_pytest_that_only_a_mutant_shows(course):
    solution = """
    import os
    def place(folder):
        # BEGIN SOLUTION
        os.environ["PLACE"] = folder
        os.environ.pop("PLACE")
        # END SOLUTION
    """
    tests = """
    import os
    @weight(1)
    def test_comes_back(tmp_path):
        student.place(str(tmp_path))
        assert "PLACE" not in os.environ
    """
    done = audit(course.add(solution, tests))
    assert re.search(r"mutant \w{7} passes isolated, but fails under pytest", done.stdout)
    assert 'in_worker = ["test_a.py::test_comes_back"]' in done.stdout
    course.add(solution, tests, 'in_worker = ["test_comes_back"]')
    in_worker = audit(course).stdout
    assert "under pytest" not in in_worker
    assert "- os.environ.pop(" not in in_worker


def test_a_notebook(course):
    sources = [
        "%matplotlib inline\ngiven = 1 + 1",
        "!echo hello\n# BEGIN SOLUTION\nchecked = given\nunchecked = given\n# END SOLUTION",
    ]
    cells = [{"cell_type": "markdown", "metadata": {}, "source": "1 + 1"}]
    blank = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None}
    cells += [blank | {"source": text} for text in sources]
    files = {
        "solution/a/lab.ipynb": json.dumps(
            {"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4}
        ),
        "assignment/a/assignment.toml": 'title = "A"\nsubmit = ["lab.ipynb"]',
        "assignment/a/test_a.py": """
            from gradescope_utils.autograder_utils.decorators import weight
            from autograder.checks import notebook
            @weight(1)
            def test_checked():
                assert notebook()["checked"] == 2
            """,
    }
    write(course.root, files)
    done = audit(course)
    assert "lab.ipynb, cell 3, line 4\n  - unchecked = given\n  + pass" in done.stdout
    assert "2 mutants. Caught: 1." in done.stdout
    written = audit(course, "--example", survivors(done)["pass"])
    assert "no check yet" in written.stdout


def test_a_grading_that_stops_has_the_rows_of_a_whole_one(course, tmp_path):
    bundle = zips.staged_bundle(courses.Source(course.add(SOLUTION, TESTS).root, "a"), print)
    work = write(tmp_path / "work", {"student.py": SOLUTION.replace("18", "99")})
    with Parents(bundle, provide(bundle, print)) as parents:
        grader = Grader(parents, trusted=True)
        stopped, whole = grader.grade(work, until=lambda row: not row.passed), grader.grade(work)
    assert [row.passed for row in whole.rows] == [True, False, True]
    assert [row.passed for row in stopped.rows] == [True, False, False]
    assert [row.message == NOT_REACHED for row in stopped.rows] == [False, False, True]


def new_lines(text, cell=None):
    found = mutation.mutants_of(Original("a", text, [], cell), range(text.count("\n") + 1))
    return {"\n".join(each.new).strip() for each in found}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("y = a @ b", {"pass", "y = a * b"}),
        ("y = np.abs(a or b).T", {"pass", "y = (a or b).T", "y = np.abs(a and b).T"}),
        ("t.dropna(subset=s).T", {"pass", "t.T", "t.dropna().T"}),
        ("np.copy(a)", {"pass"}),
        ("min(a, b)", {"pass", "max(a, b)", "min(a)", "min(b)"}),
        ("if(a): pass", {"if True: pass", "if False: pass"}),
        ("import a\ndef f(x: L[1]) -> 'T':\n    'Doc.'\n    ...", set()),
        ("for x in y:\n    break", {"pass"}),  # A return would be a syntax error here.
    ],
)
def test_the_mutants_of_one_statement(text, expected):
    assert new_lines(text) == expected


def test_ipythons_own_lines_are_left_alone():
    cell = "%%time\nfiles = !ls\nif a:\n    %pip install b\nc = d\nc?"
    assert new_lines(cell, cell=0) == {"if True:", "if False:", "pass"}
    assert not new_lines("%%bash\nls -l", cell=0)
    with pytest.raises(SyntaxError):
        new_lines(cell)


STATEMENTS = [
    "x = f(a,\n      b)  # Ünï",
    "x += 1; y = not(x)",
    "if a < b: x = 'é'",
    "for i in r:\n\tif i:\n\t\tcontinue",
    "\x0c",
    "s = f'{a + 1:>{b}}' \\\n  'c'",
    "match a:\n  case 1:\n    pass\n  case _:\n    b = -a",
    "def f(a=0):\n  return abs(x for x in a) if a else lambda: 2",
]


@settings(max_examples=30)
@given(st.lists(st.sampled_from(STATEMENTS), max_size=3), st.sets(st.integers(0, 8)), st.booleans())
def test_a_mutant_is_valid_and_new_and_stays_in_the_allowed_lines(parts, allowed, ends_line):
    text = "\n".join(parts) + "\n" * ends_line
    for mutant in mutation.mutants_of(Original("a", text, []), allowed):
        assert ast.dump(ast.parse(mutant.text)) != ast.dump(ast.parse(text))
        assert set(range(mutant.start, mutant.start + len(mutant.old))) <= allowed


def test_each_mutant_of_hw03_can_be_an_example_and_its_record_is_current(tmp_path):
    source = courses.Source(PROJECT, "hw03")
    shipped, mutants = zips.staged_bundle(source, print).solution, mutants_of(PROJECT, "hw03")
    assert records.load_harmless(source.solution).keys() < {mutant.id for mutant in mutants}
    for mutant in mutants:
        text, each = mutant.original.text, records.edit_for(mutant, shipped)
        assert text.replace(each.old, each.new) == mutant.text
