"""How an array, a tensor or a sparse matrix differs from the expected one of its shape."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

from autograder.proxy.values import library_kind, show, tensor_numbers

Agree = Callable[[Any, Any], bool]  # It compares two cells that may be any objects.

# torch.testing.assert_close allows this much: the larger of its relative and absolute tolerances.
_ROUNDING_ERRORS = {
    "torch.float32": 1e-5,
    "torch.complex64": 1e-5,
    "torch.float16": 1e-3,
    "torch.bfloat16": 1.6e-2,
}


def rounding_error(value: Any) -> float:
    """How far apart two correct computations can end, in a tensor of low precision."""
    return _ROUNDING_ERRORS.get(str(value.dtype), 0) if library_kind(value) == "tensor" else 0


def difference(actual: Any, expected: Any, tolerance: float, agree: Agree) -> str | None:
    kind = library_kind(expected)
    if kind == "sparse matrix":
        found = _first_in_sparse(actual, expected, tolerance, agree)
    elif kind == "tensor":
        ours, theirs = tensor_numbers(actual), tensor_numbers(expected)
        found = _first(ours, theirs, exact_for_integers(ours, theirs, tolerance), agree)
    else:
        found = _first(actual, expected, tolerance, agree)
    if not found:
        return None
    at, has, wanted = found
    detail = f" At index {list(at)} it has {show(has)} for {show(wanted)}."
    unseen = show(actual) == show(expected) or "..." in show(expected)
    return f"{show(actual)}; expected {show(expected)}.{detail if unseen else ''}"


def exact_for_integers(actual: Any, expected: Any, tolerance: float) -> float:
    """pandas and torch compare integers exactly, since a large one is often an identifier."""
    return 0 if {actual.dtype.kind, expected.dtype.kind} <= set("biu") else tolerance


def _first(actual: Any, expected: Any, tolerance: float, agree: Agree) -> tuple[Any, ...] | None:
    """The index of the first cell that differs, and the two values there."""
    import numpy

    same = same_cells(numpy.asarray(actual), numpy.asarray(expected), tolerance, agree)
    if any(type(each) not in (numpy.ndarray, numpy.matrix) for each in (actual, expected)):
        ours, theirs = _masked_cells(actual), _masked_cells(expected)
        same = numpy.where(ours | theirs, ours & theirs, same)
    if same.all():
        return None
    at = tuple(map(int, numpy.unravel_index(same.argmin(), same.shape)))
    return at, actual[at], expected[at]


def _masked_cells(array: Any) -> Any:
    """A record counts as masked when all its fields are."""
    import numpy

    return numpy.broadcast_to(getattr(array, "recordmask", False), array.shape)


def same_cells(actual: Any, expected: Any, tolerance: float, agree: Agree) -> Any:
    """For two arrays of one shape, an array that says which cells agree."""
    import numpy

    kinds = {actual.dtype.kind, expected.dtype.kind}
    if kinds <= set("biu") and not tolerance:
        return numpy.asarray(actual == expected)
    if kinds <= set("biufc"):
        with numpy.errstate(all="ignore"):
            return numpy.asarray(numpy.isclose(actual, expected, tolerance, tolerance, True))
    if kinds in ({"M"}, {"m"}):
        return (actual == expected) | (numpy.isnat(actual) & numpy.isnat(expected))
    if kinds in ({"U"}, {"S"}):
        return actual == expected
    if kinds == {"V"} and actual.dtype.names != expected.dtype.names:
        return numpy.zeros(expected.shape, bool)
    pairs = zip(actual.flat, expected.flat, strict=True)
    same = ((type(a) is type(b) is str and a == b) or agree(a, b) for a, b in pairs)
    return numpy.fromiter(same, bool, expected.size).reshape(expected.shape)


def _first_in_sparse(
    actual: Any, expected: Any, tolerance: float, agree: Agree
) -> tuple[Any, ...] | None:
    """The format does not matter, and a stored zero is the same as none. Nothing is made dense."""
    import numpy

    entries = _entries(actual), _entries(expected)
    places = numpy.union1d(entries[0][0], entries[1][0])
    rows = [numpy.zeros(len(places), numbers.dtype) for _, numbers in entries]
    for row, (where, numbers) in zip(rows, entries, strict=True):
        numpy.add.at(row, numpy.searchsorted(places, where), numbers)  # Repeats add up.
    if not (found := _first(rows[0], rows[1], tolerance, agree)):
        return None
    return tuple(map(int, numpy.unravel_index(places[found[0]], expected.shape))), *found[1:]


def _entries(matrix: Any) -> tuple[Any, Any]:
    """Each stored number's place, counted along the rows, and the numbers."""
    import numpy

    stored = importlib.import_module("scipy.sparse").coo_array(matrix)
    coordinates = getattr(stored, "coords", None) or (stored.row, stored.col)
    return numpy.ravel_multi_index(coordinates, matrix.shape), stored.data
