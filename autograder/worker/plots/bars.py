"""The bars of a plot, with their categories, whichever library drew them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy
from matplotlib.container import BarContainer

from autograder.worker.plots.plot import Plot, visible

MAX_BARS = 5000


@dataclass
class Row:
    """The bars that one call drew. Each array has an item for each bar."""

    patches: list[Any]
    label: str
    horizontal: bool
    middles: Any
    widths: Any
    bases: Any
    values: Any


def rows(plot: Plot) -> list[Row]:
    found = []
    for group in plot.axes.containers:
        if not isinstance(group, BarContainer):
            continue
        if patches := [patch for patch in visible(group.patches[:MAX_BARS]) if patch.axes]:
            boxes = [(p.get_x(), p.get_width(), p.get_y(), p.get_height()) for p in patches]
            x, width, y, height = numpy.array(boxes, dtype=float).T
            horizontal = group.orientation == "horizontal"
            if horizontal:
                x, width, y, height = y, height, x, width
            # `hist` puts its label on the first bar, and `bar` puts it on the group.
            own = None if str(group.get_label()).startswith("_") else group.get_label()
            label = plot.legend.label_of(patches[0], own)
            found.append(Row(patches, label, horizontal, x + width / 2, abs(width), y, height))
    return found


def bars(plot: Plot) -> list[tuple[Any, ...]]:
    """Every bar, from left to right or from top to bottom."""
    found = []
    for row in rows(plot):
        ruler = plot.along(row.horizontal)
        categories = ruler.name_each(row.middles, row.widths)
        numbers = numpy.column_stack([row.values, row.bases, row.middles, row.widths])
        for category, (value, base, middle, width) in zip(
            categories, numbers.tolist(), strict=True
        ):
            if numpy.isfinite([value, middle]).all():  # A missing value leaves a gap.
                bar = (category, row.label, row.horizontal, value, base, middle, width)
                found.append((round(ruler.direction * middle, 9), bar))
    return [bar for _, bar in sorted(found, key=lambda pair: pair[0])[:MAX_BARS]]
