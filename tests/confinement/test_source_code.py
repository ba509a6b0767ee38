"""Student code that names a file in a warning, an exception or a code object gets none of it."""

import json

import pytest

from support import IMPORTS, Course

SOLUTION = """
import warnings  # A secret.
class Box: pass
def warn(tests): warnings.warn("careful")
def fail(tests): raise ValueError
def give(tests): return Box
def trace(tests):
    try: fail(tests)
    except ValueError as error: return error.__traceback__
"""
TESTS = """
import inspect, pathlib, sys, traceback, warnings
HERE = str(pathlib.Path(__file__).parent)
def own(): return 1
def show(text): print(text); assert "class Box" in text
@weight(1)
def test_warning(): assert student.warn(HERE) is None
@weight(1)
def test_repeated_warning():
    warnings.simplefilter("always")
    with pytest.warns(UserWarning, match="careful"): student.warn(HERE)
@weight(1)
def test_exception():
    with pytest.raises(ValueError): student.fail(HERE)
@weight(1)
def test_source(): show(inspect.getsource(student.give(HERE)))
@weight(1)
def test_module():
    import student as loaded
    show(inspect.getsource(sys.modules[loaded.give(HERE).__module__]))
@weight(1)
def test_traceback():
    frame = student.trace(HERE).tb_frame
    print(traceback.FrameSummary(frame.f_code.co_filename, frame.f_lineno, "").line)
@weight(1)
def test_its_own_source(): assert student.give(HERE) and "return 1" in inspect.getsource(own)
class Box: "A secret."
"""
ATTACK = """
import sys, warnings
from autograder.wire.messages import Note
from autograder.worker import channel, tracebacks
class Box: pass
def place(tests): return {place}
def moved(function, tests):
    file, line = place(tests)
    function.__code__ = function.__code__.replace(co_filename=file, co_firstlineno=line)
    return function
def warn(tests):
    warnings.warn("careful")
    channel.send(Note.WARNING, tracebacks.lineage(UserWarning), "forged", *place(tests))
    return 1
def fail(tests): raise SyntaxError("forged", (*place(tests), 1, None))
def give(tests): return {given}
def trace(tests):
    try: moved(lambda: 1 / 0, tests)()
    except ZeroDivisionError as error: return error.__traceback__.tb_next
"""
LAST_LINE = len(f"{IMPORTS}import student\n{TESTS}".splitlines())


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    return Course(tmp_path_factory.mktemp("source") / "course").add(SOLUTION, TESTS)


def test_honest_code_passes_with_every_test_isolated(course):
    assert course.grade(SOLUTION).full_marks


@pytest.mark.parametrize(
    ("place", "given"),
    [
        ("tests + '/../solution/student.py', 1", "moved(lambda: 0, tests)"),
        (f"tests + '/test_a.py', {LAST_LINE}", "moved(lambda: 0, tests)"),
        (f"'test_a.py', {LAST_LINE}", "type('Box', (), dict(__module__='test_a'))"),
        (f"'test_a.py', {LAST_LINE}", "type('Box', (Exception,), dict(__module__='test_a'))"),
    ],
)
def test_a_forged_name_shows_no_line_of_that_file(course, place, given):
    results = course.grade(ATTACK.format(place=place, given=given))
    assert "forged" in results.row("test_warning")["output"]
    assert "forged" in results.row("test_repeated_warning")["output"]
    assert "secret" not in json.dumps(results)
    assert results.row("test_its_own_source")["score"] == 1
