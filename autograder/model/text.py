"""Text from files and from students."""

import re
from collections.abc import Iterable

import webencodings

_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def decode(data: bytes, errors: str = "replace") -> str:
    """Read UTF-8, or UTF-16 with a byte-order mark, and end every line with LF."""
    return re.sub(r"\r\n?", "\n", webencodings.decode(data, "utf-8", errors)[0])


def printable(text: str) -> str:
    """Drop colour codes, and replace whatever a terminal would obey or JSON could not carry."""
    return _UNPRINTABLE.sub("\ufffd", _ESCAPES.sub("", re.sub(r"\r\n?", "\n", text)))


def trim(text: str, size: int) -> str:
    """Keep about `size` characters by cutting the middle."""
    if len(text) <= size:
        return text
    gap = f"\n[... {len(text) - size:,} characters left out ...]\n"
    return text[: size // 2] + gap + text[-(size // 2) :]


def suggest(name: str, known: Iterable[str]) -> str:
    import difflib

    near = difflib.get_close_matches(name, list(known), 1)
    return f" Did you mean {near[0]}?" if near else ""
