"""Finding an assignment's tests, for the build."""

from __future__ import annotations

import os
import shutil
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from autograder.model.bundle import Bundle
from autograder.model.cache import files_in
from autograder.model.errors import StaffError
from autograder.proxy import relocation
from autograder.proxy.context import Context
from autograder.proxy.hosting import make_room
from autograder.runner import decorators, scoring, streams
from autograder.worker.testing import patches


def test_files(bundle: Bundle) -> list[str]:
    folder, imported = bundle.assignment, bundle.config.imported
    if imported and imported.test_files:
        return sorted({str(path) for each in imported.test_files for path in folder.glob(each)})
    found = sorted({*folder.rglob("test*.py"), *folder.rglob("*_test.py")})
    return [str(path) for path in found if not path.is_relative_to(folder / "data")]


def problem(file: str, error: BaseException, folder: Path) -> str:
    """Why a test file could not be imported."""
    return f"{scoring.line_of_test(error, folder) or file}\n{scoring.summary(error)}"


def stops_the_build(error: BaseException, bundle: Bundle) -> bool:
    """An imported suite may skip a whole file, whose tests are then not graded."""
    return not (bundle.config.imported and isinstance(error, patches.SKIPS))


def list_directly(context: Context) -> None:
    """Report the tests as plain pytest finds them beside the solution, with no proxies.

    `in_worker` can name a tag, so tests have to be imported before it is known which need that.
    """
    session, bundle = context.session, context.session.bundle
    folder = session.workers.new_folder().path
    names = [path.relative_to(bundle.assignment).as_posix() for path in files_in(bundle.assignment)]
    make_room(folder, [name for name in names if name not in bundle.config.submit], bundle)
    for name in set(names) - set(bundle.config.submit):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(bundle.assignment / name, folder / name)
    files = [str(folder / os.path.relpath(f, bundle.assignment)) for f in test_files(bundle)]
    relocation.apply(folder, names, bundle)
    os.chdir(folder)
    patches.put_on_path(folder, [*bundle.config.import_path, "."])
    patches.redirect_submitted_files(folder)
    collector = _Collector(folder, bundle)
    with streams.captured() as printed:
        options = [*patches.options(folder, ["cacheprovider", "faulthandler"]), "--collect-only"]
        status = pytest.main([*options, *files], [collector]) if files else pytest.ExitCode.OK
    if collector.problems:
        raise StaffError(collector.problems[0])
    if status not in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
        raise StaffError(f"pytest stopped with {status!r}: {printed.getvalue()}")
    for item in collector.items:
        session.reporter.send("test", decorators.describe(item, bundle.config))


class _Collector:
    def __init__(self, folder: Path, bundle: Bundle) -> None:
        self._folder, self._bundle = folder, bundle
        self.items: list[pytest.Item] = []
        self.problems: list[str] = []

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, Any]:
        report = yield
        if (error := patches.collection_error(report)) and stops_the_build(error, self._bundle):
            self.problems.append(problem(collector.nodeid, error, self._folder))
        return report

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self.items = session.items
