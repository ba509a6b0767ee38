"""Calling one of our own functions on another Python.

An assignment may use syntax and packages that gradepack's own interpreter lacks, so whatever
parses or imports its code runs on the zip's. Arguments and results cross as JSON.
"""

from __future__ import annotations

import base64
import importlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar, cast

from autograder.model.errors import UserError

T = TypeVar("T")
# The folder that holds gradepack may hold its dependencies too, so it leaves the path at once.
_START = (
    "import sys; sys.path[:1] = [sys.argv[1]]; import autograder; del sys.path[0]; "
    "sys.path += sys.argv[3:]; from autograder.builder.remote import serve; serve(sys.argv[2])"
)


def call(
    python: Path, function: Callable[..., T], *arguments: object, extra_path: Sequence[Path] = ()
) -> T:
    """What `function` returns, or its UserError. Its module must be importable over there."""
    variables = {name: value for name, value in os.environ.items() if name[:6] != "PYTHON"}
    variables |= {"PYTHONHASHSEED": "0", "PYTHONUTF8": "1", "MPLBACKEND": "agg"}
    request = [function.__module__, function.__name__, arguments]
    with tempfile.TemporaryDirectory() as scratch:
        exchange = Path(scratch, "exchange.json")
        _write(exchange, request)
        command = [python, "-s", "-c", _START, Path(__file__).parents[2], exchange, *extra_path]
        status = subprocess.call(list(map(str, command)), env=variables, stdin=subprocess.DEVNULL)
        reply = _read(exchange)
    if status or not isinstance(reply, dict):
        raise UserError(f"{python} ended with status {status} while it read the assignment")
    if "error" in reply:
        raise UserError(reply["error"])
    return cast(T, reply["result"])


def serve(exchange: str) -> None:
    """Replace the request in a file with its reply."""
    module, name, arguments = _read(Path(exchange))
    function = getattr(importlib.import_module(module), name)
    sys.dont_write_bytecode = True  # Importing the assignment must leave its folders as they are.
    try:
        reply = {"result": function(*arguments)}
    except UserError as error:
        reply = {"error": str(error)}
    _write(Path(exchange), reply)


def _write(path: Path, value: object) -> None:
    def encode(item: object) -> dict[str, str]:
        if isinstance(item, bytes):
            return {"\0bytes": base64.b64encode(item).decode()}
        return {"\0path": os.fspath(cast(Path, item))}

    path.write_text(json.dumps(value, default=encode))


def _read(path: Path) -> Any:
    def decode(item: dict[str, Any]) -> object:
        if "\0bytes" in item:
            return base64.b64decode(item["\0bytes"])
        return Path(item["\0path"]) if "\0path" in item else item

    return json.loads(path.read_bytes(), object_hook=decode)
