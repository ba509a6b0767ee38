"""The pytest plugin that runs an assignment's tests and scores them."""

from __future__ import annotations

import contextlib
import dataclasses
import io
import os
import sys
import tempfile
import warnings
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import Any

import pytest
from _pytest.runner import runtestprotocol

from autograder.model.errors import StaffError
from autograder.model.results import GradedTest, Row
from autograder.model.text import trim
from autograder.proxy.finder import Finder
from autograder.proxy.place import Place
from autograder.proxy.session import Session
from autograder.runner import decorators, scoring
from autograder.runner.guard import Guard, staff_line

PRINTED_SIZE = 1500
_UNUSED_PLUGINS = (
    "cacheprovider debugging doctest faulthandler junitxml legacypath pastebin setuponly setupplan "
    "stepwise terminal terminalprogress threadexception tmpdir unraisableexception logging "
    "warnings"
)
Hook = Generator[None, Any, Any]


def run_tests(session: Session, checks: Sequence[GradedTest] | None) -> None:
    """Emit a row for each check. With None, only find the checks, and emit those."""
    folder = session.bundle.assignment
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    for name in ("PYTEST_ADDOPTS", "PYTEST_PLUGINS"):
        os.environ.pop(name, None)
    sys.dont_write_bytecode = False  # The tests are compiled once for all submissions.
    sys.path[:] = [str(folder), *filter(None, sys.path), str(session.bundle.supplied)]
    warnings.simplefilter("ignore")  # The grader's own would show among the student's output.
    decorators.install(session.submission.folder)
    if checks is None:
        found = sorted({*folder.rglob("test*.py"), *folder.rglob("*_test.py")})
        files = [str(path) for path in found if not path.is_relative_to(session.bundle.data)]
    else:
        files = sorted({str(folder / check.id.partition("::")[0]) for check in checks})
    options = ["-s", "-c", os.devnull, f"--rootdir={folder}", f"--confcutdir={folder}"]
    options += ["--continue-on-collection-errors", *(f"-pno:{n}" for n in _UNUSED_PLUGINS.split())]
    os.chdir(folder)
    plugin = Plugin(session, checks)
    with plugin.quiet() as printed:
        status = pytest.main([*options, *files], [plugin]) if files else None
    if files and not plugin.finished:
        raise StaffError(plugin.crash or f"pytest stopped with {status!r}: {printed.getvalue()}")


class _Printed(io.StringIO):
    """A test's output, which never grows large."""

    def write(self, text: str) -> int:
        super().write(text)
        if self.tell() > 1 << 20:
            kept = trim(self.getvalue(), 1 << 16)
            self.seek(0)
            self.truncate()
            super().write(kept)
        return len(text)


