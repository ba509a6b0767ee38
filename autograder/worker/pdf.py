"""Reading a student's PDF. The parser is native code, so it runs here and not in the grader."""

from __future__ import annotations

import io
from typing import Any

MAX_PAGES = 40
PICTURE_WIDTHS = (520, 400, 260)
PICTURE_BYTES = 60_000  # In base64 this fits Gradescope's cap, with room for a message.


def read(path: str, picture: bool) -> tuple[int, str, int, bool, bytes]:
    """Pages, text, marks that typesetting does not make, and page one's ink and picture."""
    import pypdfium2
    from pypdfium2 import raw

    document = pypdfium2.PdfDocument(path)
    text, marks = "", 0
    for index in range(min(len(document), MAX_PAGES)):
        page = document[index]
        text += page.get_textpage().get_text_bounded()[:20_000] + "\n"
        for number in range(raw.FPDFPage_GetAnnotCount(page)):
            annotation = raw.FPDFPage_GetAnnot(page, number)
            marks += raw.FPDFAnnot_GetSubtype(annotation) != raw.FPDF_ANNOT_LINK
            raw.FPDFPage_CloseAnnot(annotation)
        for part in () if marks else page.get_objects():
            # A rule or a box has at most five segments; handwriting has more.
            if part.type == raw.FPDF_PAGEOBJ_IMAGE or raw.FPDFPath_CountSegments(part) > 5:
                marks += 1
                break
        if marks:
            break
    inked, png = _picture(document[0]) if picture else (False, b"")
    return len(document), text, marks, inked, png


def _picture(page: Any) -> tuple[bool, bytes]:
    for width in PICTURE_WIDTHS:
        image = page.render(scale=width / max(page.get_size()), rev_byteorder=True).to_pil()
        out = io.BytesIO()
        image.save(out, "PNG", compress_level=1)
        if out.tell() <= PICTURE_BYTES:
            break
    return image.getcolors(1) is None, out.getvalue()
