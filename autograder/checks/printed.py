"""Reading labelled numbers and arrays from whatever a program printed.

Each number is given the labels and topics that a reader would give it: from the words before it,
a unit after it, its table column, or the lines above. A test then asks whether any number with a
label fits the right value, so debug prints around the results do no harm.
"""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

from autograder.model.text import printable

MAX_LINE = 4000
_NUMBER = re.compile(
    r"""(?<![\w.^])(?<![^\W\d][\[(](?=\d\d?[\])]))  # Not in a name, nor an index such as w[0].
    (?P<digits>[-+]?(?:\d{1,3}(?:[,_]\d{3})+(?![\d,])|\d+)(?:\.(?!\.)(?P<decimals>\d*))?|[-+]?\.(?P<bare>\d+))
    (?:[eE](?P<power>[-+]?\d{1,3})(?!\d))?
    |(?<![\w.])[-+]?(?:nan|inf)\b""",
    re.VERBOSE | re.ASCII | re.IGNORECASE,
)
_WRAPPERS = re.compile(r"\b(?:np|numpy)\.\w+(?=\()|\barray(?=\()|,? *dtype=\w+")
_POWER_OF_TEN = re.compile(r"(?:(?<=\d) ?[x×*] ?10|(?<![\d.])10)(?:\^|\*\*)\(?([-+]?\d+)\)?")
_SUPERSCRIPT = re.compile("(?<=10)(?=[⁻⁰¹²³⁴⁵⁶⁷⁸⁹])")
# The numbers of list items and of headings, as in "2. Income" and "Part 3".
_ORDINAL = re.compile(
    r"^[ #(\[*-]{0,20}\d\d?[.)\]](?= +[^\W\d])"
    r"|(?i:\b(?:part|section|question|problem|exercise|task|homework|hw) \d\d?\b(?!\.\d))",
    re.MULTILINE,
)
_SEPARATORS = re.compile(r"[\s,;\[\]()]*")
_CELL = re.compile(r"[^\s|│┃]+(?: [^\s|│┃]+)*")
_PARENTHESES = re.compile(r"(?<=\d) *\([^()]*\)")  # A remark on a figure starts no new topic.
_ASIDE = re.compile(r"\s*\([^()\d]*\)")
_MINUS_TERM = re.compile(r"[\s*·×]*\w{0,12}\s*-\s+")


@dataclass(frozen=True)
class Number:
    value: float
    slack: float  # Half a unit in the last place that was printed.
    unpadded: float  # The same for the last place that is not a trailing zero.
    text: str

    def fits(self, expected: float, tolerance: float = 1e-6) -> bool:
        """Whether this could be the expected value, at the precision it was printed with."""
        return abs(self.value - expected) <= self.slack + tolerance * max(1, abs(expected))


@dataclass
class Entry:
    """Numbers that stand together, such as an array's."""

    numbers: list[Number]
    labels: frozenset[str] = frozenset()
    topics: frozenset[str] = frozenset()


@dataclass
class _Context:
    """What the lines above say about the next."""

    section: frozenset[str]
    topics: frozenset[str] = frozenset()
    labels: frozenset[str] = frozenset()
    columns: list[re.Match[str]] = field(default_factory=list)
    open_entry: Entry | None = None


