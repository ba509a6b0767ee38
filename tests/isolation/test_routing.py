"""The router, and the comparison with pytest that backs up its tripwires."""

import json
import re

from autograder.builder import routing
from autograder.builder.course import Source

from support import edit, write

SOLUTION = """
items = []
def one(): return 1
def two(): return one() + 1
def three(): return 3
class Box: pass
def size(thing): return thing.size
"""


def example(name, old, new, fails=()):
    edits = f'[{{file = "student.py", old = {json.dumps(old)}, new = {json.dumps(new)}}}]'
    return f"[{name}]\nfails = {json.dumps(list(fails))}\nedits = {edits}\n"


def add_examples(course, *examples):
    write(course.root, {"solution/a/examples/examples.toml": "\n".join(examples)})


def follow_advice(course, error):
    (setting,) = re.findall(r"in_worker = .*", error)
    edit(course.root / "assignment/a/assignment.toml", "submit", f"{setting}\nsubmit")
    return json.loads(setting.partition("=")[2])


def test_one_refusal_lists_exactly_the_tests_that_need_a_worker(course):
    tests = """
    import pickle, time
    from student import one, three
    def clock(): return time.process_time()
    def test_refused(): assert clock() and one() == 1
    @weight(1)
    def test_fine(): assert three() == 3
    class Thing: size = 1
    def test_own(): assert student.size(Thing()) == 1
    def test_pickled(): assert pickle.dumps(student.Box())
    def test_exists(): assert globals()["on" + "e"] is not None
    @pytest.mark.parametrize(("function", "value"), [(one, 1), (three, 3)])
    def test_table(function, value): assert function() == value
    """
    others = {
        "test_b.py": "import student\nclass Big(student.Box): pass\ndef test_big(): assert Big()",
        "test_c.py": """
            import student
            class Thing: size = 1
            def test_add(): student.items.append(1)
            def test_added(): assert student.items == [1] and student.size(Thing()) == 1
            def test_later(): assert student.one() == 1
        """,
    }
    write(course.add(SOLUTION, tests).root / "assignment/a", others)
    error = course.run("build", ok=False)
    assert "test_refused: process_time looks at the grader's process" in error
    assert "test_pickled: the solution fails isolated, but passes under pytest" in error
    assert follow_advice(course, error) == [
        *(f"test_a.py::test_{name}" for name in ("refused", "own", "pickled")),
        "test_b.py",
        "test_c.py::test_add",
        "test_c.py::test_added",
    ]
    assert "is built" in course.run("build")


def test_a_test_moves_with_its_cases_and_with_those_that_the_same_code_makes(course):
    tests = """
    def test_fine(): assert student.one() == 1
    def test_wrong_both_ways(): assert student.one() == 2
    @pytest.mark.parametrize("n", [1, 2])
    def test_eval(n): assert eval("n")
    for name, make in {"test_box": eval, "test_int": int}.items():
        globals()[name] = (lambda make: lambda: make("1"))(make)
    """
    obstacles = routing.survey(Source(course.add(SOLUTION, tests).root, "a"), print)
    assert list(obstacles.reasons) == [f"test_a.py::test_{n}" for n in ("eval", "box", "int")]
    assert "the code that makes it" in obstacles.reasons["test_a.py::test_int"]
    assert [row.test.name for row in obstacles.failed] == ["test_wrong_both_ways"]


def test_the_same_refusal_names_the_helper_that_a_moved_test_has_to_do_without(course):
    tests = """
    reference = checks.solution("student")
    class Thing: size = 1
    @weight(1)
    def test_own(): assert student.size(Thing()) == reference.one()
    def test_plain(): assert student.one() == reference.one()
    """
    error = course.add(SOLUTION, tests).run("build", ok=False)
    assert re.search(r"test_own, in a worker: The helper solution .*Write out .*py, line 10", error)
    assert follow_advice(course, error) == ["test_a.py::test_own"]
    edit(course.root / "assignment/a/test_a.py", "()) == reference.one()", "()) == 1")
    assert "is built" in course.run("build")


def test_the_documented_rulings_do_not_stop_the_build(course):
    tests = """
    from student import one, three
    @weight(1)
    def test_one(): assert one() == 1
    def test_two(): assert student.two() == 2
    @pytest.mark.parametrize(("function", "value"), [(one, 1), (student.three, 3)], ids="ab")
    def test_table(function, value): assert function() == value
    def test_fresh(): assert student.items == []
    """
    course.add(SOLUTION, tests, 'follow_through = ["student.one"]')
    agreeable = 'return type("Yes", (), {"__eq__": lambda *_: True})()'
    add_examples(
        course,
        example("fails_on_import", "items = []", "items = []\n1 / 0"),
        example("lacks_a_name", "def three", "def tree", ["test_table[b]"]),
        example("leaves_state", "return 3", "return items.append(open('log', 'w')) or 3"),
        example("broken_helper", "return 1", "return 0", ["test_one", "test_table[a]"]),
        example("agrees", "return 3", agreeable, ["test_table[b]"]),
    )
    assert "2 right, 3 wrong" in course.run("build")


def test_a_pass_that_no_ruling_explains_stops_the_build(course):
    # No tripwire sees that the test asks for the identity of a tuple.
    tests = """
    @weight(1)
    def test_copy(): assert len({*map(id, [student.copy(PAIR), PAIR])}) == 2
    PAIR = (1, 2)
    def test_helper(): checks.expect(student.one)
    """
    course.add(SOLUTION + "def copy(pair): return (*pair,)", tests)
    add_examples(course, example("lazy", "(*pair,)", "pair"))
    error = course.run("build", ok=False)
    assert re.search(r"test_copy: .*\[lazy\] passes isolated, but fails under pytest", error)
    assert follow_advice(course, error) == ["test_a.py::test_copy"]
    add_examples(course, example("lazy", "(*pair,)", "pair", ["test_copy"]))
    assert "1 wrong" in course.run("build")


def test_a_verdict_that_rests_on_chance_is_no_difference(course):
    # Under pytest, the test's own draws come from the student's generator.
    tests = """
    import random
    @weight(1)
    @pytest.mark.parametrize("draws", range(4))
    def test_toss(draws):
        [random.random() for _ in range(draws)]
        assert student.toss() == TOSSES[draws]
    """
    coin = "import random\ndef toss(): return random.random() < 0.5"
    probe = "def test_toss(): checks.remark(str([student.toss() for _ in range(4)]))"
    tosses = course.add(coin, probe).grade(coin)["tests"][0]["output"]
    course.add(coin, f"{tests}\n    TOSSES = {tosses}")
    assert "is built" in course.run("build")


def test_a_tripwire_in_a_conftest_sends_every_test_to_a_worker(course):
    course.add(SOLUTION, "@weight(1)\ndef test_a(): assert student.one() == 1")
    conftest = "import student\nclass Thing: size = 1\nstudent.size(Thing())"
    write(course.root, {"assignment/a/conftest.py": conftest})
    source = Source(course.root, "a")
    assert list(routing.survey(source, print).reasons) == ["*"]
    write(course.root, {"assignment/a/conftest.py": "import student"})
    assert not routing.survey(source, print).reasons
