"""An otter master's questions, turned into marked cells and tests."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from autograder.importers.masters import parts, sources
from autograder.importers.masters.otter import answers, blocks, cases
from autograder.importers.masters.otter.settings import Settings
from autograder.importers.masters.parts import Cell, Master, Notebook, Test
from autograder.importers.masters.programs import Style
from autograder.model.cell_checks import NOT_RUN
from autograder.model.errors import UserError

# Notebooks that students made from otter's own version have this in an unanswered question.
_PLACEHOLDER = "_Type your answer here, replacing this text._"
_OTTER_LINE = re.compile(
    r"(import otter|from otter\b.*|\w+ *= *otter\.Notebook\(.*\)"
    r"|grader\.(check|check_all|export|to_pdf|run_plugin|add_plugin_files)\(.*\);?"
    r"|[%!]pip install( +-\S+)* +otter-grader\S*|# Initialize Otter)\s*(#.*)?"
)


@dataclass
class _Question:
    config: dict[str, Any]
    where: str
    cells: list[tuple[str, Cell]] = field(default_factory=list)  # Each has its block's name.

    def within(self, block: str, kind: str = "") -> list[Cell]:
        return [cell for name, cell in self.cells if name == block and kind in ("", cell.kind)]


def read(originals: sources.Originals) -> Master:
    master = Master("otter")
    for path, cells in originals.items():
        standard = blocks.standard(cells)
        settings = Settings(path, standard)
        settings.apply(master)
        reader = _Reader(master, settings, f"{path.stem} " if len(originals) > 1 else "")
        master.notebooks[path.name] = reader.notebook(standard)
    return master


def _grouped(cells: Sequence[Cell]) -> Iterator[Cell | _Question]:
    """The cells outside the questions, and the questions."""
    question: _Question | None = None
    block = ""
    for cell in cells:
        edge = blocks.edge(cell)
        side, _, word = edge.partition(" ")
        if edge == blocks.CONFIG:
            continue
        if not edge and question:
            question.cells.append((block, cell))
        elif not edge:
            yield cell
        elif edge == "begin question" and not question:
            question = _Question(sources.mapping(cell.text, cell.where), cell.where)
        elif not question:
            raise UserError(f"{cell.where}: {edge.upper()} is outside any question")
        elif edge == "end question" and not block:
            yield question
            question = None
        elif side == "begin" and word != "question" and not block:
            block = word
        elif side == "end" and word == block:
            block = ""
        else:
            expected = f"END {(block or 'question').upper()}"
            raise UserError(f"{cell.where}: found {edge.upper()} where {expected} was expected")
    if question:
        raise UserError(f"{question.where}: BEGIN QUESTION has no END QUESTION")


class _Reader:
    def __init__(self, master: Master, settings: Settings, prefix: str) -> None:
        self._master, self._settings, self._prefix = master, settings, prefix
        self._tested: set[str] = set()

    def notebook(self, cells: Sequence[Cell]) -> Notebook:
        notebook: Notebook = []
        for item in _grouped(cells):
            notebook += self._cell(item) if isinstance(item, Cell) else self._question(item)
        possible = self._settings.get("generate", "points_possible")
        total = sum(part.points for part in notebook if isinstance(part, Test))
        if possible is None or not total:
            return notebook
        factor = sources.points(possible, "points_possible") / total
        return [
            replace(p, points=p.points * factor) if isinstance(p, Test) else p for p in notebook
        ]

    def _cell(self, cell: Cell) -> list[Cell]:
        """Answers are taken out of every code cell, though otter looks only in a solution block."""
        text = answers.without_ignored(cell.text, cell.where)
        if blocks.is_model_answer(cell) and len(text.split()) > 1:
            text = parts.written_block(text, _PLACEHOLDER)
        if cell.kind == "code":
            lines = answers.without_region(text, "PLUGIN", cell.where).split("\n")
            text = "\n".join(line for line in lines if not _OTTER_LINE.fullmatch(line))
            text = answers.convert(self._with_student_seed(text), cell.where)
            tags, own = cell.metadata.get("tags", []), cell.metadata.get("otter", {})
            if "otter_ignore" in tags or own.get("ignore"):
                text = parts.with_remark(text, NOT_RUN)
        return [replace(cell, text=text)] if text.strip() or not cell.text.strip() else []

    def _with_student_seed(self, text: str) -> str:
        """The grader sets the variable before each cell, so the master can hold the students'."""
        if not (variable := self._settings.get("seed", "variable")):
            return text
        value = self._settings.get("seed", "student_value")
        assignment = re.compile(rf"^([ \t]*{re.escape(variable)}) *=(?!=).*", re.MULTILINE)
        return assignment.sub(lambda found: f"{found[1]} = {value}", text)

    def _question(self, question: _Question) -> Notebook:
        if "name" not in question.config:
            raise UserError(f"{question.where}: this question has no name")
        is_doctest = self._settings.get("tests", "ok_format") is not False
        test_cells = [cell for cell in question.within("tests") if cell.text.strip()]
        style: Style = "doctest" if is_doctest else "function"
        tests = cases.tests_of(question.config, test_cells, style) if test_cells else []
        title = f"{self._prefix}{question.config['name']}"
        if tests and title in self._tested:
            self._master.note(f"Two questions are named {title}. Each keeps points of its own.")
        self._tested |= {title} if tests else set()
        # Otter gives a question's points to its tests if it has any, even if it is manual.
        points: float = sum(test.points for test in tests)
        if question.config.get("manual") and not tests:
            points = sources.points(question.config.get("points") or 0, question.where)
            if points:
                self._master.manual[title] = self._master.manual.get(title, 0) + points
        if self._settings.get("show_question_points") and question.within("", "markdown"):
            last = question.within("", "markdown")[-1]
            place = question.cells.index(("", last))
            question.cells[place] = "", replace(last, text=f"{last.text}\n\n_Points:_ {points:g}")
        return [*self._cells(question, title), *tests]

    def _cells(self, question: _Question, title: str) -> Iterator[Cell]:
        is_manual = question.config.get("manual")
        written = [
            cell
            for cell in question.within("solution", "markdown")
            if "otter_include" not in cell.metadata.get("tags", [])
        ]
        prompts = question.within("prompt", "markdown")
        has_response = is_manual and not question.within("prompt", "code")
        response = next(iter(prompts[-1:] or (written if has_response else [])), None)
        for block, cell in question.cells:
            if cell is response:
                yield self._response(cell, written, cell.text if prompts else _PLACEHOLDER)
            elif cell in written:
                if not response:
                    self._master.note(
                        "Markdown that explains a solution was left out where students write none."
                    )
            elif block in ("prompt", "solution") and is_manual and cell.kind == "code":
                for each in self._cell(cell):
                    yield replace(each, text=parts.with_remark(each.text, f"# MANUAL: {title}"))
            elif block != "tests":
                yield from self._cell(cell)

    def _response(self, cell: Cell, written: Sequence[Cell], prompt: str) -> Cell:
        """One cell, with the prompt for students and the model answer for staff."""
        answer = "\n\n".join(answers.without_ignored(each.text, each.where) for each in written)
        pictures = {
            name: data for each in (*written, cell) for name, data in each.attachments.items()
        }
        text = parts.written_block(answer, answers.without_ignored(prompt, cell.where))
        return replace(cell, text=text, attachments=pictures)
