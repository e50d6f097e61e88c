"""Matplotlib's parts in the house style: axes, points, arrows and labels. No global setting is changed."""

import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import IO, Any, cast

import numpy as np
from matplotlib import rc_context
from matplotlib import style as styles
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.colors import Normalize
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.lines import Line2D
from matplotlib.patches import Ellipse, FancyArrowPatch
from matplotlib.patheffects import withStroke
from matplotlib.text import Annotation, Text
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import ScaledTranslation
from mpl_toolkits.mplot3d import Axes3D

from fewdims.machine.arrays import Floats, Positions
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
_DISTANCES = (4, 12, 22, 34, 48)  # in points; beyond the first, a thin line leads to the label
_CROSSING_COST = 20  # a label goes this much farther to keep off an arrow
_CLEARANCE = 3  # in points: so much nearer must a label lie to its own point than to any other
_TURNS = np.radians([0, 30, -30, 60, -60, 90, -90, 135, -135, 180])
_NOTE_WIDTH = 90
_PRINT_DPI = 300
_MOST_VECTOR_POINTS = 10_000
_for_files = ContextVar("for_files", default=False)


def literal(name: str) -> str:
    """Keep Matplotlib from reading a name as mathematics."""
    return shortened(name).replace("$", r"\$")


@contextmanager
def offscreen() -> Iterator[None]:
    """Within, figures are for files alone: no window or notebook shows them, and no style applies."""
    token = _for_files.set(True)
    try:
        with (
            styles.context(["default", {"svg.fonttype": "none", "svg.hashsalt": "fewdims"}]),
            warnings.catch_warnings(),
        ):
            # Matplotlib warns of each missing letter again and again. `unprintable` gives them once.
            warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
            yield
    finally:
        _for_files.reset(token)


def export(ax: Axes, targets: Mapping[str, Path | IO[bytes]]) -> None:
    """Save the figure in each format. The same figure gives the same bytes."""
    figure = cast(Figure, ax.figure)
    for dots in ax.collections:
        dots.set_rasterized(len(np.asarray(dots.get_offsets())) > _MOST_VECTOR_POINTS)
    if ax.get_aspect() != "auto" and (engine := figure.get_layout_engine()):
        # A true scale changes the ticks, and so needs a second layout.
        engine.execute(figure)
        ax.apply_aspect()
    for kind, target in targets.items():
        for label in ax.texts if kind == "svg" else ():
            if label.get_path_effects():  # a halo would turn the letters into outlines
                label.set(path_effects=[], bbox={"color": "white", "alpha": 0.6, "pad": 0, "linewidth": 0})
        figure.savefig(
            target, format=kind, dpi=_PRINT_DPI, metadata={"Date": None} if kind == "svg" else None
        )
        figure.set_layout_engine("none")  # the next format needs no new layout


def unprintable(ax: Axes) -> set[str]:
    """The letters in a figure that its font lacks. An SVG file leaves those to the viewer's fonts."""
    font = get_font(findfont(FontProperties()))
    letters = {letter for text in ax.figure.findobj(Text) for letter in text.get_text()}
    return {letter for letter in letters if letter.isprintable() and not font.get_char_index(ord(letter))}


def new_axes(size: tuple[float, float], projection: str | None = None) -> Axes:
    if _for_files.get():
        figure = Figure(figsize=size, layout="constrained")
    else:
        import matplotlib.pyplot as plt

        figure = plt.figure(figsize=size, layout="constrained")
    with rc_context({"grid.color": GRID}):  # the only way to colour the grid of 3D axes
        return figure.add_subplot(projection=projection)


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


def legend_above(
    ax: Axes, columns: int, marker_scale: float = 1.0, handles: Sequence[Artist] | None = None
) -> None:
    ax.legend(
        handles=handles,
        ncols=columns,
        frameon=False,
        fontsize=9,
        markerscale=marker_scale,
        loc="lower left",
        bbox_to_anchor=(0, 1.03),
        borderaxespad=0,
        columnspacing=1.2,
    )


def footnote(ax: Axes, *notes: str) -> None:
    """Say under the axes what the marks mean, and what was left out."""
    if text := textwrap.fill(". ".join(filter(None, notes)), _NOTE_WIDTH):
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
        "s": float(np.clip(400 / count**0.5, 6, 30 if count > 30 else 55)),
        "alpha": 0.85 if count < 1000 else 0.6,
        "linewidths": 0,
    }


def scatter(
    ax: Axes3D,
    points: Floats,
    colouring: Colouring | None,
    shapes: Colouring | None = None,
    *,
    faint: bool = False,
) -> None:
    """Draw points in two or three dimensions, with a legend or a colour bar.

    Markers follow the colour's groups unless there are `shapes`.
    """
    style = point_style(len(points)) | ({"depthshade": False} if points.shape[1] == 3 else {})
    style["alpha"] *= 0.7 if faint else 1
    groups = colouring if colouring and colouring.levels else None
    if groups and shapes and np.array_equal(groups.values, shapes.values) and groups.name == shapes.name:
        shapes = None
    marking = shapes or groups
    markers = marking.values.astype(np.intp) if marking else np.zeros(len(points), np.intp)
    if colouring and not groups:
        _scatter_measure(ax, points, colouring, markers, style)
    else:
        # Many points go down in layers, so that the last group does not bury the others.
        layers = _LAYERS if groups and len(points) > 1000 else 1
        codes = groups.values.astype(np.intp) if groups else np.zeros_like(markers)
        kinds = np.column_stack([np.arange(len(points)) % layers, codes, markers])
        colours = group_colours(groups) if groups else [BLUE]
        for kind in np.unique(kinds, axis=0):
            drawn = points[(kinds == kind).all(axis=1)]
            ax.scatter(*drawn.T, color=colours[kind[1]], marker=_MARKERS[kind[2]], **style)
    if marking:
        _legend(ax, groups, shapes, beside_bar=colouring is not None and not groups)


