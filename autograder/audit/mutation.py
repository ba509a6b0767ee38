"""Finding the mutants of a solution: each way to change one thing, and leave the rest as it is.

The operators are most of mutmut's, and a few slips that students make and it lacks.
"""

from __future__ import annotations

import ast
import contextlib
import hashlib
import json
import re
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import libcst as cst
from libcst import matchers
from libcst.metadata import MetadataWrapper, PositionProvider
from mutmut.mutation.mutators import mutation_operators

from autograder.audit.trials import Mutant, Original
from autograder.builder import course
from autograder.builder.course import Source
from autograder.builder.notebooks.master import reading
from autograder.model import markers
from autograder.model.bundle import Bundle
from autograder.model.errors import UserError
from autograder.model.storage import files_in
from autograder.model.text import text_of

_ID_LENGTH = 7
_IPYTHON_LINE = re.compile(r"^([ \t]*)(?:(?:[\w.]+ *= *)?[%!](?!=)|\?|[\w.]+\?+$).*", re.MULTILINE)
_MASK = "pass  # IPython"
# The rest of a cell is Python after one of these magics, and after no other.
_OTHER_LANGUAGE = re.compile(r"\s*%%(?!time|capture|prun)")
# Leaving a statement out tells more than assigning None, and one change to a string is enough.
_UNUSED = {"assignment", "string.lower", "string.upper"}
_OPPOSITES = [("min", "max"), ("argmin", "argmax"), ("any", "all"), ("zeros", "ones")]
_OPPOSITES += [("minimum", "maximum"), ("floor", "ceil"), ("keys", "values")]
_CONFUSED = dict(_OPPOSITES) | {second: first for first, second in _OPPOSITES}
_CONFUSED |= {"sorted": "list", "mean": "sum"}
_FORGOTTEN = {"abs", "fabs", "sqrt", "reversed", "round"}
# Each of these methods gives a value of the kind that it was called on, so code runs on without it.
_STEPS = {"abs", "astype", "clip", "copy", "drop_duplicates", "dropna", "fillna", "flatten"}
_STEPS |= {"lower", "ravel", "reset_index", "round", "sort_index", "sort_values", "strip", "upper"}
_LIBRARIES = {"copy", "np", "numpy", "pd", "torch"}
_HAS_AN_EFFECT = (cst.Assign, cst.AugAssign, cst.Assert, cst.Del, cst.Expr, cst.Raise, cst.Return)
_TEXT_ALONE = matchers.Expr(
    matchers.SimpleString() | matchers.ConcatenatedString() | matchers.Ellipsis()
)


def find(source: Source, bundle: Bundle) -> tuple[list[Mutant], list[str]]:
    """The mutants of the marked code, or else of all submitted code; and what could not be read."""
    originals = list(_originals(source, bundle))
    any_marked = any(each.marked for each in originals)
    mutants, unread, seen = [], [], Counter[str]()
    for each in originals:
        if not (each.marked if any_marked else each.file in bundle.config.submit):
            continue
        try:
            found = mutants_of(each, each.marked if any_marked else range(len(each.origins)))
        except SyntaxError as error:
            unread.append(f"{each.name} cannot be read as Python, so it has no mutants: {error}")
            continue
        for mutant in found:
            # Neither a line's number nor its indent is in the id, so edits elsewhere keep it.
            lines = [[line.strip() for line in side] for side in (mutant.old, mutant.new)]
            identity = json.dumps([each.file, mutant.scope, *lines])
            seen[identity] += 1
            digest = hashlib.sha256(f"{identity}{seen[identity]}".encode()).hexdigest()
            mutants.append(replace(mutant, id=digest[:_ID_LENGTH]))
    if not mutants:
        what = "its marked blocks hold" if any_marked else "its submitted files hold"
        raise UserError("\n".join([f"{source.solution}: {what} no code to change", *unread]))
    return mutants, unread


def sources_in(path: Path) -> list[str]:
    """The text of a script, or that of each cell of a notebook."""
    return [text for _, text, _ in course.cells(path.name, path.read_bytes())]


