"""One set of axes, with what is needed to read anything that is drawn on it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from autograder.worker.plots.legends import Legend
from autograder.worker.plots.rulers import Ruler

_VALUES_IN_A_FIGURE = 1_000_000


class Plot:
    def __init__(self, axes: Any, plots_in_figure: int) -> None:
        self.axes = axes
        # Large data is thinned to this many values, so that the whole figure fits in one report.
        self.share = _VALUES_IN_A_FIGURE // plots_in_figure
        self.x, self.y = Ruler(axes, "x"), Ruler(axes, "y")
        # Axes from `twinx` lie on top of one another, and a reader takes them for one plot.
        self.twins = [each for each in axes._twinned_axes.get_siblings(axes) if each is not axes]
        self.is_alone = plots_in_figure == 1 + len(self.twins)
        self.legend = Legend(axes, self.twins)

    def along(self, horizontal: bool) -> Ruler:
        """The axis along which bars stand side by side."""
        return self.y if horizontal else self.x


def visible(artists: Iterable[Any]) -> list[Any]:
    return [artist for artist in artists if artist.get_visible()]
