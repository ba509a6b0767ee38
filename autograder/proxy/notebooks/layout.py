"""Where the starter's cells, and so its questions, are in a student's notebook.

Students move, copy, retype and delete cells, and some editors give every cell a new id. So a cell
is known by all that it shares with just one of the starter's: its lines, its names and its id.
A position is a number of cells from the top.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from autograder.proxy.notebooks.cells import Cell, Given, names_set_in

# Each kind of likeness counts this much in all. One kind is enough to match a cell, but the text
# outweighs the id.
_WEIGHTS = {"text": 1.0, "line": 1.0, "name": 0.8, "opening": 0.8, "id": 0.7}
_ENOUGH = 0.4
Feature = tuple[str, str]


class Layout:
    def __init__(self, given: Sequence[Given], cells: Sequence[Cell]) -> None:
        self.given, self._cells = given, cells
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
        boundary = next((cell.number - 1 for cell in later if cell.number > done), len(self._cells))
        return list(dict.fromkeys([boundary, *([done] if work else [])]))

    def question_ends(self) -> list[int]:
        """The position in the starter after each run of code cells."""
        runs = [each.is_code and not each.is_check for each in self.given]
        return [n for n, runs_on in enumerate([*runs, False]) if n and runs[n - 1] and not runs_on]

    def last_use(self, names: Collection[str]) -> int | None:
        """The end of the last question whose solution sets or uses one of these names."""
        solved = [(each, Cell(0, each.kind, "", each.solved)) for each in self.given]
        users = [
            each.number
            for each, cell in solved
            if each.is_code and not each.is_check and not cell.words.isdisjoint(names)
        ]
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
