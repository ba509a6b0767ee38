"""Running a visible test's set-up without the statements that hold hidden inputs."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import CodeType, FunctionType

from autograder.model import left_out
from autograder.model.bundle import Bundle
from autograder.model.text import decode


@contextlib.contextmanager
def in_force(bundle: Bundle, spans: Sequence[left_out.Span], kind: type | None) -> Iterator[None]:
    """Meanwhile, the methods of a class of tests run as if those statements were not there."""
    with contextlib.ExitStack() as stack:
        for method in _methods(kind) if spans and kind else ():
            code = method.__code__
            lines = {line for _, _, line in code.co_lines()}
            files = [file for file, first, last in spans if lines & {*range(first, last + 1)}]
            for file in {each for each in files if _is_from(code, bundle.assignment / each)}:
                text = decode((bundle.as_written / file).read_bytes())
                functions = _functions(left_out.without(spans, file, text), code.co_filename)
                stack.callback(setattr, method, "__code__", code)
                method.__code__ = functions[code.co_name, code.co_firstlineno]
        yield


def _is_from(code: CodeType, path: Path) -> bool:
    return Path(code.co_filename).resolve() == path.resolve()


def _methods(kind: type) -> list[FunctionType]:
    members = [member for each in kind.__mro__ for member in vars(each).values()]
    plain = [each.__func__ if type(each) is classmethod else each for each in members]
    return [each for each in plain if type(each) is FunctionType]


@functools.cache
def _functions(text: str, path: str) -> dict[tuple[str, int], CodeType]:
    """The code of each function in a text, by its name and line."""
    found = [compile(text, path, "exec", dont_inherit=True)]
    for code in found:
        found += [each for each in code.co_consts if isinstance(each, CodeType)]
    return {(code.co_name, code.co_firstlineno): code for code in found}
