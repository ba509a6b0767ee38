"""Handouts, written problems and answer keys, each from one Markdown template.

`templates/facts.py` imports the solution, and templates call the functions that it returns. So with
such a file, the whole rendering moves to the zip's environment. The libraries that typeset come
from a second environment, which all assignments on that Python share, and which no zip carries.
"""

from __future__ import annotations

import re
import runpy
import traceback
from collections.abc import Sequence
from dataclasses import asdict, astuple
from pathlib import Path
from typing import Any

import jinja2

from autograder.builder import remote
from autograder.builder.course import Files, Source
from autograder.grading import environment
from autograder.model import markers
from autograder.model.bundle import Bundle
from autograder.model.errors import UserError
from autograder.model.results import GradedTest, maximum, points_by_tag
from autograder.model.text import Say, text_of

FACTS = "templates/facts.py"
_TYPESET = (".pdf", ".tex")
_FOR_TEMPLATES = ("jinja2", "markupsafe")
_FOR_TYPESETTING = (
    *("markdown-it-py", "mdit-py-plugins", "mdurl"),
    *("pillow", "pypandoc-binary", "pypdfium2", "typst"),
)


def render(
    source: Source, bundle: Bundle, tests: Sequence[GradedTest], python: Path, say: Say
) -> Files:
    """Every document by its name, and the images that each .tex needs, in its `image_folder`."""
    if not (source.assignment / FACTS).exists():
        return _render(source, bundle, tests, {})
    from autograder.builder import locks  # It needs uv, and the zip's Python imports this file.

    names = [*bundle.config.documents, *bundle.config.staff_documents]
    typesets = any(name.endswith(_TYPESET) for name in names)
    needed = _FOR_TEMPLATES + (_FOR_TYPESETTING if typesets else ())
    packages = locks.as_lines({name: locks.tested()[name] for name in needed})
    tools = environment.with_packages(bundle.python, packages, say)
    folders = list(tools.parents[1].glob("lib/python3*/site-packages"))
    arguments = astuple(source), bundle.root, list(map(asdict, tests))
    return remote.call(python, _render_with_facts, *arguments, extra_path=folders)


def for_starter(rendered: Files, starter: Sequence[str]) -> Files:
    """The rendered files that the `starter` setting lists, and the images that they need."""
    folders = {Path(name).parent / image_folder(name) for name in starter if name in rendered}
    return {
        name: data
        for name, data in rendered.items()
        if name in starter or Path(name).parent in folders
    }


def image_folder(document: str) -> str:
    """The folder beside a document that holds its images. Its name is safe to use in TeX."""
    return re.sub(r"[^A-Za-z0-9_-]", "-", Path(document).name) + "-images"


def _render_with_facts(fields: list[Any], root: Path, tests: list[dict[str, Any]]) -> Files:
    source, bundle = Source(*fields), Bundle(root)
    return _render(source, bundle, [GradedTest(**test) for test in tests], _facts(source, bundle))


def _render(
    source: Source, bundle: Bundle, tests: Sequence[GradedTest], facts: dict[str, Any]
) -> Files:
    settings = bundle.config
    names = {
        **vars(settings),
        "python": ".".join(bundle.python.split(".")[:2]),
        "points": points_by_tag(tests),
        "autograder_points": maximum(tests),
        "manual_points": settings.manual_points,
        "own_data": not source.replacements,
        **facts,
    }
    for name in settings.staff_documents.keys() & {*settings.starter, *settings.documents}:
        raise UserError(
            f"{source.config_file}: {name} is a staff document, so students cannot be given it"
        )
    files: Files = {}
    for name, template in (settings.documents | settings.staff_documents).items():
        path = source.assignment / template
        try:
            text = _fill_in(path, names, staff=name in settings.staff_documents)
            files |= _convert(name, text, path, source.assignment)
        except (jinja2.TemplateError, ValueError, TypeError, AttributeError) as error:
            line = f", line {error.lineno}" if isinstance(error, jinja2.TemplateSyntaxError) else ""
            raise UserError(f"{path}{line}: cannot make {name}: {str(error).strip()}") from None
    return files


def _fill_in(template: Path, names: dict[str, Any], staff: bool) -> str:
    """Students' documents have their answers blanked. Staff documents keep them."""
    text = text_of(template)
    parts = markers.split(text, str(template))
    jinja = jinja2.Environment(
        undefined=jinja2.StrictUndefined,
        finalize=lambda v: int(v) if type(v) is float and v.is_integer() else v,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    # Removing the markers moves lines, so a syntax error is looked for in the whole text first.
    jinja.parse(text)
    marked = jinja.from_string(parts.solution if staff else parts.starter)
    filled = marked.render(names, staff=staff)
    if not staff:
        markers.refuse_foreign(filled, f"{template}, as students get it")
    return filled


def _convert(name: str, text: str, template: Path, assignment: Path) -> Files:
    if not name.endswith(_TYPESET):
        return {name: text.encode()}
    # Typesetting loads large libraries, which most commands and assignments do not need.
    from autograder.builder.handouts import typesetting

    document = typesetting.read(text, template, assignment, image_folder(name))
    # There may be no TeX to try a .tex with, so making the PDF is what finds its bad mathematics.
    pdf = typesetting.as_pdf(document)
    if name.endswith(".pdf"):
        return {name: pdf}
    beside = {(Path(name).parent / path).as_posix(): data for path, data in document.images.items()}
    return {name: typesetting.as_tex(document), **beside}


def _facts(source: Source, bundle: Bundle) -> dict[str, Any]:
    """What the assignment computes from its data. It raises ValueError to refuse the data."""
    path = source.assignment / FACTS
    try:
        facts = runpy.run_path(str(path))["facts"]
        return dict(facts(bundle.reference, bundle.data, bundle.config.values))
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        if type(error) is ValueError and frames[-1].filename == str(path):
            name, _, reason = str(error).partition(": ")
            own = source.assignment / "data" / name
            where = source.replacements.get(own, own)
            raise UserError(
                f"{where}: {reason}" if own.exists() else f"{source.config_file}: {error}"
            ) from None
        if type(error) is KeyError and error.args[0] not in bundle.config.values:
            raise UserError(
                f"{source.config_file}: values.{error.args[0]} is missing; {path} uses it"
            ) from None
        line = [1, *(frame.lineno for frame in frames if frame.filename == str(path))][-1]
        raise UserError(f"{path}, line {line}: {type(error).__name__}: {error}") from None
