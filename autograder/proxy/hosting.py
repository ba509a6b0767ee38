"""A worker that runs the `in_worker` tests of one view, in a copy of the submission."""

from __future__ import annotations

import dataclasses
import os
import random
from collections.abc import Collection
from pathlib import Path, PurePosixPath
from typing import Any

from autograder.model.bundle import Bundle
from autograder.model.errors import Fault
from autograder.model.results import GradedTest
from autograder.proxy import relocation
from autograder.proxy.budget import Allowance
from autograder.proxy.conversation import Terms
from autograder.proxy.session import Session
from autograder.proxy.verdicts import Reader, Verdict
from autograder.proxy.workspace import Workspace
from autograder.sandbox.scratch import remove

PYTEST_SECONDS = 5  # A worker's claim that it was only starting pytest is accepted up to this.
TAMPERED = (
    "A check that cannot pass was reported as passed once your code had loaded, so this result "
    "does not count. Remove any code that changes unittest, pytest or their assertions."
)
NOT_FOUND = "This check was not found or did not run once your code had loaded."


class Host:
    def __init__(self, session: Session, view: str) -> None:
        self._session, bundle = session, session.bundle
        self.limits = session.turn.limits
        self._workspace = Workspace(session, self.limits)
        folder, origins = self._workspace.folder, bundle.views[view]
        with session.reporter.watching_the_machine():
            make_room(folder.path, origins, bundle)
            bundle.copy_view(view, folder.path)
            relocation.apply(folder.path, origins, bundle)
            folder.hand_over()
        self._code = {n: bundle.root / origins[n] / n for n in origins if n.endswith(".py")}
        self._reader = Reader(session, str(folder.path), self._code)

    @property
    def is_alive(self) -> bool:
        return not self._workspace.closed and self._workspace.has_worker

    def close(self) -> None:
        self._workspace.close()

    def load(self, file: str) -> Verdict:
        """Import a test file, and with it the student's code. That has a time limit of its own."""
        what, usual = "Importing your code", self._session.bundle.config.limits.seconds
        allowance = self._session.budget.grant(what, max(self.limits.seconds, usual))
        allowance.library_seconds += PYTEST_SECONDS
        import_path = tuple(self._session.bundle.config.import_path)
        return self._ask(
            ("load_tests", file, tuple(self._code), import_path), Terms(what, allowance, True)
        )

    def run(self, test: GradedTest, following: GradedTest | None) -> Verdict:
        """Run a test among decoys, which are asked for in the same way and have to fail.

        One comes after any test that would earn something, since student code can change an
        assertion while it is called. One comes before some tests, so that order tells nothing.
        """
        chance = random.Random(test.id)
        request = ("run_test", test.id, following.id if following else None)
        if chance.random() < 0.5 and (refusal := self._try_decoy(request, chance)):
            return refusal
        number, allowance = chance.randrange(100, 1000), self._session.turn.allowance
        terms = Terms("Your code", allowance, on_note=_SetUpTime(self._session, allowance).on_note)
        verdict = self._ask((*request, number, number), terms)
        if not (verdict.error or verdict.called):
            return Verdict(Fault(NOT_FOUND))
        if not verdict.error or verdict.score or verdict.value is not None:
            return self._try_decoy(request, chance) or verdict
        return verdict

    def _try_decoy(self, request: tuple[Any, ...], chance: random.Random) -> Verdict | None:
        """The verdict to give in place of the test's own, if the decoy does not fail."""
        session = self._session
        allowance = session.budget.grant(session.turn.name, session.turn.limits.seconds)
        numbers = chance.randrange(100, 500), chance.randrange(600, 1000)
        verdict = self._ask((*request, *numbers), Terms("Your code", allowance, quiet=True))
        if not self.is_alive:
            return Verdict(verdict.error)
        if verdict.error:
            return None
        self.close()
        return Verdict(Fault(TAMPERED if verdict.called else NOT_FOUND))

    def _ask(self, request: tuple[Any, ...], terms: Terms) -> Verdict:
        reply = self._workspace.ask(request, terms)
        if reply.error is None:
            return self._reader.read(reply.value)
        self.close()  # The worker has ended, or something has broken out of pytest.
        return Verdict(reply.fault or Fault(NOT_FOUND))


class _SetUpTime:
    """A test's set-up and its body each get the full time limit, as an isolated test's do."""

    def __init__(self, session: Session, allowance: Allowance) -> None:
        self._budget, self._allowance, self._renewed = session.budget, allowance, False

    def on_note(self, note: object) -> None:
        """The request goes on under one allowance, so what it has used moves to another."""
        if not self._renewed:
            self._renewed, current = True, self._allowance
            set_up = self._budget.grant(current.what, current.seconds, current.trial_seconds)
            unused = dataclasses.replace(set_up)
            vars(set_up).update(vars(current))
            vars(current).update(vars(unused))
            self._budget.enforce(set_up, 0)


def make_room(folder: Path, names: Collection[str], bundle: Bundle) -> None:
    """Remove whatever of the student's pytest would take for the tests' own, or finds in the way.

    No student code has run in the folder yet, so it holds no links.
    """
    expected = {*bundle.config.submit}
    for name in map(PurePosixPath, names):
        in_the_way = [name, name.with_suffix("")] if name.suffix == ".py" else [name]
        in_the_way += [each for each in name.parents if os.path.isfile(folder / each)]
        for parent in name.parents if name.suffix == ".py" else ():
            in_the_way += [parent / "conftest.py", parent / "__init__.py", parent / "__pycache__"]
        for path in in_the_way:
            is_ours = (bundle.supplied / path).exists() and path != name
            is_needed = any(PurePosixPath(each).is_relative_to(path) for each in expected)
            if not (is_ours or is_needed) and os.path.exists(target := folder / path):
                remove(target) if target.is_dir() else target.unlink()
