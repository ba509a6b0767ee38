"""Which entry of a legend stands for something that is drawn.

seaborn, and `plt.legend(names)`, label only the legend's own samples. So an artist with no label
takes that of the one sample that looks like it, as it would for a reader.
"""

from __future__ import annotations

from typing import Any

from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D


class Legend:
    def __init__(self, axes: Any, twins: list[Any]) -> None:
        own = [each.get_legend() for each in (axes, *twins)]
        found = [*own, *axes.figure.legends, *axes.figure.figure.legends]
        legends = [each for each in dict.fromkeys(found) if each and each.get_visible()]
        self.labels = [text.get_text() for each in legends for text in each.get_texts()]
        self._samples = [
            (_look(sample), text.get_text())
            for each in legends
            for sample, text in zip(each.legend_handles, each.get_texts(), strict=False)
            if sample is not None and sample.get_visible()
        ]

    def label_of(self, artist: Any, own_label: Any = None) -> str:
        """`own_label` is for a group of artists, of which `artist` is one."""
        label = str(own_label or artist.get_label() or "")
        if label and not label.startswith("_"):
            return label
        look = _look(artist)
        alike = {text for other, text in self._samples if other == look and look[0]}
        return alike.pop() if len(alike) == 1 else ""


def _look(artist: Any) -> tuple[Any, ...]:
    """The artist's one colour, or None if it has several, and how it is drawn."""
    if isinstance(artist, Line2D) and artist.get_linestyle() != "None":
        return _colour(artist.get_color()), artist.get_linestyle(), str(artist.get_marker())
    if isinstance(artist, Line2D):
        return (_colour(artist.get_markerfacecolor()),)
    fill = _colour(artist.get_facecolor())
    return (fill or _colour(artist.get_edgecolor()),)


def _colour(colours: Any) -> tuple[float, ...] | None:
    rows = to_rgba_array(colours).round(3)
    is_one = len(rows) and rows[0, 3] and (rows[:, :3] == rows[0, :3]).all()
    return tuple(rows[0, :3]) if is_one else None
