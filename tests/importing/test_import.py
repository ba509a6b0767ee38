"""`gradepack import`: a suite becomes an assignment that builds, and scores as it did."""

import json
import re
import subprocess
import sys
import zipfile
from functools import partial

import pytest

from autograder.importers import originals, suites
from autograder.model import config
from autograder.model.errors import UserError

from suite_support import PLAIN_TEST, RUN_TESTS, SOLUTION, STUB, UNITS
from support import contents, grade, linux_only, make_zip, write

pytestmark = [pytest.mark.slow, linux_only]
SCORED_TESTS = """
    import unittest
    from gradescope_utils.autograder_utils.decorators import partial_credit, visibility, weight
    from cases import CASES
    import calc

    class TestCalc(unittest.TestCase):
        @partial_credit(2)
        @visibility("visible")
        def test_bonus(self, set_score=None):
            "bonus"
            set_score(3 if calc.double(1) == 2 else -1)

        @partial_credit(4)
        def test_half(self, set_score=None):
            "half"
            set_score(calc.double(1))

        def test_unweighted(self):
            "unweighted"
            self.assertEqual(calc.double(1), 2)

        @weight(5)
        @unittest.skip("not this year")
        def test_skipped(self):
            self.fail()

    def make(number):
        @weight(1.5)
        def test(self):
            self.assertEqual(calc.double(number), 2 * number)
        test.__doc__ = f"case {number}"
        return test

    for number in CASES:
        setattr(TestCalc, f"test_case_{number}", make(number))
"""


def marks(results):
    return {t["name"]: (t["status"], t.get("score"), t.get("max_score")) for t in results["tests"]}


def test_an_autograder_zip_keeps_the_stock_runners_scores(course, tmp_path):
    files = {"run_tests.py": RUN_TESTS, "tests/test_calc.py": SCORED_TESTS, "units.py": UNITS}
    files |= {"tests/__init__.py": "", "tests/cases.py": "CASES = [0, 3]", "calc.py": SOLUTION}
    suite = write(tmp_path / "suite", files)
    source = make_zip(tmp_path / "old.zip", contents(suite))
    right = write(
        tmp_path / "right", {"calc.py": f"{SOLUTION}\n    def untested():\n        return 'key'"}
    )
    said = course.run("import", source, "a", "--solution", right)
    assert "Every test is isolated" in said
    assert "tests/test_calc.py::TestCalc::test_skipped" in said
    built = course.build()
    with zipfile.ZipFile(built.with_name("a-starter.zip")) as starter:
        assert b"def double(number):" in starter.read("calc.py")
        assert not re.search(rb"number \+ number|key", starter.read("calc.py"))
    assert "Read the starter" in said

    wrong = write(tmp_path / "wrong", {"calc.py": "def double(number):\n    return 0\n"})
    for submission, score in ((right, 8), (wrong, 0.5)):
        write(suite, contents(submission))
        stock = json.loads(
            subprocess.check_output([sys.executable, "-B", "run_tests.py"], cwd=suite)
        )
        ours = grade(built, submission)
        assert marks(ours) == marks(stock)
        assert ours["score"] == stock["score"] == score
    assert {t["name"] for t in ours["tests"] if t["visibility"] == "visible"} == {"bonus"}


def test_only_the_tests_that_need_a_worker_get_one(course, tmp_path):
    tests = """
        import glob, subprocess, sys
        import pytest
        from calc import double

        def test_plain():
            assert double(2) == 4

        def test_program():
            command = [sys.executable, "-c", "import calc; print(calc.double(4))"]
            assert subprocess.check_output(command, cwd="/autograder/source") == b"8\\n"

        def test_no_printing():
            assert double(0) == 0
            for name in glob.glob("/autograder/submission/calc*.py"):
                assert "print" not in open(name).read()

        @pytest.mark.xfail
        def test_some_day():
            assert double("a") == 0
    """
    files = {"test_calc.py": tests, "calc.py": STUB, "units.py": UNITS, "key/calc.py": SOLUTION}
    files["requirements.txt"] = "six>=1.5"
    files["test_later.py"] = "import pytest\npytest.skip(allow_module_level=True)\ndef test_a(): 1"
    suite = write(tmp_path / "suite", files)
    before = contents(suite)
    said = course.run("import", suite, "a", "--solution", suite / "key")
    assert contents(suite) == before
    assignment = course.root / "assignment/a"
    assert (assignment / "test_calc.py").read_bytes() == before["test_calc.py"]
    assert not any(b"number + number" in data for data in contents(assignment).values())
    chosen = config.load(assignment / "assignment.toml")
    assert sorted(chosen.in_worker) == [
        f"test_calc.py::test_{n}" for n in ("no_printing", "program")
    ]
    assert chosen.starter == ["calc.py", "units.py"]
    assert (chosen.requirements, chosen.limits) == (["six>=1.5"], config.Limits())
    assert "it uses a path in /autograder" in said
    assert "test_later.py" in said
    assert "Points: 1 isolated, 2 in_worker" in said

    noisy = write(tmp_path / "noisy", {"calc.py": "def double(n):\n    return 2 * n  # print\n"})
    results = grade("a", noisy, cwd=course.root)
    assert ([t["name"] for t in results.failed], results["score"]) == (["test_no_printing"], 2)


