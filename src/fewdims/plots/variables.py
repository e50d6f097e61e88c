"""Figures of the variables: the correlation circle and the loadings."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Circle, FancyArrowPatch

from fewdims.analysis import Analysis
from fewdims.analysis.axes import Floats, variable_names
from fewdims.analysis.variables import curve_positions, spread_out, strongest
from fewdims.plots.canvas import cross_at_origin, footnote, legend_above, literal, prepare
from fewdims.plots.labelling import Labeller
from fewdims.plots.points import point_style
from fewdims.plots.style import (
    ARROW_COSINE,
    BLUE,
    GROUP_COLOURS,
    INK,
    MOST_ARROWS,
    MOST_BARS,
    MUTED,
    PALE,
    RED,
)

_DASHES = ("-", "--", "-.", ":")


def draw_arrows(
    ax: Axes,
    analysis: Analysis,
    as_seen: Floats,
    labeller: Labeller,
    colour: str,
    units: Floats | float = 1.0,
) -> int:
    """Draw the variables that `spread_out` picks, and count them. `units` undoes a stretch of the axes."""
    names, tips = variable_names(analysis.model), as_seen * units
    picked = spread_out(as_seen, MOST_ARROWS, ARROW_COSINE)
    for tip in tips[picked]:
        _arrow(ax, tip, colour)
    labeller.avoid_arrows(tips[picked])
    ax.update_datalim(tips[picked])
    labeller.add(tips[picked], [names[at] for at in picked], INK, 9)
    return len(picked)


def _arrow(ax: Axes, tip: Floats, colour: str) -> None:
    style: dict[str, Any] = {
        "arrowstyle": "-|>",
        "mutation_scale": 9,
        "shrinkA": 0,
        "shrinkB": 0,
        "linewidth": 0.9,
    }
    ax.add_patch(FancyArrowPatch((0, 0), tuple(tip), color=colour, zorder=4, **style))


def draw_circle(analysis: Analysis, pair: list[int], ax: Axes | None) -> Axes:
    titles, tips = analysis.axes.titles, analysis.axes.correlations[:, pair]
    ax = prepare(ax, titles[pair[0]], titles[pair[1]], (6.6, 6.0))
    ax.grid(False)
    cross_at_origin(ax)
    ax.add_patch(Circle((0, 0), 1, fill=False, edgecolor=MUTED, linewidth=0.9))
    if len(tips) > MOST_ARROWS:
        ax.scatter(
            tips[:, 0], tips[:, 1], color=BLUE, s=point_style(len(tips))["s"], alpha=0.35, linewidths=0
        )
    labeller = Labeller(ax)
    drawn = draw_arrows(ax, analysis, tips, labeller, BLUE)
    if extra := analysis.related.correlations:
        others = np.array(list(extra.values()))[:, pair]
        for tip in others:
            _arrow(ax, tip, RED)
        labeller.add(others, list(extra), RED, 9)
    ax.set(xlim=(-1.4, 1.4), ylim=(-1.2, 1.2), xticks=np.linspace(-1, 1, 5), yticks=np.linspace(-1, 1, 5))
    ax.set_aspect("equal")
    notes = [f"Arrows for {drawn} of {len(tips):,} variables"] * (drawn < len(tips))
    footnote(ax, ". ".join(notes + ["Red arrows are supplementary"] * bool(extra)))
    return ax


def draw_loadings(analysis: Analysis, components: list[int], ax: Axes | None) -> Axes:
    loadings = analysis.axes.loadings[:, components]
    titles = [analysis.axes.titles[at] for at in components]
    colours = [GROUP_COLOURS[at % len(GROUP_COLOURS)] for at in range(len(components))]
    if analysis.model.picture_shape is not None:
        return _draw_pictures(loadings, analysis.model.picture_shape, titles, ax)
    if (places := curve_positions(analysis.model)) is not None:
        ax = prepare(ax, "Variable", "Loading", (7.4, 4.2))
        ax.axhline(0, color=PALE, linewidth=0.9)
        for at, (curve, title) in enumerate(zip(loadings.T, titles, strict=True)):
            ax.plot(places, curve, color=colours[at], linestyle=_DASHES[at % 4], linewidth=1.4, label=title)
        ax.margins(x=0)
    else:
        names, shown = variable_names(analysis.model), strongest(loadings, MOST_BARS)
        ax = prepare(ax, "Loading", "", (7.0, 1.4 + len(shown) * min(0.12 + 0.07 * len(titles), 0.5)))
        ax.grid(False, axis="y")
        ax.axvline(0, color=MUTED, linewidth=0.9)
        height, rows = 0.76 / len(titles), np.arange(len(shown))
        for at, (bars, title) in enumerate(zip(loadings[shown].T, titles, strict=True)):
            ax.barh(rows - 0.38 + (at + 0.5) * height, bars, height, color=colours[at], label=title)
        for row in rows[::2]:
            ax.axhspan(row - 0.5, row + 0.5, color=PALE, alpha=0.14, linewidth=0, zorder=0)
        ax.set_yticks(rows, [literal(names[at]) for at in shown], color=INK)
        ax.set_ylim(len(shown) - 0.5, -0.5)
        footnote(ax, f"The {len(shown)} strongest of {len(names):,} variables" * (len(shown) < len(names)))
    legend_above(ax, 4)
    return ax


def _draw_pictures(loadings: Floats, shape: tuple[int, ...], titles: list[str], ax: Axes | None) -> Axes:
    """Where each variable is a pixel, show the loadings as pictures in a row."""
    height, width = shape[:2]
    ax = prepare(ax, "", "", (7.4, 0.7 + min(6.4 / len(titles) * height / width, 5)))
    pictures = loadings.T.reshape(len(titles), height, width, -1).mean(axis=3)
    extent = np.abs(pictures).max()
    for at, picture in enumerate(pictures):
        image = ax.imshow(
            picture,
            "RdBu",
            vmin=-extent,
            vmax=extent,
            extent=(at - 0.47, at + 0.47, 0, 0.94 * height / width),
        )
    ax.set(xlim=(-0.5, len(titles) - 0.5), yticks=[], frame_on=False)
    ax.set_xticks(range(len(titles)), titles, color=INK)
    ax.grid(False)
    ax.figure.colorbar(image, ax=ax, label="Loading", shrink=0.8, pad=0.02).ax.tick_params(labelsize=9)
    return ax
