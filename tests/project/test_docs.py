"""The manual's commands and samples work, and it covers what there is."""

import dataclasses
import re
import shutil
import subprocess
import sys
import typing

import pytest
import tomli
from PIL import Image

from autograder import checks
from autograder.builder.examples import Example
from autograder.model import config, markers, toml_files

from notebook_support import add_master, answer
from support import PROJECT, environment, grade, linux_only, write

PAGES = [PROJECT / "README.md", PROJECT / "CHANGELOG.md", *sorted(PROJECT.glob("docs/*.md"))]
REQUIRED = {"title": "A", "submit": ["a.py"]}
SHELL = f'set -e\ngradepack() {{ "{sys.executable}" -m autograder "$@"; }}\n'


def blocks(page, language):
    return blocks_in((PROJECT / page).read_text(), language)


def blocks_in(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def entries(page):
    """The text under each heading that is a name in code, such as `title` or `[limits]`."""
    pattern = r"^### `\[?(\w+)\]?`\n(.*?)(?=^##|\Z)"
    return dict(re.findall(pattern, (PROJECT / page).read_text(), re.MULTILINE | re.DOTALL))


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
    marked, starter, test = blocks("docs/writing.md", "python")
    assert markers.split(marked, "").starter == starter
    course.run("new", "a")
    write(
        course.root,
        {
            "assignment/a/test_five.py": test,
            "solution/a/examples/more.toml": blocks("docs/writing.md", "toml")[0],
        },
    )
    assert "1 right, 2 wrong" in course.run("build")


def test_every_key_of_an_example_is_described():
    keys = re.findall(r"^\| `(\w+)` \|", (PROJECT / "docs/writing.md").read_text(), re.MULTILINE)
    assert keys == [field.name for field in dataclasses.fields(Example)]


def test_the_first_assignment_grades_its_wrong_example_as_it_says(course):
    text = (PROJECT / "docs/first_assignment.md").read_text()
    files = re.findall(r"`([\w/.]+)`:\n\n```\w+\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    solution = write(course.root, dict(files)) / "solution/sales"
    path = solution / "examples/wrong.toml"
    example = toml_files.convert(Example, toml_files.read_toml(path)["adds_prices"], path)
    example.make(solution, course.root.parent / "wrong")
    results = grade("sales", course.root.parent / "wrong", cwd=course.root)
    scores = [(test["score"], test["max_score"]) for test in results["tests"]]
    assert scores == [(2, 2), (0, 3), (0, 5)]
    assert example.says in results.text


def test_every_setting_has_an_example_with_all_of_its_keys():
    described, kinds = entries("docs/settings.md"), typing.get_type_hints(config.Config)
    assert described.keys() == kinds.keys()
    for name, text in described.items():
        (example,) = blocks_in(text, "toml")
        assert list(tomli.loads(example)) == [name]
        for table in filter(dataclasses.is_dataclass, [kinds[name], *typing.get_args(kinds[name])]):
            keys = [field.name for field in dataclasses.fields(table)]
            assert [key for key in keys if f"{key} = " not in example] == []


def test_the_limits_shown_are_the_defaults():
    (example,) = blocks_in(entries("docs/settings.md")["limits"], "toml")
    assert tomli.loads(example)["limits"] == dataclasses.asdict(config.Limits())


def test_every_toml_block_loads():
    """A block is either settings, or example submissions, which edit or write files."""
    found = [(page, tomli.loads(block)) for page in PAGES for block in blocks(page, "toml")]
    assert len(found) > len(dataclasses.fields(config.Config))
    for page, raw in found:
        if all(isinstance(each, dict) and {"edits", "write"} & set(each) for each in raw.values()):
            toml_files.convert(dict[str, Example], raw, page)
        else:
            toml_files.convert(config.Config, REQUIRED | raw, page)


def test_every_helper_has_an_example_that_uses_it():
    described = entries("docs/helpers.md")
    assert sorted(described) == sorted(checks.__all__)
    assert [n for n in described if f"{n}(" not in "".join(blocks_in(described[n], "python"))] == []


def test_the_helpers_examples_pass(course):
    module, program, *examples = blocks("docs/helpers.md", "python")
    tests = "\n\n".join(each for each in examples if "notebook()" not in each)
    settings = """
        title = "Weather"
        submit = ["weather.py", "report.py", "README.md", "sketch.pdf"]
        starter = ["data"]
    """
    write(
        course.root,
        {
            "assignment/a/assignment.toml": "".join([settings, *blocks("docs/helpers.md", "toml")]),
            "assignment/a/data/rain.txt": "0\n3.25\n8\n",
            "assignment/a/test_weather.py": tests,
            "solution/a/weather.py": module,
            "solution/a/report.py": program,
            "solution/a/README.md": "The source of my data is a rain gauge.",
        },
    )
    Image.linear_gradient("L").save(course.root / "solution/a/sketch.pdf")
    results = grade("a", "solution/a", cwd=course.root)
    assert results.failed == []
    assert [test["name"] for test in results["tests"]] == re.findall(r"def (test_\w+)", tests)
    assert results.row("test_wet_days")["output"] == "Your function found 2 wet days."


def test_the_notebook_helpers_example_passes(course):
    (example,) = blocks_in(entries("docs/helpers.md")["notebook"], "python")
    tests = {"assignment/a/test_a.py": f"from autograder.checks import *\n{example}"}
    add_master(course, [answer("total = 3.25 + 8")], files=tests)
    results = grade("a", "solution/a", cwd=course.root)
    assert [test["status"] for test in results["tests"]] == ["passed"]


def slug(heading):
    """GitHub's anchor: lower case, with no punctuation but - and _, and with - for each space."""
    return re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def test_links_lead_somewhere():
    for page in PAGES:
        for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", prose(page)):
            target = page.parent / file if file else page
            assert target.exists(), f"{page}: {file}"
            if anchor:
                headings = re.findall("^#+ (.*)", prose(target), re.MULTILINE)
                assert anchor in map(slug, headings), f"{page}: {file}#{anchor}"


def test_the_readme_leads_to_every_page():
    linked = set(re.findall(r"\]\(docs/(\w+\.md)", (PROJECT / "README.md").read_text()))
    assert linked == {page.name for page in PROJECT.glob("docs/*.md")}


def test_the_pages_that_the_source_names_exist():
    source = "".join(path.read_text() for path in PROJECT.glob("autograder/**/*.py"))
    named = set(re.findall(r"docs/\w+\.md", source))
    assert named
    assert [page for page in named if not (PROJECT / page).exists()] == []
