"""How surely some code refers to a file, judging by the strings in it."""

from __future__ import annotations

import re
from collections.abc import Collection
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from autograder.builder.pruning.mentions import GAP

# Each of these is surer than the one before. Among folders, a deeper one is surer.
UNMENTIONED, BY_FOLDER, BY_TEMPLATE, BY_WILDCARD, BY_STEM, BY_NAME, BY_PATH = range(0, 700, 100)


def claim(file: str, texts: Collection[str]) -> int:
    path = PurePosixPath(file)
    best = max((_claim(path, text, texts) for text in texts), default=UNMENTIONED)
    # visible/1.txt and hidden/1.txt are told apart by their folders.
    words = {word for text in texts for word in text.split("/")}
    depths = [depth for depth, folder in enumerate(path.parts[:-1], 1) if folder in words]
    return best + max(depths, default=0) if best else UNMENTIONED


def is_guess(strength: int) -> bool:
    """Whether the code builds such a name out of parts that its source does not show."""
    return BY_TEMPLATE <= strength < BY_WILDCARD


def _claim(path: PurePosixPath, text: str, texts: Collection[str]) -> int:
    last = text.rstrip("/").rpartition("/")[2]
    if last == path.name:
        return BY_PATH if f"/{text}".endswith(f"/{path}") and "/" in text else BY_NAME
    if last == path.stem and not last.isdigit():
        return BY_STEM
    if GAP in last and re.search(r"[\w.]", last) and last.count(GAP) < 5:
        pattern = "(.*)".join(map(re.escape, re.split(f"{GAP}+", last)))
        if match := re.fullmatch(pattern, path.name):
            return BY_STEM if all(part in texts for part in match.groups()) else BY_TEMPLATE
    if "*" in last and last.strip("*") and fnmatchcase(path.name, last):
        return BY_WILDCARD
    folders = [part for part in text.split("/") if part.strip(f"*{GAP}")]
    return BY_FOLDER if folders and folders[-1] in path.parts[:-1] else UNMENTIONED
