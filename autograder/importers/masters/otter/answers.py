"""Otter's markers inside a cell, rewritten as ours."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from autograder.importers.masters.parts import code_block, indent_of
from autograder.model.errors import UserError

_BEGIN = re.compile(r"\s*#+ *BEGIN SOLUTION( NO PROMPT)?", re.IGNORECASE)
_END = re.compile(r" *#+ *END SOLUTION\s*$", re.IGNORECASE)
_SILENT = re.compile(r" *# ?(SOLUTION NO PROMPT|SEED)\s*$")
_ANSWER = re.compile(r" *#+ ?SOLUTION.*")
_PROMPT = re.compile(r"(.*?)# ?(BEGIN|END) PROMPT\s*")
_TARGET = re.compile(r"\s*[\w.][\w.\[\]]*(\s*,\s*[\w.][\w.\[\]]*)*[\s,]*=")
_BRACKET_OR_STRING = re.compile(r"""[\[\]]|"[^"]*"|'[^']*'""")
_IGNORED_LINE = re.compile(r" *# IGNORE\s*$")
_REGION_EDGE = r"#\s*{}\s*{}\b"


class _Piece(NamedTuple):
    """Lines of the solution, and what students get in their place. None means the same lines."""

    answer: list[str]
    stub: list[str] | None


def convert(text: str, where: str) -> str:
    lines: list[str] = []
    for is_given, group in itertools.groupby(_pieces(text, where), lambda each: each.stub is None):
        pieces = list(group)
        answer = [line for piece in pieces for line in piece.answer]
        stub = [line for piece in pieces for line in piece.stub or []]
        lines += answer if is_given else code_block(answer, stub, indent_of("".join(answer[:1])))
    return "\n".join(lines)


def without_region(text: str, word: str, where: str) -> str:
    """A text without the lines from each `# BEGIN word` to its `# END word`."""
    kept, inside = [], False
    for line in text.split("\n"):
        if re.search(_REGION_EDGE.format("END" if inside else "BEGIN", word), line, re.IGNORECASE):
            inside = not inside
        elif not inside:
            kept.append(line)
    if inside:
        raise UserError(f"{where}: BEGIN {word} has no END {word}")
    return "\n".join(kept)


def without_ignored(text: str, where: str) -> str:
    lines = without_region(text, "IGNORE", where).split("\n")
    return "\n".join(line for line in lines if not _IGNORED_LINE.search(line))


def without_markers(test: str) -> str:
    """Otter runs every line of a test, whatever marker it has."""
    lines = [_IGNORED_LINE.sub("", _unmarked(line)) for line in test.split("\n")]
    edge = re.compile(r"\s*" + _REGION_EDGE.format("(BEGIN|END)", "(IGNORE|SOLUTION)"))
    return "\n".join(line for line in lines if not edge.match(line))


def _pieces(text: str, where: str) -> Iterator[_Piece]:
    lines = iter(text.split("\n"))
    for line in lines:
        if begin := _BEGIN.match(line):
            yield _Piece(_block(lines, where), [] if begin[1] else [f"{indent_of(line)}..."])
        elif _END.search(line):
            raise UserError(f"{where}: END SOLUTION without a BEGIN SOLUTION before it")
        elif _PROMPT.fullmatch(line):
            if prompt := _prompt(line, lines, where):
                yield _Piece([], prompt)
        elif _SILENT.search(line):
            yield _Piece([_unmarked(line)], [])
        elif _ANSWER.search(line):
            yield _Piece([_unmarked(line)], [_blanked(line)])
        else:
            yield _Piece([line], None)


def _block(lines: Iterator[str], where: str) -> list[str]:
    """The lines up to the end of a solution block."""
    answer: list[str] = []
    for line in lines:
        if _END.search(line):
            last = _END.sub("", line)
            return [*answer, last] if last.strip() else answer
        if _BEGIN.match(line):
            raise UserError(f"{where}: BEGIN SOLUTION inside another solution block")
        if _PROMPT.fullmatch(line):
            _prompt(line, lines, where)  # Otter shows no prompt from inside a block.
        else:
            answer.append(_unmarked(line))
    raise UserError(f"{where}: BEGIN SOLUTION has no END SOLUTION")


def _prompt(first: str, lines: Iterator[str], where: str) -> list[str]:
    """The lines of a prompt's string. Markers without quotes leave their lines as given code."""
    if first.lstrip().startswith("#"):
        return []
    prompt: list[str] = []
    for line in lines:
        if _PROMPT.fullmatch(line):
            return prompt
        if not _SILENT.search(line):
            prompt.append(_blanked(line) if _ANSWER.search(line) else line)
    raise UserError(f"{where}: BEGIN PROMPT has no END PROMPT")


def _unmarked(line: str) -> str:
    return _ANSWER.sub("", _SILENT.sub("", line))


def _blanked(line: str) -> str:
    """A line with `...` for its answer. An assignment keeps what is before its `=`."""
    for equals in re.finditer("=", _unmarked(line)):
        if _TARGET.fullmatch(_without_subscripts(line[: equals.end()])):
            if line[equals.end() :].startswith("="):
                break
            return f"{line[: equals.end()]} ..."
    return f"{indent_of(line)}..."


def _without_subscripts(text: str) -> str:
    """The text with nothing between its outermost square brackets, or "" if one is left open."""
    kept, depth, start = "", 0, 0
    for token in _BRACKET_OR_STRING.finditer(text):
        if token[0] == "[":
            kept += "" if depth else text[start : token.end()]
            depth += 1
        elif token[0] == "]":
            depth, start = depth - 1, token.start()
    return "" if depth else kept + text[start:]
