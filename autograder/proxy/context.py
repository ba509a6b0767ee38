"""How tests reach the submission: through `import`, and through the helpers' `current()`."""

from __future__ import annotations

import functools
import importlib
import os
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from typing import Any

from autograder.model.errors import StaffError
from autograder.proxy import handles
from autograder.proxy.notebooks.notebook import Notebooks
from autograder.proxy.runs import SharedRuns
from autograder.proxy.session import Session
from autograder.proxy.workspace import Workspace

_current: list[Context] = []


@dataclass(frozen=True)
class Mistake:
    """A wrong version of a function, and what to tell a student whose result matches it."""

    title: str
    advice: str
    function: Callable[..., Any]


class Context:
    """A submission's session, and the things that are built on it for the tests."""

    def __init__(self, session: Session, start_runs: bool) -> None:
        self.session = session
        self.mistakes: dict[str, list[Mistake]] = {}
        self.notebooks = Notebooks(session, lambda: self.workspace)
        self.workspace = Workspace(session)
        self.runs = SharedRuns(session, start_runs)
        _current[:] = [self]

    def enter(self, workspace: Workspace) -> None:
        """A test works in the same folder as its worker, so the two see each other's files."""
        self.workspace = workspace
        workspace.folder.repair()
        os.chdir(workspace.folder.path)
        tempfile.tempdir = str(workspace.folder.temp)

    def module(self, name: str) -> handles.Module:
        """A module in the worker of whichever test uses it."""
        return handles.module(self.session, lambda: self.workspace, name)


def current() -> Context:
    if not _current:
        raise StaffError("This helper works only while gradepack is grading a submission.")
    return _current[0]


class Finder:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.proxies: set[str] = set()  # Imported since the test began.

    def install(self) -> None:
        sys.meta_path.insert(0, self)
        importlib.reload = functools.partial(self._reload, importlib.reload)

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> Any:
        bundle = self.context.session.bundle
        if not (name.partition(".")[0] in bundle.modules and handles.solution_has(bundle, name)):
            return None
        # A package of the students' may also hold the course's own modules, such as its tests.
        spec, tops = ModuleSpec(name, self), (bundle.assignment, bundle.supplied)  # type: ignore[arg-type]
        spec.submodule_search_locations = [
            os.path.join(top, root, *name.split("."))
            for top in tops
            for root in (*bundle.roots, "")
        ]
        return spec

    def create_module(self, spec: ModuleSpec) -> handles.Module:
        return self.context.module(spec.name)

    def exec_module(self, proxy: handles.Module) -> None:
        """Inside a test, importing or reloading runs the module then and there."""
        name = proxy.__name__
        again = name in self.proxies
        self.proxies.add(name)
        if not self.context.session.running.collecting:
            self.context.workspace.run_import(name, again).unwrap()

    def _reload(self, original: Callable[[Any], Any], module: Any) -> Any:
        """A test may reload what its file imported at the top, which has since been forgotten."""
        if isinstance(module, handles.Module):
            sys.modules[module.__name__] = module
            self.proxies.add(module.__name__)
        return original(module)

    def forget(self) -> None:
        """Drop the proxies from `sys.modules`, so that the next test's `import` comes here."""
        for name in self.proxies:
            sys.modules.pop(name, None)
        self.proxies.clear()
