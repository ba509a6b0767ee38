"""Asking whether a program printed a labelled number or array.

A test asks whether any number with a label fits the right value, so debug prints around the
results do no harm. A label says what a number is, such as a cost. A topic says what it belongs to,
such as one of two methods. Both come from the words before the number, a unit after it, its column
in a table or, failing those, the lines above.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from autograder.values import scanning
from autograder.values.scanning import DIGITS, NO_NAMES, Cell, Names, Number, Vocabulary

# A value that lies exactly halfway between two roundings may be a hair further in floating point.
_HALFWAY_ALLOWANCE = 1.001
# Only these characters may stand between two items of an array.
_SEPARATORS = re.compile(r"[\s,;\[\]()]*")
_CLOSING_BRACKET = re.compile(r"[\])]")
_UNIT = re.compile(r" ?[^\W\d]+")
# An aside is some words in parentheses, as in "3.1 (exact)".
_ASIDE = re.compile(r"\s*\([^()\d]*\)")
# Anything in parentheses after a number, as in "3.1 (exact: 2.9)".
_PARENTHESES_AFTER_NUMBER = re.compile(r"(?<=\d) *\([^()]*\)")
# What stands between the numbers of "y = 3.1 - 2x", or of "y = 3.1 * x - 2".
_MINUS_BETWEEN_TERMS = re.compile(r"[\s*·×]*\w{0,12}\s*-\s+")
_LAST_COLUMN_FIRST = re.compile(r"\bright\b.*\bleft\b|\bsecond\b.*\bfirst\b", re.IGNORECASE)


class Printed:
    """A program's output.

    `labels` and `topics` map a name to a regular expression for the lower-case words that mean
    it. An earlier label takes its words first: put "max epochs" before "epochs". Output belongs
    to the first topic until another is mentioned.

    With `equations`, the minus in "y = 3.1 - 2x" makes the 2 negative. Otherwise a minus that
    stands apart from a number is only punctuation.

    A number is compared at the precision that it was printed with, give or take `tolerance`.
    Unless it is exact, it needs `digits` significant digits. An item of an array may have fewer,
    but must be within `array_margin` or `array_percent` of its value, whichever allows more.
    """

    def __init__(
        self,
        text: str,
        labels: Mapping[str, str],
        topics: Mapping[str, str] | None = None,
        *,
        equations: bool = False,
        tolerance: float = 1e-6,
        digits: int = DIGITS,
        array_margin: float = 0.05,
        array_percent: float = 1,
    ) -> None:
        vocabulary = Vocabulary(labels, topics or {})
        lines = scanning.without_prefixes(scanning.plain_lines(text), vocabulary)
        groups = _LabelReader(vocabulary, equations, tolerance).read(lines)
        self.entries = _split_by_topic(groups, vocabulary)
        self._array_margin, self._array_percent = array_margin, array_percent
        self._digits = digits

    def _hint(self, text: str) -> None:
        """Tell the student why a number did not count. `autograder.checks` knows how."""

    def find(self, label: str, topic: str | None = None) -> list[NumberGroup]:
        """Every array and lone number with this label, in the order printed."""
        return [
            group
            for group in self.entries
            if label in group.labels and (not topic or topic in group.topics)
        ]

    def numbers(self, label: str, topic: str | None = None) -> list[Number]:
        """Every number with this label, in the order printed."""
        return [number for group in self.find(label, topic) for number in group.numbers]

    def candidates(self, label: str, topic: str | None = None) -> list[NumberGroup]:
        """What `find` gives or, if nothing is plainly called so, also what has unknown words."""
        found = self.find(label, topic)
        if any(not group.is_foreign for group in found):
            return found
        return [
            group
            for group in self.entries
            if (label in group.labels or group.is_foreign)
            and (not topic or topic in group.topics or not group.names_topic)
        ]

    def has_number(self, label: str, expected: float, topic: str | None = None) -> bool:
        for group in self.candidates(label, topic):
            for number in (each for each in group.numbers if each.fits(expected, digits=0)):
                # A small count under other words, such as "k = 3", would be there by chance.
                if label not in group.labels and len(number.text.strip("+-0.")) < DIGITS:
                    continue
                if group.is_list:
                    self._hint("An item of a list does not count. Print the result by itself.")
                elif not number.fits(expected, digits=self._digits):
                    self._hint(f"{number.text} is too coarse to be checked. Print more digits.")
                else:
                    return True
        return False

    def has_array(self, label: str, expected: Sequence[float], topic: str | None = None) -> bool:
        """Whether the values are there: in order, as a column, or in labelled parts."""
        values = list(map(float, expected))
        found_indices: set[int] = set()
        groups = self.candidates(label, topic)
        if any(self._holds_all(column, values) for column in _unnamed_columns(groups)):
            return True
        for group in groups:
            if self._holds_all(group.numbers, values):
                return True
            found_indices |= self._indices_matched(group.numbers, values)
        return len(found_indices) == len(values)

    def _holds_all(self, numbers: list[Number], values: list[float]) -> bool:
        """Whether all the values are among the numbers, in order."""
        for step in (1, 2):  # Every second number is a value if each has its index beside it.
            for first in range(len(numbers) - step * (len(values) - 1)):
                if self._items_fit(numbers[first : first + step * len(values) : step], values):
                    return True
        return False

    def _indices_matched(self, numbers: list[Number], values: list[float]) -> set[int]:
        """Which of the values the numbers could be, if they are just one part of the array."""
        indices: set[int] = set()
        for start in range(len(values) - len(numbers) + 1):
            end = start + len(numbers)
            if self._items_fit(numbers, values[start:end]):
                indices.update(range(start, end))
        return indices

    def _items_fit(self, numbers: list[Number], values: list[float]) -> bool:
        # NumPy pads a rounded -0.09 to -9.000e-02, so trailing zeros promise no precision. The
        # item with the most real decimals shows how far the array was rounded.
        rounding = min(number.unpadded_slack for number in numbers) * _HALFWAY_ALLOWANCE
        for number, value in zip(numbers, values, strict=True):
            error = abs(number.value - value)
            # A bare 0 or 1 fits many values but may be only an index, so it has to be close too.
            margin = max(self._array_margin, abs(value) * self._array_percent / 100)
            if not (error <= margin and (error <= rounding or number.fits(value, digits=0))):
                return False
        return True


@dataclass
class NumberGroup:
    """Numbers that stand together and share their labels: an array's items, or a lone number."""

    numbers: list[Number]
    labels: Names
    topics: Names
    heading: str = ""  # The last line of words above it.
    row_length: int = 0  # How many of the numbers are on its first line.
    is_foreign: bool = False  # The nearest words before it include no label that is known.
    names_topic: bool = False  # Its line, column or heading does, and not just some line above.
    is_bracketed: bool = False

    @property
    def is_list(self) -> bool:
        """Two numbers together are more often a result and its error, or two methods' results."""
        alike = [
            each for each in self.numbers if ("." in each.text) == ("." in self.numbers[0].text)
        ]
        return len(alike) > 2 or (self.is_bracketed and len(self.numbers) > 1)


