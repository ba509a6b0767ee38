"""One table of things that students' programs do, which must go alike under every confinement."""

import json
import os
import subprocess
import sys
from textwrap import dedent, indent

import pytest

from modes import public_folder
from support import Course, environment, environment_python, gradescope

WORKS = {
    "touch": """
        Path("made").touch()
        Path("student.py").touch()
        assert Path("made").is_file() and time.time() - os.path.getmtime("student.py") < 60""",
    "dev_stdout": """
        for name in ("/dev/stdout", "/dev/stderr", "/dev/null"):
            with open(name, "w") as stream:
                stream.write("\\n")
        subprocess.run("echo >/dev/stdout", shell=True, check=True)""",
    "streams": """
        for number, stream in enumerate((sys.stdin, sys.stdout, sys.stderr)):
            stream.reconfigure(encoding="utf-8", line_buffering=True)
            assert (stream.fileno(), stream.isatty(), stream.encoding) == (number, False, "utf-8")
        sys.stdout.buffer.write(b"\\n")
        sys.stdout = io.TextIOWrapper(sys.stdout.buffer, encoding="utf-8")
        print("é")""",
    "renames": """
        os.makedirs("a/b"), os.mkdir("c")
        Path("a/b/f").write_text("1"), Path("c/f").write_text("2")
        Path("a/b/f").replace("c/f"), os.rename("c", "a/d"), shutil.move("a/d", "e")
        assert (Path("e/f").read_text(), os.listdir("a"), os.listdir("a/b")) == ("1", ["b"], [])""",
    "temporary_files": """
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as unnamed:
            with tempfile.NamedTemporaryFile("w", dir=folder, delete=False) as file:
                file.write("kept")
            shutil.move(file.name, "saved"), unnamed.write(b"x")
        assert Path("saved").read_text() == "kept" """,
    "copies_and_truncation": """
        shutil.copy2("student.py", "copy"), os.truncate("copy", 3)
        os.makedirs("tree/inner"), shutil.copytree("tree", "tree2"), shutil.rmtree("tree")
        assert os.path.getsize("copy") == 3 and list(Path("tree2").glob("*"))""",
    "sqlite": """
        import sqlite3
        with sqlite3.connect("db") as db:
            db.execute("create table t as select 1")
        assert sqlite3.connect("db").execute("select * from t").fetchall() == [(1,)]""",
    "pool": """
        with multiprocessing.Pool() as pool:
            assert pool.map(abs, [-1, -2]) == [1, 2]""",
    "pool_that_is_terminated": """
        pool = multiprocessing.Pool(2)
        pool.apply_async(time.sleep, [600])
        pool.terminate(), pool.join()""",
    "pools_of_new_interpreters": """
        for method in ("spawn", "forkserver"):
            with multiprocessing.get_context(method).Pool(2) as pool:
                assert pool.map(square, [3]) == [9]""",
    "pool_that_shares_a_large_array": """
        data = numpy.ones(20_000_000)
        with multiprocessing.get_context("fork").Pool(4) as pool:
            pool.map(time.sleep, [0.2] * 4)""",
    "executors": """
        from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
        for kind in (ProcessPoolExecutor, ThreadPoolExecutor):
            with kind() as executor:
                assert list(executor.map(square, [2, 3])) == [4, 9]""",
    "queue_lock_and_value": """
        context = multiprocessing.get_context("fork")
        queue, lock, total = context.Queue(), context.Lock(), context.Value("i", 0, lock=False)
        def add():
            for _ in range(500):
                with lock:
                    total.value += 1
            queue.put("done")
        for _ in range(2):
            context.Process(target=add).start()
        assert (queue.get(), queue.get(), total.value) == ("done", "done", 1000)
        assert lock.acquire(False) and not lock.acquire(timeout=0.01)""",
    "manager": """
        with multiprocessing.Pool(1) as pool, multiprocessing.Manager() as manager:
            items = manager.list()
            pool.apply(operator.methodcaller("append", 1), [items])
            assert list(items) == [1]""",
    "shared_memory": """
        from multiprocessing.shared_memory import SharedMemory
        first = SharedMemory(create=True, size=8)
        first.buf[0] = 7
        second = SharedMemory(first.name)
        assert second.buf[0] == 7
        first.unlink()""",
    "joblib": """
        from joblib import Parallel, delayed
        arrays = [numpy.ones(300_000)] * 2  # These are large enough to be passed as files.
        assert Parallel(-1)(delayed(numpy.sum)(a) for a in arrays) == [300_000] * 2""",
    "threadpoolctl_as_scikit_learn_uses_it": """
        from threadpoolctl import threadpool_info
        for method in ("fork", "spawn"):
            with multiprocessing.get_context(method).Pool(1) as pool:
                assert type(pool.apply(threadpool_info)) is list""",
    "stopping_a_program": """
        for stop, status in (("kill", -9), ("terminate", -15)):
            child = subprocess.Popen(["sleep", "600"])
            getattr(child, stop)()
            assert child.wait() == status""",
    "signals_to_itself": """
        seen = []
        signal.signal(signal.SIGUSR1, lambda *_: seen.append(1))
        os.kill(os.getpid(), signal.SIGUSR1), signal.raise_signal(signal.SIGUSR1)
        assert len(seen) == 2""",
    "the_users_name": "assert __import__('getpass').getuser()",
    "asyncio": """
        import asyncio
        assert asyncio.run(asyncio.sleep(0.01, 5)) == 5""",
}
# What cannot work, and what its message says.
FAILS = {
    "writing_in_tmp": ("open(OUTSIDE + '/notes', 'w')", "only in its own folder"),
    "a_folder_in_tmp": ("os.mkdir(OUTSIDE + '/folder')", "only in its own folder"),
    "a_socket": (
        "__import__('socket').create_server(('127.0.0.1', 0)).close()",
        "cannot use the network",
    ),
    "a_link": ("os.symlink('student.py', 'link')", "make links"),
    "a_script_made_executable": (
        "Path('s').write_text('#!/bin/sh'), os.chmod('s', 0o755), subprocess.run('./s')",
        "change a file's mode",
    ),
}
if sys.platform == "darwin":  # It spawns its processes, and lets a worker set its files' modes.
    FAILS["manager"] = (WORKS.pop("manager"), "Error")
    WORKS["a_script_made_executable"] = FAILS.pop("a_script_made_executable")[0]
