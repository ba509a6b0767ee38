"""Blocks as a PDF. matplotlib sets the text and the mathematics, so no TeX is needed."""

from __future__ import annotations

import io
import itertools
import re
from functools import cache

import matplotlib.style
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path

from autograder.build.blocks import ANSWER_POINTS, Block, Span

WIDTH, HEIGHT, MARGIN, INDENT, GAP = 612, 792, 72, 20, 7  # In points, on US Letter.
SIZES = {"h1": 18, "h2": 14, "h3": 12}
SIZE = 11


def write(blocks: list[Block]) -> bytes:
    out = io.BytesIO()
    with matplotlib.style.context(["default", {"pdf.fonttype": 42, "text.hinting": "no_hinting"}]):
        pages = _Pages()
        for block, following in zip(blocks, [*blocks[1:], None], strict=True):
            pages.add(block, following)
        with PdfPages(
            out, metadata={"CreationDate": None, "Creator": None, "Producer": None}
        ) as pdf:
            for figure in pages.figures:
                pdf.savefig(figure, transparent=True)
    return out.getvalue()


def _font(style: str, size: float) -> FontProperties:
    return FontProperties(
        family="DejaVu Sans Mono" if style == "code" else "STIXGeneral",
        style="italic" if style == "em" else "normal",
        weight="bold" if style == "strong" else "normal",
        size=size * 0.82 if style == "code" else size,
        math_fontfamily="stix",
    )


@cache
def _measure(span: Span, size: float) -> tuple[float, float]:
    """Width and height."""
    style, text = span
    font, measure = _font(style, size), text_to_path.get_text_width_height_descent
    if style == "math":
        return measure(f"${text}$", font, True)[:2]
    # Between bars, so that spaces and side bearings count.
    return measure(f"|{text}|", font, False)[0] - measure("||", font, False)[0], size


def _width(spans: list[Span], size: float) -> float:
    return sum(_measure(span, size)[0] for span in spans)


def _wrap(spans: list[Span], size: float, room: float) -> list[list[Span]]:
    words: list[list[Span]] = [[]]
    for style, text in spans:
        for piece in [text] if style == "math" else re.findall(r"\S+\s*|\s+", text):
            words[-1].append((style, piece))
            words += [[]] if piece.endswith(" ") else []
    lines: list[list[Span]] = [[]]
    for word in words:
        if lines[-1] and _width(lines[-1] + word, size) > room:
            lines.append([])
        lines[-1] += word
    return lines


class _Pages:
    def __init__(self) -> None:
        self.figures: list[Figure] = []
        self.turn()

    def turn(self) -> None:
        self.figures.append(Figure(figsize=(WIDTH / 72, HEIGHT / 72), dpi=72))
        self.y: float = HEIGHT - MARGIN

    def need(self, height: float) -> None:
        if self.y - height < MARGIN and self.y < HEIGHT - MARGIN:
            self.turn()

    def add(self, block: Block, following: Block | None) -> None:
        left, size = MARGIN + INDENT * block.indent, SIZES.get(block.kind, SIZE)
        if block.kind == "break":
            return self.turn()
        if block.kind == "table":
            return self.table(block, left)
        if block.kind == "code":
            left, lines = (
                left + INDENT,
                [[("code", line)] for line in block.spans[0][1].split("\n")],
            )
        else:
            lines = _wrap(block.spans, size, WIDTH - MARGIN - left)
        # Keep a block together, a heading with its text, and a question with its answer's room.
        after = ANSWER_POINTS + 20 if following and following.kind == "answer" else 0
        self.need(min(len(lines), 12) * size * 1.35 + (170 if block.kind in SIZES else after))
        self.y -= GAP if block.kind in SIZES else 0
        for number, line in enumerate(lines):
            self.advance(line, size)
            if block.bullet and not number:
                self.draw([("plain", block.bullet)], left - 14, size)
            self.draw(
                line, (WIDTH - _width(line, size)) / 2 if block.kind == "math" else left, size
            )
        if block.kind == "math":  # Room for what hangs below the line.
            self.y -= max(_measure(block.spans[0], size)[1] - size, 0) / 2
        self.y -= ANSWER_POINTS if block.kind == "answer" else GAP / 2 if block.bullet else GAP

    def advance(self, line: list[Span], size: float) -> None:
        height = max([size * 1.3, *(_measure(span, size)[1] + 1 for span in line)])
        self.need(height)
        self.y -= height

    def table(self, block: Block, left: float) -> None:
        widths = [
            max(_width(cell, SIZE) for cell in column) + 16
            for column in zip(*block.rows, strict=True)
        ]
        size = SIZE * min(1, (WIDTH - MARGIN - left) / sum(widths))
        edges = [left + edge * size / SIZE for edge in itertools.accumulate(widths, initial=0)]
        self.need(len(block.rows) * size * 1.4)
        for number, row in enumerate(block.rows):
            self.advance([span for cell in row for span in cell], size)
            for cell, edge in zip(row, edges, strict=False):
                self.draw(cell, edge, size)
            if not number:
                ends, level = [left / WIDTH, edges[-1] / WIDTH], [(self.y - 5) / HEIGHT] * 2
                self.figures[-1].add_artist(Line2D(ends, level, color="black", linewidth=0.5))
                self.y -= 4
        self.y -= GAP

    def draw(self, spans: list[Span], x: float, size: float) -> None:
        for style, group in itertools.groupby(spans, key=lambda span: span[0]):
            text, math = "".join(text for _, text in group), style == "math"
            self.figures[-1].text(
                x / WIDTH,
                self.y / HEIGHT,
                f"${text}$" if math else text,
                fontproperties=_font(style, size),
                parse_math=math,
            )
            x += _measure((style, text), size)[0]
