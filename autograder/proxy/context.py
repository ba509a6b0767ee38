"""How the helpers that tests import find the session, which no test passes to them."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from autograder.model.errors import StaffError
from autograder.proxy import handles
from autograder.proxy.notebooks.shelf import Shelf
from autograder.proxy.runs import SharedRuns
from autograder.proxy.session import Session
from autograder.proxy.workspace import Workspace

_current: list[Context] = []


@dataclass(frozen=True)
class Mistake:
    """A wrong version of a function, and what to tell a student whose result matches it."""

    title: str
    advice: str
    function: Callable[..., Any]


class Context:
    """A submission's session, and the things that are built on it for the tests."""

    def __init__(self, session: Session, start_runs: bool) -> None:
        self.session = session
        self.mistakes: dict[str, list[Mistake]] = {}
        self.notebooks = Shelf(session, lambda: self.workspace)
        self.workspace = Workspace(session)
        self.runs = SharedRuns(session, start_runs)
        _current[:] = [self]

    def enter(self, workspace: Workspace) -> None:
        """A test works in the same folder as its worker, so the two see each other's files."""
        self.workspace = workspace
        workspace.folder.repair()
        os.chdir(workspace.folder.path)
        tempfile.tempdir = str(workspace.folder.temp)

    def module(self, name: str) -> handles.Module:
        """A module in the worker of whichever test uses it."""
        return handles.module(self.session, lambda: self.workspace, name)


def current() -> Context:
    if not _current:
        raise StaffError("This helper works only while gradepack is grading a submission.")
    return _current[0]
