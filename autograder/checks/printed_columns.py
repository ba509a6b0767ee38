"""Reading arrays that are printed side by side, with one item of each on every line."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator

from autograder.checks.printed_labels import NumberGroup
from autograder.checks.printed_numbers import Number
from autograder.checks.printed_words import Vocabulary

_LAST_COLUMN_FIRST = re.compile(r"\bright\b.*\bleft\b|\bsecond\b.*\bfirst\b", re.IGNORECASE)


def split_by_topic(groups: list[NumberGroup], vocabulary: Vocabulary) -> list[NumberGroup]:
    """Turn a matrix into its columns, where its heading names one topic for each of them."""
    result = []
    for rows in _matrices(groups):
        first = rows[0]
        topics = vocabulary.topics_in_order(first.heading)
        if len(rows) > 1 and 1 < len(first.numbers) == len(topics) != len(rows):
            topics = topics[::-1] if _LAST_COLUMN_FIRST.search(first.heading) else topics
            rows = [
                NumberGroup(column, first.labels, frozenset([topic]), first.heading)
                for column, topic in zip(_columns_of(rows), topics, strict=True)
            ]
        result += rows
    return result


def columns(groups: list[NumberGroup]) -> Iterator[list[Number]]:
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
