"""Names beside points, placed at each drawing so that they never overlap, whatever the size or zoom."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patheffects import withStroke
from matplotlib.text import Annotation, Text

from fewdims.analysis.axes import Floats
from fewdims.plots.canvas import literal
from fewdims.plots.style import MUTED

_DISTANCES = (4, 12, 22, 34)  # in points; beyond the first, a thin line leads to the label
_CROSSING_COST = 20  # a label goes this much farther to keep off an arrow
_TURNS = np.radians([0, 30, -30, 60, -60, 90, -90, 135, -135, 180])


class Labeller(Artist):
    """Gives each label the first free place around its point, and hides one that finds none."""

    def __init__(self, ax: Axes) -> None:
        super().__init__()
        self._ax = ax
        self._labels: list[tuple[Annotation, int]] = []
        self._shafts = np.empty((0, 2))
        self.set_zorder(-1)  # drawn first, so the labels are in place when their turn comes
        self.set_in_layout(False)
        ax.add_artist(self)

    def add(
        self, points: Floats, names: Sequence[str], colour: str, size: float, *, far: bool = True
    ) -> None:
        """Add labels, the most important first."""
        for point, name in zip(points, names, strict=True):
            label = self._ax.annotate(
                literal(name),
                tuple(point),
                (0, 0),
                textcoords="offset points",
                ha="center",
                va="center",
                color=colour,
                fontsize=size,
                zorder=6,
                in_layout=False,
                path_effects=[withStroke(linewidth=2.2, foreground="white")],
                arrowprops={"arrowstyle": "-", "color": MUTED, "linewidth": 0.4, "shrinkA": 0, "shrinkB": 1},
            )
            self._labels.append((label, len(_DISTANCES) if far else 1))

    def avoid_arrows(self, tips: Floats) -> None:
        """Keep labels off the arrows from the origin to these tips, where there is room."""
        self._shafts = (np.linspace(0, 1, 30)[:, None, None] * tips).reshape(-1, 2)

    def draw(self, renderer: Any) -> None:
        frame, per_point = self._ax.bbox, renderer.points_to_pixels(1.0)
        to_pixels = self._ax.transData.transform
        anchors = [to_pixels(label.xy) for label, _ in self._labels]
        origin, shafts = to_pixels((0, 0)), to_pixels(self._shafts)
        taken = np.array(
            [(*anchor, 2 * per_point, 2 * per_point) for anchor in anchors]
        )  # centres, half sizes
        for (label, reach), anchor in zip(self._labels, anchors, strict=True):
            label.set_visible(True)
            half = np.array(Text.get_window_extent(label, renderer).size) / 2 + per_point / 2
            angles = np.tile(np.arctan2(*(anchor - origin)[::-1]) + _TURNS, reach)
            distances = np.repeat(_DISTANCES[:reach], len(_TURNS))
            headings = np.column_stack([np.cos(angles), np.sin(angles)])
            centres = (
                anchor + headings * distances[:, None] * per_point + np.clip(1.6 * headings, -1, 1) * half
            )
            free = ((centres - half >= frame.min) & (centres + half <= frame.max)).all(axis=1)
            free &= ~(abs(centres[:, None] - taken[:, :2]) < half + taken[:, 2:]).all(axis=2).any(axis=1)
            crossed = (abs(centres[:, None] - shafts) < half).all(axis=2).any(axis=1)
            best = np.argmin(np.where(free, distances + _CROSSING_COST * crossed, np.inf))
            label.set_visible(bool(free[best]))
            if free[best] and label.arrow_patch is not None:
                taken = np.vstack([taken, (*centres[best], *half)])
                label.xyann = tuple((centres[best] - anchor) / per_point)
                label.arrow_patch.set_visible(bool(distances[best] > _DISTANCES[0]))
