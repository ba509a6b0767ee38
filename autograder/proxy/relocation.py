"""Pointing an imported suite's `/autograder/...` paths at the folder in which it runs."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path

from autograder.model.bundle import Bundle
from autograder.model.cache import files_in

# This also takes the path in two strings, as in os.path.join("/autograder", "source").
_FOLDERS = re.compile(
    rb"""(?<![\w.])/autograder(?:/|/?["']\s*[,/]\s*["'])(?:source|submission)(?![\w.-])"""
)


def apply(folder: Path, names: Iterable[str], bundle: Bundle) -> None:
    """Rewrite the folder's own copies of these scripts, and of the supplied ones.

    The folder holds both the tests and the submission, so it stands for both of Gradescope's.
    Changing the text serves programs that a test starts too, which a patch of `open` would not.
    """
    if not bundle.config.imported:
        return
    supplied = [path.relative_to(bundle.supplied).as_posix() for path in files_in(bundle.supplied)]
    for name in {*names, *supplied}:
        if name.endswith((".py", ".sh")) and name not in bundle.config.submit:
            text = (folder / name).read_bytes()
            (folder / name).write_bytes(_FOLDERS.sub(lambda _: os.fsencode(folder), text))
