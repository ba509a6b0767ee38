"""What has been proved of one autograder zip, so that a later build need not prove it again.

A grade is a function of the zip and the submission. So while the zip stays the same byte for byte,
as after an edit of a handout or of another example, an example's proof still holds.
"""

from __future__ import annotations

import hashlib
from pathlib import Path

from autograder.model import cache
from autograder.model.bundle import Bundle


class Proved:
    def __init__(self, bundle: Bundle, python: Path) -> None:
        """`bundle` has to come from `open_zip`, which names its folder after the zip's bytes."""
        key = _digest(("proved", bundle.root.name, bundle.fingerprint, python.resolve()))
        self._folder = cache.cached(key, lambda folder: None)

    def __contains__(self, claim: object) -> bool:
        return (self._folder / _digest(claim)).exists()

    def add(self, claim: object) -> None:
        """A claim is any value whose `repr` holds all that it says."""
        (self._folder / _digest(claim)).touch()


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()
