"""A class of handle for each class of the student's, with only the protocols that it has.

Whatever could pass a test by agreeing with it, such as `==` or `in`, is decided in the runner.
"""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, GeneratorType, MethodType, ModuleType
from typing import Any

from autograder.model.errors import Fault
from autograder.proxy import exceptions, handles
from autograder.proxy.handles import Handle, ask, refuse
from autograder.proxy.values import library_kind

MAX_ITERATION = 100_000
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or")
_INTERPRETERS_OWN = {
    (kind.__module__, kind.__qualname__): kind
    for kind in (FunctionType, MethodType, GeneratorType, CodeType, ModuleType, property)
}
Method = Callable[..., Any]


@functools.lru_cache(1000)
def handle_class(
    module: str, name: str, has: tuple[str, ...], lacks: tuple[str, ...]
) -> type[Handle]:
    """The arguments are a worker's description of a class. Equal ones give the same class."""
    members: dict[str, Any] = {key: method for key, method in _FORWARDED.items() if key in has}
    members |= {key: None for key in ("__iter__", "__reversed__", "__contains__") if key in lacks}
    members |= _BY_BUILT_IN_VALUE if "built-in" in has else _comparisons(has)
    members["__hash__"] = None if "__hash__" in lacks else object.__hash__
    base = handles.Callable if "__call__" in has else Handle
    # Without its own entry, a new class would hide the `__doc__` that its base forwards.
    members |= {"__slots__": (), "__doc__": vars(Handle)["__doc__"], "_built_in": "built-in" in has}
    members["_seen_as"] = type if "class" in has else _INTERPRETERS_OWN.get((module, name))
    members["_class_name"] = (module, name)
    return type(name.rpartition(".")[2].replace("\0", ""), (base,), members)


def plain(value: Any) -> Any:
    """What an instance of a student's subclass of `int`, `list` and the like holds."""
    if isinstance(value, Handle) and value._built_in:
        held = ask(value, "built-in value", value)
        return refuse(held) if isinstance(held, Handle) else held
    return value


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


def _contains(handle: Any, item: object) -> bool:
    """The object's "no" is believed. Its "yes" has to be borne out by its items."""
    if ask(handle, "operate", "contains", handle, item) is not True:
        return False
    with contextlib.suppress(Exception):
        if item in (plain(handle) if handle._built_in else iter(handle)):
            return True
    refuse(handle)


def _exit(handle: Handle, _: object, error: BaseException | None, __: object) -> None:
    """The object is told of an exception, but swallowing one would skip the test's assertions."""
    if error is not None and not isinstance(error, Exception):
        return
    kind, args = exceptions.for_worker(error) if error else (None, ())
    if ask(handle, "leave", handle, kind, args) is True and error is not None:
        raise Fault(f"{handle._gradepack.kind}.__exit__ swallowed {type(error).__name__}: {error}")


def _comparisons(has: tuple[str, ...]) -> dict[str, Method]:
    def same_object(handle: Handle, other: object) -> bool:
        # A name that a test file imported and a result can be two handles for one object.
        both = isinstance(other, Handle) and not (
            handle._gradepack.owner and other._gradepack.owner
        )
        return handle is other or (both and ask(handle, "operate", "is_", handle, other) is True)

    def equal(handle: Handle, other: object) -> Any:
        if same_object(handle, other):
            return True
        if "class" in has and type(other) is type and issubclass(other, Handle):  # As in type(x).
            names = (ask(handle, "get", handle, name) for name in ("__module__", "__qualname__"))
            return tuple(names) == vars(other).get("_class_name")
        decides = "__eq__" in has and other is not None
        return refuse(handle) if decides else NotImplemented

    def unequal(handle: Handle, other: object) -> Any:
        answer = equal(handle, other)
        return answer if answer is NotImplemented else not answer

    orderings = [f"__{name}__" for name in _COMPARISONS[2:] if f"__{name}__" in has]
    methods: dict[str, Method] = dict.fromkeys(orderings, refuse)
    return methods | {"__eq__": equal, "__ne__": unequal}


def _forward(operation: str, name: str) -> Method:
    return lambda handle, *args: ask(handle, operation, name, handle, *args)


def _belongs_in_worker(handle: Handle, other: object) -> bool:
    """Arithmetic with another handle is done in the worker. So is a step in an autograd graph."""
    in_graph = handle._gradepack.kind in ("Tensor", "Parameter")
    return isinstance(other, Handle) or (in_graph and library_kind(other) == "tensor")


def _arithmetic(name: str, reflected: bool = False) -> Method:
    def in_order(own: object, other: object) -> tuple[object, object]:
        return (other, own) if reflected else (own, other)

    def apply(handle: Handle, other: object) -> Any:
        if _belongs_in_worker(handle, other):
            return ask(handle, "operate", f"__{name}__", *in_order(handle, other))
        # Against a plain value, `abs(result - expected) < 0.1` would let the object decide.
        held = plain(handle) if handle._built_in else refuse(handle)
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
    "__iter__": _iterate,
    "__contains__": _contains,
    "__enter__": lambda handle: ask(handle, "get", handle, "__enter__")(),
    "__exit__": _exit,
}
_BY_BUILT_IN_VALUE = {f"__{name}__": _compare_built_in(name) for name in _COMPARISONS}
