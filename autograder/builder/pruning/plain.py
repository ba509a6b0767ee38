"""The tests that plain pytest could run, since they use none of our helpers, and their code."""

from __future__ import annotations

import ast
import functools
from collections.abc import Collection

from autograder.builder.pruning import cutting, reach
from autograder.builder.pruning.code import Code
from autograder.builder.pruning.helpers import Unavailable
from autograder.builder.pruning.pieces import Piece
from autograder.builder.pruning.reach import Reach

CHANCE_MODULE = "_gradepack_chance"


def select(
    texts: dict[str, str], test_ids: list[str], modules: list[str]
) -> tuple[list[str], dict[str, str], dict[str, str]]:
    """The ids of the tests that use no helper, and two versions of the files that they load.

    The first version lacks whatever needs a helper. The second is the first after `_lenient`.
    """
    code = Code(texts, test_ids)
    unavailable = Unavailable(code)

    @functools.cache
    def needs_helper(piece: Piece) -> bool:
        return bool(unavailable.used_by(piece))

    @functools.cache
    def is_plain(function: str) -> bool:
        # Most tests that use a helper name it themselves, which is much quicker to see.
        if any(map(needs_helper, code.definition(function))):
            return False
        return not any(map(needs_helper, Reach(code, [function]).pieces))

    plain = [each for each in test_ids if is_plain(each.partition("[")[0])]
    reaches = reach.of_each_file(code, plain)
    files = {file for each in reaches for file in each.files}
    loaded = {file: texts[file] for file in files}
    if any(needs_helper(piece) for file in code.pieces for piece in code.pieces[file] if plain):
        reaches = [reach.with_unclaimed(each, [], needs_helper) for each in reaches]
        kept = {piece for each in reaches for piece in each.pieces}
        loaded = {f: cutting.keep_only(code, f, kept) for each in reaches for f in each.files}
    return plain, loaded, {file: _lenient(text, modules) for file, text in loaded.items()}


def _lenient(text: str, modules: Collection[str]) -> str:
    """A file that loads whatever the submission lacks, with None for each name that is missing.

    A test that passes with None in a name's place did not need that name. The file also imports
    CHANCE_MODULE first, which lets the build choose another seed.
    """
    tree = _Lenient(modules).visit(ast.parse(text))
    futures = [n for n, each in enumerate(tree.body) if getattr(each, "module", "") == "__future__"]
    tree.body.insert(max(futures, default=-1) + 1, ast.Import([ast.alias(CHANCE_MODULE)]))
    return ast.unparse(tree)


class _Lenient(ast.NodeTransformer):
    """This changes only what runs while the file loads, and so leaves functions' bodies alone."""

    def __init__(self, modules: Collection[str]) -> None:
        self._modules = modules
        self._imported: set[str] = set()

    def visit_Import(self, node: ast.Import) -> list[ast.stmt]:
        return [self._import(ast.Import([alias]), alias, alias.name) for alias in node.names]

    def visit_ImportFrom(self, node: ast.ImportFrom) -> list[ast.stmt]:
        return [
            self._import(ast.ImportFrom(node.module, [alias], node.level), alias, node.module or "")
            for alias in node.names
        ]

    def visit_Try(self, node: ast.Try) -> ast.AST:
        return node  # The test file handles a missing name itself.

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.decorator_list = list(map(self.visit, node.decorator_list))
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if isinstance(node.ctx, ast.Load) and ast.unparse(node.value) in self._imported:
            arguments = [node.value, ast.Constant(node.attr), ast.Constant(None)]
            return ast.Call(ast.Name("getattr"), arguments, [])
        return self.generic_visit(node)

    def _import(self, statement: ast.stmt, alias: ast.alias, module: str) -> ast.stmt:
        if module.partition(".")[0] not in self._modules:
            return statement
        name = alias.asname or alias.name.partition(".")[0]
        self._imported.add(name)
        otherwise = "pass" if name == "*" else f"{name} = None"
        text = f"try: {ast.unparse(statement)}\nexcept BaseException: {otherwise}"
        return ast.parse(text).body[0]
