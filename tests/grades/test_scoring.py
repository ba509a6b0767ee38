"""How each thing that a test can do turns into a row."""

import pytest

from support import gradescope, linux_only, make_zip, run_autograder, write

SOLUTION = "def f(x=0):\n    return x + 1\n"
BROKEN = "def f(x=0):\n    raise ValueError('no')\n"


def scores(results):
    return [(test.get("score"), test.get("max_score")) for test in results["tests"]]


def test_a_failing_class_setup_fails_that_class_only(course):
    tests = """
    class TestOne(unittest.TestCase):
        @classmethod
        def setUpClass(cls):
            student.f()
        @weight(1)
        def test_a(self): pass
        @weight(2)
        def test_b(self): pass
    @weight(4)
    def test_c(): pass
    """
    results = course.add(SOLUTION, tests).grade(BROKEN)
    assert scores(results) == [(0, 1), (0, 2), (4, 4)]
    assert results.text.count("ValueError: no") == 1


def test_a_failure_at_the_top_of_a_test_file_keeps_its_rows(course):
    tests = "START = student.f()\n@weight(2)\ndef test_a():\n    assert START == 1"
    results = course.add(SOLUTION, tests).grade(BROKEN)
    assert scores(results) == [(0, 2)]
    assert "ValueError: no" in results.text
    assert not results["extra_data"]["grader_fault"]


def test_subtests_skips_and_teardowns_keep_one_row_and_earn_nothing(course):
    tests = """
    class TestOne(unittest.TestCase):
        def tearDown(self):
            self.assertNotIn("teardown", self.id())
        @weight(1)
        def test_subtest(self):
            for x in range(3):
                with self.subTest(x=x):
                    self.assertNotEqual(student.f(x), 2)
        @weight(1)
        @unittest.skip("later")
        def test_skipped(self): pass
        @weight(1)
        @unittest.expectedFailure
        def test_expected(self): self.fail()
        @weight(1)
        def test_teardown(self): pass
    @weight(1)
    def test_fixture(subtests):
        with subtests.test():
            assert student.f() == 0
    """
    assert scores(course.add(SOLUTION, tests).grade(SOLUTION)) == [(0, 1)] * 5


def test_partial_credit(course):
    tests = """
    import functools, numpy
    def wrapped(test):
        return functools.wraps(test)(lambda *args, **kwargs: test(*args, **kwargs))
    @pytest.mark.parametrize("value", [2, None, 0, float("nan"), numpy.int64(3), 9, -1])
    @wrapped
    @partial_credit(4)
    def test_a(value, set_score):
        if value is not None:
            set_score(value)
    @partial_credit(4)
    def test_b(set_score=None):
        set_score(1.5)
        assert False
    """
    results = course.add(SOLUTION, tests).grade(SOLUTION)
    assert [score for score, _ in scores(results)] == [2, 4, 0, 0, 3, 4, 0, 1.5]


def test_small_weights_add_up_exactly(course):
    tests = "".join(f"@weight({w})\ndef test_{n}(): pass\n" for n, w in enumerate([0, 0.1, 0.2]))
    results = course.add(SOLUTION, tests + "def test_unweighted(): pass").grade(SOLUTION)
    assert (repr(results["score"]), scores(results)[-1]) == ("0.3", (None, None))


def test_points_scale_the_weights_of_a_tag(course):
    tests = "".join(f"@weight(1)\n@tags('t')\ndef test_{n}(): pass\n" for n in range(3))
    results = course.add(SOLUTION, tests, "[points]\nt = 10").grade(SOLUTION)
    assert (results["score"], [top for _, top in scores(results)]) == (10, [3.33, 3.34, 3.33])


@pytest.mark.parametrize("bug", ["undefined_name", "{}['key']", "1 / 0", "open('absent.csv')"])
def test_a_bug_in_a_test_is_the_graders_fault(course, bug):
    results = course.add(SOLUTION, f"@weight(1)\ndef test_a():\n    student.f()\n    {bug}").grade(
        SOLUTION
    )
    assert results["extra_data"]["grader_fault"]
    assert "autograder is at fault" in results["tests"][0]["output"]