def test_a_refused_import_leaves_nothing_and_none_overwrites(course, tmp_path):
    tests = "import os, calc, reference\ndef test_same():\n"
    tests += "    assert calc.double(2) == reference.double(2)\n"
    files = {"test_calc.py": tests, "reference.py": SOLUTION, "units.py": UNITS}
    suite, solution = write(tmp_path / "suite", files), write(tmp_path / "s", {"calc.py": STUB})
    command = ("import", suite, "a", "--solution", solution)
    assert "the solution fails test_calc.py::test_same" in course.run(*command, ok=False)

    # In a worker, student code could read the copy of the solution.
    write(solution, {"calc.py": SOLUTION})
    write(suite, {"test_calc.py": f'{tests}    os.system("true")\n'})
    assert "reference.py, which looks like a solution" in course.run(*command, ok=False)
    assert list(course.root.iterdir()) == []

    write(suite, {"test_calc.py": tests})
    assert "Every test is isolated" in course.run(*command)
    assert "units.py" in config.load(course.root / "assignment/a/assignment.toml").starter
    before = contents(course.root)
    assert "already exists" in course.run(*command, ok=False)
    assert contents(course.root) == before


def test_time_limits_are_raised_for_a_solution_that_needs_it(course, tmp_path, monkeypatch):
    # With the usual ten seconds, the slow solution would have to be ten times as slow.
    monkeypatch.setattr(suites, "Config", partial(config.Config, limits=config.Limits(seconds=1)))
    slow = """
        import time

        def double(number):
            start = time.process_time()
            while time.process_time() < start + 0.5:
                pass
            return 2 * number
    """
    suite = write(tmp_path / "suite", {"test_calc.py": PLAIN_TEST})
    suites.adopt(course.root, "a", suite, write(tmp_path / "slow", {"calc.py": slow}), print)
    assert config.load(course.root / "assignment/a/assignment.toml").limits.seconds >= 3


def test_the_memory_limit_is_raised_for_a_solution_that_needs_it(course, tmp_path):
    large = "def double(number):\n    return len(b'x' * (500 << 20)) and 2 * number\n"
    suite = write(tmp_path / "suite", {"test_calc.py": PLAIN_TEST})
    suites.adopt(course.root, "a", suite, write(tmp_path / "large", {"calc.py": large}), print)
    chosen = config.load(course.root / "assignment/a/assignment.toml")
    assert (chosen.limits.memory_mb, chosen.in_worker) == (1200, [])


def test_a_suite_under_any_name_that_runs_a_script_as_a_command(course, tmp_path):
    tests = (
        "from subprocess import getoutput\ndef test_it(): assert getoutput('./greet.py') == 'hi'"
    )
    right = write(tmp_path / "right", {"greet.py": "#!/usr/bin/env python3\nprint('hi')\n"})
    suite = write(tmp_path / "suite", {"sample_checks.py": tests})
    said = course.run("import", suite, "a", "--solution", right)
    assert "The solution earns 1 of 1, and the starter 0" in said


def test_a_version_that_cannot_be_installed_is_dropped_with_a_note(course, tmp_path):
    files = {"test_calc.py": PLAIN_TEST, "requirements.txt": "six==0.0.0.1"}
    right = write(tmp_path / "right", {"calc.py": "import six\ndouble = lambda n: 2 * n\n"})
    said = course.run("import", write(tmp_path / "suite", files), "a", "--solution", right)
    assert config.load(course.root / "assignment/a/assignment.toml").requirements == ["six"]
    assert "could not be installed with these as they were:\n  six==0.0.0.1" in said


