"""A whole figure as plain data, in the form that `proxy/figures.py` reads."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

from autograder.worker.plots import bars, heatmaps, histograms, series
from autograder.worker.plots.plot import Plot, visible
from autograder.worker.plots.rulers import Ruler

MAX_AXES = 100
_PARTS: dict[str, Callable[[Plot], list[Any]]] = {
    "series": series.series,
    "texts": series.texts,
    "bars": bars.bars,
    "histograms": histograms.histograms,
    "heatmaps": heatmaps.heatmaps,
    "xticklabels": lambda plot: plot.x.tick_labels,
    "yticklabels": lambda plot: plot.y.tick_labels,
}


def figure(whole: Any) -> dict[str, Any]:
    plots = plotted_axes(whole)
    return {
        "title": _first_shown([whole._suptitle]),
        "axes": [_axes(Plot(axes, len(plots))) for axes in plots[:MAX_AXES]],
    }


def plotted_axes(whole: Any) -> list[Any]:
    """A colour bar is drawn on axes of its own, but it is no plot."""
    return [axes for axes in visible(whole.axes) if not hasattr(axes, "_colorbar")]


def drawn_artists(whole: Any) -> list[Any]:
    kinds = ("lines", "collections", "patches", "images")
    return [each for axes in whole.axes for kind in kinds for each in getattr(axes, kind)]


def labels(whole: Any) -> list[Any]:
    """The artists of the figure's titles, axis labels and legend entries that have some text."""
    texts = [whole._suptitle, whole._supxlabel, whole._supylabel]
    legends = [*whole.legends]
    for axes in visible(whole.axes):
        texts += _titles(axes)
        texts += [axis.label for axis in visible([axes.xaxis, axes.yaxis]) if axes.axison]
        legends += filter(None, [axes.get_legend()])
    texts += [text for legend in visible(legends) for text in legend.get_texts()]
    return [text for text in texts if _first_shown([text])]


def _axes(plot: Plot) -> dict[str, Any]:
    axes, panel = plot.axes, plot.axes.figure
    titles = [title for each in (axes, *plot.twins) for title in _titles(each)]
    if plot.is_alone:  # The title of the figure is then this plot's too.
        titles += [panel._suptitle, panel.figure._suptitle]
    colorbar = _colorbar(axes)
    described = {
        "title": _first_shown(titles),
        "xlabel": _axis_label(plot.x, "x", panel),
        "ylabel": _axis_label(plot.y, "y", panel),
        "xscale": axes.get_xscale(),
        "yscale": axes.get_yscale(),
        "xkind": plot.x.kind,
        "ykind": plot.y.kind,
        "legend_labels": plot.legend.labels,
        "colorbar": colorbar is not None,
        "colorbar_label": _colorbar_label(colorbar) if colorbar else "",
    }
    for name, read in _PARTS.items():
        described[name] = []
        with contextlib.suppress(Exception):  # An odd artist of one kind must not hide the others.
            described[name] = read(plot)
    return described


def _titles(axes: Any) -> list[Any]:
    return [axes.title, axes._left_title, axes._right_title]


def _axis_label(ruler: Ruler, name: str, panel: Any) -> str:
    """An axis can take its label from one that it shares, or from the whole figure."""
    drawn = [getattr(each, f"{name}axis") for each in ruler.sharing if each.axison]
    common = [getattr(each, f"_sup{name}label") for each in (panel, panel.figure)]
    return _first_shown([*(axis.label for axis in visible(drawn)), *common])


def _colorbar(axes: Any) -> Any:
    """The axes of the colour bar that is beside a plot, or explains something in it."""
    explaining = [each.colorbar for each in (*axes.images, *axes.collections) if each.colorbar]
    found = [*(each.ax for each in explaining), *axes._colorbars]
    return next(iter(visible(found)), None)


def _colorbar_label(axes: Any) -> str:
    return _first_shown([axes.yaxis.label, axes.xaxis.label, axes.title])


def _first_shown(texts: list[Any]) -> str:
    shown = [text.get_text() for text in visible(filter(None, texts)) if text.get_alpha() != 0]
    return str(next(filter(str.strip, shown), ""))
