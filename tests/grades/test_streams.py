"""A worker's standard streams, and the messages for habits that work only on Windows."""

import json

import pytest

from autograder.proxy.feedback import Raised, misspelled_path

from support import grade, write

# Each way of getting at the streams. All of them then read a line and print it.
HABITS = {
    "reconfigure": "[s.reconfigure(encoding='utf-8') for s in (sys.stdin, sys.stdout, sys.stderr)]"
    "; print(input())",
    "buffer": "sys.stdout.buffer.write(sys.stdin.buffer.readline())",
    "all_bytes": "print(sys.stdin.buffer.read().decode().split()[0])",
    "lines": "print(next(iter(sys.stdin)), end='')",
    "rewrap": "sys.stdin = io.TextIOWrapper(sys.stdin.buffer, 'utf-8'); "
    "sys.stdout = io.TextIOWrapper(sys.stdout.buffer, 'utf-8'); print(sys.stdin.readline()[0])",
    "detach": "sys.stdin = io.TextIOWrapper(sys.stdin.detach(), 'utf-8'); "
    "sys.stdout = io.TextIOWrapper(sys.stdout.detach(), 'utf-8'); print(sys.stdin.read()[0])",
    "writer": "sys.stdout = codecs.getwriter('utf-8')(sys.stdout.buffer); print(input())",
    "descriptors": "assert not (sys.stdin.isatty() or os.isatty(sys.stdin.fileno())); "
    "assert not sys.stdout.seekable(); os.write(sys.stdout.fileno(), f'{input()}\\n'.encode())",
}
CODE = "import codecs, io, os, sys\n" + "".join(f"def {n}(): {c}\n" for n, c in HABITS.items())
MAIN = "if __name__ == '__main__': globals()[sys.argv[1]]()\n"
TESTS = f"""
import io

@weight(1)
@pytest.mark.parametrize("habit", {list(HABITS)})
def test_call(habit, monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.StringIO("é\\nnext\\n"))
    getattr(student, habit)()
    assert capsys.readouterr().out == "é\\n"

@weight(1)
@pytest.mark.parametrize("habit", {list(HABITS)})
def test_program(habit):
    assert checks.run("student.py", habit, stdin="é\\nnext\\n").check().stdout == "é\\n"
"""


def test_streams_in_calls_and_programs_and_a_script_in_utf_16(course):
    results = course.add(CODE + MAIN, TESTS).grade(CODE + MAIN)
    assert (results.failed, results["score"]) == ([], 2 * len(HABITS))
    assert "UTF-16" not in results.text
    said = course.grade((CODE + MAIN).encode("utf-16"), "--only=test_call[lines]").text
    assert "student.py is saved as UTF-16" in said


def test_streams_in_a_notebook_and_a_path_in_the_wrong_case(course, tmp_path):
    def notebook(*sources):
        cell = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None}
        cells = [cell | {"source": source} for source in sources]
        return json.dumps({"nbformat": 4, "nbformat_minor": 4, "metadata": {}, "cells": cells})

    answer = "# BEGIN SOLUTION\nx = 1\n# END SOLUTION"
    files = {
        "assignment/a/assignment.toml": 'title = "A"\nsubmit = ["a.ipynb"]',
        "solution/a/a.ipynb": notebook(answer, "# CHECK: x is 1\nassert x == 1"),
    }
    write(course.root, files)
    habits = "import io, sys\nsys.stdout.reconfigure(encoding='utf-8'); sys.stdin.reconfigure()\n"
    habits += "sys.stdout = io.TextIOWrapper(sys.stdout.buffer); print('é')\n"
    right = write(tmp_path / "right", {"a.ipynb": notebook(f"{habits}x = sys.stdout.fileno()")})
    assert grade("a", right, cwd=course.root).full_marks
    wrong = {"a.ipynb": notebook("x = int(open('One.txt').read())"), "one.txt": "1"}
    said = grade("a", write(tmp_path / "wrong", wrong), cwd=course.root).text
    assert "There is one.txt, but no One.txt" in said


@pytest.mark.parametrize(
    ("message", "advice"),
    [
        ("[Errno 2] No such file or directory: 'Data/Values.txt'", "There is data/values.txt, but"),
        ("[Errno 2] No such file or directory: './data/VALUES.txt'", "but no data/VALUES.txt."),
        ("Data/values.txt not found.", "There is data/values.txt"),
        ("Cannot save file into a non-existent directory: 'Data'", "There is data, but no Data."),
        ("[Errno 2] No such file or directory: 'Data/new.txt'", "There is data, but no Data."),
        (r"[Errno 2] No such file or directory: 'data\\values.txt'", "write data/values.txt"),
        ("[Errno 2] No such file or directory: 'data/other.txt'", ""),
        ("[Errno 2] No such file or directory: '/Data/Values.txt'", ""),
        ("[Errno 2] No such file or directory: ''", ""),
    ],
)
def test_a_path_that_only_another_system_would_find(tmp_path, message, advice):
    write(tmp_path, {"data/values.txt": ""})
    said = misspelled_path(Raised("FileNotFoundError", message, []), tmp_path)
    assert advice in said if advice else not said
    assert not misspelled_path(Raised("KeyError", message, []), tmp_path)
