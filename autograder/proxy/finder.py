"""Answering `import` for the modules that students submit."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from typing import Any

from autograder.proxy import handles
from autograder.proxy.session import Session


class Finder:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.proxies: set[str] = set()  # Those imported since the test began.

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> Any:
        theirs = name.partition(".")[0] in self.session.bundle.modules
        if theirs and handles.exists(self.session, name):
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> handles.Module:
        return handles.module(self.session, spec.name)

    def exec_module(self, proxy: handles.Module) -> None:
        """Inside a test, importing or reloading runs the module then and there."""
        name = proxy.__name__
        how = "again" if name in self.proxies else "plain"
        self.proxies.add(name)
        if not self.session.collecting:
            self.session.place.import_now(name, how)

    def forget(self) -> None:
        """So that the next test's `import` comes here again."""
        for name in self.proxies:
            sys.modules.pop(name, None)
        self.proxies.clear()
