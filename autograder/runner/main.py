"""What happens in the fork that runs one submission's tests."""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Callable, Sequence
from typing import Any

from autograder.grading.uploads import Submission
from autograder.model.bundle import Bundle
from autograder.model.config import Limits
from autograder.model.results import GradedTest
from autograder.model.text import decode
from autograder.proxy.runs import SharedRuns
from autograder.proxy.session import EXHIBIT_SIZE, Session
from autograder.runner import plugin
from autograder.sandbox import Sandbox, linux
from autograder.sandbox.layers import Layers

MAX_FILES_SHOWN = 20
_SHOWN = {".py": "code", ".md": "prose", ".txt": "prose"}


def warm_up(bundle: Bundle) -> None:
    """Load, before the fork, what every judge would load."""
    names = ["_pytest.helpconfig", "_pytest.skipping", "_pytest.unittest", "_pytest._argcomplete"]
    names += ["numpy.random"] if "numpy" in bundle.preload else []
    for name in names:
        with contextlib.suppress(ImportError):
            importlib.import_module(name)


def run(
    bundle: Bundle,
    submission: Submission,
    sandbox: Sandbox,
    layers: Layers,
    checks: Sequence[GradedTest] | None,
    emit: Callable[[str, Any], None],
) -> None:
    # What a worker sends is bounded, but a test could still blow it up, as by printing it.
    linux.limit_memory(max(bundle.config.limits.memory_mb, Limits.memory_mb) << 20)
    session = Session(bundle, submission, sandbox, layers, emit)
    # A few chosen checks may need none of the runs.
    session.cache["runs"] = SharedRuns(session, early=checks == bundle.tests)
    if checks is not None:
        _show_files(session)
    plugin.run_tests(session, checks)


def _show_files(session: Session) -> None:
    """The required files first, then any other code of the student's."""
    folder, bundle = session.submission.folder, session.bundle
    others = sorted(path.name for path in folder.glob("*.py"))
    for name in list(dict.fromkeys([*bundle.config.submit, *others]))[:MAX_FILES_SHOWN]:
        path = folder / name
        if path.suffix in _SHOWN and path.is_file() and not (bundle.supplied / name).exists():
            with path.open("rb") as file:
                session.exhibit(_SHOWN[path.suffix], name, decode(file.read(2 * EXHIBIT_SIZE)))
