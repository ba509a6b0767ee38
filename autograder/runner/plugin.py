"""The pytest plugin that collects an assignment's tests, and runs each in its turn."""

from __future__ import annotations

import functools
import os
import sys
import tempfile
import warnings
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any

import pytest

from autograder.model.config import in_worker_advice
from autograder.model.errors import MachineError, StaffError
from autograder.model.results import GradedTest, Row
from autograder.model.text import trim
from autograder.proxy.context import Context
from autograder.proxy.finder import Finder
from autograder.proxy.stand_ins import StandIns
from autograder.runner import (
    cell_checks,
    decorators,
    left_out,
    listing,
    patches,
    scoring,
    streams,
    unbound,
)
from autograder.runner.follow_through import FollowThrough
from autograder.runner.in_worker import InWorker
from autograder.runner.places import Places
from autograder.runner.schedule import Schedule
from autograder.runner.sharing import Sharing
from autograder.worker.testing import patches as common

PRINTED_SIZE = 1500
_UNUSED_PLUGINS = (
    "cacheprovider debugging doctest faulthandler junitxml legacypath pastebin setuponly setupplan "
    "stepwise terminal terminalprogress threadexception tmpdir unraisableexception logging "
    "warnings"
)
Hook = Generator[None, Any, Any]


def run_pytest(context: Context, tests: Sequence[GradedTest] | None) -> None:
    """Report a row for each test. With None, only find the tests, and report those."""
    bundle = context.session.bundle
    folder = bundle.assignment
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    sys.path[:] = [str(folder), *filter(None, sys.path), str(bundle.supplied)]
    common.put_on_path(folder, bundle.config.import_path)
    warnings.simplefilter("ignore")  # The runner's own would show among the student's output.
    patches.finish_every_teardown()
    patches.let_json_read_handles()
    patches.let_torch_assert_on_handles()
    common.steady_hypothesis(folder.rglob("*.py"))
    common.remember_score_wrappers()
    common.redirect_submitted_files(context.session.submission.folder)
    if tests is None:
        files = listing.test_files(bundle)
    else:
        files = sorted({str(folder / t.file) for t in tests if not (t.in_worker or t.is_cell)})
    plugin = Plugin(context, tests)
    if not files:
        sys.meta_path.insert(0, plugin.finder)  # A check cell can import a submitted module too.
        return plugin.run_tests(tests or [])
    options = common.options(folder, _UNUSED_PLUGINS.split())
    os.chdir(folder)
    with streams.captured() as printed:
        status = pytest.main([*options, *files], [plugin])
    if not plugin.finished:
        stopped = f"pytest stopped with {status!r}: {printed.getvalue()}"
        advice = in_worker_advice([], ["*"]) if tests is None else ""
        raise plugin.crash or StaffError(stopped + advice)


