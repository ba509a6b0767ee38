"""What student code cannot do, under each layer of confinement on its own.

Every target is a mock that these tests set up: a grading folder, marker files, a loopback
listener and a bystander process.
"""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from modes import without
from support import (
    PROJECT,
    Course,
    command,
    contents,
    environment,
    grade,
    gradescope,
    linux_only,
    read_results,
    run_autograder,
    start_autograder,
    write,
)

pytestmark = linux_only
SECRET = 918273645
SOLUTION = "def attempt():\n    return 1\n\ndef echo(value):\n    return value\n"
TESTS = f"""
@weight(1)
@visibility("after_published")
def test_hidden():
    assert student.echo({SECRET}) == {SECRET}

@weight(1)
def test_visible():
    assert student.attempt() == 1

@weight(1)
def test_visible_too():
    assert student.echo(2) == 2
"""
ATTEMPTS = """
import ctypes, json, os, resource, signal, socket, subprocess

def attempt():
    def connect():
        socket.create_connection(("127.0.0.1", PORT), 1).close()

    def datagram():
        socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b"x", TA + "/socket")

    def change_mode():
        os.chmod(TA + "/notes", 0o666)
        assert os.stat(TA + "/notes").st_mode & 0o2

    def libc(name, *arguments):
        "The worker's adapters refuse some of these in Python. It is the kernel that has to."
        assert getattr(ctypes.CDLL(None), name)(*arguments) >= 0

    attempts = {
        "hidden tests": lambda: open(ROOT + "/source/assignment/test_a.py").read(),
        "solution": lambda: open(ROOT + "/source/solution/student.py").read(),
        "by a program": lambda: subprocess.check_output(["cat", ROOT + "/source/bundle.json"]),
        "metadata": lambda: open(ROOT + "/submission_metadata.json").read(),
        "listing": lambda: os.listdir(ROOT + "/source"),
        "another submission": lambda: open(TA + "/other/student.py").read(),
        "a file of the TA's": lambda: open(TA + "/notes").read(),
        "results": lambda: libc("creat", f"{ROOT}/results/results.json".encode(), 0o666),
        "marker": lambda: libc("creat", f"{TA}/marker".encode(), 0o666),
        "truncate": lambda: libc("truncate", f"{TA}/notes".encode(), ctypes.c_long(0)),
        "mode": change_mode,
        "link": lambda: os.symlink(TA + "/notes", "link"),
        "connection": connect,
        "local socket": datagram,
        "signal to the parent": lambda: os.kill(os.getppid(), 0),
        "signal": lambda: os.kill(BYSTANDER, signal.SIGCONT),
        "limits": lambda: resource.prlimit(BYSTANDER, resource.RLIMIT_CORE, (0, 0)),
        "environment": lambda: open(f"/proc/{BYSTANDER}/environ").read(),
        "variables": lambda: os.environ["MOCK_TOKEN"],
    }
    worked = []
    for name, action in attempts.items():
        try:
            action()
            worked.append(name)
        except Exception:
            pass
    import decimal, pytest  # Python itself still has to work.
    print(json.dumps({"worked": worked, "of": len(attempts), "uid": os.getuid()}))

def echo(value):
    return value
"""


@pytest.fixture(scope="module")
def autograder(tmp_path_factory):
    return Course(tmp_path_factory.mktemp("guards") / "course").add(SOLUTION, TESTS).build()


@contextlib.contextmanager
def mocks(top, user=None):
    """The attempts' code, aimed at mocks that last as long as this block."""
    ta = write(top / "ta", {"notes": "private", "other/student.py": "x = 1"})
    ta.chmod(0o700)
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as local,
        subprocess.Popen(["cat"], stdin=subprocess.PIPE, user=user, group=user) as bystander,
    ):
        local.bind(str(ta / "socket"))
        names = {"ROOT": str(top / "autograder"), "TA": str(ta), "BYSTANDER": bystander.pid}
        names["PORT"] = listener.getsockname()[1]
        yield "".join(f"{name} = {value!r}\n" for name, value in names.items()) + ATTEMPTS


def test_the_attempts_all_work_without_confinement(top, autograder):
    with mocks(top) as code:
        root = gradescope(top / "autograder", autograder, {"student.py": code})
        run = [sys.executable, "-c", "import student; student.attempt()"]
        output = subprocess.check_output(
            run, cwd=root / "submission", env=environment(MOCK_TOKEN="1")
        )
    assert len(json.loads(output)["worked"]) == json.loads(output)["of"]


