"""The cells of a student's notebook, matched with the starter's, and the answers among them.

Nothing here needs a worker, so the class's pages read the starter with this file too.
"""

from __future__ import annotations

import ast
import base64
import json
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from autograder.model.bundle import Bundle
from autograder.model.cell_checks import MARK
from autograder.model.errors import Fault
from autograder.model.markers import PLACEHOLDER
from autograder.model.text import decode
from autograder.values import rules

MAX_CELLS, MAX_CELL_SIZE = 1000, 1_000_000
_KINDS = {"markdown": "a Markdown cell", "code": "a code cell"}
_NAME = re.compile(r"[^\W\d]\w*")
# A line sets the names after def, class, for or import, and those before an equals sign.
_BINDING = re.compile(
    r"^\s*(?:async +)?(?:def|class) +(\w+)|^\s*for +([\w, ()]+?) +in\b"
    r"|^\s*(?:from +[\w.]+ +)?import +(.*)|\bas +(\w+) *:"
    r"|^\s*([\w, ()*]+?) *(?::[^=]+)?[-+*/]?=(?!=)|^\s*(\w+)\.append\b"
)
# Each kind of likeness counts this much in all. One kind is enough to match a cell, but the text
# outweighs the id.
_WEIGHTS = {"text": 1.0, "line": 1.0, "name": 0.8, "opening": 0.8, "id": 0.7}
_ENOUGH = 0.4
Feature = tuple[str, str]
ReadPicture = Callable[[int, str], bytes]  # From a cell's number and an attachment's name.
MAX_PICTURES = 4  # For one answer.
_MANUAL = re.compile(r"^\s*# *MANUAL: *(.*)", re.MULTILINE)
_PICTURE = re.compile(
    r"!\[[^\]\n]{0,300}\]\( *<?(?P<markdown>[^)>\n]{1,300})>?\)"
    r"|<img\b[^>]{0,300}?src=[\"'](?P<html>[^\"'\n]{1,300})[^>]{0,300}>"
)
_SENTENCE = re.compile(r"\s*(?:[\w'][\w,.']* +){3}\w")


@dataclass(eq=False)
class Cell:
    number: int
    kind: str
    id: str
    source: str
    fault: Fault | None = None  # Why the cell stopped before its end.
    # Each of these statements needed something that the grader lacks, and would have set the names.
    left_out: list[tuple[Fault, tuple[str, ...]]] = field(default_factory=list)
    printed: str = ""
    unshown: str = ""  # The media type of a figure that it drew, and that only a browser can show.

    def __str__(self) -> str:
        first = next((line.strip() for line in self.source.splitlines() if line.strip()), "")
        return f'Cell {self.number} (it starts "{first[:50]}")'

    @property
    def is_code(self) -> bool:
        return self.kind == "code"

    @property
    def described_kind(self) -> str:
        return _KINDS.get(self.kind, "a raw cell")

    @cached_property
    def sets(self) -> set[str]:
        return names_set_in(self.source)

    @cached_property
    def words(self) -> set[str]:
        return set(_NAME.findall(self.source))


@dataclass(eq=False)
class Given(Cell):
    """A cell of the starter."""

    solved: str = ""  # Its source in the solution.
    is_check: bool = False

    @property
    def is_blank(self) -> bool:
        """Whether the student is to write something in it."""
        return self.solved != self.source


def names_set_in(source: str) -> set[str]:
    """The names that some code looks as if it sets. It may not be valid Python."""
    lines = (line[:300].partition("#")[0] for line in source.splitlines()[:5000])
    parts = [part for line in lines if (m := _BINDING.search(line)) for part in m.groups() if part]
    # In `f(a=1)`, nothing is set.
    balanced = (part for part in parts if part.count("(") == part.count(")"))
    return {name for part in balanced for name in _NAME.findall(part)} - {"as"}


def given(bundle: Bundle, file: str) -> list[Given]:
    """The starter's cells. If the notebook is not handed out, the solution's stand in for them."""
    solution = bundle.solution / file
    starter = bundle.starter / file if (bundle.starter / file).exists() else solution
    own, masters = _stored_cells(starter), _stored_cells(solution)
    # An imported suite's stub is not made from the master, so it may have other cells.
    is_paired = [cell[:2] for cell in own] == [cell[:2] for cell in masters]
    pairs = zip(own, masters if is_paired else own, strict=True)
    return [
        Given(number, kind, id, source, solved=solved[2], is_check=mark == "check")
        for number, ((kind, id, source, mark), solved) in enumerate(pairs, 1)
    ]


def is_started(bundle: Bundle, file: str, sources: Iterable[str]) -> bool:
    """Whether a script's text, or a notebook's code cells, differ from the starter's."""
    blank = [decode(path.read_bytes())] if (path := bundle.starter / file).is_file() else []
    if blank and file.endswith(".ipynb"):
        blank = [source for kind, _, source, _ in _stored_cells(path) if kind == "code"]
    return rules.is_started(sources, rules.fingerprints(blank))


