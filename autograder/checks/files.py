"""Looking at submitted files without running them."""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from autograder.checks.pdfs import check_written_in
from autograder.model.errors import Fault
from autograder.model.markers import PLACEHOLDER
from autograder.model.text import decode
from autograder.proxy.context import current
from autograder.proxy.feedback import Raised
from autograder.proxy.importing import MAX_SOURCE_BYTES
from autograder.proxy.notebooks import cells

MAX_TEXT_BYTES = 4_000_000
_NOT_AN_ANSWER = re.compile(r"^#+ .{0,100}$|\b(TODO|TBD)\b|^\d+[.)]", re.MULTILINE | re.IGNORECASE)
_WHO_AND_WHEN = re.compile(
    r"^\W{0,9}(\w+ )?(names?|authors?|partners?|e-?mail|id|date|course|section)\W{0,3}:.{0,60}$",
    re.MULTILINE | re.IGNORECASE,
)
# Chinese and Japanese put no spaces between words, so each of their characters counts as one.
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+")


def submitted(name: str) -> Path:
    """The path of a file as it was submitted. If it is missing, the test fails and says so."""
    return current().session.submission.require(name)


def read_text(name: str) -> str:
    with submitted(name).open("rb") as file:
        return decode(file.read(MAX_TEXT_BYTES))


def syntax_tree(name: str) -> ast.Module:
    """Parse a submitted Python file. If it has a syntax error, the test fails and says where."""
    session, path = current().session, submitted(name)
    if path.stat().st_size > MAX_SOURCE_BYTES:
        raise Fault(f"{name} is over the limit of {MAX_SOURCE_BYTES // 1000} kB for source files.")
    try:
        return ast.parse(path.read_bytes(), f"<{name}>")
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        line, text = getattr(error, "lineno", 0) or 0, getattr(error, "text", "") or ""
        frames = [(name, line, "", text.strip())]
        raised = Raised("SyntaxError", getattr(error, "msg", str(error)), frames)
        raise session.blame.raised(name, raised, session.turn.limits) from None


def check_started() -> None:
    """Fail if all the code is still the starter's, whose stubs would pass rules on style."""
    session = current().session
    code = [name for name in session.bundle.config.submit if name.endswith((".py", ".ipynb"))]
    if not any(name in session.submission.missing or _is_started(name) for name in code):
        raise Fault("Your code is still the starter's: nothing has been written yet.")


def _is_started(name: str) -> bool:
    bundle = current().session.bundle
    starter = bundle.starter / name
    if name.endswith(".py"):
        given = decode(starter.read_bytes()) if starter.exists() else ""
        return read_text(name).split() != given.split()
    # Running a notebook, or adding, moving or deleting cells, writes no code.
    ours = _code_lines(cells.given(bundle, name)) if starter.exists() else set()
    return bool(_code_lines(current().notebooks.get(name).cells) - ours)


def _code_lines(notebook: Sequence[cells.Cell]) -> set[str]:
    lines = (line for cell in notebook if cell.is_code for line in cell.source.splitlines())
    return {"".join(line.split()) for line in lines if line.strip()[:1] not in ("", "#")}


def check_filled_in(name: str, words: int = 0) -> None:
    """Fail if a text file or PDF is empty, has placeholders left, or is the starter's blank.

    A text file also needs `words` words, beyond headings, questions and the student's name.
    """
    blank = current().session.bundle.starter / name
    if name.lower().endswith(".pdf"):
        return check_written_in(name, blank)
    text = read_text(name)
    if not re.search(r"\w", text):
        raise AssertionError(f"{name} is empty.")
    # An editor may have wrapped the placeholder's line, or escaped its punctuation.
    pattern = r"\W+".join(re.findall(r"\w+", PLACEHOLDER))
    lines = [str(text.count("\n", 0, m.start()) + 1) for m in list(re.finditer(pattern, text))[:20]]
    if lines:
        raise AssertionError(
            f'{name} still has the placeholder "{PLACEHOLDER}" on line {", ".join(lines)}. '
            "Replace each with your answer."
        )
    given = decode(blank.read_bytes()).replace(PLACEHOLDER, "") if blank.is_file() else ""
    prose = _NOT_AN_ANSWER.sub("", text)
    if not Counter(re.findall(r"\w+", prose)) - Counter(re.findall(r"\w+", given)):
        raise AssertionError(f"{name} has headings or questions, but no answers.")
    questions = {tuple(_WORD.findall(line)) for line in _NOT_AN_ANSWER.sub("", given).split("\n")}
    answers = [tuple(_WORD.findall(line)) for line in _WHO_AND_WHEN.sub("", prose).split("\n")]
    if (count := sum(len(line) for line in answers if line not in questions)) < words:
        raise AssertionError(
            f"{name} has no answers, or next to none: {count} word{'s' * (count != 1)} beyond its "
            "headings, its questions and your name."
        )
