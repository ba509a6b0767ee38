"""One submission's answer to each manual question, cut out for that question's page."""

from __future__ import annotations

from pathlib import PurePath

from markupsafe import Markup

from autograder.classroom.pages import prose, sources
from autograder.classroom.pages.files import Files
from autograder.classroom.pages.rendering import render
from autograder.classroom.pages.sources import Source
from autograder.model.bundle import Bundle
from autograder.model.results import Grade
from autograder.model.work import File

FILE = "answers.json"  # It is kept beside the report, so that a later run need not grade again.


def of(bundle: Bundle, grade: Grade, files: Files) -> dict[str, str]:
    """Markup, by each question's name."""
    everything = [Source(file, frozenset()) for file in bundle.config.submit]
    if problem := grade.fault or grade.refusal or files.work.fault:
        return dict.fromkeys(bundle.config.manual, _remark(f"Nothing can be shown. {problem}"))
    return {
        question: "".join(_part(bundle, grade, files, source) for source in found or everything)
        for question, found in sources.find(bundle).items()
    }


def _part(bundle: Bundle, grade: Grade, files: Files, source: Source) -> Markup:
    if not (file := files.work.files.get(source.file)):
        return _in_place_of(source.file, bundle, files)
    if source.answer:
        return _from_notebook(bundle, grade, files, source)
    if not source.headings or files.plain:
        return _whole(files, file)
    if (section := _section(file.text or "", source)) is None:
        remark = _remark(f'It has no heading "{source.headings[-1]}", so all of it is shown.')
        return remark + _whole(files, file)
    text = Markup('<div class="prose">{}</div>').format(files.markdown(section, file.name))
    return _remark(file.remark) + text if file.remark else text


def _whole(files: Files, file: File) -> Markup:
    return Markup("<h3>{}</h3>").format(file.name) + files.whole(file, with_anchors=False)


def _in_place_of(name: str, bundle: Bundle, files: Files) -> Markup:
    """Written work often comes under another name, or as photographs."""
    likely = [
        file
        for file in files.shown
        if file.name not in bundle.config.submit
        and (file.pictures if name.endswith(".pdf") else file.name.endswith(PurePath(name).suffix))
    ]
    remark = f"{name} was not handed in.{' The answer may be in what follows.' * bool(likely)}"
    return _remark(remark) + Markup().join(_whole(files, file) for file in likely)


def _section(text: str, source: Source) -> str | None:
    """Only one of the starter's headings ends it, so a student's own cannot cut an answer short."""
    headings, start = prose.headings(text), None
    for wanted in source.headings:
        start = next((h for h in headings if sources.is_same_heading(h.text, wanted)), None)
        headings = headings[headings.index(start) + 1 :] if start else headings
    if not start:
        return None
    ends = (
        h.line for h in headings if any(sources.is_same_heading(h.text, e) for e in source.ends)
    )
    return "\n".join(text.split("\n")[start.line : next(ends, None)])


def _from_notebook(bundle: Bundle, grade: Grade, files: Files, source: Source) -> Markup:
    label = f"{source.file}, answer" if len(bundle.config.notebooks) > 1 else "Answer"
    own = [each for each in grade.exhibits if each.title.startswith(f"{label} {source.answer}: ")]
    if not (answer := next((each for each in own if each.kind == "answer"), None)):
        return _remark(f"{source.file} could not be read. The report says why.")
    cells = files.notebooks.get(source.file, [])
    return render(
        "answer.html",
        files=files,
        source=source,
        text=answer.body,
        cell=next((cell for cell in cells if cell.number == answer.cell and source.is_code), None),
        pictures=[each.body for each in own if each.kind == "image"],
    )


def _remark(text: str) -> Markup:
    return Markup('<p class="warning">{}</p>').format(text)
