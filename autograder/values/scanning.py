"""A program's output as lines, numbers, words and cells, before any number has a label."""

from __future__ import annotations

import itertools
import math
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

from autograder.model.text import printable

MAX_LINE_LENGTH = 4000
DIGITS = 2  # With fewer, as in "1" or "0.8" for 0.773, a wrong result looks like the right one.
NUMBER = re.compile(
    r"""(?<![\w.^])(?<![^\W\d][\[(](?=\d\d?[\])]))  # Not in a name, nor an index such as w[0].
    (?P<digits>
        [-+]?(?:\d{1,3}(?:[,_]\d{3})+(?![\d,])|\d+)  # The whole part, as in 10,000 or 10000.
        (?:\.(?!\.)(?P<decimals>\d*))?
        |[-+]?\.(?P<bare_decimals>\d+)  # No whole part, as in .001.
    )
    (?:[eE](?P<power>[-+]?\d{1,3})(?!\d))?
    |(?<![\w.])[-+]?(?:nan|inf)\b""",
    re.VERBOSE | re.ASCII | re.IGNORECASE,
)
# NumPy prints these around a value, as in "np.float64(1.5)" and "array([1], dtype=int8)".
_NUMPY_WRAPPER = re.compile(r"\b(?:np|numpy)\.\w+(?=\()|\barray(?=\()|,? *dtype=\w+")
# Scientific notation that is written out, as in "3 × 10^-6" and "10**-6".
_POWER_OF_TEN = re.compile(r"(?:(?<=\d) ?[x×*] ?10|(?<![\d.])10)(?:\^|\*\*)\(?([-+]?\d+)\)?")
_START_OF_SUPERSCRIPT = re.compile("(?<=10)(?=[⁻⁰¹²³⁴⁵⁶⁷⁸⁹])")
# The numbers of list items and of headings, as in "2. Income" and "Part 3".
_ORDINAL = re.compile(
    r"^[ #(\[*-]{0,20}\d\d?[.)\]](?= +[^\W\d])"
    r"|(?i:\b(?:part|section|question|problem|exercise|task|homework|hw) \d\d?\b(?!\.\d))",
    re.MULTILINE,
)
# Dots that lead from a label to its value, as in "cost.....3.1".
_LEADER_DOTS = re.compile(r"\.{2,}")
_PERCENT_AFTER = re.compile(r" ?(?:%|per ?cent)", re.IGNORECASE)
_PERCENT_IN_LABEL = re.compile(r"%|per ?cent", re.IGNORECASE)
Names = frozenset[str]
NO_NAMES: Names = frozenset()
LETTER = re.compile(r"[^\W\d_]")
_WORD = re.compile(r"[^\W\d_]+")
# The places between the words of "finalCost" and "SGDCost".
_CAMEL_CASE_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
# A cell ends at a vertical bar or at two spaces, so a heading may have several words.
_CELL = re.compile(r"[^\s|│┃]+(?: [^\s|│┃]+)*")
_MAX_NUMBERS_IN_ROW = 100
Cell = re.Match[str]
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
# The logging module's default format.
_LEVEL_AND_LOGGER = re.compile(r"^(?:DEBUG|INFO|WARNING|ERROR|CRITICAL):[\w.]+:")
# A token is a number, a word or a mark, with the spaces before it.
_TOKEN = re.compile(r" *(?:(\d+(?:[.,]\d+)?)|(DEBUG|INFO|WARNING|ERROR|CRITICAL)\b|([^\W\d]+|\S))")
_DECIMAL = re.compile(r"\d\.\d")
_ENDS_IN_MARK = re.compile(r"(?:[^\w\s]|\d(?:m?s)?)$")
Shape = tuple[str, ...]


@dataclass(frozen=True)
class Number:
    """A number as it was printed."""

    value: float
    text: str
    slack: float  # Half a unit in the last printed place: 0.0005 for "1.250".
    unpadded_slack: float  # The same without trailing zeros: 0.005 for "1.250".
    tolerance: float  # `fits` allows this much unless it is given another tolerance.
    is_percent: bool = False  # "77.3%" stands for 0.773 as well as for 77.3.

    def fits(self, expected: float, tolerance: float | None = None, digits: int = DIGITS) -> bool:
        """Whether this is the expected value, exactly or rounded to `digits` significant or more.

        The tolerance is allowed on top of that. It is relative, but absolute for values below 1.
        """
        tolerance = self.tolerance if tolerance is None else tolerance
        for scale in (1, 100)[: 1 + self.is_percent]:
            value, slack = self.value / scale, self.slack / scale
            is_coarse = digits > 0 and slack * 2 * 10 ** (digits - 1) > abs(expected)
            margin = (0 if is_coarse else slack) + tolerance * max(1, abs(expected))
            if abs(value - expected) <= margin:
                return True
        return False

    def negated(self) -> Number:
        return replace(self, value=-self.value, text=f"-{self.text}")


