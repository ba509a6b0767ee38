"""Calling a student's function, and saying exactly what is wrong with the result."""

from __future__ import annotations

import contextlib
import copy
import sys
from collections.abc import Callable, Sequence
from typing import Any

from autograder.checks.compare import TOLERANCE, difference
from autograder.model.errors import Fault, StaffError
from autograder.proxy.calls import Call
from autograder.proxy.context import Mistake, current
from autograder.proxy.feedback import describe
from autograder.proxy.handles import Handle
from autograder.proxy.stand_ins import solution_function

_SOLUTION: Any = object()
_OPERATORS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge", "+": "add"}
_OPERATORS |= {"-": "sub", "*": "mul", "/": "truediv", "//": "floordiv", "%": "mod", "**": "pow"}


class Mismatch(AssertionError):
    """A wrong result, fully explained."""

    def __init__(self, message: str, call: Call | None = None, mistake: str = "") -> None:
        super().__init__(message)
        self.call, self.mistake = call, mistake


def expect(
    function: Any,
    /,
    *args: Any,
    equals: Any = _SOLUTION,
    tolerance: float = TOLERANCE,
    **kwargs: Any,
) -> Any:
    """Call a student's function on copies of the arguments, and compare with `equals`.

    Without `equals`, the solution's function of the same name gives the expected value.
    """
    _require_function(function)
    if equals is _SOLUTION:
        equals = _solutions_result(function._gradepack.label, args, kwargs)
    call: Call = function._gradepack.host.call(function, *_copies(args, kwargs))
    result = call.unwrap()
    if mismatch := _mismatch(call, equals, tolerance):
        raise mismatch
    return result


def expect_value(
    name: str, actual: Any, expected: Any, tolerance: float = TOLERANCE, reveal: bool = True
) -> None:
    """Compare a variable. Without `reveal`, the message does not give the expected value."""
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(expected, numpy.ndarray) and isinstance(actual, list | tuple):
        with contextlib.suppress(ValueError, TypeError):
            actual = numpy.array(actual, dtype=float)
    if problem := difference(actual, expected, tolerance):
        problem = problem if reveal else f"{describe(actual)}, which is not right."
        known = _known_mistake(name, (), {}, actual, tolerance)
        raise Mismatch(f"{name} is {problem}\n{known[1]}".strip(), None, known[0])


def mistake(
    function: str, advice: str, name: str = ""
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Declare a wrong version of "module.function". A result that matches it gets the advice."""

    def declare(wrong: Callable[..., Any]) -> Callable[..., Any]:
        title = f"{function.rpartition('.')[2]}: {name or wrong.__name__.replace('_', ' ')}"
        current().mistakes.setdefault(function, []).append(Mistake(title, advice, wrong))
        return wrong

    return declare


def spy(names: Sequence[str], function: Any, /, *args: Any, **kwargs: Any) -> dict[str, list[Any]]:
    """Call a student's function, and return the arguments of each call to the named functions."""
    _require_function(function)
    host = function._gradepack.host
    for name in names:
        host.load_module(name.partition(".")[0])
    host.request("spy", tuple(names), what="Finding the functions to watch")
    try:
        function(*args, **kwargs)
    finally:
        seen = host.request("spied", what="Your code") if host.has_worker else ()
    return {name: [arguments for called, arguments in seen if called == name] for name in names}


def operate(left: Any, operator: str, right: Any = None) -> Any:
    """Let a student's object apply its own operator, such as "==", "*", "in", "bool" or "hash"."""
    owner = next((each for each in (left, right) if isinstance(each, Handle)), None)
    if owner is None:
        raise Mismatch(f"This check needs an object of your class, not {describe(left)}.")
    special = {"in": ("operate", "contains", right, left)}
    special |= {name: ("apply", name, left) for name in ("bool", "hash")}  # type: ignore[misc]
    if operator not in (*special, *_OPERATORS):
        raise StaffError(f"operate does not know {operator!r}.")
    request = special.get(operator) or ("operate", _OPERATORS[operator], left, right)
    return owner._gradepack.host.request(*request, what=f"{operator} on {owner._gradepack.kind}")


def diagnose(calls: Sequence[Call]) -> Mismatch | None:
    """Explain a plain assertion's failure by a call to a function that has known mistakes."""
    for call in calls:
        if call.error is None and call.function in current().mistakes:
            with contextlib.suppress(Exception, StaffError):
                expected = _solutions_result(call.function, call.args, call.kwargs)
                if mismatch := _mismatch(call, expected, TOLERANCE):
                    return mismatch
    return None


def _require_function(value: object) -> None:
    if not isinstance(value, Handle) or not callable(value):
        raise Mismatch(f"This check needs a function, but your code has {describe(value)}.")


def _copies(args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    def fresh(value: Any) -> Any:
        return value if isinstance(value, Handle) else copy.deepcopy(value)

    return tuple(map(fresh, args)), {key: fresh(value) for key, value in kwargs.items()}


def _call_on_copies(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    args, kwargs = _copies(args, kwargs)
    return function(*args, **kwargs)


def _solutions_result(function: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    return _call_on_copies(solution_function(current().session.bundle, function), args, kwargs)


def _mismatch(call: Call, expected: Any, tolerance: float) -> Mismatch | None:
    problem = difference(call.result, expected, tolerance)
    if not problem:
        return None
    title, advice = _known_mistake(call.function, call.args, call.kwargs, call.result, tolerance)
    return Mismatch(f"{call}\nreturned {problem}\n{advice}".strip() + call.pointer, call, title)


def _known_mistake(
    name: str, args: Any, kwargs: Any, actual: Any, tolerance: float
) -> tuple[str, str]:
    """The title and the advice of the first declared mistake that gives this result."""
    for known in current().mistakes.get(name, []):
        with contextlib.suppress(Exception, Fault):  # Not every mistake can be made on every input.
            if not difference(actual, _call_on_copies(known.function, args, kwargs), tolerance):
                return known.title, known.advice
    return "", ""
