"""Keeping a test from opening, on student code's word, a file that the code could not open itself.

A test such as `open(student.save())` runs in the runner, which can read the solution, and its
feedback shows what it read. So a test has a worker's rights, and beyond those only its own files.
"""

from __future__ import annotations

import errno
import os
import stat
import sys
from types import FrameType
from typing import Any

from autograder.proxy.session import Session
from autograder.runner.instrumenting import module_of

# The kind of exhibit that tells the build of a file of the zip that a test opened.
OPENED, BY_VISIBLE_TEST = "opened", "visible"
_READS = {"os.listdir", "os.scandir"}
_CHANGES = {"os.chmod", "os.remove", "os.rmdir", "os.truncate", "shutil.rmtree", "sqlite3.connect"}
_EVENTS = {*_READS, *_CHANGES, "open", "os.mkdir", "os.rename"}
# importlib loads a test's code, `source_code.py` guards linecache, and subprocess has a tripwire.
_NOT_FOR_A_TEST = ("autograder", "importlib", "linecache", "subprocess")
_TEXT_OF_TESTS = (".py", ".pyc", ".ipynb", "assignment.toml")
_REFUSAL = "A check cannot use this file, which is outside your submission"


class FileRights:
    def __init__(self, session: Session) -> None:
        self._session, bundle = session, session.bundle
        self._tests = f"{bundle.assignment}{os.sep}"
        self._root, self._own = _real(bundle.root), _real(bundle.assignment, bundle.supplied)
        self._writable = _real(session.submission.folder.parent, os.devnull)
        # The runner's own /proc/self would give away its memory.
        shared = [path for path in session.workers.layers.readable if path != "/proc/self"]
        self._readable = _real(*shared, sys.prefix) if shared else (os.sep,)
        sys.addaudithook(self._audit)

    def _audit(self, event: str, args: tuple[Any, ...]) -> None:
        if event in _EVENTS and self.is_for_a_test(sys._getframe(1)):
            self.require(event, args)

    def require(self, event: str, args: tuple[Any, ...]) -> None:
        """Raise PermissionError unless a test may do what this audit event tells of."""
        for name in args[:2] if event == "os.rename" else args[:1]:
            if isinstance(name, int):  # The runner's pipes and sockets lead to the grader.
                allowed = event != "open" or stat.S_ISREG(os.fstat(name).st_mode)
            else:
                allowed = self._allows(event, args, _real(os.fsdecode(name or "."))[0])
            if not allowed:
                raise PermissionError(errno.EACCES, _REFUSAL, name)

    def _allows(self, event: str, args: tuple[Any, ...], path: str) -> bool:
        if path.startswith(self._writable):
            return True
        makes = event == "os.mkdir" or (event == "open" and args[2] & os.O_EXCL)
        if makes and not os.path.lexists(path[:-1]):  # Nothing can be read or lost through it.
            self._writable += (path,)
            return True
        if path.startswith(self._root):
            return self._allows_in_zip(path)
        reads = event in _READS or (event == "open" and not args[2] & (os.O_WRONLY | os.O_RDWR))
        return event == "os.mkdir" or (reads and path.startswith(self._readable))

    def _allows_in_zip(self, path: str) -> bool:
        """The build sees which files the tests open. One that only hidden tests open is hidden."""
        session, name = self._session, path[len(self._root[0]) : -1]
        is_visible = not (session.running.collecting or session.reporter.hidden_tests_begun)
        if session.bundle.is_recording:
            session.reporter.exhibit(OPENED, name, BY_VISIBLE_TEST if is_visible else "")
            return True
        if name in session.bundle.opened:
            return session.bundle.opened[name] == BY_VISIBLE_TEST or not is_visible
        return path.startswith(self._own) and not name.endswith(_TEXT_OF_TESTS)

    def is_for_a_test(self, frame: FrameType | None) -> bool:
        """A library acts for whoever called it."""
        while frame and not frame.f_code.co_filename.startswith(self._tests):
            if module_of(frame).partition(".")[0] in _NOT_FOR_A_TEST:
                return False
            frame = frame.f_back
        return frame is not None


def _real(*paths: str | os.PathLike[str]) -> tuple[str, ...]:
    """Each ends with a separator, so that it starts all the paths inside it and no other."""
    return tuple(os.path.join(os.path.realpath(path), "") for path in paths)
