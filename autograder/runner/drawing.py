"""A runner's other job: having confined workers draw a submission's pictures for a report.

It comes after grading and runs no student code, so nothing here can change a grade.
"""

from __future__ import annotations

import base64
import contextlib
from collections.abc import Sequence
from typing import Any

from autograder.model.config import Limits
from autograder.model.errors import Fault
from autograder.model.events import Event
from autograder.proxy.conversation import Reply, Terms
from autograder.proxy.notebooks.cells import MAX_CELL_SIZE
from autograder.proxy.session import Session
from autograder.proxy.workspace import Borrowed, Workspace
from autograder.wire.messages import MAX_PICTURE_BYTES, SIGNATURES, Note, Request

MAX_PAGES = 40
TOTAL_BYTES = 20_000_000
FILE_SECONDS, TOTAL_SECONDS = 10, 25


def draw(session: Session, wanted: Sequence[Sequence[Any]]) -> None:
    """Each item is a file, or a notebook with a cell's number and the name of its attachment."""
    folder = session.workers.new_folder()
    borrowed = Borrowed(folder, lambda limits: session.workers.start(folder, limits))
    with contextlib.closing(Workspace(session, Limits(), borrowed)) as workspace:
        artist = _Artist(session, workspace)
        for number, (file, *attachment) in enumerate(wanted):
            if session.budget.spent() > TOTAL_SECONDS:
                break
            if attachment:
                artist.draw_attachment(number, file, *attachment)
            else:
                artist.draw_file(number, file)


class _Artist:
    """Reports "picture" for each page of an item, and "pages" if it got to the item's end."""

    def __init__(self, session: Session, workspace: Workspace) -> None:
        self._session, self._workspace = session, workspace
        self._notebook = ""  # The notebook whose attachments the worker holds.
        self._room = TOTAL_BYTES

    def draw_file(self, number: int, file: str) -> None:
        pictures: list[object] = []

        def take(note: Any) -> None:
            match note:
                case (Note.PICTURE, data) if len(pictures) < MAX_PAGES:
                    pictures.append(data)

        count = self._ask((Request.DRAW, file, MAX_PAGES), take).value
        for data in pictures:
            self._send(number, data)
        if type(count) is int:
            self._session.reporter.send(Event.PAGES, [number, count])

    def draw_attachment(self, number: int, file: str, cell: int, name: str) -> None:
        if self._notebook != file:
            self._notebook = file
            self._ask((Request.READ_NOTEBOOK, file, MAX_CELL_SIZE))
        self._send(number, self._ask((Request.READ_PICTURE, cell, name)).value)

    def _ask(self, request: tuple[Any, ...], on_note: Any = lambda note: None) -> Reply:
        allowance = self._session.budget.grant("Drawing", FILE_SECONDS)
        try:
            reply = self._workspace.ask(request, Terms("Drawing", allowance, True, on_note))
        except Fault as fault:
            reply = Reply(error=fault, worker_ended=True)
        self._notebook = "" if reply.worker_ended else self._notebook
        return reply

    def _send(self, number: int, data: object) -> None:
        if type(data) is bytes and data.startswith(SIGNATURES) and len(data) <= MAX_PICTURE_BYTES:
            self._room -= len(data)
            if self._room >= 0:
                self._session.reporter.send(
                    Event.PICTURE, [number, base64.b64encode(data).decode()]
                )
