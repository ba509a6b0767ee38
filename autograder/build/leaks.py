"""Making sure that the starter holds no text of the solution or of a hidden test."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from autograder.build import remote, syntax
from autograder.build.course import Files, Source
from autograder.build.starter import text_of
from autograder.model.errors import UserError
from autograder.model.results import GradedTest
from autograder.model.text import decode

# Shorter text than this, without its white space, turns up by chance.
BLOCK_SIZE, LINE_SIZE = 16, 36


def check(
    source: Source,
    starter: Files,
    answers: dict[str, list[str]],
    tests: Sequence[GradedTest],
    supplied: Files,
    python: Path,
) -> None:
    texts = {name: _text(name, data) for name, data in starter.items()}
    squeezed = {name: _squeeze(text) for name, text in texts.items()}
    secrets = [*_hidden_tests(source, tests, supplied, python), *_answers(source, answers, texts)]
    for origin, secret in secrets:
        for name, text in squeezed.items():
            if len(_squeeze(secret)) >= BLOCK_SIZE and _squeeze(secret) in text:
                first = secret.strip().splitlines()[0]
                raise UserError(f"the starter's {name} holds text from {origin}: {first[:80]}")


def _answers(
    source: Source, answers: dict[str, list[str]], starter: dict[str, str]
) -> Iterator[tuple[str, str]]:
    """Each solution block, each run of four of its lines, and each long line, with its origin."""
    # Given code may share a line with the solution, as long as it is code and not a comment.
    code = [text for name, text in starter.items() if name.endswith((".py", ".ipynb"))]
    given = {"".join(line.split()) for text in code for line in text.splitlines()}
    for name, blocks in answers.items():
        origin = f"a solution block of {source.solution / name}"
        for block in blocks:
            lines = [line for line in block.splitlines() if _squeeze(line)]
            yield origin, block
            for start in range(len(lines) - 3):
                yield origin, "\n".join(lines[start : start + 4])
            for line in lines:
                if len(_squeeze(line)) >= LINE_SIZE and "".join(line.split()) not in given:
                    yield origin, line


def _hidden_tests(
    source: Source, tests: Sequence[GradedTest], supplied: Files, python: Path
) -> Iterator[tuple[str, str]]:
    """The body of each hidden test, with its origin."""
    in_files = [test for test in tests if not test.is_cell]  # The build removes hidden cells.
    hidden = [test.id.partition("[")[0].split("::") for test in in_files if not test.visible]
    for file in sorted({parts[0] for parts in hidden}):
        if file in supplied:
            raise UserError(
                f"{source.config_file}: {file} has hidden tests, so students cannot be given it"
            )
        path, names = source.assignment / file, [parts[-1] for parts in hidden if parts[0] == file]
        for name, body in remote.call(python, syntax.function_bodies, text_of(path), names):
            if len(_squeeze(body)) >= LINE_SIZE:
                yield f"the hidden test {name} in {path}", body


def _text(name: str, data: bytes) -> str:
    if name.endswith(".ipynb"):
        return "\n".join("".join(cell["source"]) for cell in json.loads(data)["cells"])
    return decode(data)


def _squeeze(text: str) -> str:
    return "".join(text.split()).replace("#", "")
