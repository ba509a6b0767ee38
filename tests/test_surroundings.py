"""State that a test sets, such as a seed or a filter, reaches the worker or is refused."""

STATEFUL = """
import os, random, warnings
import numpy as np

def draws(): return random.random(), np.random.rand()
def look(): return os.path.basename(os.getcwd()), os.environ.get("COLOUR")
def overflow(): return np.exp(np.float64(1000))
def warn(): warnings.warn("old", DeprecationWarning)
def order(): return sorted([2, 1])
"""


def test_state_that_a_test_sets_reaches_the_worker_or_is_refused(course):
    tests = """
    import random, warnings
    import numpy as np

    def test_seeds():
        for _ in range(2):
            random.seed(5), np.random.seed(5)
            assert student.draws() == (random.random(), np.random.rand())

    def test_a_seed_for_the_tests_own_data_stays_secret():
        random.seed(5)
        secrets = [random.random(), random.random()]
        assert student.draws()[0] not in secrets

    def test_folder_and_environment(monkeypatch, tmp_path):
        monkeypatch.chdir(tmp_path), monkeypatch.setenv("COLOUR", "red")
        assert student.look() == (tmp_path.name, "red")
        monkeypatch.undo()
        assert student.look() == ("submission", None)

    def test_errstate():
        with np.errstate(over="raise"), pytest.raises(FloatingPointError):
            student.overflow()
        assert student.overflow() == np.inf

    class TestWarnings(unittest.TestCase):
        def test_them(self):
            with pytest.warns(DeprecationWarning, match="old"):
                student.warn()
            with self.assertWarns(RuntimeWarning):
                student.overflow()
            with warnings.catch_warnings(), self.assertRaises(DeprecationWarning):
                warnings.simplefilter("error")
                student.warn()
            with warnings.catch_warnings(record=True) as seen:
                student.order()
                self.assertEqual(seen, [])
                student.overflow()
                self.assertEqual(len(seen), 1)
    """
    results = course.add(STATEFUL, tests).grade(STATEFUL)
    assert [test["output"] for test in results.failed] == []
    ban = (
        "import builtins\n@weight(1)\ndef test_ban():\n    builtins.oct = hex\n    student.order()"
    )
    error = course.add(STATEFUL, ban).run("build", ok=False)
    assert ("built-in oct" in error, "in_worker" in error) == (True, True)


def test_a_seed_for_a_whole_file_or_class_reaches_each_tests_worker(course):
    code = "import random\ndef draw(): return random.random()"
    tests = """
    import random
    random.seed(5)

    @pytest.mark.parametrize("again", [0, 1])
    def test_file(again):
        expected = random.Random(5)
        assert [student.draw(), student.draw()] == [expected.random(), expected.random()]

    class TestClass(unittest.TestCase):
        @classmethod
        def setUpClass(cls): random.seed(6)
        def test_first(self): assert student.draw() == random.Random(6).random()
        def test_second(self): assert student.draw() == random.Random(6).random()
    """
    assert [test["output"] for test in course.add(code, tests).grade(code)["tests"]] == [""] * 4
    own_data = """
    import random
    random.seed(5)
    SECRET = random.random()
    def test_it(): assert student.draw() != SECRET
    """
    assert course.add(code, own_data).grade(code).failed == []


def test_no_test_finds_what_an_earlier_one_wrote(course):
    code = """
    import os, tempfile
    def f(change):
        found = sorted(os.listdir()), os.listdir(tempfile.gettempdir()), os.path.getsize(__file__)
        exec(change)
        return found
    """
    tests = """
    CHANGES = ["os.makedirs('a/b'); open('a/b/c', 'w')", "tempfile.mkstemp()", "os.mkdir('x', 0)"]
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
