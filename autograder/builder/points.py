"""Putting tests in the order of `[points]`, scaling their weights, and marking bonus ones."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path

from autograder.model.config import Config
from autograder.model.errors import UserError
from autograder.model.results import GradedTest, total
from autograder.model.text import suggest


def apply(tests: list[GradedTest], config: Config, config_file: Path) -> list[GradedTest]:
    tests = _by_tag(tests, config, config_file)
    patterns = [name for name in config.bonus if name not in config.manual]
    weighted = [test for test in tests if test.weight and test.leaderboard is None]
    for pattern in patterns:
        if not any(test.matches(pattern) for test in weighted):
            known = [*config.manual, *(name for test in weighted for name in test.names)]
            raise UserError(
                f"{config_file}: bonus: {pattern!r} is neither a test with a weight nor a "
                f"question under [manual].{suggest(pattern, known)}"
            )
    extra = [test for test in weighted if any(map(test.matches, patterns))]
    if extra and len(extra) == len(weighted) and not config.manual_points:
        raise UserError(f"{config_file}: bonus covers every test, so the maximum would be 0")
    return [
        dataclasses.replace(test, name=f"{test.title} (bonus)", bonus=True)
        if test in extra
        else test
        for test in tests
    ]


def _by_tag(tests: list[GradedTest], config: Config, config_file: Path) -> list[GradedTest]:
    if not config.points:
        return tests
    scored = [test for test in tests if test.leaderboard is None]
    for test in scored:
        if len(config.points.keys() & test.tags) != 1:
            raise UserError(f"{config_file}: {test.id} needs exactly one tag from [points]")
    # The sort is stable, so this only moves the tests that students are given to the front.
    scored.sort(key=lambda test: test.file not in config.starter)
    scaled: list[GradedTest] = []
    for tag, points in config.points.items():
        group = [test for test in scored if tag in test.tags]
        if not group or (points and not any(test.weight for test in group)):
            raise UserError(f"{config_file}: points.{tag}: no test with a weight has that tag")
        scaled += _scale(group, points)
    return scaled + [test for test in tests if test.leaderboard is not None]


def _scale(tests: Sequence[GradedTest], points: float) -> Iterator[GradedTest]:
    """The running total is rounded, not each weight, so that the weights add up to `points`."""
    all_weight = total(test.weight or 0 for test in tests)
    weight_so_far = points_so_far = 0.0
    for test in tests:
        if not test.weight or all_weight == points:
            yield test
            continue
        weight_so_far = total([weight_so_far, test.weight])
        is_last = weight_so_far == all_weight
        reached = points if is_last else round(points * weight_so_far / all_weight, 2)
        yield dataclasses.replace(test, weight=total([reached, -points_so_far]))
        points_so_far = reached
