"""Library data crosses by value, and changes to it come back."""

import contextlib
import datetime
import random
import subprocess
import sys
import warnings
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import pandas as frames
from scipy import sparse

from autograder import wire
from autograder.values.comparing import Comparison
from autograder.values.showing import describe
from autograder.wire import codec
from autograder.wire.standard import Packed

from support import PROJECT, environment, needs_torch

DAYS = pd.date_range("2024-03-30", periods=3, tz="Europe/Paris", name="day")
INDEXES = [
    pd.RangeIndex(10, 4, -2, name="n"),
    pd.Index([3, 1, 1], dtype="int32"),
    pd.Index(["a", None, "c"]),
    pd.Index(["a", "b", "c"], dtype=object),
    pd.Index([1, "b", (2, 3)], dtype=object, tupleize_cols=False),
    pd.Index([1, None, 3], dtype="Int64"),
    pd.MultiIndex.from_arrays([["a", "a", None], DAYS], names=["k", ("x", 1)]),
    DAYS,
    pd.date_range("2024-11-03 00:30", periods=3, freq="h", tz=ZoneInfo("America/New_York")),
    pd.date_range("2024-01-31", periods=3, freq="2ME", unit="s"),
    pd.date_range("2024-01-01", periods=3, freq=pd.DateOffset(months=1), tz="UTC"),
    pd.to_datetime(["2024-01-01", None, "2020-05-05"]),
    pd.timedelta_range("1D", periods=3, freq="90min"),
    pd.period_range("2024Q1", periods=3, freq="Q-MAR"),
    pd.interval_range(0, 3, closed="left"),
    pd.CategoricalIndex(["b", None, "a"], categories=["b", "a", "z"], ordered=True),
]
COLUMNS = [
    *(pd.Series([1, 0, 1], dtype=dtype) for dtype in ("i1", "u8", "f2", "c16", "?", object)),
    *(pd.Series([1, None, 0], dtype=dtype) for dtype in ("UInt8", "Float32", "boolean")),
    *(pd.Series(["a", None, "é"], dtype=dtype) for dtype in (None, object, "string", "category")),
    pd.Series([[1], {"a": 2}, pd.Timestamp(0)]),
    pd.Series([datetime.datetime(2024, 1, 1)] * 3, dtype=object),
    pd.Series(pd.cut([1, 5, 9], 2)),
    *(pd.Series(pd.arrays.SparseArray(each)) for each in ([0, 2, 0], [np.nan, 1, 2], [False] * 3)),
    *(pd.Series(index) for index in INDEXES[7:]),
]
WIDE = pd.concat(COLUMNS, axis=1).set_axis(INDEXES[6])
WIDE.attrs["source"] = "survey"
TABLES = [
    *INDEXES,
    *COLUMNS,
    *(pd.Series([1.5, np.nan, 2], index, name=("a", 1)) for index in INDEXES),
    *(pd.DataFrame(np.eye(3), index, index) for index in INDEXES),
    *(column.array for column in COLUMNS),
    WIDE,
    WIDE.iloc[:0],
    WIDE.iloc[:, :0],
    WIDE.iloc[::-2, 3:9].set_axis(list("aabbcc"), axis=1),
    WIDE.dtypes,
    pd.DataFrame(),
]
SCALARS = [
    *(pd.NA, pd.NaT, DAYS[2], INDEXES[8][2], pd.Timestamp("2024-01-01 00:00:00.000000001")),
    *(pd.Timedelta(5, "ns"), pd.Period("2024-05"), pd.Interval(DAYS[0], DAYS[1], "both")),
    *(pd.offsets.Week(2, weekday=1), DAYS[2].to_pydatetime(), np.datetime64("2024-01")),
    *(np.timedelta64(3, "h"), np.dtype("f4"), np.str_(""), np.ma.masked, pd.Int8Dtype()),
]
RECORDS = np.array([(1, "a", [1, 2])] * 2, [("n", "i4"), ("o", "O"), ("v", "f8", (2,))])
ARRAYS = [
    np.array([[1, "a"], [None, (2, 3)]], object),
    np.array(["2024-01-01", "NaT"], "M8[D]"),
    RECORDS,
    RECORDS.view(np.recarray),
    np.eye(2).view(np.matrix),
    np.ma.array([1, 2, 3], "i1", mask=[0, 1, 0]),
    np.ma.array([[1.5, 2]], fill_value=-1, hard_mask=True),
]
DENSE = np.array([[0, 1.5, 0, 0], [2, 0, 0, 3]])
MATRICES = [
    getattr(sparse, f"{format}_{kind}")(dense)
    for format in ("csr", "csc", "bsr", "coo", "dia", "lil", "dok")
    for kind, dense in (("matrix", DENSE), ("array", DENSE.astype("i2")), ("array", DENSE * 0))
]
EVERYTHING = [*TABLES, *SCALARS, *ARRAYS, *MATRICES]


