"""How values that are not plain data are named in messages, and the handles made for them."""

from __future__ import annotations

import inspect
import numbers
import sys
import types
from collections.abc import Callable
from functools import lru_cache, partial
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

from autograder import wire
from autograder.proxy import exceptions, handles, operators
from autograder.proxy.exceptions import NOT_FOR_STUDENTS
from autograder.proxy.handles import Handle, Host, Module, Target
from autograder.proxy.session import Session
from autograder.values.showing import library_kind
from autograder.wire import WireError, formulas, lineages
from autograder.wire.lineages import Kind
from autograder.wire.messages import Reference

_MAX_HANDLES = 200_000
_NAMES = ("__name__", "__qualname__", "__module__", "__doc__")
_LIBRARY_DATA = " A table or tensor has to fit in one message, and be outside any autograd graph."


class References:
    def __init__(self, session: Session, host: Host) -> None:
        self._session, self._host = session, host
        self._handles: dict[Any, Handle] = {}
        # The worker knows the test's functions by their places in this list.
        self.callbacks: list[Callable[..., Any]] = []
        self._callback_references: dict[int, tuple[Any, ...]] = {}  # By each one's id.

    def refer(self, value: Any) -> Any:
        """The plain data that stands for one of the test's values."""
        if isinstance(value, Handle | Module) and value._gradepack.owner in (None, self._host):
            return value._gradepack.reference
        if exceptions.is_local_class(value) or lineages.is_known(value):
            return Reference.NAME.make((value.__module__, *value.__qualname__.split(".")))
        if callable(value) and getattr(value, "__module__", None) == "builtins":
            return Reference.NAME.make(("builtins", value.__name__))
        if callable(value) and not isinstance(value, type | Handle):
            if id(value) not in self._callback_references:
                described = formulas.library_name(value) or _describe_callback(value)
                reference = Reference.FUNCTION.make(len(self.callbacks), described)
                self._callback_references[id(value)] = reference
                self.callbacks.append(value)
            return self._callback_references[id(value)]
        raise exceptions.NeedsWorker(
            f"An object of type {type(value).__name__} cannot reach this worker. Pass plain data, "
            "a function, or an object that student code made during this test."
            + (_LIBRARY_DATA if library_kind(value) else "")
        )

    def resolve(self, reference: Any) -> Any:
        """What the test gets for one of the worker's values."""
        match Reference.read(reference):
            case (Reference.EXCEPTION, lineage):
                return exceptions.local_class(lineage)
            case (Reference.CALLBACK, number):
                return self.callbacks[number]
            case (Reference.KNOWN_CLASS, name):
                return lineages.CLASSES[name]
            case (Reference.OBJECT, (int(), int()) as key, kind, defined_at, held, hashed):
                if key not in self._handles and len(self._handles) < _MAX_HANDLES:
                    described = lineages.Kind.read(wire.loads(kind))
                    target = self._target(key, described.short_name[:100], defined_at)
                    self._handles[key] = make_handle(described, target, held)
                self._handles[key]._gradepack.hash = hashed
                return self._handles[key]
        raise wire.WireError("not a reference")

    def take_unused(self) -> tuple[tuple[int, int], ...]:
        """Forget the handles that nothing else refers to, and give their keys."""
        known, alone = self._handles, {None: object()}
        unused = [
            key for key in known if sys.getrefcount(known[key]) == sys.getrefcount(alone[None])
        ]
        for key in unused:
            del known[key]
        return tuple(unused)

    def _target(self, key: tuple[int, int], kind: str, defined_at: Any) -> Target:
        match defined_at:
            case (str(file), int(line)):
                defined_at = (file[:200], line % 10**9)
            case _:
                defined_at = None
        host = self._host
        return Target(
            self._session, lambda: host, Reference.HANDLE.make(key), kind, kind, host, defined_at
        )


def _describe_callback(function: Any) -> tuple[Any, ...]:
    """The arguments for `_forwarder` in `worker/server.py`.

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


# A class of handle for each class in the worker, with only the methods and bases that it has.

_INTERPRETERS_OWN = {
    (kind.__module__, kind.__qualname__): kind
    for kind in (
        *(types.FunctionType, types.MethodType, types.GeneratorType),
        *(types.CodeType, types.ModuleType, property),
    )
}
# Code that finds one of these classes relies on having real data, or would steer the test run.
_NEVER = {"numpy", "pandas", "builtins", "spmatrix", "sparray", *NOT_FOR_STUDENTS}


def make_handle(kind: Kind, target: Target, held: tuple[Any, ...]) -> Handle:
    """`held` has the object's value, if its class extends an immutable type such as `int`."""
    if not held:
        return _handle_class(kind, None)(target)
    (value,) = held
    base: Any = type(value)
    if base not in lineages.IMMUTABLE:
        raise WireError("not an immutable value")
    handle: Handle = base.__new__(_handle_class(kind, base), value)
    Handle.__init__(handle, target)
    return handle


@lru_cache(1000)
def _handle_class(kind: Kind, holds: type | None) -> type[Handle]:
    """Equal kinds give the same class. With `holds`, it really extends that type."""
    has = {*kind.has}
    has |= {"__ne__"} if "__eq__" in has else set()
    has |= {"__radd__"} if "list" in kind.known_bases else set()
    members: dict[str, Any] = {"__eq__": operators.is_same_object}
    members["__hash__"] = holds.__hash__ if holds else operators.hash_of
    members |= {name: method for name, method in operators.METHODS.items() if name in has}
    members |= {name: None for name in kind.lacks if name in (*operators.METHODS, "__hash__")}
    if kind.is_tensor:
        members["__torch_function__"] = classmethod(operators.torch_function)
    if holds:  # The student's class may replace a method of the built-in type.
        replaced = [name for name in has if not name.startswith("_") and hasattr(holds, name)]
        members |= {name: property(partial(Handle.__getattr__, name=name)) for name in replaced}
    elif has & {"__array__", "__array_interface__"}:
        members["__array__"] = operators.as_array
    members |= {"_kind": kind, "__class__": property(_seen_as)}
    base = handles.Callable if "__call__" in has else Handle
    made = type(kind.short_name, (base, holds) if holds else (base,), members)
    return numbers.Real.register(made) if kind.is_real else made


def _seen_as(handle: Handle) -> type:
    """The class by which `isinstance` and `inspect` judge a handle.

    It has the object's bases, as far as the tests have loaded them and so can name them.
    """
    kind = handle._kind
    if kind.is_class:
        return type
    names = [dotted.partition(":")[::2] for dotted in kind.library_bases]
    loaded = tuple(filter(None, (exceptions.loaded_class(m, name, _NEVER) for m, name in names)))
    if loaded or kind.known_bases:
        return _with_bases(kind, loaded)
    return _INTERPRETERS_OWN.get(kind[:2], type(handle))


@lru_cache(1000)
def _with_bases(kind: Kind, loaded: tuple[type, ...]) -> type:
    bases = [*loaded, *(lineages.CLASSES[name] for name in kind.known_bases)]
    if (bases[0].__module__, bases[0].__qualname__) == kind[:2]:
        return bases[0]
    nearest = [each for each in bases if not any(each in other.__mro__[1:] for other in bases)]
    try:
        made = types.new_class(kind.short_name, tuple(nearest))
    except Exception:  # The library does not accept an empty subclass.
        return bases[0]
    type.__setattr__(made, "_kind", kind)
    return made
