"""Master notebooks, and what is written from them: the starter, the solution and the checks."""

from __future__ import annotations

import contextlib
import hashlib
import importlib
import inspect
import json
import re
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from autograder.builder import parsing, remote
from autograder.builder.course import Files, Source
from autograder.builder.notebooks import check_cells
from autograder.builder.notebooks.check_cells import Header
from autograder.model import markers
from autograder.model.bundle import NOTEBOOKS
from autograder.model.cell_checks import MARK, NOT_RUN, CellCheck
from autograder.model.config import Config
from autograder.model.errors import UserError
from autograder.model.results import GradedTest
from autograder.model.text import text_of, unused
from autograder.proxy.notebooks.recorded import LAST_VALUE
from autograder.values import self_check

Recorded = Mapping[str, Mapping[str, str]]  # By test and key: a value from the master's run.
# The helper is made in a function, so that its imports do not stand in for the student's own.
_HELPER = (
    "# @title Run this cell first. The CHECK cells below need it.\ndef self_check():\n"
    + textwrap.indent(inspect.getsource(self_check).partition('"""\n\n')[2], "    ")
    + "\n    return self_check\n\n\nself_check = self_check()"
)
# Jupyter and Colab both fold the helper's cell away.
_FOLDED = {MARK: "helper", "jupyter": {"source_hidden": True}, "cellView": "form"}
_MAY_RAISE = "raises-exception"  # Jupyter's own tag for a cell that is meant to raise.
_HEADING_AS_MARKER = re.compile(r"(?ms)^ *```.*?^ *```|^#+ *((?:BEGIN|END) SOLUTION)[ #]*$")


@dataclass
class _Check:
    test: GradedTest
    header: Header
    where: str
    cell: CellCheck


@dataclass(frozen=True)
class _Cell:
    kind: str
    id: str
    parts: markers.Split
    attachments: dict[str, Any] = field(default_factory=dict)
    metadata: dict[str, Any] = field(default_factory=dict)
    check: str = ""  # The id of its test, if it is a check.
    number: int = 0  # Its number in the master.
    tags: Sequence[str] = ()


