"""Comparing what a doctest shows in the master's own run with the output that otter saved."""

from __future__ import annotations

import base64
import re
from collections.abc import Iterable, Sequence

from autograder import wire
from autograder.importers.masters.parts import SolutionFails, Test
from autograder.importers.masters.writing import Check
from autograder.model.bundle import Bundle
from autograder.model.cell_checks import plain_text
from autograder.proxy.notebooks.recorded import LAST_VALUE

_NOTE = "These tests expect what the solution shows now, which is not their saved output:"


def shown_by(bundle: Bundle, check: str) -> str:
    return str(wire.loads(base64.b64decode(bundle.recorded[check][LAST_VALUE])))


def differing(bundle: Bundle, checks: Iterable[Check]) -> dict[str, str]:
    """What each such doctest shows now, by its id."""
    doctests = [each for each in checks if each.test.style == "doctest" and not each.is_preview]
    shown = {each.id: (shown_by(bundle, each.id), each.test.saved_output) for each in doctests}
    return {id: now for id, (now, saved) in shown.items() if _gist(now) != _gist(saved)}


def is_wrong(test: Test, shown: str) -> bool:
    """Other text may come from another version of a library, but a new False does not."""
    return shown.count("False") > test.saved_output.count("False")


def accept(differences: Sequence[tuple[Test, str]]) -> str:
    """A note on what some tests show now. Raises SolutionFails if that is a wrong answer."""
    lines = []
    for test, shown in differences:
        now, saved = (" ".join(text.split())[:100] for text in (shown, test.saved_output))
        if is_wrong(test, shown):
            raise SolutionFails(
                f"{test.cell.where}: the solution fails {test.title}. It shows {now!r}, where the "
                f"master's saved output is {saved!r}"
            )
        lines.append(f"  {test.title}: {now!r}, not {saved!r}")
    return "\n".join([_NOTE, *lines]) if lines else ""


def _gist(text: str) -> str:
    """IPython breaks long values into lines, and shows nothing for None."""
    return "".join(re.sub(r"(?m)^None$", "", plain_text(text)).split())
