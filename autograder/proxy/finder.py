"""Answering `import` for the modules that students submit."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from typing import Any

from autograder.proxy import handles
from autograder.proxy.context import Context


class Finder:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.proxies: set[str] = set()  # These have been imported since the test began.

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> Any:
        bundle = self.context.session.bundle
        if name.partition(".")[0] in bundle.modules and handles.solution_has(bundle, name):
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> handles.Module:
        return self.context.module(spec.name)

    def exec_module(self, proxy: handles.Module) -> None:
        """Inside a test, importing or reloading runs the module then and there."""
        name = proxy.__name__
        again = name in self.proxies
        self.proxies.add(name)
        if not self.context.session.turn.collecting:
            self.context.workspace.run_import(name, again).unwrap()

    def forget(self) -> None:
        """Drop the proxies from `sys.modules`, so that the next test's `import` comes here."""
        for name in self.proxies:
            sys.modules.pop(name, None)
        self.proxies.clear()
