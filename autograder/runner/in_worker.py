"""Running the tests that `in_worker` lists. The tests of one view share a worker."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from autograder.model.config import Limits
from autograder.model.errors import Fault
from autograder.model.results import GradedTest
from autograder.proxy.feedback import CHECK_WAS_AT
from autograder.proxy.hosting import Host
from autograder.proxy.session import Session
from autograder.proxy.verdicts import Verdict
from autograder.runner import scoring


class InWorker:
    def __init__(self, session: Session, tests: Sequence[GradedTest]) -> None:
        self._session = session
        self._waiting = [test for test in tests if test.in_worker]
        self._hosts: dict[str, Host] = {}
        # An import that fails is not tried again for each test, since it may take a whole limit.
        self._unloadable: dict[tuple[str, Limits], Verdict] = {}

    def run(self, test: GradedTest) -> scoring.Outcome:
        """Run a test in the turn that has just begun."""
        self._waiting = [each for each in self._waiting if each.id != test.id]
        following = next((each for each in self._waiting if each.view == test.view), None)
        unloadable = self._load(test)
        verdict = unloadable or self._hosts[test.view].run(test, following)
        if following is None and test.view in self._hosts:
            self._hosts.pop(test.view).close()
        if self._session.turn.cut_short:
            self._waiting.append(test)
        outcome = self._score(test, verdict)
        outcome.row.unloaded = unloadable is not None
        return outcome

    def close(self) -> None:
        while self._hosts:
            self._hosts.popitem()[1].close()

    def _load(self, test: GradedTest) -> Verdict | None:
        """See that a worker is ready for the test. If none can be, the verdict says why."""
        limits = self._session.turn.limits
        if host := self._hosts.get(test.view):
            # Only the time limit can change in the life of a worker.
            if host.is_alive and dataclasses.replace(host.limits, seconds=limits.seconds) == limits:
                return None
            self._hosts.pop(test.view).close()
        if (test.view, limits) not in self._unloadable:
            host = Host(self._session, test.view)
            verdict = host.load(test.file)
            if not verdict.error:
                self._hosts[test.view] = host
                return None
            host.close()
            self._unloadable[test.view, limits] = Verdict(
                _as_one_cause(verdict.error), place=verdict.place, source=verdict.source
            )
        return self._unloadable[test.view, limits]

    def _score(self, test: GradedTest, verdict: Verdict) -> scoring.Outcome:
        errors = [verdict.error] if verdict.error else []
        outcome = scoring.score(test, errors, self._session, verdict.score, verdict.value)
        row = outcome.row
        # A doubtful row is tried alone on the solution, and may be called the grader's fault. These
        # tests can depend on earlier ones, and a worker could make any of them look doubtful.
        row.ran_code, row.doubtful = verdict.ran_code, False
        row.trace = f"{verdict.place}: {verdict.source}" if verdict.place else ""
        if verdict.source and not row.cause:  # The runner has seen no call that it could show.
            row.message += "\n" + CHECK_WAS_AT.format(verdict.source)
        return outcome


def _as_one_cause(error: BaseException) -> Fault:
    if isinstance(error, Fault):
        return error
    return Fault(f"The checks could not be loaded with your code ({scoring.summary(error)}).")
