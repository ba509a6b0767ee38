"""The statements of a set-up that do not run for visible tests, since they hold hidden inputs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

Span = Sequence[Any]  # This is a file, and the first and last lines of a statement in it.


def without(spans: Iterable[Span], file: str, text: str) -> str:
    """A file's text with `pass` in place of such statements. Every line keeps its number."""
    lines = text.split("\n")
    for _, first, last in (span for span in spans if span[0] == file):
        indent = lines[first - 1].removesuffix(lines[first - 1].lstrip())
        lines[first - 1 : last] = [f"{indent}pass", *[""] * (last - first)]
    return "\n".join(lines)


def has_place(spans: Iterable[Span], trace: str) -> bool:
    """Whether a row's trace, which begins with a file and a line, is in one of the statements."""
    lines = ((file, line) for file, first, last in spans for line in range(first, last + 1))
    return any(trace.startswith(f"{file}, line {line}:") for file, line in lines)
