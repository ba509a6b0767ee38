"""Preparing LaTeX mathematics for pandoc, and refusing what pandoc would misread in silence."""

from __future__ import annotations

import re

_GROUP = r"\{[^{}]*\}"
_OLD_FONT_SWITCH = re.compile(rf"\\(rm|bf|it|sf|tt|cal)(?![A-Za-z])\s*((?:[^{{}}]|{_GROUP})*)")
_MISREAD = {
    r"\\(tag|color|textcolor|hline)\b": "equation numbers, colours and rules are not supported",
    r"\\begin\{array\}\s*\{[^}]*\|": r"an array has no rules; put \middle| between two matrices",
    r"(?<!\\)%": r"write \% for a percent sign",
    "</script": "write a space after <",
}


def prepare(source: str) -> str:
    for pattern, cause in _MISREAD.items():
        if re.search(pattern, source):
            raise refusal(source, cause)
    # An empty line would end the formula in LaTeX.
    formula = re.sub(r"\n\s*\n", "\n", source).strip()
    # pandoc knows \mathrm{x}, but not the older {\rm x}.
    return _OLD_FONT_SWITCH.sub(r"\\math\1{\2}", formula)


def refusal(formula: str, cause: str) -> ValueError:
    return ValueError(f"the mathematics ${' '.join(formula.split())}$ cannot be typeset: {cause}")
