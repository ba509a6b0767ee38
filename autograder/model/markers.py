"""Solution markers, the same in scripts, notebook cells and Markdown.

# BEGIN SOLUTION: an optional hint         <!-- BEGIN SOLUTION -->
# STARTER: an_optional_stub = None         A model answer.
the_answer = 42                            <!-- END SOLUTION -->
# END SOLUTION
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from autograder.model.errors import UserError

PLACEHOLDER = "TODO: write your answer here."
_MARKER = re.compile(
    r"(?P<indent>\s*)(?P<style>#|<!--) *(?P<word>BEGIN SOLUTION|END SOLUTION|STARTER(?=:))"
    r"(?:: ?(?P<rest>.*?))?(?: *-->)?\s*"
)
_NEAR_MISS = re.compile(r"(#|<!--)\W*(begin|start|end)[\W_]*(of )?solutions?\b", re.IGNORECASE)


@dataclass
class Split:
    """A marked text, taken apart."""

    starter: str = ""  # Each block replaced by its stub.
    solution: str = ""  # Each block kept, without its markers.
    answers: list[str] = field(default_factory=list)  # The text inside each block.
    # For each line of `solution`: its number in the marked text, and whether it is in a block.
    origins: list[tuple[int, bool]] = field(default_factory=list)


def split(text: str, where: str) -> Split:
    """Take a marked text apart. `where` names it in the error for a misplaced marker."""
    parts = Split()
    begin: re.Match[str] | None = None
    stub: list[str] = []
    opened = 0
    for number, line in enumerate(re.findall(r".*\n|.+", text), 1):
        marker = _MARKER.fullmatch(line)
        problem = ""
        if not marker and _NEAR_MISS.search(line):
            problem = "write BEGIN SOLUTION or END SOLUTION in capitals, on a line of its own"
        elif not marker:
            parts.solution += line
            parts.origins.append((number, bool(begin)))
            if begin:
                parts.answers[-1] += line
            else:
                parts.starter += line
        elif marker["word"] == "BEGIN SOLUTION":
            if begin:
                problem = f"BEGIN SOLUTION inside the block that begins on line {opened}"
            begin, opened, stub = marker, number, []
            parts.answers.append("")
        elif not begin:
            problem = f"{marker['word']} without a BEGIN SOLUTION before it"
        elif marker["word"] == "STARTER":
            stub.append(marker["rest"])
        else:
            parts.starter += _stub(begin, stub)
            begin = None
        if problem:
            raise UserError(f"{where}, line {number}: {problem}")
    if begin:
        raise UserError(f"{where}, line {opened}: BEGIN SOLUTION has no END SOLUTION")
    return parts


def _stub(begin: re.Match[str], lines: list[str]) -> str:
    if begin["style"] == "#":
        if lines == [""]:
            return ""
        hint = f"# TODO: {begin['rest'] or 'write your code here'}"
        lines = [hint, *(lines or ["raise NotImplementedError"])]
    return "".join(f"{begin['indent']}{line}".rstrip() + "\n" for line in lines or [PLACEHOLDER])
