"""Finding the tests that name Gradescope's folders. This is called on the zip's Python."""

from __future__ import annotations

from autograder.builder.pruning.code import Code
from autograder.builder.pruning.reach import Reach

FOLDER = "/autograder"


def tests_using(texts: dict[str, str], test_ids: list[str]) -> list[str]:
    """Only a worker has those paths. Elsewhere, a test might find nothing at one, and pass."""
    code = Code(texts, test_ids)
    naming = {
        piece
        for pieces in code.pieces.values()
        for piece in pieces
        if any(FOLDER in text for text in piece.mentions.texts)
        and piece.mentions.names != {"sys"}  # A path that only goes on sys.path works isolated.
    }
    return [each for each in test_ids if naming and naming & Reach(code, [each]).pieces]
