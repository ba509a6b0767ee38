"""The standard library's plain data: how to take each kind apart, and put it together again."""

from __future__ import annotations

import datetime
import re
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from autograder.wire import zones
from autograder.wire.parts import MAX_ITEMS, Packed, WireError

MUTABLE = frozenset({list, dict, set, bytearray, deque, Counter, OrderedDict, defaultdict})
# A class from anywhere else may have student code in it, and so is never plain.
MODULES = frozenset({"builtins", "collections", "fractions", "decimal", "datetime", "pathlib"})

_DECIMAL = re.compile(r"-?([\d.]{1,999}(E[-+]\d{1,4})?|Infinity|NaN)")
_FACTORIES = {
    kind.__name__: kind for kind in (*MUTABLE, bool, int, float, complex, str, bytes, tuple)
}


class Record(tuple[Any, ...]):
    """A named tuple, as it arrives."""

    _fields: tuple[str, ...] = ()

    def __getattr__(self, name: str) -> Any:
        if name not in self._fields:
            raise AttributeError(name)
        return self[self._fields.index(name)]


def _pairs(mapping: Any) -> list[Any]:
    return list(chain.from_iterable(mapping.items()))


def _factory(mapping: defaultdict[Any, Any]) -> Any:
    """A well-known factory goes by its name, and any other as a reference."""
    factory = mapping.default_factory
    return next((name for name, known in _FACTORIES.items() if known is factory), factory)


# For each class's name, this has its tag and a function that gives its parts.
_APART: dict[str, tuple[bytes, Callable[[Any], Sequence[Any]]]] = {
    "tuple": (b"t", tuple),
    "list": (b"l", list),
    "set": (b"S", list),
    "frozenset": (b"Z", list),
    "dict": (b"d", _pairs),
    "OrderedDict": (b"O", _pairs),
    "defaultdict": (b"e", lambda mapping: (_factory(mapping), *_pairs(mapping))),
    "Counter": (b"C", _pairs),
    "dict_keys": (b"K", list),
    "dict_values": (b"v", list),
    "dict_items": (b"I", lambda view: _pairs(dict(view))),
    "odict_keys": (b"o", lambda view: ("keys", *view)),
    "odict_values": (b"o", lambda view: ("values", *view)),
    "odict_items": (b"o", lambda view: ("items", *_pairs(dict(view)))),
    "deque": (b"Q", lambda queue: (queue.maxlen, *queue)),
    "bytearray": (b"B", lambda data: (bytes(data),)),
    "complex": (b"c", lambda number: (number.real, number.imag)),
    "Fraction": (b"q", lambda number: (number.numerator, number.denominator)),
    "Decimal": (b"D", lambda number: (str(number),)),
    "range": (b"R", lambda span: (span.start, span.stop, span.step)),
    "slice": (b"L", lambda span: (span.start, span.stop, span.step)),
    "date": (b"y", lambda day: (day.isoformat(),)),
    "datetime": (b"Y", zones.moment_parts),
    "time": (b"H", zones.moment_parts),
    "timedelta": (b"w", lambda span: (span.days, span.seconds, span.microseconds)),
    "PosixPath": (b"p", lambda path: (str(path),)),
}


def take_apart(value: Any) -> Packed | None:
    """Take apart a value whose class is from one of `MODULES`, if it is plain data."""
    kind = type(value)
    if kind.__name__ not in _APART or (kind is range and value[MAX_ITEMS:]):
        return None
    tag, parts = _APART[kind.__name__]
    return Packed(tag, parts(value))


def is_record(kind: type) -> bool:
    """Whether a class is a named tuple and no more. One with methods of its own is not plain."""
    if kind is Record:
        return True
    if kind.__base__ is not tuple or not hasattr(kind, "_fields"):
        return False
    own = [value for name, value in vars(kind).items() if name[0] != "_"]
    return not any(callable(value) or type(value) is property for value in own)


def assemble(tag: bytes, parts: list[Any]) -> Any:
    match tag, parts:
        case b"d", _:
            return _mapping(parts)
        case b"S" | b"Z", _:
            return (set if tag == b"S" else frozenset)(_keys(parts))
        case b"C" | b"O", _:
            return Counter(_mapping(parts)) if tag == b"C" else OrderedDict(_mapping(parts))
        case b"e", [factory, *items]:
            factory = _FACTORIES[factory] if type(factory) is str else factory
            return defaultdict(factory, _mapping(items))
        case b"K", _:
            return dict.fromkeys(_keys(parts)).keys()
        case b"v", _:
            return dict(enumerate(parts)).values()
        case b"I", _:
            return _mapping(parts).items()
        case b"o", [str("keys"), *items]:
            return OrderedDict.fromkeys(_keys(items)).keys()
        case b"o", [str("values"), *items]:
            return OrderedDict(enumerate(items)).values()
        case b"o", [str("items"), *items]:
            return OrderedDict(_mapping(items)).items()
        case b"r", [tuple(fields), tuple(values)] if len(fields) == len(values):
            record = Record(values)
            record._fields = tuple(map(str.__str__, fields))
            return record
        case b"Q", [None | int() as limit, *items]:
            return deque(items, limit)
        case b"B", [bytes(data)]:
            return bytearray(data)
    return _assemble_immutable(tag, parts)


def _assemble_immutable(tag: bytes, parts: list[Any]) -> Any:
    match tag, parts:
        case b"c", [float(real), float(imaginary)]:
            return complex(real, imaginary)
        case b"q", [int(top), int(bottom)] if (abs(top) | abs(bottom)).bit_length() < 10_000:
            from fractions import Fraction

            return Fraction(top, bottom)
        case b"D", [str(text)] if _DECIMAL.fullmatch(text):
            from decimal import Decimal

            return Decimal(text)
        case b"R", [int(), int(), int()] if _short(parts) and len(range(*parts)) <= MAX_ITEMS:
            return range(*parts)
        case b"L", [_, _, _]:
            return slice(*parts)
        case b"y", [str(text)]:
            return datetime.date.fromisoformat(text)
        case b"Y" | b"H", [str(), int(), None | datetime.tzinfo()]:
            return zones.moment(datetime.datetime if tag == b"Y" else datetime.time, *parts)
        case b"w", [int(), int(), int()]:
            return datetime.timedelta(*parts)
        case b"p", [str(text)] if len(text) < 5000:
            return Path(text)
    raise WireError("the message holds a value of no known kind")


def _keys(keys: list[Any]) -> list[Any]:
    if len(keys) > 1000 and len(set(map(hash, keys))) < len(keys) - 1000:
        raise WireError("too many keys share a hash")  # Storing them would take quadratic time.
    return keys


def _mapping(pairs: list[Any]) -> dict[Any, Any]:
    return dict(zip(_keys(pairs[::2]), pairs[1::2], strict=True))


def _short(numbers: list[int]) -> bool:
    return all(number.bit_length() < 200 for number in numbers)


def overwrite(target: Any, value: Any) -> None:
    """Give one of the `MUTABLE` collections the contents of another of its type."""
    target.clear()
    (target.update if isinstance(target, dict | set) else target.extend)(value)
    if type(target) is defaultdict:
        target.default_factory = value.default_factory