class Printed:
    """A program's output.

    `labels` and `topics` map a name to a regular expression for the lower-case words that mean
    it. An earlier label takes its words first: put "max epochs" before "epochs". Output belongs
    to the first topic until another is mentioned.
    """

    def __init__(
        self, text: str, labels: Mapping[str, str], topics: Mapping[str, str] | None = None
    ) -> None:
        self._labels, self._topics = _finder(labels), _finder(topics or {})
        self.entries: list[Entry] = []
        context = _Context(frozenset(list(topics or ())[:1]))
        for line in _clean(text).split("\n"):
            if len(line) > MAX_LINE:
                line = f"{line[: MAX_LINE // 2]} ... {line[-MAX_LINE // 2 :]}"
            if matches := list(_NUMBER.finditer(line)):
                self._read_line(line, matches, context)
            else:
                self._read_heading(line, context)

    def find(self, label: str, topic: str | None = None) -> list[Entry]:
        return [e for e in self.entries if label in e.labels and (not topic or topic in e.topics)]

    def numbers(self, label: str, topic: str | None = None) -> list[Number]:
        """Every number with this label, in the order printed."""
        return [number for entry in self.find(label, topic) for number in entry.numbers]

    def has_number(self, label: str, expected: float, topic: str | None = None) -> bool:
        return any(number.fits(expected) for number in self.numbers(label, topic))

    def has_array(self, label: str, expected: Sequence[float], topic: str | None = None) -> bool:
        """Whether the values are there: in order, or in parts that have labels of their own."""
        expected = list(map(float, expected))

        def fit(numbers: list[Number], start: int) -> bool:
            # NumPy pads a rounded -0.09 to -9.000e-02, so trailing zeros promise nothing. But a
            # bare 0 or 1 may be an index, so every number has to be close.
            rounding = min(number.unpadded for number in numbers) * 1.001
            return all(
                (n.fits(e) or abs(n.value - e) <= rounding)
                and abs(n.value - e) <= max(0.05, abs(e) / 100)
                for n, e in zip(numbers, expected[start:], strict=False)
            )

        size, covered = len(expected), set[int]()
        for entry in self.find(label, topic):
            numbers = entry.numbers
            for step in (1, 2):  # Every second number, where each has its index beside it.
                for first in range(len(numbers) - step * (size - 1)):
                    if fit(numbers[first : first + step * size : step], 0):
                        return True
            for start in range(size - len(numbers) + 1):
                if fit(numbers, start):
                    covered.update(range(start, start + len(numbers)))
        return len(covered) == size

    def _read_heading(self, line: str, context: _Context) -> None:
        if not re.search(r"[^\W\d_]", line):  # A blank line, a rule or a bracket.
            if "]" in line or not line.strip():
                context.open_entry = None
            return
        context.open_entry = None
        context.labels = self._labels(line) or context.labels
        if topics := self._topics(line):
            context.section = context.topics = topics
        cells = list(_CELL.finditer(line))
        context.columns = cells if len(cells) > 1 else []

    def _read_line(self, line: str, matches: list[re.Match[str]], context: _Context) -> None:
        starts = [0, *(match.end() for match in matches)]
        gaps = [
            line[a:b] for a, b in zip(starts, [*(m.start() for m in matches), None], strict=True)
        ]
        columns = _columns(line, matches, context.columns)
        entries: list[Entry] = []
        labels = topics = frozenset[str]()  # Those met so far on this line.
        for index, match in enumerate(matches):
            gap, after, number = gaps[index], gaps[index + 1], _number(match)
            previous = entries[-1] if entries else None
            if (
                previous
                and "=" in gaps[0]
                and "." in previous.numbers[-1].text
                and _MINUS_TERM.fullmatch(gap)
            ):
                # As in y = 3.1 - 2x.
                number = replace(number, value=-number.value, text=f"-{number.text}")
            if _SEPARATORS.fullmatch(gap) and not columns[index]:
                if previous:
                    previous.numbers.append(number)
                    continue
                if (
                    context.open_entry
                    and "[" not in gap
                    and (len(matches) > 1 or after.strip(" ],)") == "")
                ):
                    context.open_entry.numbers.append(number)
                    entries.append(context.open_entry)
                    continue
            if previous and (aside := _ASIDE.match(gap)):  # As in 3.1 (exact), 2.9 (estimate).
                previous.labels |= self._labels(aside[0])
                previous.topics = self._topics(aside[0]) or previous.topics
                gap, topics = gap[aside.end() :], frozenset()
            own = self._labels(gap)
            counted = (
                previous and previous.numbers[-1].text.isdigit() and re.match(r" ?[^\W\d]+", gap)
            )
            if previous and counted and (unit := self._labels(counted[0])):  # As in 16 epochs.
                previous.labels |= unit
                own |= labels
            elif ")" in gap:  # As in cost (alpha=0.1): 3.
                own |= self._labels(gaps[0])
            labels, topics = own or labels, self._topics(gap) or topics
            entry = Entry([number], labels | self._labels(columns[index]))
            entry.topics = self._topics(columns[index]) | topics | self._topics(gaps[0])
            entries.append(entry)
            self.entries.append(entry)
        closing_labels, closing_topics = self._labels(gaps[-1]), self._topics(gaps[-1])
        entries[-1].labels |= closing_labels
        entries[-1].topics |= closing_topics
        for entry in entries:
            entry.labels = entry.labels or closing_labels | context.labels
            entry.topics = entry.topics or closing_topics | context.section | context.topics
        context.labels = entries[0].labels | entries[-1].labels
        context.topics = self._topics(_PARENTHESES.sub("", line)) or context.topics
        continues = _SEPARATORS.fullmatch(gaps[-1]) and not re.search(r"[\])]", gaps[-1])
        unlabelled = _SEPARATORS.fullmatch(gaps[0]) or "[" in line or gaps[-1].strip() == ","
        context.open_entry = entries[-1] if continues and unlabelled and not any(columns) else None


