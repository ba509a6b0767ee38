"""Where each manual question is answered, as its name and the starter's own headings tell."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import PurePath

from autograder.classroom.pages import prose
from autograder.model.bundle import Bundle
from autograder.model.text import decode

_TERM = re.compile(r"\d+(?:[._]\d+)*(?:[a-z](?![a-z]))?|[^\W\d_]+")
_IN_FULL = {"q": "question", "ex": "exercise", "prob": "problem"}
_LABEL_LENGTH = 25  # A question's number is at the start of a line. Later ones refer to others.


@dataclass(frozen=True)
class Source:
    """A whole file, a section of a Markdown file, or one answer in a notebook."""

    file: str
    terms: frozenset[str]
    headings: tuple[str, ...] = ()  # These lead to the section, from the outermost.
    ends: tuple[str, ...] = ()  # Any of these headings ends the section.
    answer: int = 0  # They are counted from 1 in each notebook.
    question: str = ""  # The starter's words above an answer, or a code cell's title.
    is_code: bool = False

    def holds(self, other: Source) -> bool:
        inside = self.headings == other.headings[: len(self.headings)]
        return self != other and self.file == other.file and inside and not self.answer


def terms(text: str) -> frozenset[str]:
    """Its words, and each number with the word before it, such as "part 2"."""
    found, word = set(), ""
    for token in _TERM.findall(text.casefold()):
        if token[0].isdigit():
            found.add(f"{word} {token.replace('_', '.').lstrip('0')}")
            word = ""
        else:
            found.add(word := _IN_FULL.get(token, token).removesuffix("s"))
    return frozenset(found - {""})


def is_same_heading(one: str, other: str) -> bool:
    """A student may have reworded "Part 2: The fit", but will have kept its number."""
    numbers = [{term for term in terms(text) if " " in term.strip()} for text in (one, other)]
    return terms(one) == terms(other) or (bool(numbers[0]) and numbers[0] == numbers[1])


@cache
def find(bundle: Bundle) -> dict[str, list[Source]]:
    """By each question's name. The list is empty where the name points to nothing."""
    questions = list(bundle.config.manual)
    every = [each for file in bundle.config.submit if questions for each in _sources(bundle, file)]
    found = {q: [each for each in every if each.is_code and each.question == q] for q in questions}
    unplaced = [question for question in questions if not found[question]]
    written = [each for each in every if each.answer and not each.is_code]
    # An importer lists the questions in the notebooks' order, by names that the text may lack.
    if bundle.config.imported and len(unplaced) == len(written):
        return found | {q: [each] for q, each in zip(unplaced, written, strict=True)}
    return found | {question: _choose(terms(question), every) for question in unplaced}


def _choose(wanted: frozenset[str], every: list[Source]) -> list[Source]:
    files = [each for each in every if not each.headings and not each.answer]
    most = max((len(wanted & each.terms) for each in files), default=0)
    named = [each for each in files if most and len(wanted & each.terms) == most]
    inside = [each for each in every if each.file in {file.file for file in named or files}]
    found = _matching(wanted, inside) or _matching(wanted, inside, by_number_alone=True)
    if not found:  # A file that shares some words is kept, unless another place has all of them.
        found = _matching(wanted, every)
        found += [] if any(wanted <= each.terms for each in found) else named
    return [each for each in found if not any(other.holds(each) for other in found)]


def _matching(
    wanted: frozenset[str], sources: list[Source], by_number_alone: bool = False
) -> list[Source]:
    """By the question's numbers if it has any, and otherwise by all of its words."""
    needed = {term for term in wanted if " " in term} or wanted

    def has(source: Source, term: str) -> bool:
        spellings = [term, f" {term.partition(' ')[2]}"][: 1 + by_number_alone]
        # "Question 3" covers "Question 3.1" and "Question 3a".
        parts = r"(\.\d+)*[a-z]?" * (" " in term)
        return any(
            re.fullmatch(re.escape(s) + parts, own) for s in spellings for own in source.terms
        )

    return [each for each in sources if needed and all(has(each, term) for term in needed)]


def _sources(bundle: Bundle, file: str) -> Iterator[Source]:
    path = PurePath(file)
    own = terms(str(path.with_suffix("")))
    yield Source(file, own | terms("code" if path.suffix in (".py", ".ipynb") else path.suffix))
    given = next((f / file for f in (bundle.starter, bundle.solution) if (f / file).exists()), None)
    if given and path.suffix == ".ipynb":
        yield from _answers(bundle, file, own)
    elif given and path.suffix.lower() == ".md":
        headings = prose.headings(decode(given.read_bytes()))
        for index, heading in enumerate(headings):
            trail = _trail(headings[: index + 1])
            ends = tuple(each.text for each in headings[index + 1 :] if each.level <= heading.level)
            yield Source(file, own.union(*map(terms, trail)), trail, ends)


def _answers(bundle: Bundle, file: str, own: frozenset[str]) -> Iterator[Source]:
    from autograder.proxy.notebooks import answers, cells  # These load much of the runner.

    given = cells.given(bundle, file)
    for number, answer in enumerate(answers.asked(given), 1):
        above = [cell.source for cell in given[: answer.question[-1].number] if not cell.is_code]
        trail = _trail([heading for text in above for heading in prose.headings(text)])
        text = "\n".join(cell.source for cell in answer.question if not cell.is_code)
        labels = [line[:_LABEL_LENGTH] for line in text.splitlines()]
        numbers = {term for label in labels for term in terms(label) if " " in term}
        kind = terms(answer.title if answer.is_code else "written answer")
        found = own.union(numbers, kind, *map(terms, trail))
        yield Source(file, found, trail, (), number, answer.title, answer.is_code)


def _trail(headings: Sequence[prose.Heading]) -> tuple[str, ...]:
    """The last heading, after those that it is under."""
    trail: list[prose.Heading] = []
    for heading in headings:
        trail = [*(each for each in trail if each.level < heading.level), heading]
    return tuple(each.text for each in trail)
