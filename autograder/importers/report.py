"""Telling the author what an import decided."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence

from autograder.builder import in_worker
from autograder.importers.layout import Layout
from autograder.importers.trial import Trial

_MOST_NAMES = 12
# These commands only put files in place or start the tests, and gradepack does both itself.
_ROUTINE = re.compile(
    r"(#|(cd|cp|mv|mkdir|echo|set|chmod|ls|if|then|else|fi|for|do|done|exit)\b"
    r"|\S*(python[\d.]*|pytest)\b|$)"
)


def describe(name: str, layout: Layout, trial: Trial) -> str:
    config, tests = trial.config, trial.tests
    lists = {
        "Students submit": config.submit,
        "They start from": config.starter,
        "Supplied": config.supplied,
        "Requirements": [*config.requirements, *config.system_packages],
        "Not copied": layout.left_out,
    }
    is_plain = config.imported and config.imported.weight
    idle = sorted(set(layout.tests) - {test.file for test in tests})
    hidden = sum(not test.visible for test in tests)
    return "\n".join(
        [
            f"Wrote assignment/{name} and solution/{name}.",
            *table(lists),
            f"  {'Tests':17}{len(tests)}, of which {hidden} hidden",
            f"  {'Weights':17}{'one point a test' if is_plain else 'as the suite gives them'}",
            *trial.notes,
            *([f"No test is graded in {some(idle)}."] if idle else []),
            *worker_tests(trial.reasons),
            in_worker.summary(tests),
        ]
    )


def steps_not_run(script: str) -> list[str]:
    """A warning, if the suite's `run_autograder` does more than copy files and run the tests."""
    steps = [line.strip() for line in script.splitlines() if not _ROUTINE.match(line.strip())]
    heading = "gradepack does not take these steps of run_autograder:"
    return [heading, *(f"  {step}" for step in steps)] if steps else []


def table(lists: Mapping[str, Sequence[str]]) -> list[str]:
    return [f"  {label:17}{some(names)}" for label, names in lists.items() if names]


def some(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + (f" and {more} more" if more > 0 else "")


def worker_tests(reasons: dict[str, str]) -> Iterator[str]:
    yield "These are listed under in_worker:" if reasons else "Every test is isolated."
    for reason in dict.fromkeys(reasons.values()):
        yield from (f"  {test}" for test in reasons if reasons[test] == reason)
        yield textwrap.indent(reason, " " * 6)
