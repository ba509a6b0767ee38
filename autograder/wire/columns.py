"""pandas' scalars, and the arrays that its columns and indexes are made of."""

from __future__ import annotations

import contextlib
import datetime
import importlib
import re
import sys
import weakref
from typing import Any

from autograder.wire import arrays, zones
from autograder.wire.arrays import is_array
from autograder.wire.parts import MAX_ITEMS, NotPlain, Packed, WireError, require

TAG = b"P"

_NULLABLE = {"IntegerArray": "iu", "FloatingArray": "f", "BooleanArray": "b"}
_SPARSE_KINDS = "biufcO"
_FREQUENCY = re.compile(r"-?\d{0,12}[A-Za-z]{1,5}(-[A-Z0-9]{1,5}){0,3}")
_STEPS = ("years", "months", "weeks", "days", "hours", "minutes", "seconds")
# For each living column of text, by its id, this has its storage and its parts as they last were.
_packed_strings: dict[int, tuple[Any, Packed | None]] = {}


def packed(name: str, *parts: Any) -> Packed:
    return Packed(TAG, (name, *parts))


def pack_scalar(value: Any) -> Packed:
    pandas, kind = sys.modules["pandas"], type(value)
    if value is pandas.NA or value is pandas.NaT:
        return packed("NA" if value is pandas.NA else "NaT")
    if kind is pandas.Timestamp:
        return packed("Timestamp", arrays.take_apart(value.asm8), _zone(value.tz))
    if kind is pandas.Timedelta:
        return packed("Timedelta", arrays.take_apart(value.asm8))
    if kind is pandas.Period:
        return packed("Period", value.ordinal, value.freqstr)
    if kind is pandas.Interval:
        return packed("Interval", value.left, value.right, value.closed)
    if kind is pandas.DateOffset and not value.normalize and _are_steps(tuple(value.kwds.items())):
        return packed("DateOffset", value.n, tuple(value.kwds.items()))
    if isinstance(value, pandas.offsets.BaseOffset) and _FREQUENCY.fullmatch(value.freqstr):
        named = pandas.tseries.frequencies.to_offset(value.freqstr)
        # An offset's name may omit some settings, such as holidays.
        if type(named) is kind and named == value:
            return packed("offset", value.freqstr)
    raise NotPlain


def _zone(zone: Any) -> Packed | None:
    return None if zone is None else zones.take_apart(zone)


def _are_steps(steps: tuple[Any, ...]) -> bool:
    return all(type(unit) is str and unit in _STEPS and type(n) is int for unit, n in steps)


def pack_array(array: Any) -> Packed:
    """Take apart one of `pandas.arrays`, other than a categorical."""
    name = type(array).__name__
    if type(array.dtype) is sys.modules["pandas"].StringDtype and len(array) <= MAX_ITEMS:
        return _pack_strings(array)
    if type(array) is not getattr(sys.modules["pandas"].arrays, name, None):
        raise NotPlain
    if name in _NULLABLE:
        dtype = array.dtype.numpy_dtype
        numbers = array.to_numpy(dtype=dtype, na_value=dtype.type(0))
        return packed(name, arrays.pack(numbers), arrays.pack(array.isna()))
    if name == "DatetimeArray":
        return packed(name, arrays.pack(array.asi8.view(f"M8[{array.unit}]")), _zone(array.tz))
    if name in ("TimedeltaArray", "NumpyExtensionArray"):
        return packed(name, arrays.pack(array.to_numpy()))
    if name == "PeriodArray":
        return packed(name, arrays.pack(array.asi8), array.freqstr)
    if name == "SparseArray" and array.kind == "integer" and len(array) <= MAX_ITEMS:
        if array.sp_values.dtype.kind not in _SPARSE_KINDS:
            raise NotPlain
        stored = map(arrays.pack, (array.sp_index.indices, array.sp_values))
        return packed(name, len(array), *stored, array.fill_value)
    if name == "IntervalArray":
        return packed(
            name, pack_array(array.left.array), pack_array(array.right.array), array.closed
        )
    raise NotPlain


def _pack_strings(array: Any) -> Packed:
    """A linked column is taken apart for every message, so that is skipped while it is the same.

    Arrow's storage is replaced on any change. In numpy's, the bytes are the strings' addresses.
    """
    in_arrow = hasattr(array, "_pa_array")
    stored = array._pa_array if in_arrow else array._ndarray
    before, result = _packed_strings.get(id(array), (None, None))
    if result and (before is stored if in_arrow else before.tobytes() == stored.tobytes()):
        return result
    if not result:
        weakref.finalize(array, _packed_strings.pop, id(array))
    cells = tuple(array.to_numpy(dtype=object, na_value=None))
    missing_is_na = array.dtype.na_value is sys.modules["pandas"].NA
    result = packed("strings", array.dtype.storage, missing_is_na, cells)
    _packed_strings[id(array)] = stored if in_arrow else stored.copy(), result
    return result


