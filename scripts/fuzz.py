"""Fuzz a reader of untrusted input with atheris. Usage: python -m scripts.fuzz wire|printed [FLAGS]

The flags are libFuzzer's, such as -max_total_time=120. Install atheris first.
"""

import contextlib
import sys
import tempfile
from pathlib import Path

import atheris
import numpy

with atheris.instrument_imports(include=["autograder"]):
    from autograder import wire
    from autograder.checks.printed import Printed
    from autograder.proxy import feedback

VALUES = [numpy.eye(2), numpy.array(["a"]), numpy.int8(1), {"a": (1, 2.5, 1j)}, [{b"x"}, None]]
SEEDS = {
    "wire": [wire.Shared(str, str).dumps([value, value]) for value in VALUES],
    "printed": [b"a  b\n1  2.5e-3\n", b"SGD cost: 1,000 (exact)\nw = [1.\n -2]\ny = 1.5 - 2x"],
}


def read_message(data: bytes) -> None:
    with contextlib.suppress(wire.WireError):
        feedback.describe(wire.Shared(str, lambda reference: reference).loads(data))


def read_output(data: bytes) -> None:
    labels, topics = {"cost": "cost|a", "weights": "w|y|b"}, {"exact": "exact", "sgd": "sgd"}
    printed = Printed(data.decode(errors="replace"), labels, topics, equations=True)
    printed.has_array("weights", [1, -2], "sgd")
    printed.has_number("cost", 1000)


if __name__ == "__main__":
    target, *flags = sys.argv[1:]
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(SEEDS[target]):
            Path(corpus, str(number)).write_bytes(seed)
        atheris.Setup([target, corpus, *flags], read_message if target == "wire" else read_output)
        atheris.Fuzz()
