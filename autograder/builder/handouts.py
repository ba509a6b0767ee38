"""Rendering the documents on a Python that can run `templates/facts.py`.

That file imports the solution, and templates call the functions that it returns, so the whole
rendering moves to the zip's environment. The libraries that typeset come from a second
environment, which all assignments on that Python share, and which no zip carries.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from autograder.builder import documents, lock, remote
from autograder.builder.course import Files, Source
from autograder.grading import environment
from autograder.model.bundle import Bundle
from autograder.model.progress import Say
from autograder.model.results import GradedTest

_FOR_TEMPLATES = ("jinja2", "markupsafe")
_FOR_TYPESETTING = (
    *("markdown-it-py", "mdit-py-plugins", "mdurl"),
    *("pillow", "pypandoc-binary", "pypdfium2", "typst"),
)


def render(
    source: Source,
    bundle: Bundle,
    tests: Sequence[GradedTest],
    python: Path,
    say: Say,
) -> Files:
    if not (source.assignment / documents.FACTS).exists():
        return documents.render(source, bundle, tests)
    names = [*bundle.config.documents, *bundle.config.staff_documents]
    typesets = any(name.endswith((".pdf", ".tex")) for name in names)
    needed = _FOR_TEMPLATES + (_FOR_TYPESETTING if typesets else ())
    packages = lock.as_lines({name: lock.tested()[name] for name in needed})
    tools = environment.with_packages(bundle.python, packages, say)
    return remote.call(
        python,
        _render_here,
        dataclasses.astuple(source),
        bundle.root,
        list(map(dataclasses.asdict, tests)),
        extra_path=list(tools.parents[1].glob("lib/python3*/site-packages")),
    )


def _render_here(source: list[Any], root: Path, tests: list[dict[str, Any]]) -> Files:
    return documents.render(Source(*source), Bundle(root), [GradedTest(**test) for test in tests])
