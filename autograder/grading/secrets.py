"""What student code must not be able to read on a TA's machine."""

from __future__ import annotations

import contextlib
import glob
from collections.abc import Iterator, Sequence
from pathlib import Path

from autograder.sandbox import linux

_COURSE_FOLDERS = ("assignment", "solution", "dist", ".git")


def find(course: Path, given: Sequence[Path], required: Sequence[str]) -> list[Path]:
    """`given` are the paths on the command line, and `required` the files that students submit."""
    given = [path.resolve() for path in given if path.exists()]
    courses = [top for path in (course, *given) for top in (path, *path.parents) if is_course(top)]
    found = [top / name for top in courses for name in _COURSE_FOLDERS if (top / name).exists()]
    found += given
    # Without Landlock, a worker can read any file that is open to other users.
    if not linux.landlock_abi():
        found += [other for path in given for other in _neighbours(path, required)]
    return list(dict.fromkeys(found))


def is_course(folder: Path) -> bool:
    return (folder / "assignment").is_dir() and (folder / "solution").is_dir()


def _neighbours(path: Path, required: Sequence[str]) -> Iterator[Path]:
    """Whatever lies beside a submission or an autograder, and could be another."""
    names = [glob.escape(name) for name in required]
    patterns = ["*.zip", *(f"{folders}{name}" for name in names for folders in ("*/", "*/*/"))]
    patterns += [f"*{glob.escape(path.suffix)}"] if path.is_file() and path.suffix else []
    for pattern in patterns:
        with contextlib.suppress(OSError):
            for match in path.parent.glob(pattern):
                yield path.parent / match.relative_to(path.parent).parts[0]
