"""pandas' DataFrames, Series, indexes and categoricals."""

from __future__ import annotations

import contextlib
import importlib
import sys
from typing import Any

from autograder.wire import arrays, columns
from autograder.wire.arrays import are_indices, is_array
from autograder.wire.columns import is_column, packed
from autograder.wire.parts import MAX_BYTES, NotPlain, Packed, require

TAG = columns.TAG

_MAX_COLUMNS = 10_000  # This is for columns that cross one by one, which takes time.
_INDEXES = ("Index", "CategoricalIndex", "IntervalIndex", "PeriodIndex")
_INDEXES_WITH_FREQUENCY = ("DatetimeIndex", "TimedeltaIndex")
_LABEL_MODULES = ("builtins", "datetime", "decimal", "fractions", "pathlib", "numpy", "pandas")


def take_apart(value: Any) -> Packed:
    pandas, kind = sys.modules["pandas"], type(value)
    if kind is pandas.DataFrame:
        axes = _pack_index(value.index), _pack_index(value.columns)
        return packed("DataFrame", _pack_cells(value), *axes, *_settings(value))
    if kind is pandas.Series:
        labels = _pack_index(value.index), _label(value.name)
        return packed("Series", _pack_column(value), *labels, *_settings(value))
    if isinstance(value, pandas.Index):
        return _pack_index(value)
    if isinstance(value, pandas.api.extensions.ExtensionArray):
        return _pack_array(value)
    if isinstance(value, pandas.api.extensions.ExtensionDtype):
        if (empty := pandas.array([], dtype=value)).dtype != value:
            raise NotPlain
        return packed("dtype", _pack_array(empty))
    return columns.pack_scalar(value)


def _settings(table: Any) -> tuple[Any, ...]:
    return tuple(table.attrs.items()), table.flags.allows_duplicate_labels


def _pack_cells(frame: Any) -> Any:
    """Numbers of one dtype go as one array, and anything else as a tuple of columns."""
    import numpy

    dtypes = frame.dtypes.tolist()
    if len(frame) * sum(getattr(dtype, "itemsize", 8) for dtype in dtypes) > MAX_BYTES:
        raise NotPlain
    if len(set(dtypes)) == 1 and isinstance(dtypes[0], numpy.dtype) and dtypes[0].kind in "biufc":
        return arrays.pack(frame.to_numpy().T)
    if len(dtypes) > _MAX_COLUMNS:
        raise NotPlain
    # Making a Series of each column would take several times as long.
    return tuple(map(_pack_column, frame._iter_column_arrays()))


def _pack_column(column: Any) -> Packed:
    """Take apart the values of a Series, an index or a DataFrame's column."""
    import numpy

    if isinstance(column.dtype, numpy.dtype) and column.dtype.kind not in "Mm":
        return arrays.pack(numpy.asarray(column))
    return _pack_array(getattr(column, "array", column))


def _pack_array(array: Any) -> Packed:
    if type(array) is sys.modules["pandas"].Categorical:
        categories = _pack_index(array.categories)
        return packed("Categorical", arrays.pack(array.codes), categories, bool(array.ordered))
    return columns.pack_array(array)


def _pack_index(index: Any) -> Packed:
    name = type(index).__name__
    if type(index) is not getattr(sys.modules["pandas"], name, None) or len(index) > MAX_BYTES:
        raise NotPlain
    names = tuple(map(_label, index.names))
    if name == "RangeIndex":
        return packed(name, index.start, index.stop, index.step, *names)
    if name == "MultiIndex":
        codes = tuple(arrays.pack(sys.modules["numpy"].asarray(each)) for each in index.codes)
        return packed(name, tuple(map(_pack_index, index.levels)), codes, names)
    if name not in (*_INDEXES, *_INDEXES_WITH_FREQUENCY):
        raise NotPlain
    if index.dtype == object and set(map(type, index)) != {str}:
        _label(tuple(index))
    frequency = index.freq if name in _INDEXES_WITH_FREQUENCY else None
    step = None if frequency is None else columns.pack_scalar(frequency)
    return packed("Index", _pack_column(index), step, *names)


def _label(label: Any) -> Any:
    """pandas hashes and compares labels all the time, so a student's object cannot be one."""
    if issubclass(type(label), tuple | frozenset):
        for each in label:
            _label(each)
    elif callable(label) or type(label).__module__.partition(".")[0] not in _LABEL_MODULES:
        raise NotPlain
    return label


