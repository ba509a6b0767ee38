"""What an author keeps of an audit: the changes that are harmless, and those that are examples."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomli_w

from autograder.audit.changes import Change
from autograder.audit.search import sources_in
from autograder.builder import examples
from autograder.builder.course import EXAMPLES
from autograder.builder.starter import text_of
from autograder.model import toml_files
from autograder.model.errors import UserError
from autograder.model.writing import write_text

# The build reads only the files at the top of `examples/`, so it takes no harmless change for one.
HARMLESS = f"{EXAMPLES}/audit/harmless.toml"
SURVIVORS = f"{EXAMPLES}/from_audit.toml"
_HEADERS = {
    HARMLESS: "# Changes that keep full marks and should. Delete one to be asked about it again.\n",
    SURVIVORS: "# Changes that once kept full marks. Each must fail just the checks in `fails`.\n",
}


@dataclass(frozen=True)
class Harmless:
    reason: str
    file: str = ""  # These two are for the reader. The table's name is what identifies a change.
    diff: list[str] = dataclasses.field(default_factory=list)

    def __post_init__(self) -> None:
        if not self.reason.strip():
            raise ValueError("the reason is empty; say why the change is harmless")


def load_harmless(solution: Path) -> dict[str, Harmless]:
    """The record, by each change's id."""
    path = solution / HARMLESS
    tables = toml_files.read_toml(path) if path.exists() else {}
    return {name: toml_files.convert(Harmless, raw, path, name) for name, raw in tables.items()}


def add_harmless(solution: Path, changes: Sequence[Change], reason: str) -> Path:
    known = load_harmless(solution)
    for change in changes:
        if change.id in known:
            raise UserError(f"{solution / HARMLESS} has {change.id} already; edit its reason there")
    try:
        records = {
            each.id: Harmless(reason.strip(), each.piece.file, each.diff) for each in changes
        }
    except ValueError as error:
        raise UserError(str(error)) from None
    return _append(solution, HARMLESS, {name: vars(each) for name, each in records.items()})


def example_name(change: Change) -> str:
    return f"change_{change.id}"


def check_new_examples(solution: Path, changes: Sequence[Change]) -> None:
    path = solution / SURVIVORS
    known = toml_files.read_toml(path) if path.exists() else {}
    for change in changes:
        if example_name(change) in known:
            raise UserError(f"{path} has [{example_name(change)}] already; edit or delete it there")


def add_examples(
    solution: Path, shipped: Path, changes: Sequence[Change], fails: Mapping[str, list[str]]
) -> Path:
    """`shipped` is the zip's solution, and `fails` has the checks that each change fails, by id."""
    tables = {
        example_name(change): {
            "fails": fails[change.id],
            "edits": [vars(edit_for(change, shipped))],
        }
        for change in changes
    }
    return _append(solution, SURVIVORS, tables)


def edit_for(change: Change, shipped: Path) -> examples.Edit:
    """The change with as few lines around it as make its old text occur only once."""
    sources, variant = sources_in(shipped / change.piece.file), change.variant
    lines, end = change.piece.text.split("\n"), variant.start + len(variant.old)
    # Lines that go altogether need a neighbour, or they would leave an empty line behind.
    for margin in range(not variant.new, len(lines) + 1):
        before, after = lines[max(variant.start - margin, 0) : variant.start], lines[end:][:margin]
        old, new = ("\n".join([*before, *side, *after]) for side in (variant.old, variant.new))
        # An occurrence can overlap another, and then `count` finds only the first of the two.
        text = change.piece.text
        if sum(source.count(old) for source in sources) == 1 and text.find(old) == text.rfind(old):
            return examples.Edit(change.piece.file, old, new)
    raise UserError(
        f"{change.id} cannot be an example, since another cell has all the text of "
        f"{change.piece.name}. Add a comment to one of the two"
    )


def _append(solution: Path, name: str, tables: dict[str, Any]) -> Path:
    """Add tables to a file, and keep its comments."""
    path = solution / name
    before = text_of(path) if path.exists() else _HEADERS[name]
    path.parent.mkdir(parents=True, exist_ok=True)
    write_text(path, f"{before.rstrip()}\n\n{tomli_w.dumps(tables, multiline_strings=True)}")
    return path
