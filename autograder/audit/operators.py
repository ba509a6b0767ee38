"""The kinds of change: most of mutmut's, and a few slips that students make and it lacks."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import libcst as cst
from libcst import matchers
from mutmut.mutation.mutators import mutation_operators

Operator = Callable[[Any], Iterable[cst.CSTNode]]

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


def is_left_alone(node: cst.CSTNode) -> bool:
    """Annotations, docstrings and imports are not what an answer computes."""
    is_declaration = isinstance(node, cst.Annotation | cst.Import | cst.ImportFrom)
    return is_declaration or (isinstance(node, cst.Expr) and matchers.matches(node, _TEXT_ALONE))


def replacements(node: cst.CSTNode) -> Iterator[cst.CSTNode]:
    """Each node that could stand in place of this one."""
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


_OPERATORS: list[tuple[type, Operator]] = [
    (cst.BaseSmallStatement, _leave_out),
    (cst.If, _decide_the_condition),
    (cst.MatrixMultiply, _multiply_by_element),
    (cst.Call, _misuse_a_function),
    (cst.Call, _skip_a_step),
    (cst.Call, _drop_the_only_option),
    *((kind, operator) for kind, name, operator in mutation_operators if name not in _UNUSED),
]
