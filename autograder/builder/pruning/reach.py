"""The pieces that some tests need, found by following names from one piece to the next."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable

from autograder.builder.pruning import mentions
from autograder.builder.pruning.code import Code, path_of
from autograder.builder.pruning.pieces import MADE_TESTS, Piece


class Reach:
    def __init__(self, code: Code, test_ids: Iterable[str]) -> None:
        self.code = code
        self.pieces: set[Piece] = set()
        self.files: set[str] = set()
        self._names: set[tuple[str, str]] = set()  # Each is a file, and a global name in it.
        self._attributes: set[str] = set()
        self._fixtures: set[str] = set()
        self._modules: set[str] = set()  # Any attribute could be one of these files' names.
        self._stars: set[tuple[str, str]] = set()  # The first file imports * from the second.
        for test_id in test_ids:
            self._add_test(test_id)
        self._follow()

    def with_piece(self, piece: Piece) -> Reach:
        """What would be needed if this piece were too."""
        larger = copy.copy(self)
        vars(larger).update({k: set(v) for k, v in vars(self).items() if isinstance(v, set)})
        larger._add(piece)
        larger._follow()
        return larger

    def candidates(self) -> list[Piece]:
        """The pieces that are not needed so far, in the files and classes that are."""
        every = [piece for file in sorted(self.files) for piece in self.code.pieces[file]]
        return [p for p in every if p not in self.pieces and self._has_parent_of(p)]

    def _has_parent_of(self, piece: Piece) -> bool:
        return piece.parent is None or piece.parent in self.pieces

    def _add_test(self, test_id: str) -> None:
        file, *names = path_of(test_id)
        for each in (file, *self.code.loaded_with(file, "conftest.py")):
            self._add_file(each)
        definition = self.code.definition(test_id)
        for piece in definition:
            self._add(piece)
        if len(definition) < len(names):  # It is inherited, or made at run time.
            self._attributes.add(names[-1])
            self._names.add((file, MADE_TESTS))

    def _add_file(self, file: str) -> None:
        self.files |= {file, *self.code.loaded_with(file, "__init__.py")}

    def _add(self, piece: Piece) -> None:
        if piece in self.pieces:
            return
        self.pieces.add(piece)
        self._names |= {(piece.file, name) for name in piece.mentions.names}
        self._attributes |= piece.mentions.attributes
        self._fixtures |= piece.mentions.fixtures
        for file, name in self.code.imports(piece):
            self._add_file(file)
            if name is None:
                self._modules |= {file, *self.code.loaded_with(file, "__init__.py")}
            elif name == "*":
                self._stars.add((piece.file, file))
            else:
                self._names.add((file, name))

    def _follow(self) -> None:
        size = None
        while size != (size := (len(self.pieces), len(self._names))):
            for importer, source in self._stars:
                self._names |= {(source, name) for file, name in self._names if file == importer}
            for piece in filter(self._is_needed, self.candidates()):
                self._add(piece)

    def _is_needed(self, piece: Piece) -> bool:
        binds = piece.mentions.binds
        is_attribute = piece.parent is not None or piece.file in self._modules
        may_be_fixture = not binds.isdisjoint(self._fixtures) and (
            mentions.is_fixture(piece.own) or any(self.code.imports(piece))
        )
        return (
            any((piece.file, name) in self._names for name in binds)
            or (is_attribute and not binds.isdisjoint(self._attributes))
            or may_be_fixture
            or piece.is_implicit
        )


def of_each_file(code: Code, test_ids: Iterable[str]) -> list[Reach]:
    """Test files are followed apart, since two of them may each have a fixture of one name."""
    by_file: dict[str, list[str]] = {}
    for test_id in test_ids:
        by_file.setdefault(path_of(test_id)[0], []).append(test_id)
    return [Reach(code, ids) for ids in by_file.values()]


def with_unclaimed(ours: Reach, others: list[Reach], is_barred: Callable[[Piece], bool]) -> Reach:
    """Add what no test refers to, such as `random.seed(0)`, unless it needs something of others'.

    In a file that others use too, a definition that nothing refers to is left out. They might
    reach it by a name that they work out at run time.
    """
    theirs = {piece for other in others for piece in other.pieces}
    shared_files = {file for other in others for file in other.files}
    tried = set(theirs)
    while piece := next((each for each in ours.candidates() if each not in tried), None):
        tried.add(piece)
        if piece.only_defines and not piece.parent and piece.file in shared_files:
            continue
        larger = ours.with_piece(piece)
        added = larger.pieces - ours.pieces
        if not any(is_barred(p) or (p in theirs and not p.is_import) for p in added):
            ours = larger
    return ours
