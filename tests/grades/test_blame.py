"""The machine's fault is never the student's, and the student's is never the grader's.

Every process that these tests kill is a descendant of a command that they started.
"""

import contextlib
import csv
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from modes import LANDLOCK, as_on_gradescope, require_other_users, without
from support import (
    Course,
    command,
    environment,
    environment_python,
    gradescope,
    linux_only,
    read_results,
    run_autograder,
    write,
)

pytestmark = linux_only
SOLUTION = "def f(x):\n    return x\n"
TESTS = """
class TestF(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        student.f(0)
    @weight(1)
    def test_1(self): self.assertEqual(student.f(1), 1)
    @weight(1)
    def test_2(self): self.assertEqual(student.f(2), 2)
    @weight(1)
    @visibility("after_published")
    def test_3(self): self.assertEqual(student.f(3), 3)
"""


def on_2(action):
    """A correct submission that also does something in the second test."""
    imports = "import ctypes, os, resource, shutil, signal, subprocess, sys, threading, time"
    return f"{imports}\ndef f(x):\n    if x == 2:\n        {action}\n    return x\n"


@pytest.fixture(scope="module")
def autograder(tmp_path_factory):
    course = Course(tmp_path_factory.mktemp("blame") / "course")
    return course.add(SOLUTION, TESTS, "[limits]\nseconds = 5\n[cap]\nper_day = 1").build()


def children(pid):
    with contextlib.suppress(OSError):
        return list(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))
    return []


def descendants(pid):
    return [each for child in children(pid) for each in (child, *descendants(child))]


def find_roles(top):
    """The processes of a grading whose student code is waiting for `sleep`, or else nothing."""
    roles = {}
    with contextlib.suppress(OSError):
        for pid in descendants(top):
            line = Path(f"/proc/{pid}/cmdline").read_bytes()
            if b"sandbox.supervisor" in line:
                roles.setdefault("supervisor", pid)
            if b"runner.parent" in line:
                roles["runner" if "runners' parent" in roles else "runners' parent"] = pid
            if line.startswith(b"sleep"):
                roles |= {"sleep": pid, "worker": os.getpgid(pid)}
    return roles if "sleep" in roles else {}


@contextlib.contextmanager
def grading_a_class(autograder, tmp_path, name="grade-all"):
    work = write(tmp_path / "class", {"a/student.py": on_2("subprocess.run(['sleep', '1.5'])")})
    rest = [work, "--out", tmp_path / "out"] if name == "grade-all" else [work / "a"]
    (tmp_path / "temp").mkdir(exist_ok=True)
    env = environment(TMPDIR=str(tmp_path / "temp"))
    with subprocess.Popen(command(name, autograder, *rest), env=env, cwd=tmp_path) as process:
        yield process


def interfere(process, role, number, times):
    """Signal one of a grading's processes whenever student code is running, up to some times."""
    seen = set()
    while process.poll() is None:
        if (roles := find_roles(process.pid)) and len(seen | {roles["sleep"]}) <= times:
            if roles["sleep"] not in seen:
                os.kill(roles[role], number)
            seen.add(roles["sleep"])
        time.sleep(0.02)
    return seen


def class_scores(tmp_path):
    with (tmp_path / "out/grades.csv").open(encoding="utf-8-sig") as file:
        return [row["score"] for row in csv.DictReader(file)]


ROLES = ["worker", "supervisor", "runner", "runners' parent"]


@pytest.mark.parametrize(
    ("role", "number"), [*((role, signal.SIGKILL) for role in ROLES), ("worker", signal.SIGTERM)]
)
def test_a_process_that_is_killed_once_changes_nothing(autograder, tmp_path, role, number):
    with grading_a_class(autograder, tmp_path) as process:
        assert len(interfere(process, role, number, times=1)) == 1
    assert (process.returncode, class_scores(tmp_path)) == (0, ["3.0"])


