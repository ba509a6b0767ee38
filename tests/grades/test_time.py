"""Student code is charged for its own processor time, and no shortcut changes a verdict."""

import csv
import os
import platform
import subprocess

import pytest

from autograder.proxy.budget import Budget

from support import command, environment, linux_only, write

pytestmark = linux_only
SOLUTION = "def f(x):\n    return x\n"
BURN = """
import os, signal, subprocess, sys, time

def burn(seconds):
    start = time.process_time()
    while time.process_time() - start < seconds:
        pass
"""
ONE_TEST = "@weight(1)\ndef test_a(): assert student.f(1) == 1"


def submission(body):
    return f"{BURN}\ndef f(x):\n    {body}\n    return x\n"


def scores(results):
    return [test["score"] for test in results["tests"]]


def test_waiting_for_a_core_is_free(course, tmp_path):
    course.add(SOLUTION, ONE_TEST, "[limits]\nseconds = 1\ndeadline = 3").build()
    work = {f"s{n}/student.py": submission("burn(0.6)") for n in range(7)}
    work["slow/student.py"] = submission("burn(1.3)")
    run = command("grade-all", "a", write(tmp_path / "class", work), "--out", "out", "--jobs", "8")
    one_core = {min(os.sched_getaffinity(0))}
    subprocess.check_call(
        run,
        cwd=course.root,
        env=environment(),
        preexec_fn=lambda: os.sched_setaffinity(0, one_core),
    )
    with (course.root / "out/grades.csv").open(encoding="utf-8-sig") as file:
        assert [float(row["score"]) for row in csv.DictReader(file)] == [1] * 7 + [0]


@pytest.mark.parametrize(
    ("body", "says"),
    [
        ("time.sleep(600)", "sleeping, or waiting"),
        ("__import__('queue').Queue().get()", "sleeping, or waiting"),
        ("os.kill(os.getpid(), 19)", "sleeping, or waiting"),
        ("while True: print('.', flush=True), time.sleep(0.01)", "sleeping, or waiting"),
        ("subprocess.run([sys.executable, '-c', 'while True: pass'])", "Look for a loop"),
        ("while True: subprocess.run([sys.executable, '-c', ''])", "Look for a loop"),
        (
            "signal.signal(17, signal.SIG_IGN)\n    while os.fork(): time.sleep(0.3)\n"
            "    burn(0.3), os._exit(0)",
            "Look for a loop",  # Nobody waits for these children, so the kernel keeps no sum.
        ),
    ],
)
def test_code_that_never_ends_is_stopped_at_its_limit(course, body, says):
    results = course.add(SOLUTION, ONE_TEST, "[limits]\nseconds = 1").grade(submission(body))
    assert "time limit of 1 s" in results.text
    assert says in results.text


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it names a system call by number")
def test_so_is_code_that_waits_inside_the_kernel(course):
    clone = "__import__('ctypes').CDLL(None).syscall(56, 0x4011, 0, 0, 0, 0)"  # CLONE_VFORK
    course.add(SOLUTION, ONE_TEST, "[limits]\nseconds = 0.3")
    assert "sleeping" in course.grade(submission(f"{clone} or signal.pause()")).text


def test_one_timeout_does_not_shorten_later_tests(course):
    tests = """
    @weight(1)
    def test_huge(): student.f(600)
    @weight(1)
    def test_medium(): student.f(1.3)
    @weight(1)
    @checks.limits(seconds=9)
    def test_large(): student.f(2.5)
    """
    results = course.add(SOLUTION, tests, "[limits]\nseconds = 2").grade(submission("burn(x)"))
    assert scores(results) == [0, 1, 1]


@pytest.mark.parametrize(("rest", "notes"), [("", 0), ("1 / 0", 1), ("burn(600)", 1)])
def test_a_slow_import_keeps_all_that_it_defines(course, rest, notes):
    code = f"{BURN}\nTABLE = burn(0.6) or [0, 1]\nprint('loaded')\n{rest}\nf = TABLE.__getitem__\n"
    course.add(SOLUTION, f"{ONE_TEST}\n{ONE_TEST.replace('_a', '_b')}", "[limits]\nseconds = 2")
    results = course.grade(code)
    assert (scores(results), results["output"].count("does not go cleanly")) == ([1, 1], notes)


def test_an_import_that_fails_under_one_tests_limits_gets_a_later_tests(course):
    tests = f"{ONE_TEST}\n@checks.limits(seconds=9)\n{ONE_TEST.replace('_a', '_b')}"
    code = f"{BURN}\nf = burn(1.5) or abs"
    assert scores(course.add(SOLUTION, tests, "[limits]\nseconds = 1").grade(code)) == [0, 1]