def parse_number(match: re.Match[str], tolerance: float, label: str = "") -> Number:
    """The number for a match of `NUMBER`. `label` has the words before it and above it."""
    text = match[0].rstrip(".")
    value = float(text.replace(",", "").replace("_", ""))
    decimals, power = match["decimals"] or match["bare_decimals"] or "", int(match["power"] or 0)
    slack = float(f"0.5e{power - len(decimals)}")
    unpadded_slack = float(f"0.5e{power - len(decimals.rstrip('0'))}")
    if not math.isfinite(value + unpadded_slack):
        slack = unpadded_slack = 0  # With infinite slack, "1e999" would fit every value.
    is_percent = _PERCENT_AFTER.match(match.string, match.end()) or _PERCENT_IN_LABEL.search(label)
    return Number(value, text, slack, unpadded_slack, tolerance, bool(is_percent))


def plain_lines(output: str) -> list[str]:
    """The output's lines, rewritten so that `NUMBER` finds each value and nothing else."""
    # Normalizing turns superscripts into ordinary digits, so they get their "^" before that.
    text = _START_OF_SUPERSCRIPT.sub("^", printable(output))
    text = unicodedata.normalize("NFKC", text).replace("−", "-").expandtabs(8)
    text = _NUMPY_WRAPPER.sub("", text)
    text = _ORDINAL.sub(_as_spaces, text)
    text = _LEADER_DOTS.sub(_as_spaces, text)
    text = _POWER_OF_TEN.sub(_as_e_notation, text)
    return [_shortened(line) for line in text.split("\n")]


def _as_spaces(match: re.Match[str]) -> str:
    """Blanking text, where deleting it would do, keeps the columns of a table in line."""
    return " " * len(match[0])


def _as_e_notation(power_of_ten: re.Match[str]) -> str:
    stands_alone = power_of_ten[0].startswith("10")
    return f"1e{power_of_ten[1]}" if stands_alone else f"e{power_of_ten[1]}"


def _shortened(line: str) -> str:
    """A very long line loses its middle, which bounds the time that it takes to read."""
    if len(line) <= MAX_LINE_LENGTH:
        return line
    half = MAX_LINE_LENGTH // 2
    return f"{line[:half]} ... {line[-half:]}"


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


def header_cells(line: str) -> list[Cell]:
    """The headings in a line of words, or none if it cannot be the header of a table."""
    cells = list(_CELL.finditer(line))
    return cells if len(cells) > 1 else []


def column_headings(line: str, numbers: list[re.Match[str]], header: list[Cell]) -> list[str]:
    """The heading above each number. They are all empty unless the line is a row of the table."""
    cells = list(_CELL.finditer(line)) if header else []
    is_padded_array = "[" in line and len(cells) > len(header) + 1
    if len(cells) < 2 or len(numbers) > _MAX_NUMBERS_IN_ROW or is_padded_array:
        return [""] * len(numbers)
    # A row may have one cell more than the header, since the first column often has no heading.
    if len(cells) - len(header) in (0, 1):
        return [_heading_by_count(number, cells, header) for number in numbers]
    return [_heading_by_position(number, header) for number in numbers]


def _heading_by_count(number: re.Match[str], cells: list[Cell], header: list[Cell]) -> str:
    """Pair the row's cells with the headings, counting from the right."""
    cell_index = next(index for index, cell in enumerate(cells) if cell.end() >= number.end())
    heading_index = cell_index - (len(cells) - len(header))
    return header[heading_index][0] if heading_index >= 0 else ""


def _heading_by_position(number: re.Match[str], header: list[Cell]) -> str:
    """Take the heading whose middle is nearest to the number's."""
    middle = _middle(number)
    return min(header, key=lambda heading: abs(_middle(heading) - middle))[0]


def _middle(match: re.Match[str]) -> float:
    return (match.start() + match.end()) / 2


def without_prefixes(lines: list[str], vocabulary: Vocabulary) -> list[str]:
    """The lines without what a logger puts at their start, which would read as a value or a label.

    The well-known prefixes go first, and then any that neighbouring lines share.
    """
    lines = [_LEVEL_AND_LOGGER.sub("", _CLOCK.sub(_as_spaces, line)) for line in lines]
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
    if shape == other_shape:  # In two lines of one log or table, all of each counts.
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
