"""All of an assignment's Python files, and which of them an import or a test refers to."""

from __future__ import annotations

import ast
import contextlib
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

from autograder.builder.pruning import pieces
from autograder.builder.pruning.pieces import Piece
from autograder.model.cache import files_in
from autograder.model.text import decode


class Code:
    def __init__(self, texts: dict[str, str], test_ids: Iterable[str]) -> None:
        self.trees: dict[str, ast.Module] = {}
        for file, text in texts.items():
            with contextlib.suppress(SyntaxError, ValueError):  # Such a file can only be data.
                self.trees[file] = ast.parse(text)
        self.texts = {file: texts[file] for file in self.trees}
        classes = {name for each in test_ids for name in path_of(each)[1:-1]}
        classes = pieces.with_bases(classes, self.trees.values())
        self.pieces = {file: pieces.split(file, tree, classes) for file, tree in self.trees.items()}

    @classmethod
    def read(cls, folder: Path, test_ids: Iterable[str]) -> Code:
        paths = [path for path in files_in(folder) if path.suffix == ".py"]
        texts = {path.relative_to(folder).as_posix(): decode(path.read_bytes()) for path in paths}
        return cls(texts, test_ids)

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
