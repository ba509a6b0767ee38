"""Asking whether a program printed a labelled number or array.

A test asks whether any number with a label fits the right value, so debug prints around the
results do no harm. The output is read in four steps, each in a file of its own:

1. `printed_numbers` rewrites the text so that one pattern finds every value.
2. `printed_prefixes` takes off what a logger puts at the start of each line.
3. `printed_labels` puts the numbers in groups, and gives each group its labels and topics.
4. `printed_columns` separates arrays that stand side by side.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from autograder.checks.printed_columns import columns, split_by_topic
from autograder.checks.printed_labels import LabelReader, NumberGroup
from autograder.checks.printed_numbers import Number, plain_lines
from autograder.checks.printed_prefixes import without_prefixes
from autograder.checks.printed_words import Vocabulary

# A value that lies exactly halfway between two roundings may be a hair further in floating point.
_HALFWAY_ALLOWANCE = 1.001


class Printed:
    """A program's output.

    `labels` and `topics` map a name to a regular expression for the lower-case words that mean
    it. An earlier label takes its words first: put "max epochs" before "epochs". Output belongs
    to the first topic until another is mentioned.

    With `equations`, the minus in "y = 3.1 - 2x" makes the 2 negative. Otherwise a minus that
    stands apart from a number is only punctuation.

    A number is compared at the precision that it was printed with, give or take `tolerance`.
    However few digits it has, an item of an array must also be within `array_margin` or
    `array_percent` of its expected value, whichever allows more.
    """

    def __init__(
        self,
        text: str,
        labels: Mapping[str, str],
        topics: Mapping[str, str] | None = None,
        *,
        equations: bool = False,
        tolerance: float = 1e-6,
        array_margin: float = 0.05,
        array_percent: float = 1,
    ) -> None:
        vocabulary = Vocabulary(labels, topics or {})
        lines = without_prefixes(plain_lines(text), vocabulary)
        groups = LabelReader(vocabulary, equations, tolerance).read(lines)
        self.entries = split_by_topic(groups, vocabulary)
        self._array_margin, self._array_percent = array_margin, array_percent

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

    def has_number(self, label: str, expected: float, topic: str | None = None) -> bool:
        return any(number.fits(expected) for number in self.numbers(label, topic))

    def has_array(self, label: str, expected: Sequence[float], topic: str | None = None) -> bool:
        """Whether the values are there: in order, as a column, or in labelled parts."""
        values = list(map(float, expected))
        found_indices: set[int] = set()
        groups = self.find(label, topic)
        if any(self._holds_all(column, values) for column in columns(groups)):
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
            if not (error <= margin and (error <= rounding or number.fits(value))):
                return False
        return True