def test_a_result_that_trips_the_test_is_the_students(course):
    course.add(SOLUTION, "@weight(1)\ndef test_a():\n    assert student.f() + 1 == 2")
    results = course.grade("def f(): pass")
    assert not results["extra_data"]["grader_fault"]
    assert "f(), which returned None" in results.text


@pytest.mark.slow
def test_limits_for_one_test(course):
    tests = """
    @weight(1)
    @checks.limits(seconds=20, output_kb=1)
    def test_patient(capsys):
        student.f()
        assert "output limit is 1KB" in capsys.readouterr().out
    @weight(1)
    def test_hasty():
        student.f()
    """
    slow = "import time\ndef f():\n    print('x\\n' * 5000)\n    time.sleep(2)"
    results = course.add(SOLUTION, tests, "[limits]\nseconds = 1").grade(slow)
    assert scores(results) == [(1, 1), (0, 1)]
    assert "time limit of 1 s" in results.text


@linux_only
def test_a_missing_data_file_is_the_graders_fault(dist, tmp_path):
    root = gradescope(tmp_path, dist / "hw03/hw03-autograder.zip", {"x.py": ""})
    (root / "source/assignment/data/sea_ice_data.csv").unlink()
    results = run_autograder(root)
    assert "autograder is at fault" in results["output"]
    assert "sea_ice_data.csv" in results["output"]
    assert sum(top for _, top in scores(results)) == 75


def test_there_are_results_even_if_python_cannot_start(dist, tmp_path):
    root = gradescope(tmp_path, dist / "hw03/hw03-autograder.zip", {"x.py": ""})
    python = write(tmp_path, {"bin/python3": "#!/bin/sh\nexit 1"}) / "bin/python3"
    python.chmod(0o755)
    assert run_autograder(root, python=python)["extra_data"]["grader_fault"]


def test_grade_says_why_there_is_no_grade(course, tmp_path):
    course.add(SOLUTION, "def test_a(): pass")
    course.grade(SOLUTION)  # Its first use reports progress too.
    other = make_zip(tmp_path / "other.zip", {"a": ""})
    for arguments, cause in [
        (["a", "absent"], "absent: No such file"),
        (["b", "solution/a"], "has no assignment b; there is a"),
        ([other, "solution/a"], "not an autograder zip"),
        (["a", "solution/a", "--only", "zzz"], "no check matches 'zzz'"),
    ]:
        error = course.run("grade", *arguments, ok=False)
        assert cause in error
        assert error.count("\n") == 1


def test_a_partial_score_is_never_left_without_a_word(course):
    tests = "@partial_credit(2)\ndef test_a(set_score): set_score(student.f(1))"
    assert "partial credit" in course.add(SOLUTION, tests).grade("def f(x): return x").text


@pytest.mark.parametrize("scope", ["function", "module"])
def test_a_crash_in_a_fixture_costs_only_the_tests_that_it_was_for(course, scope):
    tests = f"""
    @pytest.fixture(params=[1, 2, 3], scope="{scope}")
    def value(request): return student.f(request.param)
    @weight(1)
    def test_a(value): assert value > 1
    """
    results = course.add(SOLUTION, tests).grade(
        "import os\ndef f(x): return x - 1 and 9 or os._exit(3)"
    )
    assert scores(results) == [(0, 1), (1, 1), (1, 1)]
    assert "exit status 3" in results.text


def test_a_teardown_that_needs_an_ended_worker_leaves_nothing_for_later_tests(course):
    tests = """
    import os
    @pytest.fixture
    def rows(): return [1]
    @weight(1)
    def test_a(rows, monkeypatch):
        monkeypatch.setenv("LEFT", "over")
        monkeypatch.setattr(student, "other", 5)
        rows.append(student.f(1))
        student.f(2)
    @weight(2)
    def test_b(rows): assert rows == [1] and "LEFT" not in os.environ
    """
    course.add(f"{SOLUTION}other = f", tests)
    assert course.grade(f"{SOLUTION}other = f").full_marks
    results = course.grade("import os\ndef f(x): return x < 2 or os._exit(3)\nother = f")
    assert scores(results) == [(0, 1), (2, 2)] and "exit status 3" in results.text
