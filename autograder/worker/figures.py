"""Real matplotlib without a screen. What a figure holds is reported when it is saved or shown."""

from __future__ import annotations

import contextlib
import functools
import io
import os
import sys
from typing import Any

from autograder.worker import channel

MAX_POINTS = 20_000
inline = False  # In a notebook, showing a figure also closes it.


class _Picture(io.BytesIO):
    """The file for a picture that we draw for the feedback, which is not reported as saved."""


def install() -> None:
    import matplotlib
    import matplotlib.backends.backend_pdf
    from matplotlib import pyplot
    from matplotlib.backend_bases import FigureCanvasBase
    from matplotlib.figure import Figure

    pyplot.switch_backend("agg")
    print_figure = FigureCanvasBase.print_figure

    @functools.wraps(print_figure)
    def save(canvas: Any, filename: Any, *args: Any, **kwargs: Any) -> Any:
        result = print_figure(canvas, filename, *args, **kwargs)
        if not isinstance(filename, _Picture):
            named = isinstance(filename, str | os.PathLike)
            report(canvas.figure, os.path.relpath(filename) if named else "")
        return result

    def no_screen(*_: Any, **__: Any) -> None:
        """This replaces the functions that change the backend or wait for a person."""

    def show(*_: Any, **__: Any) -> None:
        if inline:
            return flush()
        for figure in _open_figures():
            report(figure, None)

    FigureCanvasBase.print_figure = save  # type: ignore[method-assign,assignment]
    Figure.show = Figure.waitforbuttonpress = no_screen  # type: ignore[method-assign]
    matplotlib.use = pyplot.switch_backend = pyplot.pause = no_screen
    pyplot.show = show


def _open_figures() -> list[Any]:
    helpers = sys.modules.get("matplotlib._pylab_helpers")
    return [m.canvas.figure for m in helpers.Gcf.get_all_fig_managers()] if helpers else []


def flush() -> None:
    """Draw and close every open figure, as Jupyter does when a cell ends."""
    for figure in _open_figures():
        out = _Picture()
        with contextlib.suppress(Exception):
            dpi = 560 / max(figure.get_size_inches())
            figure.savefig(out, format="png", dpi=dpi, bbox_inches="tight")
        report(figure, None, out.getvalue())
        sys.modules["matplotlib._pylab_helpers"].Gcf.destroy_fig(figure)


def report(figure: Any, path: str | None, picture: bytes = b"") -> None:
    with contextlib.suppress(Exception):  # Looking at a figure must never break the program.
        axes = [_axes(axes) for axes in figure.axes if axes.get_visible()]
        channel.send("figure", path, axes, picture)


def _axes(axes: Any) -> dict[str, Any]:
    import numpy
    from matplotlib.collections import LineCollection, PathCollection

    series = [("line", line, line.get_xydata()) for line in axes.lines]
    for group in axes.collections:
        if isinstance(group, PathCollection):
            series.append(("points", group, group.get_offsets()))
        elif isinstance(group, LineCollection):
            series += [("line", group, segment) for segment in group.get_segments()[:50]]
    for bars in axes.containers:
        tops = [
            (b.get_x() + b.get_width() / 2, b.get_height()) for b in getattr(bars, "patches", [])
        ]
        series += [("bars", bars[0], tops)] if tops else []
    spans = [patch for patch in axes.patches if patch.get_data_transform() != axes.transData]
    for span in spans:
        corners = span.get_patch_transform().transform(span.get_path().vertices)
        series.append(("span", span, corners))

    def thin(points: Any) -> Any:
        points = numpy.asarray(points, dtype=float).reshape(-1, 2)
        step = len(points) // MAX_POINTS + 1
        return points if step == 1 else numpy.concatenate([points[:-1:step], points[-1:]])

    def label(axis: str) -> str:
        """An axis can take its label from one that it shares, or from the whole figure."""
        sharing = getattr(axes, f"get_shared_{axis}_axes")().get_siblings(axes)
        texts = [getattr(each, f"{axis}axis").label for each in (axes, *sharing) if each.axison]
        found = [text.get_text() for text in texts if text.get_visible()]
        return str(next(filter(str.strip, found), getattr(axes.figure, f"get_sup{axis}label")()))

    return {
        "title": axes.get_title(),
        "xlabel": label("x"),
        "ylabel": label("y"),
        "xscale": axes.get_xscale(),
        "yscale": axes.get_yscale(),
        "legend": bool(axes.get_legend() or axes.figure.legends),
        "series": [
            (kind, str(artist.get_label()), thin(points))
            for kind, artist, points in series[:200]
            if artist.get_visible()
        ],
        "texts": [
            (text.get_text(), thin([getattr(text, "xy", text.get_unitless_position())]))
            for text in axes.texts[:50]
        ],
    }
