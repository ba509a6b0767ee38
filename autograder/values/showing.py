"""How values are shown in feedback: briefly, on one line, and without running student code."""

from __future__ import annotations

import reprlib
import sys
from collections import OrderedDict, defaultdict
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

_ROWS, _COLUMNS = 5, 4  # How much of a table is shown.
ONE_COLUMN = ("Series", "Index", "pandas array")
_DICT_VALUES: tuple[type, ...] = (type({}.values()), type(OrderedDict().values()))
_LIBRARY_KINDS = (
    ("numpy", "ndarray", "array"),
    ("pandas", "DataFrame", "DataFrame"),
    ("pandas", "Series", "Series"),
    ("pandas", "Index", "Index"),
    ("pandas.api.extensions", "ExtensionArray", "pandas array"),
    ("scipy.sparse", "spmatrix", "sparse matrix"),
    ("scipy.sparse", "sparray", "sparse matrix"),
    ("torch", "Tensor", "tensor"),
)


def library_kind(value: Any) -> str | None:
    """What feedback calls an array, a table or a tensor. It is None for anything else."""
    for module, name, kind in _LIBRARY_KINDS:
        if issubclass(type(value), getattr(sys.modules.get(module), name, ())):
            return kind
    return None


def is_handle(value: Any) -> bool:
    """Whether a value stands for an object that is not plain data."""
    return hasattr(type(value), "_gradepack")


def is_dict_values(value: Any) -> bool:
    return type(value) in _DICT_VALUES


def tensor_numbers(tensor: Any) -> Any:
    """A tensor's numbers as an array. numpy has no bfloat16, and float32 holds those exactly."""
    tensor = tensor.float() if str(tensor.dtype) == "torch.bfloat16" else tensor
    return (tensor.to_dense() if tensor.is_sparse else tensor).numpy(force=True)


class _Brief(reprlib.Repr):
    def __init__(self) -> None:
        super().__init__()
        self.maxlist = self.maxtuple = self.maxset = self.maxdict = 8
        self.maxstring = self.maxother = 200
        self.maxlevel = 3

    def repr1(self, x: Any, level: int) -> str:
        try:
            return self._any_value(x, level)
        except Exception:  # pandas cannot print a date in the year 20000, for example.
            return f"<{type(x).__name__} object>"

    def _any_value(self, x: Any, level: int) -> str:
        if is_handle(x):  # A handle's class has the name of the student's class.
            return f"<{x._gradepack.kind} object>"
        if kind := library_kind(x):
            return self._library_value(kind, x, level) if level > 0 else f"<{kind}>"
        if is_dict_values(x):
            return f"dict_values({self.repr1(list(islice(x, self.maxlist + 1)), level)})"
        if type(x) is defaultdict or type(x) is OrderedDict:
            return f"{type(x).__name__}({self._pairs(x.items(), len(x), self.maxdict, level)})"
        numpy = sys.modules.get("numpy")
        if numpy and issubclass(type(x), numpy.generic):
            if x.dtype.kind in "Mm":
                return str(x)
            x = float(str(x)) if x.dtype.kind == "f" else x.item()  # float32's 0.1 stays 0.1.
        if issubclass(type(x), int) and x.bit_length() > 1000:
            return f"an integer of {x.bit_length():,} bits"
        return f"{x:.10g}" if issubclass(type(x), float) and x % 1 else super().repr1(x, level)

    def repr_Record(self, x: Any, level: int) -> str:
        """A named tuple crosses without its class, so only its fields can be named."""
        fields = islice(zip(x._fields, x, strict=True), self.maxtuple if level > 0 else 0)
        shown = [f"{name[:40]}={self.repr1(value, level - 1)}" for name, value in fields]
        return f"({_listed(shown, len(x))})"

    def repr_Timestamp(self, x: Any, level: int) -> str:
        return str(x).removesuffix(" 00:00:00")

    def _library_value(self, kind: str, x: Any, level: int) -> str:
        if kind == "array":
            return self._array(x, level)
        if kind == "tensor":
            return f"tensor({self._array(tensor_numbers(x), level)})"
        if kind == "sparse matrix":
            return self._sparse(x, level)
        if kind == "DataFrame":
            return self._frame(x, level)
        if kind == "Series":
            return f"Series({self._column(x, level)}{self._labels(x.index, level)})"
        return f"{'Index' if kind == 'Index' else type(x).__name__}({self._column(x, level)})"

    def _array(self, array: Any, level: int) -> str:
        numpy = sys.modules["numpy"]
        if type(array).__name__ == "MaskedConstant":
            return "masked"
        options = {"precision": 6, "threshold": 20, "edgeitems": 2, "suppress_small": True}
        if type(array).__name__ == "MaskedArray" and not array.dtype.names:
            text = self.repr1(_masked_corner(array), level + 1).replace("None", "--")
        else:
            cells = {"object": lambda cell: self.repr1(cell, level - 1)}
            text = numpy.array2string(
                numpy.asarray(array), separator=", ", formatter=cells, **options
            )
        text = " ".join(text.split())[:400]
        return text.replace("[ ", "[").replace(" ,", ",").replace(" ]", "]")

    def _sparse(self, matrix: Any, level: int) -> str:
        stored = matrix.tocoo()
        coordinates = getattr(stored, "coords", None) or (stored.row, stored.col)
        entries = zip(zip(*coordinates, strict=True), stored.data, strict=True)
        return f"{type(matrix).__name__}({self._pairs(entries, stored.nnz, _ROWS, level)})"

    def _frame(self, frame: Any, level: int) -> str:
        columns = [
            f"{self.repr1(label, level - 1)}: {self._column(frame.iloc[:, number], level)}"
            for number, label in enumerate(frame.columns[:_COLUMNS])
        ]
        listed = _listed(columns, frame.shape[1])
        return f"DataFrame({{{listed}}}{self._labels(frame.index, level)})"

    def _column(self, column: Any, level: int) -> str:
        cells = [_cut(self.repr1(cell, level - 1)) for cell in first_cells(column, _ROWS)]
        return f"[{_listed(cells, len(column))}]"

    def _labels(self, index: Any, level: int) -> str:
        is_default = type(index).__name__ == "RangeIndex" and (index.start, index.step) == (0, 1)
        return "" if is_default else f", index={self._column(index, level)}"

    def _pairs(self, pairs: Any, count: int, limit: int, level: int) -> str:
        """Unlike a dict's items, these are shown in their own order."""
        shown = [
            f"{self.repr1(key, level - 1)}: {self.repr1(value, level - 1)}"
            for key, value in islice(pairs, limit if level > 0 else 0)
        ]
        return f"{{{_listed(shown, count)}}}"


