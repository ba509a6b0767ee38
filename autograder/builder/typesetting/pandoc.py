"""Running pandoc."""

from __future__ import annotations

import re
import subprocess
from pathlib import Path

import pypandoc

from autograder.builder.typesetting import formulas
from autograder.model.markers import PLACEHOLDER

# pypandoc's own functions prefer any newer pandoc on the machine, whose output would differ.
_PROGRAM = Path(pypandoc.__file__).parent / "files" / "pandoc"
_FILTERS = {"typst": ["layout.lua", "matrices.lua"], "latex": ["layout.lua"]}
_BAD_FORMULA = re.compile(
    r"Could not convert TeX math (.*?), rendering as TeX:.*?\^\s+([^\n]*)", re.DOTALL
)


def translate(html: str, language: str) -> str:
    """The body of a document, in "typst" or "latex"."""
    options = [f"--lua-filter={Path(__file__).with_name(name)}" for name in _FILTERS[language]]
    options += [f"--metadata=placeholder:{PLACEHOLDER}"]
    options += ["--from=html-auto_identifiers", f"--to={language}", "--columns=100"]
    done = subprocess.run(
        [_PROGRAM, "--fail-if-warnings", *options],
        input=html,
        capture_output=True,
        encoding="utf-8",
    )
    if found := _BAD_FORMULA.search(done.stderr):
        raise formulas.refusal(found[1], found[2])
    if done.returncode:
        raise ValueError(f"pandoc failed: {' '.join(done.stderr.split())}")
    return done.stdout
