"""Matplotlib's parts in the house style: axes, points, arrows and labels. No global setting is changed."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.patches import Ellipse, FancyArrowPatch
from matplotlib.patheffects import withStroke
from matplotlib.text import Annotation, Text
from matplotlib.ticker import MaxNLocator
from mpl_toolkits.mplot3d import Axes3D

from fewdims.machine.arrays import Floats
from fewdims.views.figures import (
    BLUE,
    GRID,
    GROUP_COLOURS,
    INK,
    MUTED,
    PALE,
    GroupEllipse,
    group_colours,
    shortened,
)
from fewdims.views.sample import Colouring

Style = dict[str, Any]  # keywords for Matplotlib

_MARKERS = "os^Dv<>PXph*"
_LAYERS = 8
_DISTANCES = (4, 12, 22, 34)  # in points; beyond the first, a thin line leads to the label
_CROSSING_COST = 20  # a label goes this much farther to keep off an arrow
_TURNS = np.radians([0, 30, -30, 60, -60, 90, -90, 135, -135, 180])


def literal(name: str) -> str:
    """Keep Matplotlib from reading a name as mathematics."""
    return shortened(name).replace("$", r"\$")


def new_axes(size: tuple[float, float], projection: str | None = None) -> Axes:
    import matplotlib.pyplot as plt

    with plt.rc_context({"grid.color": GRID}):  # the only way to colour the grid of 3D axes
        return plt.figure(figsize=size, layout="constrained").add_subplot(projection=projection)


def prepare(ax: Axes | None, xlabel: str, ylabel: str, size: tuple[float, float] = (7.0, 5.0)) -> Axes:
    """Style the caller's axes, or those of a new figure."""
    if ax is None:
        ax = new_axes(size)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(PALE)
    ax.tick_params(which="both", color=PALE, labelcolor=MUTED, labelsize=9)
    ax.grid(color=GRID, linewidth=0.7)
    ax.set_axisbelow(True)
    ax.set_xlabel(xlabel, color=INK)
    ax.set_ylabel(ylabel, color=INK)
    return ax


def cross_at_origin(ax: Axes) -> None:
    ax.axhline(0, color=PALE, linewidth=0.9, zorder=0.8)
    ax.axvline(0, color=PALE, linewidth=0.9, zorder=0.8)


def true_scale(ax: Axes) -> None:
    shared = len(ax.get_shared_x_axes().get_siblings(ax)) > 1
    ax.set_aspect("equal", adjustable="box" if shared else "datalim")


def legend_above(ax: Axes, columns: int, marker_scale: float = 1.0) -> None:
    ax.legend(
        ncols=columns,
        frameon=False,
        fontsize=9,
        markerscale=marker_scale,
        loc="lower left",
        bbox_to_anchor=(0, 1.03),
        borderaxespad=0,
        columnspacing=1.2,
    )


def footnote(ax: Axes, text: str) -> None:
    """Say under the axes what was left out of the figure."""
    if text:
        ax.annotate(
            text,
            (0.5, 0),
            (0, -4),
            xycoords=ax.xaxis.label,
            textcoords="offset points",
            ha="center",
            va="top",
            fontsize=8,
            color=MUTED,
        )


def point_style(count: int) -> Style:
    """Make points smaller and fainter as they get many."""
    return {
        "s": float(np.clip(400 / count**0.5, 6, 30)),
        "alpha": 0.85 if count < 1000 else 0.6,
        "linewidths": 0,
    }


