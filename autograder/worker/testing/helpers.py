"""The part of `autograder.checks` that a worker offers. The build refuses a use of the rest."""

from __future__ import annotations

import sys
from pathlib import Path
from types import ModuleType

NAMES = ("limits", "data_file")


def install(folder: Path) -> None:
    checks = ModuleType("autograder.checks")
    vars(checks).update(
        __all__=NAMES,
        limits=lambda **changes: lambda test: test,  # The build has read them for the runner.
        data_file=lambda name: folder / "data" / name,
    )
    sys.modules[checks.__name__] = vars(sys.modules["autograder"])["checks"] = checks
