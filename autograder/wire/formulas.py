"""Functions of a test's that a worker can work out for itself, sparing a message for each call."""

from __future__ import annotations

import builtins
import dis
import importlib
import sys
from collections.abc import Callable
from types import BuiltinFunctionType, CellType, FunctionType, ModuleType
from typing import Any

_PURE_MODULES = ("math", "cmath", "operator", "numpy", "scipy.special")
_PURE_BUILTINS = ("abs", "min", "max", "pow", "round", "int", "float")
_NUMBERS = (int, float, complex, bool, type(None))
_EFFECTS = ("STORE_GLOBAL", "STORE_DEREF", "DELETE_GLOBAL", "DELETE_DEREF", "IMPORT_NAME")
_CODE_PARTS = (
    *("argcount", "posonlyargcount", "kwonlyargcount", "nlocals", "stacksize", "flags", "code"),
    *("consts", "names", "varnames", "freevars", "cellvars", "linetable", "exceptiontable"),
)


def library_name(value: Any) -> str | None:
    """The dotted name of a function such as `math.sin`, of which the worker has its own."""
    if not (type(value) is BuiltinFunctionType or type(value).__name__ == "ufunc"):
        return None
    loaded = (name for name in _PURE_MODULES if type(sys.modules.get(name)) is ModuleType)
    name = value.__name__
    return next((f"{m}.{name}" for m in loaded if vars(sys.modules[m]).get(name) is value), None)


def find(name: str) -> Any:
    module, _, function = name.rpartition(".")
    return getattr(importlib.import_module(module), function) if module else __import__(name)


def describe(function: Any) -> tuple[Any, ...] | None:
    """A function as plain data, if it uses only its arguments, numbers and mathematics."""
    if type(function) is not FunctionType or function.__defaults__ or function.__kwdefaults__:
        return None
    code, steps = function.__code__, list(dis.get_instructions(function))
    names = {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}
    names -= set(_PURE_BUILTINS) - function.__globals__.keys()
    used = {name: _as_data(function.__globals__.get(name, ...)) for name in names}
    enclosed = tuple(_as_data(cell.cell_contents) for cell in function.__closure__ or ())
    has_effects = any(step.opname in _EFFECTS or step.argval == "random" for step in steps)
    has_code = any(type(each) not in (*_NUMBERS, str) for each in code.co_consts)
    if has_effects or has_code or ... in (*used.values(), *enclosed):
        return None
    parts = {f"co_{name}": getattr(code, f"co_{name}", None) for name in _CODE_PARTS}
    return tuple(each for each in parts.items() if each[1] is not None), (*used.items(),), enclosed


def _as_data(value: Any) -> Any:
    """A number, the name of a module or a function, or `...` for anything else."""
    if type(value) is ModuleType and value.__name__ in ("math", "cmath", "numpy"):
        return value.__name__
    return value if type(value) in _NUMBERS else library_name(value) or ...


def rebuild(parts: Any, used: Any, enclosed: Any) -> Callable[..., Any]:
    def value(data: Any) -> Any:
        return find(data) if type(data) is str else data

    names = {name: value(data) for name, data in used} | {"__builtins__": builtins}
    code = (lambda: None).__code__.replace(**dict(parts))
    return FunctionType(code, names, closure=tuple(CellType(value(each)) for each in enclosed))
