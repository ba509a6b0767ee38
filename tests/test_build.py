"""The build: what it proves, what it refuses, and what it leaves alone."""

import os
import subprocess
import zipfile
from importlib import metadata

import pytest

from support import PROJECT, contents, edit, grade, unzip, write


@pytest.fixture
def made(course):
    course.run("new", "a")
    return course


@pytest.mark.parametrize("options", [[], ["--notebook"]])
def test_a_new_assignment_builds_at_once(course, options):
    course.run("new", "week-1", *options)
    output = course.run()
    assert "0 right, 1 wrong" in output
    assert all(
        word in output for word in ("Autograder points", "Manual rubric", "Ubuntu 22.04", "0.75 GB")
    )
    assert "already exists" in course.run("new", "week-1", ok=False)


def test_only_a_change_makes_it_build_again(made):
    made.run("build")
    assert "up to date" in made.run("build")
    (made.root / "dist/a/a-starter.zip").write_text("damaged")
    assert "is built" in made.run("build")
    edit(made.root / "assignment/a/test_hidden.py", "@weight(2)", "@weight(5)")
    assert "Autograder points   6" in made.run("build")


LEAK = '    """Try: return (ordered[middle] + ordered[-middle - 1]) / 2, '
HIDDEN = '\n"""The median of an even number of values"""\nexpect(summary.median, [10, 2, 4, 6])'
HIDDEN += "  # The solution gives the expected value.\n"


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        ("solution/a/summary.py", "// 2", "// 9", "solution/a fails tests.py::TestMedian"),
        (
            "solution/a/summary.py",
            "    # END SOLUTION\n",
            "",
            "summary.py, line 6: BEGIN SOLUTION has no END",
        ),
        (
            "solution/a/summary.py",
            "    # BEGIN",
            "    if len(values) == 3:\n        return 3\n    # BEGIN",
            "starter earns 1",
        ),
        ("solution/a/summary.py", '    """Return', LEAK, "holds text from a solution block"),
        ("solution/a/summary.py", "def median(", "def median((", "summary.py, line 4"),
        (
            "assignment/a/tests.py",
            "    unittest.main(verbosity=2)",
            f"    pass\n'''{HIDDEN}'''",
            "the hidden test test_even_length",
        ),
        (
            "assignment/a/assignment.toml",
            '"tests.py"]',
            '"tests.py", "test_hidden.py"]',
            "has hidden tests",
        ),
        (
            "assignment/a/assignment.toml",
            '"tests.py"]',
            '"test.py"]',
            "assignment.toml: it lists test.py",
        ),
        (
            "assignment/a/assignment.toml",
            '# requirements = ["scipy>=1.11"]',
            'requirements = ["absent-package"]',
            "requires absent-package, but it is not installed",
        ),
        (
            "assignment/a/assignment.toml",
            '# system_packages = ["graphviz"]',
            'system_packages = ["absent-tool"]',
            "system package absent-tool",
        ),
        (
            "assignment/a/test_hidden.py",
            "import summary ",
            "import jinja2, summary ",
            "add Jinja2 to requirements",
        ),
        ("assignment/a/test_hidden.py", "@weight(2)", "@weight(2) +", "test_hidden.py, line"),
        (
            "assignment/a/test_hidden.py",
            '"after_published"',
            '"later"',
            "visibility must be one of",
        ),
        (
            "solution/a/examples/examples.toml",
            '["test_even_length"]',
            "[]",
            "[upper_middle_value] was not graded as it says",
        ),
        ("solution/a/examples/examples.toml", "two middle", "three middle", "does not say"),
        ("solution/a/examples/examples.toml", '"(ordered', '"(sorted', "0 times"),
    ],
)
def test_a_failed_build_names_the_cause_and_keeps_the_earlier_zips(made, file, old, new, cause):
    earlier = contents(
        write(made.root / "dist", {"a/a-starter.zip": "1", "a/a-autograder.zip": "2"})
    )
    edit(made.root / file, old, new)
    assert cause.lower() in made.run("build", ok=False).lower()
    assert contents(made.root / "dist") == earlier


def test_requirements_reach_the_zip_pinned(made):
    config = made.root / "assignment/a/assignment.toml"
    config.write_text(
        f'requirements = ["jinja2"]\nsystem_packages = ["bash"]\n{config.read_text()}'
    )
    pins = f"Jinja2=={metadata.version('jinja2')}\nMarkupSafe==3.0.2\n"
    write(
        made.root,
        {"assignment/a/requirements.lock": f"# Pinned for Python 3.10 from: jinja2\n{pins}"},
    )
    with zipfile.ZipFile(made.build()) as archive:
        lines = archive.read("requirements.txt").decode().splitlines()
        assert archive.read("packages.txt") == b"bash\n"
    assert {*pins.lower().split(), "numpy==2.2.6"} <= set(lines)
    assert all("==" in line for line in lines)


@pytest.mark.parametrize("failing", ["apt-get", "pip"])
def test_setup_stops_at_the_first_error(dist, tmp_path, failing):
    """With stand-ins for the installers, which log their calls."""
    unzip(dist / "hw03/hw03-autograder.zip", tmp_path / "source")
    stub = f'#!/bin/sh\necho "${{0##*/}} $*" >>{tmp_path}/log\n'
    stub += f'case "${{0##*/}} $*" in *{failing}*) exit 1;; esac'
    for name in ("bin/apt-get", "bin/python3", "venv/bin/python"):
        (write(tmp_path, {name: stub}) / name).chmod(0o755)
    env = {"AUTOGRADER_ROOT": str(tmp_path), "PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
    assert subprocess.call(["bash", tmp_path / "source/setup.sh"], env=env) != 0
    assert failing in (tmp_path / "log").read_text().splitlines()[-1]


def test_the_zip_has_the_projects_own_scripts_at_its_top(dist):
    with zipfile.ZipFile(dist / "hw03/hw03-autograder.zip") as archive:
        for name in ("setup.sh", "run_autograder"):
            assert archive.read(name) == (PROJECT / name).read_bytes()


def test_a_zip_of_format_1_opens(tmp_path):
    """The least that such a zip holds, written out here so that the format cannot drift."""
    manifest = """{"format": 1, "name": "a", "modules": ["m"], "preload": [],
        "packages": [], "files": {},
        "checks": [{"id": "test_m.py::test_f", "name": "F", "weight": 2.0, "tags": [],
        "visibility": "visible", "number": null, "leaderboard": null, "order": "desc"}]}"""
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("bundle.json", manifest)
        archive.writestr("assignment/assignment.toml", 'format = 1\ntitle = "A"\nsubmit = ["m.py"]')
        archive.writestr("assignment/test_m.py", "import m\ndef test_f(): assert m.f() == 1")
        archive.writestr("solution/m.py", "def f(): return 1")
    assert grade(tmp_path / "a.zip", write(tmp_path / "w", {"m.py": "f = lambda: 1"}))["score"] == 2