def test_a_version_that_only_an_older_pytest_allows_costs_no_other_its_version(course, tmp_path):
    frozen = "six==1.16.0\npackaging==19.0\npy==1.10.0"
    files = {"test_calc.py": PLAIN_TEST, "requirements.txt": frozen}
    right = write(tmp_path / "right", {"calc.py": "import six\ndouble = lambda n: 2 * n\n"})
    course.run("import", write(tmp_path / "suite", files), "a", "--solution", right)
    chosen = config.load(course.root / "assignment/a/assignment.toml")
    assert chosen.requirements == ["six==1.16.0", "packaging"]


def test_bad_input_is_named(course, tmp_path):
    suite = write(tmp_path / "suite", {"test_calc.py": PLAIN_TEST})
    other = write(tmp_path / "other", {"other.py": SOLUTION})
    master = write(tmp_path / "master", {"hw.ipynb": '{"metadata": {"nbgrader": {}}}'})
    for arguments, message in [
        ((suite, "a"), "needs --solution"),
        ((master, "a", "--solution", other), "leave out --solution"),
        ((make_zip(tmp_path / "o.zip", {"otter_config.json": ""}), "a"), "neither a suite nor"),
        ((tmp_path / "absent", "a", "--solution", other), "absent does not exist"),
        ((other, "a", "--solution", other), "has no unittest or pytest tests"),
        ((suite, "a", "--solution", other), "after --require:\n  calc"),
        ((tmp_path, "a", "--solution", other), "would be written inside"),
    ]:
        assert message in course.run("import", *arguments, ok=False)
    assert list(course.root.iterdir()) == []


def test_a_zip_is_unwrapped_and_cannot_lead_out_of_its_folder(tmp_path):
    wrapped = make_zip(tmp_path / "a.zip", {"hw/test_a.py": "", "__MACOSX/hw/._test_a.py": ""})
    assert originals.read(wrapped) == {"test_a.py": b""}
    with pytest.raises(UserError, match="must be a path inside"):
        originals.read(make_zip(tmp_path / "b.zip", {"../test_a.py": ""}))


def test_what_the_runner_does_is_kept_or_named(course, tmp_path):
    script = """#!/bin/bash
        mkdir /autograder/source/inbox && cp /autograder/submission/* /autograder/source/inbox
        cd /autograder/source
        wc -l inbox/calc.py > /tmp/lines
        /usr/bin/python3 run_tests.py > /autograder/results/results.json
        python3 rescore.py
    """
    rescore = """
        import json
        results = json.load(open(path := "/autograder/results/results.json"))
        results["tests"][0] |= {"score": 7, "max_score": 7, "visibility": "hidden"}
        results["tests"].append({"name": "style", "score": 2, "max_score": 2})
        json.dump({"tests": results["tests"]}, open(path, "w"))
    """
    tests = """
        import os, sys, unittest
        from gradescope_utils.autograder_utils.decorators import weight
        from gradescope_utils.autograder_utils.files import check_submitted_files
        from inbox import calc

        class Calc(unittest.TestCase):
            def test_a_secret_file(self):
                self.assertEqual(calc.total("secret.txt"), 5)

            @weight(1)
            def test_buffered(self):
                calc.show(2)
                self.assertEqual(sys.stdout.getvalue(), "2\\n")

            @weight(1)
            def test_file(self):
                self.assertEqual(calc.total("open.txt"), 3)

            @weight(0.5)
            def test_present(self):
                self.assertEqual(check_submitted_files(["calc.py"]), [])
                top = "/autograder"
                self.assertIn("calc.py", os.listdir(os.path.join(top, "submission")))

        def test_that_unittest_ignores():
            assert False
    """
    calc = "def show(n):\n    print(n)\n\ndef total(path):\n    return int(open(path).read())\n"
    files = {"run_autograder": script, "rescore.py": rescore, "tests/test_calc.py": tests}
    files |= {"run_tests.py": RUN_TESTS.replace("after_published", "visible"), "README.md": "Add."}
    suite = write(tmp_path / "suite", files | {"secret.txt": "5", "open.txt": "3"})
    right = write(tmp_path / "right", {"calc.py": calc})
    said = course.run("import", suite, "a", "--solution", right)
    for lost in ("wc -l", "python3 rescore.py", "'style' (2 points)", "9.5, not 11.5", "ignores"):
        assert lost in said
    chosen = config.load(course.root / "assignment/a/assignment.toml")
    assert (chosen.starter, chosen.supplied) == (["inbox/calc.py", "README.md"], ["open.txt"])
    assert "tests/test_calc.py::Calc::test_file" not in chosen.in_worker
    results = grade("a", right, cwd=course.root)
    assert results["score"] == 9.5
    assert [t["max_score"] for t in results["tests"] if t["visibility"] == "hidden"] == [7]


