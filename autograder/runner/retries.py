"""The second tries that a failing test gets: with correct helpers, or elsewhere in a notebook."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from autograder import wire
from autograder.model.bundle import Bundle
from autograder.model.errors import Fault
from autograder.model.results import GradedTest
from autograder.proxy.calls import Substitutes
from autograder.proxy.context import Context
from autograder.proxy.notebooks import recorded
from autograder.proxy.notebooks.notebook import Notebook, Visit
from autograder.runner.scoring import Outcome

# Not charging twice for a broken helper.


@dataclass(frozen=True)
class _Broken:
    test: GradedTest  # The first test that the function failed.
    defined_at: tuple[str, int] | None


class FollowThrough:
    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle
        self._broken: dict[str, _Broken] = {}

    def run(self, attempt: Callable[[Substitutes], Outcome]) -> Outcome:
        """Run a test. If it fails, try it again with the solution's version of broken helpers."""
        outcome = attempt(Substitutes(self._bundle))
        if outcome.culprit and (second := self._second_try(outcome, attempt)):
            if second.running.cut_short:
                return second
            if used := sorted(second.running.substitutes.used):
                outcome, names = second, " and ".join(name.rpartition(".")[2] for name in used)
                outcome.add_line(f"Checked with a correct {names} in place of yours.")
        if not (outcome.row.passed or outcome.running.cut_short or outcome.row.test.weight == 0):
            self._learn_from(outcome)
        return outcome

    def _second_try(
        self, first: Outcome, attempt: Callable[[Substitutes], Outcome]
    ) -> Outcome | None:
        """A test may call a helper to make a later function's input, or to judge the helper.

        Only running it shows which, and a try that may have judged the solution does not count.
        """
        helpers = [name for name in self._bundle.config.follow_through if name in self._broken]
        substitutes = Substitutes(self._bundle, helpers, for_inputs=True)
        is_later = bool(substitutes.helpers_of(first.culprit))
        gave_nothing_usable = first.gave_no_answer or first.row.doubtful
        if not (is_later or (first.culprit in helpers and gave_nothing_usable)):
            return None
        second = attempt(substitutes)
        # A test goes wrong by itself if the solution gave it an object that no worker can take.
        is_spoilt = substitutes.made_inputs and (
            second.row.doubtful or _later_calls_gave_the_same(first, second, helpers)
        )
        if second.running.cut_short or not (substitutes.may_have_been_judged or is_spoilt):
            return second
        return attempt(Substitutes(self._bundle, helpers)) if is_later else None

    def _learn_from(self, failure: Outcome) -> None:
        """Remember a broken function, or point to one when a whole program went wrong."""
        if failure.culprit:
            calls = [
                call for call in failure.running.recent_calls if call.function == failure.culprit
            ]
            defined_at = calls[-1].defined_at if calls else None
            self._broken.setdefault(failure.culprit, _Broken(failure.row.test, defined_at))
        elif not failure.row.cause:
            self._point_to_broken_function(failure)

    def _point_to_broken_function(self, failure: Outcome) -> None:
        # Any of the test's runs may be the one that failed it, so each must have made the call.
        runs = failure.running.called_by_runs
        for function, broken in self._broken.items():
            if runs and all(broken.defined_at in called for called in runs):
                name = function.rpartition(".")[2]
                failure.add_line(
                    f'This may follow from {name}, which failed "{broken.test.title}".'
                )
                return


def _later_calls_gave_the_same(first: Outcome, second: Outcome, helpers: list[str]) -> bool:
    """If so, it was not through them that a helper failed the test, which judged the helper."""
    again = {call.number: call for call in second.running.recent_calls}
    later = [call for call in first.running.recent_calls if call.function not in helpers]
    try:
        return bool(later) and all(
            not call.error
            and call.number in again
            and wire.dumps(call.result) == wire.dumps(again[call.number].result)
            for call in later
        )
    except wire.WireError:  # Objects of the student's classes cannot be compared.
        return False


# Judging work where it was done: at its question's place in the notebook, or else at the end.

Place = tuple[Notebook, int]


class Places:
    def __init__(self, context: Context) -> None:
        self._context, self._session, self._shelf = context, context.session, context.notebooks

    def run(self, test: GradedTest, attempt: Callable[[], Outcome]) -> Outcome:
        """A check cell has a place of its own. Any other test is tried at the end first."""
        waiting: list[Place | None] = [*self._of_check(test)] or [None]
        tried: list[Place | None] = []
        failures: list[Outcome] = []
        while waiting:
            tried.append(place := waiting.pop(0))
            outcome = self._visit(place, attempt)
            if outcome.row.passed or outcome.running.cut_short:
                return outcome
            failures.append(outcome)
            if not (test.is_cell or self._context.workspace.shared):
                waiting += self._of_names_used()
            waiting = [p for p in waiting if p not in tried and self._is_worth_trying(p, place)]
        # A wrong result says more than a name that is missing or a function that is unwritten.
        return max(failures, key=lambda each: (each.row.score, not each.gave_no_answer))

    def _of_check(self, test: GradedTest) -> list[Place]:
        if not (check := self._session.bundle.cell_checks.get(test.id)):
            return []
        try:
            notebook = self._shelf.get(check.notebook)
        except Fault:  # Running the check raises the same fault, and reports it.
            return []
        places = [*notebook.places(check.position), notebook.end]
        # The master's checks have to pass where they stand, since their values are taken there.
        count = 1 if self._session.bundle.is_recording else None
        return [(notebook, each) for each in dict.fromkeys(places[:count])]

    def _of_names_used(self) -> list[Place]:
        """A test in a file belongs to the last question that uses one of the names that it did."""
        return [
            (notebook, each)
            for notebook in self._shelf.opened
            if (position := notebook.layout.last_use(notebook.names_used)) is not None
            for each in notebook.places(position)
            if each != notebook.end
        ]

    def _is_worth_trying(self, place: Place | None, last: Place | None) -> bool:
        """A timeout is not waited for again where the same code would run on the same values."""
        if not place or not self._session.running.ran_out_of_time:
            return True
        notebook, position = place
        return notebook.could_differ(position, last[1] if last else notebook.end)

    def _visit(self, place: Place | None, attempt: Callable[[], Outcome]) -> Outcome:
        for rerun in (False, True):
            for notebook in self._shelf.opened:
                notebook.visit = Visit(place[1] if place and place[0] is notebook else None, rerun)
            outcome = attempt()
            if outcome.row.passed or outcome.running.cut_short or not self._needs_rerun(outcome):
                break
        if self._session.bundle.is_recording:
            recorded.keep_results(self._session, self._context.mistakes.__contains__)
        return outcome

    def _needs_rerun(self, outcome: Outcome) -> bool:
        """Also puts the first cause in place of a NameError that follows from it."""
        row, needed = outcome.row, False
        for notebook in self._shelf.opened:
            first = notebook.causes.behind(outcome.fault) if outcome.fault else None
            if first and notebook.visit.copies:
                row.message, row.cause = str(first), first.cause
            is_known = first or row.cause in notebook.visit.explained
            is_unwritten = outcome.fault and outcome.fault.raised == "NotImplementedError"
            needed |= notebook.needs_rerun(
                outcome.gave_no_answer and not (is_known or is_unwritten)
            )
        return needed and not self._context.workspace.shared