class _Line:
    """A line that has numbers, and what has been read of it so far."""

    def __init__(self, text: str, matches: list[re.Match[str]], header: list[Cell]) -> None:
        self.text = text
        starts = [0, *(match.end() for match in matches)]
        ends = [*(match.start() for match in matches), len(text)]
        # gaps[i] is the text just before number i, and gaps[i + 1] is the text just after it.
        self.gaps = [text[start:end] for start, end in zip(starts, ends, strict=True)]
        self.opening, self.closing = self.gaps[0], self.gaps[-1]
        self.headings = scanning.column_headings(text, matches, header)
        self.groups: list[NumberGroup] = []
        # The latest labels and topics carry over to numbers further along that name none.
        self.labels = self.topics = NO_NAMES

    def subtracts(self, index: int) -> bool:
        """Whether a number follows a minus in an equation, as the 2 does in "y = 3.1 - 2x"."""
        return (
            bool(self.groups)
            and "=" in self.opening
            and "." in self.groups[-1].numbers[-1].text
            and bool(_MINUS_BETWEEN_TERMS.fullmatch(self.gaps[index]))
        )

    def could_be_rest_of_array(self) -> bool:
        """Whether the first number could go on with an array from the line above.

        A bracket starts a new array, and a lone number with words after it starts a sentence.
        """
        has_several_numbers = len(self.gaps) > 2
        return "[" not in self.opening and (has_several_numbers or not self.closing.strip(" ],)"))

    def leaves_array_open(self) -> bool:
        """Whether the next line could go on with this line's last group."""
        if not _SEPARATORS.fullmatch(self.closing) or _CLOSING_BRACKET.search(self.closing):
            return False
        looks_like_array = (
            _SEPARATORS.fullmatch(self.opening) or "[" in self.text or self.closing.strip() == ","
        )
        return bool(looks_like_array) and not any(self.headings)


