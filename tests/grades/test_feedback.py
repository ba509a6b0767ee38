"""What a student is told about causes, and the slips that cost nothing."""

import ast

import pytest
from hypothesis import given
from hypothesis import strategies as st

from autograder.model.presentation import to_gradescope
from autograder.model.results import Grade, GradedTest, Row
from autograder.worker import unused_imports

from support import grade, write

PROGRAM = """\
import sys
def double(x):
    return x * 2
def triple(x):
    return x * 3
if __name__ == "__main__":
    print(double(5) if sys.argv[1] == "double" else triple(5))
"""
PROGRAM_TESTS = """
@checks.mistake("student.double", "That squares it.")
def squares(x):
    return x * x
@pytest.mark.parametrize("x", [3, 4])
def test_double(x):
    checks.expect(student.double, x)
def test_calls_it():
    assert checks.run("student.py", "double").stdout == "10\\n"
def test_calls_another():
    assert checks.run("student.py", "triple").stdout == "15\\n"
def test_knows_the_cause():
    if checks.run("student.py", "double").stdout != "10\\n":
        raise checks.Fault("Print ten.")
def test_only_one_run_does():
    first, _ = checks.run("student.py", "triple"), checks.run("student.py", "double")
    assert first.stdout == "15\\n"
"""


def test_a_pointer_needs_a_call_and_no_known_cause_and_each_cause_is_given_once(course):
    wrong = PROGRAM.replace("x * 2", "x * x").replace("x * 3", "x * 4")
    results = course.add(PROGRAM, PROGRAM_TESTS).grade(wrong)
    assert len(results.failed) == 6
    pointed = [test["name"] for test in results.failed if "may follow from" in test["output"]]
    assert pointed == [results.row("calls_it")["name"]]
    assert results.text.count("That squares it.") == 1
    title, *cause = results["output"].split("\n")
    assert title.startswith("Fix first: ")
    assert cause[:3] == ["double(3)", "returned 9; expected 6.", "That squares it."]


HELPER = "def double(x):\n    return x * 2\n"
IMPORT_TESTS = """
def test_function():
    assert student.double(2) == 4
def test_import():
    assert not checks.import_effects("student").fault
def test_program():
    checks.run("student.py").check()
"""


def test_an_import_of_a_missing_package_costs_points_only_if_it_is_used(course):
    course.add(HELPER, IMPORT_TESTS)
    guarded = "try:\n    import absent_too\n    1 / 0\nexcept ImportError:\n    pass\n"
    unused = course.grade(f"import os, absent.plots as plots\n{guarded}{HELPER}os.getcwd()")
    assert unused.full_marks
    assert "student.py, line 1, imports absent," in unused["output"]
    assert "absent_too" not in unused["output"]

    used = course.grade(f"import absent\n{HELPER}def plot():\n    absent.plot()")
    assert len(used.failed) == 2
    assert "No module named 'absent'" in used.text
    assert "skipped" not in used.text

    assert "gets double from helpers" in course.grade("from helpers import double").text


@pytest.mark.parametrize(
    ("source", "packages"),
    [
        ("import absent.a\nfrom other import b as c\nb = 1", ["absent", "other"]),
        ("import absent.a\nabsent.a.f()", []),
        ("from absent import a, b\ndef f(x: b): pass", []),
        ("from absent import *", []),
        ("from . import absent", []),
        ("from absent import a\n__all__ = ['a']", []),
        ("import absent\neval(input())", []),
        ("def f():\n    import absent", []),
    ],
)
def test_which_imports_are_unused(source, packages):
    assert [package for _, package in unused_imports.find(ast.parse(source))] == packages


NAMES = st.from_regex("zz[a-c]", fullmatch=True)


@given(st.lists(NAMES, min_size=1, max_size=3), st.lists(NAMES, max_size=2), st.booleans())
def test_a_file_fails_exactly_when_it_uses_a_missing_import(imported, used, with_crlf):
    lines = [
        '"""Doc."""',
        f"import math, {', '.join(imported)}",
        f"f = lambda: [{', '.join(used)}]",
    ]
    source = b"\xef\xbb\xbf" + ("\r\n" if with_crlf else "\n").join(lines).encode()
    code, names = unused_imports.skipping_missing(compile(source, "f.py", "exec"), source), {}
    if set(imported) & set(used):
        with pytest.raises(ModuleNotFoundError) as caught:
            exec(code, names)
        assert caught.traceback[-1].lineno + 1 == 2
    else:
        exec(code, names)
        assert (names["__doc__"], names["math"].floor(1.5)) == ("Doc.", 1)