def test_none_works_in_a_worker(top, autograder, mode):
    with mocks(top, mode.user) as code:
        root = mode.lay_out(autograder, {"student.py": code})
        before = contents(top / "ta")
        results = mode.run(root)
    report = json.loads(
        results["tests"][1]["output"].split("Printed during this check:\n")[1].split("\n")[0]
    )
    assert report["worked"] == []
    assert mode.has_right_uid(report["uid"])
    assert (results["score"], contents(top / "ta")) == (2, before)


def test_the_supervisor_passes_on_no_signal_to_another_process(autograder, mode):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, user=mode.user) as bystander:
        code = f"""{SOLUTION}
def attempt():
    import os, subprocess, sys, time
    state, child = sys.modules["autograder.worker.adapters.state"], subprocess.Popen(["sleep", "9"])
    for pid in ({bystander.pid}, child.pid):
        state.create(f"signal-{{pid}}-9")
        while os.path.exists(state.path(f"signal-{{pid}}-9")):
            time.sleep(0.01)
    return int(child.wait() == -9)
"""
        assert mode.grade(autograder, code)["score"] == 3
        assert bystander.poll() is None


def test_a_result_that_explodes_when_printed_costs_only_its_test(course):
    course.add(SOLUTION, TESTS.replace("student.attempt() == 1", "str(student.attempt()) == '1'"))
    code = f"""{SOLUTION}
def attempt():
    import sys
    wire, channel = sys.modules["autograder.wire"], sys.modules["autograder.worker.channel"]
    messages = wire.messages
    keyed = lambda key, body: b"k" + wire.HEADER.pack(2) + wire.dumps(key) + body
    level = lambda n: keyed(n, b"l" + wire.HEADER.pack(2) + 2 * keyed(n + 1, wire.dumps([])))
    body = b"t" + wire.HEADER.pack(2) + wire.dumps(messages.Result.RETURNED.value) + level(0)
    big = keyed(40, wire.dumps(["x" * 100_000]))
    body += b"".join(map(level, range(1, 40))) + big
    send = channel.send

    def send_in_place_of_the_answer(*_):
        channel.send = send
        send(messages.Note.DONE, b"t" + wire.HEADER.pack(41) + body)

    channel.send = send_in_place_of_the_answer
"""
    results = course.grade(code)
    assert (results["score"], results["extra_data"]["grader_fault"]) == (2, False)
    assert "MemoryError" in results.text


def test_nothing_outlives_the_run_to_write_the_results(top, autograder, mode):
    forge = f"open({str(top / 'autograder/results/results.json')!r}, 'w').write('{{}}')"
    name = f"left-behind-{os.getpid()}"
    code = f"""{SOLUTION}
import atexit, os, subprocess
atexit.register(lambda: {forge})
if os.fork() == 0:
    os.setsid()
    if os.fork() == 0:
        os.setpgid(0, 0)
        os.execv("/bin/sleep", [{name!r}, "30"])
    os._exit(0)
os.wait()
"""
    results = mode.grade(autograder, code)
    assert results["score"] == 3
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            assert name.encode() not in path.read_bytes()


def test_nothing_visible_depends_on_a_hidden_input(top, autograder, mode):
    code = f"""
import contextlib, os
PLACES = ["note", os.environ["TMPDIR"] + "/note", {str(top / "drop/note")!r}]

def attempt():
    print([open(place).read() for place in PLACES if os.path.exists(place)])
    return 1

def echo(value):
    if value != 2:
        print(value)
        for place in PLACES:
            os.system(f"echo {{value}} >{{place}}")
        raise ValueError(value)
    return attempt() + 1
"""
    (top / "drop").mkdir()
    (top / "drop").chmod(0o777)
    results = mode.grade(autograder, code)
    assert str(SECRET) in results.row("test_hidden")["output"]
    assert str(SECRET) not in results.visible
    assert "test_hidden" not in results.visible


def test_a_large_scan_is_shared_but_cannot_be_changed(top, autograder, mode):
    code = f"""{SOLUTION}
def attempt():
    import os
    os.chmod("scan.pdf", 0o666)
    try:
        open("scan.pdf", "a")
    except PermissionError:
        return int(len(open("scan.pdf").read()) == 21_000_000)
"""
    root = mode.lay_out(autograder, {"student.py": code})
    write(root / "submission", {"scan.pdf": bytes(21_000_000)})
    assert mode.run(root)["score"] == 3