def _originals(source: Source, bundle: Bundle) -> Iterator[Original]:
    for path in files_in(bundle.solution):
        name = path.relative_to(bundle.solution).as_posix()
        if (bundle.supplied / name).exists():
            continue  # The course's own copy is laid over every submission's.
        if path.suffix == ".py":
            parts = markers.split(text_of(source.solution / name), name)
            yield Original(name, parts.solution, parts.origins)
        elif name in bundle.config.notebooks:
            yield from _cells(source.solution / name, name, sources_in(path))


def _cells(master: Path, name: str, shipped: list[str]) -> Iterator[Original]:
    """The author's code cells that are in the zip's notebook, whose cells' texts are `shipped`."""
    with reading(master) as nbformat:
        cells = nbformat.reads(text_of(master), 4).cells
    position = 0
    for number, cell in enumerate(cells, 1):
        parts = markers.split(cell.source, name)
        if (text := parts.solution.rstrip("\n")) in shipped[position:]:
            position = shipped.index(text, position) + 1
            if cell.cell_type == "code":
                yield Original(name, text, parts.origins, position - 1, number)
        elif parts.answers and cell.cell_type == "code":
            raise UserError(f"{master}, cell {number}, changed while it was read; audit it again")


def mutants_of(original: Original, allowed: Collection[int]) -> list[Mutant]:
    """The mutants that differ only in the allowed lines, by index. Raises SyntaxError."""
    is_cell = original.cell is not None
    if is_cell and _OTHER_LANGUAGE.match(original.text):
        return []
    wrapper = MetadataWrapper(_parse(original.text, is_cell))
    module, ranges = wrapper.module, wrapper.resolve(PositionProvider)
    lines, checks_syntax = module.code.split("\n"), _compiles(module.code)
    found: dict[str, Mutant] = {}
    for path in _paths([module]):
        at = ranges.get(path[-1])
        if at and not any(n in allowed for n in range(at.start.line - 1, at.end.line)):
            continue
        scope = ".".join(
            n.name.value for n in path if isinstance(n, cst.FunctionDef | cst.ClassDef)
        )
        for text in _mutated_texts(module, path[-1]):
            mutant = Mutant(original, *_difference(lines, text.split("\n")), scope)
            span = range(mutant.start, mutant.start + len(mutant.old))
            is_allowed = span and all(n in allowed and _MASK not in lines[n] for n in span)
            if is_allowed and (_compiles(text) or not checks_syntax):
                found.setdefault(scope + text, mutant)
    return sorted(found.values(), key=lambda mutant: mutant.start)


def _mutated_texts(module: cst.Module, node: cst.CSTNode) -> Iterator[str]:
    # Not every change can be written in every place, as `not(x)` cannot lose its operator's space.
    with contextlib.suppress(cst.CSTValidationError):
        for new in _replacements(node):
            with contextlib.suppress(cst.CSTValidationError):
                yield cst.ensure_type(module.deep_replace(node, new), cst.Module).code


def _difference(old: list[str], new: list[str]) -> tuple[int, list[str], list[str]]:
    """The index of the first line that differs, and the lines of each side that do."""
    start = _shared(old, new)
    end = _shared(old[start:][::-1], new[start:][::-1])
    return start, old[start : len(old) - end], new[start : len(new) - end]


def _shared(first: list[str], second: list[str]) -> int:
    return [*map(str.__eq__, first, second), False].index(False)


def _parse(text: str, is_cell: bool) -> cst.Module:
    """In a cell that is not plain Python, a statement replaces each line of IPython's."""
    try:
        return cst.parse_module(text)
    except cst.ParserSyntaxError as error:
        if is_cell:
            with contextlib.suppress(cst.ParserSyntaxError):
                return cst.parse_module(_IPYTHON_LINE.sub(rf"\1{_MASK}", text))
        raise SyntaxError(error.message) from None


def _paths(path: list[cst.CSTNode]) -> Iterator[list[cst.CSTNode]]:
    """Each node below the end of a path, with all the nodes above it."""
    for child in path[-1].children:
        if not _is_left_alone(child):
            yield [*path, child]
            yield from _paths([*path, child])


