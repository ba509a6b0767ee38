"""Telling whether a student has written any code. Untouched starters are alike, but no copies."""

from __future__ import annotations

import json
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from autograder.model.bundle import Bundle
from autograder.model.results import Grade
from autograder.model.text import decode
from autograder.model.work import Work


def is_untouched(bundle: Bundle, grade: Grade, work: Work) -> bool:
    """Whether code was handed in, and it is the starter's, but for spaces and comments."""
    code = [name for name in bundle.config.submit if name.endswith((".py", ".ipynb"))]
    present = [work.files[name] for name in code if name in work.files]
    for file in present:
        cells = [each for each in grade.exhibits if each.cell and each.title == file.name]
        if file.text is None and not cells:  # It could not be read.
            return False
        sources = [file.text or "", *(each.body for each in cells if each.kind == "code")]
        if _lines(sources) != _given(bundle.starter / file.name):
            return False
    return bool(present)


@cache
def _given(path: Path) -> list[str]:
    if not path.exists():
        return []
    if path.suffix != ".ipynb":
        return _lines([decode(path.read_bytes())])
    cells = json.loads(path.read_bytes())["cells"]
    return _lines("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")


def _lines(sources: Iterable[str]) -> list[str]:
    lines = ("".join(line.split()) for source in sources for line in source.splitlines())
    return [line for line in lines if line and not line.startswith("#")]