def name(value):
    return type(value).__name__


def crossed(value):
    return wire.loads(wire.dumps(value))


def assert_identical(back, value):
    assert type(back) is type(value)
    if isinstance(value, pd.DataFrame):
        pd.testing.assert_frame_equal(back, value, check_exact=True)
        assert_identical(back.index, value.index)
        assert_identical(back.columns, value.columns)
        assert back.attrs == value.attrs
    elif isinstance(value, pd.Series):
        pd.testing.assert_series_equal(back, value, check_exact=True)
        assert_identical(back.index, value.index)
    elif isinstance(value, pd.Index):
        pd.testing.assert_index_equal(back, value, exact=True)
        assert getattr(back, "freq", None) == getattr(value, "freq", None)
    elif sparse.issparse(value):
        assert (back.dtype, back.toarray().tolist()) == (value.dtype, value.toarray().tolist())
    else:
        assert repr(back) == repr(value)


class Sides:
    """A test's side and a worker's side of one conversation."""

    def __init__(self):
        self.test = wire.Shared(None, lambda reference: f"handle to {reference}")
        self.worker = wire.Shared(name, None)
        self.worker.begin(-1 << 32)

    def call(self, function, *args):
        result = function(*self.worker.loads(self.test.dumps(args)))
        return self.test.loads(self.worker.dumps(result))


@pytest.mark.parametrize("value", EVERYTHING, ids=name)
def test_library_data_comes_back_identical(value):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        back, copy = crossed(value), wire.Shared(None, None).write(value).read()
        assert Comparison().difference(back, value) is None
        assert len(describe(back).splitlines()) == 1
    assert_identical(back, value)
    assert_identical(copy, value)


@pytest.mark.parametrize("value", EVERYTHING, ids=name)
def test_a_value_that_is_left_alone_is_not_sent_again(value):
    sides, kept = Sides(), []
    sides.call(kept.append, value)
    assert len(sides.test.dumps(None)) == len(sides.worker.dumps(None)) == len(wire.dumps((None,)))


@settings(max_examples=40)
@given(
    frames.data_frames(
        [frames.column(dtype, dtype=dtype) for dtype in ("i2", "f8", "?", "M8[ns]", "m8[ns]")]
        + [frames.column("text", st.none() | st.text(), object)],
        index=frames.range_indexes(max_size=5) | frames.indexes(dtype="f8", max_size=5),
    )
)
def test_generated_frames_come_back_identical(frame):
    assert_identical(crossed(frame), frame)


def test_damaged_messages_give_usable_data_or_a_wire_error():
    chance, read = random.Random(0), 0
    for value in EVERYTHING:
        for _ in range(25):
            data = bytearray(wire.dumps(value))
            data[chance.randrange(len(data))] = chance.choice([0, 1, 2, 3, 127, 255, *b"NTFPnalt"])
            with contextlib.suppress(wire.WireError):
                back = wire.loads(bytes(data))
                assert not sparse.issparse(back) or back.tocsr().shape == back.shape
                read += 1
    assert 100 < read < 20 * len(EVERYTHING)


def with_part(value, position, part):
    """The message for a value, with one of its parts replaced."""
    tag, parts = codec.take_apart(value)
    return wire.dumps(Packed(tag, [*parts[:position], part, *parts[position + 1 :]]))


CSR, LEVELS = sparse.csr_matrix(DENSE), pd.MultiIndex.from_arrays([["a", "b"]])


