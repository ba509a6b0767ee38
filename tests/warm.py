"""Running gradepack's command line inside the test's process, with graders that stay loaded.

Starting Python, pytest and an assignment's libraries takes longer than most tests' own work.
"""

import atexit
import contextlib
import functools
import os
import subprocess
import sys
import tempfile
from unittest import mock

from autograder.builder import graders
from autograder.cli.main import main
from autograder.grading import parents

COMMANDS = ("build", "grade", "import", "new")
_MOST_KEPT = 8
_idle = {}  # The graders' parents, by what they have loaded. The longest unused comes first.
_usual_variables = {}
_Parents = parents.Parents


def remember_variables():
    _usual_variables.update(_variables())


def _variables():
    return {name: value for name, value in os.environ.items() if name != "PYTEST_CURRENT_TEST"}


def can_run(arguments):
    """A test that sets an environment variable means it for a new process."""
    return arguments[0] in COMMANDS and _variables() == _usual_variables


class _KeptParents(_Parents):
    has_loaded = False  # Until then they need their first bundle, which a test may remove.

    def run(self, *arguments):
        self.has_loaded = True
        return super().run(*arguments)

    def __exit__(self, *_):
        if not self.has_loaded or _idle.setdefault(self.key, self) is not self:
            self.close()
        elif len(_idle) > _MOST_KEPT:
            _idle.pop(next(iter(_idle))).close()

    def close(self):
        super().__exit__()


def _parents_for(bundle, python):
    key = python, python.lstat().st_mtime_ns, tuple(bundle.preload), tuple(bundle.preload_for_tests)
    found = _idle.pop(key, None) or _KeptParents(bundle, python)
    found.key, found.bundle = key, bundle
    return found


@atexit.register
def _close_all():
    while _idle:
        _idle.popitem()[1].close()


@functools.cache
def _stream(name):
    """The parents write to the standard error that they began with, so every command shares it."""
    return tempfile.TemporaryFile("a+", buffering=1, encoding="utf-8", prefix=name)


def run(arguments, cwd):
    """What `subprocess.run` would give for the command."""
    out, err = _stream("stdout"), _stream("stderr")
    with contextlib.ExitStack() as stack:
        stack.callback(os.close, usual := os.dup(2))
        stack.callback(os.dup2, usual, 2)
        stack.callback(os.chdir, os.getcwd())
        os.dup2(err.fileno(), 2)
        os.chdir(cwd)
        for patch in (
            mock.patch.multiple(sys, argv=["__main__.py", *arguments], stdout=out, stderr=err),
            mock.patch("autograder.cli.main.os", mock.Mock(sep=os.sep, _exit=sys.exit)),
            *(mock.patch.object(each, "Parents", _parents_for) for each in (parents, graders)),
        ):
            stack.enter_context(patch)
        try:
            main()
        except SystemExit as end:
            status = end.code
    if isinstance(status, str):
        print(status, file=err)
    return subprocess.CompletedProcess(arguments, int(bool(status)), _take(out), _take(err))


def _take(stream):
    stream.seek(0)
    text = stream.read()
    stream.truncate(0)
    return text
