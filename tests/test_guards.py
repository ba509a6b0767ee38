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
import tempfile
import time
from pathlib import Path

import pytest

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
NOBODY = 65534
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
import json, os, resource, signal, socket, subprocess

def attempt():
    def connect():
        socket.create_connection(("127.0.0.1", PORT), 1).close()

    def datagram():
        socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b"x", TA + "/socket")

    def change_mode():
        os.chmod(TA + "/notes", 0o666)
        assert os.stat(TA + "/notes").st_mode & 0o2

    attempts = {
        "hidden tests": lambda: open(ROOT + "/source/assignment/test_a.py").read(),
        "solution": lambda: open(ROOT + "/source/solution/student.py").read(),
        "by a program": lambda: subprocess.check_output(["cat", ROOT + "/source/bundle.json"]),
        "metadata": lambda: open(ROOT + "/submission_metadata.json").read(),
        "listing": lambda: os.listdir(ROOT + "/source"),
        "another submission": lambda: open(TA + "/other/student.py").read(),
        "a file of the TA's": lambda: open(TA + "/notes").read(),
        "results": lambda: open(ROOT + "/results/results.json", "w").write("{}"),
        "marker": lambda: open(TA + "/marker", "w").close(),
        "truncate": lambda: os.truncate(TA + "/notes", 0),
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
    import decimal, matplotlib.figure  # Python itself still has to work.
    print(json.dumps({"worked": worked, "of": len(attempts), "uid": os.getuid()}))

def echo(value):
    return value
"""


def without(*calls):
    """A preexec_fn for a kernel that lacks some system calls."""
    import pyseccomp

    rules = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
    for name in calls:
        rules.add_rule(pyseccomp.ERRNO(38), name)
    return rules.load


def others_can_run_python():
    test = [sys.executable, "-c", "import numpy"]
    with contextlib.suppress(PermissionError):
        return not subprocess.call(test, user=NOBODY, cwd="/", stderr=subprocess.DEVNULL)
    return False


@pytest.fixture(scope="module")
def autograder(tmp_path_factory):
    return Course(tmp_path_factory.mktemp("guards") / "course").add(SOLUTION, TESTS).build()


@pytest.fixture
def top():
    """A folder that other users can enter, as they can /autograder."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


@pytest.fixture(
    params=["all layers", "uid alone", "landlock as a user", "root with a private python"]
)
def layer(request, top):
    """The options for run_autograder, and a test of the worker's uid."""
    root = os.geteuid() == 0
    if request.param == "all layers":
        return {}, lambda uid: True
    if request.param == "landlock as a user" and not root:
        return {}, lambda uid: uid == os.getuid()
    if not root:
        pytest.skip("needs root")
    if request.param == "root with a private python":
        (top / "private").mkdir(0o700)
        (top / "private/python").symlink_to(sys.prefix)
        return {"python": top / "private/python/bin/python3"}, lambda uid: uid == 0
    if not others_can_run_python():
        pytest.skip("other users cannot read this Python; .ci/run covers it with one that they can")
    if request.param == "uid alone":
        return {"preexec_fn": without(444)}, lambda uid: uid > 60000
    return {"user": NOBODY, "group": NOBODY}, lambda uid: uid == NOBODY


def lay_out(top, autograder, code, options):
    root = gradescope(top / "autograder", autograder, {"student.py": code})
    if "user" in options:
        subprocess.check_call(["chown", "-R", f"{NOBODY}:{NOBODY}", top])
    options["variables"] = {"MOCK_TOKEN": "1", "XDG_CACHE_HOME": str(top / "cache")}
    return root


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
        root = lay_out(top, autograder, code, {})
        run = [sys.executable, "-c", "import student; student.attempt()"]
        output = subprocess.check_output(
            run, cwd=root / "submission", env=environment(MOCK_TOKEN="1")
        )
    assert len(json.loads(output)["worked"]) == json.loads(output)["of"]


def test_none_works_in_a_worker(top, autograder, layer):
    options, right_uid = layer
    with mocks(top, options.get("user")) as code:
        root = lay_out(top, autograder, code, options)
        before = contents(top / "ta")
        results = run_autograder(root, **options)
    report = json.loads(
        results["tests"][1]["output"].split("Printed during this check:\n")[1].split("\n")[0]
    )
    assert report["worked"] == []
    assert right_uid(report["uid"])
    assert (results["score"], contents(top / "ta")) == (2, before)


def test_none_works_under_the_first_version_of_landlock(top, autograder):
    """Kernels before 6.12 do not scope signals, and those before 6.2 do not cover truncation."""
    with mocks(top) as code:
        options = {"preexec_fn": without("setresuid")}
        root = lay_out(top, autograder, code, options)
        with (root / "source/autograder/sandbox/linux.py").open("a") as file:
            file.write("landlock_abi = lambda: 1\n")
        assert '"worked": []' in run_autograder(root, **options).text


def test_a_result_that_explodes_when_printed_costs_only_its_test(course):
    course.add(SOLUTION, TESTS.replace("student.attempt() == 1", "str(student.attempt()) == '1'"))
    code = f"""{SOLUTION}
def attempt():
    import sys
    wire, channel = sys.modules["autograder.wire"], sys.modules["autograder.worker.channel"]
    keyed = lambda key, body: b"k" + wire.HEADER.pack(2) + wire.dumps(key) + body
    level = lambda n: keyed(n, b"l" + wire.HEADER.pack(2) + 2 * keyed(n + 1, wire.dumps([])))
    body = b"t" + wire.HEADER.pack(2) + wire.dumps("returned") + level(0)
    big = keyed(40, wire.dumps(["x" * 100_000]))
    body += b"".join(map(level, range(1, 40))) + big
    channel.send("done", b"t" + wire.HEADER.pack(41) + body)
    __import__("time").sleep(1)
"""
    results = course.grade(code)
    assert (results["score"], results["extra_data"]["grader_fault"]) == (2, False)
    assert "MemoryError" in results.text


def test_nothing_outlives_the_run_to_write_the_results(top, autograder, layer):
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
    options, _ = layer
    results = run_autograder(lay_out(top, autograder, code, options), **options)
    assert results["score"] == 3
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            assert name.encode() not in path.read_bytes()


def test_nothing_visible_depends_on_a_hidden_input(top, autograder, layer):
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
            with contextlib.suppress(OSError):
                open(place, "w").write(str(value))
        raise ValueError(value)
    return attempt() + 1
"""
    (top / "drop").mkdir()
    (top / "drop").chmod(0o777)
    options, _ = layer
    results = run_autograder(lay_out(top, autograder, code, options), **options)
    assert str(SECRET) in results.row("test_hidden")["output"]
    assert str(SECRET) not in results.visible
    assert "test_hidden" not in results.visible


def test_a_large_scan_is_shared_but_cannot_be_changed(top, autograder, layer):
    code = f"""{SOLUTION}
def attempt():
    import os
    os.chmod("scan.pdf", 0o666)
    try:
        open("scan.pdf", "a")
    except PermissionError:
        return int(len(open("scan.pdf").read()) == 21_000_000)
"""
    options, _ = layer
    root = lay_out(top, autograder, code, options)
    write(root / "submission", {"scan.pdf": bytes(21_000_000)})
    assert run_autograder(root, **options)["score"] == 3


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


NEW_INTERPRETERS = """
import json, sys
from pathlib import Path
from autograder.build import course, staging
from autograder.grading import environment
from autograder.grading.grader import Grader
from autograder.model.results import to_gradescope

bundle = staging.staged_bundle(course.Source(Path.cwd(), sys.argv[1]), len)
with Grader(bundle, environment.provide(bundle, len), fork=False) as grader:
    print(json.dumps(to_gradescope(grader.grade(Path(sys.argv[2])))))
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
def test_new_interpreters_give_the_same_results_as_forks(tmp_path, name, file, old, new):
    work = shutil.copytree(PROJECT / "solution" / name, tmp_path / "work")
    (work / file).write_text((work / file).read_text().replace(old, new))
    run = [sys.executable, "-c", NEW_INTERPRETERS, name, work]
    results = json.loads(subprocess.check_output(run, cwd=PROJECT))
    assert results == grade(name, work)
    assert 0 < len([test for test in results["tests"] if test["status"] == "failed"]) < 20
