"""The manual's commands and samples work, and it covers what there is."""

import dataclasses
import re
import shutil
import subprocess
import sys

import pytest

from autograder import checks
from autograder.model import config, markers

from support import PROJECT, environment, linux_only, write

PAGES = [PROJECT / "README.md", *sorted((PROJECT / "docs").glob("*.md"))]
SHELL = f'set -e\ngradepack() {{ "{sys.executable}" -m autograder "$@"; }}\n'


def blocks(page, language):
    text = (PROJECT / page).read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def run(script, folder):
    return subprocess.check_output(
        ["bash", "-c", SHELL + script], cwd=folder, env=environment(), text=True
    )


@linux_only
@pytest.mark.parametrize("pages", [["writing"], ["gradescope", "grading"]])
def test_the_commands(course, pages):
    script = "".join(block for page in pages for block in blocks(f"docs/{page}.md", "sh"))
    assert "Score: 3 / 3" in run(script, course.root)


@linux_only
def test_the_readmes_commands(course):
    """CI runs the first two. Here .venv is this very environment."""
    shutil.copy(PROJECT / "build.py", course.copy("hw03").root)
    python = f'#!/bin/sh\nexec "{sys.executable}" -m autograder "$2" "$3" ${{4+"$4" "$5" "$6"}}'
    write(
        course.root, {"pyproject.toml": "", ".venv/installed.toml": "", ".venv/bin/python": python}
    )
    (course.root / ".venv/bin/python").chmod(0o755)
    output = run(blocks("README.md", "sh")[1], course.root)
    assert "Score: 75 / 75" in output
    assert "assignment/hw04/assignment.toml" in output


def test_the_samples(course):
    marked, test = blocks("docs/writing.md", "python")
    assert "RATE = None" in markers.split(marked, "").starter
    course.run("new", "a")
    config = course.root / "assignment/a/assignment.toml"
    config.write_text(config.read_text() + blocks("docs/gradescope.md", "toml")[0])
    write(
        course.root,
        {
            "assignment/a/test_five.py": test,
            "solution/a/examples/more.toml": blocks("docs/writing.md", "toml")[0],
        },
    )
    assert "2 wrong" in course.run("build")
    exec(blocks("docs/reference.md", "python")[0], {"Printed": checks.Printed})


def test_the_reference_has_every_setting_and_helper():
    text = (PROJECT / "docs/reference.md").read_text()
    settings = [field.name for field in dataclasses.fields(config.Config)]
    assert [
        name for name in [*settings, *checks.__all__] if not re.search(rf"`[@\[]?{name}\b", text)
    ] == []
    for field in dataclasses.fields(config.Limits):
        assert re.search(rf"^\| `{field.name}` \|.*\| {field.default} \|$", text, re.MULTILINE)


def test_links_lead_somewhere():
    for page in PAGES:
        for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), f"{page}: {file}"
            if anchor:
                headings = re.findall("^#+ (.*)", target.read_text(), re.MULTILINE)
                assert anchor in [h.lower().replace(" ", "-").replace(".", "") for h in headings]
