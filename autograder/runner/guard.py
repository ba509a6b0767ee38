"""Keeping a test from running student code in the runner, or making a patch that has no effect.

The build runs every test, so these errors reach the author, with the line, before any student.
The build also names the `in_worker` setting that would let the test do what it tried.
"""

from __future__ import annotations

import os
import sys
from pathlib import Path
from types import FrameType
from typing import Any

from autograder.model.errors import StaffError
from autograder.proxy.handles import Handle, Module
from autograder.runner import patches
from autograder.sandbox.folders import Folder

_STARTS_PROCESS = {
    "subprocess.Popen",
    "os.system",
    "os.exec",
    "os.posix_spawn",
    "os.spawn",
    "os.forkpty",
}
_WRITES = {"open", "os.mkdir", "os.rename"}
_CODE = (".py", ".pyc")
_WATCHED = {*_STARTS_PROCESS, *_WRITES, "exec", "import", "pickle.find_class"}
# A patch of one of these does reach student code, since the proxy carries it to the worker.
_CARRIED = {("builtins", "input"), ("sys", "stdin"), ("sys", "stdout"), ("sys", "stderr")}


class Guard:
    def __init__(self, tests: Path, submissions: Path) -> None:
        """`submissions` is the folder that holds every copy of the student's files."""
        self.tests, self.submissions = f"{tests}{os.sep}", f"{submissions}{os.sep}"
        self.useless_patches: dict[object, str] = {}  # These are in force, and reach no worker.
        self.wrote = False  # The test has made a file since the last request.
        self.reads_submission = False  # The last data file that was opened is in a worker's folder.
        sys.addaudithook(self.audit)
        sys.path_hooks.insert(0, self.path_hook)
        # unittest.mock is slow to import, so do that only for tests that mention it.
        with_mock = any(b"mock" in path.read_bytes() for path in tests.rglob("*.py"))
        patches.watch_patching(self.patch_began, self.patch_ended, with_mock)

    def before_request(self, folder: Folder, operation: str) -> None:
        if operation in ("call", "import", "salvage", "run") and self.useless_patches:
            raise StaffError(
                f"{next(iter(self.useless_patches.values()))} changes only the grader's copy, and "
                "student code runs in a worker. To see calls, use autograder.checks.spy. To "
                "replace a function, patch it through the student's module, as in "
                '"module.random.randint". To read what is printed, use contextlib.redirect_stdout.'
            )
        if self.wrote:
            folder.hand_over()
            self.wrote = False

    def patch_began(self, patcher: object, target: Any, attribute: str) -> None:
        if not isinstance(target, Handle | Module):
            name = getattr(target, "__name__", type(target).__name__)
            in_tests = (getattr(target, "__file__", None) or "").startswith(self.tests)
            if not in_tests and (name, attribute) not in _CARRIED:
                self.useless_patches[patcher] = f"The patch of {name}.{attribute}"

    def patch_ended(self, patcher: object) -> None:
        self.useless_patches.pop(patcher, None)

    def path_hook(self, path: str) -> Any:
        """Nothing is imported from a submission's folder, even if a test puts it on the path."""
        students = (self.submissions, "/autograder/submission")  # Gradescope has the upload there.
        if os.path.abspath(path).startswith(students) and not path.endswith(".py"):
            return _NoModules
        raise ImportError

    def audit(self, event: str, args: tuple[Any, ...]) -> None:
        if event not in _WATCHED:
            return
        if event in _WRITES:
            self.wrote |= event != "open" or bool(args[2] & os.O_CREAT)
            is_named = event == "open" and not isinstance(args[0], int)
            if is_named and not (path := os.fsdecode(args[0])).endswith(_CODE):
                self.reads_submission = self._is_students(path)
        elif event in _STARTS_PROCESS:
            if not self._asker().f_globals["__name__"].startswith(("autograder.", "matplotlib.")):
                raise StaffError(
                    "A test cannot start a process: student code would run outside a worker. "
                    "Use autograder.checks.run."
                )
        elif self._would_run_student_code(event, args):
            raise StaffError(
                "A test cannot exec, eval, unpickle or load a file: student code would run "
                "outside a worker. Use a plain import, autograder.checks.run or ast.literal_eval."
            )

    def _would_run_student_code(self, event: str, args: tuple[Any, ...]) -> bool:
        if event == "pickle.find_class":
            # A library unpickles too, as in `joblib.load`, and student code can replace any file.
            return self.reads_submission or self._asker().f_code.co_filename.startswith(self.tests)
        if event == "exec" and sys._getframe(2).f_code.co_filename.startswith(self.tests):
            return True
        path = (getattr(args[0], "co_filename", None) if event == "exec" else args[1]) or "<"
        return path[0] != "<" and self._is_students(path)

    def _is_students(self, path: str) -> bool:
        try:
            return os.path.abspath(path).startswith(self.submissions)
        except OSError:  # The working folder was a worker's, and student code has removed it.
            return True

    def _asker(self) -> FrameType:
        """The nearest caller outside the standard library."""
        frame = sys._getframe()
        while frame.f_back and (
            frame.f_globals is globals()
            or frame.f_globals["__name__"].partition(".")[0] in sys.stdlib_module_names
        ):
            frame = frame.f_back
        return frame


class _NoModules:
    @staticmethod
    def find_spec(name: str, target: object = None) -> None:
        return None
