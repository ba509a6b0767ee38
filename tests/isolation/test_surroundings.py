"""State that a test sets, such as a seed or a filter, reaches the worker or is refused."""

import pytest

STATEFUL = """
import os, random, warnings
import numpy as np

def draws(): return random.random(), np.random.rand()
def look(): return os.path.basename(os.getcwd()), os.environ.get("COLOUR")
def overflow(): return np.exp(np.float64(1000))
def warn(): warnings.warn("old", DeprecationWarning)
def order(): return sorted([2, 1])
"""


@pytest.mark.slow
def test_state_that_a_test_sets_reaches_the_worker_or_is_refused(course):
    tests = """
    import random, warnings
    import numpy as np

    def test_seeds():
        for _ in range(2):
            random.seed(5), np.random.seed(5)
            assert student.draws() == (random.random(), np.random.rand())

    def test_a_seed_for_the_tests_own_data_stays_secret():
        random.seed(7)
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


def test_a_seed_for_a_whole_file_or_class_applies_afresh_to_each_test(course):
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


def test_capsys_does_not_see_what_is_logged(course):
    tests = """
    @weight(1)
    def test_a(capsys):
        student.f()
        assert capsys.readouterr().err == ""
    """
    course.add("def f(): pass", tests)
    logs = "import logging\nlogging.basicConfig()\ndef f(): logging.warning('careful')"
    assert course.grade(logs).full_marks
    assert course.grade("import sys\ndef f(): print('careful', file=sys.stderr)")["score"] == 0
