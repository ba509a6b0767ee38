"""The settings in a course's nbgrader_config.py. The file is read, and never run."""

from __future__ import annotations

import ast
import contextlib
from pathlib import Path
from typing import Any

from autograder.builder import syntax
from autograder.builder.starter import text_of

# A source is COURSE/source/ASSIGNMENT, so the course's files are at most this many folders up.
_LEVELS = 2


class Settings:
    def __init__(self, folder: Path) -> None:
        self.folders = [folder.resolve(), *folder.resolve().parents[:_LEVELS]]
        self._file = self.find("nbgrader_config.py")
        self._values: dict[str, Any] = {}
        for statement in syntax.parse_cell(text_of(self._file) if self._file else "").body:
            if isinstance(statement, ast.Assign):
                name = ast.unparse(statement.targets[0]).partition(".")[2]
                with contextlib.suppress(ValueError, TypeError):
                    self._values[name] = _literal(statement.value)

    def find(self, name: str) -> Path | None:
        """The nearest file of this name in the assignment's folder or in the course's."""
        return next((each / name for each in self.folders if (each / name).is_file()), None)

    def get(self, name: str, default: Any = None) -> Any:
        return self._values.get(name, default)

    def notebook(self, part: str) -> Path | None:
        """The notebook that is the course's "header" or "footer"."""
        name = self.get(f"IncludeHeaderFooter.{part}")
        return self._file.parent / name if self._file and name else None

    @property
    def code_stub(self) -> list[str] | None:
        stub = self.get("ClearSolutions.code_stub")
        stub = stub.get("python") if isinstance(stub, dict) else stub
        return stub.split("\n") if isinstance(stub, str) else None

    @property
    def text_stub(self) -> str:
        return str(self.get("ClearSolutions.text_stub", "YOUR ANSWER HERE"))

    @property
    def seconds(self) -> float:
        """How long a cell may run. nbgrader takes None or a negative number for no limit."""
        seconds = self.get("Execute.timeout", self.get("ExecutePreprocessor.timeout", 30))
        return seconds if isinstance(seconds, int | float) and seconds > 0 else 120

    def delimiters(self, region: str) -> tuple[str, str]:
        """The texts that begin and end a "SOLUTION", "HIDDEN TESTS" or "MARK SCHEME"."""
        setting = {
            "SOLUTION": "ClearSolutions.{}_solution_delimeter",
            "HIDDEN TESTS": "ClearHiddenTests.{}_test_delimeter",
            "MARK SCHEME": "ClearMarkScheme.{}_mark_scheme_delimeter",
        }[region]
        begin, end = (
            self.get(setting.format(s), f"{s.upper()} {region}") for s in ("begin", "end")
        )
        return str(begin), str(end)


def _literal(node: ast.expr) -> Any:
    if isinstance(node, ast.Call) and ast.unparse(node.func) == "dict":
        return {keyword.arg: ast.literal_eval(keyword.value) for keyword in node.keywords}
    return ast.literal_eval(node)
