"""The pytest plugin that runs an assignment's tests, one at a time."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import os
import sys
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pytest

from autograder.model.errors import MachineError, StaffError
from autograder.model.events import Event
from autograder.model.results import Failure, GradedTest, Row
from autograder.model.text import trim
from autograder.proxy.context import Context, Finder
from autograder.proxy.exceptions import NeedsWorker
from autograder.proxy.substitutes import Substitutes
from autograder.runner import (
    build_tripwires,
    listing,
    notebook_checks,
    patches,
    scoring,
    source_code,
    threads,
    tripwires,
)
from autograder.runner.file_rights import FileRights
from autograder.runner.hidden_inputs import HiddenInputs
from autograder.runner.hosting import InWorker
from autograder.runner.own_files import OwnFiles
from autograder.runner.retries import FollowThrough, Places
from autograder.runner.schedule import Postponed, Schedule, Sharing
from autograder.sandbox.scratch import remove
from autograder.worker.testing import frameworks
from autograder.worker.testing.frameworks import Hook

PRINTED_SIZE = 1500
_UNUSED_PLUGINS = (*frameworks.UNUSED_PLUGINS, "legacypath", "tmpdir", "logging", "warnings")


def run_pytest(context: Context, tests: Sequence[GradedTest] | None) -> None:
    """Report a row for each test. With None, only find the tests, and report those."""
    bundle = context.session.bundle
    folder = bundle.assignment
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    sys.path[:] = [str(folder), *filter(None, sys.path), str(bundle.supplied)]
    frameworks.put_on_path(folder, bundle.config.stock.import_path)
    warnings.simplefilter("ignore")  # The runner's own would show among the student's output.
    patches.finish_every_teardown()
    patches.let_libraries_read_handles()
    frameworks.steady_hypothesis(folder.rglob("*.py"))
    frameworks.remember_score_wrappers()
    submitted = context.session.submission.folder / bundle.config.stock.submitted_to
    frameworks.redirect_submitted_files(submitted)

    if tests is None:
        files = listing.test_files(bundle)
    else:
        files = sorted({str(folder / t.file) for t in tests if not (t.in_worker or t.is_cell)})
    guard = tripwires.Guard(context)
    rights = FileRights(context.session)
    OwnFiles(context, rights)
    source_code.guard(context, rights)
    is_build = bundle.is_recording
    plugin = _BuildPlugin(context, tests, guard) if is_build else Plugin(context, tests)
    if not files:
        plugin.finder.install()  # A check cell can import a submitted module too.
        return plugin.run_tests(tests or [])
    os.chdir(folder)
    with patches.captured() as printed:
        options = [
            *frameworks.options(folder, _UNUSED_PLUGINS),
            *bundle.config.stock.pytest_options,
        ]
        try:
            status = repr(pytest.main([*options, *files], [plugin]))
        except NeedsWorker as reason:  # A conftest.py has set off a tripwire.
            status = f"this: {reason}"
    if not plugin.finished:
        stopped = f"pytest stopped with {status}\n{printed.getvalue()}"
        if plugin.crash or tests is not None:
            raise plugin.crash or StaffError(stopped)
        context.session.reporter.send(Event.UNLOADABLE, ["*", f"conftest.py\n{stopped}"])


class Plugin(frameworks.BasePlugin):
    def __init__(self, context: Context, tests: Sequence[GradedTest] | None) -> None:
        super().__init__()
        self.context, self.session, self.tests = context, context.session, tests
        self.finder, self.sharing = Finder(context), Sharing(context, self.tear_down)
        self.follow_through = FollowThrough(context.session, self.tear_down)
        self.places = Places(context)
        self.in_worker = InWorker(context.session, [t for t in tests or [] if not t.is_cell])
        self.finished = False
        self.crash: BaseException | None = None

    @pytest.hookimpl(tryfirst=True)
    def pytest_load_initial_conftests(self) -> None:
        self.finder.install()

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Hook:
        if not isinstance(collector, pytest.Module):
            return (yield)
        self.session.running.renew_allowance()
        with self.sharing.collecting(collector.nodeid):
            report = yield
        self.session.surroundings.let_seeds_stand()
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, request: pytest.FixtureRequest) -> Hook:
        if request.scope == "function":
            return (yield)
        self.session.running.renew_allowance(shared=True)
        try:
            with self.sharing.setting_up(request):
                return (yield)
        finally:
            self.session.surroundings.let_seeds_stand()
            self.session.running.renew_allowance()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Hook:
        self.session.running.renew_allowance()
        with threads.ending_with_the_test(self.context):
            return (yield)

    @pytest.hookimpl(wrapper=True, specname="pytest_runtest_teardown")
    def pytest_stop_recording_after_a_failure(self) -> Hook:
        self.session.running.has_failed = bool(self.errors)
        return (yield)

    def pytest_internalerror(self, excrepr: object, excinfo: pytest.ExceptionInfo[Any]) -> bool:
        explains_itself = excinfo.errisinstance((StaffError, MachineError, OSError))
        self.crash = excinfo.value if explains_itself else StaffError(str(excrepr))
        return True

    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        self.items = {item.nodeid: item for item in session.items}
        if self.tests is None:
            listing.report(self, self.session, self.session.bundle.assignment)
        else:
            self.run_tests(self.tests)
        self.finished = True
        return True

    def run_tests(self, tests: Sequence[GradedTest]) -> None:
        """Nothing that is shown at once may depend on a hidden test, so those all come last."""
        self.context.notebooks.show_to_staff()
        schedule = Schedule(self.session, tests, self.run_test)
        visible, hidden = ([t for t in tests if t.visible == flag] for flag in (True, False))
        for row in schedule.rows(visible, later=hidden):
            self.session.reporter.send(Event.ROW, row)
        self.in_worker.close()
        if hidden:
            self.context.runs.wait()
            for notebook in self.context.notebooks.opened:
                notebook.run()  # What goes wrong in its cells is told at once.
            self.session.reporter.hidden_tests_begun = True
        hidden.sort(key=lambda test: listing.VISIBILITIES.index(test.visibility))
        for row in schedule.rows(hidden, later=[]):
            self.session.reporter.send(Event.ROW, row)

    def run_test(self, test: GradedTest, following: GradedTest | None, trial: float) -> Row:
        """Raises Postponed if any try of it takes more than `trial` seconds."""
        self.session.reporter.send(Event.BEGIN, test.id)
        attempt = functools.partial(self.attempt, test, following, trial)
        try:
            row = self.follow_through.run(
                lambda substitutes: self.places.run(test, functools.partial(attempt, substitutes))
            ).row
        finally:
            usage, refund = self.session.budget.take_usage(final=following is None)
            self.session.reporter.send(Event.REFUND, refund)
            self.session.running.recent_calls.clear()  # These two would keep its objects alive.
            self.errors = []
        row.time = usage
        return row

    def attempt(
        self,
        test: GradedTest,
        following: GradedTest | None,
        trial_seconds: float,
        substitutes: Substitutes,
        alone: bool = False,
    ) -> scoring.Outcome:
        if test.is_cell or not test.in_worker:
            self.sharing.enter(test, alone or bool(substitutes.broken))
        self.session.begin_test(test, substitutes, trial_seconds)
        item = None if test.in_worker else self.items.get(test.id)
        if not (item or test.in_worker or test.is_cell):
            error = self.uncollected.get(test.file) or LookupError("no such test")
            return scoring.score(test, [error], self.session)
        with patches.captured() as printed:
            if item:
                outcome = self.run_isolated(test, item, following)
            elif test.is_cell:
                outcome = notebook_checks.run(self.context, test)
            else:
                outcome = self.in_worker.run(test)
        if self.session.running.cut_short:
            raise Postponed
        row = outcome.row
        if item and row.failure is Failure.OVER_MEMORY and not (alone or self.sharing.is_fresh):
            # It may have been earlier tests that filled the worker, as with a cache.
            return self.attempt(test, following, trial_seconds, substitutes, alone=True)
        if row.fell_short and not row.message:
            outcome.add_line(scoring.PARTIAL_CREDIT)
        if text := trim(printed.getvalue().strip(), PRINTED_SIZE):
            outcome.add_line(f"Printed during this check:\n{text}")
        if test.hide_errors and not row.grader_fault:
            row.message, row.cause = "" if row.passed else test.hide_errors, ""
        return outcome

    def run_isolated(
        self, test: GradedTest, item: pytest.Item, following: GradedTest | None
    ) -> scoring.Outcome:
        self.finder.forget()
        self.errors = []
        patches.run_item(item, self.items.get(following.id) if following else None)
        if self.session.blame.has_unbound:
            self.errors = scoring.with_its_fault(item, self.errors, self.session.bundle.assignment)
        return scoring.score(test, self.errors, self.session, *frameworks.take_set_values())

    def tear_down(self) -> None:
        patches.tear_down(next(iter(self.items.values())).session)

    @pytest.fixture
    def tmp_path(self) -> Iterator[Path]:
        """A folder that the worker can reach too."""
        yield (path := Path(tempfile.mkdtemp()))
        remove(path)

    @pytest.fixture
    def caplog(self) -> None:
        raise NeedsWorker(tripwires.CAPLOG)


class _BuildPlugin(Plugin):
    """The plugin for the build's run of the solution, whose rows say what was seen."""

    def __init__(
        self, context: Context, tests: Sequence[GradedTest] | None, guard: tripwires.Guard
    ) -> None:
        super().__init__(context, tests)
        has_both_kinds = len({test.visible for test in tests or () if not test.is_cell}) > 1
        self.build_guard = build_tripwires.BuildGuard(context)
        # The last watcher is the first to get the code, and this one needs it as it was written.
        self.inputs = HiddenInputs(context) if has_both_kinds else None
        self.session.surroundings.accept_builtins()  # The watchers have changed `compile`.
        if self.inputs:
            guard.on_write = self.inputs.see_written_file

    @pytest.hookimpl(wrapper=True, specname="pytest_make_collect_report")
    def pytest_watch_the_top_level(self, collector: pytest.Collector) -> Hook:
        if not (self.inputs and isinstance(collector, pytest.Module)):
            return (yield)
        self.inputs.end_top_level("")
        report = yield
        self.inputs.end_top_level(collector.nodeid)
        return report

    @pytest.hookimpl(wrapper=True, specname="pytest_runtest_call")
    def pytest_watch_the_body(self) -> Hook:
        self.build_guard.begin_test()
        with self.inputs.phase(is_set_up=False) if self.inputs else contextlib.nullcontext():
            result = yield
        self.build_guard.end_test()
        return result

    def attempt(self, test: GradedTest, *args: Any, **kwargs: Any) -> scoring.Outcome:
        if test.is_cell:
            self.build_guard.begin_test()
        # A refusal is about what happened, so it needs the message that a student would not see.
        outcome = super().attempt(dataclasses.replace(test, hide_errors=""), *args, **kwargs)
        outcome.row.operators = sorted(outcome.running.operators)
        if self.inputs and not test.is_cell:
            outcome.row.leaks = self.inputs.end_test(test)
        return outcome
