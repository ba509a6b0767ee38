"""Copying an upload's files, and the supplied ones, into the folder that is graded."""

from __future__ import annotations

import errno
import hashlib
import os
import shutil
import zipfile
import zlib
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from autograder.grading.uploads.arranging import arrange
from autograder.grading.uploads.listing import Listing, Upload
from autograder.grading.uploads.names import CODE, Files, Name
from autograder.grading.uploads.notebooks import Notebooks
from autograder.model.errors import Fault
from autograder.model.submission import Submission

# An upload's own names and offsets can cause these errors.
_BAD_NAMES = {
    errno.ENAMETOOLONG,
    errno.ENOTDIR,
    errno.EISDIR,
    errno.EEXIST,
    errno.EILSEQ,
    errno.EINVAL,
}
_ALIAS = """import importlib
import sys

sys.modules[__name__] = importlib.import_module(__name__[: __name__.rfind(".") + 1] + {!r})
"""


def unpack(
    upload: Upload, required: Sequence[str], supplied: Path, starter: Path, folder: Path
) -> Submission:
    """Copy the supplied files to `folder`, and the rest of the student's work beside them.

    `starter` has the starter's version of the required files.
    Raises Fault when nothing can be graded.
    """
    submission = Submission(folder)
    with ExitStack() as stack:
        listing = Listing(stack, folder.parent)
        try:
            listing.read(upload, required)
            given = [
                path.relative_to(supplied).parts for path in supplied.rglob("*") if path.is_file()
            ]
            notebooks = Notebooks(listing.files, required, starter, given)
            files = arrange(listing.files, required, notebooks, submission)
            folder.mkdir(mode=0o700)
            for name in given:
                folder.joinpath(*name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(supplied.joinpath(*name), folder.joinpath(*name))
            # A supplied file or folder replaces the student's file or folder of that name.
            own = {
                name: opener
                for name, opener in files.items()
                if not any(name[: len(g)] == g or g[: len(name)] == name for g in given)
            }
            _copy(own, required, folder)
        except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError) as error:
            raise Fault(
                f"Your zip file is damaged or is not a zip ({error}). Make it again."
            ) from None
        except OSError as error:
            if error.errno not in _BAD_NAMES:  # A full disk, say, is not the student's fault.
                raise
            file = os.path.basename(error.filename or "a file")[:80]
            raise Fault(f"Your upload could not be unpacked: {file}: {error.strerror}.") from None
    submission.notes += sorted(listing.notes)
    code = [name for name in required if name.endswith(CODE) and name not in submission.missing]
    digest = hashlib.sha256()
    for path in code:
        with (folder / path).open("rb") as copy:
            digest.update(copy.read(1 << 24).replace(b"\r\n", b"\n") + b"\0")
    submission.digest = digest.hexdigest() if code else ""
    return submission


def _copy(files: Files, required: Sequence[str], folder: Path) -> None:
    """Copy the required files first, and write no file over another.

    A disk that ignores letter case keeps the first spelling of a name.
    """
    wanted = [name for name in files if "/".join(name) in required]
    for name in dict.fromkeys([*wanted, *files]):
        target = folder.joinpath(*name)
        target.parent.mkdir(parents=True, exist_ok=True)
        if not target.is_file():
            with files[name]() as source, target.open("wb") as copy:
                shutil.copyfileobj(source, copy, 1 << 20)
        elif same := [each for each in wanted if files[each] is files[name]]:
            _keep_importable(target, same[0])


def _keep_importable(spelled: Path, repaired: Name) -> None:
    """Add a package that leads from the student's own spelling of a module to the required one.

    Python heeds letter case even where the disk does not, and the student's other files may import
    the module by that spelling.
    """
    package, module = spelled.with_suffix(""), repaired[-1].removesuffix(".py")
    if spelled.suffix == ".py" and package.name != module and not package.exists():
        package.mkdir()
        (package / "__init__.py").write_text(_ALIAS.format(module), "utf-8")
