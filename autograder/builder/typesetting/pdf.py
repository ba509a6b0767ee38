"""A document as a PDF. Typst sets it, with its own fonts alone, so no TeX is needed."""

from __future__ import annotations

import tempfile
from pathlib import Path

import typst

from autograder.builder.typesetting import pandoc
from autograder.builder.typesetting.markdown import Document

_PREAMBLE = Path(__file__).with_name("preamble.typ")


def write(document: Document) -> bytes:
    _check_fonts(document.html)
    source = _PREAMBLE.read_text("utf-8") + pandoc.translate(document.html, "typst")
    with tempfile.TemporaryDirectory() as root:
        for name, data in document.images.items():
            Path(root, name).parent.mkdir(exist_ok=True)
            Path(root, name).write_bytes(data)
        main = Path(root, "main.typ")
        main.write_text(source, "utf-8")
        try:
            return typst.compile(main, ignore_system_fonts=True)
        except typst.TypstError as error:
            raise ValueError(f"Typst cannot typeset it: {error.message}") from None


def _check_fonts(text: str) -> None:
    """Typst draws a box for a character that no font has, and objects only if asked for PDF/A."""
    for character in sorted({character for character in text if not character.isascii()}):
        source = f'#set document(date: datetime(year: 2000, month: 1, day: 1))\n#"a{character}"'
        try:
            typst.compile(source.encode(), ignore_system_fonts=True, pdf_standards="a-2b")
        except typst.TypstError:
            raise ValueError(
                f"no font has the character {character} (U+{ord(character):04X})"
            ) from None
