"""Versions of Python, as the `python` setting and a zip name them."""

from __future__ import annotations

import re
from dataclasses import dataclass

Version = tuple[int, ...]
OLDEST = (3, 10)
DEFAULT = ">=3.13"


def dotted(version: Version) -> str:
    return ".".join(map(str, version))


@dataclass(frozen=True)
class Wanted:
    """A minor version such as 3.13, one release such as 3.13.2, or 3.13 and all later ones."""

    version: Version
    or_newer: bool = False

    @classmethod
    def parse(cls, text: str) -> Wanted:
        if not re.fullmatch(r">= ?3\.\d{1,3}|3(\.\d{1,3}){1,2}", text, re.ASCII):
            raise ValueError(f'python must be like "3.13", "3.13.2" or ">=3.13", not {text!r}')
        version = tuple(map(int, re.findall(r"\d+", text)))
        if version < OLDEST:
            raise ValueError(f"python must be {dotted(OLDEST)} or later, not {text!r}")
        return cls(version, text.startswith(">="))

    def __str__(self) -> str:
        return dotted(self.version) + (" or newer" if self.or_newer else "")

    @property
    def any_patch(self) -> Wanted:
        return Wanted(self.version[:2], self.or_newer)

    def admits(self, version: Version) -> bool:
        if self.or_newer:
            return version >= self.version
        return version[: len(self.version)] == self.version
