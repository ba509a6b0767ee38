"""The pieces that some tests need, found by following names from one piece to the next."""

from __future__ import annotations

import ast
import contextlib
import copy
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import PurePosixPath

from autograder.builder.views import pieces
from autograder.builder.views.pieces import MADE_TESTS, Piece


class Code:
    """All of an assignment's Python files, and which of them an import or a test refers to."""

    def __init__(self, texts: dict[str, str], test_ids: Iterable[str]) -> None:
        self.trees: dict[str, ast.Module] = {}
        for file, text in texts.items():
            with contextlib.suppress(SyntaxError, ValueError):  # Such a file can only be data.
                self.trees[file] = ast.parse(text)
        self.texts = {file: texts[file] for file in self.trees}
        classes = {name for each in test_ids for name in path_of(each)[1:-1]}
        classes = pieces.with_bases(classes, self.trees.values())
        self.pieces = {file: pieces.split(file, tree, classes) for file, tree in self.trees.items()}

    def loaded_with(self, file: str, name: str) -> list[str]:
        """The files of this name in a file's folder and above, such as each conftest.py."""
        above = [(folder / name).as_posix() for folder in PurePosixPath(file).parents]
        return [each for each in above if each in self.texts]

    def imports(self, piece: Piece) -> Iterator[tuple[str, str | None]]:
        """Each file that a piece imports, with the name that it takes, or None for the module."""
        for node in ast.walk(piece.own):
            if isinstance(node, ast.Import):
                for alias in node.names:
                    yield from ((file, None) for file in self._find(piece.file, alias.name))
            elif isinstance(node, ast.ImportFrom):
                yield from self._imports_from(piece.file, node)
        if "pytest_plugins" in piece.mentions.binds or "import_module" in ast.dump(piece.own):
            for text in piece.mentions.texts:
                yield from ((file, None) for file in self._find(piece.file, text))

    def definition(self, test_id: str) -> list[Piece]:
        """The pieces for a test's classes and for its function, as far as its file spells them."""
        file, *names = path_of(test_id)
        found: list[Piece] = []
        for name in names:
            parent = found[-1] if found else None
            scope = [piece for piece in self.pieces[file] if piece.parent is parent]
            # A decorator may make test_add_0 and test_add_1 out of test_add.
            while name and not any(name in piece.mentions.binds for piece in scope):
                name = name.rpartition("_")[0]
                scope = [piece for piece in scope if getattr(piece.own, "decorator_list", None)]
            binders = [piece for piece in scope if name in piece.mentions.binds]
            if not binders:
                break
            definitions = [piece for piece in binders if getattr(piece.own, "name", "") == name]
            found.append((definitions or binders)[-1])
        return found

    def _imports_from(self, file: str, node: ast.ImportFrom) -> Iterator[tuple[str, str | None]]:
        module = node.module or ""
        for alias in node.names:
            yield from ((each, alias.name) for each in self._find(file, module, node.level))
            submodule = f"{module}.{alias.name}".lstrip(".")
            yield from ((each, None) for each in self._find(file, submodule, node.level))

    def _find(self, importer: str, module: str, level: int = 0) -> list[str]:
        folders, path = list(PurePosixPath(importer).parents), module.replace(".", "/")
        for folder in folders[level - 1 : level] if level else folders:
            names = [(folder / path / "__init__.py").as_posix(), f"{folder / path}.py"]
            if found := [name for name in names if name in self.texts]:
                return found[:1]
        if level or module.partition(".")[0] in sys.stdlib_module_names:
            return []
        # A test may have put any folder on sys.path.
        endings = (f"/{path}.py", f"/{path}/__init__.py")
        return [name for name in self.texts if name.endswith(endings)]


def path_of(test_id: str) -> list[str]:
    """A test's file, classes and function, without its parameters."""
    file, _, rest = test_id.partition("::")
    return [file, *rest.partition("[")[0].split("::")]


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
            pieces.is_fixture(piece.own) or any(self.code.imports(piece))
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


def with_unnamed(ours: Reach, others: list[Reach], may_add: Callable[[Piece], bool]) -> Reach:
    """Add what no test names, such as `random.seed(0)`, unless it needs something of others'."""
    theirs = {piece for other in others for piece in other.pieces}
    tried = set(theirs)
    while piece := next((each for each in ours.candidates() if each not in tried), None):
        tried.add(piece)
        if may_add(piece):
            larger = ours.with_piece(piece)
            if all(each.is_import for each in (larger.pieces - ours.pieces) & theirs):
                ours = larger
    return ours
