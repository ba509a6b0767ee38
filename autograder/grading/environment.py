"""The Python and the packages that a zip is graded with. See docs/environment.md."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path

from autograder.grading.installer import store, system
from autograder.model.bundle import Bundle
from autograder.model.progress import Say

# The harness itself imports these, so every environment has them.
HARNESS = (
    "gradescope-utils==0.5.0",
    "pyseccomp",
    "pytest>=9,<10",
    "python-dateutil",
    "tomli",
    "webencodings",
)


def provide(bundle: Bundle, say: Say) -> Path:
    """The interpreter of a virtual environment with the zip's Python and exactly its packages."""
    system.check(bundle.system_packages, bundle.name)
    packages = list(bundle.pins or HARNESS)
    if sys.platform != "linux" and not any(each.startswith("psutil==") for each in packages):
        packages.append("psutil>=6")  # With no /proc, the watchdog needs it.
    return with_packages(bundle.python, packages, say)


def with_packages(version: str, packages: Sequence[str], say: Say) -> Path:
    """The interpreter of a virtual environment, which is made if this is its first use."""
    choice = store.recall(version, packages)
    if choice is None:
        # Every grading waits for this function, so only a first use pays for these imports.
        from autograder.grading.installer import venvs

        choice = venvs.make(version, packages, say)
        store.remember(version, packages, choice)
    if choice.note:
        say(choice.note)
    return choice.python
