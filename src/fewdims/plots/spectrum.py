"""The scree plot."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from fewdims.analysis import Analysis
from fewdims.analysis.axes import percent
from fewdims.plots.canvas import legend_above, prepare
from fewdims.plots.style import BLUE, INK, PALE, RED


def draw_scree(analysis: Analysis, ax: Axes | None) -> Axes:
    shares, noise = analysis.dimensions.scree
    kept = min(analysis.model.n_components, len(shares))
    places, running = np.arange(1, len(shares) + 1), np.cumsum(shares)
    ax = prepare(ax, "Component", "Share of the variance", (7.0, 4.2))
    ax.grid(False, axis="x")
    for part, colour, label in ((slice(kept), BLUE, "Kept"), (slice(kept, None), PALE, "Left out")):
        if len(places[part]):
            ax.bar(places[part], shares[part], color=colour, width=0.75, label=label)
    ax.plot(
        places,
        running,
        color=INK,
        marker="o" if len(places) <= 30 else None,
        ms=3.5,
        lw=1.2,
        label="Cumulative",
    )
    ax.plot(places[: len(noise)], noise, color=RED, linestyle="--", linewidth=1.2, label="Noise would reach")
    if kept:
        ax.plot(kept, running[kept - 1], "o", color=INK, markersize=6)
        ax.annotate(
            percent(running[kept - 1]),
            (kept, running[kept - 1]),
            (-2, 7),
            textcoords="offset points",
            ha="center",
            color=INK,
            fontsize=9,
        )
    ax.set(xlim=(0.3, len(shares) + 0.7), ylim=(0, 1.09 * running[-1]))
    ax.xaxis.set_major_locator(MaxNLocator(16, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0 if running[-1] > 0.2 else None))
    legend_above(ax, 4)
    return ax
