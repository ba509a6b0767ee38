"""Driving gradepack as its users do: through the command line."""

import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from textwrap import dedent

import pytest

from autograder.grading.environment import provide
from autograder.model.bundle import Bundle

import warm

PROJECT = Path(__file__).parents[1]
REAL_DATA = PROJECT.parent / "shared/data/hw03"
needs_real_data = pytest.mark.skipif(not REAL_DATA.is_dir(), reason="../shared/data/hw03 is absent")
needs_torch = pytest.mark.skipif(
    not importlib.util.find_spec("torch"), reason="torch's CPU build is not installed"
)
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux")
LOOSE = [] if sys.platform == "linux" else ["--no-sandbox"]


def command(*args):
    return [sys.executable, "-m", "autograder", *map(str, args)]


def environment(**more):
    return {**os.environ, "PYTHONPATH": str(PROJECT), **more}


def gradepack(*args, cwd=PROJECT, ok=True):
    """Its output; or, with ok=False, its error."""
    if args and warm.can_run(args):
        done = warm.run([*map(str, args)], cwd)
    else:
        done = subprocess.run(
            command(*args), cwd=cwd, env=environment(), capture_output=True, text=True
        )
    assert (done.returncode == 0) == ok, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done.stdout if ok else done.stderr


class Results(dict):
    def row(self, title):
        (found,) = [test for test in self["tests"] if title in test["name"]]
        return found

    @property
    def failed(self):
        return [test for test in self["tests"] if test["status"] == "failed"]

    @property
    def failed_tags(self):
        return {test["tags"][0] for test in self.failed}

    @property
    def text(self):
        """All the feedback, but for the cause that "Fix first" repeats from its check."""
        top = re.sub(r"\A(Fix first: .*)(\n.+)*", r"\1", self["output"])
        return "\n".join([top, *(test["output"] for test in self["tests"])])

    @property
    def visible(self):
        tests = [test for test in self["tests"] if test["visibility"] == "visible"]
        return json.dumps({**self, "tests": tests, "score": None})

    @property
    def full_marks(self):
        return not self.failed and self["score"] == sum(
            t.get("max_score", 0) for t in self["tests"]
        )


def read_results(path):
    return Results(json.loads(Path(path).read_text(), parse_constant=pytest.fail))


def grade(target, submission, *options, cwd=PROJECT):
    with tempfile.TemporaryDirectory() as scratch:
        gradepack(
            "grade", target, submission, "--json", f"{scratch}/r.json", *LOOSE, *options, cwd=cwd
        )
        return read_results(f"{scratch}/r.json")


def write(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(
            content if isinstance(content, bytes) else dedent(content).lstrip("\n").encode()
        )
    return folder


def edit(path, old, new):
    text = path.read_text()
    assert text.count(old) == 1, f"{old!r} is in {path} {text.count(old)} times"
    path.write_text(text.replace(old, new))


def contents(folder):
    files = [path for path in sorted(folder.rglob("*")) if path.is_file()]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def make_zip(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return path


def unzip(path, folder):
    with zipfile.ZipFile(path) as archive:
        archive.extractall(folder)
    return folder


IMPORTS = """\
import unittest
import pytest
from gradescope_utils.autograder_utils.decorators import *
from autograder import checks
"""


class Course:
    """An instructor's folder."""

    def __init__(self, root):
        self.root = root
        root.mkdir()

    def run(self, *args, ok=True):
        return gradepack(*args, cwd=self.root, ok=ok)

    def add(self, solution, tests, config=""):
        """An assignment "a", whose students submit student.py."""
        settings = f'title = "A"\nsubmit = ["student.py"]\n{dedent(config)}'
        files = {"assignment/a/assignment.toml": settings, "solution/a/student.py": solution}
        write(
            self.root,
            files | {"assignment/a/test_a.py": f"{IMPORTS}import student\n{dedent(tests)}"},
        )
        return self

    def copy(self, name):
        """One of the project's assignments, without its examples."""
        for part in ("assignment", "solution"):
            ignore = shutil.ignore_patterns("examples", "__pycache__")
            shutil.copytree(PROJECT / part / name, self.root / part / name, ignore=ignore)
        return self

    def grade(self, code, *options):
        folder = Path(tempfile.mkdtemp(dir=self.root.parent))
        return grade("a", write(folder, {"student.py": code}), *options, cwd=self.root)

    def build(self, name="a"):
        self.run("build", name)
        return self.root / f"dist/{name}/{name}-autograder.zip"


def gradescope(root, autograder, submission, metadata=None):
    """Lay a folder out as Gradescope does."""
    unzip(autograder, root / "source")
    shutil.copy(root / "source/run_autograder", root)
    write(root / "submission", submission)
    (root / "results").mkdir()
    (root / "submission_metadata.json").write_text(json.dumps(metadata or {}))
    return root


def environment_python(root):
    """The interpreter that setup.sh would have made for a folder that `gradescope` laid out."""
    return provide(Bundle(root / "source"), print)


def start_autograder(root, python=None, variables=(), **options):
    python = python or environment_python(root)
    path = f"{Path(python).parent}:{os.environ['PATH']}"
    env = {**os.environ, "AUTOGRADER_ROOT": str(root), "PATH": path, **dict(variables)}
    return subprocess.Popen(["bash", root / "run_autograder"], env=env, cwd=root, **options)


def run_autograder(root, **options):
    start_autograder(root, **options).wait()
    return read_results(root / "results/results.json")
