"""Making sure that the starter holds no text of the solution or of a hidden test."""

from __future__ import annotations

import ast
import json
from collections.abc import Iterator, Sequence

from autograder.build.course import Source
from autograder.build.starter import text_of
from autograder.model.errors import UserError
from autograder.model.results import GradedTest
from autograder.model.text import decode

# Shorter text than this, without its white space, turns up by chance.
BLOCK_SIZE, LINE_SIZE = 16, 36


def check(
    source: Source,
    starter: dict[str, bytes],
    answers: dict[str, list[str]],
    checks: Sequence[GradedTest],
    supplied: dict[str, bytes],
) -> None:
    texts = {name: _text(name, data) for name, data in starter.items()}
    squeezed = {name: _squeeze(text) for name, text in texts.items()}
    # Given code may share a line with the solution, as long as it is code and not a comment.
    code = [text for name, text in texts.items() if name.endswith((".py", ".ipynb"))]
    given = {"".join(line.split()) for text in code for line in text.splitlines()}
    secrets = list(_hidden_tests(source, checks, supplied))
    for name, found in answers.items():
        for block in found:
            lines = [line for line in block.splitlines() if _squeeze(line)]
            long = [
                x
                for x in lines
                if len(_squeeze(x)) >= LINE_SIZE and "".join(x.split()) not in given
            ]
            runs = ["\n".join(lines[i : i + 4]) for i in range(len(lines) - 3)]
            secrets += [
                (f"a solution block of {source.solution / name}", x) for x in (block, *runs, *long)
            ]
    for origin, secret in secrets:
        for name, text in squeezed.items():
            if len(_squeeze(secret)) >= BLOCK_SIZE and _squeeze(secret) in text:
                first = secret.strip().splitlines()[0]
                raise UserError(f"the starter's {name} holds text from {origin}: {first[:80]}")


def _hidden_tests(
    source: Source, checks: Sequence[GradedTest], supplied: dict[str, bytes]
) -> Iterator[tuple[str, str]]:
    hidden = [check.id.partition("[")[0].split("::") for check in checks if not check.visible]
    for file in sorted({parts[0] for parts in hidden}):
        if file in supplied:
            raise UserError(
                f"{source.config_file}: {file} has hidden tests, so students cannot be given it"
            )
        text, names = text_of(source.assignment / file), {p[-1] for p in hidden if p[0] == file}
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.FunctionDef) and node.name in names:
                lines = text.split("\n")[node.body[0].lineno - 1 : node.end_lineno]
                if len(_squeeze("".join(lines))) >= LINE_SIZE:
                    yield (
                        f"the hidden test {node.name} in {source.assignment / file}",
                        "\n".join(lines),
                    )


def _text(name: str, data: bytes) -> str:
    if name.endswith(".ipynb"):
        return "\n".join("".join(cell["source"]) for cell in json.loads(data)["cells"])
    return decode(data)


def _squeeze(text: str) -> str:
    return "".join(text.split()).replace("#", "")
