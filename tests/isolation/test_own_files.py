"""A test reads the assignment's own files by relative paths, and student code still cannot."""

import pytest

from support import Course, write

SOLUTION = """
def save():
    with open("out.txt", "w") as file:
        file.write("right")
    return "out.txt"
"""
TESTS = """
import pathlib, pandas
@weight(1)
def test_open(): assert open(student.save()).read() == open("expected/a.txt").read()
@weight(1)
def test_pathlib():
    student.save()
    assert pathlib.Path("out.txt").read_text() == (pathlib.Path.cwd() / "b.txt").read_text()
@weight(1)
def test_pandas(): assert pandas.read_csv(student.save()).equals(pandas.read_csv("b.txt"))
@weight(1)
@visibility("hidden")
def test_hidden(): assert open(student.save()).read() in open("./hidden.txt").read()
"""
FILES = {"expected/a.txt": "right", "b.txt": "right", "hidden.txt": "A secret, right?"}


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    course = Course(tmp_path_factory.mktemp("own") / "course")
    course.add(SOLUTION, TESTS, 'requirements = ["pandas"]')
    write(course.root / "assignment/a", FILES | {"out.txt": "right"})  # Left from a trial.
    return course


def scores(results):
    return [test["score"] for test in results["tests"]]


def test_the_tests_stay_isolated_and_the_solution_passes(course):
    assert "in_worker" not in course.run("build")
    assert course.grade(SOLUTION).full_marks


def test_a_file_that_the_solution_writes_is_the_students_to_write(course):
    results = course.grade("def save(): return 'out.txt'")
    assert scores(results) == [0, 0, 0, 0]
    assert "No such file or directory: 'out.txt'" in results.text
    assert "staff" not in results.text


def test_student_code_cannot_read_them(course):
    results = course.grade(SOLUTION.replace('"right"', "open('b.txt').read()"))
    assert scores(results) == [0, 0, 0, 0]


def test_nor_put_its_own_in_their_place(course):
    code = """
        import pathlib
        def save():
            pathlib.Path("expected").mkdir(exist_ok=True)
            for name in ("out.txt", "expected/a.txt", "b.txt", "hidden.txt"):
                pathlib.Path(name).write_text("wrong")
            return "out.txt"
    """
    assert scores(course.grade(code)) == [0, 0, 0, 0]


def test_nor_have_a_visible_test_show_a_hidden_one(course):
    results = course.grade("def save(): return 'hidden.txt'")
    assert "outside your submission" in results.visible
    assert "secret" not in results.visible


def test_a_file_that_is_read_before_and_after_it_is_rewritten_needs_a_worker(tmp_path):
    tests = """
        @weight(1)
        def test_a():
            assert open("out.txt").read() == "old"
            assert open(student.save()).read() == "right"
    """
    course = Course(tmp_path / "course").add(SOLUTION, tests)
    write(course.root / "assignment/a", {"out.txt": "old"})
    said = course.run("build", ok=False)
    assert "read both the assignment's out.txt and a new one" in said
    assert 'in_worker = ["test_a.py::test_a"]' in said


def test_the_build_sees_a_file_that_a_watched_function_reads_for_the_test(tmp_path):
    tests = """
        import given, inspect
        @weight(1)
        def test_a(): assert inspect.getsource(given) != inspect.getsource(student)
    """
    course = Course(tmp_path / "course").add(SOLUTION, tests)
    write(course.root / "assignment/a", {"given.py": "ONE = 1"})
    assert "in_worker" not in course.run("build")
    assert course.grade(SOLUTION).full_marks
