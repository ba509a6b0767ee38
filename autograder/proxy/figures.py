"""What a matplotlib figure held when it was saved or shown."""

from __future__ import annotations

import base64
from dataclasses import dataclass
from typing import Any

from autograder.wire import WireError

MAX_POINTS = 1_000_000  # In all the figures that are kept from one run.
MAX_FIGURES = 30
MAX_PICTURE_BYTES = 300_000


@dataclass(frozen=True)
class Series:
    kind: str  # "line", "points", "bars" or "span"
    label: str
    x: Any
    y: Any


@dataclass(frozen=True)
class Axes:
    title: str
    xlabel: str
    ylabel: str
    xscale: str
    yscale: str
    legend: bool
    series: list[Series]
    texts: list[Series]  # Each has its text as the label, and one point.


@dataclass(frozen=True)
class Figure:
    path: str | None  # None when shown, and empty when saved to an open file.
    axes: list[Axes]
    picture: str  # In a notebook: a PNG in base64.


def add_figure(figures: list[Figure], note: Any) -> None:
    """Add the figure that a worker reported, and drop the oldest when there are too many."""
    match note:
        case ("figure", None | str() as path, list(axes), bytes(png)):
            picture = base64.b64encode(png).decode() if len(png) < MAX_PICTURE_BYTES else ""
            figures.append(Figure(path and path[:500], list(map(_axes, axes[:30])), picture))
        case _:
            raise WireError("not a figure")
    while len(figures) > MAX_FIGURES or _points(figures) > MAX_POINTS:
        del figures[0]


def _points(figures: list[Figure]) -> int:
    every = [axes for figure in figures for axes in figure.axes]
    return sum(len(series.x) + 50 for axes in every for series in (*axes.series, *axes.texts))


def _axes(raw: Any) -> Axes:
    title, xlabel, ylabel, xscale, yscale = (
        str.__str__(raw[key])[:500] for key in ("title", "xlabel", "ylabel", "xscale", "yscale")
    )
    series = [_series(*each) for each in raw["series"][:200]]
    texts = [_series("text", *each) for each in raw["texts"][:50]]
    return Axes(title, xlabel, ylabel, xscale, yscale, raw["legend"] is True, series, texts)


def _series(kind: str, label: str, points: Any) -> Series:
    if points.dtype != float or points.shape[1:] != (2,):
        raise WireError("not points")
    return Series(str.__str__(kind)[:20], str.__str__(label)[:500], points[:, 0], points[:, 1])