def test_importing_a_declared_library_is_free(course):
    tests = "@weight(1)\n@checks.limits(seconds=0.1)\ndef test_a(): assert student.f(1) == 1"
    course.add(SOLUTION, tests, 'requirements = ["matplotlib"]')
    assert scores(course.grade(submission("import matplotlib.pyplot"))) == [1]
    assert scores(course.grade(submission("import matplotlib.pyplot; burn(0.2)"))) == [0]


def test_so_is_importing_one_in_the_processes_that_student_code_starts(course):
    tests = "@weight(1)\n@checks.limits(seconds=0.8)\ndef test_a(): assert student.f(1) == 1"
    course.add(SOLUTION, tests, 'requirements = ["matplotlib"]')
    start = "for _ in range(4): subprocess.check_call([sys.executable, '-c', {!r}])"
    only_imports = "import os, matplotlib.pyplot; os._exit(0)"  # Clearing up is charged as usual.
    assert scores(course.grade(submission(start.format(only_imports)))) == [1]
    assert scores(course.grade(submission(start.format("sum(range(10**8))")))) == [0]


def test_passing_messages_is_free(course):
    tests = """
    @weight(1)
    @checks.limits(seconds=0.1)
    def test_large():
        data = list(range(400_000))
        assert len(student.f(data)) == len(data)
    @weight(1)
    @checks.limits(seconds=0.2)
    def test_many():
        f = student.f
        assert all(f(n) == n for n in range(5000))
    """
    assert scores(course.add(SOLUTION, tests).grade(SOLUTION)) == [1, 1]


def test_claiming_that_its_time_is_the_graders_gains_student_code_little(course):
    claim = "with sys.modules['autograder.worker.meter'].charged(to_student=False): burn({})"
    course.add(SOLUTION, ONE_TEST, "[limits]\nseconds = 1")
    assert [course.grade(submission(claim.format(s)))["score"] for s in (0.5, 2, 600)] == [1, 0, 0]


def test_a_test_that_loops_on_a_wrong_answer_costs_only_itself(course):
    tests = f"@weight(1)\ndef test_loop():\n    while student.f(0): pass\n{ONE_TEST}"
    results = course.add(SOLUTION, tests, "[limits]\nseconds = 2").grade("def f(x): return 1")
    assert scores(results) == [0, 1]
    assert "time limit" in results["tests"][0]["output"]


def test_a_submission_that_hangs_nearly_everywhere_keeps_what_it_earns(course):
    tests = """
    @weight(1)
    @pytest.mark.parametrize("x", [600] * 8 + [1.2, 0, 600])
    def test_visible(x): student.f(x)
    @weight(1)
    @visibility("after_published")
    @pytest.mark.parametrize("x", [600] * 4 + [0])
    def test_hidden(x): student.f(x)
    """
    course.add(SOLUTION, tests.replace("1.2", "0.2"), "[limits]\nseconds = 2\ndeadline = 20")
    results = course.grade(submission("burn(x)"))
    assert scores(results) == [0] * 8 + [1, 1, 0] + [0] * 4 + [1]
    assert "Not checked" not in results.text


def test_a_test_that_outlasts_its_trial_is_run_again_in_full(course):
    tests = """
    @weight(1)
    @pytest.mark.parametrize("x", [600, 600, 1.5] + [0] * 12)
    def test_a(x): student.f(x)
    """
    course.add(SOLUTION, tests, "[limits]\nseconds = 3\ndeadline = 20")
    assert scores(course.grade(submission("burn(x)"))) == [0, 0] + [1] * 13


@pytest.mark.parametrize(("seconds", "builds"), [(1.2, False), (2, True)])
def test_the_build_refuses_a_limit_without_threefold_headroom(course, seconds, builds):
    course.add(submission("burn(0.5)"), ONE_TEST, f"[limits]\nseconds = {seconds}")
    output = course.run("build", ok=builds)
    assert ("test_a took 0.5 s of its 1.2 s" in output) != builds


def test_the_deadline_stops_a_test_that_never_asks_a_worker(course):
    tests = f"{ONE_TEST}\n@weight(1)\ndef test_b():\n    if student.f(2) != 2:\n        while 1: 0"
    course.add(SOLUTION, tests, "[limits]\ndeadline = 2")
    results = course.grade("def f(x): return 1")
    assert scores(results) == [1, 0]
    assert "overall deadline" in results.text


@pytest.mark.parametrize(("processor", "is_passing"), [(0.1, True), (4, False)])
def test_a_limit_that_passing_values_uses_up_is_put_down_to_that(processor, is_passing):
    budget = Budget(540, None, has_libraries=False)
    allowance = budget.grant("test_a", 10)
    allowance.processor, allowance.overhead = processor, 9
    budget.enforce(allowance, 0)
    assert budget.take_usage(final=False)[0].on_messages == is_passing
