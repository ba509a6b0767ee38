"""Small masters in otter's and nbgrader's formats."""

import json
from textwrap import dedent

from autograder.importers import master_import

from support import write


def cell(kind, text, **more):
    text = dedent(text).strip("\n")
    own = {"outputs": [], "execution_count": None} if kind == "code" else {}
    return {"cell_type": kind, "metadata": {}, "source": text, **own, **more}


def code(text, shows=None, **more):
    result = {"output_type": "execute_result", "execution_count": 1, "metadata": {}}
    outputs = [] if shows is None else [result | {"data": {"text/plain": shows}}]
    return cell("code", text, outputs=outputs, **more)


def prose(text, **more):
    return cell("markdown", text, **more)


def raw(text):
    return cell("raw", text)


def block(word, *cells):
    return [raw(f"# BEGIN {word}"), *cells, raw(f"# END {word}")] if cells else []


def question(config, solution=(), tests=(), prompt=()):
    """One of otter's questions. Its text is its config's first line."""
    return [
        raw(f"# BEGIN QUESTION\n{config}"),
        prose(f"Question with the {config.splitlines()[0]}"),
        *block("PROMPT", *prompt),
        *block("SOLUTION", *solution),
        *block("TESTS", *tests),
        raw("# END QUESTION"),
    ]


def role(of, name, **flags):
    """A cell with nbgrader's metadata."""
    return of | {"metadata": {"nbgrader": {"grade_id": name, "schema_version": 3, **flags}}}


def answer(text, name="answer"):
    return role(code(text), name, solution=True)


def graded(text, name, points=1):
    return role(code(text), name, grade=True, locked=True, points=points)


def notebook(*cells, language="python"):
    metadata = {"kernelspec": {"name": "python3", "display_name": "", "language": language}}
    whole = {"cells": cells, "metadata": metadata, "nbformat": 4, "nbformat_minor": 4}
    return json.dumps(whole, indent=1).encode()


def read(folder, *cells, files=None):
    return master_import.read(write(folder, {"hw.ipynb": notebook(*cells)} | (files or {})))