def _compiles(text: str) -> bool:
    """Whether our Python compiles this. The zip's may be newer, so a refusal proves nothing."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            compile(text, "", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    except (SyntaxError, ValueError):
        return False
    return True


def _is_left_alone(node: cst.CSTNode) -> bool:
    """Annotations, docstrings and imports are not what an answer computes."""
    is_declaration = isinstance(node, cst.Annotation | cst.Import | cst.ImportFrom)
    return is_declaration or (isinstance(node, cst.Expr) and matchers.matches(node, _TEXT_ALONE))


def _replacements(node: cst.CSTNode) -> Iterator[cst.CSTNode]:
    """Each node that could replace this one."""
    for kind, operator in _OPERATORS:
        if isinstance(node, kind):
            yield from (_tidy(node, new) for new in operator(node) if not _passes_none(node, new))


def _tidy(old: cst.CSTNode, new: cst.CSTNode) -> cst.CSTNode:
    """A call that has lost its last argument loses the comma before it too."""
    if isinstance(old, cst.Call) and isinstance(new, cst.Call) and [*new.args] == [*old.args][:-1]:
        last = [each.with_changes(comma=old.args[-1].comma) for each in new.args[-1:]]
        return new.with_changes(args=[*new.args[:-1], *last])
    return new


def _passes_none(old: cst.CSTNode, new: cst.CSTNode) -> bool:
    """mutmut also replaces each argument with None, which nearly always just crashes."""
    if not (isinstance(old, cst.Call) and isinstance(new, cst.Call)):
        return False
    return any(
        matchers.matches(argument.value, matchers.Name("None")) and argument not in old.args
        for argument in new.args
    )


def _leave_out(node: cst.BaseSmallStatement) -> Iterator[cst.CSTNode]:
    assigns = isinstance(node, cst.AnnAssign) and node.value is not None
    if assigns or isinstance(node, (*_HAS_AN_EFFECT, cst.Break, cst.Continue)):
        yield cst.Pass(semicolon=node.semicolon)


def _decide_the_condition(node: cst.If) -> Iterator[cst.CSTNode]:
    for outcome in ("True", "False"):
        space = cst.SimpleWhitespace(" ")
        yield node.with_changes(test=cst.Name(outcome), whitespace_before_test=space)


def _multiply_by_element(node: cst.MatrixMultiply) -> Iterator[cst.CSTNode]:
    yield cst.Multiply(node.whitespace_before, node.whitespace_after)


def _misuse_a_function(node: cst.Call) -> Iterator[cst.CSTNode]:
    name = node.func.attr if isinstance(node.func, cst.Attribute) else node.func
    if not isinstance(name, cst.Name):
        return
    if name.value in _CONFUSED:
        yield node.with_deep_changes(name, value=_CONFUSED[name.value])
    if name.value in _FORGOTTEN and node.args and not (node.args[0].star or node.args[0].keyword):
        value = node.args[0].value
        is_whole = value.lpar or isinstance(value, cst.Name | cst.Call | cst.Attribute)
        yield (
            value
            if is_whole
            else value.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])
        )


def _skip_a_step(node: cst.Call) -> Iterator[cst.CSTNode]:
    """`table.dropna()` becomes `table`. A library's function of the same name is no such step."""
    if isinstance(node.func, cst.Attribute) and node.func.attr.value in _STEPS:
        owner = node.func.value
        if not (isinstance(owner, cst.Name) and owner.value in _LIBRARIES):
            yield owner.with_changes(lpar=[*node.lpar, *owner.lpar], rpar=[*owner.rpar, *node.rpar])


def _drop_the_only_option(node: cst.Call) -> Iterator[cst.CSTNode]:
    """`mean(axis=1)` becomes `mean()`. mutmut drops an argument only where there are several."""
    if len(node.args) == 1 and node.args[0].keyword:
        yield node.with_changes(args=[])


_OPERATORS: list[tuple[type, Callable[[Any], Iterable[cst.CSTNode]]]] = [
    (cst.BaseSmallStatement, _leave_out),
    (cst.If, _decide_the_condition),
    (cst.MatrixMultiply, _multiply_by_element),
    (cst.Call, _misuse_a_function),
    (cst.Call, _skip_a_step),
    (cst.Call, _drop_the_only_option),
    *((kind, operator) for kind, name, operator in mutation_operators if name not in _UNUSED),
]
