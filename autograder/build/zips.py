"""Making an assignment's zips, and putting them in place only once they are proved."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from pathlib import Path

from autograder.build.course import Source
from autograder.build.staging import staged
from autograder.model.bundle import Bundle, files_in, fingerprint, open_zip
from autograder.model.results import points_by_tag, total, write_json

STAMP = ".built.json"
_CONTAINERS = {
    768: "0.5 CPU, 0.75 GB",
    1536: "1 CPU, 1.5 GB",
    3072: "2 CPU, 3 GB",
    6144: "4 CPU, 6 GB",
}
_GRADER_MB = 360  # What the container needs beside the memory limit of student code.


def build(source: Source, out: Path, say: Callable[[str], None]) -> str:
    """Build into `out/<name>/` unless that is up to date, and say what to enter in Gradescope."""
    folder = out / source.name
    try:
        stamp = json.loads((folder / STAMP).read_bytes())
        if [source.key(), fingerprint(folder / name for name in stamp["files"])] == stamp["keys"]:
            return _report(source, folder, stamp, "is up to date")
    except (OSError, ValueError):
        pass  # There is no earlier build, or not all of it.

    import shutil
    import tempfile

    from autograder.build.proof import verify

    contents = staged(source, say)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".") as scratch:
        new = Path(shutil.copytree(contents / "documents", Path(scratch, "new")))
        for kind in ("starter", "autograder"):
            _zip(contents / kind, new / f"{source.name}-{kind}.zip")
        bundle = open_zip(new / f"{source.name}-autograder.zip")
        proof = verify(source, bundle, new / f"{source.name}-starter.zip")
        names = [path.relative_to(new).as_posix() for path in files_in(new)]
        for name in names:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            os.replace(new / name, folder / name)
    stamp = {
        "keys": [source.key(), fingerprint(folder / name for name in names)],
        "files": names,
        "staff": [f"{source.name}-autograder.zip", *bundle.config.staff_documents],
        "summary": f"{proof}\n\n{_instructions(bundle)}",
    }
    write_json(folder / STAMP, stamp)
    return _report(source, folder, stamp, "is built")


def _zip(folder: Path, target: Path) -> None:
    """The same files always give the same bytes."""
    import zipfile

    with zipfile.ZipFile(target, "w") as archive:
        for path in files_in(folder):
            name = path.relative_to(folder).as_posix()
            member = zipfile.ZipInfo(name, (2000, 1, 1, 0, 0, 0))
            member.external_attr = (
                0o100755 if name in ("setup.sh", "run_autograder") else 0o100644
            ) << 16
            archive.writestr(member, path.read_bytes(), zipfile.ZIP_DEFLATED)


def _report(source: Source, folder: Path, stamp: dict[str, list[str]], state: str) -> str:
    shown = Path(os.path.relpath(folder)) if folder.is_relative_to(Path.cwd()) else folder
    files = [
        f"  {'for staff   ' if name in stamp['staff'] else 'for students'}  {shown / name}"
        for name in sorted(stamp["files"], key=stamp["staff"].__contains__)
    ]
    return "\n".join([f"{source.name} {state}:", *files, str(stamp["summary"])])


def _instructions(bundle: Bundle) -> str:
    spec, points = bundle.config, points_by_tag(bundle.tests)
    needed = spec.limits.memory_mb + _GRADER_MB
    container = next((text for size, text in _CONTAINERS.items() if size >= needed), "the largest")
    manual = [f"{'':22}{worth:>4g}  {name}" for name, worth in spec.manual.items()]
    return "\n".join(
        [
            "Enter in Gradescope:",
            f"  Autograder points   {total(points.values()):g}",
            f"  Manual rubric       {total(spec.manual.values()):g} points",
            *manual,
            "  Base image          Ubuntu 22.04",
            f"  Memory              {container}",
            f"  Timeout             {10 * int((spec.limits.deadline + 659) // 600)} minutes",
        ]
    )
