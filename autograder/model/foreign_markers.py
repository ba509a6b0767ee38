"""The ways in which other tools mark answers and hidden tests.

gradepack does not act on these, so whatever they mark would reach students. They stop the build.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from autograder.model.errors import UserError

# Most are known only in capitals, since "# hidden" and "**Solution:**" are ordinary writing too.
_IN_TEXT = {
    "otter": (
        r"(#|//|--|%)[ \t]*SOLUTION( NO PROMPT)?:?[ \t]*$",
        r"#[ \t]*(BEGIN|END) (SOLUTION NO PROMPT|PROMPT|TEST CONFIG)\b",
        r"^[ \t]*#[ \t]*(HIDDEN( TESTS?)?|IGNORE|ASSIGNMENT CONFIG)[ \t]*$",
        r"^[ \t]*#[ \t]*(BEGIN|END) (QUESTION|TESTS)[ \t]*$",
        r"^[ \t]*(?i:##[ \t]*(hidden test|ignore)[ \t]*##)[ \t]*$",
        r"^BEGIN (QUESTION|ASSIGNMENT)[ \t]*$",
        r"(\*\*|__|<(strong|b)>)SOLUTION:?(\*\*|__|</(strong|b)>)",
    ),
    "nbgrader": (
        r"\b(BEGIN|END) (HIDDEN TESTS?|MARK SCHEME)\b",
        r"^[ \t]*(?i:#+[ \t]*(begin|end) hidden tests?)[ \t]*$",
        r"^[ \t]*###[ \t]*(HASHED )?AUTOTEST\b",
    ),
}
_PATTERNS = {tool: re.compile("|".join(each), re.MULTILINE) for tool, each in _IN_TEXT.items()}
_SOLUTION_TAGS = {"otter_assign_solution_cell": "otter", "solution": "another tool"}


def check_text(text: str, where: str, first_line: int = 1) -> None:
    """Raises UserError at another tool's first marker in a text."""
    found = [(match, tool) for tool, each in _PATTERNS.items() if (match := each.search(text))]
    if found:
        match, tool = min(found, key=lambda pair: pair[0].start())
        line = first_line + text.count("\n", 0, match.start())
        raise _refusal(f"{where}, line {line}", match[0].strip(), tool)


def as_plain_words(text: str) -> str:
    """The text without capitals that look like a marker, where an importer knows them for none."""
    for pattern in _PATTERNS.values():
        text = pattern.sub(lambda marker: marker[0].title(), text)
    return text


def check_metadata(metadata: Mapping[str, Any], where: str) -> None:
    """Raises UserError if another tool has marked a notebook's cell as an answer or a test."""
    nbgrader, tags = metadata.get("nbgrader"), metadata.get("tags")
    for role in ("solution", "grade", "task"):
        if isinstance(nbgrader, Mapping) and nbgrader.get(role):
            raise _refusal(where, f'"{role}": true, in the cell\'s metadata,', "nbgrader")
    for tag, tool in _SOLUTION_TAGS.items():
        if isinstance(tags, list) and tag in tags:
            raise _refusal(where, f'the cell\'s tag "{tag}"', tool)


def _refusal(where: str, marker: str, tool: str) -> UserError:
    return UserError(
        f"{where}: {marker} is a marker of {tool}'s. gradepack does not act on it, so students "
        "would be given what it marks. Convert an otter master or an nbgrader source with "
        "`gradepack import`. Otherwise remove the marker, and put any answer between BEGIN "
        "SOLUTION and END SOLUTION."
    )
