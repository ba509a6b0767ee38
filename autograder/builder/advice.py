"""What to enter in Gradescope for an assignment."""

from __future__ import annotations

import math
from typing import NamedTuple

from autograder.model.bundle import Bundle
from autograder.model.config import Limits
from autograder.model.results import maximum

LONGEST_TIMEOUT_MINUTES = 40
_START_SECONDS = 60  # For starting up and writing the results.
_GRADER_MB = 360  # The container needs this much beside the memory limit of student code.


class Container(NamedTuple):
    cores: float
    memory_mb: int

    def __str__(self) -> str:
        return f"{self.cores:g} CPU, {self.memory_mb / 1024:g} GB"

    def minutes_for(self, deadline: float) -> int:
        """The deadline counts processor time, and more than one core may not shorten it."""
        return 10 * math.ceil((deadline / min(self.cores, 1) + _START_SECONDS) / 600)


_CONTAINERS = (Container(0.5, 768), Container(1, 1536), Container(2, 3072), Container(4, 6144))


def instructions(bundle: Bundle) -> str:
    config = bundle.config
    container, minutes, warnings = resources(config.limits)
    return "\n".join(
        [
            "Enter in Gradescope:",
            f"  Autograder points   {maximum(bundle.tests):g}",
            f"  Manual rubric       {config.manual_points:g} points",
            *(
                f"{'':22}{worth:>4g}  {name}{' (bonus)' * (name in config.bonus)}"
                for name, worth in config.manual.items()
            ),
            "  Base image          Ubuntu 22.04",
            f"  Memory              {container}",
            f"  Timeout             {minutes} minutes",
            *warnings,
        ]
    )


def resources(limits: Limits) -> tuple[Container, int, list[str]]:
    """The smallest container that serves, its timeout in minutes, and what cannot be met."""
    warnings = []
    roomy = [each for each in _CONTAINERS if each.memory_mb >= limits.memory_mb + _GRADER_MB]
    if not roomy:
        roomy = [_CONTAINERS[-1]]
        warnings.append(
            f"memory_mb = {limits.memory_mb} does not fit Gradescope's largest container. "
            f"Lower it to {roomy[0].memory_mb - _GRADER_MB} or less."
        )
    for container in roomy:
        if (minutes := container.minutes_for(limits.deadline)) <= LONGEST_TIMEOUT_MINUTES:
            return container, minutes, warnings
    warnings.append(
        f"deadline = {limits.deadline:g} cannot fit in Gradescope's longest timeout, so grading "
        f"there may stop before it. Lower it to {60 * LONGEST_TIMEOUT_MINUTES - _START_SECONDS} "
        "or less."
    )
    return next(each for each in roomy if each.cores >= 1), LONGEST_TIMEOUT_MINUTES, warnings