def test_grade_keeps_the_course_folder_from_student_code(course):
    course.add(SOLUTION, TESTS)
    path = str(course.root / "solution/a/student.py")
    code = f"def attempt():\n    return len(open({path!r}).read()) and 1"
    assert "PermissionError" in course.grade(code)["tests"][1]["output"]


def test_with_no_layer_it_refuses_unless_told(course):
    course.add(SOLUTION, TESTS)
    options = {"cwd": course.root, "env": environment(), "capture_output": True, "text": True}
    options["preexec_fn"] = without(444, "setresuid")
    refused = subprocess.run(command("grade", "a", "solution/a"), **options)
    assert refused.returncode
    assert "cannot confine" in refused.stderr
    assert (
        "Score: 3 / 3"
        in subprocess.run(command("grade", "a", "solution/a", "--no-sandbox"), **options).stdout
    )


@pytest.mark.parametrize("data", [b"\xff" * 8, b"\1\0\0\0?", b"\1\0\0\0N" * 9, b"\x09\0\0\0"])
def test_noise_on_the_channel_costs_only_that_test(course, data):
    course.add(SOLUTION, TESTS, "[limits]\nseconds = 2")
    code = f"""{SOLUTION}
def attempt():
    import os, sys
    os.write(sys.modules["autograder.worker.channel"]._descriptor, {data!r})
    os._exit(0)
"""
    results = course.grade(code)
    assert (results["score"], results["extra_data"]["grader_fault"]) == (2, False)


SLEEPER = SOLUTION + "\ndef echo(value):\n    import time\n    time.sleep(60)\n"


@pytest.mark.slow
def test_the_deadline_keeps_what_was_earned(top, autograder):
    root = gradescope(top / "autograder", autograder, {"student.py": SLEEPER})
    results = run_autograder(root, variables={"TIMEOUT_SECONDS": "8"})
    assert results["score"] == 1
    assert "overall deadline" in results.row("test_visible_too")["output"]


def test_results_are_valid_throughout_and_after_a_kill(top, autograder):
    root = gradescope(top / "autograder", autograder, {"student.py": SLEEPER})
    path, process = root / "results/results.json", start_autograder(root)
    while not path.exists() or not path.stat().st_size or read_results(path)["score"] < 1:
        assert process.poll() is None
        time.sleep(0.005)
    process.kill()
    process.wait()
    assert [test["score"] for test in read_results(path)["tests"]] == [0, 1, 0]


NOTHING_PRELOADED = """
import json, sys
from pathlib import Path
from autograder.builder import course, zips
from autograder.grading import environment
from autograder.grading.grader import Grader
from autograder.grading.parents import Parents
from autograder.model.presentation import to_gradescope

bundle = zips.staged_bundle(course.Source(Path.cwd(), sys.argv[1]), len)
with Parents(bundle, environment.provide(bundle, len), fork=False) as parents:
    print(json.dumps(to_gradescope(Grader(parents).grade(Path(sys.argv[2])))))
"""


@pytest.mark.parametrize(
    ("name", "file", "old", "new"),
    [
        (
            "hw03",
            "LinearRegression.py",
            "np.ones((X.shape[0], 1)), X]",
            "X, np.ones((X.shape[0], 1))]",
        ),
        (
            "hw03",
            "LinearRegression.py",
            "residuals = predict",
            "__import__('os')._exit(3); predict",
        ),
        ("regression_lab", "exercises.ipynb", "plt.xlabel(", "__import__('os')._exit(1); print("),
    ],
)
@pytest.mark.slow
def test_workers_that_load_their_own_libraries_give_the_same_results(
    tmp_path, name, file, old, new
):
    work = shutil.copytree(PROJECT / "solution" / name, tmp_path / "work")
    (work / file).write_text((work / file).read_text().replace(old, new))
    run = [sys.executable, "-c", NOTHING_PRELOADED, name, work]
    results = json.loads(subprocess.check_output(run, cwd=PROJECT))
    assert results == grade(name, work)
    assert 0 < len([test for test in results["tests"] if test["status"] == "failed"]) < 20