def assemble(parts: list[Any]) -> Any:
    pandas = importlib.import_module("pandas")
    match parts:
        case ["DataFrame", cells, index, header, tuple(attrs), bool(duplicates)]:
            require(_is_index(index) and _is_index(header), "an index")
            return _with_settings(_frame(pandas, cells, index, header), attrs, duplicates)
        case ["Series", values, index, name, tuple(attrs), bool(duplicates)]:
            require(is_column(values) and _is_index(index), "a Series")
            series = pandas.Series(values, index, dtype=values.dtype, name=name, copy=False)
            return _with_settings(series, attrs, duplicates)
        case ["RangeIndex", int(start), int(stop), int(step), name]:
            require(max(abs(start), abs(stop), abs(step)) < 1 << 63, "a range")
            require(len(range(start, stop, step)) <= MAX_BYTES, "a range")
            return pandas.RangeIndex(start, stop, step, name=name)
        case ["MultiIndex", tuple(levels), tuple(codes), tuple(names)]:
            for level, numbers in zip(levels, codes, strict=True):
                require(_is_index(level) and are_indices(numbers, -1, len(level)), "an index")
            copies = [each.copy() for each in codes]  # A forged message could change them later.
            return pandas.MultiIndex(levels, copies, names=names, verify_integrity=True)
        case ["Index", values, frequency, name] if is_column(values):
            return _index(pandas, values, frequency, name)
        case ["Categorical", codes, categories, bool(ordered)] if _is_index(categories):
            require(are_indices(codes, -1, len(categories)), "a categorical")
            return pandas.Categorical.from_codes(codes.copy(), categories, ordered)
        case ["dtype", array] if is_column(array):
            return array.dtype
    return columns.assemble(parts)


def _is_index(value: Any) -> bool:
    return issubclass(type(value), sys.modules["pandas"].Index)


def _frame(pandas: Any, cells: Any, index: Any, header: Any) -> Any:
    if is_array(cells, "biufc", 2):
        require(cells.shape == (len(header), len(index)), "a DataFrame")
        return pandas.DataFrame(cells.T, index, header, copy=False)
    require(type(cells) is tuple and len(cells) == len(header) <= _MAX_COLUMNS, "a DataFrame")
    require(all(is_column(each) and len(each) == len(index) for each in cells), "a column")
    # This constructor takes labels that repeat, and infers no other dtype for strings or dates.
    return pandas.DataFrame._from_arrays(list(cells), header, index, verify_integrity=False)


def _index(pandas: Any, values: Any, frequency: Any, name: Any) -> Any:
    index = pandas.Index(values, dtype=values.dtype, name=name, tupleize_cols=False)
    if frequency is not None:
        require(type(index).__name__ in _INDEXES_WITH_FREQUENCY, "an index")
        require(issubclass(type(frequency), pandas.offsets.BaseOffset), "a frequency")
        # pandas can leave an index with a frequency that its dates do not have, such as after
        # a change of the clocks. It refuses to set one like that, and the dates are what counts.
        with contextlib.suppress(ValueError):
            index.freq = frequency
    return index


def _with_settings(table: Any, attrs: Any, allows_duplicates: bool) -> Any:
    table.attrs = dict(attrs)
    table.flags.allows_duplicate_labels = allows_duplicates
    return table


def is_mutable(value: Any) -> bool:
    pandas = sys.modules["pandas"]
    kinds = pandas.DataFrame, pandas.Series, pandas.Index, pandas.api.extensions.ExtensionArray
    return isinstance(value, kinds)


def shares_memory(value: Any) -> bool:
    """An array may be a column's own. A part of a table is a copy, as it is in pandas 3."""
    return isinstance(value, sys.modules["pandas"].api.extensions.ExtensionArray)


def overwrite(target: Any, value: Any) -> None:
    pandas = sys.modules["pandas"]
    if isinstance(target, pandas.Index):
        target.names = value.names
        if type(target).__name__ in _INDEXES_WITH_FREQUENCY:
            target.freq = value.freq
    elif isinstance(target, pandas.DataFrame | pandas.Series):
        target._update_inplace(value)  # This is how pandas itself carries out `inplace=True`.
        if isinstance(target, pandas.Series):
            target.name = value.name
        _with_settings(target, value.attrs, value.flags.allows_duplicate_labels)
    else:
        target[:] = value
