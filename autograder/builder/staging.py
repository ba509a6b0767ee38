"""The cached, unzipped form of everything that an assignment's build ships."""

from __future__ import annotations

from pathlib import Path

from autograder.builder.course import Source
from autograder.model import cache
from autograder.model.bundle import Bundle
from autograder.model.progress import Say


def staged(source: Source, say: Say) -> Path:
    """A folder with `autograder/`, `starter/` and `documents/`, remade after any change."""
    inputs = source.inputs_key()
    if folder := cache.find(source.key(inputs)):
        return folder

    from autograder.builder import assembly, gathering  # These are slow to import.

    draft = gathering.gather(source, say)
    # Gathering may have written the lock file, which is part of the key.
    return cache.cached(source.key(inputs), lambda folder: assembly.assemble(draft, folder, say))


def staged_bundle(source: Source, say: Say) -> Bundle:
    return Bundle(staged(source, say) / "autograder")
