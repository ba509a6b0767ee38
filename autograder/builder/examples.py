"""Example submissions: small edits to the solution, each with the checks that it must fail."""

from __future__ import annotations

import json
import shutil
from dataclasses import dataclass, field
from pathlib import Path

from autograder.builder.course import EXAMPLES
from autograder.model import config, toml_files
from autograder.model.bundle import Bundle
from autograder.model.cell_checks import MARK
from autograder.model.errors import UserError
from autograder.model.presentation import to_gradescope
from autograder.model.results import Grade, GradedTest


@dataclass(frozen=True)
class Edit:
    file: str
    old: str
    new: str


@dataclass(frozen=True)
class Example:
    fails: list[str] = field(default_factory=list)  # Tests' names or tags. * is a wildcard.
    says: str = ""
    edits: list[Edit] = field(default_factory=list)
    write: dict[str, str] = field(default_factory=dict)
    rename: dict[str, str] = field(default_factory=dict)
    remove: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        files = [edit.file for edit in self.edits]
        config.check_inside(
            [*files, *self.write, *self.rename, *self.rename.values(), *self.remove]
        )

    def make(self, solution: Path, folder: Path) -> None:
        """Raises ValueError or OSError if an edit does not apply."""
        shutil.copytree(solution, folder, ignore=shutil.ignore_patterns("__pycache__"))
        for name, text in self.write.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(text.encode())
        for edit in self.edits:
            _apply(edit, folder / edit.file)
        for old, new in self.rename.items():
            (folder / new).parent.mkdir(parents=True, exist_ok=True)
            (folder / old).rename(folder / new)
        for name in self.remove:
            (folder / name).unlink()

    def surprises(self, grade: Grade) -> list[str]:
        """How a grade differs from what this example says of itself."""
        found = [
            f"no check matches {pattern!r}"
            for pattern in self.fails
            if not any(row.test.matches(pattern) for row in grade.rows)
        ]
        for row in grade.scored:
            if row.grader_fault or row.passed == any(map(row.test.matches, self.fails)):
                verdict = (
                    "passed, but should fail"
                    if row.passed
                    else f"failed: {row.message}\n{row.trace}"
                )
                found.append(f"{row.test.id} {verdict}".strip())
        results = to_gradescope(grade)
        if self.says not in "\n".join([results["output"], *grade.messages()]):
            found.append(f"the feedback does not say {self.says!r}")
        return found


def load(solution: Path) -> dict[str, Example]:
    """Each example, by its file and name."""
    return {
        f"{path}: [{name}]": toml_files.convert(Example, raw, path, name)
        for path in sorted((solution / EXAMPLES).glob("*.toml"))
        for name, raw in toml_files.read_toml(path).items()
    }


@dataclass(frozen=True)
class Sample:
    name: str
    folder: Path
    fails: list[str] = field(default_factory=list)

    def says_it_fails(self, test: GradedTest) -> bool:
        return any(map(test.matches, self.fails))


def submissions(
    known: dict[str, Example], bundle: Bundle, starter: Path, scratch: Path
) -> list[Sample]:
    """All that a build grades: the solution, the starter, empty files, and then the examples."""
    empty = scratch / "empty"
    for name in bundle.config.submit:
        (empty / name).parent.mkdir(parents=True, exist_ok=True)
        (empty / name).touch()
    made = [
        Sample("the solution", bundle.solution),
        Sample("the starter", starter),
        Sample("an empty file", empty),
    ]
    for number, (name, example) in enumerate(known.items()):
        folder = scratch / str(number)
        try:
            example.make(bundle.solution, folder)
        except (ValueError, OSError) as error:
            raise UserError(f"{name}: {str(error).replace(f'{folder}/', '')}") from None
        made.append(Sample(name, folder, example.fails))
    return made


def _apply(edit: Edit, path: Path) -> None:
    text = path.read_bytes().decode()
    notebook = json.loads(text) if path.suffix == ".ipynb" else None
    # The grader runs its own copies of a notebook's checks, so an edit of one would do nothing.
    cells = [c for c in notebook["cells"] if MARK not in c.get("metadata", {})] if notebook else []
    sources = ["".join(cell["source"]) for cell in cells] if notebook else [text]
    if (count := sum(source.count(edit.old) for source in sources)) != 1:
        raise ValueError(f"{edit.file} has {edit.old!r} {count} times, and an edit needs it once")
    sources = [source.replace(edit.old, edit.new) for source in sources]
    for cell, source in zip(cells, sources, strict=False):
        cell["source"] = source
    path.write_bytes((json.dumps(notebook) if notebook else sources[0]).encode())
