"""Finding the numbers in a program's output, and the precision that each was printed with."""

from __future__ import annotations

import math
import re
import unicodedata
from dataclasses import dataclass, replace

from autograder.model.text import printable

MAX_LINE_LENGTH = 4000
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
# This matches scientific notation that is written out, as in "3 × 10^-6" and "10**-6".
_POWER_OF_TEN = re.compile(r"(?:(?<=\d) ?[x×*] ?10|(?<![\d.])10)(?:\^|\*\*)\(?([-+]?\d+)\)?")
_START_OF_SUPERSCRIPT = re.compile("(?<=10)(?=[⁻⁰¹²³⁴⁵⁶⁷⁸⁹])")
# This matches the numbers of list items and of headings, as in "2. Income" and "Part 3".
_ORDINAL = re.compile(
    r"^[ #(\[*-]{0,20}\d\d?[.)\]](?= +[^\W\d])"
    r"|(?i:\b(?:part|section|question|problem|exercise|task|homework|hw) \d\d?\b(?!\.\d))",
    re.MULTILINE,
)
# These dots lead from a label to its value, as in "cost.....3.1".
_LEADER_DOTS = re.compile(r"\.{2,}")


@dataclass(frozen=True)
class Number:
    """A number as it was printed."""

    value: float
    text: str
    slack: float  # This is half a unit in the last printed place: 0.0005 for "1.250".
    unpadded_slack: float  # This is the same without trailing zeros: 0.005 for "1.250".
    tolerance: float  # `fits` allows this much unless it is given another tolerance.

    def fits(self, expected: float, tolerance: float | None = None) -> bool:
        """Whether this could be the expected value, at the precision it was printed with.

        The tolerance is allowed on top of that. It is relative, but absolute for values below 1.
        """
        tolerance = self.tolerance if tolerance is None else tolerance
        return abs(self.value - expected) <= self.slack + tolerance * max(1, abs(expected))

    def negated(self) -> Number:
        return replace(self, value=-self.value, text=f"-{self.text}")


def parse_number(match: re.Match[str], tolerance: float) -> Number:
    """The number for a match of `NUMBER`."""
    text = match[0].rstrip(".")
    value = float(text.replace(",", "").replace("_", ""))
    decimals, power = match["decimals"] or match["bare_decimals"] or "", int(match["power"] or 0)
    slack = float(f"0.5e{power - len(decimals)}")
    unpadded_slack = float(f"0.5e{power - len(decimals.rstrip('0'))}")
    if not math.isfinite(value + unpadded_slack):
        slack = unpadded_slack = 0  # With infinite slack, "1e999" would fit every value.
    return Number(value, text, slack, unpadded_slack, tolerance)


def plain_lines(output: str) -> list[str]:
    """The output's lines, rewritten so that `NUMBER` finds each value and nothing else."""
    # Normalizing turns superscripts into ordinary digits, so they get their "^" before that.
    text = _START_OF_SUPERSCRIPT.sub("^", printable(output))
    text = unicodedata.normalize("NFKC", text).replace("−", "-").expandtabs(8)
    text = _NUMPY_WRAPPER.sub("", text)
    text = _ORDINAL.sub(as_spaces, text)
    text = _LEADER_DOTS.sub(as_spaces, text)
    text = _POWER_OF_TEN.sub(_as_e_notation, text)
    return [_shortened(line) for line in text.split("\n")]


def as_spaces(match: re.Match[str]) -> str:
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
