"""Figures of the rows: scores, the biplot, the outlier map, and the two lines through two variables."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from fewdims.analysis import Analysis
from fewdims.analysis.colouring import Colouring
from fewdims.analysis.lines import two_lines
from fewdims.analysis.sample import CONFIDENCE, MOST_OUTLIERS
from fewdims.errors import FewdimsError
from fewdims.plots.canvas import (
    cross_at_origin,
    footnote,
    legend_above,
    literal,
    new_axes,
    prepare,
    true_scale,
)
from fewdims.plots.labelling import Labeller
from fewdims.plots.points import draw_ellipses, point_style, scatter
from fewdims.plots.style import (
    BLUE,
    DARK_RED,
    FLATTEST_TRUE_SCALE,
    GRID,
    INK,
    MOST_NAMED_OUTLIERS,
    MOST_NAMED_ROWS,
    MUTED,
    PALE,
    RED,
)
from fewdims.plots.variables import draw_arrows


def draw_scores(
    analysis: Analysis,
    pair: list[int],
    colouring: Colouring | None,
    ax: Axes | None,
    *,
    ellipses: bool,
    names: bool | None,
    arrows: bool,
) -> Axes:
    sample, titles = analysis.shown.sample(), analysis.axes.titles
    points = sample.scores[:, pair]
    ax = prepare(ax, titles[pair[0]], titles[pair[1]], (7.4, 5.4))
    cross_at_origin(ax)
    scatter(ax, points, colouring, faint=arrows)
    if ellipses and colouring is not None:
        draw_ellipses(ax, points, colouring, sample)
    labeller = Labeller(ax)
    spreads = points.std(axis=0)
    if spreads.max() <= FLATTEST_TRUE_SCALE * spreads.min() or not spreads.all():
        true_scale(ax)
        spreads = np.ones(2)
    if arrows:
        as_seen = analysis.axes.loadings[:, pair] / spreads
        reach = np.quantile(np.hypot(*(points[sample.random] / spreads).T), 0.99)
        draw_arrows(
            ax, analysis, as_seen * (reach / (np.hypot(*as_seen.T).max() or 1)), labeller, INK, spreads
        )
    if names or (names is None and sample.named and len(points) <= MOST_NAMED_ROWS):
        order = np.argsort(-np.hypot(*points.T))[: 5 * MOST_NAMED_ROWS]
        labeller.add(points[order], [sample.names[at] for at in order], MUTED, 8, far=False)
    ax.margins(0.12 if arrows else 0.06)
    footnote(ax, sample.statement)
    return ax


def draw_scores3d(analysis: Analysis, triple: list[int], colouring: Colouring | None, ax: Any) -> Any:
    if ax is None:
        ax = new_axes((7.4, 5.6), "3d")
        ax.set_anchor("W")  # leaves the right side to the legend
    elif ax.name != "3d":
        raise FewdimsError('scores3d needs axes made with projection="3d".')
    sample = analysis.shown.sample()
    scatter(ax, sample.scores[:, triple], colouring)
    for axis, component in zip((ax.xaxis, ax.yaxis, ax.zaxis), triple, strict=True):
        axis.set_label_text(analysis.axes.titles[component], color=INK)
        axis.set_pane_color((GRID, 0.3))
        axis.line.set_color(PALE)
    ax.tick_params(labelsize=8, labelcolor=MUTED, color=PALE)
    ax.locator_params(nbins=5)
    ax.set_box_aspect(None, zoom=0.88)
    ax.text2D(0.5, 0, sample.statement, transform=ax.transAxes, ha="center", fontsize=8, color=MUTED)
    return ax


def draw_outliers(analysis: Analysis, ax: Axes | None) -> Axes:
    sample = analysis.shown.sample()
    across, up = sample.outlier_map
    points, flagged = np.column_stack([across[1], up[1]]), sample.excess > 1
    ax = prepare(ax, across[0], up[0])
    style = point_style(len(points))
    style["clip_on"] = False  # many points lie on the axes
    ax.scatter(*points[~flagged].T, color=BLUE, label="Within the limits", **style)
    ax.scatter(*points[flagged].T, color=RED, marker="D", label=f"Outliers ({sample.n_outliers:,})", **style)
    if sample.n_outliers > MOST_OUTLIERS:  # all of these are shown, and so look denser than the others
        extreme = points[sample.worst[:MOST_OUTLIERS]]
        ax.scatter(*extreme.T, color=DARK_RED, marker="D", label="The most extreme", **style)
    label: str | None = f"{CONFIDENCE:.0%} limits"
    for (_, values, limit), line, set_scale, set_range in (
        (across, ax.axvline, ax.set_xscale, ax.set_xlim),
        (up, ax.axhline, ax.set_yscale, ax.set_ylim),
    ):
        if np.isfinite(limit):
            line(limit, color=INK, linestyle="--", linewidth=0.9, label=label)
            label, top = None, max(limit, values.max())
            if top > 8 * limit:  # a far outlier would press all other rows into a corner
                set_scale("symlog", linthresh=10 ** np.ceil(np.log10(limit)))
            set_range(0, top * (2 if top > 8 * limit else 1.1))
    worst = sample.worst[:MOST_NAMED_OUTLIERS]
    Labeller(ax).add(points[worst], [sample.names[at] for at in worst], INK, 8.5)
    legend_above(ax, 4, marker_scale=(30 / style["s"]) ** 0.5)
    footnote(ax, sample.statement)
    return ax


def draw_lines(analysis: Analysis, ax: Axes | None) -> Axes:
    lines = two_lines(analysis.model, analysis.shown.sample())
    ax = prepare(ax, literal(lines.names[0]) + lines.unit, literal(lines.names[1]) + lines.unit, (6.4, 6.0))
    ax.scatter(*lines.points.T, color=INK, zorder=3, **point_style(4 * len(lines.points)))
    for fitted, colour, dashes in ((lines.axis, BLUE, "-"), (lines.least_squares, RED, "--")):
        ax.add_collection(LineCollection(list(fitted.residuals), colors=colour, linewidths=0.7, alpha=0.55))
        ax.plot(*fitted.ends.T, color=colour, linestyle=dashes, linewidth=1.8, label=fitted.title)
    true_scale(ax)
    legend_above(ax, 1)
    footnote(ax, lines.statement)
    return ax
