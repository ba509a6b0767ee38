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
from autograder.grading.uploads.listing import Listing, Packed
from autograder.grading.uploads.names import CODE
from autograder.grading.uploads.notebooks import Notebooks
from autograder.model.errors import Fault
from autograder.model.submission import Submission

# The errors that an upload's own names and offsets can cause.
_BAD_NAMES = {
    errno.ENAMETOOLONG,
    errno.ENOTDIR,
    errno.EISDIR,
    errno.EEXIST,
    errno.EILSEQ,
    errno.EINVAL,
}


def unpack(
    upload: Path | Packed, required: Sequence[str], supplied: Path, starter: Path, folder: Path
) -> Submission:
    """Copy the student's work to `folder`, then the supplied files over it.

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
            for name, opener in files.items():
                # A supplied file or folder replaces the student's file or folder of that name.
                if not any(name[: len(g)] == g or g[: len(name)] == name for g in given):
                    target = folder.joinpath(*name)
                    target.parent.mkdir(parents=True, exist_ok=True)
                    with opener() as source, target.open("wb") as copy:
                        shutil.copyfileobj(source, copy, 1 << 20)
        except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError) as error:
            raise Fault(
                f"Your zip file is damaged or is not a zip ({error}). Make it again."
            ) from None
        except OSError as error:
            if error.errno not in _BAD_NAMES:  # A full disk, say, is not the student's fault.
                raise
            file = os.path.basename(error.filename or "a file")[:80]
            raise Fault(f"Your upload could not be unpacked: {file}: {error.strerror}.") from None
    for name in given:
        folder.joinpath(*name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(supplied.joinpath(*name), folder.joinpath(*name))
    submission.notes += sorted(listing.notes)
    code = [name for name in required if name.endswith(CODE) and name not in submission.missing]
    digest = hashlib.sha256()
    for path in code:
        with (folder / path).open("rb") as copy:
            digest.update(copy.read(1 << 24).replace(b"\r\n", b"\n") + b"\0")
    submission.digest = digest.hexdigest() if code else ""
    return submission
