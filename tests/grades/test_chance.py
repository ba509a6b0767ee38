"""Nothing that looks like luck can change a grade."""

import ast

import pytest

from support import LOOSE, grade

DRAWS = """
import multiprocessing, os, random, secrets, subprocess, sys, uuid

def draws(_=None):
    import numpy
    return [
        random.random(), random.Random().random(), random.Random().random(),
        numpy.random.rand(), numpy.random.default_rng().random(),
        numpy.random.default_rng().random(), numpy.random.RandomState().rand(),
        str(uuid.uuid4()), str(uuid.uuid4()), secrets.token_hex(), os.urandom(8).hex(),
    ]

def everywhere():
    in_a_fork = []
    for _ in range(2):
        with multiprocessing.get_context("fork").Pool(1) as pool:
            in_a_fork.append(pool.apply(draws)[0])
    program = [sys.executable, "-c", "import uuid; print(uuid.uuid4())"]
    in_a_program = [subprocess.check_output(program, text=True) for _ in range(2)]
    return [*draws(), *in_a_fork, *in_a_program]

def machine():
    for name in "qwertyuiop":
        open(name, "w").close()
    return os.listdir(), os.cpu_count(), __import__("time").tzname[0], list({"a", "b", "c"})
"""
TESTS = """
import random, uuid
def test_draws():
    checks.remark(repr([*student.everywhere(), random.random(), str(uuid.uuid4())]))
def test_machine():
    checks.remark(repr(student.machine()))
"""


@pytest.mark.parametrize("solution", ["", "import numpy"])
def test_unseeded_generators_repeat_between_runs_and_differ_within_one(
    course, solution, monkeypatch
):
    course.add(solution, TESTS, 'requirements = ["numpy"]')
    first = course.grade(DRAWS)
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    monkeypatch.setenv("PYTHONHASHSEED", "7")
    assert course.grade(DRAWS) == first
    draws, machine = (ast.literal_eval(test["output"]) for test in first["tests"])
    assert len(set(draws)) == len(draws) == 17
    assert machine[:3] == (sorted([*"qwertyuiop", "student.py"]), 2, "UTC")


def test_a_seed_that_the_student_gives_has_its_usual_effect(course):
    code = "import random\ndef f():\n    random.seed(42)\n    return random.random()"
    course.add(code, "def test_a(): assert student.f() == 0.6394267984578837")
    assert not course.grade(code).failed


def test_a_submission_gets_the_same_draws_alone_and_after_others(course, tmp_path):
    course.add("", TESTS, 'requirements = ["numpy"]')
    for name in "abc":
        (tmp_path / "class" / name).mkdir(parents=True)
        (tmp_path / "class" / name / "student.py").write_text(DRAWS)
    course.run("grade-all", "a", tmp_path / "class", "--out", "out", "--jobs", "1", *LOOSE)
    alone = grade("a", tmp_path / "class/c", cwd=course.root)["tests"][0]["output"]
    last = (course.root / "out/submissions/c/results.json").read_text()
    assert alone.replace("\\", "\\\\") in last
