"""What a test holds in place of a student's module or object. See docs/reference.md."""

from __future__ import annotations

import contextlib
import importlib
import inspect
import sys
import typing
from collections.abc import Iterator
from dataclasses import dataclass, replace
from types import CodeType, FunctionType, GeneratorType, MethodType, ModuleType
from typing import Any, NoReturn, Protocol

from autograder.model.bundle import Bundle
from autograder.model.errors import Fault
from autograder.proxy import exceptions
from autograder.proxy.calls import Call
from autograder.proxy.session import Session

MAX_ITERATION = 100_000
_ALWAYS_FORWARDED = ("__name__", "__qualname__", "__doc__")
# What `isinstance` and `inspect` are told that such an object is.
_KINDS = (FunctionType, MethodType, GeneratorType, CodeType, ModuleType, type, property)


class Host(Protocol):
    """What a handle needs of the workspace that holds its object."""

    closed: bool

    @property
    def has_worker(self) -> bool: ...
    def request(self, operation: str, *operands: Any, what: object) -> Any: ...
    def attribute(self, owner: Any, name: str) -> Any: ...
    def call(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call: ...
    def load_module(self, name: str) -> None: ...


@dataclass
class Target:
    """What a handle stands for: an object in one worker, or a name that any worker can find."""

    session: Session
    find_host: typing.Callable[[], Host]  # For a name, this gives the running test's workspace.
    reference: tuple[str, Any]
    label: str  # Feedback calls it this.
    kind: str = "module"
    owner: Host | None = None  # A name has none.
    defined_at: tuple[str, int] | None = None
    fault: Fault | None = None  # Why a name could not be bound.

    @property
    def host(self) -> Host:
        return self.find_host()


def _ask(handle: Any, operation: str, *operands: Any) -> Any:
    target = handle._gradepack
    return target.host.request(operation, *operands, what=target.label)


def _asker() -> dict[str, Any]:
    """The globals of the code that is using a handle, itself or through `inspect`."""
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__") in (__name__, "inspect"):
        if frame.f_code.co_name in ("signature", "_signature_from_callable"):
            break
        frame = frame.f_back
    return frame.f_globals


def _a_test_asks(target: Target) -> bool:
    """Libraries probe every object for special attributes. Only a test gets the student's."""
    return str(_asker().get("__file__")).startswith(str(target.session.bundle.assignment))


def _attribute(handle: Any, name: str) -> Any:
    target: Target = handle._gradepack
    if name.startswith("__") and name not in _ALWAYS_FORWARDED and not _a_test_asks(target):
        raise AttributeError(name)
    if target.owner or not target.session.turn.collecting:
        return _labelled(target.host.attribute(handle, name), f"{target.label}.{name}")
    if _asker()["__name__"].startswith("_pytest."):
        raise AttributeError(name)  # It is only looking for fixtures and tests.
    # This is the top of a test file. Each test has a worker of its own, so the handle stands for
    # the name and not for this worker's object. A failure waits for the tests that use the name.
    try:
        value = target.host.attribute(handle, name)
    except (Exception, Fault) as error:
        if not (fault := exceptions.fault_of(error)):
            raise
        target.session.blame.remember_unbound(fault)
        return Callable(replace(target, label=f"{target.label}.{name}", fault=fault))
    if not isinstance(value, Handle):
        return value
    reference, found = ("name", (*target.reference[1], name)), value._gradepack
    named = replace(target, reference=reference, label=f"{target.label}.{name}")
    return type(value)(replace(named, kind=found.kind, defined_at=found.defined_at))


def _labelled(value: Any, label: str) -> Any:
    if isinstance(value, Handle):
        value._gradepack.label = label
    return value


class Handle:
    """Forwards attributes, length, indexing and iteration. It never decides a comparison."""

    __slots__ = ("_gradepack",)
    _gradepack: Target
    __array_priority__ = 1000  # So that numpy leaves `array == handle` to the handle.

    def __init__(self, target: Target) -> None:
        object.__setattr__(self, "_gradepack", target)

    __getattr__ = _attribute
    __doc__ = property(lambda self: _attribute(self, "__doc__"))

    def _class(self) -> Any:
        if not _a_test_asks(self._gradepack):
            return type(self)
        known = [kind for kind in _KINDS if kind.__name__ == self._gradepack.kind]
        return known[0] if known else _ask(self, "get", self, "__class__")

    __class__ = property(_class)

    def __copy__(self) -> Any:
        return _ask(self, "copy", "copy", self)

    def __deepcopy__(self, _: object) -> Any:
        return _ask(self, "copy", "deepcopy", self)

    def __setattr__(self, name: str, value: Any) -> None:
        _ask(self, "set", self, name, value)

    def __delattr__(self, name: str) -> None:
        _ask(self, "delete", self, name)

    def __iter__(self) -> Iterator[Any]:
        iterator = _ask(self, "apply", "iter", self)
        for _ in range(MAX_ITERATION):
            try:
                yield _ask(self, "apply", "next", iterator)
            except StopIteration:
                return
        raise Fault(f"{self._gradepack.label} gave more than {MAX_ITERATION:,} items.")

    def __enter__(self) -> Any:
        return _ask(self, "get", self, "__enter__")()

    def __exit__(self, *_: object) -> None:
        _ask(self, "get", self, "__exit__")(None, None, None)  # So it cannot hide a failure.

    def __repr__(self) -> str:
        with contextlib.suppress(Exception, Fault):  # A failure's message must not fail.
            if not self._gradepack.host.closed:
                return str(_ask(self, "apply", "repr", self))
        return f"<{self._gradepack.kind} object>"

    def _refuse(self, *_: object) -> NoReturn:
        raise Fault(
            f"Your code gave an object of type {self._gradepack.kind} where this check needs a "
            "plain value, such as a number, a string, a list or an array."
        )

    def __eq__(self, other: object) -> bool:
        return self is other or self._refuse()

    __hash__ = object.__hash__
    __bool__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse


def _forward(operation: str, name: str) -> Any:
    return lambda self, *args: _ask(self, operation, name, self, *args)


def _arithmetic(name: str) -> Any:
    # Against a plain value, `abs(result - expected) < 0.1` would let the object decide.
    return lambda a, b: _ask(a, "operate", name, a, b) if isinstance(b, Handle) else a._refuse()


for _name in ("len", "str", "next", "abs", "int", "float", "round", "format", "dir", "reversed"):
    setattr(Handle, f"__{_name}__", _forward("apply", _name))
for _name in ("getitem", "setitem", "delitem", "neg", "pos", "invert"):
    setattr(Handle, f"__{_name}__", _forward("operate", _name))
for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or"):
    setattr(Handle, f"__{_name}__", _arithmetic(f"__{_name}__"))
    setattr(Handle, f"__r{_name}__", Handle._refuse)


class Callable(Handle):
    """A student's function or class."""

    __slots__ = ()
    __doc__ = Handle.__dict__["__doc__"]

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._gradepack.host.call(self, args, kwargs).unwrap()

    def __instancecheck__(self, value: object) -> bool:
        return _ask(self, "apply", "isinstance", value, self) is True

    def __subclasscheck__(self, value: object) -> bool:
        return _ask(self, "apply", "issubclass", value, self) is True

    def __mro_entries__(self, bases: object) -> NoReturn:
        raise TypeError("a test cannot subclass a student's class; use its instances instead")

    @property
    def __signature__(self) -> inspect.Signature:
        """For `inspect.signature`. Annotations arrive as text."""
        empty = inspect.Signature.empty
        parameters, result = _ask(self, "signature", self)
        return inspect.Signature(
            [
                inspect.Parameter(
                    name, kind, default=(*default, empty)[0], annotation=text or empty
                )
                for name, kind, default, text in parameters
            ],
            return_annotation=result or empty,
        )


class Module(ModuleType):
    """What `import` gives a test for a module of the submission."""

    _gradepack: Target

    def __getattr__(self, name: str) -> Any:
        if name == "_gradepack":
            raise AttributeError(name)
        bundle = self._gradepack.session.bundle
        if name == "__all__":  # Give the solution's names, so that no student can replace a test's.
            names = vars(bundle.reference(self.__name__))
            own = [n for n, v in names.items() if n[0] != "_" and not inspect.ismodule(v)]
            made_here = [
                n for n in own if getattr(names[n], "__module__", None) in (None, self.__name__)
            ]
            return names.get("__all__", made_here)
        if not name.startswith("_") and solution_has(bundle, f"{self.__name__}.{name}"):
            return importlib.import_module(f"{self.__name__}.{name}")
        return _attribute(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("__") or isinstance(value, Module):
            super().__setattr__(name, value)
        else:
            _ask(self, "set", self, name, value)

    def __getattribute__(self, name: str) -> Any:
        if (
            name in ("__dict__", "__doc__")
            and (target := super().__getattribute__("__dict__").get("_gradepack"))
            and _a_test_asks(target)
        ):
            return _ask(self, "get", self, name)
        return super().__getattribute__(name)

    __delattr__ = Handle.__delattr__
    __dir__ = _forward("apply", "dir")


def module(
    session: Session, find_host: typing.Callable[[], Host], name: str, label: str = ""
) -> Module:
    proxy = Module(name)
    target = Target(session, find_host, ("name", (name,)), label or name)
    ModuleType.__setattr__(proxy, "_gradepack", target)
    return proxy


def module_in(session: Session, host: Host, name: str, label: str = "") -> Module:
    """A module that lives in one particular worker."""
    proxy = module(session, lambda: host, name, label)
    proxy._gradepack.owner = host
    return proxy


def solution_has(bundle: Bundle, module: str) -> bool:
    path = bundle.solution.joinpath(*module.split("."))
    return path.is_dir() or path.with_suffix(".py").is_file()
