"""Taking off what a logger, or a program's own helper, puts at the start of every line.

A time, a process number or a function's name there would be read as a value or as a label.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from functools import lru_cache

from autograder.checks.printed_numbers import NUMBER, as_spaces
from autograder.checks.printed_tables import header_cells
from autograder.checks.printed_words import LETTER, Vocabulary

MAX_PREFIX_LENGTH = 200
_DAY = r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? +)?"
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*"
_DATE = (
    rf"{_DAY}(?:\d{{4}}[-/]\d\d[-/]\d\d|\d\d/\d\d/\d\d(?:\d\d)?"
    rf"|{_MONTH} +\d\d?(?:,? \d{{4}})?|\d\d?[- ]{_MONTH}[- ]\d\d(?:\d\d)?)"
)
_TIME = r"\d\d?:\d\d:\d\d(?:[.,]\d+)?(?: ?[AP]M)?(?:Z|[-+]\d\d:?\d\d)?(?: (?:19|20)\d\d\b)?"
_CLOCK = re.compile(
    rf"(?<![\w.])(?:{_DATE}[T ,]+{_TIME}|{_TIME}|\d{{4}}-\d\d-\d\d(?: \d\d:\d\d)?\b)", re.ASCII
)
# This is the format that the logging module has unless it is given another.
_LEVEL_AND_LOGGER = re.compile(r"^(?:DEBUG|INFO|WARNING|ERROR|CRITICAL):[\w.]+:")
# A token is a number, a word or a mark, with the spaces before it.
_TOKEN = re.compile(r" *(?:(\d+(?:[.,]\d+)?)|(DEBUG|INFO|WARNING|ERROR|CRITICAL)\b|([^\W\d]+|\S))")
_DECIMAL = re.compile(r"\d\.\d")
_ENDS_IN_MARK = re.compile(r"(?:[^\w\s]|\d(?:m?s)?)$")

Shape = tuple[str, ...]


def without_prefixes(lines: list[str], vocabulary: Vocabulary) -> list[str]:
    """The lines without the prefixes that are well known, and then without any that they share."""
    lines = [_LEVEL_AND_LOGGER.sub("", _CLOCK.sub(as_spaces, line)) for line in lines]
    for index in range(len(lines) - 1):
        if prefix := _prefix_of_pair(lines[index], lines[index + 1], vocabulary):
            _take_off(prefix, lines, range(index - 1, -1, -1))
            _take_off(prefix, lines, range(index, len(lines)))
    return lines


def _take_off(prefix: Shape, lines: list[str], indices: range) -> None:
    """Take a prefix off one line after another, for as long as they have it."""
    for index in indices:
        shape, ends = _tokens(lines[index][:MAX_PREFIX_LENGTH])
        if shape[: len(prefix)] != prefix:
            return
        lines[index] = lines[index][ends[len(prefix) - 1] :]


@lru_cache(16)
def _tokens(start: str) -> tuple[Shape, list[int]]:
    """The tokens, where all numbers are alike and so are all log levels, and where each ends."""
    matches = list(_TOKEN.finditer(start))
    shape = tuple("0" if match[1] else "INFO" if match[2] else match[3] for match in matches)
    return shape, [match.end() for match in matches]


def _prefix_of_pair(first: str, second: str, vocabulary: Vocabulary) -> Shape:
    """The start that two neighbouring lines share, if what follows shows it to be a prefix."""
    if not vocabulary.has_names(NUMBER.sub("", first[: 2 * MAX_PREFIX_LENGTH])):
        return ()
    shape, ends = _tokens(first[:MAX_PREFIX_LENGTH])
    other_shape, other_ends = _tokens(second[:MAX_PREFIX_LENGTH])
    if shape == other_shape:  # These are two lines of one log or table, and all of each counts.
        return ()
    for length in _places_to_cut(shape, other_shape):
        start, rest = first[: ends[length - 1]], first[ends[length - 1] :]
        other_rest = second[other_ends[length - 1] :]
        words = NUMBER.split(rest, 1)[0]
        if not (vocabulary.has_names(words) and NUMBER.search(other_rest)):
            continue
        if _says_nothing(start, vocabulary):
            return shape[:length]
        if _leads_into(rest, other_rest, vocabulary) and _can_go(start, rest, vocabulary):
            return shape[:length]
    return ()


def _places_to_cut(shape: Shape, other: Shape) -> Iterator[int]:
    """The lengths that a shared prefix could have, longest first. It leaves no bracket open."""
    pairs = zip(shape, other, strict=False)
    shared = sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))
    depths = list(itertools.accumulate((t in "[(") - (t in ")]") for t in shape[:shared]))
    return (length for length in range(shared, 0, -1) if depths[length - 1] <= 0)


def _says_nothing(start: str, vocabulary: Vocabulary) -> bool:
    """Whether a line's start can be neither a label nor a value, as the 16 of "16 epochs" is."""
    return not (vocabulary.has_names(start) or _DECIMAL.search(start) or start[-1].isdigit())


def _leads_into(rest: str, below: str, vocabulary: Vocabulary) -> bool:
    """Whether a line describes the one below: as a heading, a header or the start of an array."""
    only_values_below = not LETTER.search(below)
    if NUMBER.search(rest):
        return only_values_below and rest.count("[") > rest.count("]")
    return only_values_below or rest.rstrip().endswith(":") or _is_header(rest, vocabulary)


def _is_header(text: str, vocabulary: Vocabulary) -> bool:
    return sum(vocabulary.has_names(cell[0]) for cell in header_cells(text)) > 1


def _can_go(start: str, rest: str, vocabulary: Vocabulary) -> bool:
    """Whether the rest of a line says all that its start does, unlike in "SGD weights:"."""
    if not vocabulary.has_names(start):
        return True
    keeps_label = vocabulary.labels_in(rest) or not vocabulary.labels_in(start)
    keeps_topic = vocabulary.topics_in(rest) or not vocabulary.topics_in(start)
    stands_alone = (keeps_label and keeps_topic) or _is_header(rest, vocabulary)
    return bool(_ENDS_IN_MARK.search(start) and stands_alone)
