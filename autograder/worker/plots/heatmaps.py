"""The values of images and coloured grids, with the labels of their rows and columns."""

from __future__ import annotations

import math
from typing import Any

import numpy
from matplotlib.image import AxesImage

from autograder.worker.plots.plot import Plot, visible

MAX_VALUES = 250_000


def heatmaps(plot: Plot) -> list[tuple[Any, ...]]:
    found = []
    for artist in visible([*plot.axes.images, *plot.axes.collections]):
        is_grid = isinstance(artist, AxesImage) or hasattr(artist, "get_coordinates")
        if is_grid and artist.get_array() is not None:
            values, x_edges, y_edges = _grid(artist)
            step = math.ceil(math.sqrt(values.size / min(MAX_VALUES, plot.share))) or 1
            rows, columns = (
                ruler.name_each((edges[1:] + edges[:-1]) / 2, numpy.diff(edges))[::step]
                for ruler, edges in ((plot.y, y_edges), (plot.x, x_edges))
            )
            thinned: Any = numpy.ma.asarray(values[::step, ::step], dtype=float)
            found.append((thinned.filled(numpy.nan), rows, columns))
    return found


def _grid(artist: Any) -> tuple[Any, Any, Any]:
    """The values as they were given, and the edges of their columns and rows in that order."""
    values = artist.get_array()
    if isinstance(artist, AxesImage):
        left, right, bottom, top = artist.get_extent()
        first, last = (top, bottom) if artist.origin == "upper" else (bottom, top)
        rows, columns = values.shape[:2]
        return (
            values,
            numpy.linspace(left, right, columns + 1),
            numpy.linspace(first, last, rows + 1),
        )
    corners = numpy.asarray(artist.get_coordinates(), dtype=float)
    x, y = corners[0, :, 0], corners[:, 0, 1]
    if getattr(artist, "_shading", "") == "gouraud":  # The values are at the corners themselves.
        x, y = _around(x), _around(y)
    return values.reshape(len(y) - 1, len(x) - 1, *values.shape[2:]), x, y


def _around(middles: Any) -> Any:
    padded = numpy.pad(middles, 1, mode="reflect", reflect_type="odd")
    return (padded[1:] + padded[:-1]) / 2
