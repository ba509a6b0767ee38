"""A question's test cells, and otter's rules for sharing its points among them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from autograder.importers.masters import sources
from autograder.importers.masters.otter import answers
from autograder.importers.masters.parts import Cell, Test
from autograder.importers.masters.programs import Case, Style
from autograder.model.errors import UserError

CONFIG_START = r"""(?:\w+\s*=\s*)?["']{1,3}\s*#\s*BEGIN\s*TEST\s*CONFIG"""
_CONFIG = re.compile(
    rf"""^{CONFIG_START}.*\n((?:.*\n)*?)\s*["']{{1,3}};?\s*#\s*END\s*TEST\s*CONFIG.*\n?""",
    re.IGNORECASE | re.MULTILINE,
)
_HIDDEN = re.compile(r"\s*#.*\bhidden\b.*\n?", re.IGNORECASE)


@dataclass(frozen=True)
class _Read:
    cell: Cell
    case: Case
    config: dict[str, Any]

    def message(self, key: str) -> str:
        return " ".join(str(self.config.get(key) or "").split())


def tests_of(question: dict[str, Any], cells: Sequence[Cell], style: Style) -> list[Test]:
    name, read = str(question["name"]), list(map(_read, cells))
    where = f"{cells[0].where} (question {name})"
    points = shares(question.get("points"), [each.config.get("points") for each in read], where)
    if question.get("all_or_nothing") and len(read) > 1:
        return [_test(name, name, name, sum(points), read, style)]
    return [
        _test(name, f"{name}-{number}", f"{name} - {number}", share, [each], style)
        for number, (each, share) in enumerate(zip(read, points, strict=True), 1)
    ]


def shares(total: object, given: Sequence[object], where: str) -> list[float]:
    """Each test's points, from the question's `points` and from those that the tests give."""
    if isinstance(total, dict):
        total = sources.points(total.get("each", 1), where) * len(given)
    if isinstance(total, list):
        if len(total) != len(given):
            raise UserError(f"{where}: points lists {len(total)} values for {len(given)} tests")
        return shares(None, total, where)
    own = [None if each is None else sources.points(each, where) for each in given]
    taken = sum(filter(None, own))
    # A question without a total is worth what its tests say, or 1 if they give no points at all.
    left = ((taken or 1) if total is None else sources.points(total, where)) - taken
    if left < -1e-9:
        raise UserError(f"{where}: its tests have {taken:g} points, and the question only {total}")
    return [max(left, 0) / own.count(None) if each is None else each for each in own]


def _read(cell: Cell) -> _Read:
    if cell.kind != "code":
        raise UserError(f"{cell.where}: only code cells can be among a question's tests")
    text, config = cell.text, {}
    if heading := _HIDDEN.match(text):
        text = text[heading.end() :]
    if found := _CONFIG.search(text):
        config = sources.mapping(found[1], cell.where)
        text = text[: found.start()] + text[found.end() :]
    elif re.search(CONFIG_START, text, re.IGNORECASE):
        raise UserError(f"{cell.where}: BEGIN TEST CONFIG has no END TEST CONFIG")
    code = answers.without_markers(text).strip("\n")
    is_hidden = config.get("hidden", bool(heading))
    return _Read(cell, Case(graded=code, shown="" if is_hidden else code), config)


def _test(tag: str, name: str, title: str, points: float, read: list[_Read], style: Style) -> Test:
    # The messages of a hidden case stay out of a check that students can read.
    speaking = [each for each in read if each.case["shown"]] or read
    hint, praise = (
        " ".join(dict.fromkeys(filter(None, (each.message(key) for each in speaking))))
        for key in ("failure_message", "success_message")
    )
    cases = [each.case for each in read]
    saved = "\n".join(each.cell.saved_output for each in read)
    return Test(name, title, points, style, cases, read[0].cell, tag, hint, praise, saved)
