"""Finding where a test would time the passing of calls to a worker, and not the student's code.

One call can be timed against a generous limit, but not many, and not one against another.
"""

from __future__ import annotations

import ast

from autograder.builder.origins import Values, position

_CLOCKS = {"time.time", "time.monotonic", "time.perf_counter"}
_CLOCKS |= {f"{name}_ns" for name in _CLOCKS} | {"timeit.default_timer"}
_TIMERS = {"timeit.timeit", "timeit.repeat", "timeit.Timer"}
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_REASON = (
    "this would mostly time the passing of calls to the student's worker, and not their code. "
    "Use autograder.checks.limits."
)


def problem(node: ast.AST, values: Values) -> str:
    match node:
        case ast.Call(func, keywords=keywords) if _TIMERS.intersection(values.full_names(func)):
            return "" if "number=1" in map(ast.unparse, keywords) else _REASON
        case ast.BinOp(left, ast.Sub(), right):
            start, end = _reading(right, values), _reading(left, values)
            if start and end and (_spans_a_loop(start, end, values) or _is_returned(node, values)):
                return _REASON
    return ""


def _reading(node: ast.AST, values: Values) -> ast.AST | None:
    """The call of a clock that an operand is, or that its variable was last given."""
    earlier = [
        each.value
        for each in values.nodes
        if isinstance(each, ast.Assign)
        and position(each) < position(node)
        and ast.unparse(each.targets[0]) == ast.unparse(node)
    ]
    call = earlier[-1] if earlier else node
    is_clock = isinstance(call, ast.Call) and _CLOCKS.intersection(values.full_names(call.func))
    return call if is_clock else None


def _spans_a_loop(start: ast.AST, end: ast.AST, values: Values) -> bool:
    """A comprehension that names nothing of the student's makes the input for a single call."""
    return any(
        isinstance(each, ast.For)
        or (isinstance(each, _COMPREHENSIONS) and any(map(values.is_students, ast.walk(each))))
        for each in values.nodes
        if position(start) < position(each) < position(end)
    )


def _is_returned(duration: ast.AST, values: Values) -> bool:
    """A helper that gives a duration is there to compare one with another."""
    results = [each for each in values.nodes if isinstance(each, ast.Return)]
    parts = (part for result in results for part in ast.walk(result))
    return any(duration in ast.walk(values.resolve(part)) for part in parts)
