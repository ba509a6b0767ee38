"""What a student handed in, in a form that a page can show."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass
class File:
    name: str
    size: int
    text: str | None = None
    pictures: list[str] = field(default_factory=list)  # One for each page, in base64.
    remark: str = ""  # Why some of it, or all of it, is not shown.
    is_given: bool = False  # The course supplied it, or it is the starter's file unchanged.


@dataclass
class Work:
    files: dict[str, File] = field(default_factory=dict)  # The required ones come first.
    missing: list[str] = field(default_factory=list)
    fault: str = ""  # How the machine failed, if that kept the files from being read.
    # The pictures in notebooks' text are kept by notebook, cell number and name.
    attachments: dict[tuple[str, int, str], str] = field(default_factory=dict)