def _legend(ax: Axes, groups: Colouring | None, shapes: Colouring | None, *, beside_bar: bool) -> None:
    """The first factor's name is the title. A second factor follows under a heading of its own."""
    entries: list[tuple[str, str, str]] = []  # text, colour, marker
    if groups:
        markers = "o" * len(_MARKERS) if shapes else _MARKERS
        entries += zip(groups.levels or (), group_colours(groups), markers, strict=False)
    if shapes:
        entries += [("", INK, ""), (shapes.name, INK, "")] * bool(groups)
        entries += [
            (level, MUTED, marker) for level, marker in zip(shapes.levels or (), _MARKERS, strict=False)
        ]
    handles = [
        Line2D([], [], color=colour, marker=marker, ls="", mew=0, ms=6) for _, colour, marker in entries
    ]
    place: Style = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
    if ax.name == "3d":  # whose layout makes no room for a legend
        place = {"loc": "upper right", "bbox_to_anchor": (1, 1), "bbox_transform": ax.figure.transSubfigure}
        place = place if len(ax.figure.axes) == 1 else {"loc": "upper left", "bbox_to_anchor": (1.08, 1)}
    if beside_bar:
        place = {"loc": "lower left", "bbox_to_anchor": (0, 1), "ncols": 4, "columnspacing": 1}
    legend = ax.legend(
        handles,
        [" " * text.startswith("_") + literal(text) for text, _, _ in entries],  # "_" hides an entry
        title=literal(next(each.name for each in (groups, shapes) if each)),
        frameon=False,
        fontsize=9,
        title_fontsize=9,
        alignment="left",
        handletextpad=0.2,
        **place,
    )
    for text, (_, _, marker) in zip(legend.get_texts(), entries, strict=True):
        if not marker:  # a heading starts where the title does
            text.set_transform(
                text.get_transform() + ScaledTranslation(-2.2 * 9 / 72, 0, ax.figure.dpi_scale_trans)
            )


def _scatter_measure(
    ax: Axes3D, points: Floats, colouring: Colouring, markers: Positions, style: Style
) -> None:
    known = ~np.isnan(colouring.values)
    values = colouring.values[known]
    shades = np.zeros(len(points))
    shades[known] = date2num(values.astype("M8[ms]")) if colouring.times else values
    norm = Normalize()
    norm.autoscale(shades[known])
    for code in np.unique(markers):
        own, style = markers == code, style | {"marker": _MARKERS[code]}
        if (own & ~known).any():
            ax.scatter(*points[own & ~known].T, color=PALE, **style)
        dots = ax.scatter(*points[own & known].T, c=shades[own & known], cmap="viridis", norm=norm, **style)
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
            self._labels.append((label, len(_DISTANCES) if far else 2))

    def avoid_arrows(self, tips: Floats) -> None:
        """Keep labels off the arrows from the origin to these tips, where there is room."""
        self._shafts = np.vstack([self._shafts, *(np.linspace(0, 1, 30)[:, None, None] * tips)])

    def draw(self, renderer: RendererBase) -> None:
        frame, per_point = self._ax.bbox, cast(float, renderer.points_to_pixels(1.0))
        to_pixels = self._ax.transData.transform
        anchors = to_pixels(np.reshape([label.xy for label, _ in self._labels], (-1, 2)))
        origin, shafts = to_pixels((0, 0)), to_pixels(self._shafts)
        # Each box as its centre and its half sizes.
        taken = np.array([(*anchor, 2 * per_point, 2 * per_point) for anchor in anchors])
        for own, ((label, reach), anchor) in enumerate(zip(self._labels, anchors, strict=True)):
            label.set_visible(True)
            half = np.array(Text.get_window_extent(label, renderer).size) / 2 + per_point * np.array([2, 0.5])
            angles = np.tile(np.arctan2(*(anchor - origin)[::-1]) + _TURNS, reach)
            distances = np.repeat(_DISTANCES[:reach], len(_TURNS))
            headings = np.column_stack([np.cos(angles), np.sin(angles)])
            centres = (
                anchor + headings * distances[:, None] * per_point + np.clip(1.6 * headings, -1, 1) * half
            )
            free = ((centres - half >= frame.min) & (centres + half <= frame.max)).all(axis=1)
            free &= ~(abs(centres[:, None] - taken[:, :2]) < half + taken[:, 2:]).all(axis=2).any(axis=1)
            crossed = (abs(centres[:, None] - shafts) < half).all(axis=2).any(axis=1)
            gaps = np.linalg.norm(np.maximum(abs(centres[:, None] - anchors) - half, 0), axis=2) / per_point
            mistakable = (gaps < np.minimum(gaps[:, [own]], _DISTANCES[0]) + _CLEARANCE).any(
                axis=1, where=np.arange(len(anchors)) != own
            )
            free &= ~mistakable | (distances > _DISTANCES[0])  # only a line can say whose it is
            best = np.argmin(np.where(free, distances + _CROSSING_COST * (crossed | mistakable), np.inf))
            label.set_visible(bool(free[best]))
            if free[best] and label.arrow_patch is not None:
                taken = np.vstack([taken, (*centres[best], *half)])
                label.xyann = tuple((centres[best] - anchor) / per_point)
                label.arrow_patch.set_visible(bool(distances[best] > _DISTANCES[0]))
