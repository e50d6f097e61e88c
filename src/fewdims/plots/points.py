"""Rows as coloured points."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.patches import Ellipse

from fewdims.analysis.axes import Floats
from fewdims.analysis.colouring import Colouring
from fewdims.analysis.sample import Sample
from fewdims.plots.canvas import literal
from fewdims.plots.style import BLUE, ELLIPSE_CHI2, GROUP_COLOURS, PALE

_MARKERS = "os^Dv<>PXph*"
_LAYERS = 8


def point_style(count: int) -> dict[str, Any]:
    """Make points smaller and fainter as they get many."""
    return {
        "s": float(np.clip(400 / count**0.5, 6, 30)),
        "alpha": 0.85 if count < 1000 else 0.6,
        "linewidths": 0,
    }


def scatter(ax: Any, points: Floats, colouring: Colouring | None, *, faint: bool = False) -> None:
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
                ax.scatter(*drawn[codes == code].T, color=GROUP_COLOURS[code], marker=_MARKERS[code], **style)
                for code in range(len(colouring.levels))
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


def _scatter_measure(ax: Any, points: Floats, colouring: Colouring, style: dict[str, Any]) -> None:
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


def draw_ellipses(ax: Axes, points: Floats, colouring: Colouring, sample: Sample) -> None:
    """Draw around each group the ellipse that would hold 95% of it, if it were Gaussian."""
    for code in range(len(colouring.levels or ()) - colouring.lumped):
        members = (colouring.values == code) & sample.random
        if members.sum() < 4:
            continue
        group, weights = points[members], sample.weights[members]
        variances, directions = np.linalg.eigh(np.cov(group.T, aweights=weights))
        height, width = 2 * np.sqrt(ELLIPSE_CHI2 * np.maximum(variances, 0))
        angle = float(np.degrees(np.arctan2(directions[1, 1], directions[0, 1])))
        colour, centre = GROUP_COLOURS[code], tuple(np.average(group, axis=0, weights=weights))
        fill = (colour, 0.07 if len(colouring.levels or ()) <= 5 else 0.0)
        ax.add_patch(
            Ellipse(centre, width, height, angle=angle, facecolor=fill, edgecolor=colour, linewidth=1)
        )
    ax.autoscale_view()
