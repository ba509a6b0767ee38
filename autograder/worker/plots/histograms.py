"""The edges and counts of histograms.

`Axes.hist`, which pandas uses too, returns its edges, and they are kept from then on. seaborn does
its own counting, so its histograms are measured from what it drew.
"""

from __future__ import annotations

import contextlib
import functools
import weakref
from collections.abc import Iterator
from typing import Any

import numpy
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.container import BarContainer
from matplotlib.patches import StepPatch

from autograder.worker.plots import bars
from autograder.worker.plots.plot import Plot, visible

# This is the label, whether the histogram is horizontal, its edges and its counts.
Histogram = tuple[str, bool, Any, Any]
# For the first artist of each histogram that `hist` drew, this has whether it is horizontal, its
# edges and its counts.
_counted: weakref.WeakKeyDictionary[Any, tuple[bool, Any, Any]] = weakref.WeakKeyDictionary()


def install() -> None:
    original = Axes.hist

    @functools.wraps(original)
    def hist(axes: Any, *args: Any, **kwargs: Any) -> Any:
        result = original(axes, *args, **kwargs)
        with contextlib.suppress(Exception):  # Looking at a figure must never break the program.
            _remember(*result, kwargs)
        return result

    Axes.hist = hist  # type: ignore[method-assign,assignment]


def _remember(tops: Any, edges: Any, artists: Any, options: dict[str, Any]) -> None:
    groups = [artists] if numpy.ndim(tops) == 1 else artists
    counts = numpy.atleast_2d(numpy.array(tops, dtype=float))
    if options.get("stacked") or options.get("histtype") == "barstacked":
        counts = numpy.diff(counts, axis=0, prepend=0)
    horizontal = options.get("orientation") == "horizontal"
    for group, own in zip(groups, counts, strict=True):
        first = group.patches[0] if isinstance(group, BarContainer) else group[0]
        _counted[first] = horizontal, numpy.array(edges, dtype=float), own


def histograms(plot: Plot) -> list[Histogram]:
    found = [*_of_patches(plot), *_of_bars(plot), *_of_seaborns_steps(plot)]
    return [
        (label, horizontal, numpy.array(edges, dtype=float), numpy.array(counts, dtype=float))
        for label, horizontal, edges, counts in found
        if len(edges) == len(counts) + 1
    ]


def _of_patches(plot: Plot) -> Iterator[Histogram]:
    for patch in visible(plot.axes.patches):
        if patch in _counted:
            yield plot.legend.label_of(patch), *_counted[patch]
        elif isinstance(patch, StepPatch):
            values, edges, _ = patch.get_data()
            yield plot.legend.label_of(patch), patch.orientation == "horizontal", edges, values


def _of_bars(plot: Plot) -> Iterator[Histogram]:
    """Bars that touch along a numeric axis are a histogram, whatever drew them."""
    rows = [row for row in bars.rows(plot) if row.patches[0] not in _counted]
    narrowed = [r for r in rows if _is_seaborns(r.patches[0], r.horizontal) and not _touches(r)]
    for row in rows:
        by_seaborn = _is_seaborns(row.patches[0], row.horizontal)
        is_numeric = len(row.middles) > 1 and plot.along(row.horizontal).kind != "category"
        if _touches(row) and (by_seaborn or is_numeric):
            lefts, rights = _sides(row)
            yield row.label, row.horizontal, [*lefts, rights[-1]], row.values
        elif by_seaborn:
            beside = [other for other in narrowed if _has_the_same_bins(row, other)]
            yield row.label, row.horizontal, _widened(beside), row.values


def _is_seaborns(artist: Any, horizontal: bool) -> bool:
    """seaborn pins both ends of a histogram's count axis, where a bar chart pins only its base."""
    return len(artist.sticky_edges.x if horizontal else artist.sticky_edges.y) == 2


def _sides(row: bars.Row) -> tuple[Any, Any]:
    return row.middles - row.widths / 2, row.middles + row.widths / 2


def _touches(row: bars.Row) -> bool:
    lefts, rights = _sides(row)
    return bool((abs(lefts[1:] - rights[:-1]) <= 1e-6 * row.widths[1:]).all())


def _has_the_same_bins(row: bars.Row, other: bars.Row) -> bool:
    is_as_long = len(row.middles) == len(other.middles)
    return is_as_long and abs(row.middles[0] - other.middles[0]) < numpy.ptp(row.middles[:2])


def _widened(rows: list[bars.Row]) -> Any:
    """The edges of bins whose bars were shrunk, or put side by side, or both."""
    lefts = numpy.min([_sides(row)[0] for row in rows], axis=0)
    rights = numpy.max([_sides(row)[1] for row in rows], axis=0)
    middles, halves = (lefts + rights) / 2, (rights - lefts) / 2
    halves *= (middles[1] - middles[0]) / (halves[0] + halves[1])
    return numpy.append(middles - halves, middles[-1] + halves[-1])


def _of_seaborns_steps(plot: Plot) -> Iterator[Histogram]:
    filled = [each for each in plot.axes.collections if isinstance(each, PolyCollection)]
    lines = [each for each in plot.axes.lines if each.get_drawstyle().startswith("steps")]
    for artist in visible([*filled, *lines]):
        for horizontal in (False, True):
            if not _is_seaborns(artist, horizontal):
                continue
            paths = artist.get_paths() if artist in filled else [artist.get_path()]
            corners = paths[0].vertices[:, ::-1] if horizontal else paths[0].vertices
            if steps := _steps(corners, is_outline=artist in filled):
                yield plot.legend.label_of(artist), horizontal, *steps


def _steps(corners: Any, is_outline: bool) -> tuple[Any, Any] | None:
    """The edges and heights of a staircase. An outline has a floor as well as a roof."""
    starts, ends = corners[:-1], corners[1:]
    treads = starts[:, 0] != ends[:, 0]
    edges = numpy.unique(corners[:, 0])
    is_level = (starts[treads, 1] == ends[treads, 1]).all()
    if not is_level or not numpy.isfinite(corners).all() or len(edges) < 2:
        return None
    order = numpy.argsort(numpy.minimum(starts, ends)[treads, 0], kind="stable")
    levels = starts[treads, 1][order].reshape(len(edges) - 1, -1)
    return edges, numpy.ptp(levels, axis=1) if is_outline else levels[:, 0]
