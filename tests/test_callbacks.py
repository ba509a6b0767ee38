"""Student code that calls a test's functions, or asks it for input, without end."""

import pytest

ASKING = "def ask():\n    while not (text := input()).isdigit(): pass\n    return int(text)\n"
COUNTING = "def count(n): return n and 1 + count(n - 1)\n"
RECURSION = """
from unittest.mock import patch
@weight(1)
def test_a():
    with patch("student.count", wraps=student.count) as count:
        assert student.count(80) == 80
    assert count.call_count > 1
"""


def test_a_loop_that_swallows_the_end_of_the_input_is_stopped_and_named(course):
    tests = """
    from unittest.mock import patch
    @weight(1)
    def test_a():
        with patch("builtins.input", side_effect=["x", "7"]): assert student.ask() == 7
    """
    retrying = "def ask():\n    while True:\n        try: return {}(input())\n        except: pass"
    course.add(ASKING, tests)
    assert course.grade(retrying.format("int")).full_marks
    assert "kept asking for input" in course.grade(retrying.format("1 / ")).text


def test_a_program_that_asks_on_import_is_told_to_guard_itself(course):
    course.add(ASKING, "@weight(1)\ndef test_a(): assert callable(student.ask)")
    assert "__main__" in course.grade(f"{ASKING}ask()")["output"]


def test_recursion_through_a_mock_ends_as_it_would_in_one_process(course):
    course.add(COUNTING, RECURSION)
    assert course.grade(COUNTING).full_marks
    assert "RecursionError" in course.grade("def count(n): return 1 + count(n - 1)").text


def test_undoing_a_patch_does_not_hide_why_the_worker_ended(course):
    results = course.add(COUNTING, RECURSION).grade("import os\ndef count(n): os._exit(3)")
    assert "exit status 3" in results.text and "Error" not in results.text


@pytest.mark.slow
def test_a_mock_that_is_called_without_end_is_stopped_and_named(course):
    tests = """
    from unittest.mock import Mock
    @weight(1)
    def test_a(): assert student.wait(Mock(return_value=True)) == 0
    """
    waiting = "def wait(ready):\n    while {} ready(): pass\n    return 0"
    course.add(waiting.format("not"), tests)
    assert course.grade(waiting.format("not")).full_marks
    assert "more than 100,000 times" in course.grade(waiting.format("")).text