def first_cells(column: Any, count: int) -> Any:
    """The first values of a Series, an index or a pandas array, whatever its labels are."""
    return getattr(column, "iloc", column)[:count]


def _masked_corner(array: Any) -> Any:
    """Enough of a masked array to show, as lists with None for what is masked."""
    return array[(*[slice(9)] * array.ndim, ...)].tolist()


def _listed(shown: list[str], count: int) -> str:
    return ", ".join([*shown, "..."] if count > len(shown) else shown)


def _cut(text: str) -> str:
    return text if len(text) <= 40 else f"{text[:37]}..."


show = _Brief().repr


def show_cell(value: Any) -> str:
    return _cut(show(value))


def describe(value: Any) -> str:
    """A value with its kind, for when the kind is what is wrong."""
    if value is None:
        return "None"
    if kind := library_kind(value):
        size = f"shape {tuple(value.shape)}"
        if kind in ONE_COLUMN:
            size = f"length {len(value)}"
        return f"{with_article(kind)} of {size}, {show(value)}"
    if issubclass(type(value), tuple | list | dict | set):
        kind = "tuple" if isinstance(value, tuple) else type(value).__name__
        return f"{with_article(kind)} of length {len(value)}, {show(value)}"
    return show(value)


def with_article(noun: str) -> str:
    return f"an {noun}" if noun[0] in "aeiouAEIOU" else f"a {noun}"


def call(name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> str:
    parts = [*map(_argument, args), *(f"{key}={_argument(value)}" for key, value in kwargs.items())]
    return f"{name}({', '.join(parts)})"


def pointer(name: str, defined_at: tuple[str, int] | None) -> str:
    """A line that tells the student where a function is."""
    return f"\nYour {name} begins at {defined_at[0]}, line {defined_at[1]}." if defined_at else ""


def _argument(value: Any) -> str:
    """The corner of a large table would not let a student repeat the call, and hides the rest."""
    text = show(value)
    is_large = library_kind(value) == "DataFrame" and len(value) > _ROWS and len(text) > 150
    return f"<DataFrame of shape {value.shape}>" if is_large else text
