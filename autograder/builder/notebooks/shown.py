"""Writing the student's copy of a visible check. This runs in the zip's environment."""

from __future__ import annotations

import ast
import base64
import json
import pprint
from typing import Any

from autograder import wire
from autograder.builder.notebooks.self_check import self_check
from autograder.model.errors import UserError
from autograder.worker.notebooks.checks import last_expression

MAX_EXPECTED_SIZE = 20_000
_INDENT = "    "


def write_all(checks: list[dict[str, Any]]) -> list[str]:
    return [_write(**check) for check in checks]


def _write(
    where: str, header: dict[str, Any], weight: float | None, source: str, recorded: str | None
) -> str:
    """`recorded` is what the check's last expression gave, or its text, in the master's run."""
    expected = wire.loads(base64.b64decode(recorded)) if recorded else None
    lines: list[str | None] = header["shared_lines"]
    last = last_expression(source, ast.parse(source))
    body = "\n".join(line for line in lines if line is not None).strip("\n")
    try:
        tree = ast.parse(body)
    except SyntaxError:
        raise UserError(f"{where}: put GRADER ONLY blocks around whole statements") from None
    last = last_expression(body, tree) if last and lines[last.lineno - 1] is not None else None
    arguments = [_quoted(header["title"])]
    arguments += [f"hint={_quoted(header['hint'])}"] if header["hint"] else []
    arguments += [f"praise={_quoted(header['praise'])}"] if header["praise"] else []
    arguments += [f"shows={_quoted(str(expected))}"] if header["as_text"] else []
    if last and (header["as_text"] or header["leaderboard"]):
        body = _wrap(body, tree.body[-1], last, "show")
    elif last and header["as_score"]:
        body = _wrap(body, tree.body[-1], last, "earns", f"{weight or 0:g}")
    elif last and expected is not None:
        tolerance = [] if header["tolerance"] is None else [repr(header["tolerance"])]
        body = _wrap(body, tree.body[-1], last, "expect", _literal(expected, where), *tolerance)
    points = f" ({weight:g} point{'' if weight == 1 else 's'})" if weight else ""
    opening = f"# CHECK: {header['title']}{points}\nwith self_check({', '.join(arguments)}):\n"
    return opening + _indented(body)


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _literal(expected: Any, where: str) -> str:
    text = pprint.pformat(self_check.plain(expected), width=88, compact=True, sort_dicts=False)
    if len(text) > MAX_EXPECTED_SIZE:
        raise UserError(
            f"{where}: the value of this visible check takes over {MAX_EXPECTED_SIZE:,} characters "
            "to write into the student's notebook. Check a smaller part of it, or hide the check"
        )
    return text


def _wrap(body: str, statement: ast.stmt, value: ast.expr, method: str, *more: str) -> str:
    """Put a call of one of the helper's methods in place of the last statement."""
    lines = body.encode().split(b"\n")
    start = sum(len(line) + 1 for line in lines[: statement.lineno - 1]) + statement.col_offset
    end = sum(len(line) + 1 for line in lines[: (statement.end_lineno or 1) - 1])
    end += statement.end_col_offset or 0
    before, own, after = (
        body.encode()[a:b].decode() for a, b in ((0, start), (start, end), (end, None))
    )
    arguments = [f"({own})" if isinstance(value, ast.Tuple) else own, *more]
    call = f"self_check.{method}({', '.join(arguments)})"
    if "\n" in call or len(call) > 88:
        inner = "".join(f"{_indented(each)},\n" for each in arguments)
        call = f"self_check.{method}(\n{inner})"
    return before + call + after


def _indented(code: str) -> str:
    """The lines inside a string stay as they are."""
    strings = [n for n in ast.walk(ast.parse(code)) if isinstance(n, ast.Constant | ast.JoinedStr)]
    inside = {line for each in strings for line in range(each.lineno, each.end_lineno or 0)}
    lines = enumerate(code.split("\n"))
    return "\n".join(line if n in inside or not line else _INDENT + line for n, line in lines)