def test_a_stub_that_earns_a_point_is_handed_out_and_patches_see_only_the_student(course, tmp_path):
    tests = """
        import functools
        from unittest.mock import patch
        import pytest
        import calc
        from calc import one

        @pytest.mark.points(1)
        def test_nothing():
            assert not calc.fold([0])

        @pytest.mark.points(2)
        def test_folds():
            with patch("calc.functools.reduce", wraps=functools.reduce) as spy:
                calc.fold([2, 3])
            spy.assert_called()

        @pytest.mark.points(3)
        def test_uses_one():
            with patch("calc.one", wraps=one) as spy:
                assert calc.fold([2]) == 2
            spy.assert_called()
    """
    start = "import functools\n\ndef one():\n    return 1\n\ndef fold(values):\n"
    suite = write(tmp_path / "suite", {"test_calc.py": tests, "calc.py": f"{start}    pass\n"})
    answer = f"{start}    return functools.reduce(int.__mul__, values, one())\n"
    said = course.run(
        "import", suite, "a", "--solution", write(tmp_path / "s", {"calc.py": answer})
    )
    assert "Every test is isolated" in said
    assert "earns points in:\n  test_calc.py::test_nothing\n" in said
    assert (course.root / "assignment/a/calc.py").read_text() == f"{start}    pass\n"
    other = write(tmp_path / "other", {"calc.py": f"{start}    return values[0] * one()\n"})
    assert grade("a", other, cwd=course.root)["score"] == 4


def test_a_runner_that_is_a_package_is_run_and_is_not_submitted(course, tmp_path):
    main = "import unittest\nunittest.main(None, testRunner=unittest.TextTestRunner, buffer=True)"
    test = """
        import unittest, lib.calc, tools.output

        class A(unittest.TestCase):
            def test_a(self):
                lib.calc.show()
                self.assertEqual(tools.output.printed(), "1\\n")
    """
    files = {"tools/__main__.py": main, "tools/__init__.py": "from . import base"}
    files["tools/base.py"] = "import unittest\nclass Quiet(unittest.TextTestRunner): pass"
    files["tools/output.py"] = "import sys\ndef printed():\n    return sys.stdout.getvalue()"
    files |= {"lib/checks/test_a.py": test, "lib/calc.py": "def show():\n    print(1)"}
    both = write(tmp_path / "both", files | {"lib/__init__.py": "", "lib/checks/__init__.py": ""})
    course.run("import", both, "a", "--solution", both)
    chosen = config.load(course.root / "assignment/a/assignment.toml")
    assert (chosen.submit, chosen.stock.buffered) == (["lib/calc.py"], True)


CASE = """
    import unittest
    import calc

    class Case(unittest.TestCase):
        def __init__(self, method, number=0):
            super().__init__(method)
            self.number = number

        def test_small(self):
            self.assertLess(self.number, calc.limit())

        def test_unused(self):
            self.fail()
"""
LOAD_TESTS = """
    def load_tests(loader, tests, pattern):
        return unittest.TestSuite(Case("test_small", number) for number in range(3))
"""
ASSEMBLING_SCRIPT = """
    import argparse, unittest
    from gradescope_utils.autograder_utils.json_test_runner import JSONTestRunner
    from test_cases import Case

    if __name__ == "__main__":
        argparse.ArgumentParser().parse_args()
        first = unittest.TestSuite([Case("test_small")])
        assert unittest.TextTestRunner().run(first).wasSuccessful()
        suite = unittest.TestSuite()
        for number in (1, 2):
            suite.addTest(Case("test_small", number))
        with open("/autograder/results/results.json", "w") as results:
            JSONTestRunner(stream=results).run(suite)
"""


