"""Tripwires, which raise `NeedsWorker` when an isolated test does what only a worker's test can.

The build runs every test on the solution, so each reaches the author before any student. These are
on in every run, since they keep student code out of the runner. `build_tripwires.py` has the rest.
"""

from __future__ import annotations

import os
import sys
import types
from collections.abc import Callable
from typing import Any

from autograder.proxy.context import Context
from autograder.proxy.exceptions import NeedsWorker
from autograder.proxy.handles import Handle, Module
from autograder.runner import patches
from autograder.runner.instrumenting import module_of
from autograder.sandbox.folders import Folder
from autograder.wire.messages import Request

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
_RUN_CODE = (Request.CALL, Request.IMPORT, Request.SALVAGE, Request.RUN)
_TRANSPARENT = {*sys.stdlib_module_names, "psutil", ""}
# A patch of one of these does reach student code, since the proxy carries it to the worker.
_CARRIED = {("builtins", "input"), ("sys", "stdin"), ("sys", "stdout"), ("sys", "stderr")}

WRONG_PROCESS = "{} looks at the grader's process, and student code runs in a worker. {}"
LIMITS = "Use autograder.checks.limits."
LOGS = "Use autograder.checks.spy, or read what is printed."
CAPLOG = WRONG_PROCESS.format("caplog", LOGS)


class Guard:
    def __init__(self, context: Context) -> None:
        self.context, session = context, context.session
        self.tests = f"{session.bundle.assignment}{os.sep}"
        self.submissions = f"{session.submission.folder.parent}{os.sep}"  # It holds every copy.
        self.on_write: Callable[[str], None] = lambda path: None
        session.before_request = self.before_request
        self.useless_patches: dict[object, str] = {}  # In force, and reach no worker.
        self.wrote = False  # The test has made a file since the last request.
        self.reads_submission = False  # The last data file that was opened is in a worker's folder.
        sys.addaudithook(self.audit)
        sys.path_hooks.insert(0, self.path_hook)
        patches.watch_patching(self.patch_began, self.useless_patches)

    def before_request(self, folder: Folder, operation: Request) -> None:
        if operation in _RUN_CODE and self.useless_patches:
            raise NeedsWorker(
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
            if not isinstance(args[0], int):
                self._see_file(event, os.fsdecode(args[0]), args)
        elif event in _STARTS_PROCESS:
            if not self._asker().f_globals["__name__"].startswith(("autograder.", "matplotlib.")):
                raise NeedsWorker(
                    "A test cannot start a process: student code would run outside a worker. "
                    "Use autograder.checks.run."
                )
        elif self._would_run_student_code(event, args):
            raise NeedsWorker(
                "A test cannot exec, eval, unpickle or load a file: student code would run "
                "outside a worker. Use a plain import, autograder.checks.run or ast.literal_eval."
            )

    def _see_file(self, event: str, path: str, args: tuple[Any, ...]) -> None:
        is_students = self._is_students(path)
        if event == "open" and not path.endswith(_CODE):
            self.reads_submission = is_students
        if path.startswith(("/proc/self/", f"/proc/{os.getpid()}/")) and self._is_for_a_test():
            raise NeedsWorker(WRONG_PROCESS.format(path, LIMITS))
        if event != "open" or args[2] & os.O_CREAT:
            self.wrote = True
            if is_students and not self._asker().f_globals["__name__"].startswith("autograder."):
                self.context.workspace.note_use(wrote_file=True)
                self.on_write(path)

    def _is_for_a_test(self) -> bool:
        return self._asker().f_code.co_filename.startswith(self.tests)

    def _would_run_student_code(self, event: str, args: tuple[Any, ...]) -> bool:
        if event == "pickle.find_class":
            # A library unpickles too, as in `joblib.load`, and student code can replace any file.
            return self.reads_submission or self._is_for_a_test()
        if event == "exec" and sys._getframe(2).f_code.co_filename.startswith(self.tests):
            return True
        path = (getattr(args[0], "co_filename", None) if event == "exec" else args[1]) or "<"
        return path[0] != "<" and self._is_students(path)

    def _is_students(self, path: str) -> bool:
        try:
            return os.path.abspath(path).startswith(self.submissions)
        except OSError:  # The working folder was a worker's, and student code has removed it.
            return True

    def _asker(self) -> types.FrameType:
        """The nearest caller outside the standard library and psutil."""
        frame = sys._getframe()
        while frame.f_back and module_of(frame).partition(".")[0] in _TRANSPARENT:
            frame = frame.f_back
        return frame


class _NoModules:
    @staticmethod
    def find_spec(name: str, target: object = None) -> None:
        return None
