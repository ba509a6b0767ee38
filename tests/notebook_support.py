"""Small masters and submissions for the tests of notebooks."""

import json
import tempfile
from pathlib import Path
from textwrap import dedent

from support import Course, grade, unzip, write


def cell(source):
    """A source that starts with "md:" gives a Markdown cell."""
    text = dedent(source).strip("\n")
    if text.startswith("md:"):
        return {"cell_type": "markdown", "metadata": {}, "source": text[3:].lstrip()}
    return {
        "cell_type": "code",
        "metadata": {},
        "source": text,
        "outputs": [],
        "execution_count": None,
    }


def notebook_bytes(cells):
    cells = [cell(each) if isinstance(each, str) else each for each in cells]
    return json.dumps({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4}).encode()


def answer(code, stub=""):
    starter = f"# STARTER: {stub}\n" if stub else ""
    return f"# BEGIN SOLUTION\n{starter}{dedent(code).strip()}\n# END SOLUTION"


def add_master(course, cells, config="", files=()):
    """An assignment "a", whose students submit n.ipynb."""
    settings = f'title = "A"\nsubmit = ["n.ipynb"]\n{dedent(config)}'
    own = {"assignment/a/assignment.toml": settings, "solution/a/n.ipynb": notebook_bytes(cells)}
    write(course.root, own | dict(files))
    return course


class Built:
    """A built assignment, and the cells of its finished notebook."""

    def __init__(self, folder, cells, config="", files=()):
        self.course = add_master(Course(folder / "course"), cells, config, files)
        self.zip = self.course.build()
        self.unzipped = unzip(self.zip, folder / "zip")
        self.starter = unzip(self.zip.with_name("a-starter.zip"), folder / "starter")

    def work(self):
        return Work(self, json.loads((self.unzipped / "solution/n.ipynb").read_text())["cells"])

    def grade(self, cells, *options):
        folder = Path(tempfile.mkdtemp(dir=self.course.root.parent))
        return grade(self.zip, write(folder, {"n.ipynb": notebook_bytes(cells)}), *options)


class Work:
    """A student's notebook, which starts as the solution."""

    def __init__(self, built, cells):
        self.built, self.cells = (
            built,
            [each | {"source": "".join(each["source"])} for each in cells],
        )

    def index(self, text):
        found = (n for n, each in enumerate(self.cells) if text in each["source"])
        return next(n for n in found if self.cells[n].get("id") != "self-check")

    def put(self, text, source):
        self.cells[self.index(text)]["source"] = dedent(source).strip("\n")
        return self

    def after(self, text, *sources):
        position = self.index(text) + 1
        self.cells[position:position] = map(cell, sources)
        return self

    def append(self, *sources):
        self.cells += map(cell, sources)
        return self

    def remove(self, text):
        self.cells = [each for each in self.cells if text not in each["source"]]
        return self

    def without_ids(self):
        self.cells = [{key: each[key] for key in each if key != "id"} for each in self.cells]
        return self

    def grade(self, *options):
        return self.built.grade(self.cells, *options)


def failed(results):
    return [test["name"] for test in results.failed]
