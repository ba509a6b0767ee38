"""What a command shows while it works, and the work that a second build does not repeat."""

import contextlib
import fcntl
import os
import pty
import struct
import subprocess
import termios

import pytest

from autograder.builder import zips
from autograder.builder.course import Source
from autograder.model.errors import UserError

from support import command, edit, environment, write

SOLUTION = "def f():\n    # BEGIN SOLUTION\n    return 1\n    # END SOLUTION\n"
TESTS = "@weight(1)\ndef test_f(): assert student.f() == 1\n"
EXAMPLE = """[{name}]
fails = ["test_f"]
edits = [{{ file = "student.py", old = "return 1", new = "return {value}" }}]
"""


def on_a_terminal(course, *args):
    """What a command writes to standard error."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    options = {"cwd": course.root, "env": environment(), "stderr": theirs}
    with subprocess.Popen(command(*args), stdout=subprocess.DEVNULL, **options) as process:
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):  # Linux ends a terminal's input with an error.
            while data := os.read(ours, 1000):
                shown += data
    os.close(ours)
    assert process.returncode == 0, shown
    return shown.decode()


def test_slow_work_gets_a_bar_on_a_terminal_and_none_in_a_log(course):
    course.add(SOLUTION, f"{TESTS}def test_slow():\n    import time; time.sleep(3)")
    shown = on_a_terminal(course, "grade", "a", "solution/a")
    assert " 1 of 2, 00:0" in shown
    assert not shown.split("\r")[-2].strip()  # The bar is wiped out at the end.
    logged = subprocess.run(
        command("grade", "a", "solution/a"), cwd=course.root, env=environment(), capture_output=True
    )
    assert (logged.returncode, logged.stderr) == (0, b"")


def test_a_build_grades_again_only_what_could_have_changed(course):
    def gradings():
        totals = [0]
        out = course.root / "dist"
        zips.build(Source(course.root, "a"), out, print, lambda *step: totals.append(step[2]))
        return max(totals)

    course.add(
        SOLUTION, TESTS, 'starter = ["student.py", "a.md"]\n[documents]\n"a.md" = "templates/a.md"'
    )
    examples = course.root / "solution/a/examples/wrong.toml"
    two = EXAMPLE.format(name="two", value=2) + EXAMPLE.format(name="three", value=3)
    write(course.root, {"assignment/a/templates/a.md": "Begin.", examples: two})
    assert gradings() == 5  # These are the solution twice, the starter, and both examples.
    write(course.root, {"assignment/a/templates/a.md": "Begin early."})
    assert gradings() == 2
    edit(examples, "return 3", "return 4")
    assert gradings() == 3
    edit(examples, "return 4", "return 1.0")
    for _ in range(2):  # A proof that failed is not remembered.
        with pytest.raises(UserError, match="passed, but should fail"):
            gradings()
    edit(examples, "return 1.0", "return 4")
    edit(course.root / "assignment/a/test_a.py", "== 1", "in (1, 2)")
    with pytest.raises(UserError, match=r"\[two\] was not graded as it says"):
        gradings()
