"""The tests of one file and visibility share a worker, until something spoils it."""

import pytest

from support import IMPORTS, write

COUNTER = """
import os
calls = []
def count(then=""):
    calls.append(1)
    exec(then)
    return len(calls)
"""
BOTH_WAYS = pytest.mark.parametrize("where", ["", 'in_worker = ["*"]'])


def counts(course, code=COUNTER):
    """What each test remarked, which is how many calls its worker had seen."""
    rows = course.grade(code)["tests"]
    return [int(row["output"]) if row["status"] == "passed" else None for row in rows]


def remarking(name, decorator="", then="", indent=""):
    body = f"checks.remark(str(student.count({then!r})))"
    lines = [decorator, f"def test_{name}({'self' * bool(indent)}): {body}"]
    return "".join(f"{indent}{line}\n" for line in lines if line)


@BOTH_WAYS
def test_a_file_and_a_visibility_share_one(course, where):
    hidden, later = "@visibility('hidden')", "@visibility('after_published')"
    kinds = ["", hidden, later, "", hidden, later]
    course.add(COUNTER, "".join(remarking(n, kind) for n, kind in enumerate(kinds)), where)
    other = f"{IMPORTS}import student\n{remarking('other')}"
    write(course.root, {"assignment/a/test_b.py": other})
    assert counts(course) == [1, 1, 1, 2, 2, 2, 1]


@BOTH_WAYS
def test_one_worker_gives_a_class_or_a_test_its_own(course, where):
    own = "@pytest.mark.usefixtures('one_worker')"
    tests = remarking(0) + remarking(1) + remarking(2, own) + remarking(3, own)
    tests += f"{own}\nclass TestOwn:\n" + remarking(4, indent="  ") + remarking(5, indent="  ")
    assert counts(course.add(COUNTER, tests, where)) == [1, 2, 1, 1, 1, 2]


@pytest.mark.parametrize(
    ("then", "expected"),
    [
        ("1 / 0", [1, None, 3]),
        ("os._exit(1)", [1, None, 1]),
        ("while True: pass", [1, None, 1]),
        ("bytearray(1 << 30)", [1, None, 1]),
        ("open('log', 'w')", [1, 2, 1]),
        ("open(os.environ['HOME'] + '/cache', 'w')", [1, 2, 3]),
    ],
)
def test_a_crash_a_limit_or_a_changed_folder_replaces_it(course, then, expected):
    tests = remarking(0) + remarking(1, then=then) + remarking(2)
    course.add("def count(then): return 1", tests, "[limits]\nseconds = 0.5")
    assert counts(course) == expected


def test_other_limits_get_another_worker(course):
    tests = remarking(0) + remarking(1, "@checks.limits(seconds=3)")
    tests += remarking(2, "@checks.limits(memory_mb=900)", "bytearray(500 << 20)")
    assert counts(course.add(COUNTER, tests)) == [1, 2, 1]


def test_tests_that_build_on_each_other_survive_a_students_log_file(course):
    tests = "@weight(1)\n@pytest.mark.parametrize('n', [1, 2, 3])\n"
    course.add(COUNTER, f"{tests}def test_a(n): assert student.count() == n")
    assert course.grade(COUNTER.replace("exec(then)", "open('log', 'a').write('x')")).full_marks


def test_what_earlier_tests_used_up_costs_a_test_nothing(course):
    code = """
    class Big:
        def __init__(self): self.data = bytearray(b"x") * (120 << 20)
        def size(self): return print("x" * 900, "end") or len(self.data)
    """
    tests = """
    @weight(1)
    @pytest.mark.parametrize("n", range(6))
    def test_a(n, capsys):
        assert student.Big().size() and capsys.readouterr().out == "x" * 900 + " end\\n"
    """
    course.add(code, tests, "[limits]\noutput_kb = 2")
    assert course.grade(code).full_marks
    cached = code.replace("(120 << 20)", "(120 << 20); kept.append(self)") + "kept = []"
    assert course.grade(cached).full_marks


def test_a_finished_tests_objects_are_freed(course):
    code = "alive = set()\nclass A:\n  def __init__(self): alive.add(id(self))\n"
    code += "  def __del__(self): alive.remove(id(self))\ndef count(): return len(alive)"
    tests = """
    KEPT = []
    def test_make():
        KEPT.append(student.A()); a = student.A()
        assert student.count() == 2
    def test_after(): assert student.count() == 1
    """
    assert not course.add(code, tests).grade(code).failed


def test_the_top_level_and_a_classs_set_up_are_there_again_after_a_crash(course):
    code = f"{COUNTER}class Box:\n    def __init__(self, n): self.n = n"
    tests = """
    TOP = student.Box(1)
    def test_first(): assert student.Box(0).n == 0
    class TestIt(unittest.TestCase):
        @classmethod
        def setUpClass(cls): cls.box = student.Box(2); open("made", "x").close()
        def test_a(self): student.count("crash()")
        def test_b(self): assert (TOP.n, self.box.n, open("made").read()) == (1, 2, "")
    """
    course.add(f"{code}\ncrash = int", tests)
    results = course.grade(f"{code}\ndef crash(): os._exit(1)")
    assert [row["status"] for row in results["tests"]] == ["passed", "failed", "passed"]


def test_no_test_finds_what_an_earlier_one_wrote(course):
    code = """
    import os, tempfile
    def f(change):
        found = sorted(os.listdir()), os.listdir(tempfile.gettempdir()), os.path.getsize(__file__)
        exec(change)
        return found
    """
    tests = """
    CHANGES = ["os.makedirs('a/b'); open('a/b/c', 'w')", "os.mkdir('x', 0)"]
    CHANGES += ["tempfile.mkstemp(); open('y', 'w')"]
    CHANGES += ["print(file=open(__file__, 'a'), flush=True)", "os.remove(__file__)", "pass"]
    seen = []
    @weight(1)
    @pytest.mark.parametrize("change", CHANGES * 3)
    def test_a(change):
        seen.append(student.f(change))
        assert seen[-1] == (["student.py"], [], seen[0][2])
    """
    assert course.add(code, tests).grade(code).full_marks


def test_a_new_worker_gets_the_large_values_that_its_set_up_shared(course):
    code = """
    import os
    class Store:
        def __init__(self): self.rows = list(range(1000))
        def all(self): return self.rows
        def size(self, rows): return len(rows) or os._exit(3)
    """
    tests = """
    OURS = list(range(2000))
    @pytest.fixture(scope="module")
    def store():
        made = student.Store()
        assert (made.size(OURS), made.size(OURS), len(made.all())) == (2000, 2000, 1000)
        return made
    @weight(1)
    @pytest.mark.parametrize("rows", [[1] * 500, [], [1] * 500], ids="abc")
    def test_a(store, rows):
        assert store.size(OURS) + len(store.all()) + store.size(rows) + store.size(rows) == 4000
    """
    results = course.add(code, tests).grade(code)
    assert [test["score"] for test in results["tests"]] == [1, 0, 1]


def test_reloading_what_the_file_imported_runs_it_once_more_in_each_test(course):
    tests = """
    from importlib import reload
    @weight(1)
    @pytest.mark.parametrize("turn", range(2))
    def test_prints(turn, capsys):
        assert reload(student) is student
        assert capsys.readouterr().out == "hello\\n"
    """
    course.add("print('hello')", tests)
    assert [course.grade(f"print({word!r})")["score"] for word in ("hello", "bye")] == [2, 0]