TOP = """\
import io, multiprocessing, operator, os, shutil, signal, subprocess, sys, tempfile, time
from pathlib import Path
import numpy

def square(x):
    return x * x
"""


def program(outside):
    bodies = WORKS | {name: body for name, (body, _) in FAILS.items()}
    functions = [
        f"def {name}():\n{indent(dedent(body), '    ')}\n" for name, body in bodies.items()
    ]
    return "\n".join([TOP, f"OUTSIDE = {str(outside)!r}", *functions])


@pytest.fixture(scope="module")
def autograder(tmp_path_factory):
    tests = f"""
    @weight(1)
    @pytest.mark.parametrize("name", {[*WORKS, *FAILS]})
    def test_it(name):
        getattr(student, name)()
    """
    solution = "import numpy\ndef __getattr__(name):\n    return int"
    course = Course(tmp_path_factory.mktemp("ordinary") / "course")
    return course.add(
        solution, tests, 'requirements = ["joblib", "psutil", "threadpoolctl"]'
    ).build()


@pytest.fixture
def outside():
    """A folder that anyone can write in, as they can in /tmp."""
    with public_folder() as folder:
        os.chmod(folder, 0o777)
        yield folder


def test_every_row_works_under_plain_python(autograder, tmp_path, outside):
    root = gradescope(tmp_path, autograder, {"student.py": program(outside)})
    script = f"import student\nfor name in {json.dumps([*WORKS, *FAILS])}: getattr(student, name)()"
    run = [environment_python(root), "-c", script]
    assert (
        subprocess.call(
            run, stdin=subprocess.DEVNULL, cwd=root / "submission", env=environment(), timeout=300
        )
        == 0
    )


def test_the_table(autograder, mode, outside):
    results = mode.grade(autograder, program(outside))
    failures = {test["name"][8:-1]: test["output"] for test in results.failed}
    assert {name: text for name, text in failures.items() if name in WORKS} == {}
    assert [name for name, (_, says) in FAILS.items() if says not in failures.get(name, "")] == []
