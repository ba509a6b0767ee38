"""A stand-in for a test's body that has to fail, unless an assertion has been disabled."""

from __future__ import annotations

import sys
import unittest
from collections.abc import Callable, Collection, Iterator
from typing import Any

import pytest

from autograder.worker.testing import patches

# Each of these raises where a is less than b by far. The key is the name that a test would use.
_ON_TEST_CASE = {
    "fail": "()",
    "assertTrue": "(a == b)",
    "assertFalse": "(a != b)",
    "assertIsNone": "(a)",
    "assertIsNotNone": "(None)",
    "assertIn": "(a, [b])",
    "assertNotIn": "(a, [a])",
    "assertIsInstance": "(a, str)",
    "assertNotIsInstance": "(a, int)",
    "assertRegex": "(str(a), str(b))",
    "assertNotRegex": "(str(a), str(a))",
    "assertMultiLineEqual": "(str(a), str(b))",
    "assertTupleEqual": "((a,), (b,))",
    "assertSetEqual": "({a}, {b})",
    "assertDictEqual": "({a: a}, {a: b})",
    "assertRaises": "(ValueError, int, a)",
    "assertRaisesRegex": "(ValueError, str(b), int, a)",
    "assertWarns": "(Warning, int, a)",
    **dict.fromkeys(("assertEqual", "assertAlmostEqual", "assertIs"), "(a, b)"),
    **dict.fromkeys(("assertGreater", "assertGreaterEqual"), "(a, b)"),
    **dict.fromkeys(("assertLess", "assertLessEqual"), "(b, a)"),
    **dict.fromkeys(("assertNotEqual", "assertNotAlmostEqual", "assertIsNot"), "(a, a)"),
    **dict.fromkeys(("assertListEqual", "assertSequenceEqual", "assertCountEqual"), "([a], [b])"),
}
_NUMPY = "allclose equal array_equal almost_equal array_almost_equal"
# In these, m is the module that is named first.
_IN_MODULES = [
    ("pytest", "fail", "m.fail(str(a))"),
    ("pytest", "raises", "with m.raises(ValueError): pass"),
    ("pytest", "warns", "with m.warns(Warning): pass"),
    ("pytest", "approx", "assert a == m.approx(b)"),
    *((module, "isclose", "assert m.isclose(a, b)") for module in ("math", "numpy")),
    *(("numpy", name, f"assert m.{name}(a, b)") for name in ("allclose", "array_equal")),
    *(("numpy.testing", f"assert_{name}", f"m.assert_{name}(a, b)") for name in _NUMPY.split()),
    *(
        (
            "pandas",
            f"assert_{name}_equal",
            f"m.testing.assert_{name}_equal(*map(m.{kind}, [[a], [b]]))",
        )
        for name, kind in (("frame", "DataFrame"), ("series", "Series"), ("index", "Index"))
    ),
    ("torch", "assert_close", "m.testing.assert_close(a, b)"),
    ("torch", "allclose", "assert m.allclose(m.tensor(a), m.tensor(b))"),
    *(
        ("unittest.mock", f"assert_{name}", f"m.Mock().assert_{name}()")
        for name in ("called", "called_once", "called_with", "called_once_with", "any_call")
    ),
]
# A decoy takes these from its test, so that the two look alike.
_LOOKS = ("__name__", "__qualname__", "__module__", "__doc__", "__weight__", "__visibility__")
_FAILURES = (Exception, pytest.fail.Exception)


def body(item: Any, words: Collection[str], a: int, b: int) -> Callable[..., None]:
    """It tries each assertion that the tests mention, and returns if any of them lets it by."""

    def decoy(self: Any = None) -> None:
        for module, line in checks(words, isinstance(self, unittest.TestCase)):
            names = {"self": self, "a": a, "b": b, "m": sys.modules.get(module)}
            names |= {"__name__": item.module.__name__, "__file__": str(item.path)}
            code = patches.compile_as_test(line, item.path, item.config)
            try:
                exec(code.replace(co_name=item.originalname), names)
            except _FAILURES:
                continue
            return
        raise AssertionError(f"{a} != {b}")

    decoy.__code__ = decoy.__code__.replace(co_name=item.originalname, co_filename=str(item.path))
    for name in _LOOKS:
        if hasattr(item.function, name):
            setattr(decoy, name, getattr(item.function, name))
    return decoy


def checks(words: Collection[str], in_test_case: bool) -> Iterator[tuple[str, str]]:
    """Each line that has to fail, after the module that it calls m, if there is one."""
    yield "", "assert a == b"
    yield from ((module, line) for module, name, line in _IN_MODULES if name in words)
    for name, arguments in _ON_TEST_CASE.items():
        if in_test_case and name in words:
            yield "", f"self.{name}{arguments}"