class Master:
    def __init__(self, name: str, path: Path, text: str) -> None:
        """`name` is the file's path in the solution."""
        self.name, self.path = name, path
        self.checks: list[_Check] = []
        self._cells: list[_Cell] = []
        raw = _read(path, text)
        found = [
            check_cells.read(cell.source, f"{path}, cell {number}")
            if cell.cell_type == "code"
            else None
            for number, cell in enumerate(raw, 1)
        ]
        needs_helper = any(header and header.is_shown for header in found)
        for number, (cell, header) in enumerate(zip(raw, found, strict=True), 1):
            if needs_helper and cell.cell_type == "code":
                needs_helper = False
                self._cells.append(_Cell("code", "self-check", _same(_HELPER), metadata=_FOLDED))
            self._add(cell, number, header)

    @property
    def code(self) -> list[tuple[int, str, bool]]:
        """The master's code cells: each one's position, its text, and whether it has an answer."""
        own = [(n, c) for n, c in enumerate(self._cells) if c.kind == "code" and not c.metadata]
        return [(position, cell.parts.solution, bool(cell.parts.answers)) for position, cell in own]

    def refuse_failed_cells(self, faults: Mapping[str, str]) -> None:
        """`faults` is what the master's run recorded, by the cells' numbers in the solution."""
        for number, fault in faults.items():
            (kind, said), cell = json.loads(fault), self._cells[int(number) - 1]
            is_announced = kind and re.search(rf"#.*\b{re.escape(kind)}\b", cell.parts.solution)
            if not (is_announced or _MAY_RAISE in cell.tags):
                raise UserError(
                    f"{self.path}, cell {cell.number} fails in the grader, as it would for "
                    f"students: {said}\nMend it, or add what it needs to assignment.toml. If it is "
                    f'meant to fail, name the exception in a comment, or add the line "{NOT_RUN}".'
                )

    def split(self, shown_checks: Mapping[str, str] = {}) -> markers.Split:
        """`shown_checks` has the student's copy of each visible check, once those are known."""
        starter, solution = (_write(self._cells, v, shown_checks) for v in ("starter", "solution"))
        answers = [answer for cell in self._cells for answer in cell.parts.answers]
        return markers.Split(starter, solution, answers)

    def _add(self, cell: Any, number: int, header: Header | None) -> None:
        where = f"{self.path}, cell {number}"
        parts = _split(cell, where)
        _refuse_other_tools_markers(cell, parts, header, where)
        # Cells keep their ids from one build to the next, which helps to find them again.
        id = cell.get("id") or _digest(header.title if header else parts.starter)
        id = id if re.fullmatch(r"[A-Za-z0-9_-]{1,58}", id) else _digest(id)
        id = unused(id, {each.id for each in self._cells})
        if not header:
            own = _Cell(cell.cell_type, id, parts, cell.get("attachments", {}), number=number)
            self._cells.append(replace(own, tags=cell.get("metadata", {}).get("tags") or ()))
            return
        if parts.answers:
            raise UserError(f"{where}: a check cannot hold a solution block")
        test = self._test(header, where, number)
        graded = CellCheck(
            self.name,
            number,
            cell.source,
            position=len(self._cells),
            hint=header.hint,
            as_text=header.compare == "text",
            tolerance=header.tolerance,
            as_score=header.compare == "score",
            praise=header.praise,
            any_order=header.any_order,
            students_compare=header.is_shown and header.shared_code[-1],
        )
        self.checks.append(_Check(test, header, where, graded))
        if header.is_shown:
            title = _same(f"# CHECK: {header.title}")
            self._cells.append(_Cell("code", id, title, metadata={MARK: "check"}, check=test.id))

    def _test(self, header: Header, where: str, number: int) -> GradedTest:
        taken = {check.test.id.partition("::")[2] for check in self.checks}
        if header.name in taken:
            raise UserError(f"{where}: another check is named {header.name} too")
        plain = "_".join(re.findall(r"\w+", header.title.lower()))[:60] or "check"
        return GradedTest(
            id=f"{self.name}::{header.name or unused(plain, taken)}",
            name=header.title,
            weight=None if header.leaderboard else header.points,
            tags=[tag.strip() for tag in header.tags.split(",") if tag.strip()],
            visibility=header.visibility,
            leaderboard=header.leaderboard,
            order=header.order,
            limits={"seconds": header.seconds} if header.seconds else {},
            cell=number,
        )


class Checks:
    """The check cells of all an assignment's masters."""

    def __init__(self, source: Source, config: Config, supplied: Files, python: Path) -> None:
        paths = {name: source.solution / name for name in config.notebooks}
        self._masters = [Master(name, path, text_of(path)) for name, path in paths.items()]
        self._checks = [check for master in self._masters for check in master.checks]
        self.tests = [check.test for check in self._checks]
        # Otter and nbgrader go on after a cell that fails, and the importer names it.
        self._lets_cells_fail = bool(config.imported)
        modules = [Path(name).parts[0].removesuffix(".py") for name in config.submit]
        # Only the notebook knows what it has added to sys.path, so these are read from it too.
        scripts = [Path(name) for name in (*config.submit, *supplied) if name.endswith(".py")]
        packages = {Path(), *(path.parent for path in scripts if path.stem == "__init__")}
        modules += [path.stem for path in scripts if path.parent not in packages]
        # The checks as the cells of a notebook, whose imports the environment has to satisfy.
        self.code: Files = {}
        for master in self._masters:
            own = [(c.cell.position, c.cell.source, c.where, c.test.id) for c in master.checks]
            arguments = master.code, own, modules
            found = remote.call(python, parsing.names_in_checks, *arguments) if own else []
            for check, uses in zip(master.checks, found, strict=True):
                check.cell = replace(check.cell, **uses)
            cells = [{"cell_type": "code", "source": check.cell.source} for check in master.checks]
            self.code[master.name] = json.dumps({"cells": cells}).encode()

    def stored(self, recorded: Recorded) -> Files:
        """The zip's `notebooks.json`. Raises UserError if a cell of a master has failed."""
        for master in [] if self._lets_cells_fail else self._masters:
            master.refuse_failed_cells(recorded.get(master.name, {}))
        checks = {check.test.id: asdict(check.cell) for check in self._checks}
        text = json.dumps({"checks": checks, "recorded": recorded}, indent=1)
        return {NOTEBOOKS: text.encode()} if self._masters else {}

    def finish(
        self, tests: Sequence[GradedTest], recorded: Recorded, python: Path
    ) -> dict[str, markers.Split]:
        """Each master's starter and solution, with the checks as students get them."""
        weights = {test.id: test.weight for test in tests}
        checks = {}
        for check in (check for check in self._checks if check.header.is_shown):
            id, cell = check.test.id, check.cell
            own = cell.source, recorded.get(id, {}).get(LAST_VALUE), cell.is_answer
            checks[id] = check.header, check.where, weights.get(id), *own
        texts = remote.call(python, check_cells.student_copies, checks) if checks else {}
        return {master.name: master.split(texts) for master in self._masters}


