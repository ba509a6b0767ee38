"""Telling which labels and topics a piece of printed text mentions."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from functools import lru_cache

Names = frozenset[str]
NO_NAMES: Names = frozenset()
LETTER = re.compile(r"[^\W\d_]")
_WORD = re.compile(r"[^\W\d_]+")
# This matches the places between the words of "finalCost" and "SGDCost".
_CAMEL_CASE_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")


class Vocabulary:
    """The words for each label and each topic. `Printed` describes the arguments."""

    def __init__(self, labels: Mapping[str, str], topics: Mapping[str, str]) -> None:
        self._labels_in_order, self.topics_in_order = _name_finder(labels), _name_finder(topics)
        self.first_topic = frozenset(list(topics)[:1])

    def labels_in(self, text: str) -> Names:
        return frozenset(self._labels_in_order(text))

    def topics_in(self, text: str) -> Names:
        return frozenset(self.topics_in_order(text))

    def has_names(self, text: str) -> bool:
        return bool(self._labels_in_order(text) or self.topics_in_order(text))


def _name_finder(words_for: Mapping[str, str]) -> Callable[[str], tuple[str, ...]]:
    """A function that gives the names which a text mentions, in the order of their first words."""
    # One pattern holds them all, so that an earlier name takes its words from a later one.
    name_of_group = {f"n{index}": name for index, name in enumerate(words_for)}
    pattern = re.compile(
        "|".join(rf"\b(?P<{group}>{words_for[name]})\b" for group, name in name_of_group.items())
    )

    @lru_cache(4096)  # A training log repeats the same words on thousands of lines.
    def names_in(text: str) -> tuple[str, ...]:
        words = " ".join(_WORD.findall(_CAMEL_CASE_BREAK.sub(" ", text).lower()))
        matches = pattern.finditer(words) if words_for and words else ()
        return tuple(dict.fromkeys(name_of_group[str(match.lastgroup)] for match in matches))

    return names_in