def _stored_cells(path: Path) -> list[tuple[str, str, str, str]]:
    return [
        (c["cell_type"], c.get("id", ""), "".join(c["source"]), c["metadata"].get(MARK, ""))
        for c in json.loads(path.read_bytes())["cells"]
    ]


class NotebookLayout:
    """Where the starter's cells, and so its questions, are in a student's notebook.

    Students move, copy, retype and delete cells, and some editors give every cell a new id. So a
    cell is known by all that it shares with just one of the starter's: its lines, its names and
    its id. A position is a number of cells from the top.
    """

    def __init__(self, given: Sequence[Given], cells: Sequence[Cell]) -> None:
        self.given, self.cells = given, cells
        self.found: dict[Given, Cell] = _match(given, cells)
        self.origin: dict[Cell, Given] = {cell: each for each, cell in self.found.items()}

    def places(self, position: int) -> list[int]:
        """Where to judge a check that follows so many of the starter's cells, best first.

        One place is where the student has that question's checks, or else where the next cell of
        the starter's begins. The other is just after the question's own code.
        """
        start = position
        while start and self.given[start - 1].is_check:
            start -= 1
        work = [self.found[each].number for each in self._work_before(start) if each in self.found]
        done = max(work, default=0)
        # Its own cell comes first, then the checks beside it, and then whatever follows.
        own = [each for each in self.given[position:][:1] if each.is_check]
        later = [self.found[each] for each in (*own, *self.given[start:]) if each in self.found]
        boundary = next((cell.number - 1 for cell in later if cell.number > done), len(self.cells))
        return list(dict.fromkeys([boundary, *([done] if work else [])]))

    def question_ends(self) -> list[int]:
        """The position in the starter after each run of code cells."""
        runs = [each.is_code and not each.is_check for each in self.given]
        return [n for n, runs_on in enumerate([*runs, False]) if n and runs[n - 1] and not runs_on]

    def last_use(self, names: Collection[str]) -> int | None:
        """The end of the last question whose solution sets or uses one of these names."""
        code = [each for each in self.given if each.is_code and not each.is_check]
        users = [each.number for each in code if set(_NAME.findall(each.solved)) & set(names)]
        return next((end for end in self.question_ends() if users and end >= users[-1]), None)

    def _work_before(self, position: int) -> list[Given]:
        """The code cells of the question that ends here: back to its last blank, and its text."""
        work: list[Given] = []
        for each in reversed(self.given[:position]):
            is_work = each.is_code and not each.is_check
            if work and not is_work and (each.is_check or any(cell.is_blank for cell in work)):
                break
            work += [each] if is_work else []
        return work


def _match(given: Sequence[Given], cells: Sequence[Cell]) -> dict[Given, Cell]:
    """Each student's cell goes to the starter's that it is most like. Of copies, one is kept."""
    index = _index(given)
    candidates: dict[Given, list[tuple[float, Cell]]] = defaultdict(list)
    for cell in cells:
        scores: dict[Given, float] = defaultdict(float)
        for feature in _features(cell, cell.sets if cell.is_code else ()):
            for each, weight in index.get(feature, ()):
                scores[each] += weight
        best = max(scores.values(), default=0)
        for each in (each for each in scores if scores[each] >= max(best - 1e-9, _ENOUGH)):
            candidates[each].append((round(best, 6), cell))
    found: dict[Given, Cell] = {}
    taken: set[Cell] = set()
    last = 0
    for each in given:
        free = [
            (score, c.number > last, -c.number) for score, c in candidates[each] if c not in taken
        ]
        if free:
            last = -max(free)[2]
            found[each] = cells[last - 1]
            taken.add(found[each])
    return found


def _index(given: Sequence[Given]) -> dict[Feature, list[tuple[Given, float]]]:
    """What each feature says for each of the starter's cells. One that several have says less."""
    features = {
        each: _features(each, names_set_in(_top_level(each.solved)) if each.is_code else ())
        for each in given
    }
    counts = Counter(feature for own in features.values() for feature in own)
    index: dict[Feature, list[tuple[Given, float]]] = defaultdict(list)
    for each, own in features.items():
        telling = [
            feature for feature in sorted(own) if counts[feature] == 1 or feature[0] == "name"
        ]
        kinds = Counter(kind for kind, _ in telling)
        for feature in telling:
            weight = _WEIGHTS[feature[0]] / kinds[feature[0]] / counts[feature]
            index[feature].append((each, weight))
    return index