@pytest.mark.parametrize(
    ("value", "position", "good", "bad"),
    [
        (CSR, 0, "csr_array", "load_npz"),
        (CSR, 1, (2, 400), (2, 1 << 40)),
        (CSR, 3, np.array([3, 0, 3]), np.array([4, 0, 3])),
        (CSR, 3, np.array([0, 0, 3]), np.array([-1, 0, 3])),
        (CSR, 4, np.array([0, 0, 0]), np.array([0, 3, 0])),
        (CSR, 4, np.array([0, 3, 3]), np.array([0, 3, 9])),
        (CSR.tocoo(), 3, np.array([1, 1, 1]), np.array([1, 2, 1])),
        (CSR.tolil(), 3, ((1,), (0, 2)), ((1,), (0, 4))),
        (CSR.todok(), 3, ((0, 0), (0, 1), (1, 3)), ((0, 0), (0, 1), (2, 3))),
        (pd.Categorical(["a", "b"]), 1, np.array([-1, 1]), np.array([0, 257])),
        (LEVELS, 2, (np.array([1, -1]),), (np.array([1, -2]),)),
        (pd.RangeIndex(3), 2, 1000, 10**15),
        (pd.DataFrame({"a": [1], "b": ["x"]}), 2, pd.Index([7]), pd.RangeIndex(10**6)),
        (pd.array([1, None]), 2, np.array([True, True]), np.array([True])),
        (np.array([None]), 1, (1, 1), (1 << 24, 1 << 24)),
        (RECORDS, 1, (2,), (1 << 30,)),
        (ZoneInfo("Asia/Tokyo"), 1, "Europe/Rome", "../../../etc/passwd"),
    ],
    ids=range(17),
)
def test_parts_that_a_library_would_trust_are_checked(value, position, good, bad):
    assert wire.loads(with_part(value, position, good)) is not None
    with pytest.raises(wire.WireError):
        wire.loads(with_part(value, position, bad))


def subclass(base):
    return type(base.__name__, (base,), {"__module__": base.__module__})


@pytest.mark.parametrize(
    "make",
    [
        lambda: subclass(pd.DataFrame)({"a": [1]}),
        lambda: subclass(pd.Series)([1]),
        lambda: subclass(sparse.csr_matrix)(DENSE),
        lambda: np.ma.array([1]).view(subclass(np.ma.MaskedArray)),
        lambda: pd.Series([1], [Sides()]),
        lambda: pd.Series(pd.arrays.SparseArray([1, 0], kind="block")),
        lambda: pd.bdate_range("2024-01-01", periods=2, freq="C", holidays=["2024-01-02"]),
        lambda: pd.DataFrame(np.zeros((5_000_000, 1))),
        lambda: pd.DataFrame(dict.fromkeys("ab", np.full(600_000, None))),
    ],
    ids=range(9),
)
def test_what_cannot_be_carried_exactly_stays_a_handle(make):
    result, rest = Sides().call(lambda: (make(), [1]))
    assert (result[:9], rest) == ("handle to", [1])


def in_place(statement):
    return lambda x: exec(statement, {"x": x, "np": np, "pd": pd})


@pytest.mark.filterwarnings("ignore")  # The libraries discourage some of these statements.
@pytest.mark.parametrize(
    ("value", "statement"),
    [
        (WIDE, "x['new'] = 1"),
        (WIDE, "x.iloc[0, 0] = 9"),
        (WIDE, "x.dropna(inplace=True); x.columns = x.columns[::-1]"),
        (WIDE, "x.index.names = ['p', 'q']; x.attrs.clear()"),
        (pd.Series([3, 1], name="a"), "x.sort_values(inplace=True); x.name = 'b'; x[7] = 0.5"),
        (pd.Index([1]), "x.name = 'a'"),
        (pd.Categorical(["a", "b"]), "x[0] = 'b'"),
        (ARRAYS[0], "x[0, 0] = 'b'"),
        (RECORDS, "x['v'] += 1"),
        (ARRAYS[5], "x[1] = 7; x[0] = np.ma.masked"),
        (np.ma.array([1.0, 2]), "x[0] = np.ma.masked; x.fill_value = 0"),
        *((CSR.asformat(format), "x *= 2") for format in ("csr", "coo", "dia", "lil", "dok")),
        *(
            (CSR.asformat(format), "x[0, 0] = 5; x.resize(3, 4)")
            for format in ("csc", "lil", "dok")
        ),
    ],
    ids=lambda each: each if isinstance(each, str) else name(each),
)
def test_a_change_in_place_comes_back(value, statement):
    passed, direct = crossed(value), crossed(value)
    Sides().call(in_place(statement), passed)
    in_place(statement)(direct)
    assert_identical(passed, direct)
    assert wire.dumps(passed) != wire.dumps(value)