@pytest.mark.parametrize(
    "more", [{"test_cases.py": CASE + LOAD_TESTS}, {"run.py": ASSEMBLING_SCRIPT}]
)
def test_tests_that_code_assembles_are_graded(course, tmp_path, more):
    suite = write(tmp_path / "suite", {"test_cases.py": CASE} | more)
    right = write(tmp_path / "right", {"calc.py": "def limit():\n    return 3\n"})
    assert "Tests            3," in course.run("import", suite, "a", "--solution", right)
    results = grade("a", write(right, {"calc.py": "def limit(): return 2"}), cwd=course.root)
    assert [test["score"] for test in results["tests"]] == [1, 1, 0]


def test_the_post_processor_of_a_script_that_assembles_the_tests_is_named(course, tmp_path):
    script = """
        import unittest, test_cases
        from gradescope_utils.autograder_utils.json_test_runner import JSONTestRunner
        suite = unittest.TestSuite([test_cases.Case("test_small")] * 2)
        JSONTestRunner(post_processor=len).run(suite)
    """
    suite = write(tmp_path / "suite", {"test_cases.py": CASE, "run.py": script})
    write(suite, {"run_autograder": "cd source; cp ../submission/* .; python3 run.py"})
    right = write(tmp_path / "right", {"calc.py": "def limit():\n    return 3\n"})
    said = course.run("import", suite, "a", "--solution", right)
    assert "Tests            2," in said and "post_processor in source/run.py" in said
    assert (course.root / "assignment/a/run.py").exists()


def test_a_script_that_assembles_some_tests_offers_its_others_once(course, tmp_path):
    plain = "import calc, unittest\nclass A(unittest.TestCase):\n    def test_a(self):\n"
    plain += "        assert calc.limit() and not __import__('os').system('true')"
    script = ASSEMBLING_SCRIPT.replace('Case("test_small")', '__import__("plain").A("test_a")')
    suite = write(tmp_path / "suite", {"test_cases.py": CASE, "plain.py": plain, "run.py": script})
    right = write(tmp_path / "right", {"calc.py": "def limit():\n    return 3\n"})
    assert "Tests            3," in course.run("import", suite, "a", "--solution", right)


def test_a_classroom_repository_with_an_exercise_in_each_folder(course, tmp_path):
    test = "from main import f\n\ndef test_f():\n    assert f() == {!r}\n"
    code = "def f():\n    return {!r}\n"
    suite = {f"{name}/test_main.py": test.format(name) for name in "ab"}
    suite["run_autograder"] = (
        "cp -R submission/. source; for d in a b; do (cd source/$d; pytest); done"
    )
    suite[".github/classroom/autograding.json"] = '{"tests": [{"comparison": "included"}]}'
    solution = write(tmp_path / "sol", {f"{name}/main.py": code.format(name) for name in "ab"})
    said = course.run("import", write(tmp_path / "suite", suite), "hw", "--solution", solution)
    assert "The solution earns 2 of 2" in said
    assert "  cd source/a\n  cd source/b\n" in said
    assert "not kept. See:\n  .github/classroom/autograding.json" in said
    write(solution, {"b/main.py": code.format("a")})
    assert [test["score"] for test in grade("hw", solution, cwd=course.root)["tests"]] == [1, 0]


def test_a_test_of_very_many_calls_gets_a_worker(course, tmp_path):
    many = "def test_many():\n    assert all(double(n) == 2 * n for n in range(10**6))\n"
    many += "def test_after():\n    assert double(3) == 6\n"
    units = f"{UNITS}def unused():\n    import not_installed\n"  # That stops no import.
    suite = write(tmp_path / "suite", {"test_calc.py": f"{PLAIN_TEST}{many}", "units.py": units})
    course.run("import", suite, "hw", "--solution", write(tmp_path / "sol", {"calc.py": SOLUTION}))
    settings = config.load(course.root / "assignment/hw/assignment.toml")
    assert (settings.in_worker, settings.limits) == (["test_calc.py::test_many"], config.Limits())


def test_it_stays_isolated_if_it_uses_a_reference_solution(tmp_path, monkeypatch):
    seen = []
    monkeypatch.setattr(suites._SuiteDraft, "_attempt", lambda d: seen.append(d._source) or "Done")
    right = write(tmp_path / "sol", {"calc.py": SOLUTION})
    for name, more in (("a", ""), ("b", "import solution\n")):
        files = {"test_calc.py": more + PLAIN_TEST, "units.py": UNITS, "solution.py": SOLUTION}
        suites.adopt(tmp_path, name, write(tmp_path / f"old_{name}", files), right, print)
    assert [source.moves_slow_tests for source in seen] == [True, False]