class _LabelReader:
    """Reads one output from top to bottom. `Printed` describes the arguments."""

    def __init__(self, vocabulary: Vocabulary, equations: bool, tolerance: float) -> None:
        self._labels_in, self._topics_in = vocabulary.labels_in, vocabulary.topics_in
        self._equations, self._tolerance = equations, tolerance
        self._groups: list[NumberGroup] = []
        # The rest is what the lines above say about the next one.
        self._section_topics = vocabulary.first_topic  # Only a heading changes these.
        self._labels_above = self._topics_above = NO_NAMES
        self._heading = ""
        self._table_header: list[Cell] = []
        self._open_array: NumberGroup | None = None

    def read(self, lines: list[str]) -> list[NumberGroup]:
        for text in lines:
            if matches := list(scanning.NUMBER.finditer(text)):
                self._read_numbers(text, matches)
            elif scanning.LETTER.search(text):
                self._read_heading(text)
            elif "]" in text or not text.strip():
                self._open_array = None  # A closing bracket or a blank line ends an array.
        return self._groups

    def _read_heading(self, text: str) -> None:
        """A line of words alone describes the lines below it."""
        self._open_array = None
        self._labels_above = self._labels_in(text) or self._labels_above
        if topics := self._topics_in(text):
            self._section_topics = self._topics_above = topics
        self._heading, self._table_header = text, scanning.header_cells(text)

    def _read_numbers(self, text: str, matches: list[re.Match[str]]) -> None:
        line = _Line(text, matches, self._table_header)
        for index, match in enumerate(matches):
            label = line.gaps[index] + line.headings[index]
            number = scanning.parse_number(match, self._tolerance, label)
            if self._equations and line.subtracts(index):
                number = number.negated()
            if group := self._group_to_extend(line, index):
                group.numbers.append(number)
                line.groups = line.groups or [group]  # It may have begun on a line above.
            else:
                self._start_group(line, index, number)
        for group in line.groups:
            group.row_length = group.row_length or len(group.numbers)
        self._fill_in_missing_names(line)
        self._remember_for_next_line(line)

    def _group_to_extend(self, line: _Line, index: int) -> NumberGroup | None:
        """The group whose next item a number is, if only separators come between them."""
        if line.headings[index] or not _SEPARATORS.fullmatch(line.gaps[index]):
            return None
        if line.groups:
            return line.groups[-1]
        return self._open_array if line.could_be_rest_of_array() else None

    def _start_group(self, line: _Line, index: int, number: Number) -> None:
        words_before = self._give_aside_to_previous_group(line, line.gaps[index])
        own_labels = self._labels_in(words_before)
        if unit := self._unit_of_previous_count(line, words_before):
            # In "cost after 16 epochs: 3.1", the 16 counts epochs and the 3.1 is still a cost.
            line.groups[-1].labels |= unit
            own_labels |= line.labels
        elif ")" in words_before:
            # In "cost (alpha=0.1): 3.1", the label of the 3.1 comes before the parentheses.
            own_labels |= self._labels_in(line.opening)
        line.labels = own_labels or line.labels
        line.topics = self._topics_in(words_before) or line.topics

        heading = line.headings[index]
        group = NumberGroup(
            [number],
            labels=line.labels | self._labels_in(heading),
            topics=line.topics | self._topics_in(heading) | self._topics_in(line.opening),
            heading=self._heading,
            is_bracketed="[" in words_before and "]" not in words_before,
        )
        words = heading or (line.opening if scanning.LETTER.search(line.opening) else self._heading)
        group.is_foreign = bool(words) and not (
            group.labels or self._labels_in(words + line.closing)
        )
        group.names_topic = bool(group.topics or self._topics_in(self._heading + line.closing))
        line.groups.append(group)
        self._groups.append(group)

    def _give_aside_to_previous_group(self, line: _Line, gap: str) -> str:
        """In "3.1 (exact), 2.9", the aside describes the 3.1. Returns the rest of the gap."""
        if not line.groups or not (aside := _ASIDE.match(gap)):
            return gap
        previous = line.groups[-1]
        previous.labels |= self._labels_in(aside[0])
        previous.topics = self._topics_in(aside[0]) or previous.topics
        line.topics = NO_NAMES
        return gap[aside.end() :]

    def _unit_of_previous_count(self, line: _Line, gap: str) -> Names:
        """The labels of a word that directly follows a whole number, as in "16 epochs"."""
        follows_count = line.groups and line.groups[-1].numbers[-1].text.isdigit()
        word = _UNIT.match(gap) if follows_count else None
        return self._labels_in(word[0]) if word else NO_NAMES

    def _fill_in_missing_names(self, line: _Line) -> None:
        """The words that close a line describe its last group, and any group with no names.

        A group with no names also takes those of the lines above.
        """
        labels, topics = self._labels_in(line.closing), self._topics_in(line.closing)
        line.groups[-1].labels |= labels
        line.groups[-1].topics |= topics
        for group in line.groups:
            group.labels = group.labels or (labels | self._labels_above)
            group.topics = group.topics or (topics | self._section_topics | self._topics_above)

    def _remember_for_next_line(self, line: _Line) -> None:
        self._labels_above = line.groups[0].labels | line.groups[-1].labels
        # A comparison in passing, as in "3.1 (exact: 2.9)", does not change the topic.
        main_text = _PARENTHESES_AFTER_NUMBER.sub("", line.text)
        self._topics_above = self._topics_in(main_text) or self._topics_above
        self._open_array = line.groups[-1] if line.leaves_array_open() else None


