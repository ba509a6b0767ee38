"""An isolated test that looks at the wrong process, or at a copy, is sent to a worker."""

import pytest

from autograder.builder import routing
from autograder.builder.course import Source

from support import Course

SOLUTION = """
import dataclasses, logging, queue
@dataclasses.dataclass
class Point: x: int
class Box:
    base = 1
    def process_time(self): return 1
class Field:
    def __get__(self, instance, owner): return 1
class Empty(Exception): pass
def same(x=1): return x
def copy(x): return x.copy() if hasattr(x, "copy") else type(x)(list(x))
def halves(a): return a[:1].copy(), a[1:].copy()
def line(): return queue.Queue()
def log(): logging.warning("careful")
def fail(): raise Empty
"""
TOP = """
import dataclasses, gc, inspect, operator, os, pathlib, queue, random, subprocess, sys, threading
import time, timeit, types
from time import perf_counter, process_time as cpu
import numpy as np
from student import *
case = unittest.TestCase()
def is_same(a, b): return a is b
def through(function, *args): return function(*args)
def cost(f): start = time.time(); f(); return time.time() - start
"""
# Each line is refused, and the control beside it is not.
LINES = [
    ("cpu()", "Box().process_time()"),
    ("through(getattr(time, 'thread_' + 'time'))", "through(time.time)"),
    ("timeit.Timer(same, timer=time.process_time)", "timeit.Timer(same)"),
    ("sys.settrace(sys.gettrace())", "sys.gettrace()"),
    ("sys.setrecursionlimit(5000)", "sys.getrecursionlimit()"),
    ("threading.active_count()", "threading.current_thread()"),
    ("gc.get_objects()", "gc.collect()"),
    ("subprocess.check_output('true')", "subprocess.list2cmdline(['true'])"),
    ("type('Row', (), {'x': Field()})", "type('Row', (), {'x': Box(), 'f': same})"),
    ("open('/proc/self/status').close()", "open('student.py').close()"),
    ("assert 'antigravity' not in sys.modules", "'student' in sys.modules"),
    ("case.assertNotIn('antigravity', sys.modules)", "case.assertNotIn('a', {})"),
    ("assert not sys.modules.get('antigravity')", "assert not {}.get('a')"),
    ("with case.assertLogs(): log()", "with case.assertRaises(Empty): fail()"),
    ("request.getfixturevalue('caplog')", "request.getfixturevalue('capsys')"),
    ("t = (1, 2); assert copy(t) is not t", "t = [1, 2]; assert copy(t) is not t"),
    ("t = (1, 2); assert not is_same(copy(t), t)", "assert is_same(same(None), None)"),
    ("s = 'ab'; case.assertIs(same(s), s)", "case.assertIs(same(True), True)"),
    ("t = (1, 2); assert operator.is_not(copy(t), t)", "t = (1,); assert tuple(t) is t"),
    ("t = (1, 2); c = copy(t); assert id(c) != id(t)", "t = [1]; assert id(copy(t)) != id(t)"),
    ("inspect.getmodule(same)", "assert same.__module__ == 'student'"),
    ("dataclasses.fields(Point)", "assert dataclasses.is_dataclass(Point)"),
    ("inspect.getattr_static(Box, 'base', None)", "inspect.getattr_static(int, 'real')"),
    ("assert not inspect.isbuiltin(same)", "assert inspect.isfunction(same)"),
    ("assert 'sklearn' not in type(Box()).__module__", "assert type(Box()).__name__ == 'Box'"),
    ("assert 'sort' not in Box().__class__.__dict__", "assert type(same()).real"),
    ("assert not hasattr(type(Box()), 'sort')", "assert not hasattr(Box, 'sort')"),
    ("assert 'sort' not in vars(Box().__class__)", "x = 1; assert 'x' in vars() and 'x' in dir()"),
    ("assert 'sort' not in dir(type(Box()))", "assert 'sort' not in dir(Box())"),
    ("assert list not in type(Box()).__mro__", "assert Exception in Empty.__mro__"),
    ("assert list not in inspect.getmro(type(Box()))", "assert inspect.isclass(type(Box()))"),
    ("dataclasses.is_dataclass(type(Point(1)))", "assert dataclasses.is_dataclass(Point)"),
    ("assert not dataclasses.is_dataclass(Box())", "assert not dataclasses.is_dataclass(same())"),
    ("assert not getattr(Empty, 'code', None)", "assert getattr(Empty, '__name__') == 'Empty'"),
    ("assert student.same is not np.sort", "assert student.same is not through"),
    ("assert student.same is not len", "assert student.same != len"),
    ("assert student.same is not inspect.unwrap", "assert student.same is not None"),
    ("assert student.queue != time", "assert student.queue.__name__ != 'time'"),
    ("assert student.Point is not Box", "assert student.Point is not student.Box and Box is Box"),
    ("assert Box.__repr__ is not int.__repr__", "assert '__repr__' not in vars(Box)"),
    ("case.assertEqual(object.__str__, Box.__str__)", "assert int.__str__ == object.__str__"),
    ("assert type(same()) is not Box", "assert type(same()) is int and type(Box()) == Box"),
    ("assert type(same()) != types.GeneratorType", "case.assertEqual(type(Box()), type(Box()))"),
    ("assert type(line()) is not queue.LifoQueue", "assert isinstance(line(), queue.Queue)"),
    ("assert queue.LifoQueue not in set(map(type, [line()]))", "assert type(Box()) not in {list}"),
    ("assert not issubclass(type(line()), queue.LifoQueue)", "assert issubclass(Empty, Exception)"),
    ("a = np.ones(2); assert not np.shares_memory(copy(a), a)", "np.array_equal(same(), 1)"),
    ("assert copy(np.ones(2)).base is None", "assert Box().base == 1"),
    ("assert copy(np.ones(2)).flags.owndata", "assert copy(np.ones(2)).flags.writeable"),
    (
        "a = np.ones(2); b = copy(a); b[0] = 9; assert a[0] == 1",
        "a = [1, 1]; b = copy(a); b[0] = 9; assert a[0] == 1",
    ),
    (
        "a = np.ones(2); b, _ = halves(a); a[0] = 9; assert b[0] == 1",
        "a = np.ones(2); b = copy(a); a[0] = 9; assert b[0] != copy(a)[0]",
    ),
    (
        "t = perf_counter(); [same() for _ in range(9)]; assert perf_counter() - t < 9",
        "t = perf_counter(); same([n for n in range(9)]); assert perf_counter() - t < 9",
    ),
    ("a = os.getcwd(); same(); assert a == os.getcwd()", "same(os.getcwd()); same(os.getcwd())"),
    (
        "a = pathlib.Path.cwd(); same(); case.assertEqual(a, pathlib.Path.cwd())",
        "assert pathlib.Path.cwd() == pathlib.Path.cwd() and same()",
    ),
    (
        "a = random.getstate(); same(); assert random.getstate() == a",
        "a = random.getstate(); same(); random.setstate(a)",
    ),
    (
        "a = np.random.get_state(); same(); assert np.array_equal(a[1], np.random.get_state()[1])",
        "a = np.random.get_state(); np.testing.assert_equal(copy(a[1]), a[1])",
    ),
    ("assert cost(same) < cost(same) + 9", "assert cost(same) < 9"),
    ("timeit.timeit(same, number=9)", "timeit.timeit(same, number=1)"),
    ("type('Big', (), {})(); types.new_class('Big', (Box,))", "t = time.time(); same(t)"),
]


@pytest.fixture(scope="module")
def reasons(tmp_path_factory):
    tests = [
        f"@weight(1)\ndef test_{kind}_{number}(request):\n    {line}\n"
        for number, pair in enumerate(LINES)
        for kind, line in zip(("refused", "control"), pair, strict=True)
    ]
    course = Course(tmp_path_factory.mktemp("tripwires") / "course")
    course.add(SOLUTION, TOP + "".join(tests))
    obstacles = routing.survey(Source(course.root, "a"), print)
    assert ([row.test.id for row in obstacles.failed], obstacles.edits) == ([], [])
    return obstacles.reasons


@pytest.mark.parametrize("number", range(len(LINES)))
def test_what_would_mean_something_else_is_refused_at_its_line(reasons, number):
    assert f"test_a.py::test_control_{number}" not in reasons
    reason = reasons[f"test_a.py::test_refused_{number}"]
    assert " isolated, but " not in reason, "the comparison found it, and no tripwire"
    assert "test_a.py, line " in reason or "caplog" in reason
