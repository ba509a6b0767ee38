"""Giving each file of an upload its final path, and repairing what needs no guessing."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from autograder.grading.uploads.names import CODE, Files, Name, ends_with, is_notebook, lower
from autograder.grading.uploads.notebooks import Notebooks
from autograder.model.errors import Fault
from autograder.model.submission import Submission


def arrange(
    uploaded: Files, required: Sequence[str], notebooks: Notebooks, submission: Submission
) -> Files:
    """The files by their final paths. `submission` is told what was repaired or is missing."""
    unstarted = notebooks.unstarted()
    files = {name: opener for name, opener in uploaded.items() if name not in unstarted}
    unrelated = notebooks.unrelated()
    related = {name: opener for name, opener in files.items() if name not in unrelated}
    top = _top(related, required, notebooks.are_parts(files))
    placed = {name[len(top) :]: files[name] for name in files if name[: len(top)] == top}
    if top:
        submission.notes.append(f"Your work was found in {'/'.join(top)}/ and graded from there.")
    submission.notes += [
        f"{'/'.join(name)} has no work in it, so it was ignored." for name in unstarted
    ]
    for wanted in required:
        name, found = tuple(wanted.split("/")), _by_name(wanted, top, files)
        if wanted.endswith(".ipynb"):
            found, spare = notebooks.choose(wanted, found, top, files)
            submission.notes += [
                f"{'/'.join(each)} looks like another copy of {wanted}, and was not graded."
                for each in spare[:5]
            ]
        if len(found) == 1:
            placed[name] = files[found[0]]
            if found[0] != (*top, *name):
                submission.notes.append(f"{'/'.join(found[0])} was graded as {wanted}.")
        else:
            placed.pop(name, None)  # A file of this name may be another of the notebooks.
            others = [n for n in files if "/".join(n[len(top) :]) not in required]
            submission.missing[wanted] = _missing(wanted, found, others, required)
    return placed


def possible_tops(files: Files, required: Sequence[str]) -> dict[Name, int]:
    """Each folder that could be the top of the homework, and how many of its files it has."""
    tops: dict[Name, int] = {}
    for wanted in [name for name in required if name.endswith(CODE)] or required:
        depth, folder = wanted.count("/") + 1, wanted.rpartition("/")[0]
        found = [name[:-depth] for name in files if ends_with(name, wanted)]
        if not found and wanted.endswith(".ipynb"):
            homes = [name[:-1] for name in files if is_notebook(name)]
            found = [home[: 1 - depth] if ends_with(home, folder) else home for home in homes]
        for top in set(found):
            tops[top] = tops.get(top, 0) + 1
    return tops


def _top(files: Files, required: Sequence[str], in_parts: bool) -> Name:
    """`in_parts` says that the folders hold different notebooks, and so are no copies."""
    tops = possible_tops(files, required)
    if not tops:
        return Path(os.path.commonpath([Path(*name).parent for name in files] or [Path()])).parts
    outermost = min(tops, key=len)
    if all(top[: len(outermost)] == outermost for top in tops):
        return outermost
    best = sorted(top for top in tops if tops[top] == max(tops.values()))
    if len(best) > 1 and in_parts and not any(name.endswith(".py") for name in required):
        return Path(os.path.commonpath([Path(*top) for top in best])).parts
    if len(best) > 1:
        names = " and ".join(f"{'/'.join(top)}/" for top in best[:5])
        raise Fault(f"Your submission has copies of the homework in {names}. Submit only one.")
    return best[0]


def _by_name(wanted: str, top: Name, files: Files) -> list[Name]:
    """The file of that name, in any letter case, at the top or in a folder that wraps it."""
    name = tuple(wanted.split("/"))
    if (*top, *name) in files:
        return [(*top, *name)]
    by_lower = {lower(each): each for each in files}
    keys = [lower((*top[:depth], *name)) for depth in range(len(top), -1, -1)]
    return [by_lower[key] for key in keys if key in by_lower][:1]


def _missing(wanted: str, rivals: list[Name], others: list[Name], required: Sequence[str]) -> str:
    import difflib

    text = f"{wanted} is missing from your submission."
    if rivals:
        return f"{text} It has {' and '.join(map('/'.join, rivals[:5]))}; keep only one."
    base = wanted.rpartition("/")[2].lower()
    names = {name[-1].lower(): "/".join(name) for name in others[:2000]}
    # A file whose name is close to another required file's was meant to be that one.
    bases = [name.rpartition("/")[2].lower() for name in required]
    names = {n: names[n] for n in names if difflib.get_close_matches(n, bases, 1) in ([], [base])}
    same_kind = [name for name in names if Path(name).suffix == Path(base).suffix]
    near = difflib.get_close_matches(base, names, 1) or difflib.get_close_matches(
        base, same_kind, 1, 0
    )
    return (
        f"{text} The nearest file is {names[near[0]]}; check its name and folder." if near else text
    )