class Plugin:
    def __init__(self, session: Session, checks: Sequence[GradedTest] | None) -> None:
        self.session, self.checks = session, checks
        Guard(session)
        self.finder = Finder(session)
        self.kept: dict[Any, Place] = {}  # Places that a file's or a class's tests share.
        self.errors: list[BaseException] = []
        self.uncollected: dict[str, BaseException] = {}
        self.broken: dict[str, GradedTest] = {}  # The first check that each function failed.
        self.finished, self.crash = False, ""
        session.place = Place(session)

    @contextlib.contextmanager
    def quiet(self) -> Iterator[io.StringIO]:
        streams, printed = (sys.stdin, sys.stdout, sys.stderr), _Printed()
        sys.stdin, sys.stdout, sys.stderr = self.session.stdin, printed, printed
        try:
            yield printed
        finally:
            sys.stdin, sys.stdout, sys.stderr = streams

    def enter(self, place: Place) -> None:
        """A test works in the same folder as its worker, so the two see each other's files."""
        self.session.place = place
        os.chdir(place.folder.path)
        tempfile.tempdir = str(place.folder.temp)

    def renew(self, node: Any) -> None:
        """Give a node the place that its parents share, or else a fresh one."""
        chain, place = node.listchain(), self.session.place
        shared = next((self.kept[parent] for parent in chain if parent in self.kept), None)
        if place not in self.kept.values() and not place.closed:
            place.close()
        for done in [n for n in self.kept if n not in chain and not isinstance(n, pytest.Module)]:
            if (old := self.kept.pop(done)) not in self.kept.values():
                old.close()
        self.enter(shared or Place(self.session))

    @contextlib.contextmanager
    def shared_by(self, node: Any) -> Iterator[None]:
        """What student code does meanwhile is for all of a node's tests."""
        place = self.session.place
        before, place.recording = place.recording, True
        try:
            yield
        finally:
            place.recording = before
            if place.worth_keeping or place.folder.changed():
                self.kept[node] = place

    @pytest.hookimpl(tryfirst=True)
    def pytest_load_initial_conftests(self) -> None:
        sys.meta_path.insert(0, self.finder)

    def pytest_configure(self, config: pytest.Config) -> None:
        config.option.trace = config.option.usepdb = False  # Read even without their plugin.

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Hook:
        if not isinstance(collector, pytest.Module):
            return (yield)
        self.renew(collector)
        with self.shared_by(collector):
            report = yield
        if report.call.excinfo:
            error = report.call.excinfo.value
            self.uncollected[collector.nodeid] = error.__cause__ or error
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, request: pytest.FixtureRequest) -> Hook:
        if request.scope == "function":
            return (yield)
        with self.shared_by(request.node):
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Hook:
        self.session.time_left = self.session.limits.seconds
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: Any, call: pytest.CallInfo[None]) -> Hook:
        """Note every failure: of a set-up, the test, a subtest or a teardown."""
        item.repr_failure = item._repr_failure_py = lambda *_, **__: ""  # Slow, and not used.
        report = yield
        if call.excinfo:
            self.errors.append(call.excinfo.value)
        self.errors += [info.value for info in vars(item).pop("_excinfo", None) or ()]
        return report

    def pytest_internalerror(self, excrepr: object, excinfo: pytest.ExceptionInfo[Any]) -> bool:
        self.crash = str(excinfo.value if excinfo.errisinstance(StaffError) else excrepr)
        return True

    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        self.session.collecting = False
        if self.checks is None:
            self.list_checks(session.items)
        else:
            self.run_checks({item.nodeid: item for item in session.items}, self.checks)
        self.finished = True
        return True

    def list_checks(self, items: list[pytest.Item]) -> None:
        bundle = self.session.bundle
        for file, error in self.uncollected.items():
            where = staff_line(error, bundle.assignment) or file
            raise StaffError(f"{where}\n{scoring.summary(error)}")
        for item in items:
            self.session.emit("check", decorators.describe(item, bundle.config))

    def run_checks(self, items: dict[str, pytest.Item], checks: Sequence[GradedTest]) -> None:
        # Nothing that is shown at once may depend on a hidden test, so those all come last.
        order = sorted(checks, key=lambda check: not check.visible)
        for check, following in zip(order, [*order[1:], None], strict=True):
            if self.session.visible and not check.visible:
                self.session.cache["runs"].wait()
                self.session.visible = False
            if item := items.get(check.id):
                row = self.run_check(check, item, items.get(following.id) if following else None)
            else:
                error = self.uncollected.get(check.id.partition("::")[0])
                self.session.begin(self.session.bundle.config.limits, [])
                row = scoring.judge(check, [error or LookupError("no such test")], self.session)[0]
            self.session.emit("row", row)

    def run_check(self, check: GradedTest, item: Any, following: pytest.Item | None) -> Row:
        row, culprit = self.attempt(check, item, following, [])
        helpers = [
            name for name in self.session.bundle.config.follow_through if name in self.broken
        ]
        if not row.passed and culprit and self.session.lean_on(culprit, helpers):
            second, second_culprit = self.attempt(check, item, following, helpers)
            if self.session.stood_in:
                row, culprit = second, second_culprit
                names = " and ".join(n.rpartition(".")[2] for n in sorted(self.session.stood_in))
                credit = f"Checked with a correct {names} in place of yours."
                row.message = f"{row.message}\n\n{credit}".strip()
        if not row.passed and check.weight != 0:
            if culprit:
                self.broken.setdefault(culprit, check)
            elif self.session.used_run and self.broken and not row.cause:
                name, first = next(iter(self.broken.items()))
                name = name.rpartition(".")[2]
                row.message += f'\n\nThis may follow from {name}, which failed "{first.title}".'
        return row

    def attempt(
        self, check: GradedTest, item: Any, following: pytest.Item | None, stand_ins: list[str]
    ) -> tuple[Row, str]:
        limits = getattr(item.function, "__limits__", {})
        self.session.begin(
            dataclasses.replace(self.session.bundle.config.limits, **limits), stand_ins
        )
        self.renew(item)
        self.finder.forget()
        self.errors = []
        with self.quiet() as printed:
            runtestprotocol(item, log=False, nextitem=following)
            row, culprit = scoring.judge(check, self.errors, self.session)
        if (
            not row.passed
            and self.session.place in self.kept.values()
            and not self.session.place.history
        ):
            self.session.place.stop()  # It holds no set-up, so spare the next test any damage.
        if text := trim(printed.getvalue().strip(), PRINTED_SIZE):
            row.message = f"{row.message}\n\nPrinted during this check:\n{text}".strip()
        if (hide := getattr(item.function, "__hide_errors__", None)) and not row.grader_fault:
            row.message, row.cause = "" if row.passed else str(hide), ""
        return row, culprit

    @pytest.fixture(scope="class")
    def one_worker(self) -> None:
        """The tests of a class share a worker."""
        self.session.place.worth_keeping = True

    @pytest.fixture
    def tmp_path(self) -> Path:
        """A folder that the worker can reach too."""
        return Path(tempfile.mkdtemp())

    @pytest.fixture
    def set_score(self) -> None:
        """`partial_credit` passes the real one."""

    @pytest.fixture
    def set_leaderboard_value(self) -> None:
        """`leaderboard` passes the real one."""
