"""A runner's life: take one job from the grader, and run its tests or draw its pictures."""

from __future__ import annotations

import base64
import contextlib
import json
import socket
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from autograder.model.bundle import Bundle
from autograder.model.config import Limits
from autograder.model.errors import Fault, MachineError, is_shortage
from autograder.model.events import Event
from autograder.model.results import GradedTest, Row
from autograder.model.submission import Submission
from autograder.proxy import importing
from autograder.proxy.budget import Budget
from autograder.proxy.context import Context
from autograder.proxy.notebooks.cells import MAX_CELL_SIZE
from autograder.proxy.reporter import Reporter
from autograder.proxy.session import Session
from autograder.proxy.workspace import Workspace
from autograder.runner import listing, plugin
from autograder.sandbox import linux, preload
from autograder.sandbox.connection import Workers
from autograder.sandbox.layers import Layers
from autograder.wire.messages import MAX_PICTURE_BYTES, SIGNATURES, Note, Request

# The limits on drawing a submission's pictures.
MAX_PAGES, TOTAL_BYTES = 40, 20_000_000
FILE_SECONDS, TOTAL_SECONDS = 10, 25


def run(grader: socket.socket, supervisor: socket.socket) -> None:
    job, reporter = json.loads(grader.makefile().readline()), Reporter(grader.makefile("w"))
    bundle = Bundle(Path(job["bundle"]))  # A build changes it between one job and the next.
    tests = job["tests"] and [GradedTest(**test) for test in job["tests"]]
    try:
        _run(bundle, job, tests, supervisor, reporter)
    except Fault as fault:  # A conftest.py used student code, which gave no answer.
        for test in tests or ():
            reporter.send(Event.ROW, Row(test, message=str(fault), cause=fault.cause))
        reporter.send(Event.STOPPED, str(fault))
    except BaseException as error:
        machines = isinstance(error, MachineError) or is_shortage(error)
        reporter.send(Event.MACHINE if machines else Event.STOPPED, str(error) or repr(error))
    else:
        reporter.send(Event.END)


def _run(
    bundle: Bundle,
    job: dict[str, Any],
    tests: list[GradedTest] | None,
    supervisor: socket.socket,
    reporter: Reporter,
) -> None:
    limits = bundle.config.limits
    # What a worker sends is bounded, but a test could still blow it up, as by printing it.
    linux.limit_memory(max(limits.memory_mb, Limits.memory_mb) << 20)
    submission = Submission(Path(job["folder"]), missing=job["missing"])
    library_bytes = 0 if job["preloads"] else preload.memory_for(bundle.preload)
    settings = Layers(**job["layers"]), job["preloads"], job["site"], library_bytes, bundle.roots
    workers = Workers(submission.folder, supervisor, *settings)
    budget = Budget(job["seconds"], job["wall_seconds"], has_libraries=bool(bundle.packages))
    session = Session(bundle, submission, workers, reporter, budget)
    if "draw" in job:
        return _draw(session, job["draw"])
    # A few chosen tests may need none of the shared runs, and so may a grading that stops early.
    context = Context(session, start_runs=tests == bundle.tests and not job["may_stop"])
    if job.get("directly"):  # Only the build lists tests, and only with the solution.
        return listing.list_directly(session)
    if tests is not None:
        importing.note_skipped_imports(session)
    plugin.run_pytest(context, tests)


def _draw(session: Session, wanted: Sequence[Sequence[Any]]) -> None:
    """Have a worker draw files for a report, after grading. No student code runs.

    Each item is a file, or a notebook with a cell's number and the name of its attachment. The
    number of a file's pages is reported only if the worker got to its end.
    """
    room, loaded = TOTAL_BYTES, None  # `loaded` has a worker, and the notebook that it has read.
    pictures: list[Any] = []

    def take(note: Any) -> None:
        match note:
            case (Note.PICTURE, data) if len(pictures) < MAX_PAGES:
                pictures.append(data)

    def ask(*request: object) -> Any:
        return workspace.ask_quietly(request, "Drawing", FILE_SECONDS, take).value

    with contextlib.closing(Workspace(session, Limits())) as workspace:
        for number, (file, *attachment) in enumerate(wanted):
            if session.budget.spent() > TOTAL_SECONDS:
                break
            if attachment and not (workspace.worker and loaded == (workspace.worker, file)):
                ask(Request.READ_NOTEBOOK, file, MAX_CELL_SIZE)
                loaded = workspace.worker, file
            pages = None if attachment else ask(Request.DRAW, file, MAX_PAGES)
            for data in [ask(Request.READ_PICTURE, *attachment)] if attachment else pictures:
                is_picture = type(data) is bytes and data.startswith(SIGNATURES)
                if is_picture and len(data) <= min(MAX_PICTURE_BYTES, room):
                    room -= len(data)
                    session.reporter.send(Event.PICTURE, [number, base64.b64encode(data).decode()])
            pictures.clear()
            if type(pages) is int:
                session.reporter.send(Event.PAGES, [number, pages])