def _clean(text: str) -> str:
    text = unicodedata.normalize("NFKC", _SUPERSCRIPT.sub("^", printable(text)))
    text = _WRAPPERS.sub("", text.replace("−", "-").expandtabs(8))
    text = _ORDINAL.sub(lambda ordinal: " " * len(ordinal[0]), text)
    text = re.sub(r"\.{2,}", lambda dots: " " * len(dots[0]), text)  # As in cost.....3.1
    return _POWER_OF_TEN.sub(lambda m: ("1e" if m[0].startswith("10") else "e") + m[1], text)


def _finder(vocabulary: Mapping[str, str]) -> Callable[[str], frozenset[str]]:
    names = list(vocabulary)
    pattern = re.compile(
        "|".join(rf"\b(?P<n{i}>{words})\b" for i, words in enumerate(vocabulary.values()))
    )

    @lru_cache(4096)
    def find(text: str) -> frozenset[str]:
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", text)
        words = " ".join(re.findall(r"[^\W\d_]+", spaced.lower()))
        found = pattern.finditer(words) if names and words else ()
        return frozenset(names[int(str(match.lastgroup)[1:])] for match in found)

    return find


def _number(match: re.Match[str]) -> Number:
    text = match[0].rstrip(".")
    decimals, power = match["decimals"] or match["bare"] or "", int(match["power"] or 0)
    value = float(text.replace(",", "").replace("_", ""))
    slack, unpadded = (float(f"0.5e{power - len(d)}") for d in (decimals, decimals.rstrip("0")))
    finite = math.isfinite(value + unpadded)
    return Number(value, slack if finite else 0, unpadded if finite else 0, text)


def _columns(line: str, matches: list[re.Match[str]], header: list[re.Match[str]]) -> list[str]:
    """The heading above each number, if the line is a row of a table."""
    cells = list(_CELL.finditer(line)) if header else []
    if len(cells) < 2 or len(matches) > 100:
        return [""] * len(matches)
    found = []
    for match in matches:
        index = next(i for i, cell in enumerate(cells) if cell.end() >= match.end())
        if len(cells) - len(header) in (0, 1):  # The first column may have no heading.
            place = index - len(cells) + len(header)
            found.append(header[place][0] if place >= 0 else "")
        else:
            middle = sum(match.span())
            found.append(min(header, key=lambda cell: abs(sum(cell.span()) - middle))[0])
    return [""] * len(matches) if "[" in line and len(cells) > len(header) + 1 else found
