"""Fuzz a reader of untrusted input with atheris. Usage: python -m scripts.fuzz wire|printed [FLAGS]

The flags are libFuzzer's, such as -max_total_time=120. Install atheris first. Where torch is
installed, its tensors are fuzzed too.
"""

import collections
import contextlib
import datetime
import importlib.util
import sys
import tempfile
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import atheris
import numpy

with atheris.instrument_imports(include=["autograder"]):
    from autograder import wire
    from autograder.values.printed import Printed
    from autograder.values.showing import describe

PRINTED = [b"a  b\n1  2.5e-3\n", b"SGD cost: 1,000 (exact)\nw = [1.\n -2]\ny = 1.5 - 2x"]


def plain_values() -> list[Any]:
    return [
        *({"a": (1, 2.5, 1j)}, [{b"x"}, None], collections.defaultdict(list, a=[1])),
        collections.OrderedDict(a=1).values(),
        datetime.datetime(2024, 1, 1, tzinfo=ZoneInfo("Asia/Tokyo")),
        *(numpy.eye(2), numpy.array(["a"]), numpy.int8(1), numpy.array([1, None])),
        numpy.ma.MaskedArray([1.0, 2.0], [False, True], fill_value=0),
        numpy.zeros(1, [("day", "M8[D]"), ("pair", "i2", (2,))]),
    ]


def library_values() -> list[Any]:
    pandas, sparse = map(importlib.import_module, ("pandas", "scipy.sparse"))
    days = pandas.date_range("2024-01-01", periods=2, tz="Europe/Paris")
    indexes = [
        days,
        days - days,
        pandas.period_range("2024", periods=2),
        pandas.interval_range(0, 2),
    ]
    indexes.append(pandas.MultiIndex.from_arrays([["a", "b"], [1, 2]]))
    dtypes = ("Int8", "category", "string", object)
    values = [*indexes, *(index[0] for index in indexes), pandas.DataFrame(numpy.eye(2))]
    values += [pandas.Series([1, None], dtype=dtype) for dtype in dtypes]
    values.append(pandas.DataFrame({"a": [1], "b": ["x"]}))
    formats = ("csr", "csc", "bsr", "coo", "dia", "lil", "dok")
    values += [sparse.csr_array(numpy.eye(2)).asformat(format) for format in formats]
    if importlib.util.find_spec("torch"):
        torch = importlib.import_module("torch")
        values += [torch.ones(2, 1, requires_grad=True), torch.tensor([True]), torch.eye(2).max(0)]
    return values


def messages() -> list[bytes]:
    """Each value comes twice, so that damage to the second is read as a change to the first."""
    values = [*plain_values(), *library_values()]
    pairs = [wire.Shared(str, str).dumps([value, value]) for value in values]
    sender, large = wire.Shared(str, str), held_value()
    sender.dumps(large)
    large["rows"][0].append(large["names"])
    return [*pairs, sender.dumps(large), sender.dumps(large["rows"])]


def held_value() -> dict[str, Any]:
    """Both sides hold this already, and it is large enough to cross again as its key alone."""
    return {"rows": [[1], *range(300)], "names": list("abcd"), "array": numpy.zeros(3)}


def read_message(data: bytes) -> None:
    shared = wire.Shared(str, lambda reference: object())
    held = shared.loads(wire.Shared(str, str).dumps(held_value()))
    try:
        value = shared.loads(data)
    except wire.WireError:
        return
    describe(value)
    with contextlib.suppress(wire.WireError):
        shared.dumps((value, held))


def read_output(data: bytes) -> None:
    labels, topics = {"cost": "cost|a", "weights": "w|y|b"}, {"exact": "exact", "sgd": "sgd"}
    printed = Printed(data.decode(errors="replace"), labels, topics, equations=True)
    printed.has_array("weights", [1, -2], "sgd")
    printed.has_number("cost", 1000)


if __name__ == "__main__":
    target, *flags = sys.argv[1:]
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(messages() if target == "wire" else PRINTED):
            Path(corpus, str(number)).write_bytes(seed)
        atheris.Setup([target, corpus, *flags], read_message if target == "wire" else read_output)
        atheris.Fuzz()
