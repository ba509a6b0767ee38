"""Which tests share a workspace: those below a file, class or fixture that used student code."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import pytest

from autograder.proxy.context import Context
from autograder.proxy.workspace import Workspace


class Sharing:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._kept: dict[Any, Workspace] = {}  # Each key is the pytest node whose tests share it.

    def enter(self, node: Any) -> None:
        """Give a node the workspace that one of its parents keeps, or else a fresh one."""
        chain = node.listchain() if node else []  # A notebook's check has no node.
        inherited = next((self._kept[parent] for parent in chain if parent in self._kept), None)
        # A file is collected only once, so its workspace has to last. Other set-ups are run again.
        over = [n for n in self._kept if n not in chain and not isinstance(n, pytest.Module)]
        for workspace in (self._context.workspace, *map(self._kept.pop, over)):
            if workspace not in self._kept.values():
                workspace.close()
        self._context.enter(inherited or Workspace(self._context.session))

    @contextlib.contextmanager
    def set_up_for(self, node: Any) -> Iterator[None]:
        """What student code does meanwhile is for all of a node's tests."""
        workspace = self._context.workspace
        try:
            with workspace.setting_up():
                yield
        finally:
            if workspace.shared:
                self._kept[node] = workspace

    def after_failure(self) -> None:
        if self._context.workspace in self._kept.values():
            self._context.workspace.forget_failed_test()
