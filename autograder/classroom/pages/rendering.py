"""Filling in a template, under a policy that lets a page run or fetch nothing but its own."""

from __future__ import annotations

import base64
import hashlib
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from autograder.model.headlines import count
from autograder.model.results_json import picture_address
from autograder.model.text import printable

_FOLDER = Path(__file__).parents[1] / "templates"


def _finalize(value: object) -> object:
    if type(value) is float:
        return f"{value:g}"
    return printable(value) if type(value) is str else value


def _inline(name: str) -> dict[str, str]:
    """A file's text, and the hash by which the page's policy allows it."""
    text = (_FOLDER / name).read_text("utf-8")
    digest = base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
    return {"text": Markup(text), "source": Markup(f"'sha256-{digest}'")}


_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(_FOLDER),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
    finalize=_finalize,
)
_templates.filters["address"] = lambda picture: Markup.escape(picture_address(picture))
_templates.filters["counted"] = count
_templates.globals |= {"style": _inline("style.css"), "script": None}
SEARCH_SCRIPT = _inline("class.js")


def render(template: str, **values: Any) -> Markup:
    return Markup(_templates.get_template(template).render(values))