@pytest.mark.parametrize("role", ROLES)
def test_one_that_is_killed_every_time_gives_no_grade_until_that_stops(autograder, tmp_path, role):
    with grading_a_class(autograder, tmp_path) as process:
        sleepers = interfere(process, role, signal.SIGKILL, times=99)
    assert (process.returncode, class_scores(tmp_path), len(sleepers)) == (1, [""], 3)
    with grading_a_class(autograder, tmp_path) as process:
        pass
    assert (process.returncode, class_scores(tmp_path)) == (0, ["3.0"])


@pytest.mark.parametrize("everything", [False, True])
def test_what_a_killed_run_left_behind_is_cleared_away(autograder, tmp_path, everything):
    with grading_a_class(autograder, tmp_path, "grade") as process:
        while not (roles := find_roles(process.pid)):
            assert process.poll() is None
        for pid in [roles["supervisor"]] * everything + [process.pid]:
            os.kill(pid, signal.SIGKILL)
    if everything:
        assert os.listdir(tmp_path / "temp")
        with grading_a_class(autograder, tmp_path, "grade"):
            pass
    patience = time.monotonic() + 30
    while os.listdir(tmp_path / "temp") and time.monotonic() < patience:
        time.sleep(0.05)
    assert os.listdir(tmp_path / "temp") == []


@pytest.mark.parametrize(
    ("size", "action", "graded"),
    [
        ("8m", "open('log', 'wb').write(bytes(9 << 20))", False),
        ("40m", "open('log', 'wb').write(bytes(50 << 20)), os.remove('log')", False),
        ("60k", "pass", False),
        ("80m", "open('log', 'wb').write(bytes(50 << 20))", True),
    ],
)
def test_a_full_disk_gives_no_grade(autograder, tmp_path, size, action, graded):
    if subprocess.call(["unshare", "--mount", "true"], stderr=subprocess.DEVNULL):
        pytest.skip("needs the right to mount a small disk")
    work = write(tmp_path / "class", {"a/student.py": on_2(action), "a/data": bytes(20_000)})
    (tmp_path / "disk").mkdir()
    mount = [
        "unshare",
        "--mount",
        "sh",
        "-c",
        f'mount -t tmpfs -o size={size} none disk && "$@"',
        "-",
    ]
    status = subprocess.call(
        [*mount, *command("grade-all", autograder, work, "--out", "out")],
        cwd=tmp_path,
        env=environment(TMPDIR=str(tmp_path / "disk")),
    )
    assert (status, class_scores(tmp_path)) == ((0, ["3.0"]) if graded else (1, [""]))


@pytest.mark.parametrize(
    ("action", "says"),
    [
        ("shutil.rmtree(os.getcwd())", None),
        (
            "shutil.rmtree(os.environ['TMPDIR']), shutil.rmtree(os.getcwd()), os._exit(1)",
            "status 1",
        ),
        ("here = os.getcwd(); shutil.rmtree(here), open(here, 'w')", None),
        ("os.kill(os.getpid(), signal.SIGKILL)", "Killed"),
        ("os.killpg(0, signal.SIGKILL)", "Killed"),
        ("os.kill(os.getpid(), signal.SIGTERM), time.sleep(1)", "Terminated"),
        ("assert ctypes.CDLL(None).kill(os.getpid(), 9) == 0", "AssertionError"),
        ("subprocess.run(f'kill -9 {os.getpid()}', shell=True, check=True)", "CalledProcessError"),
        ("resource.setrlimit(resource.RLIMIT_CPU, (0, 0))", "raised"),
        ("raise OSError(28, 'No space left on device')", "No space left"),
        ("raise ChildProcessError", "ChildProcessError"),
        ("[threading.Thread(target=time.sleep, args=[9]).start() for _ in range(99)]", "memory"),
    ],
)
def test_nothing_that_student_code_does_is_the_graders_fault(autograder, top, action, says):
    root = gradescope(top, autograder, {"student.py": on_2(action)}, {"created_at": "2027-01-01"})
    results = run_autograder(root)
    assert results["extra_data"] == {"grader_fault": False, "faults": []}  # So it counts.
    assert results["tests"][0]["score"] == 1
    if says:
        assert says in results["tests"][1]["output"]
    else:
        assert results["score"] == 3


