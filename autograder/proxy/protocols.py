"""A class of handle for each class of the student's, with only the protocols that it has."""

from __future__ import annotations

import functools
import numbers
import operator
from collections.abc import Iterator
from types import CodeType, FunctionType, GeneratorType, MethodType, ModuleType
from typing import Any

from autograder.model.errors import Fault
from autograder.proxy import deciding, exceptions, graph_tensors, handles, library_classes
from autograder.proxy.deciding import Method, plain
from autograder.proxy.handles import Handle, Target, ask, refuse
from autograder.proxy.values import library_kind
from autograder.wire import WireError, lineages

MAX_ITERATION = 100_000
_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or")
_INTERPRETERS_OWN = {
    (kind.__module__, kind.__qualname__): kind
    for kind in (FunctionType, MethodType, GeneratorType, CodeType, ModuleType, property)
}


Names = tuple[str, ...]
# This is what `_describe` in `worker/objects.py` gives for a class.
Description = tuple[str, str, Names, Names, Names, Names]


def make_handle(description: Description, target: Target, held: tuple[Any, ...]) -> Handle:
    """`held` has the object's value, if its class extends an immutable type such as `int`."""
    if not held:
        return _handle_class(description, None)(target)
    (value,) = held
    base: Any = type(value)
    if base not in lineages.IMMUTABLE:
        raise WireError("not an immutable value")
    handle: Handle = base.__new__(_handle_class(description, base), value)
    Handle.__init__(handle, target)
    return handle


@functools.lru_cache(1000)
def _handle_class(description: Description, holds: type | None) -> type[Handle]:
    """Equal descriptions give the same class. With `holds`, it really extends that type."""
    module, name, has, lacks, base_names, library_bases = description
    short_name = name.rpartition(".")[2].replace("\0", "")
    known = [lineages.CLASSES[each] for each in base_names]
    built_in = bool(holds) or any(each in lineages.BUILT_IN for each in known)
    members: dict[str, Any] = {key: method for key, method in _FORWARDED.items() if key in has}
    members |= {key: None for key in ("__iter__", "__reversed__", "__contains__") if key in lacks}
    members |= _BY_BUILT_IN_VALUE if built_in else deciding.comparisons(has)
    members["__hash__"] = (
        None if "__hash__" in lacks else holds.__hash__ if holds else deciding.hashing(has)
    )
    if "tensor" in has and not built_in:
        members |= graph_tensors.members()
    if "number" in has and not built_in:
        members["_is_number"] = True
    if not holds and ("__array__" in has or "__array_interface__" in has):
        members["__array__"] = _as_array
    if holds:
        replaced = [key for key in has if not key.startswith("_") and hasattr(holds, key)]
        members |= {key: property(_forward_attribute(key)) for key in replaced}
    elif list in known:
        members.setdefault("__radd__", _arithmetic("add", reflected=True))
    # Without its own entries, a new class would hide these two, which its base forwards.
    members |= {key: vars(Handle)[key] for key in ("__doc__", "__dict__")}
    members |= {"_built_in": built_in, "_class_name": (module, name)}
    members["_is_wrapper"] = "wrapper" in has
    members |= {"_library_bases": library_bases, "_known_bases": known}
    if "class" in has:
        members["_seen_as"] = type
    elif known and known != [holds]:
        members["_seen_as"] = library_classes.look_alike((module, name), known)
    else:
        members["_seen_as"] = _INTERPRETERS_OWN.get((module, name))
    base = handles.Callable if "__call__" in has else Handle
    kind = type(short_name, (base, holds) if holds else (base,), members)
    return numbers.Real.register(kind) if "real" in has else kind


def _as_array(handle: Handle, dtype: Any = None, copy: object = None) -> Any:
    """For `np.asarray`. The worker makes the array, which crosses as a copy like any other."""
    array = ask(handle, "array", handle)
    return array.astype(dtype or array.dtype) if library_kind(array) == "array" else refuse(handle)


def _forward_attribute(name: str) -> Method:
    return lambda handle: Handle.__getattr__(handle, name)


def _iterate(handle: Handle) -> Iterator[Any]:
    iterator = ask(handle, "apply", "iter", handle)

    def items() -> Iterator[Any]:
        for _ in range(MAX_ITERATION):
            try:
                yield ask(handle, "apply", "next", iterator)
            except StopIteration:
                return
        raise Fault(f"{handle._gradepack.label} gave more than {MAX_ITERATION:,} items.")

    return items()


def _exit(handle: Handle, _: object, error: BaseException | None, __: object) -> None:
    """The object is told of an exception, but swallowing one would skip the test's assertions."""
    if error is not None and not isinstance(error, Exception):
        return
    kind, args = exceptions.for_worker(error) if error else (None, ())
    if ask(handle, "leave", handle, kind, args) is True and error is not None:
        raise Fault(f"{handle._gradepack.kind}.__exit__ swallowed {type(error).__name__}: {error}")


def _forward(operation: str, name: str) -> Method:
    return lambda handle, *args: ask(handle, operation, name, handle, *args)


def _belongs_in_worker(handle: Handle, other: object) -> bool:
    """Arithmetic with another handle is done in the worker. So is a step in an autograd graph."""
    return isinstance(other, Handle) or (handle._in_graph and library_kind(other) == "tensor")


def _arithmetic(name: str, reflected: bool = False) -> Method:
    def in_order(own: object, other: object) -> tuple[object, object]:
        return (other, own) if reflected else (own, other)

    def apply(handle: Handle, other: object) -> Any:
        if _belongs_in_worker(handle, other):
            return ask(handle, "operate", f"__{name}__", *in_order(handle, other))
        if handle._in_graph:
            return graph_tensors.on_copies(getattr(operator, f"__{name}__"))(
                *in_order(handle, other)
            )
        # Against a plain value, `abs(result - expected) < 0.1` would let the object decide.
        held = plain(handle) if handle._built_in else deciding.beside_plain_number(handle, other)
        return getattr(operator, f"__{name}__")(*in_order(held, other))

    return apply


def _compare_built_in(name: str) -> Method:
    return lambda handle, other: getattr(operator, name)(plain(handle), plain(other))


_APPLIED = ("len", "next", "abs", "int", "float", "round", "reversed")
_OPERATED = ("getitem", "setitem", "delitem", "neg", "pos", "invert", "index")
_FORWARDED: dict[str, Method] = {
    **{f"__{name}__": _forward("apply", name) for name in _APPLIED},
    **{f"__{name}__": _forward("operate", name) for name in _OPERATED},
    **{f"__{name}__": _arithmetic(name) for name in _ARITHMETIC},
    **{f"__r{name}__": _arithmetic(name, reflected=True) for name in _ARITHMETIC},
    "__fspath__": lambda handle: ask(handle, "path", handle),
    "__iter__": _iterate,
    "__contains__": deciding.contains,
    "__enter__": lambda handle: ask(handle, "get", handle, "__enter__")(),
    "__exit__": _exit,
}
_BY_BUILT_IN_VALUE = {name: _compare_built_in(name) for name in deciding.COMPARISONS}
