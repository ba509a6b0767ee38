"""Choosing the tests that `in_worker` lists, and adding to the zip what their workers may hold."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from autograder.builder import remote
from autograder.builder.course import Files, Source
from autograder.builder.pruning import views
from autograder.model.bundle import Views
from autograder.model.config import Config, in_worker_advice
from autograder.model.errors import UserError
from autograder.model.results import ISOLATED, GradedTest, total
from autograder.model.text import decode, suggest


class AllListed(UserError):
    """An error whose `in_worker` advice needs no search for more tests."""


def check_patterns(source: Source, config: Config, tests: Sequence[GradedTest]) -> None:
    for pattern in config.in_worker:
        if not any(test.matches(pattern) for test in tests):
            hint = suggest(pattern, {name for test in tests for name in test.names})
            raise UserError(
                f"{source.config_file}: in_worker: no test, class, file or tag matches "
                f"{pattern!r}.{hint}"
            )


def choose(config: Config, tests: Sequence[GradedTest]) -> list[GradedTest]:
    return [
        dataclasses.replace(test, in_worker=any(map(test.matches, config.in_worker)))
        for test in tests
    ]


def make_views(
    source: Source,
    assignment: Files,
    students_have: Collection[str],
    tests: Sequence[GradedTest],
    python: Path,
    runner_only: bool,
) -> tuple[Views, Files]:
    """The views for `bundle.json`, and the pruned files that they refer to, by path in the zip."""
    runners_only = {"assignment.toml", *students_have} - {test.file for test in tests}
    files = sorted(assignment.keys() - runners_only)
    texts = {name: decode(assignment[name]) for name in files if name.endswith(".py")}
    described = list(map(dataclasses.asdict, tests))
    try:
        made = remote.call(python, views.make, texts, files, described, runner_only)
    except UserError as error:
        raise UserError(f"{source.assignment}/{error}") from None
    made[ISOLATED] |= dict.fromkeys(runners_only & assignment.keys())
    origins: Views = {}
    pruned: Files = {}
    for number, (name, view) in enumerate(made.items()):
        folder = f"views/{number}"
        origins[name] = {f: "assignment" if view[f] is None else folder for f in sorted(view)}
        pruned |= {f"{folder}/{f}": text.encode() for f, text in view.items() if text is not None}
    return origins, pruned


def merge(direct: Sequence[GradedTest], isolated: Sequence[GradedTest]) -> list[GradedTest]:
    """The `in_worker` tests of one list and the other tests of the second, in the first's order.

    The two lists can differ in the names of parameters, where those come from student code.
    """
    in_worker = [test for test in direct if test.in_worker]
    taken = {test.id for test in in_worker}
    place = {test.function: index for index, test in enumerate(direct)}
    tests = [*in_worker, *(test for test in isolated if test.id not in taken)]
    return sorted(tests, key=lambda test: place.get(test.function, len(direct)))


def advice_for(listed: Sequence[str], reasons: Mapping[str, str]) -> str:
    """Why some tests cannot be isolated, and the one setting that has them and what is `listed`."""
    functions = {GradedTest(test, test).function: reason for test, reason in reasons.items()}
    lines = [f"  {function}: {reason}" for function, reason in functions.items()]
    more = [each for each in functions if not any(map(GradedTest(each, each).matches, listed))]
    return "\n".join([*lines, in_worker_advice(listed, more)])


def split_advice(message: str) -> tuple[str, list[str]]:
    """A message without its `in_worker_advice`, and the patterns that were advised.

    Advice reaches the build as text, from the runner and from the zip's Python.
    """
    problem, found, patterns = message.rpartition(in_worker_advice([], []).removesuffix("[]"))
    if not found:
        return message, []
    advised, end = json.JSONDecoder().raw_decode(patterns)
    return problem.rstrip() + patterns[end:], advised


def summary(tests: Sequence[GradedTest]) -> str:
    scored = [test for test in tests if test.leaderboard is None]
    isolated = total(test.weight or 0 for test in scored if not test.in_worker)
    in_worker = total(test.weight or 0 for test in scored if test.in_worker)
    warning = " Determined code could fake an in_worker test's verdict." if in_worker else ""
    return f"Points: {isolated:g} isolated, {in_worker:g} in_worker.{warning}"
