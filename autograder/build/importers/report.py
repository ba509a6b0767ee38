"""Telling the author what an import decided."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence

from autograder.build import in_worker
from autograder.build.importers.layout import Layout
from autograder.build.importers.trial import Trial

_MOST_NAMES = 12


def describe(name: str, layout: Layout, trial: Trial) -> str:
    config, tests = trial.config, trial.tests
    lists = {
        "Students submit": config.submit,
        "They start from": config.starter,
        "They are given": config.supplied,
        "Requirements": [*config.requirements, *config.system_packages],
        "Not copied": layout.left_out,
    }
    is_plain = config.imported and config.imported.weight
    hidden = sum(not test.visible for test in tests)
    return "\n".join(
        [
            f"Wrote assignment/{name} and solution/{name}.",
            *(f"  {label:17}{_some(names)}" for label, names in lists.items() if names),
            f"  {'Tests':17}{len(tests)}, of which {hidden} hidden",
            f"  {'Weights':17}{'one point a test' if is_plain else 'as the suite gives them'}",
            *trial.notes,
            *_worker_tests(trial.reasons),
            in_worker.summary(tests),
        ]
    )


def _some(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + (f" and {more} more" if more > 0 else "")


def _worker_tests(reasons: dict[str, str]) -> Iterator[str]:
    yield "These are listed under in_worker:" if reasons else "Every test is isolated."
    for test, reason in reasons.items():
        yield f"  {test}\n{textwrap.indent(reason, ' ' * 6)}"