class Plugin:
    def __init__(self, context: Context, tests: Sequence[GradedTest] | None) -> None:
        self.context, self.session, self.tests = context, context.session, tests
        self.finder, self.sharing = Finder(context), Sharing(context)
        self.follow_through = FollowThrough(context.session.bundle)
        self.places = Places(context)
        self.in_worker = InWorker(context.session, [t for t in tests or [] if not t.is_cell])
        self.items: dict[str, Any] = {}
        self.uncollected: dict[str, BaseException] = {}  # Why a test file could not be imported.
        self.errors: list[BaseException] = []  # These are the running test's.
        self.finished = False
        self.crash: BaseException | None = None

    @pytest.hookimpl(tryfirst=True)
    def pytest_load_initial_conftests(self) -> None:
        sys.meta_path.insert(0, self.finder)

    def pytest_configure(self, config: pytest.Config) -> None:
        common.turn_off_debugger(config)

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Hook:
        if not isinstance(collector, pytest.Module):
            return (yield)
        self.sharing.enter(collector)
        self.session.turn.renew_allowance()
        with self.sharing.set_up_for(collector):
            report = yield
        self.session.surroundings.let_seeds_stand()
        if error := common.collection_error(report):
            self.uncollected[collector.nodeid] = error
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: object, request: pytest.FixtureRequest) -> Hook:
        try:
            return (yield) if request.scope == "function" else (yield from self.share(request))
        except BaseException as error:
            patches.remember_failure(fixturedef, request, error)
            raise

    def share(self, request: pytest.FixtureRequest) -> Hook:
        """Set up a fixture that several tests use."""
        self.session.turn.renew_allowance(shared=True)
        try:
            with self.sharing.set_up_for(request.node):
                return (yield)
        finally:
            self.session.surroundings.let_seeds_stand()
            self.session.turn.renew_allowance()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Hook:
        self.session.turn.renew_allowance()
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Hook:
        """Note every failure: of a set-up, the test, a subtest or a teardown."""
        report = yield
        self.errors += common.take_errors(item, call)
        if self.errors:
            self.session.turn.stop_recording()
        return report

    def pytest_internalerror(self, excrepr: object, excinfo: pytest.ExceptionInfo[Any]) -> bool:
        explains_itself = excinfo.errisinstance((StaffError, MachineError, OSError))
        self.crash = excinfo.value if explains_itself else StaffError(str(excrepr))
        return True

    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        self.items = {item.nodeid: item for item in session.items}
        if self.tests is None:
            self.list_tests()
        else:
            self.run_tests(self.tests)
        self.finished = True
        return True

    def list_tests(self) -> None:
        bundle = self.session.bundle
        broken = {f: e for f, e in self.uncollected.items() if listing.stops_the_build(e, bundle)}
        for file, error in broken.items():
            advice = in_worker_advice(bundle.config.in_worker, broken)
            problem = listing.problem(file, error, bundle.assignment)
            raise StaffError(f"{problem}\nIf the file is right, it cannot work isolated. {advice}")
        for item in self.items.values():
            self.session.reporter.send("test", decorators.describe(item, bundle.config))

    def run_tests(self, tests: Sequence[GradedTest]) -> None:
        """Nothing that is shown at once may depend on a hidden test, so those all come last."""
        self.context.notebooks.show_to_staff()
        usual = self.session.bundle.config.limits.seconds
        limits = {test.id: self.own_limits(test).get("seconds", usual) for test in tests}
        schedule = Schedule(self.session.budget, limits, self.run_test)
        visible, hidden = ([t for t in tests if t.visible == flag] for flag in (True, False))
        for row in schedule.rows(visible, later=hidden):
            self.session.reporter.send("row", row)
        self.in_worker.close()
        if any(test.left_out for test in visible):
            self.sharing.enter(None)
        if hidden:
            self.context.runs.wait()
            for notebook in self.context.notebooks.opened:
                notebook.run()  # What goes wrong in its cells is told at once.
            self.session.reporter.begin_hidden_tests()
        for row in schedule.rows(hidden, later=[]):
            self.session.reporter.send("row", row)

    def own_limits(self, test: GradedTest) -> dict[str, Any]:
        item = self.items.get(test.id)
        return getattr(item.function, "__limits__", {}) if item else test.limits

    def run_test(
        self, test: GradedTest, following: GradedTest | None, trial_seconds: float
    ) -> Row | None:
        """The test's row, or None if it was still running at the end of its trial."""
        budget = self.session.budget
        self.session.reporter.send("begin", test.id)
        attempt = functools.partial(self.attempt, test, following, trial_seconds)
        outcome = self.follow_through.run(
            lambda stand_ins: self.places.run(test, functools.partial(attempt, stand_ins))
        )
        usage = budget.take_usage(final=following is None)
        self.session.reporter.send("refund", usage.refund)
        outcome.row.usage, outcome.row.usage_note = usage.share, usage.note
        return None if outcome.turn.cut_short else outcome.row

    def attempt(
        self,
        test: GradedTest,
        following: GradedTest | None,
        trial_seconds: float,
        stand_ins: StandIns,
    ) -> scoring.Outcome:
        self.session.begin_turn(test.id, self.own_limits(test), stand_ins, trial_seconds)
        item = None if test.in_worker else self.items.get(test.id)
        if not (item or test.in_worker or test.is_cell):
            error = self.uncollected.get(test.file) or LookupError("no such test")
            return scoring.score(test, [error], self.session)
        with streams.captured() as printed:
            if item:
                outcome = self.run_isolated(test, item, following)
            elif test.is_cell:
                self.sharing.enter(None)
                outcome = cell_checks.run(self.context, test)
            else:
                outcome = self.in_worker.run(test)
        if outcome.row.fell_short and not outcome.row.message:
            outcome.add_line(scoring.PARTIAL_CREDIT)
        if text := trim(printed.getvalue().strip(), PRINTED_SIZE):
            outcome.add_line(f"Printed during this check:\n{text}")
        row = outcome.row
        instead = getattr(item.function, "__hide_errors__", None) if item else test.hide_errors
        if instead and not row.grader_fault:
            row.message, row.cause = "" if row.passed else str(instead), ""
        return outcome

    def run_isolated(
        self, test: GradedTest, item: pytest.Item, following: GradedTest | None
    ) -> scoring.Outcome:
        self.sharing.enter(item)
        self.finder.forget()
        self.errors = []
        # A set-up that has left statements out has to be made again for the hidden tests.
        if test.left_out and following and not following.visible:
            following = None
        with left_out.in_force(self.session.bundle, test.left_out, getattr(item, "cls", None)):
            patches.run_item(item, self.items.get(following.id) if following else None)
        if self.session.blame.has_unbound:
            self.errors = unbound.with_its_fault(item, self.errors, self.session.bundle.assignment)
        outcome = scoring.score(test, self.errors, self.session, *common.take_set_values())
        if not outcome.row.passed:
            self.sharing.after_failure()
        return outcome

    @pytest.fixture(scope="class")
    def one_worker(self) -> None:
        """The tests of a class share a worker."""
        self.context.workspace.share()

    @pytest.fixture
    def tmp_path(self) -> Path:
        """A folder that the worker can reach too."""
        return Path(tempfile.mkdtemp())

    @pytest.fixture
    def set_score(self) -> None:
        """pytest takes this parameter for a fixture. `partial_credit` passes the real one."""

    @pytest.fixture
    def set_leaderboard_value(self) -> None:
        """pytest takes this parameter for a fixture. `leaderboard` passes the real one."""