def _split(cell: Any, where: str) -> markers.Split:
    """A stub is in its cell's own language. In Markdown, only a fenced block holds code."""
    text, is_text = cell.source, cell.cell_type != "code"
    if is_text:
        text = _HEADING_AS_MARKER.sub(lambda m: f"<!-- {m[1]} -->" if m[1] else m[0], text)
    return markers.split(text, where, "```py" in text if is_text else parsing.is_python(text))


def _refuse_other_tools_markers(
    cell: Any, parts: markers.Split, header: Header | None, where: str
) -> None:
    """Only what students get matters. A cell that has been marked our way may keep old metadata."""
    if not header:
        markers.refuse_foreign(parts.unmarked, where)
    elif header.is_shown:
        markers.refuse_foreign("\n".join(line or "" for line in header.shared_lines), where)
    if not (header or parts.answers):
        markers.refuse_foreign_metadata(cell.get("metadata", {}), where)


def _same(text: str) -> markers.Split:
    return markers.Split(text, text)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]


@contextlib.contextmanager
def reading(path: Path) -> Iterator[Any]:
    """Gives nbformat, without its warnings. Raises UserError if the notebook is malformed."""
    import nbformat

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield nbformat
    except (ValueError, TypeError, AttributeError, nbformat.ValidationError) as error:
        raise UserError(f"{path}: not a valid notebook: {str(error)[:200]}") from None


def _read(path: Path, text: str) -> list[Any]:
    with reading(path) as library:
        # `library.reads` would give a random id to each cell that has none.
        notebook = library.reader.reads(text)
        has_ids = notebook.nbformat == 4
        cells = library.convert(notebook, 4).cells
        for cell in cells:
            cell.source = re.sub(r"\r\n?", "\n", cell.source)
            cell["id"] = cell.get("id") if has_ids else None
            getattr(library.v4, f"new_{cell.cell_type}_cell")
    return list(cells)


def _write(cells: list[_Cell], version: str, shown_checks: Mapping[str, str]) -> str:
    """Only the sources are carried over: outputs and metadata can hold the solution."""
    library: Any = importlib.import_module("nbformat")
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    notebook = library.v4.new_notebook(metadata={"kernelspec": kernel})
    for cell in cells:
        text = shown_checks.get(cell.check) or getattr(cell.parts, version)
        make = getattr(library.v4, f"new_{cell.kind}_cell")
        notebook.cells.append(new := make(text.rstrip("\n"), id=cell.id, metadata=cell.metadata))
        if used := {name: data for name, data in cell.attachments.items() if name in text}:
            new.attachments = used
    library.validate(notebook)
    return f"{library.writes(notebook)}\n"
