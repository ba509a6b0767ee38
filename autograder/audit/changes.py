"""One small change to a solution. The pool's processes load this, and none of the parsers."""

from __future__ import annotations

import json
import shutil
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Variant:
    start: int  # This is the index of the first line that differs.
    old: tuple[str, ...]
    new: tuple[str, ...]
    scope: str  # This names the function or class around it, such as "Stack.push".

    def applied_to(self, text: str) -> str:
        lines = text.split("\n")
        lines[self.start : self.start + len(self.old)] = self.new
        return "\n".join(lines)


@dataclass(frozen=True)
class Piece:
    """A script, or a notebook's code cell, as the zip has it: without its markers."""

    file: str
    text: str
    origins: list[tuple[int, bool]]  # `markers.Split` describes these.
    cell: int | None = None  # This is its index among the cells of the zip's notebook.
    cell_number: int | None = None  # This is its number in the author's notebook.

    @property
    def marked(self) -> set[int]:
        return {index for index, (_, in_block) in enumerate(self.origins) if in_block}

    @property
    def name(self) -> str:
        return self.file if self.cell is None else f"{self.file}, cell {self.cell_number}"


@dataclass(frozen=True)
class Change:
    id: str
    piece: Piece
    variant: Variant

    @property
    def place(self) -> str:
        """The file and the line, as the author sees them."""
        scope = f", in {self.variant.scope}" if self.variant.scope else ""
        return f"{self.piece.name}, line {self.piece.origins[self.variant.start][0]}{scope}"

    @property
    def diff(self) -> list[str]:
        signed = [("-", line) for line in self.variant.old]
        signed += [("+", line) for line in self.variant.new]
        indent = min(len(line) - len(line.lstrip()) for _, line in signed if line.strip())
        return [f"{sign} {line[indent:]}".rstrip() for sign, line in signed]

    def make(self, solution: Path, folder: Path) -> None:
        """Write the changed solution into a new folder."""
        shutil.copytree(solution, folder, ignore=shutil.ignore_patterns("__pycache__"))
        path, text = folder / self.piece.file, self.variant.applied_to(self.piece.text)
        if self.piece.cell is not None:
            notebook = json.loads(path.read_bytes())
            notebook["cells"][self.piece.cell]["source"] = text
            text = json.dumps(notebook)
        path.write_bytes(text.encode())
