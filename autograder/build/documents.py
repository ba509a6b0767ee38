"""Handouts, written problems and answer keys, each from one Markdown template."""

from __future__ import annotations

import runpy
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from autograder.build.course import Source
from autograder.build.starter import text_of
from autograder.model import markers
from autograder.model.bundle import Bundle
from autograder.model.errors import UserError
from autograder.model.results import GradedTest, points_by_tag, total

FACTS = "templates/facts.py"


def render(source: Source, bundle: Bundle, checks: Sequence[GradedTest]) -> dict[str, bytes]:
    """Students' documents have their answers blanked. Staff documents keep them."""
    spec, files = bundle.config, {}
    context = {
        **vars(spec),
        "points": points_by_tag(checks),
        "autograder_points": total(check.weight or 0 for check in checks if not check.leaderboard),
        "manual_points": total(spec.manual.values()),
        "own_data": not source.replacements,
        **_facts(source, bundle),
    }
    for name in spec.staff_documents.keys() & {*spec.starter, *spec.documents}:
        raise UserError(
            f"{source.config_file}: {name} is a staff document, so students cannot be given it"
        )
    for name, template in (spec.documents | spec.staff_documents).items():
        path, staff = source.assignment / template, name in spec.staff_documents
        parts = markers.split(text_of(path), str(path))
        try:
            environment = jinja2.Environment(
                undefined=jinja2.StrictUndefined,
                finalize=lambda v: int(v) if type(v) is float and v.is_integer() else v,
                trim_blocks=True,
                keep_trailing_newline=True,
            )
            environment.parse(text_of(path))  # For the line of a syntax error.
            text = environment.from_string(parts.solution if staff else parts.starter).render(
                context, staff=staff
            )
            files[name] = _convert(text, Path(name).suffix)
        except (jinja2.TemplateError, ValueError, TypeError, AttributeError) as error:
            line = f", line {error.lineno}" if isinstance(error, jinja2.TemplateSyntaxError) else ""
            raise UserError(f"{path}{line}: cannot make {name}: {str(error).strip()}") from None
    return files


def _convert(text: str, suffix: str) -> bytes:
    if suffix not in (".pdf", ".tex"):
        return text.encode()
    from autograder.build import blocks, pdf, tex

    return (pdf.write if suffix == ".pdf" else tex.write)(blocks.parse(text))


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
