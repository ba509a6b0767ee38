"""What a test holds in place of a student's module or object. See docs/isolated.md."""

from __future__ import annotations

import ast
import contextlib
import functools
import importlib
import inspect
import sys
import traceback
import typing
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any, NoReturn, Protocol

from autograder.model.bundle import Bundle
from autograder.model.errors import Fault
from autograder.proxy import exceptions
from autograder.proxy.feedback import Call
from autograder.proxy.session import Session
from autograder.sandbox.folders import Folder
from autograder.wire import lineages
from autograder.wire.messages import Reference, Request

# Through these, numpy and torch would take raw memory or the whole operation from an object.
_LIBRARY_HOOKS = ("__array_", "__torch_", "__dlpack", "__cuda_", "__arrow_", "__tracebackhide__")
# Python and its libraries look these up on a handle, and need the handle's own.
_OWN = ("__class__", "__deepcopy__", "__mro_entries__", "__reduce", "__signature__")
_LONGEST_LABEL = 60


class Host(Protocol):
    """What a handle needs of the workspace that holds its object."""

    closed: bool
    is_reading: bool
    requests: int
    folder: Folder

    def request(self, operation: Request, *operands: Any, what: object) -> Any: ...
    def attribute(self, owner: Any, name: str) -> Any: ...
    def call(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call: ...


@dataclass
class Target:
    """What a handle stands for: an object in one worker, or a name that any worker can find."""

    session: Session
    find_host: typing.Callable[[], Host]  # For a name, it gives the running test's workspace.
    reference: tuple[Any, ...]
    label: str  # What feedback calls it.
    kind: str = "module"
    owner: Host | None = None  # The workspace that holds the object, or None for a name.
    defined_at: tuple[str, int] | None = None
    hash: int | None = None  # The object's own, as it was when it last crossed.
    data: Any = None  # The plain data that it amounted to after `read_at` requests.
    read_at: int = -1
    fault: Fault | None = None  # Why a name could not be bound.

    @property
    def host(self) -> Host:
        return self.find_host()


def ask(handle: Any, operation: Request, *operands: Any) -> Any:
    target = handle._gradepack
    return target.host.request(operation, *operands, what=target.label)


def apply(handle: Any, function: str, *operands: Any) -> Any:
    """Have a handle's worker use a built-in function, or a library's with its dotted name."""
    return ask(handle, Request.APPLY, function, operands)


def _attribute(handle: Any, name: str) -> Any:
    target: Target = handle._gradepack
    if name.startswith(_LIBRARY_HOOKS) or (target.fault and name.startswith("_")):
        raise AttributeError(name)
    if target.owner or not target.session.running.collecting:
        # A test that follows `node.next` along a list must not make an ever longer label.
        owner = target.kind if target.owner and len(target.label) > _LONGEST_LABEL else target.label
        return _labelled(target.host.attribute(handle, name), f"{owner}.{name}")
    return _bind_name(handle, name)


def _bind_name(handle: Any, name: str) -> Any:
    """Look an attribute up for the top level of a test file.

    Workers come and go, so the result stands for the name and not for this worker's object. If
    the lookup fails, only the tests that use the name do, and not the whole file as under pytest.
    """
    target: Target = handle._gradepack
    label = f"{target.label}.{name}"
    try:
        value = target.host.attribute(handle, name)
    except (Exception, Fault) as error:
        fault, asker = exceptions.fault_of(error), _asking_frame()
        by_tests = asker.f_code.co_filename.startswith(str(target.session.bundle.assignment))
        if not fault or (isinstance(error, AttributeError) and by_tests and _guards(asker, name)):
            raise
        if name.startswith("__" if by_tests else "_"):  # pytest asks everything for such names.
            raise AttributeError(name) from None
        target.session.blame.has_unbound = True
        return Unbound(replace(target, label=label, fault=fault))
    if not isinstance(value, Handle):
        return value
    reference, found = Reference.NAME.make((*target.reference[1], name)), value._gradepack
    named = replace(target, reference=reference, label=label)
    return _with_target(
        value, replace(named, kind=found.kind, defined_at=found.defined_at, hash=found.hash)
    )


def _asking_frame() -> FrameType:
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    ours = ("autograder.", "importlib.")
    return next(each for each in frames if not each.f_globals.get("__name__", "").startswith(ours))


def _guards(frame: FrameType, name: str) -> bool:
    """Whether a test file's running line is ready for a name's absence, and so must be told."""
    for node in ast.walk(ast.parse(Path(frame.f_code.co_filename).read_bytes())):
        match node:
            case ast.Call(ast.Name("hasattr"), [_, ast.Constant(text)]) | ast.Call(
                ast.Name("getattr"), [_, ast.Constant(text), _]
            ):
                names: list[object] = [text]
            case ast.Try():
                names = [vars(each).get(key) for each in ast.walk(node) for key in ("attr", "name")]
            case _:
                continue
        if name in names and node.lineno <= frame.f_lineno <= (node.end_lineno or 0):
            return True
    return False


def _with_target(handle: Handle, target: Target) -> Handle:
    """A handle of the same class, and with the same value if it holds one."""
    held = [lineages.held_by(handle)] if issubclass(type(handle), lineages.BUILT_IN) else []
    other = type(handle).__new__(type(handle), *held)
    Handle.__init__(other, target)
    return other


def _labelled(value: Any, label: str) -> Any:
    if isinstance(value, Handle):
        value._gradepack.label = label
    return value


class Handle:
    """What every object can do. `references.py` makes the subclasses that have the rest."""

    _gradepack: Target = typing.cast(Target, None)
    _kind = lineages.Kind("", "")
    __array_priority__ = 1000  # With this, numpy leaves `array == handle` to the handle.

    def __init__(self, target: Any = None, *_: object, **__: object) -> None:
        if type(target) is not Target:
            raise exceptions.NeedsWorker("`type(x)` cannot be called. Use the class by its name.")
        object.__setattr__(self, "_gradepack", target)

    def __getattribute__(self, name: str) -> Any:
        """A special name means the object's attribute, although a handle has its own `__init__`.

        An instance's operators are the exception, since `operators.py` rules on those.
        """
        if name.startswith("__") and not name.startswith(_OWN + _LIBRARY_HOOKS):
            kind = type(self)
            if kind._kind.is_class or not callable(vars(kind).get(name)):
                raise AttributeError(name)  # Python then tries `__getattr__`.
        return object.__getattribute__(self, name)

    __getattr__ = _attribute

    def __copy__(self) -> Any:
        return apply(self, "copy.copy", self)

    def __deepcopy__(self, _: object) -> Any:
        return apply(self, "copy.deepcopy", self)

    def __setattr__(self, name: str, value: Any) -> None:
        ask(self, Request.SET, self, name, value)

    def __delattr__(self, name: str) -> None:
        ask(self, Request.DELETE, self, name)

    def __repr__(self) -> str:
        # Writing a failure's message must not fail in turn.
        with contextlib.suppress(Exception, Fault):
            if not self._gradepack.host.closed:
                return str(apply(self, "repr", self))
        return f"<{self._gradepack.kind} object>"

    def __str__(self) -> str:
        return str(apply(self, "str", self))

    def __format__(self, style: str) -> str:
        return str(apply(self, "format", self, style))

    def __dir__(self) -> Any:
        return apply(self, "dir", self)

    def __bool__(self) -> bool:
        """The object may decide this, since student code could as easily have returned True."""
        return apply(self, "bool", self) is True

    def __set_name__(self, owner: type, name: str) -> None:
        if not callable(self) and "__get__" in dir(self):
            raise exceptions.NeedsWorker("A student's descriptor cannot serve a test's class.")


class Callable(Handle):
    """A student's function or class."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._gradepack.host.call(self, args, kwargs).unwrap()

    def __instancecheck__(self, value: object) -> bool:
        return apply(self, "isinstance", value, self) is True

    def __subclasscheck__(self, value: object) -> bool:
        return apply(self, "issubclass", value, self) is True

    def __mro_entries__(self, bases: object) -> NoReturn:
        raise exceptions.NeedsWorker("A student's class cannot be subclassed in the grader.")

    @property
    def __signature__(self) -> inspect.Signature:
        """For `inspect.signature`. Annotations arrive as text."""
        empty = inspect.Signature.empty
        parameters, result = ask(self, Request.SIGNATURE, self)
        described = [
            inspect.Parameter(name, kind, default=(*default, empty)[0], annotation=text or empty)
            for name, kind, default, text in parameters
        ]
        return inspect.Signature(described, return_annotation=result or empty)


class Unbound(Callable):
    """A name that a test file imported and the submission lacks. Using it fails the test."""

    def _fail(self, *_: object) -> NoReturn:
        raise self._gradepack.fault or LookupError

    __len__ = __iter__ = __getitem__ = __contains__ = __enter__ = __exit__ = __float__ = _fail
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _fail
    __add__ = __sub__ = __mul__ = __truediv__ = _fail
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = _fail
    __hash__ = object.__hash__


class Module(ModuleType):
    """What `import` gives a test for a module of the submission."""

    _gradepack: Target

    def __getattr__(self, name: str) -> Any:
        if name == "_gradepack":
            raise AttributeError(name)
        bundle = self._gradepack.session.bundle
        if name == "__all__":  # Give the solution's names, so that no student can replace a test's.
            names = vars(bundle.reference(self.__name__))
            public = [n for n, v in names.items() if n[0] != "_" and not inspect.ismodule(v)]
            homes = (None, self.__name__)
            own = [n for n in public if getattr(names[n], "__module__", None) in homes]
            return names.get("__all__", own)
        if not name.startswith("_") and _is_submodule(self, name):
            return importlib.import_module(f"{self.__name__}.{name}")
        if name.startswith("__") and self.__name__.partition(".")[0] in bundle.modules:
            return _special_attribute(self, name)
        return _attribute(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        is_ours = type(value) is ModuleType and value.__name__ == f"{self.__name__}.{name}"
        if name.startswith("__") or is_ours:
            super().__setattr__(name, value)
        elif not isinstance(value, Module):
            ask(self, Request.SET, self, name, value)
        elif _is_submodule(self, name):
            super().__setattr__(name, value)

    def __getattribute__(self, name: str) -> Any:
        if name == "__dict__":
            return _Namespace(self)
        if name in ("__doc__", "__annotations__"):
            return ask(self, Request.GET, self, name)
        return super().__getattribute__(name)

    __delattr__ = Handle.__delattr__
    __dir__ = Handle.__dir__


def _is_submodule(package: Module, name: str) -> bool:
    """A package may give a module's name to something else, as `from .sort import sort` does."""
    target = package._gradepack
    if not solution_has(target.session.bundle, f"{package.__name__}.{name}"):
        return False
    with contextlib.suppress(Exception, Fault):  # A broken package fails the tests that use it.
        if _mentions(package, name) and name in vars(package):
            value = target.host.attribute(package, name)
            return isinstance(value, Handle) and value._gradepack.kind == "module"
    return True


def _mentions(module: Module, name: str) -> bool:
    session = module._gradepack.session
    source = session.submission.folder / session.blame.file_of(module.__name__)
    return source.is_file() and name.encode() in source.read_bytes()


def _special_attribute(module: Module, name: str) -> Any:
    """Python asks every loaded module for such names, and that must not run the student's."""
    target = module._gradepack
    if name == "__file__":
        return str(target.host.folder.path / target.session.blame.file_of(module.__name__))
    if name != "__path__" and _mentions(module, name):
        return _attribute(module, name)
    raise AttributeError(name)


class _Namespace(Mapping[str, Any]):
    """What `vars` gives for a module. Each value is fetched only when it is wanted."""

    def __init__(self, module: Module) -> None:
        self._module = module

    def __getitem__(self, name: str) -> Any:
        if name not in self:
            raise KeyError(name)
        return _attribute(self._module, name)

    def __contains__(self, name: object) -> bool:
        return name in tuple(self)

    def __iter__(self) -> Iterator[str]:
        yield from ask(self._module, Request.NAMES, self._module)

    def __len__(self) -> int:
        return len(ask(self._module, Request.NAMES, self._module))


def module(
    session: Session, find_host: typing.Callable[[], Host], name: str, label: str = ""
) -> Module:
    proxy = Module(name)
    target = Target(session, find_host, Reference.NAME.make((name,)), label or name)
    ModuleType.__setattr__(proxy, "_gradepack", target)
    return proxy


@functools.lru_cache(1000)  # Every lookup of a name in a module asks this.
def solution_has(bundle: Bundle, module: str) -> bool:
    return bundle.file_of(module) is not None
