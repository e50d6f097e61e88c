"""Axes in the house style, and users' text made literal. No global setting of Matplotlib is changed."""

from typing import Any

from matplotlib.axes import Axes

from fewdims.plots.style import GRID, INK, MUTED, PALE, shortened


def literal(name: str) -> str:
    """Keep Matplotlib from reading a name as mathematics."""
    return shortened(name).replace("$", r"\$")


def new_axes(size: tuple[float, float], projection: str | None = None) -> Any:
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
    place: dict[str, Any] = {
        "loc": "lower left",
        "bbox_to_anchor": (0, 1.03),
        "borderaxespad": 0,
        "columnspacing": 1.2,
    }
    ax.legend(ncols=columns, frameon=False, fontsize=9, markerscale=marker_scale, **place)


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
