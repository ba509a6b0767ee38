"""How values that are not plain data are named in the messages to and from one worker."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

from autograder import wire
from autograder.model.errors import StaffError
from autograder.proxy import exceptions, protocols
from autograder.proxy.handles import Handle, Host, Module, Target
from autograder.proxy.session import Session
from autograder.proxy.values import library_kind
from autograder.wire import lineages

_MAX_HANDLES = 2 * protocols.MAX_ITERATION
_PURE_MODULES = ("math", "cmath", "operator", "numpy", "scipy.special")
_NAMES = ("__name__", "__qualname__", "__module__", "__doc__")
_LIBRARY_DATA = " A table or tensor has to fit in one message, and be outside any autograd graph."


class References:
    def __init__(self, session: Session, host: Host) -> None:
        self._session, self._host = session, host
        self._handles: dict[Any, Handle] = {}
        # The worker knows the test's functions by their places in this list.
        self.callbacks: list[Callable[..., Any]] = []
        self._callback_references: dict[int, tuple[Any, ...]] = {}  # The keys are their ids.

    def refer(self, value: Any) -> Any:
        """The plain data that stands for one of the test's values."""
        if isinstance(value, Handle | Module) and value._gradepack.owner in (None, self._host):
            return value._gradepack.reference
        if exceptions.is_twin(value) or lineages.is_known(value):
            return ("name", (value.__module__, *value.__qualname__.split(".")))
        if callable(value) and getattr(value, "__module__", None) == "builtins":
            return ("name", ("builtins", value.__name__))
        if callable(value) and not isinstance(value, type | Handle):
            if id(value) not in self._callback_references:
                described = _home_of_pure_function(value) or _describe_callback(value)
                reference = ("callback", len(self.callbacks), described)
                self._callback_references[id(value)] = reference
                self.callbacks.append(value)
            return self._callback_references[id(value)]
        raise StaffError(
            f"An object of type {type(value).__name__} cannot reach this worker. Pass plain data, "
            "a function, or an object that student code made during this test."
            + (_LIBRARY_DATA if library_kind(value) else "")
        )

    def resolve(self, reference: Any) -> Any:
        """What the test gets for one of the worker's values."""
        match reference:
            case ("exception", lineage):
                return exceptions.twin(lineage)
            case ("callback", int(number)):
                return self.callbacks[number]
            case ("class", str(name)):
                return lineages.CLASSES[name]
            case ("handle", (int(), int()) as key, bytes(kind), defined_at, held, hashed):
                if key not in self._handles and len(self._handles) < _MAX_HANDLES:
                    description = _bounded(wire.loads(kind))
                    target = self._target(key, description[1].rpartition(".")[2][:100], defined_at)
                    target.hash = hashed if type(hashed) is int else None
                    self._handles[key] = protocols.make_handle(description, target, held)
                return self._handles[key]
        raise wire.WireError("not a reference")

    def _target(self, key: tuple[int, int], kind: str, defined_at: Any) -> Target:
        match defined_at:
            case (str(file), int(line)):
                defined_at = (file[:200], line % 10**9)
            case _:
                defined_at = None
        host = self._host
        return Target(self._session, lambda: host, ("handle", key), kind, kind, host, defined_at)


def _home_of_pure_function(value: Any) -> str | None:
    """The dotted name of a function such as `math.sin`, of which the worker has a faster copy."""
    if not (type(value) is BuiltinFunctionType or type(value).__name__ == "ufunc"):
        return None
    loaded = (name for name in _PURE_MODULES if type(sys.modules.get(name)) is ModuleType)
    name = value.__name__
    return next((f"{m}.{name}" for m in loaded if vars(sys.modules[m]).get(name) is value), None)


def _describe_callback(function: Any) -> tuple[Any, ...]:
    """The arguments for `_forwarder` in `worker/callbacks.py`.

    A message is being written, so this must not touch a handle that the function wraps.
    """
    kind, parameters = type(function), None
    if kind in (FunctionType, MethodType, BuiltinFunctionType):
        names = [(name, getattr(function, name, None)) for name in _NAMES]
        parameters = None if kind is BuiltinFunctionType else _parameters(function)
    else:
        names = [(name, getattr(function, "__dict__", {}).get(name)) for name in _NAMES]
    return tuple(each for each in names if type(each[1]) is str), parameters, kind is FunctionType


def _parameters(function: Any) -> tuple[tuple[str, int], ...] | None:
    """None if it has defaults, which stay with the test since one may be an expected answer."""
    if hasattr(function, "__wrapped__") or hasattr(function, "__signature__"):
        return None
    found = inspect.signature(function).parameters.values()
    has_defaults = any(each.default is not each.empty for each in found)
    return None if has_defaults else tuple((each.name, int(each.kind)) for each in found)


def _bounded(description: Any) -> protocols.Description:
    """A description of a class, cut to a size that is safe to keep."""
    module, name, *lists, libraries = description
    libraries = tuple(str.__str__(each)[:200] for each in libraries[:50])
    has, lacks, bases = (tuple(str.__str__(each)[:30] for each in names[:300]) for names in lists)
    return str.__str__(module)[:200], str.__str__(name)[:200], has, lacks, bases, libraries
