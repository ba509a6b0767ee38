"""An unpacked autograder zip.

bundle.json       the format, the version of Python, the tests, and what workers load
requirements.txt  one version of each package
packages.txt      the system's packages
notebooks.json    the checks from the master notebooks' cells, and values from the masters' runs
bugs.json         the wrong versions of the solution that students' tests have to catch
installer.txt     what setup.sh needs in order to make the environment
assignment/       assignment.toml, the tests and the data
solution/         the reference solution, without markers
starter/          the starter's version of each file that comes from the solution
supplied/         what is laid over every submission
views/            pruned copies of the tests' files, if any test is listed under `in_worker`
isolated/         in that case, the assignment without what only those tests use

The zip holds neither `supplied/` nor `isolated/`. They are copied from the other folders on first
use. A zip of another format opens too, for its name, settings, tests and packages, but only its own
harness runs it.
"""

from __future__ import annotations

import importlib.util
import json
import os
import sys
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from autograder.model.errors import UserError
from autograder.model.storage import cached, files_in, fingerprint, make_whole

# Grading waits for the supervisor, which is started from a bundle. So what is slow to import is
# imported only where it is used, by which time the supervisor is loading its libraries.
if TYPE_CHECKING:
    from autograder.model.cell_checks import CellCheck
    from autograder.model.config import Config
    from autograder.model.results import GradedTest, Row

FORMAT = 3
NOTEBOOKS = "notebooks.json"
PACKAGE = Path(__file__).parents[1]
SCRIPTS = ("setup.sh", "run_autograder")
MADE_ON_FIRST_USE = ("supplied", "isolated")
# A view is what some tests get to see of the assignment. For each of its files, it names the
# folder of the zip that holds the right version.
Views = dict[str, dict[str, str]]