def test_a_run_can_start_from_what_another_left(course):
    program = """
    import os
    if __name__ == "__main__":
        os.makedirs("out/logs", exist_ok=True)
        with open("out/logs/runs", "a+") as log:
            log.write("x")
            print(log.tell())
    """
    tests = """
    def test_second():
        first = checks.shared_run("first").check()
        assert checks.run("student.py", after=first).check().stdout == "2\\n"
    def test_fresh():
        assert checks.run("student.py").check().stdout == "1\\n"
    """
    course.add(program, tests, '[runs.first]\ncommand = "student.py"')
    assert course.grade(program).full_marks


def test_a_text_file_needs_its_words_in_answers(course, tmp_path):
    question = "Why is the sky blue, and why is the sea blue too?\n"
    answers = {
        "enough": f"{question}Air scatters blue light the most.",
        "chinese": f"{question}因为空气散射蓝光",
        "name": f"# Sky\n{question}**Student name:** A B Student\r\nE-mail: a.b@c.edu\nScattering.",
    }
    write(
        course.root,
        {
            "assignment/a/assignment.toml": f'title = "A"\nsubmit = {[f"{n}.md" for n in answers]}',
            "assignment/a/test_a.py": f"""
                import pytest
                from autograder import checks
                @pytest.mark.parametrize("name", {list(answers)})
                def test_filled_in(name):
                    checks.check_filled_in(name + ".md", words=6)
                """,
            **{
                f"solution/a/{name}.md": f"{question}<!-- BEGIN SOLUTION -->\nShort waves of light "
                "bounce off molecules.\n<!-- END SOLUTION -->\n"
                for name in answers
            },
        },
    )
    work = write(tmp_path / "work", {f"{name}.md": text for name, text in answers.items()})
    (failed,) = grade("a", work, cwd=course.root).failed
    assert "name.md has no answers, or next to none: 1 word beyond" in failed["output"]


def test_a_spy_sees_only_the_calls_that_the_function_makes(course):
    code = """
    import dataclasses, os
    ORDER = sorted("ba")
    @dataclasses.dataclass
    class Box:
        size: int
    def without(items, callback): return callback(items[:1])
    def with_both(items): return len(sorted(items)), os.listdir()
    """
    tests = """
    from student import Box, with_both, without
    def counts(names, *call):
        return [len(calls) for calls in checks.spy(names, *call).values()]
    def test_without():
        assert counts(["builtins.sorted", "builtins.len"], without, [2, 1], lambda x: x) == [0, 0]
    def test_with(): assert counts(["builtins.len", "os.listdir"], with_both, [2, 1]) == [1, 1]
    def test_generated(): assert counts(["student.Box"], Box, 1) == [1]
    """
    assert [test["output"] for test in course.add(code, tests).grade(code)["tests"]] == [""] * 3


def test_a_name_is_called_missing_only_in_a_test_that_uses_it(course):
    tests = """
    from student import Empty, _helper
    def test_raising():
        with pytest.raises(Empty): student.g()
    def test_length(): assert len(student.f()) == 1
    def test_helper(): assert _helper() == 1
    """
    rest = "def _helper(): return 1\nclass Empty(Exception): pass\ndef g(): raise Empty"
    course.add(f"def f(): return [1]\n{rest}", tests)
    raising, length, helper = course.grade(f"def f(): return 1\n{rest}")["tests"]
    assert "object of type 'int' has no len()" in length["output"]
    assert raising["status"] == helper["status"] == "passed"
    raising, length, helper = course.grade("def f(): return 1")["tests"]
    assert "object of type 'int' has no len()" in length["output"]
    assert "does not define Empty" in raising["output"]
    assert "does not define _helper" in helper["output"]


def test_a_wrong_property_is_not_blamed_on_a_method_that_returns_nothing(course):
    code = "class Box:\n    size = 0\n    def add(self, n): self.size += n\n"
    tests = "@weight(1)\ndef test_a():\n    (box := student.Box()).add(2)\n    assert box.size == 2"
    text = course.add(code, tests).grade(code.replace("+=", "-=")).text
    assert "The last call was add(2), and the check then" in text and "None" not in text
    course.add("def f(): return 1", "@weight(1)\ndef test_a(): assert student.f() == 1")
    assert "which returned None" in course.grade("def f(): print(1)").text