def test_a_result_that_brings_the_runner_down_costs_only_its_test(course):
    crash = "assert student.f(2) == 2 or __import__('ctypes').string_at(0)"
    tests = f"@weight(1)\ndef test_a(): {crash}\n@weight(1)\ndef test_b(): assert student.f(1) == 1"
    results = course.add(SOLUTION, tests).grade("def f(x): return 1")
    assert [test["score"] for test in results["tests"]] == [0, 1]
    assert not results["extra_data"]["grader_fault"]


@pytest.mark.parametrize("code", ["def f(x): raise ValueError", "def f(x): exit()", ""])
def test_student_code_that_fails_in_a_conftest_is_the_students_fault(course, code):
    course.add(SOLUTION, "@weight(1)\ndef test_a(): pass")
    write(course.root, {"assignment/a/conftest.py": "import student\nONE = student.f(1)"})
    assert course.grade(SOLUTION)["score"] == 1
    results = course.grade(code)
    assert (results["score"], results["extra_data"]["grader_fault"]) == (0, False)


def test_a_test_that_always_stops_the_runner_gives_no_grade(course):
    course.add(SOLUTION, "def test_a(): __import__('os')._exit(0)")
    assert "cannot be run to their end" in course.run("grade", "a", "solution/a", ok=False)


def prove(root, preexec_fn):
    run = [environment_python(root), "-m", "autograder.grading", root, "--prove"]
    return subprocess.run(
        run, cwd=root / "source", preexec_fn=preexec_fn, capture_output=True, text=True
    )


def test_the_image_build_fails_wherever_grading_would_refuse(autograder, top):
    root = gradescope(top, autograder, {"student.py": SOLUTION})
    require_other_users(environment_python(root))
    assert "earns 3 of 3" in prove(root, as_on_gradescope()).stdout
    refused = prove(root, without(LANDLOCK, "setresuid"))
    assert refused.returncode == 1
    assert "Function not implemented" in refused.stderr
    results = run_autograder(root, preexec_fn=without(LANDLOCK, "setresuid"))
    assert results["extra_data"]["grader_fault"]
    assert "--no-sandbox" not in results.text + refused.stderr


def test_the_image_build_allows_an_imported_suite_its_partial_credit(course, top):
    tests = "@partial_credit(4)\ndef test_half(set_score=None): set_score(student.f(2))"
    root = gradescope(top, course.add(SOLUTION, tests, "[imported]").build(), {})
    require_other_users(environment_python(root))
    done = prove(root, as_on_gradescope())
    assert "earns 2 of 4" in done.stdout, done.stderr


@pytest.mark.parametrize("left_open", ["course/solution", "course/dist", "class/other", None])
def test_under_a_uid_alone_grade_refuses_while_a_secret_is_readable(autograder, top, left_open):
    require_other_users(environment_python(gradescope(top / "root", autograder, {"x": ""})))
    shutil.copytree(autograder.parents[2], top / "course")
    write(top / "class", {"this/student.py": SOLUTION, "other/student.py": SOLUTION})
    for folder in (*top.glob("course/*"), *top.glob("class/*")):
        folder.chmod(0o711 if folder == top / str(left_open) else 0o700)
    done = subprocess.run(
        command("grade", top / "course/dist/a/a-autograder.zip", "class/this", "--json", "r.json"),
        cwd=top,
        env=environment(),
        preexec_fn=as_on_gradescope(),
        capture_output=True,
        text=True,
    )
    if left_open:
        assert f"could read {top / left_open}" in done.stderr
    else:
        assert read_results(top / "r.json")["score"] == 3


def test_uids_are_picked_at_random(course):
    course.add(SOLUTION, "def test_a(): checks.remark(str(student.f(1)))")
    uids = {course.grade("import os\nf = lambda x: os.getuid()").text for _ in range(4)}
    if len(uids) == 1 and min(uids).endswith(f"\n{os.getuid()}"):
        pytest.skip("workers get no uid of their own here")
    assert len(uids) > 1
