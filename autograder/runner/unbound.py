"""Finding whether a test refers to a name that the submission lacks.

Such a name stands for a placeholder, and a test such as `assert callable(f)` would pass on that.
"""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

from autograder.model.errors import Fault
from autograder.proxy.exceptions import fault_of
from autograder.proxy.handles import Unbound


def with_its_fault(item: Any, errors: list[BaseException], tests: Path) -> list[BaseException]:
    """A test's errors, led by any missing name that it uses if nothing else explains its outcome.

    A test such as `pytest.raises(MissingClass)` gets only a TypeError from the placeholder.
    """
    if errors and (not isinstance(errors[0], TypeError) or fault_of(errors[0])):
        return errors
    fault = _fault_of_test(item, tests)
    return [fault, *errors] if fault else errors


def _fault_of_test(item: Any, tests: Path) -> Fault | None:
    """Follow a test's parameters and names, through the helpers that it names in turn."""
    members = {k: v for base in getattr(item.cls, "__mro__", ()) for k, v in vars(base).items()}
    waiting = [item.function, *getattr(getattr(item, "callspec", None), "params", {}).values()]
    seen = set()
    while waiting:
        value = waiting.pop()
        if type(value) is Unbound:
            return value._gradepack.fault
        if id(value) not in seen:
            seen.add(id(value))
            waiting += _reached_from(value, members, tests)
    return None


def _reached_from(value: Any, members: dict[str, Any], tests: Path) -> list[Any]:
    if type(value) in (list, tuple):
        return list(value[:100])
    if type(value) is not FunctionType:
        return []
    if not value.__code__.co_filename.startswith(str(tests)):
        return [vars(value).get("__wrapped__")]  # It may be a decorator's wrapper.
    names = set(_names(value.__code__))
    return [scope[name] for scope in (value.__globals__, members) for name in names & scope.keys()]


def _names(code: CodeType) -> Iterator[str]:
    """The globals and the attributes that some code mentions."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
