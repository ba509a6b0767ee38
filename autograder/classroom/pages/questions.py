"""The pages of each manual question, with every student's answer to it."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from markupsafe import Markup

from autograder.classroom.pages import answers, sources
from autograder.classroom.pages.rendering import render
from autograder.classroom.totals import Summary
from autograder.model.bundle import Bundle
from autograder.model.writing import write_text

FOLDER = "questions"
PAGE_BYTES = 8_000_000  # A class's scans would make one page too large for a phone to open.
_OURS = re.compile(r"\d+-[a-z0-9-]*(\.\d+)?\.html")


@dataclass(frozen=True)
class Question:
    name: str
    points: float
    pages: dict[str, list[Summary]]  # By the name of each one's file.
    addresses: dict[str, str]  # Where each submission's answer is, from the class's folder.

    @property
    def address(self) -> str:
        return f"{FOLDER}/{next(iter(self.pages))}"


def lay_out(bundle: Bundle, summaries: list[Summary]) -> Iterator[Question]:
    for number, (name, points) in enumerate(bundle.config.manual.items(), 1):
        stem = f"{number}-{'-'.join(re.findall('[a-z0-9]+', name.lower()))[:40]}"
        pages: list[list[Summary]] = [[]]
        size = 0
        for summary in summaries:
            own = summary["answer_sizes"].get(name, 0)
            if pages[-1] and size + own > PAGE_BYTES:
                pages, size = [*pages, []], 0
            pages[-1].append(summary)
            size += own
        named = {f"{stem}{f'.{n}' * (n > 1)}.html": page for n, page in enumerate(pages, 1)}
        addresses = {
            summary["key"]: f"{FOLDER}/{file}#s{position}"
            for file, page in named.items()
            for position, summary in enumerate(page, 1)
        }
        yield Question(name, points, named, addresses)


def write(bundle: Bundle, out: Path, questions: list[Question]) -> None:
    """Only one page's answers are in memory at a time."""
    current = {file for question in questions for file in question.pages}
    for path in (out / FOLDER).glob("*.html"):
        if _OURS.fullmatch(path.name) and path.name not in current:
            path.unlink()
    for question in questions:
        (out / FOLDER).mkdir(exist_ok=True)
        places = dict.fromkeys(map(_described, sources.find(bundle)[question.name]))
        for file, summaries in question.pages.items():
            page = render(
                "question.html",
                title=f"{question.name}: {bundle.config.title}",
                question=question,
                questions=questions,
                places=places,
                file=file,
                entries=[(each, _answer(out, each, question.name)) for each in summaries],
            )
            write_text(out / FOLDER / file, page)


def _described(source: sources.Source) -> str:
    return f'{source.file}, under "{source.headings[-1]}"' if source.headings else source.file


def _answer(out: Path, summary: Summary, question: str) -> Markup:
    """The markup was made by `answers`, with the student's text escaped."""
    return Markup(
        json.loads((out / summary["page"]).with_name(answers.FILE).read_bytes())[question]
    )