class Bundle:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.as_written = root / "assignment"
        self.solution = root / "solution"
        self.starter = root / "starter"
        self.supplied = root / "supplied"
        manifest = json.loads((root / "bundle.json").read_bytes())
        self.python: str = manifest.get("python", "3.10")  # Format 1 ran on Ubuntu 22.04's.
        self.name: str = manifest["name"]
        self.modules: list[str] = manifest["modules"]  # Tests get proxies for these modules.
        self.roots: list[str] = manifest.get("roots", [])  # Subfolders with those or given modules.
        self.preload: list[str] = manifest["preload"]  # Imported before workers fork.
        # Imported before runners fork.
        self.preload_for_tests: list[str] = manifest.get("preload_for_tests", [])
        self.packages: list[str] = manifest["packages"]  # Students are told about these.
        self.files: dict[str, str] = manifest["files"]  # Each file's SHA-256, by path.
        self.views: Views = manifest.get("views", {}) if manifest["format"] == FORMAT else {}
        # What each file of each view defines. The build prints this.
        self.defined: dict[str, dict[str, list[str]]] = manifest.get("defined", {})
        # The folder from which the runner imports tests.
        self.assignment = root / "isolated" if self.views else self.as_written
        self.data = self.assignment / "data"
        # The build sets these two while it watches the solution. Each worker that runs tests then
        # gets the spare files, to see which it opens.
        self.is_recording: bool = manifest.get("recording", False)
        self.spare: list[str] = manifest.get("spare", [])
        self.moves_slow_tests: bool = manifest.get("moves_slow_tests", False)  # Only an import's.
        # It then grades the solution once more, to see which functions call which.
        self.is_tracing: bool = manifest.get("tracing", False)
        self.failures: list[str] = manifest.get("failures", [])  # The tests that it saw fail.
        self._order_of_calls: list[str] = manifest.get("follow_through", [])
        # The solution's programs create these files, so an uploaded one is left from a trial.
        self.made_by_runs: list[str] = manifest.get("made_by_runs", [])
        # What visible tests ask of a module ("quiet") or of a text (a number of words).
        self.rules: dict[str, str] = dict(manifest.get("rules", []))
        # The files here that isolated tests open, and whether a visible test is among those.
        self.opened: dict[str, str] = dict(manifest.get("opened", []))
        self.own_files: list[str] = manifest.get("own_files", [])  # Opened by a relative path.
        self.folders: list[str] = manifest.get("folders", [])  # Students submit these whole.
        self._submit: list[str] | None = manifest.get("submit")  # It lists a folder's files.
        self._tests = manifest["checks"]
        self._references: dict[str, ModuleType] = {}
        if "supplied" in manifest and not self.supplied.exists():
            make_whole(self.supplied, lambda folder: self.copy(manifest["supplied"], folder))
        if self.views and not self.assignment.exists():
            make_whole(self.assignment, lambda folder: self.copy(self.views["isolated"], folder))

    @cached_property
    def tests(self) -> list[GradedTest]:
        from autograder.model.results import GradedTest

        known = GradedTest.__dataclass_fields__
        return [GradedTest(**{k: test[k] for k in test if k in known}) for test in self._tests]

    @cached_property
    def config(self) -> Config:
        from autograder.model import config

        written = config.load(self.as_written / "assignment.toml")
        written.submit[:] = self._submit or written.submit
        return written

    @cached_property
    def follow_through(self) -> list[str]:
        """The functions that can have substitutes, the most basic first."""
        listed = self.config.follow_through
        return self._order_of_calls if listed == ["all"] else listed

    @cached_property
    def cell_checks(self) -> dict[str, CellCheck]:
        """The checks from the masters' cells, by the id of each one's test."""
        from autograder.model.cell_checks import CellCheck

        return {id: CellCheck(**each) for id, each in self._notebooks.get("checks", {}).items()}

    @property
    def recorded(self) -> dict[str, dict[str, str]]:
        """The values that each test takes from the masters' runs, as messages in base64."""
        return dict(self._notebooks.get("recorded", {}))

    @cached_property
    def _notebooks(self) -> dict[str, Any]:
        path = self.root / NOTEBOOKS
        return dict(json.loads(path.read_bytes())) if path.exists() else {}

    @cached_property
    def pins(self) -> list[str]:
        """Every package of the environment, as `name==version`."""
        return self._lines("requirements.txt")

    @cached_property
    def system_packages(self) -> list[str]:
        return self._lines("packages.txt")

    @cached_property
    def fingerprint(self) -> str:
        """Changes whenever the assignment, its packages or the harness that grades with it do."""
        own = [self.root / "bundle.json", *self.root.glob("requirements.txt")]
        return fingerprint([*own, *files_in(self.root / "autograder"), *files_in(PACKAGE)])

    def solutions_failures(self, rows: list[Row]) -> list[Row]:
        """The rows of the solution's own grade that show it, or a test, to be wrong.

        An imported suite keeps its scoring, even where that gives the solution only partial credit.
        """
        imported = self.config.imported
        return [row for row in rows if not (row.passed or (imported and row.fell_short))]

    def file_of(self, module: str) -> str | None:
        """The file that a module of the submission is in, going by the solution's.

        Student code may have chosen the name, and `os.path`, unlike `Path`, raises for none.
        """
        for path in (Path(root, *module.split(".")) for root in (*self.roots, "")):
            if os.path.isdir(self.solution / path):
                return f"{path}/__init__.py"
            script = f"{path}.py"
            if os.path.isfile(self.solution / script) or script in self.config.stock.scripts:
                return script
        return None

    def reference(self, name: str) -> ModuleType:
        """Import a module of the solution, or a supplied one, and leave `sys.modules` alone.

        This works only in the zip's own environment, which has the packages that they import.
        """
        if name not in self._references:
            proxies, path, finders = self._take_own_modules(), sys.path, sys.meta_path
            sys.modules.update(self._references)
            tops = [top / r for r in (*self.roots, "") for top in (self.solution, self.supplied)]
            sys.path = [*map(str, tops), *path]
            sys.meta_path = [_Packages(tops), *(f for f in finders if not hasattr(f, "proxies"))]
            try:
                importlib.import_module(name)
            finally:
                self._references = self._take_own_modules()
                sys.modules.update(proxies)
                sys.path, sys.meta_path = path, finders
        return self._references[name]

    def _take_own_modules(self) -> dict[str, ModuleType]:
        """Remove the submitted and supplied modules from `sys.modules`, and return them."""
        own = {*self.modules, *(path.stem for path in self.supplied.glob("*"))}
        names = [name for name in sys.modules if name.partition(".")[0] in own]
        return {name: sys.modules.pop(name) for name in names}

    def _lines(self, name: str) -> list[str]:
        path = self.root / name
        return path.read_text("utf-8").split() if path.exists() else []

    def copy(self, origins: dict[str, str], folder: Path) -> None:
        """Copy each file from the folder that holds it. The grader reports a lost one."""
        import shutil

        for name, origin in origins.items():
            if (self.root / origin / name).exists():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(self.root / origin / name, folder / name)


class _Packages:
    """Finds a package whose modules lie under several folders, which students get as one."""

    def __init__(self, tops: list[Path]) -> None:
        self._tops = tops

    def find_spec(self, name: str, *_: Any, **__: Any) -> Any:
        folders = [os.path.join(top, *name.split(".")) for top in self._tops]
        for file in filter(os.path.isfile, (f"{each}/__init__.py" for each in folders)):
            return importlib.util.spec_from_file_location(
                name, file, submodule_search_locations=folders
            )
        return None


def script(name: str) -> Path:
    """`setup.sh` or `run_autograder`: inside an installed package, or at the top of a checkout."""
    return PACKAGE / name if (PACKAGE / name).exists() else PACKAGE.parent / name


def open_zip(path: Path, moving_to: Path | None = None) -> Bundle:
    def unpack(folder: Path) -> None:
        import zipfile

        try:
            with zipfile.ZipFile(path) as archive:
                archive.getinfo("bundle.json")
                archive.extractall(folder)
        except (zipfile.BadZipFile, KeyError):
            raise UserError(f"{path} is not an autograder zip that gradepack built") from None

    return Bundle(cached(fingerprint([path]), unpack, of=(moving_to or path).resolve()))
