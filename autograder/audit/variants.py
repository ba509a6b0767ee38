"""Every way to change one thing in a piece of code, leaving the rest of its text as it is."""

from __future__ import annotations

import ast
import contextlib
import itertools
import re
import warnings
from collections.abc import Collection, Iterator, Sequence

import libcst as cst
from libcst.metadata import MetadataWrapper, PositionProvider

from autograder.audit import operators
from autograder.audit.changes import Variant

_IPYTHON_LINE = re.compile(r"^([ \t]*)(?:(?:[\w.]+ *= *)?[%!](?!=)|\?|[\w.]+\?+$).*", re.MULTILINE)
_MASK = "pass  # IPython"
# The rest of a cell is Python after one of these magics, and after no other.
_OTHER_LANGUAGE = re.compile(r"\s*%%(?!time|capture|prun)")


def of(text: str, allowed: Collection[int], is_cell: bool = False) -> list[Variant]:
    """The variants that differ only in the allowed lines, by index. Raises SyntaxError."""
    if is_cell and _OTHER_LANGUAGE.match(text):
        return []
    wrapper = MetadataWrapper(_parse(text, is_cell))
    module, places = wrapper.module, wrapper.resolve(PositionProvider)
    code = module.code
    lines, checks_syntax = code.split("\n"), _compiles(code)
    found: dict[Variant, None] = {}
    for path in _paths([module]):
        place = places.get(path[-1])
        if place and not any(n in allowed for n in range(place.start.line - 1, place.end.line)):
            continue
        for changed in _changed_texts(module, path):
            variant = _difference(lines, changed.split("\n"), _scope(path))
            span = range(variant.start, variant.start + len(variant.old))
            is_allowed = span and all(n in allowed and _MASK not in lines[n] for n in span)
            if is_allowed and (_compiles(changed) or not checks_syntax):
                found[variant] = None
    return sorted(found, key=lambda variant: variant.start)


def _parse(text: str, is_cell: bool) -> cst.Module:
    """In a cell that is not plain Python, a statement takes the place of each line of IPython's."""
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
        if not operators.is_left_alone(child):
            yield [*path, child]
            yield from _paths([*path, child])


def _changed_texts(module: cst.Module, path: list[cst.CSTNode]) -> Iterator[str]:
    # Not every change can be written in every place, as `not(x)` cannot lose its operator's space.
    with contextlib.suppress(cst.CSTValidationError):
        for new in operators.replacements(path[-1]):
            with contextlib.suppress(cst.CSTValidationError):
                yield module.visit(_Replacer(path, new)).code


class _Replacer(cst.CSTTransformer):
    """Replaces the node at the end of a path. Unlike `deep_replace`, it visits only that path."""

    def __init__(self, path: Sequence[cst.CSTNode], new: cst.CSTNode) -> None:
        self._path, self._new = path, new

    def on_visit(self, node: cst.CSTNode) -> bool:
        return node in self._path[:-1]

    def on_leave(self, original_node: cst.CSTNodeT, updated_node: cst.CSTNodeT) -> cst.CSTNodeT:
        return self._new if original_node is self._path[-1] else updated_node  # type: ignore[return-value]


def _scope(path: Sequence[cst.CSTNode]) -> str:
    named = [node for node in path if isinstance(node, cst.FunctionDef | cst.ClassDef)]
    return ".".join(node.name.value for node in named)


def _difference(old: list[str], new: list[str], scope: str) -> Variant:
    start = _shared(old, new)
    end = _shared(old[start:][::-1], new[start:][::-1])
    return Variant(
        start, tuple(old[start : len(old) - end]), tuple(new[start : len(new) - end]), scope
    )


def _shared(first: list[str], second: list[str]) -> int:
    pairs = zip(first, second, strict=False)
    return sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))


def _compiles(text: str) -> bool:
    """Whether our Python compiles this. The zip's may be newer, so a refusal proves nothing."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            compile(text, "", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    except (SyntaxError, ValueError):
        return False
    return True
