"""Stops a test from running student code in the grader, or from relying on a patch in vain.

The build runs every test, so these errors reach the author, with the line, before any student.
"""

from __future__ import annotations

import os
import sys
from pathlib import Path
from types import FrameType
from typing import Any

import pytest

from autograder.model.errors import StaffError
from autograder.proxy.handles import Handle, Module
from autograder.proxy.place import Place
from autograder.proxy.session import Session

_STARTS_PROCESS = {
    "subprocess.Popen",
    "os.system",
    "os.exec",
    "os.posix_spawn",
    "os.spawn",
    "os.forkpty",
}
_WRITES = {"open", "os.mkdir", "os.rename"}
_WATCHED = {*_STARTS_PROCESS, *_WRITES, "exec", "import", "pickle.find_class"}
# The proxy carries these to the worker.
_CARRIED = {("builtins", "input"), ("sys", "stdin"), ("sys", "stdout"), ("sys", "stderr")}


class Guard:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.tests = f"{session.bundle.assignment}{os.sep}"
        self.scratch = f"{session.sandbox.scratch}{os.sep}"
        self.patches: dict[object, str] = {}
        self.wrote = False
        session.before_request = self.before_request
        sys.addaudithook(self.audit)
        sys.path_hooks.insert(0, self.path_hook)
        self._watch(pytest.MonkeyPatch, "setattr", "undo", _monkeypatched)
        # unittest.mock is slow to import, so do that only for tests that mention it.
        if any(b"mock" in path.read_bytes() for path in session.bundle.assignment.rglob("*.py")):
            from unittest import mock

            self._watch(mock._patch, "__enter__", "__exit__", lambda p: (p.target, p.attribute))
            self._watch(mock._patch_dict, "_patch_dict", "_unpatch_dict", _patched_dict)

    def before_request(self, place: Place, operation: str) -> None:
        if operation != "pdf":
            self.session.ran_code = True
        if operation in ("call", "import", "run") and self.patches:
            raise StaffError(
                f"{next(iter(self.patches.values()))} changes only the grader's copy, and student "
                "code runs in a worker. To see calls, use autograder.checks.spy. To replace a "
                'function, patch it through the student\'s module, as in "module.random.randint". '
                "To read what is printed, use contextlib.redirect_stdout."
            )
        if self.wrote:
            place.folder.hand_over()
            self.wrote = False

    def path_hook(self, entry: str) -> Any:
        """Nothing is imported from a submission's folder, even if a test puts it on the path."""
        if os.path.abspath(entry).startswith(self.scratch) and not entry.endswith(".py"):
            return _NoModules
        raise ImportError

    def audit(self, event: str, args: tuple[Any, ...]) -> None:
        if event not in _WATCHED:
            return
        if event in _WRITES:
            self.wrote |= event != "open" or bool(args[2] & os.O_CREAT)
        elif event in _STARTS_PROCESS:
            if not self._asker().f_globals["__name__"].startswith(("autograder.", "matplotlib.")):
                raise StaffError(
                    "A test cannot start a process: student code would run outside a worker. "
                    "Use autograder.checks.run."
                )
        elif self._would_run_theirs(event, args):
            raise StaffError(
                "A test cannot exec, eval, unpickle or load a file: student code would run "
                "outside a worker. Use a plain import, autograder.checks.run or ast.literal_eval."
            )

    def _would_run_theirs(self, event: str, args: tuple[Any, ...]) -> bool:
        if event == "pickle.find_class":
            return self._asker().f_code.co_filename.startswith(self.tests)
        if event == "exec" and sys._getframe(2).f_code.co_filename.startswith(self.tests):
            return True
        path = (getattr(args[0], "co_filename", None) if event == "exec" else args[1]) or "<"
        return path[0] != "<" and os.path.abspath(path).startswith(self.scratch)

    def _asker(self) -> FrameType:
        """The nearest caller outside the standard library."""
        frame = sys._getframe()
        while frame.f_back and (
            frame.f_globals is globals()
            or frame.f_globals["__name__"].partition(".")[0] in sys.stdlib_module_names
        ):
            frame = frame.f_back
        return frame

    def _watch(self, kind: type, begin: str, end: str, patched: Any) -> None:
        original_begin, original_end = getattr(kind, begin), getattr(kind, end)

        def on_begin(patch: Any, *args: Any, **kwargs: Any) -> Any:
            result = original_begin(patch, *args, **kwargs)
            target, attribute = patched(patch, *args)
            if not isinstance(target, Handle | Module):
                name = getattr(target, "__name__", type(target).__name__)
                ours = (getattr(target, "__file__", None) or "").startswith(self.tests)
                if not ours and (name, attribute) not in _CARRIED:
                    self.patches[patch] = f"The patch of {name}.{attribute}"
            return result

        def on_end(patch: Any, *args: Any) -> Any:
            self.patches.pop(patch, None)
            return original_end(patch, *args)

        setattr(kind, begin, on_begin)
        setattr(kind, end, on_end)


def _monkeypatched(_: object, target: Any, name: Any, *rest: Any) -> tuple[Any, str]:
    if not isinstance(target, str):
        return target, name
    import pkgutil

    owner, _, attribute = target.rpartition(".")
    return pkgutil.resolve_name(owner), attribute


def _patched_dict(patch: Any) -> tuple[Any, str]:
    return patch.in_dict, "items"


class _NoModules:
    @staticmethod
    def find_spec(name: str, target: object = None) -> None:
        return None


def staff_line(error: BaseException, assignment: Path) -> str:
    """The innermost line of the tests that an exception passed through."""
    import traceback

    frames = [
        f
        for f in traceback.extract_tb(error.__traceback__)
        if f.filename.startswith(str(assignment))
    ]
    if isinstance(error, SyntaxError) and (error.filename or "").startswith(str(assignment)):
        frames.append(traceback.FrameSummary(error.filename or "", error.lineno, ""))
    if not frames:
        return ""
    last = frames[-1]
    return f"{os.path.relpath(last.filename, assignment)}, line {last.lineno}: {last.line}"
