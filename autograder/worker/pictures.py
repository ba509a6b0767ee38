"""Drawing a student's PDFs and pictures anew, so that a report holds only pixels of our making."""

from __future__ import annotations

import io
from typing import Any

from autograder.worker import channel

PAGE_PIXELS = 1400  # This is a page's longer side. Handwriting can still be read at that size.
PIXELS_PER_POINT = 2.2  # A small page, such as a plot's, is not enlarged beyond this.
MAX_PICTURE_BYTES = 2_000_000
SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG\r\n\x1a\n")
# Pillow would give PostScript to another program, so the formats are listed.
_FORMATS = ("PNG", "JPEG", "GIF", "BMP", "WEBP", "TIFF")


def draw(path: str, max_pages: int) -> int:
    """Send each page as a note, so that a later crash loses none. Returns how many there are."""
    if not path.lower().endswith(".pdf"):
        channel.send("picture", _picture(path))
        return 1
    import pypdfium2

    document = pypdfium2.PdfDocument(path)
    document.init_forms()  # What was typed into a form's fields is drawn only after this.
    for index in range(min(len(document), max_pages)):
        page = document[index]
        scale = min(PAGE_PIXELS / max(page.get_size()), PIXELS_PER_POINT)
        bitmap = page.render(scale=scale, rev_byteorder=True)
        channel.send("picture", _jpeg(bitmap.to_pil()))
        page.close()
    return len(document)


def _picture(path: str) -> bytes:
    try:
        from PIL import Image
    except ImportError:  # Not every assignment has Pillow. The browser can read these two formats.
        with open(path, "rb") as file:
            data = file.read(MAX_PICTURE_BYTES + 1)
        if len(data) > MAX_PICTURE_BYTES or not data.startswith(SIGNATURES):
            raise
        return data
    with Image.open(path, formats=_FORMATS) as original:
        return _jpeg(on_a_page(original))


def on_a_page(original: Any) -> Any:
    """A picture that is upright, no larger than a page, and white where it was transparent."""
    from PIL import Image, ImageOps

    original.thumbnail((PAGE_PIXELS, PAGE_PIXELS))
    drawn = ImageOps.exif_transpose(original).convert("RGBA")
    page = Image.new("RGB", drawn.size, "white")
    page.paste(drawn, mask=drawn)
    return page


def _jpeg(image: Any) -> bytes:
    out = io.BytesIO()
    out.name = "page.jpg"  # With a name, Pillow loads only this format's plugin.
    image.save(out, quality=60)
    return out.getvalue()