def test_a_change_that_cannot_come_back_is_an_error():
    with pytest.raises(wire.WireError, match="DataFrame changed"):
        Sides().call(
            in_place("x['b'] = pd.arrays.SparseArray([1], kind='block')"), pd.DataFrame({"a": [1]})
        )


def test_indices_cannot_be_changed_once_they_have_been_checked():
    indices = np.array([0], "int64")
    parts = ("csr_matrix", (1, 1), np.ones(1), indices, np.array([0, 1]))
    sides = Sides()
    matrix = sides.test.loads(sides.worker.dumps(Packed(b"x", parts)))
    indices[0] = 1 << 40
    sides.test.loads(sides.worker.dumps(None))
    assert matrix.toarray().tolist() == [[1]] and matrix.indices.tolist() == [0]


def test_each_change_to_a_column_of_text_is_seen():
    sides, kept, frame = Sides(), [], pd.DataFrame({"a": pd.array(["x", None], dtype="string")})
    sides.call(kept.append, frame)
    for row, text in [(0, "y"), (1, "z"), (0, "x")]:
        frame["a"].array[row] = text
        frame.loc[row, "a"] = text
        assert sides.call(lambda row=row: kept[0]["a"][row]) == text


def test_a_snapshot_of_a_table_is_not_changed_with_it():
    frame = pd.DataFrame({"a": [1], "b": [[2]]})
    sent = wire.Shared(None, None).write(frame)
    frame.loc[0, "a"] = 5
    frame.loc[0, "b"].append(3)
    assert sent.read().to_dict("list") == {"a": [1], "b": [[2]]}


def test_plain_python_imports_no_library():
    code = """
import collections, datetime, sys
from autograder import wire
from autograder.values import showing
value = [collections.defaultdict(list), datetime.datetime.now(datetime.timezone.utc), object()]
showing.describe(wire.Shared(str, str).loads(wire.Shared(str, str).dumps(value)))
print(sorted({"numpy", "pandas", "scipy", "torch", "zoneinfo"} & set(sys.modules)))
"""
    run = [sys.executable, "-c", code]
    assert subprocess.check_output(run, cwd=PROJECT, env=environment(), text=True) == "[]\n"


@needs_torch
def test_tensors_cross_with_their_dtype_shape_and_gradient():
    import torch

    leaf = torch.ones(2, requires_grad=True)
    (leaf * 3).sum().backward()
    grid = torch.arange(6).reshape(2, 3).T
    dtypes = torch.bool, torch.int8, torch.bfloat16, torch.float64, torch.complex64
    for tensor in (leaf, torch.tensor(1.5), torch.ones(0, 3), *map(grid.to, dtypes)):
        back = crossed(tensor)
        torch.testing.assert_close((back, back.grad), (tensor, tensor.grad), rtol=0, atol=0)
        assert (type(back), back.requires_grad) == (torch.Tensor, tensor.requires_grad)
    assert repr(crossed([grid.shape, grid.dtype])) == "[torch.Size([3, 2]), torch.int64]"
    assert repr(crossed(grid.max(0))) == repr(grid.max(0))
    held = Sides().call(lambda: (leaf * 2, torch.nn.Parameter(leaf), grid.to_sparse()))
    assert held == ("handle to Tensor", "handle to Parameter", "handle to Tensor")
    assert wire.loads(with_part(grid, 2, (6,))).shape == (6,)
    with pytest.raises(wire.WireError):
        wire.loads(with_part(grid, 2, (1 << 30, 1 << 30)))


@needs_torch
def test_changes_to_tensors_cross_in_both_directions():
    import torch

    sides, layer, graph = Sides(), torch.nn.Linear(2, 1, bias=False), []
    weights = sides.call(lambda: layer.weight.data)
    sides.call(lambda: None)
    weights.fill_(2)
    x = torch.ones(2, requires_grad=True)
    sides.call(lambda x: graph.append(layer(x * x).sum()), x)
    sides.call(lambda: None)
    sides.call(lambda: graph[0].backward())
    assert x.grad.tolist() == [4, 4]
    sides.call(lambda tensor: tensor.add_(1).squeeze_(), weights)
    assert weights.tolist() == [3, 3]
