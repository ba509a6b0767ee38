"""Reading a submitted PDF, and telling whether anything has been written in it."""

from __future__ import annotations

import base64
import contextlib
import filecmp
import os
import re
import shutil
import unicodedata
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from autograder.model.errors import Fault
from autograder.proxy.context import current
from autograder.proxy.conversation import Terms
from autograder.proxy.runs import Run

# Two typesetters spell the same page with a few different characters, such as page numbers.
TYPESETTING_SLACK = 12
MAX_MARKS_IN_A_BLANK = 10_000  # A figure that is a drawing has a mark for each of its curves.


@dataclass(frozen=True)
class Pdf:
    pages: int
    text: str  # The text is read as far as the first page that has marks.
    marks: bool  # It has images, annotations or drawn curves.
    inked: bool  # The first page is not all one colour. This is known only with `show`.


def read_pdf(name: str, made_by: Run | None = None, show: bool = False) -> Pdf:
    """Read a submitted PDF, or one that a run made. `show` puts page one in the feedback."""
    path = made_by.file(name) if made_by else current().session.submission.require(name)
    return _read(path, name, show)[0]


def check_written_in(name: str, blank: Path) -> None:
    """Fail if a submitted PDF is empty, or is the blank one that students were given."""
    path, theirs = current().session.submission.require(name), read_pdf(name)
    if not theirs.marks and not _letters(theirs.text):
        raise AssertionError(f"{name} has nothing on its pages.")
    if blank.is_file() and (
        filecmp.cmp(path, blank, shallow=False) or _adds_nothing(path, name, theirs, blank)
    ):
        raise AssertionError(f"{name} is the blank one from the starter. Submit your answers.")


def _adds_nothing(path: Path, name: str, theirs: Pdf, blank: Path) -> bool:
    """Whether a PDF is the blank one, saved or typeset again."""
    form, form_marks = _read(blank, name, known_marks=MAX_MARKS_IN_A_BLANK)
    if theirs.marks and not form_marks:
        return False
    if theirs.marks:  # The first reading may have stopped at one of the form's own pictures.
        theirs, marks = _read(path, name, known_marks=form_marks.total())
        if marks - form_marks:
            return False
    given, written = _letters(form.text), _letters(theirs.text)
    has_questions = (given - written).total() < given.total() / 10
    return has_questions and (written - given).total() <= TYPESETTING_SLACK


def _read(
    path: Path, name: str, show: bool = False, known_marks: int = 0
) -> tuple[Pdf, Counter[str]]:
    """The PDF and its marks, as far as the first mark beyond the number `known_marks`."""
    session, workspace = current().session, current().workspace
    workspace.folder.repair()
    with contextlib.ExitStack() as stack:
        # A copy of a large scan would count against the worker's limit on disk space. So read the
        # workspace's own file, wherever no student code can have changed it.
        readable = workspace.folder.path / name
        if path != session.submission.folder / name or workspace.shared or session.turn.ran_code:
            readable = workspace.folder.temp / f"{os.urandom(8).hex()}.pdf"
            stack.callback(readable.unlink, missing_ok=True)
            shutil.copyfile(path, readable)
        request = ("pdf", str(readable), show, known_marks)
        reply = workspace.ask(request, Terms(name, session.turn.allowance))
    if reply.fault:
        raise Fault(f"{name} cannot be read as a PDF. It is damaged, locked or of another kind.")
    pages, text, marks, inked, png = reply.value
    if png:
        picture = base64.b64encode(png).decode()
        session.turn.show_image(picture)
        session.reporter.exhibit("image", name, picture)
    return Pdf(pages, text, bool(marks), inked), Counter(marks)


def _letters(text: str) -> Counter[str]:
    return Counter(re.findall(r"[a-z0-9]", unicodedata.normalize("NFKD", text).lower()))
