"""A student's work, once it has been unpacked into one clean folder."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from autograder.model.errors import Fault


@dataclass
class Submission:
    folder: Path
    # These say what was repaired or ignored in the upload.
    notes: list[str] = field(default_factory=list)
    # The message for each missing file.
    missing: dict[str, str] = field(default_factory=dict)
    digest: str = ""

    def require(self, name: str) -> Path:
        """The path of a submitted file. If there is none, the test fails and says so."""
        if not (self.folder / name).is_file():
            raise Fault(self.missing.get(name, f"{name} is missing from your submission."))
        return self.folder / name
