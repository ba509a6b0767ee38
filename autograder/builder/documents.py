"""Handouts, written problems and answer keys, each from one Markdown template."""

from __future__ import annotations

import re
import runpy
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from autograder.builder.course import Source
from autograder.builder.starter import text_of
from autograder.model import markers
from autograder.model.bundle import Bundle
from autograder.model.errors import UserError
from autograder.model.results import GradedTest, maximum, points_by_tag

FACTS = "templates/facts.py"


def render(source: Source, bundle: Bundle, checks: Sequence[GradedTest]) -> dict[str, bytes]:
    """Every document by its name, and the images that each .tex needs, in its `image_folder`."""
    settings = bundle.config
    names = _template_names(source, bundle, checks)
    for name in settings.staff_documents.keys() & {*settings.starter, *settings.documents}:
        raise UserError(
            f"{source.config_file}: {name} is a staff document, so students cannot be given it"
        )
    files: dict[str, bytes] = {}
    for name, template in (settings.documents | settings.staff_documents).items():
        path = source.assignment / template
        try:
            text = _fill_in(path, names, staff=name in settings.staff_documents)
            files |= _convert(name, text, path, source.assignment)
        except (jinja2.TemplateError, ValueError, TypeError, AttributeError) as error:
            line = f", line {error.lineno}" if isinstance(error, jinja2.TemplateSyntaxError) else ""
            raise UserError(f"{path}{line}: cannot make {name}: {str(error).strip()}") from None
    return files


def for_starter(rendered: dict[str, bytes], starter: Sequence[str]) -> dict[str, bytes]:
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


def _template_names(source: Source, bundle: Bundle, checks: Sequence[GradedTest]) -> dict[str, Any]:
    return {
        **vars(bundle.config),
        "python": ".".join(bundle.python.split(".")[:2]),
        "points": points_by_tag(checks),
        "autograder_points": maximum(checks),
        "manual_points": bundle.config.manual_points,
        "own_data": not source.replacements,
        **_facts(source, bundle),
    }


def _fill_in(template: Path, names: dict[str, Any], staff: bool) -> str:
    """Students' documents have their answers blanked. Staff documents keep them."""
    text = text_of(template)
    parts = markers.split(text, str(template))
    environment = jinja2.Environment(
        undefined=jinja2.StrictUndefined,
        finalize=lambda v: int(v) if type(v) is float and v.is_integer() else v,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    # Removing the markers moves lines, so a syntax error is looked for in the whole text first.
    environment.parse(text)
    marked = environment.from_string(parts.solution if staff else parts.starter)
    filled = marked.render(names, staff=staff)
    if not staff:
        markers.refuse_foreign(filled, f"{template}, as students get it")
    return filled


def _convert(name: str, text: str, template: Path, assignment: Path) -> dict[str, bytes]:
    if not name.endswith((".pdf", ".tex")):
        return {name: text.encode()}
    # These load large libraries, which most commands and assignments do not need.
    from autograder.builder.typesetting import images, markdown, pdf, tex

    document = markdown.read(
        text, lambda address: images.load(address, template, assignment), image_folder(name)
    )
    # There may be no TeX to try a .tex with, so making the PDF is what finds its bad mathematics.
    typeset = pdf.write(document)
    if name.endswith(".pdf"):
        return {name: typeset}
    beside = {(Path(name).parent / path).as_posix(): data for path, data in document.images.items()}
    return {name: tex.write(document), **beside}


def _facts(source: Source, bundle: Bundle) -> dict[str, Any]:
    """What the assignment computes from its data. It raises ValueError to refuse the data."""
    path = source.assignment / FACTS
    if not path.exists():
        return {}
    sys.dont_write_bytecode, before = True, sys.dont_write_bytecode
    try:
        return dict(
            runpy.run_path(str(path))["facts"](bundle.reference, bundle.data, bundle.config.values)
        )
    except Exception as error:
        last = traceback.extract_tb(error.__traceback__)[-1]
        if type(error) is ValueError and last.filename == str(path):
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
        lines = [
            f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)
        ]
        raise UserError(
            f"{path}, line {[1, *lines][-1]}: {type(error).__name__}: {error}"
        ) from None
    finally:
        sys.dont_write_bytecode = before
