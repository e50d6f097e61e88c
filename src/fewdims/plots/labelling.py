"""Names beside points, placed at each drawing so that they never overlap, whatever the size or zoom."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patheffects import withStroke
from matplotlib.text import Annotation
from matplotlib.transforms import Bbox

from fewdims.analysis.axes import Floats
from fewdims.plots.canvas import literal
from fewdims.plots.style import PALE

_DISTANCES = (4, 12, 22, 34)  # in points; beyond the first, a thin line leads to the label
_TURNS = np.radians([0, 30, -30, 60, -60, 90, -90, 135, -135, 180])


class Labeller(Artist):
    """Gives each label the first free place around its point, and hides one that finds none."""

    def __init__(self, ax: Axes) -> None:
        super().__init__()
        self._ax = ax
        self._labels: list[tuple[Annotation, int]] = []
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
                arrowprops={"arrowstyle": "-", "color": PALE, "linewidth": 0.7, "shrinkA": 0, "shrinkB": 1},
            )
            self._labels.append((label, len(_DISTANCES) if far else 1))

    def draw(self, renderer: Any) -> None:
        frame, per_point = self._ax.bbox, renderer.points_to_pixels(1.0)
        anchors = [self._ax.transData.transform(label.xy) for label, _ in self._labels]
        origin = self._ax.transData.transform((0, 0)) if self._ax.get_xscale() == "linear" else frame.min
        taken = [Bbox([anchor - per_point, anchor + per_point]) for anchor in anchors]
        for (label, reach), anchor in zip(self._labels, anchors, strict=True):
            label.set_visible(True)
            label.update_positions(renderer)
            half = super(Annotation, label).get_window_extent(renderer).size / 2 + per_point / 2
            angles = np.arctan2(*(anchor - origin)[::-1]) + _TURNS
            label.set_visible(False)
            for distance, angle in ((distance, angle) for distance in _DISTANCES[:reach] for angle in angles):
                heading = np.array([np.cos(angle), np.sin(angle)])
                offset = heading * distance * per_point + np.clip(1.6 * heading, -1, 1) * half
                box = Bbox([anchor + offset - half, anchor + offset + half])
                if frame.contains(*box.min) and frame.contains(*box.max) and not box.count_overlaps(taken):
                    taken.append(box)
                    label.xyann = tuple(offset / per_point)
                    label.set_visible(True)
                    if label.arrow_patch is not None:
                        label.arrow_patch.set_visible(distance > _DISTANCES[0])
                    break