def assemble(parts: list[Any]) -> Any:
    import numpy

    pandas = importlib.import_module("pandas")
    match parts:
        case ["NA"]:
            return pandas.NA
        case ["NaT"]:
            return pandas.NaT
        case ["Timestamp", numpy.datetime64() as moment, None | datetime.tzinfo() as zone]:
            return _in_zone(pandas.Timestamp(moment), zone)
        case ["Timedelta", numpy.timedelta64() as span]:
            return pandas.Timedelta(span)
        case ["Period", int(ordinal), str(frequency)] if _FREQUENCY.fullmatch(frequency):
            return pandas.Period(ordinal=ordinal, freq=frequency)
        case ["Interval", left, right, str(closed)]:
            return pandas.Interval(left, right, closed)
        case ["DateOffset", int(count), tuple(steps)] if _are_steps(steps):
            return pandas.DateOffset(count, **dict(steps))
        case ["offset", str(frequency)] if _FREQUENCY.fullmatch(frequency):
            return pandas.tseries.frequencies.to_offset(frequency)
    return _assemble_array(pandas, parts)


def _assemble_array(pandas: Any, parts: list[Any]) -> Any:
    match parts:
        case ["strings", str(storage), bool(missing_is_na), tuple(cells)]:
            require(all(cell is None or isinstance(cell, str) for cell in cells), "a string")
            return pandas.array(list(cells), dtype=_string_dtype(pandas, storage, missing_is_na))
        case [str(name), numbers, mask] if name in _NULLABLE:
            require(is_array(numbers, _NULLABLE[name], 1) and is_array(mask, "b", 1), "a column")
            return getattr(pandas.arrays, name)(numbers, mask.view("u1") != 0)
        case ["DatetimeArray", moments, None | datetime.tzinfo() as zone]:
            require(is_array(moments, "M", 1), "a column")
            return _in_zone(pandas.DatetimeIndex(moments), zone).array.copy()
        case ["TimedeltaArray", spans] if is_array(spans, "m", 1):
            return pandas.array(spans)
        case ["NumpyExtensionArray", values] if is_array(values, "biufcOSU", 1):
            return pandas.arrays.NumpyExtensionArray(values)
        case ["PeriodArray", ordinals, str(frequency)] if _FREQUENCY.fullmatch(frequency):
            require(is_array(ordinals, "i", 1), "a column")
            return pandas.arrays.PeriodArray(ordinals, dtype=pandas.PeriodDtype(frequency))
        case ["SparseArray", int(length), places, values, fill] if 0 <= length <= MAX_ITEMS:
            require(is_array(places, "i", 1) and is_array(values, _SPARSE_KINDS, 1), "a column")
            # The index checks its places, and must have a copy that no later message can change.
            index = pandas._libs.sparse.IntIndex(length, places.astype("int32"))
            require(len(places) == len(values), "a column")
            dtype = pandas.SparseDtype(values.dtype, fill)
            return pandas.arrays.SparseArray(values, sparse_index=index, dtype=dtype)
        case ["IntervalArray", left, right, str(closed)] if is_column(left) and is_column(right):
            return pandas.arrays.IntervalArray.from_arrays(left, right, closed)
    raise WireError("the message holds a pandas value of no known kind")


def _in_zone(moments: Any, zone: datetime.tzinfo | None) -> Any:
    """Aware times cross in UTC, where no hour comes twice."""
    return moments if zone is None else moments.tz_localize(datetime.timezone.utc).tz_convert(zone)


def _string_dtype(pandas: Any, storage: str, missing_is_na: bool) -> Any:
    require(storage in ("python", "pyarrow", "pyarrow_numpy"), "a dtype")
    if not missing_is_na:
        with contextlib.suppress(TypeError):  # Before pandas 2.3, the storage alone decides this.
            return pandas.StringDtype(storage, na_value=sys.modules["numpy"].nan)
    return pandas.StringDtype(storage)


def is_column(value: Any) -> bool:
    """Whether a part is an array that pandas can take as it is."""
    extension = sys.modules["pandas"].api.extensions.ExtensionArray
    return issubclass(type(value), extension) or is_array(value, "biufcOS", 1)
