"""Finding a document's images, and giving each the same size in every format."""

from __future__ import annotations

import io
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pypdfium2
from PIL import ExifTags, Image, ImageOps

POINTS_PER_INCH = 72
DEFAULT_DPI = 96
MAX_WIDTH, MAX_HEIGHT = 432, 576  # An image of so many points fits on a page, even in a list.


@dataclass(frozen=True)
class Picture:
    data: bytes
    suffix: str
    width: float  # The width and the height are in points.
    height: float

    @property
    def inches_wide(self) -> float:
        """Its width on the page. Typst's point is not TeX's, but they have the same inch."""
        shrink = min(1, MAX_WIDTH / self.width, MAX_HEIGHT / self.height)
        return self.width * shrink / POINTS_PER_INCH


def load(address: str, template: Path, assignment: Path) -> Picture:
    """Read an image, whose address is relative to the template, as in a Markdown preview."""
    name = unquote(address)
    if urlsplit(address).scheme or address.startswith("//"):
        raise ValueError(
            f"the image {name[:80]} is a URL; save it in {assignment} and name the file"
        )
    path = (template.parent / name).resolve()
    if not path.is_relative_to(assignment.resolve()):
        raise ValueError(f"the image {name} is outside {assignment}; move it there")
    if not path.is_file():
        raise ValueError(f"the image {name} is missing: there is no file {path}")
    try:
        data = path.read_bytes()
        return _read_pdf(data) if path.suffix.lower() == ".pdf" else _read_bitmap(data)
    except (OSError, pypdfium2.PdfiumError, Image.DecompressionBombError):
        raise ValueError(f"the image {name} cannot be read as a PNG, JPEG or PDF file") from None


def _read_pdf(data: bytes) -> Picture:
    with pypdfium2.PdfDocument(data) as document:
        return Picture(data, ".pdf", *document[0].get_size())


def _read_bitmap(data: bytes) -> Picture:
    # These are the two kinds that both Typst and pdflatex read.
    image = Image.open(io.BytesIO(data), formats=["PNG", "JPEG"])
    suffix = ".png" if image.format == "PNG" else ".jpg"
    upright = ImageOps.exif_transpose(image)
    if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
        # pdflatex ignores a camera's note to turn a photograph, so the pixels are turned instead.
        turned = io.BytesIO()
        upright.save(turned, image.format, quality=95)
        data = turned.getvalue()
    dpi = float(image.info.get("dpi", (0, 0))[0])
    scale = POINTS_PER_INCH / (dpi if dpi > 1 else DEFAULT_DPI)
    return Picture(data, suffix, upright.width * scale, upright.height * scale)
