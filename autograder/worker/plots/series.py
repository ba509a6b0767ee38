"""The lines, points, spans and notes of a plot, each as a list of points."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

import numpy
from matplotlib.collections import LineCollection, PathCollection

from autograder.worker.plots import bars
from autograder.worker.plots.plot import Plot, visible

MAX_POINTS = 20_000
MAX_SERIES = 200
MAX_TEXTS = 1000  # A heatmap can have one in each cell.


def series(plot: Plot) -> list[tuple[Any, ...]]:
    drawn = list(itertools.islice(_drawn(plot), 10 * MAX_SERIES))
    # seaborn adds an empty line for each entry of its legend, and the real line has that label now.
    labels = {label for _, label, points in drawn if label and len(points)}
    found = [each for each in drawn if len(each[2]) or each[1] not in labels]
    return [(kind, label, *_points(plot, points)) for kind, label, points in found[:MAX_SERIES]]


def texts(plot: Plot) -> list[tuple[Any, ...]]:
    notes = plot.axes.texts[:MAX_TEXTS]
    return [("text", note.get_text(), *_points(plot, _position(note))) for note in notes]


def _drawn(plot: Plot) -> Iterator[tuple[str, str, Any]]:
    axes, label_of = plot.axes, plot.legend.label_of
    for line in visible(axes.lines):
        yield "line", label_of(line), line.get_xydata()
    for group in visible(axes.collections):
        if isinstance(group, PathCollection):
            yield "points", label_of(group), group.get_offsets()
        elif isinstance(group, LineCollection):
            yield from (("line", label_of(group), part) for part in group.get_segments()[:50])
    for row in bars.rows(plot):
        tops = numpy.column_stack([row.middles, row.values])
        yield "bars", row.label, tops[:, ::-1] if row.horizontal else tops
    for patch in visible(axes.patches):
        if patch.get_data_transform() != axes.transData:
            corners = patch.get_patch_transform().transform(patch.get_path().vertices)
            yield "span", label_of(patch), corners


def _position(note: Any) -> Any:
    """The point that a note is about, which may be given as a date or a category."""
    x, y = note.xy if hasattr(note, "xy") else note.get_position()
    return [(note.convert_xunits(x), note.convert_yunits(y))]


def _points(plot: Plot, raw: Any) -> tuple[Any, Any, Any]:
    """The points as numbers, and as dates or categories where an axis has those."""
    points: Any = numpy.ma.asarray(raw, dtype=float).filled(numpy.nan).reshape(-1, 2)
    if (step := len(points) // min(MAX_POINTS, plot.share // 2) + 1) > 1:
        points = numpy.concatenate([points[:-1:step], points[-1:]])
    return points, plot.x.read(points[:, 0]), plot.y.read(points[:, 1])
