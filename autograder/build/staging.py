"""The cached, unzipped form of everything that an assignment's build ships."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from autograder.build.course import Source
from autograder.model.bundle import Bundle, cached


def staged(source: Source, say: Callable[[str], None]) -> Path:
    """A folder with `autograder/`, `starter/` and `documents/`, remade after any change."""

    def fill(folder: Path) -> None:
        from autograder.build.contents import stage  # This is slow to import, and seldom needed.

        stage(source, folder)

    return cached(source.key(), fill)


def staged_bundle(source: Source, say: Callable[[str], None]) -> Bundle:
    return Bundle(staged(source, say) / "autograder")
