"""Local twins of the exceptions that student code raises, so that `assertRaises` works."""

from __future__ import annotations

import builtins
import sys
from typing import Any

from autograder.model.errors import Fault
from autograder.proxy.feedback import Raised
from autograder.wire import WireError

_BUILTIN = {
    name: kind
    for name, kind in vars(builtins).items()
    if isinstance(kind, type) and issubclass(kind, Exception) and "Group" not in name
}
_LIBRARY = {
    ("numpy.linalg", "LinAlgError"),
    ("json.decoder", "JSONDecodeError"),
    ("statistics", "StatisticsError"),
}
_twins: dict[tuple[Any, ...], type[Exception]] = {}


def twin(lineage: Any) -> type[Exception] | None:
    """The class that stands for a worker's, or None for the likes of SystemExit.

    It descends only from the fixed tables, so it can never be pytest's or unittest's own.
    """
    match lineage:
        case ("builtins", str(name), _):
            return _BUILTIN.get(name)
        case (str(module), str(name), _) if (module, name) in _LIBRARY and module in sys.modules:
            known: type[Exception] = getattr(sys.modules[module], name)
            return known
        case (str(module), str(name), list(parents)) if len(_twins) < 1000:
            bases = tuple(dict.fromkeys(filter(None, map(twin, parents))))
            if bases and (module, name, bases) not in _twins:
                members = {"__module__": module, "__qualname__": name, "__str__": _text}
                _twins[module, name, bases] = type(name.rpartition(".")[2], bases, members)
            return _twins.get((module, name, bases))
    raise WireError("not an exception class")


def is_twin(value: object) -> bool:
    return any(value is kind for kind in _twins.values())


def _text(self: Exception) -> str:
    return str(vars(self).get("_gradepack_text", Exception.__str__(self)))


def read(description: Any, folder: str) -> Raised:
    match description:
        case {"lineage": (_, str(kind), _), "message": str(message), "frames": list(frames)}:
            if all(tuple(map(type, frame)) == (str, int, str, str) for frame in frames):
                frames = [
                    (f[:200], n % 10**9, name[:200], s[:200]) for f, n, name, s in frames[-8:]
                ]
                return Raised(kind[:200], message[:2000].replace(f"{folder}/", ""), frames)
    raise WireError("not an exception")


def rebuild(description: Any, raised: Raised, fault: Fault) -> BaseException:
    """What to raise in the test. If the test does not catch it, `fault_of` explains it."""
    kind = twin(description["lineage"])
    if kind is None or issubclass(kind, MemoryError):
        return fault
    state = {str(name): value for name, value in dict(description["state"]).items()}
    args = tuple(state.pop("args", (raised.message,)))
    try:
        error = kind(*args)
    except (TypeError, ValueError):
        error = kind.__new__(kind, *args)
    vars(error).update({name: value for name, value in state.items() if name[:1] != "_"})
    vars(error).update(_gradepack_text=raised.message, _gradepack_fault=fault)
    return error


def fault_of(error: BaseException) -> Fault | None:
    """The student's fault behind an exception, or None if it began in the runner."""
    return error if isinstance(error, Fault) else vars(error).get("_gradepack_fault")