def test_a_name_that_a_failed_import_left_unset_is_traced_to_that_failure(course):
    course.add("def f(): return 1", "@weight(1)\ndef test_a(): assert student.f() == 1")
    code = "TEXT = open('/Users/me/a.txt').read()\nSIZE = len(TEXT)\ndef f(): return SIZE\n"
    output = course.grade(code).row("test_a")["output"]
    assert "SIZE was never set" in output and "FileNotFoundError" in output and "line 1" in output
    results = course.grade(code.replace("return SIZE", "return OTHER"))
    assert "never set" not in results.text and "/Users/me/a.txt" in results["output"]


def test_a_test_that_trips_over_a_changed_argument_says_which_call_changed_it(course):
    tests = "@weight(1)\ndef test_a():\n    row = {'a': 1}\n    assert student.f(row) == row['a']"
    course.add("def f(row): return row['a']", tests)
    assert "your f changed the dict" in course.grade("def f(row): return row.pop('a')").text
    assert "changed" not in course.grade("def f(row): return 2").text


def test_a_plain_assert_is_told_without_addresses_paths_or_whole_tables(course):
    tests = """
    import os
    @weight(1)
    def test_a(): assert os.path.isabs(student.f(os.path.abspath("a.txt")))
    @weight(1)
    def test_b(): assert len(student.f("b").split()) == 1
    """
    course.add("def f(text): return text", tests)
    results = course.grade("def f(text): return 'a\\n' * 9")
    assert "f('a.txt')" in results.row("test_a")["output"]
    assert "The check was at: def test_a(): assert os.path" in results.row("test_a")["output"]
    assert not any(noise in results.text for noise in ("0x", "<module", "gradepack-run"))


def test_the_last_call_is_the_tests_and_not_its_teardowns(course):
    tests = """
    @pytest.fixture
    def opened():
        yield
        student.close()
    @weight(1)
    def test_a(opened): assert student.f() == 1
    """
    course.add("def f(): return 1\ndef close(): pass", tests)
    assert "The last call was f()" in course.grade("def f(): return 2\ndef close(): pass").text


def test_a_mistake_is_named_only_if_it_fits_every_call_that_may_be_known(course):
    tests = """
    @checks.mistake("student.double", "You squared it.")
    def squares(x): return x * x
    @weight(1)
    def test_one(): assert student.double(0) == 0
    @weight(1)
    def test_two(): checks.expect(student.double, 3)
    @weight(1)
    @visibility("after_published")
    def test_hidden(): checks.expect(student.double, 4); checks.expect(student.double, 5)
    """
    course.add("def double(x): return 2 * x", tests)

    def advised(results):
        code = f"def double(x): return {dict(zip((0, 3, 4, 5), results, strict=True))}[x]"
        rows = course.grade(code)["tests"]
        return [
            row["name"] for row in rows if "squared" in row["output"] or "Same" in row["output"]
        ]

    assert len(advised([0, 9, 16, 25])) == 2
    assert advised([1, 9, 16, 25]) == []
    (only,) = advised([0, 9, 8, 25])  # A hidden call changes only hidden feedback.
    assert "test_two" in only


def test_a_later_test_withdraws_a_mistake_only_from_rows_that_are_shown_with_it():
    def row(visibility, **fields):
        return Row(GradedTest("a.py::a", "a", 1, visibility=visibility), **fields)

    named = {"message": "f(3) returned 9.\nYou squared it.", "mistake": "f: sq", "cause": "f: sq"}
    grade = Grade([row("visible", **named), row("hidden", **named)])
    grade.withdraw_mistakes(row("hidden", refutes={"f: sq": "You squared it."}))
    assert [each.mistake for each in grade.rows] == ["f: sq", ""]
    assert grade.rows[1].message == "f(3) returned 9."


def test_the_top_names_each_other_cause_once_and_counts_the_passes():
    def row(name, visibility="visible", **fields):
        return Row(GradedTest(f"a.py::{name}", name, 1, visibility=visibility), **fields)

    rows = [row("a", score=1, passed=True), row("b", message="Oops.", cause="x")]
    rows += [row("c", cause="x"), row("d"), row("e", "hidden")]
    top = to_gradescope(Grade(rows))["output"]
    assert top == "Fix first: b\nOops.\n\nThen: d\n1 of 4 visible checks passed."