def scatter(ax: Axes3D, points: Floats, colouring: Colouring | None, *, faint: bool = False) -> None:
    """Draw points in two or three dimensions, with a legend or a colour bar."""
    style = point_style(len(points)) | ({"depthshade": False} if points.shape[1] == 3 else {})
    style["alpha"] *= 0.7 if faint else 1
    if colouring is None:
        ax.scatter(*points.T, color=BLUE, **style)
    elif colouring.levels is None:
        _scatter_measure(ax, points, colouring, style)
    else:
        # Many points go down in layers, so that the last group does not bury the others.
        layers = _LAYERS if len(points) > 1000 else 1
        for layer in range(layers):
            drawn, codes = points[layer::layers], colouring.values[layer::layers]
            handles = [
                ax.scatter(*drawn[codes == code].T, color=colour, marker=_MARKERS[code], **style)
                for code, colour in enumerate(group_colours(colouring))
            ]
        legend = ax.legend(
            handles,
            [
                " " * level.startswith("_") + literal(level) for level in colouring.levels
            ],  # "_" hides an entry
            title=literal(colouring.name),
            loc="upper left",
            bbox_to_anchor=(1.08 if points.shape[1] == 3 else 1, 1),
            frameon=False,
            fontsize=9,
            title_fontsize=9,
            alignment="left",
            handletextpad=0.2,
            markerscale=(36 / style["s"]) ** 0.5,
        )
        for handle in legend.legend_handles:
            handle.set_alpha(1)


def _scatter_measure(ax: Axes3D, points: Floats, colouring: Colouring, style: Style) -> None:
    known = ~np.isnan(colouring.values)
    values = colouring.values[known]
    if not known.all():
        ax.scatter(*points[~known].T, color=PALE, **style)
    dots = ax.scatter(
        *points[known].T,
        c=date2num(values.astype("M8[ms]")) if colouring.times else values,
        cmap="viridis",
        **style,
    )
    bar = ax.figure.colorbar(dots, ax=ax, shrink=0.7, aspect=28, pad=0.1 if points.shape[1] == 3 else 0.03)
    bar.set_label(literal(colouring.name), fontsize=9)
    bar.outline.set_visible(False)
    bar.solids.set_alpha(1)
    bar.ax.tick_params(labelsize=9, length=0)
    if colouring.times:
        bar.locator = AutoDateLocator()
        bar.formatter = ConciseDateFormatter(bar.locator)
    elif (values == values.round()).all():  # years, say
        bar.locator = MaxNLocator("auto", integer=True)
        bar.formatter.set_useOffset(False)


def draw_ellipses(ax: Axes, ellipses: Mapping[int, GroupEllipse], *, filled: bool) -> None:
    for code, ellipse in ellipses.items():
        squares, directions = np.linalg.eigh(ellipse.shape)
        height, width = 2 * np.sqrt(np.maximum(squares, 0))
        angle = float(np.degrees(np.arctan2(directions[1, 1], directions[0, 1])))
        colour = GROUP_COLOURS[code]
        style: Style = {"facecolor": (colour, 0.07 * filled), "edgecolor": colour, "linewidth": 1}
        ax.add_patch(Ellipse(tuple(ellipse.centre), width, height, angle=angle, **style))
    ax.autoscale_view()


def draw_arrows(
    ax: Axes, labeller: "Labeller", tips: Floats, names: Sequence[str], colour: str, ink: str = INK
) -> None:
    style: Style = {"arrowstyle": "-|>", "mutation_scale": 9, "shrinkA": 0, "shrinkB": 0, "linewidth": 0.9}
    for tip in tips:
        ax.add_patch(FancyArrowPatch((0, 0), tuple(tip), color=colour, zorder=4, **style))
    ax.update_datalim(tips)
    labeller.avoid_arrows(tips)
    labeller.add(tips, names, ink, 9)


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
        self._shafts = np.vstack([self._shafts, *(np.linspace(0, 1, 30)[:, None, None] * tips)])

    def draw(self, renderer: RendererBase) -> None:
        frame, per_point = self._ax.bbox, cast(float, renderer.points_to_pixels(1.0))
        to_pixels = self._ax.transData.transform
        anchors = [to_pixels(label.xy) for label, _ in self._labels]
        origin, shafts = to_pixels((0, 0)), to_pixels(self._shafts)
        # Each box as its centre and its half sizes.
        taken = np.array([(*anchor, 2 * per_point, 2 * per_point) for anchor in anchors])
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
