"""Mistakes that break other graders, each made in a correct HW03."""

import subprocess
import time
from pathlib import Path

import pytest

from support import Course, command, edit, environment, grade, linux_only, read_results

FIT = "    design = add_ones(X)\n    return np.linalg"
COST = "    residuals = predict(X, w) - y\n"


@pytest.fixture(scope="module")
def hasty(tmp_path_factory):
    """HW03 with short time limits."""
    course = Course(tmp_path_factory.mktemp("hasty") / "course").copy("hw03")
    settings = course.root / "assignment/hw03/assignment.toml"
    edit(settings, "seconds = 145", "seconds = 4")
    edit(settings, "[public]", "[limits]\nseconds = 2\n[public]")
    return course.root


def before(work, anchor, code):
    lines = "".join(f"    {line}\n" for line in code.split("\n"))
    edit(work / "LinearRegression.py", anchor, lines + anchor)
    return work


def passed(results, *titles):
    return all(results.row(title)["status"] == "passed" for title in titles)


def test_an_endless_loop_names_its_line_once_and_the_rest_is_graded(hasty, work):
    results = grade("hw03", before(work, "    w = np.zeros", "while True:\n    pass"), cwd=hasty)
    line = (work / "LinearRegression.py").read_text().split("\n").index("    while True:") + 1
    message = results.row("SGD should approach")["output"]
    assert "fit_SGD(" in message
    assert "time limit of 2 s" in message
    assert any(f"line {n}, in fit_SGD_with_history" in message for n in (line, line + 1))
    assert results.text.count("did not finish") == 1
    assert passed(results, "cost is half", "fit finds", "[sea_ice]", "normalize returns")


@pytest.mark.parametrize(
    ("code", "says"),
    [
        ("import os; os._exit(0)", "ended the whole process with exit status 0"),
        ("import sys; sys.exit()", "called sys.exit"),
        ("import ctypes; ctypes.string_at(0)", "crashed the Python interpreter"),
        ("raise KeyboardInterrupt", "KeyboardInterrupt"),
        ("import unittest; raise unittest.SkipTest", "raised SkipTest"),
        ("cost(X, y, w)", "RecursionError"),
        ("import os; os.closerange(0, 999)", "ended the whole process"),
    ],
)
def test_cost_stops_the_interpreter(work, code, says):
    results = grade("hw03", before(work, COST, code))
    assert says in results.row("exact line")["output"]
    assert results.row("cost is half")["score"] == 0
    assert passed(
        results, "fit finds", "predict gives", "SGD starts from zero", "normalize returns"
    )


@pytest.mark.parametrize("call", ["input()", "breakpoint()"])
def test_waiting_for_a_person_fails_at_once(work, call):
    message = grade("hw03", before(work, FIT, call)).row("exact line")["output"]
    assert f"{call} was called" in message
    assert "in fit" in message


def test_an_exception_shows_only_the_students_frames(work):
    message = grade("hw03", before(work, COST, "return w[9]")).row("exact line")["output"]
    assert "IndexError" in message
    assert "LinearRegression.py, line 37, in cost:\n    return w[9]" in message
    assert not any(word in message for word in ("autograder", "tests.py", "/tmp"))


@pytest.mark.parametrize(
    ("value", "says"),
    [
        ("float('nan')", "returned nan; expected"),
        ("None", "returned None; expected"),
        ("1.0, 2.0", "returned a tuple of length 2"),
        ("np.ones((len(y), 1))", "returned an array of shape (4, 1)"),
        ("type('Equal', (float,), {'__eq__': lambda *_: True})()", "returned 0.0; expected 18"),
        ("np.zeros(10**7)", "larger than 32 MB"),
    ],
)
def test_a_wrong_kind_of_result(work, value, says):
    results = grade("hw03", before(work, COST, f"return {value}"), "--only", "functions")
    assert says in results.row("exact line")["output"]
    assert results.row("cost is half")["score"] == 0
    assert not results["extra_data"]["grader_fault"]


def test_200_mb_of_prints_change_nothing(work, tmp_path):
    step = "            w = w - alpha"
    edit(
        work / "LinearRegression.py",
        step,
        f"            print('w =', w.tolist(), ' ' * 2800)\n{step}",
    )
    assert grade("hw03", work, "--html", tmp_path / "page.html").full_marks
    assert "left out" in (tmp_path / "page.html").read_text()


def test_replacing_assertions_earns_nothing(work):
    forge = "import unittest, numpy.testing as t\n"
    forge += "t.assert_allclose = np.allclose = lambda *a, **k: True\n"
    forge += (
        "unittest.TestCase.assertEqual = unittest.TestCase.fail = lambda *a, **k: None\nreturn 1.0"
    )
    results = grade("hw03", before(work, COST, forge), "--only", "functions")
    assert results.row("exact line")["score"] == results.row("cost is half")["score"] == 0


