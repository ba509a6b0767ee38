"""What an audit has found out so far, kept in the user's cache so that it can resume."""

from __future__ import annotations

import dataclasses
import hashlib
import json
from typing import Any

from autograder.model import cache
from autograder.model.bundle import Bundle
from autograder.model.results import Row
from autograder.model.writing import write_json

_MESSAGE_SIZE = 2000


class Journal:
    """A grade depends only on the zip and the submission, so each zip has a journal of its own."""

    def __init__(self, bundle: Bundle) -> None:
        key = hashlib.sha256(f"audit {bundle.fingerprint}".encode()).hexdigest()
        self._folder = cache.cached(key, lambda folder: None)
        self._tests = {test.id: test for test in bundle.tests}

    def read(self, key: str) -> Any:
        """None if there is no such entry. One that a crash has damaged is as good as none."""
        try:
            return json.loads((self._folder / f"{key}.json").read_bytes())
        except (FileNotFoundError, ValueError):
            return None

    def write(self, key: str, value: object) -> None:
        write_json(self._folder / f"{key}.json", value)

    def rows(self, key: str) -> list[Row]:
        return [Row(**row | {"test": self._tests[row["test"]]}) for row in self.read(key) or []]

    def add_rows(self, key: str, rows: list[Row]) -> None:
        brief = [dataclasses.replace(r, image="", message=r.message[:_MESSAGE_SIZE]) for r in rows]
        self.write(key, [vars(row) | {"test": row.test.id} for row in [*self.rows(key), *brief]])
