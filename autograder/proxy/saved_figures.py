"""Checking the labels that a worker reported for a figure against the file that it saved."""

from __future__ import annotations

import contextlib
import importlib.util
import re
import shutil
import unicodedata
from dataclasses import replace
from pathlib import Path

from autograder.proxy.conversation import Terms
from autograder.proxy.figures import Figure
from autograder.proxy.session import Session
from autograder.proxy.workspace import Workspace
from autograder.sandbox.folders import Folder

MAX_FILE_BYTES = 20_000_000
_FORMULA = re.compile(r"(?<!\\)\$.*?(?<!\\)\$", re.DOTALL)


def confirm(session: Session, folder: Folder, figures: list[Figure]) -> None:
    """Take the labels that are not in their files off a run's figures, and tell the student."""
    for index, figure in enumerate(figures):
        if figure.path and not figure.confirmed:
            figures[index] = replace(_as_saved(session, folder, figure), confirmed=True)
            if figures[index].missing_labels:
                session.reporter.note(_explain(figures[index]))


def _as_saved(session: Session, folder: Folder, figure: Figure) -> Figure:
    """The figure without the labels that its PDF or SVG file lacks.

    Other formats hold no text. With those, only labels that missed the page are known to be lost.
    """
    labels = figure.labels if figure.has_text else []
    path = folder.find(figure.path) if figure.path and labels else None
    if not path or not path.is_file() or path.stat().st_size > MAX_FILE_BYTES:
        return figure
    if (text := _text(session, path)) is None:
        return figure
    letters = "".join(_words(text))
    return figure.without([label for label in labels if not _is_in(label, letters)])


def _explain(figure: Figure) -> str:
    labels = ", ".join(f'"{label[:60]}"' for label in figure.missing_labels[:5])
    return (
        f"{figure.path} does not show {labels}, so that text does not count. Whatever lies "
        'outside the page is cut off, unless you give savefig bbox_inches="tight".'
    )


def _text(session: Session, path: Path) -> str | None:
    """The text in a file, or None if it cannot be told."""
    if path.suffix.lower() == ".svg":  # Beside text that it draws as shapes, it has a comment.
        drawing = path.read_bytes().decode(errors="replace")
        return " ".join(re.findall(r"(?:<!--|>)([^<>]+)", drawing)) if "<svg" in drawing else None
    if path.suffix.lower() != ".pdf" or not importlib.util.find_spec("pypdfium2"):
        return None
    limits = session.bundle.config.limits
    # No student code has run in this worker.
    with contextlib.closing(Workspace(session, limits)) as workspace:
        copy = shutil.copyfile(path, workspace.folder.temp / "figure.pdf")
        terms = Terms(path.name, session.budget.grant(f"Reading {path.name}", limits.seconds))
        reply = workspace.ask(("pdf", str(copy), False), terms)
    return None if reply.error else str(reply.value[1])


def _is_in(label: str, letters: str) -> bool:
    """Whether most of a label is there. The ends of a long one may be off the page."""
    words = _words(_FORMULA.sub(" ", label))
    return 2 * sum(len(word) for word in words if word in letters) >= sum(map(len, words))


def _words(text: str) -> list[str]:
    """Only plain letters and digits are sure to be stored as text, in any font."""
    ligatures = {ord(each): unicodedata.normalize("NFKC", each) for each in "ﬀﬁﬂﬃﬄ"}
    return re.findall("[A-Za-z0-9]+", text.translate(ligatures))