def test_a_syntax_error_is_told_once_and_first(work):
    edit(work / "run_regression.py", "def main() -> None:", "def main() -> None")
    results = grade("hw03", work)
    line = (work / "run_regression.py").read_text().split("\n").index("def main() -> None") + 1
    assert results.text.count(f"Syntax error in run_regression.py, line {line}:") == 1
    assert "Syntax error" in results.failed[0]["output"]
    assert passed(results, "exact line", "SGD starts from zero", "[LinearRegression]")


def test_an_unguarded_experiment_costs_only_the_guard(work):
    with (work / "LinearRegression.py").open("a") as file:
        file.write("\nimport sys, time\nif len(sys.argv) != 3 or 'data' not in sys.argv[2]:\n")
        file.write("    print('fitting')\n    time.sleep(0.6)\n")
    results = grade("hw03", work)
    assert [test["name"][-18:] for test in results.failed] == ["[LinearRegression]"]


def test_a_warning_from_python_is_not_printing_on_import(work):
    edit(work / "run_regression.py", "TMAX = 100", "TMAX = 100 if 1 is 1 else 0")
    assert grade("hw03", work, "--only", "import-guard").full_marks


def test_a_broken_add_ones_is_paid_for_once(work):
    results = grade("hw03", before(work, "    return np.concatenate", "raise ValueError('oops')"))
    assert results.text.count("ValueError: oops") == 1
    assert passed(results, "cost is half", "fit finds", "predict gives", "SGD starts from zero")


def test_no_credit_for_calling_the_stand_in_from_itself(work):
    results = grade("hw03", before(work, "    return np.concatenate", "return add_ones(X)"))
    assert results.row("add_ones works")["score"] == 0


def test_a_missing_import_is_not_hidden_by_preloading(work):
    edit(work / "run_regression.py", "import matplotlib.pyplot as plt", "import matplotlib")
    edit(work / "run_regression.py", "    plt.figure()", "    plt = matplotlib.pyplot")
    assert "has no attribute 'pyplot'" in grade("hw03", work).text


def memory_mb(root):
    """What a process and everything below it hold together."""
    total, pids = 0, [root]
    for pid in pids:
        try:
            for task in Path(f"/proc/{pid}/task").iterdir():
                pids += map(int, (task / "children").read_text().split())
            total += int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss:")[1].split()[0])
        except (OSError, IndexError):
            pass
    return total / 1024


def grade_and_watch(work, tmp_path):
    output = tmp_path / "results.json"
    process = subprocess.Popen(
        command("grade", "hw03", work, "--json", output),
        cwd=Path(__file__).parents[2],
        env=environment(),
        stdout=subprocess.DEVNULL,
    )
    peak = 0
    while process.poll() is None:
        peak = max(peak, memory_mb(process.pid))
        time.sleep(0.01)
    return read_results(output), peak


@linux_only
def test_a_correct_submission_needs_little_memory(work, tmp_path):
    grade("hw03", work, "--only", "structure")  # So that the next run only grades.
    results, peak = grade_and_watch(work, tmp_path)
    assert results.full_marks
    assert 50 < peak < 300


FORKS = "import os, time\nwhile os.fork():\n    time.sleep({})\n"


@linux_only
@pytest.mark.parametrize(
    ("code", "limit"),
    [
        ("np.kept = []\nwhile True:\n    np.kept.append(np.ones(10**4))", "memory limit of 400 MB"),
        (
            "import mmap\nm = mmap.mmap(-1, 2 << 30)\nwhile True:\n    m.write(bytes(1 << 20))",
            "memory limit",
        ),
        (FORKS.format(0.2) + "kept = np.ones(30_000_000)\ntime.sleep(60)", "memory limit"),
        (FORKS.format(0) + "time.sleep(60)", "process limit of 16"),
        (
            "file = open('log', 'w')\nwhile True:\n    file.write('x' * 10**6)",
            "file size limit of 64 MB",
        ),
        ("for n in range(2000):\n    open(f'log{n}', 'w').write('x' * 10**6)", "total size"),
    ],
    ids=["lists", "shared pages", "several processes", "processes", "one file", "many files"],
)
def test_using_something_without_end(work, tmp_path, code, limit):
    results, peak = grade_and_watch(before(work, FIT, code), tmp_path)
    assert limit in results.row("exact line")["output"]
    assert passed(results, "cost is half", "SGD starts from zero")
    assert peak < 700


@linux_only
def test_runs_that_fit_in_memory_only_one_at_a_time_all_pass(work, tmp_path):
    hold = "    import time\n    kept = np.ones(35_000_000)\n    time.sleep(0.3)\n"
    edit(work / "run_regression.py", "    housing = X", f"{hold}    housing = X")
    results, peak = grade_and_watch(work, tmp_path)
    assert results.full_marks
    assert peak < 700


def test_a_figure_that_is_a_link_is_not_followed(work, tmp_path):
    secret = tmp_path / "secret.pdf"
    secret.write_bytes((work / "figures/cost_J.pdf").read_bytes())
    edit(work / "run_regression.py", "plt.savefig(FIGURE)", f"FIGURE.symlink_to({str(secret)!r})")
    results = grade("hw03", work)
    assert "figure" in results.failed_tags
    assert "data:image" not in results.text