def _split_by_topic(groups: list[NumberGroup], vocabulary: Vocabulary) -> list[NumberGroup]:
    """Turn a matrix into its columns, where its heading names one topic for each of them."""
    result = []
    for rows in _matrices(groups):
        first = rows[0]
        topics = vocabulary.topics_in_order(first.heading)
        if len(rows) > 1 and 1 < len(first.numbers) == len(topics) != len(rows):
            topics = topics[::-1] if _LAST_COLUMN_FIRST.search(first.heading) else topics
            rows = [
                replace(first, numbers=column, topics=frozenset([topic]), row_length=0)
                for column, topic in zip(_columns_of(rows), topics, strict=True)
            ]
        result += rows
    return result


def _unnamed_columns(groups: list[NumberGroup]) -> Iterator[list[Number]]:
    """The columns of the remaining matrices, of which nothing says which is which."""
    for rows in _matrices(groups):
        if len(rows) > 1 and len(rows[0].numbers) > 1:
            yield from _columns_of(rows)
    for group in groups:  # Rows without brackets have been read as one array that wraps.
        if 1 < (width := group.row_length) < len(group.numbers) and not len(group.numbers) % width:
            yield from (group.numbers[start::width] for start in range(width))


def _matrices(groups: list[NumberGroup]) -> Iterator[list[NumberGroup]]:
    """The groups, with neighbours together if they are as long and are described alike."""
    return (list(rows) for _, rows in itertools.groupby(groups, _description))


def _description(group: NumberGroup) -> object:
    return len(group.numbers), group.labels, group.topics, group.heading


def _columns_of(rows: list[NumberGroup]) -> list[list[Number]]:
    return [list(column) for column in zip(*(row.numbers for row in rows), strict=True)]
