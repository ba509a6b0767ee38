"""Text from files, from students and for the user. The grader imports this before it starts."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path

from autograder.model.errors import UserError

Say = Callable[[str], None]  # Slow work gives the command line a line for the user to read.
Show = Callable[[str, int, int], None]  # A stage's name, its steps done, and their total or 0.
_ESCAPES = r"\x1b\[[0-?]*[ -/]*[@-~]"
_UNPRINTABLE = "[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]"


def unseen(stage: str, done: int, total: int) -> None:
    """A `Show` for work that is only a part of something else."""


def decode(data: bytes, errors: str = "replace") -> str:
    """Read UTF-8, or UTF-16 with a byte-order mark, and end every line with LF."""
    import webencodings

    return re.sub(r"\r\n?", "\n", webencodings.decode(data, "utf-8", errors)[0])


def text_of(path: Path) -> str:
    """A text file that staff wrote. Raises UserError if it cannot be read."""
    try:
        return decode(path.read_bytes(), "strict")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}, line {line}: not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None


def printable(text: str) -> str:
    """Drop colour codes, and replace whatever a terminal would obey or JSON could not carry."""
    return re.sub(_UNPRINTABLE, "\ufffd", re.sub(_ESCAPES, "", re.sub(r"\r\n?", "\n", text)))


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


def unused(wanted: str, taken: set[str], suffix: str = "_{}") -> str:
    """Take the wanted name, or else the first that a number makes of it."""
    name, number = wanted, 1
    while name in taken:
        number += 1
        name = wanted + suffix.format(number)
    taken.add(name)
    return name
