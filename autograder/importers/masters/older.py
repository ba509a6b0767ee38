"""Older versions of the common libraries, for a master whose solution fails with today's."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from autograder.builder.resolver import name_of
from autograder.grading.installer import pythons
from autograder.model.config import Config
from autograder.model.errors import UserError
from autograder.model.progress import Say
from autograder.model.versions import Wanted

# Each library's limit for early 2024 and for 2022. The first comes before NumPy 2 and pandas 3,
# and the second still has np.float and DataFrame.append.
_BELOW = {
    "numpy": ("2", "1.24"),
    "pandas": ("2.3", "2"),
    "scipy": ("1.13", "1.10"),
    "matplotlib": ("3.9", "3.7"),
    "seaborn": ("0.14", "0.13"),
    "scikit-learn": ("1.5", "1.2"),
    "statsmodels": ("0.15", "0.14"),
}
_PYTHON = "3.11"  # No later one has wheels of all those versions.


def configs(config: Config, say: Say) -> Iterator[Config]:
    """The settings to try next, newest first. A version that the master asks for is kept."""
    if not (choices := requirements(config.requirements)):
        return
    try:
        python = pythons.choose(Wanted.parse(_PYTHON), say)[0]
    except UserError:
        return
    if Wanted.parse(_PYTHON).admits(python.version):
        yield from (replace(config, python=_PYTHON, requirements=each) for each in choices)


def requirements(listed: list[str]) -> list[list[str]]:
    """The list with each period's limits on those libraries that it names without a version."""
    if _BELOW.keys().isdisjoint(listed):
        return []
    # The others are compiled against NumPy, so they need one of their own time.
    listed = listed if "numpy" in map(name_of, listed) else ["numpy", *listed]
    return [
        [f"{text}<{_BELOW[text][period]}" if text in _BELOW else text for text in listed]
        for period in (0, 1)
    ]


def note(failure: str) -> str:
    cause = "\n  ".join(failure.split("\n")[:2])
    return (
        "The solution fails with today's libraries, so the requirements ask for older ones. "
        f"Students need those too, until the master is brought up to date:\n  {cause}"
    )
