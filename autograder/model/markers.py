"""Solution markers, the same in notebook cells and in text files with any style of comment.

# BEGIN SOLUTION: an optional hint         <!-- BEGIN SOLUTION -->      // BEGIN SOLUTION
# STARTER: an_optional_stub = None         A model answer.              return 42;
the_answer = 42                            <!-- END SOLUTION -->        // END SOLUTION
# END SOLUTION
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from autograder.model import foreign_markers
from autograder.model.errors import UserError

PLACEHOLDER = "TODO: write your answer here."
_MARKER = re.compile(
    r"(?P<indent>\s*)(?P<opener>[^\w\s]{1,6}|@?(?i:rem)(?= ))[ \t]*"
    r"(?P<word>BEGIN SOLUTION|END SOLUTION|STARTER(?=:))(?P<tail>:.*?|[ \t]*[^\w\s]*)\s*"
)
# A comment that opens in one of these ways has to be closed. Any other runs to the line's end.
_CLOSERS = {
    "<!--": "-->",
    "/*": "*/",
    "/**": "*/",
    "{/*": "*/}",
    "(*": "*)",
    "{-": "-}",
    "{#": "#}",
    "<%--": "--%>",
    "<#": "#>",
    "#|": "|#",
    "#=": "=#",
    "--[[": "]]",
    "{": "}",
}
_PHRASE = r"((begin|start|end)[\W_]{0,9}(of )?solutions?|solutions?[ _](begin|start|end)s?)"
_NEAR_MISS = re.compile(
    r"(?i:(#|<!--)[^\w\n]{0,80}(begin|start|end)[\W_]{0,9}(of )?solutions?\b)"
    # Elsewhere these words could be prose, unless they stand alone or are in capitals.
    rf"|(?i:^[^\w\\\n]*[^\w\s\\][ \t]*{_PHRASE}[^\w\n]*$)"
    r"|\b(BEGIN|END)[ _]SOLUTION\b",
    re.MULTILINE,
)


@dataclass
class Split:
    """A marked text, taken apart."""

    starter: str = ""  # This is the text with each block replaced by its stub.
    solution: str = ""  # This is the text with each block kept, without its markers.
    answers: list[str] = field(default_factory=list)  # This has the text inside each block.
    # This has each solution line's number in the marked text, and whether it is in a block.
    origins: list[tuple[int, bool]] = field(default_factory=list)

    @property
    def unmarked(self) -> str:
        """The marked text with its blocks and markers emptied, so that lines keep their numbers."""
        lines = zip(self.origins, _lines(self.solution), strict=True)
        given = {number: line for (number, in_block), line in lines if not in_block}
        return "".join(given.get(number, "\n") for number in range(1, max(given, default=0) + 1))


def split(text: str, where: str, is_python: bool = True) -> Split:
    """Take a marked text apart. `where` names it in the error for a misplaced marker.

    `is_python` says that a `#` comment is Python's, so that a stub may raise NotImplementedError.
    """
    parts = Split()
    begin: re.Match[str] | None = None
    stub: list[str] = []
    opened = 0
    for number, line in enumerate(_lines(text), 1):
        marker = _marker(line, in_block=begin)
        problem = ""
        if not marker and _NEAR_MISS.search(line):
            foreign_markers.check_text(line, where, number)
            problem = "write BEGIN SOLUTION or END SOLUTION in capitals, on a line of its own"
            problem += ", as a comment"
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
            stub.append(_rest(marker))
        else:
            parts.starter += _stub(begin, stub, is_python)
            begin = None
        if problem:
            raise UserError(f"{where}, line {number}: {problem}")
    if begin:
        raise UserError(f"{where}, line {opened}: BEGIN SOLUTION has no END SOLUTION")
    return parts


def seems_marked(text: str) -> bool:
    """Whether a text has a marker, or something that was meant as one."""
    return "solution" in text.lower() and bool(_NEAR_MISS.search(text))


def _lines(text: str) -> list[str]:
    return re.findall(r".*\n|.+", text)


def _marker(line: str, in_block: re.Match[str] | None) -> re.Match[str] | None:
    marker = _MARKER.fullmatch(line)
    if not marker:
        return None
    opener, tail = marker["opener"], marker["tail"].strip()
    if marker["word"] == "STARTER":  # "- STARTER: soup" is no comment.
        own = in_block["opener"] if in_block else ""
        return marker if opener in ("#", "<!--", own) else None
    # In "BEGIN SOLUTION" with its quotes, the words are a string in the code.
    return None if opener[-1] in "\"'`" and tail.startswith(opener[-1]) else marker


def _rest(marker: re.Match[str]) -> str:
    """What follows the colon, without the end of the comment."""
    rest = marker["tail"][1:].removeprefix(" ") if marker["tail"].startswith(":") else ""
    return rest.removesuffix(_CLOSERS.get(marker["opener"], "")).rstrip()


def _stub(begin: re.Match[str], lines: list[str], is_python: bool) -> str:
    opener = begin["opener"]
    if opener.startswith(("<!--", "==", "**")):  # These are for prose.
        lines = lines or [PLACEHOLDER]
    elif lines == [""]:
        return ""
    else:
        # A line comment's closer is only decoration, as in ### BEGIN SOLUTION ###.
        opener = "#" if set(opener) == {"#"} else opener
        hint = f"{opener} TODO: {_rest(begin) or 'write your code here'} {_CLOSERS.get(opener, '')}"
        raises = ["raise NotImplementedError"] if is_python and opener == "#" else []
        lines = [hint, *(lines or raises)]
    return "".join(f"{begin['indent']}{line}".rstrip() + "\n" for line in lines)
