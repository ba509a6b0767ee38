"""Tracing a name that a notebook lacks back to the first thing that went wrong."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from autograder.model.errors import Fault
from autograder.model.text import suggest
from autograder.proxy.notebooks.cells import Cell
from autograder.proxy.notebooks.layout import Layout

MAX_NOTES = 6
_ANY_NAME = "*"
_UNDEFINED = re.compile(r"raised NameError: name '(\w+)' is not defined")


class Causes:
    def __init__(self, file: str, cells: Sequence[Cell], layout: Layout) -> None:
        self._file, self._cells, self._layout = file, cells, layout

    def behind(self, message: str) -> Fault | None:
        """The earlier failure that left a name unset, if this message is about a NameError."""
        undefined = _UNDEFINED.search(message)
        return self.of_name(undefined[1], is_missing=True) if undefined else None

    def of_name(self, name: str, is_missing: bool, before: int | None = None) -> Fault | None:
        """What kept the cells above a position from setting a name, if anything did."""
        cells = self._cells[:before]
        faults = [
            *(fault for cell in cells for fault, names in cell.left_out if name in names),
            *(cell.fault for cell in cells if cell.fault and name in cell.sets),
        ]
        if is_missing:
            faults += [self._never_run(c) for c in cells if name in c.sets and self._is_misfiled(c)]
            faults += [fault for c in cells for fault, names in c.left_out if _ANY_NAME in names]
        return next(iter(faults), None)

    def undefined(self, name: str) -> Fault:
        known = {each for cell in self._cells if cell.is_code for each in cell.sets} - {name}
        return Fault(f"No cell of {self._file} sets {name}.{suggest(name, sorted(known)[:2000])}")

    def notes(self) -> Iterator[str]:
        """What to tell the student of the whole run, with first causes first."""
        by_cause: dict[str, list[tuple[Cell, Fault]]] = {}
        for cell in self._cells:
            for fault, _ in cell.left_out:
                by_cause.setdefault(fault.cause, []).append((cell, fault))
        for group in sorted(by_cause.values(), key=len, reverse=True)[:MAX_NOTES]:
            yield _about_left_out(*group[0], followers=len(group) - 1)
        for cell in [cell for cell in self._cells if self._is_misfiled(cell)][:MAX_NOTES]:
            if cell in self._layout.origin:
                yield str(self._never_run(cell))
        if failed := [str(cell.number) for cell in self._cells if cell.fault]:
            yield (
                f"These cells of {self._file} did not finish: {', '.join(failed)}. "
                "Cells are counted from the top, text cells included."
            )

    def _is_misfiled(self, cell: Cell) -> bool:
        """Whether a cell of text holds what should be code."""
        origin = self._layout.origin.get(cell)
        return not cell.is_code and (origin.is_code and not origin.is_check if origin else True)

    def _never_run(self, cell: Cell) -> Fault:
        return Fault(
            f"{cell} of {self._file} is {cell.described_kind}, so its code is never run. "
            "Change the cell's type to Code."
        )


def _about_left_out(cell: Cell, fault: Fault, followers: int) -> str:
    """`followers` is the number of later statements that failed for the same cause."""
    more = f" and {followers} more that {'needs' if followers == 1 else 'need'} it" * bool(
        followers
    )
    outcome = (
        f"That statement{more} {'were' if followers else 'was'} left out, and the rest was run."
    )
    if not fault.cause.startswith("import "):
        return f"{fault}\n{outcome}"
    package, available = fault.cause.removeprefix("import "), str(fault).rpartition(". ")[2]
    return f"Cell {cell.number} imports {package}, which is not installed. {outcome} {available}"
