"""Cutting pytest's account of a failed `assert` down to what a student can use."""

from __future__ import annotations

import re

_STEP = re.compile(r" \+( +)(?:where|and) ")  # Each such line says where one value came from.
# With one of these, a step shows a whole table on one line, or an object with no useful form.
_NOISE = re.compile(r"(?:\\n.*){3}|<(?:function|module|bound method|built-in) | at 0x[0-9a-f]+>")
_FUNCTION = re.compile(r"<function ([\w.<>]+) at 0x[0-9a-f]+>")
_LONGEST_STEP = 300


def readable(account: str) -> str:
    """The account without its unreadable steps, and without the steps that lead up to those."""
    kept: list[str] = []
    dropped_at = None
    for line in account.split("\n"):
        depth = len(step[1]) if (step := _STEP.match(line)) else 0
        if dropped_at is not None and depth > dropped_at:
            continue
        is_only_a_name = step and _FUNCTION.match(line[step.end() :].lstrip())
        line = _FUNCTION.sub(r"\1", line) if step and not is_only_a_name else line
        is_noise = step and (len(line) > _LONGEST_STEP or _NOISE.search(line))
        dropped_at = depth if is_noise else None
        kept += [] if is_noise else [line]
    return "\n".join(kept)