def _features(cell: Cell, names: Collection[str]) -> set[Feature]:
    lines = {"".join(line.split()) for line in cell.source.splitlines()[:500]}
    features = {("line", line) for line in lines if len(line) > 5 and "TODO" not in line}
    features |= {("name", name) for name in names}
    if text := " ".join(cell.source.split()):
        features |= {("text", text)} | (set() if cell.is_code else {("opening", text[:30])})
    return features | ({("id", cell.id)} if cell.id else set())


def _top_level(source: str) -> str:
    return "\n".join(line for line in source.splitlines() if not line[:1].isspace())


@dataclass
class Answer:
    question: list[Given]  # The blank cell, after the one above it if that asks the question.
    title: str
    label: str  # Such as "Answer 3: ". The title of each of its exhibits begins with this.
    cells: list[Cell] = field(default_factory=list)
    text: str = ""
    pictures: list[str] = field(default_factory=list)  # In base64.
    note: str = ""  # For the student, on how the answer was read.

    @property
    def is_code(self) -> bool:
        return self.question[-1].is_code


def asked(bundle: Bundle, file: str, cells: Sequence[Given]) -> list[Answer]:
    """An empty answer for each blank in the starter's text, and each cell that says `# MANUAL:`."""
    noun = f"{file}, answer" if len(bundle.config.notebooks) > 1 else "Answer"
    answers: list[Answer] = []
    for above, blank in zip([None, *cells], cells, strict=False):
        if blank.is_code and (manual := _MANUAL.search(blank.source)):
            question, title = [blank], manual[1].strip()
        elif blank.is_blank and not blank.is_code:
            question = [above, blank] if above and not above.is_blank else [blank]
            title = _title(question)
        else:
            continue
        answers.append(Answer(question, title, f"{noun} {len(answers) + 1}: "))
    return answers


def fill_in(answer: Answer, layout: NotebookLayout, read_picture: ReadPicture) -> None:
    """Put what the student wrote into an empty answer."""
    answer.cells = _cells_under(answer.question, layout)
    if answer.is_code:
        answer.text = "\n\n".join(cell.source for cell in answer.cells)
    else:
        _read_prose(answer, layout, read_picture)


def _title(question: Sequence[Given]) -> str:
    """The end of the text that comes before the blank."""
    text = "\n".join(each.source for each in question if not each.is_code)
    text = text.replace(PLACEHOLDER, "").strip()
    return text if len(text) <= 300 else f"...{text[-300:]}"


def _cells_under(question: Sequence[Given], layout: NotebookLayout) -> list[Cell]:
    """The student's version of these cells, and the new cells that follow them."""
    under, found = False, []
    for cell in layout.cells:
        if origin := layout.origin.get(cell):
            under = origin in question
        # The code above a question is not part of its answer.
        if under and not (origin and origin.is_code and origin is not question[-1]):
            found.append(cell)
    return found


def _read_prose(answer: Answer, layout: NotebookLayout, read_picture: ReadPicture) -> None:
    given_lines = [line.strip() for each in answer.question for line in each.source.splitlines()]
    parts, code = [], []
    for cell in answer.cells:
        if cell.is_code and cell not in layout.origin and not _is_prose(cell.source):
            code.append(cell)
            continue
        text = cell.source
        for line in given_lines:
            text = text.replace(line, "", 1)
        parts.append(_take_pictures(text.strip(), cell, answer, read_picture))
        if parts[-1] and cell.kind != "markdown":
            answer.note = (
                f"{cell} is {cell.described_kind}. It was read as a written answer all the same, "
                "but change its type to Markdown."
            )
    answer.text = "\n\n".join(filter(None, parts))
    if code and not answer.text:
        answer.note = f"{code[0]} is a code cell, so it was not read as the written answer."


def _is_prose(source: str) -> bool:
    """Whether a code cell has only comments and strings, or else sentences that are not Python."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            body = ast.parse(source[:20_000]).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return bool(_SENTENCE.match(source))
    return all(isinstance(each, ast.Expr) and isinstance(each.value, ast.Constant) for each in body)


def _take_pictures(text: str, cell: Cell, answer: Answer, read_picture: ReadPicture) -> str:
    """Add the text's pictures to the answer, and put a few words in place of each."""

    def take(match: re.Match[str]) -> str:
        address = match["markdown"] or match["html"]
        name = address.removeprefix("attachment:")
        if name == address:
            return f"[A link to a picture that is not in the notebook: {address}]"
        if len(answer.pictures) >= MAX_PICTURES:
            return f"[A picture that is only in the notebook: {name}]"
        try:
            data = read_picture(cell.number, name)
        except (Exception, Fault):  # It is damaged or missing, or is of a kind such as SVG.
            return f"[A picture that could not be shown here: {name}]"
        answer.pictures.append(base64.b64encode(data).decode())
        return f"[A picture: {name}]"

    return _PICTURE.sub(take, text)
