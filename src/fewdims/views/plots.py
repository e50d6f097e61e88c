"""`analysis.plot`: the figures, drawn with Matplotlib."""

from collections.abc import Sequence
from typing import cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patches import Circle
from matplotlib.ticker import MaxNLocator, PercentFormatter
from mpl_toolkits.mplot3d import Axes3D

from fewdims.analysis import Analysis
from fewdims.analysis.components import variable_names
from fewdims.analysis.uncertainty import LEVEL, Uncertainty
from fewdims.errors import FewdimsError
from fewdims.machine.arrays import Floats
from fewdims.model.limits import CONFIDENCE
from fewdims.model.printing import percent
from fewdims.views.canvas import (
    Labeller,
    cross_at_origin,
    draw_arrows,
    draw_ellipses,
    footnote,
    legend_above,
    literal,
    new_axes,
    point_style,
    prepare,
    scatter,
    true_scale,
)
from fewdims.views.charts import control_chart, over_time
from fewdims.views.figures import (
    BLUE,
    DARK_RED,
    GREEN,
    GRID,
    GROUP_COLOURS,
    INK,
    MOST_ARROWS,
    MOST_BARS,
    MOST_NAMED_OUTLIERS,
    MUTED,
    PALE,
    RED,
    biplot,
    choose_arrows,
    curve_axis,
    distance_range,
    group_ellipses,
    grouped_by_component,
    predicted_shares,
    strongest,
    two_lines,
)
from fewdims.views.panels import draw_chart, draw_control_chart
from fewdims.views.preparing import category_points, numeric_count
from fewdims.views.sample import MOST_OUTLIERS, Colouring
from fewdims.views.tables import MOST_COMPONENTS, number_formats

Chosen = Sequence[int | str] | int | str

_LETTERS_ON_AN_AXIS = 84
_CENTRES_AMONG_ROWS = 16
_MOST_CELLS_DOWN = 40
_DASHES = ("-", "--", "-.", ":")
_INTERVAL = f"{LEVEL:.0%} interval"


class Plotter:
    """Each method draws on `ax`, or on a new figure, and returns the axes.

    `components` are names such as "PC2", or numbers counted from 1. `color` is the name of a column, or
    holds one entry for each row; a Series or a mapping is matched to the rows by their names.
    `shape` is given likewise, and sets the markers by a second factor.
    `intervals` are drawn by default where they are quick to find.
    """

    def __init__(self, analysis: Analysis) -> None:
        self._analysis, self._model, self._components = analysis, analysis.model, analysis.components

    def scree(self, *, intervals: bool | None = None, ax: Axes | None = None) -> Axes:
        """Draw each component's share of the variance, their running sum, and what noise would reach.

        With them come the kept shares' intervals, and Q² where cross-validation is quick.
        """
        shares, noise = self._analysis.dimensions.scree
        kept = min(self._model.n_components, len(shares))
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
        ax.plot(
            places[: len(noise)], noise, color=RED, linestyle="--", linewidth=1.2, label="Noise would reach"
        )
        if uncertainty := self._uncertainty(intervals):
            ends = uncertainty.shares()
            ax.vlines(places[:kept], ends.low[:kept], ends.high[:kept], INK, linewidth=1.1, label=_INTERVAL)
        if len(q2 := predicted_shares(self._analysis.dimensions)):
            ax.plot(
                places[: len(q2)], q2, color=GREEN, marker="s", ms=3, linewidth=1.2, label="Predicted (Q²)"
            )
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
        ax.set(xlim=(0.3, len(shares) + 0.7), ylim=(0, max(1.09 * running[-1], ax.dataLim.y1)))
        ax.xaxis.set_major_locator(MaxNLocator(16, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
        ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0 if running[-1] > 0.2 else None))
        handles = ax.get_legend_handles_labels()[0]
        legend_above(
            ax, 3, handles=sorted(handles, key=lambda each: not isinstance(each, tuple))
        )  # bars first
        return ax

    def scores(
        self,
        components: Chosen = (1, 2),
        *,
        color: object = None,
        shape: object = None,
        ellipses: bool = True,
        names: bool | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw the rows on two components.

        Parameters
        ----------
        components : pair of int or str
        color, shape : str or array, optional
        ellipses : bool
            Whether to draw around each group the ellipse that would hold 95% of it.
        names : bool, optional
            Whether to write the rows' names where there is room. By default, if there are at most 60.
        ax : matplotlib.axes.Axes, optional
        """
        return self._plane(components, color, shape, ax, ellipses=ellipses, names=names, arrows=False)

    def scores3d(
        self,
        components: Chosen = (1, 2, 3),
        *,
        color: object = None,
        shape: object = None,
        ax: Axes3D | None = None,
    ) -> Axes3D:
        """Draw the rows on three components. `ax` must have `projection="3d"`."""
        triple, colouring = self._positions(components, 3), self._colouring(color)
        if ax is None:
            ax = cast(Axes3D, new_axes((7.4, 5.6), "3d"))
            ax.set_anchor("W")  # leaves the right side to the legend
        elif ax.name != "3d":
            raise FewdimsError('scores3d needs axes made with projection="3d".')
        sample = self._analysis.sampler.sample()
        scatter(ax, sample.scores[:, triple], colouring, self._shapes(shape))
        for axis, component in zip((ax.xaxis, ax.yaxis, ax.zaxis), triple, strict=True):
            axis.set_label_text(self._components.titles[component], color=INK)
            axis.set_pane_color((GRID, 0.3))
            axis.line.set_color(PALE)
        ax.tick_params(labelsize=8, labelcolor=MUTED, color=PALE)
        ax.locator_params(nbins=5)
        ax.set_box_aspect(None, zoom=0.88)
        ax.text2D(0.5, 0, sample.statement, transform=ax.transAxes, ha="center", fontsize=8, color=MUTED)
        return ax

    def biplot(
        self,
        components: Chosen = (1, 2),
        *,
        color: object = None,
        shape: object = None,
        ellipses: bool = False,
        names: bool | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw `scores` with the loadings as arrows, all stretched alike to fill the figure."""
        return self._plane(components, color, shape, ax, ellipses=ellipses, names=names, arrows=True)

    def circle(self, components: Chosen = (1, 2), *, ax: Axes | None = None) -> Axes:
        """Draw the correlations of the variables and supplementary columns with two components."""
        pair = self._positions(components, 2)
        titles, tips = self._components.titles, self._components.correlations[:, pair]
        ax = prepare(ax, titles[pair[0]], titles[pair[1]], (6.6, 6.0))
        ax.grid(False)
        cross_at_origin(ax)
        ax.add_patch(Circle((0, 0), 1, fill=False, edgecolor=MUTED, linewidth=0.9))
        if len(tips) > MOST_ARROWS:
            ax.scatter(
                tips[:, 0], tips[:, 1], color=BLUE, s=point_style(len(tips))["s"], alpha=0.35, linewidths=0
            )
        labeller, picked, names = Labeller(ax), choose_arrows(tips), variable_names(self._model)
        draw_arrows(ax, labeller, tips[picked], [names[at] for at in picked], BLUE)
        if extra := self._analysis.related.correlations:
            draw_arrows(ax, labeller, np.array(list(extra.values()))[:, pair], list(extra), RED, RED)
        ax.set(xlim=(-1.4, 1.4), ylim=(-1.2, 1.2), xticks=np.linspace(-1, 1, 5), yticks=np.linspace(-1, 1, 5))
        ax.set_aspect("equal")
        notes = [f"Arrows for {len(picked)} of {len(tips):,} variables"] * (len(picked) < len(tips))
        footnote(ax, *notes, "Red arrows are supplementary" * bool(extra))
        return ax

    def categories(self, components: Chosen = (1, 2), *, ax: Axes | None = None) -> Axes:
        """Draw each category, whether in the fit or supplementary, at the mean of its rows."""
        pair, count = self._positions(components, 2), len(self._analysis.centres)
        if not count:
            raise FewdimsError(
                "There are no categories. Name their columns in categorical= or supplementary=."
            )
        names, centres = category_points(self._analysis, pair, alone=True)
        ax = prepare(ax, self._components.titles[pair[0]], self._components.titles[pair[1]], (7.4, 6.4))
        cross_at_origin(ax)
        _draw_centres(ax, Labeller(ax), centres, names)
        true_scale(ax)
        ax.margins(0.1)
        footnote(ax, f"The {len(names)} of {count:,} categories that lie farthest out" * (len(names) < count))
        return ax

    def heatmap(self, components: Chosen | None = None, *, ax: Axes | None = None) -> Axes:
        """Draw the loadings of up to ten components as a shaded table, sorted by component."""
        if components is None:
            components = range(1, min(max(1, self._model.n_components), MOST_COMPONENTS) + 1)
        chosen, names = self._positions(components, None), variable_names(self._model)
        loadings = self._components.loadings[:, chosen]
        shown = grouped_by_component(loadings, strongest(loadings, _MOST_CELLS_DOWN))
        cells = loadings[shown]
        extent = max(float(np.abs(cells).max()), float(self._model.scaled)) or 1.0
        labels = [literal(names[at]) for at in shown]
        size = 1.4 + 0.07 * max(map(len, labels)) + 0.62 * len(chosen), 1.2 + 0.21 * max(len(shown), 6)
        ax = prepare(ax, "", "", (min(max(size[0], 3.5), 7.4), size[1]))
        image = ax.imshow(cells, "RdBu", vmin=-extent, vmax=extent, aspect="auto", interpolation="none")
        forms = number_formats(cells)
        for (row, column), value in np.ndenumerate(cells):
            ink = "white" if abs(value) > 0.6 * extent else INK
            text = format(value, forms[column]).replace("-", "−")
            ax.text(column, row, text, ha="center", va="center", fontsize=8, color=ink, in_layout=False)
        titles = [self._components.titles[at].replace(" ", "\n") for at in chosen]
        ax.set_xticks(range(len(chosen)), titles, color=INK)
        ax.set_yticks(range(len(shown)), labels, color=INK)
        ax.set_frame_on(False)
        ax.tick_params(length=0, labelsize=8.5)
        ax.grid(False)
        bar = ax.figure.colorbar(image, ax=ax, label="Loading", shrink=0.6, aspect=25, pad=0.03)
        bar.ax.tick_params(labelsize=8.5, length=0)
        bar.ax.set_frame_on(False)
        kept = self._model.n_components
        footnote(
            ax,
            f"The {len(shown)} strongest of {len(names):,} variables" * (len(shown) < len(names)),
            f"{len(chosen)} of {kept:,} components" * (len(chosen) < kept),
        )
        return ax

    def loadings(
        self, components: Chosen | None = None, *, intervals: bool | None = None, ax: Axes | None = None
    ) -> Axes:
        """Draw the loadings, by default of up to three components: curves for spectra, else bars."""
        if components is None:
            components = (1, 2, 3)[: max(1, self._model.n_components)]
        chosen = self._positions(components, None)
        loadings = self._components.loadings[:, chosen]
        titles = [self._components.titles[at] for at in chosen]
        colours = [GROUP_COLOURS[at % len(GROUP_COLOURS)] for at in range(len(chosen))]
        if self._model.rows.picture_shape is not None:
            return _draw_pictures(loadings, self._model.rows.picture_shape, titles, ax)
        ends = uncertainty.loadings() if (uncertainty := self._uncertainty(intervals)) else None
        if along := curve_axis(self._model, cube=self._analysis.table.map_shape is not None):
            ax, places = prepare(ax, along.title.replace("$", r"\$"), "Loading", (7.4, 4.2)), along.places
            if along.names:
                every = -(-len(places) * (max(map(len, along.names)) + 1) // _LETTERS_ON_AN_AXIS)
                ax.set_xticks(places[::every], [literal(name) for name in along.names[::every]])
            ax.axhline(0, color=PALE, linewidth=0.9)
            for at, (curve, title) in enumerate(zip(loadings.T, titles, strict=True)):
                ax.plot(
                    places, curve, color=colours[at], linestyle=_DASHES[at % 4], linewidth=1.4, label=title
                )
                if ends:
                    band = ends.low[:, chosen[at]], ends.high[:, chosen[at]]
                    ax.fill_between(places, *band, color=colours[at], alpha=0.15, linewidth=0)
            ax.margins(x=0)
            footnote(ax, f"Shading shows {_INTERVAL}s" * bool(ends))
        else:
            names, shown = variable_names(self._model), strongest(loadings, MOST_BARS)
            ax = prepare(ax, "Loading", "", (7.0, 1.4 + len(shown) * min(0.12 + 0.07 * len(titles), 0.5)))
            ax.grid(False, axis="y")
            ax.axvline(0, color=MUTED, linewidth=0.9)
            height, rows = 0.76 / len(titles), np.arange(len(shown))
            for at, (bars, title) in enumerate(zip(loadings[shown].T, titles, strict=True)):
                middles = rows - 0.38 + (at + 0.5) * height
                ax.barh(middles, bars, height, color=colours[at], label=title)
                if ends:
                    ax.hlines(
                        middles, ends.low[shown, chosen[at]], ends.high[shown, chosen[at]], INK, linewidth=0.7
                    )
            for row in rows[::2]:
                ax.axhspan(row - 0.5, row + 0.5, color=PALE, alpha=0.14, linewidth=0, zorder=0)
            ax.set_yticks(rows, [literal(names[at]) for at in shown], color=INK)
            ax.set_ylim(len(shown) - 0.5, -0.5)
            notes = [f"The {len(shown)} strongest of {len(names):,} variables"] * (len(shown) < len(names))
            footnote(ax, *notes, f"Lines are {_INTERVAL}s" * bool(ends))
        legend_above(ax, 4)
        return ax

    def over_time(self, *, ax: Axes | None = None) -> Axes:
        """Draw the scores, T² and prediction error over the rows' dates, or else over their order.

        The panels share the place of `ax`, which becomes the first.
        """
        return draw_chart(over_time(self._analysis), CONFIDENCE, ax)

    def outliers(
        self,
        data: object = None,
        *,
        row: str | int | None = None,
        confidence: float = CONFIDENCE,
        normal: object = None,
        consecutive: int | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw each row's T² against its squared prediction error, with the 99% limits.

        With any other argument than `ax`, chart both row by row, above the contributions of one row.

        Parameters
        ----------
        data : optional
            New rows, in place of those of the fit.
        row : str or int, optional
            A name, or a number counted from 1. By default the first alarm, or else the most extreme row.
        confidence, normal, consecutive
            As for `Model.outliers`.
        ax : matplotlib.axes.Axes, optional
        """
        if confidence == CONFIDENCE and all(each is None for each in (data, row, normal, consecutive)):
            return self._outlier_map(ax)
        monitor, table = self._analysis.monitoring(data, confidence, normal, consecutive)
        return draw_control_chart(control_chart(monitor, table, row), confidence, ax)

    def _outlier_map(self, ax: Axes | None) -> Axes:
        sample = self._analysis.sampler.sample()
        across, up = sample.outlier_map
        points, flagged = np.column_stack([across[1], up[1]]), sample.excess > 1
        ax = prepare(ax, across[0], up[0])
        style = point_style(len(points))
        style["clip_on"] = False  # many points lie on the axes
        ax.scatter(*points[~flagged].T, color=BLUE, label="Within the limits", **style)
        ax.scatter(
            *points[flagged].T, color=RED, marker="D", label=f"Outliers ({sample.n_outliers:,})", **style
        )
        if sample.n_outliers > MOST_OUTLIERS:  # all of these are shown, and so look denser than the others
            extreme = points[sample.worst[:MOST_OUTLIERS]]
            ax.scatter(*extreme.T, color=DARK_RED, marker="D", label="The most extreme", **style)
        label: str | None = f"{CONFIDENCE:.0%} limits"
        for (_, values, limit), line, axis, set_scale, set_range in (
            (across, ax.axvline, ax.xaxis, ax.set_xscale, ax.set_xlim),
            (up, ax.axhline, ax.yaxis, ax.set_yscale, ax.set_ylim),
        ):
            if np.isfinite(limit):
                line(limit, color=INK, linestyle="--", linewidth=0.9, label=label)
                label, (top, linear) = None, distance_range(values, limit)
                if linear:
                    set_scale("symlog", linthresh=linear)
                    if top < 100 * linear:  # the powers of ten alone would be one or two ticks
                        ticks = linear * np.array([0, 0.5, 1, 2, 5, 10, 20, 50])
                        axis.set_ticks(ticks, [f"{tick:,g}" for tick in ticks])
                set_range(0, top)
        worst = sample.worst[:MOST_NAMED_OUTLIERS]
        Labeller(ax).add(points[worst], [sample.names[at] for at in worst], INK, 8.5)
        legend_above(ax, 4, marker_scale=(30 / style["s"]) ** 0.5)
        footnote(ax, sample.statement)
        return ax

    def lines(self, *, ax: Axes | None = None) -> Axes:
        """For two variables, draw the first axis and the least-squares line, each with its residuals."""
        lines = two_lines(self._model, self._analysis.sampler.sample())
        ax = prepare(
            ax, literal(lines.names[0]) + lines.unit, literal(lines.names[1]) + lines.unit, (6.4, 6.0)
        )
        ax.scatter(*lines.points.T, color=INK, zorder=3, **point_style(4 * len(lines.points)))
        for fitted, colour, dashes in ((lines.axis, BLUE, "-"), (lines.least_squares, RED, "--")):
            ax.add_collection(
                LineCollection(list(fitted.residuals), colors=colour, linewidths=0.7, alpha=0.55)
            )
            ax.plot(*fitted.ends.T, color=colour, linestyle=dashes, linewidth=1.8, label=fitted.title)
        true_scale(ax)
        legend_above(ax, 1)
        footnote(ax, lines.statement)
        return ax

    def _plane(
        self,
        components: Chosen,
        color: object,
        shape: object,
        ax: Axes | None,
        *,
        ellipses: bool,
        names: bool | None,
        arrows: bool,
    ) -> Axes:
        pair, colouring, sample = (
            self._positions(components, 2),
            self._colouring(color),
            self._analysis.sampler.sample(),
        )
        loadings = self._components.loadings[: numeric_count(self._analysis)]
        points, layout = sample.scores[:, pair], biplot(sample, loadings, pair, names)
        ax = prepare(ax, self._components.titles[pair[0]], self._components.titles[pair[1]], (7.4, 5.4))
        cross_at_origin(ax)
        scatter(ax, points, colouring, self._shapes(shape), faint=arrows)
        notes = [sample.statement]
        if ellipses and colouring is not None and (rings := group_ellipses(sample, colouring, pair)):
            draw_ellipses(ax, rings, filled=len(colouring.levels or ()) <= 5)
            notes.append("An ellipse would hold 95% of a Gaussian group")
        labeller = Labeller(ax)
        if layout.true_scale:
            true_scale(ax)
        if arrows:
            tips, variables = self._components.loadings[layout.arrows][:, pair], variable_names(self._model)
            draw_arrows(ax, labeller, layout.stretch * tips, [variables[at] for at in layout.arrows], INK)
            categories, centres = category_points(self._analysis, pair)
            if len(tips) < len(loadings):
                notes.append(f"Arrows for {len(tips)} of {len(loadings):,} variables")
            if categories:
                _draw_centres(ax, labeller, centres[:_CENTRES_AMONG_ROWS], categories[:_CENTRES_AMONG_ROWS])
                notes.append("Dark diamonds are the centres of categories that stand out")
        labeller.add(points[layout.named], [sample.names[at] for at in layout.named], MUTED, 8, far=False)
        ax.margins(0.12 if arrows else 0.06)
        footnote(ax, *notes)
        return ax

    def _uncertainty(self, wanted: bool | None) -> Uncertainty | None:
        if wanted is None:
            return self._analysis.uncertainty
        return self._analysis.bootstrapped() if wanted else None

    def _colouring(self, color: object) -> Colouring | None:
        return None if color is None else self._analysis.sampler.colouring(color)

    def _shapes(self, shape: object) -> Colouring | None:
        return None if shape is None else self._analysis.sampler.shapes(shape)

    def _positions(self, components: Chosen, count: int | None) -> list[int]:
        names = self._analysis.component_names
        wanted = [components] if isinstance(components, int | str) else list(components)
        if not wanted or count not in (None, len(wanted)):
            raise FewdimsError(f"This figure shows {count or 'one or more'} components, not {len(wanted)}.")
        known: dict[int | str, int] = {key: at for at, name in enumerate(names) for key in (name, at + 1)}
        for component in wanted:
            if component not in known:
                raise FewdimsError(
                    f"There is no component {component!r}: the analysis keeps {len(names)}, counted from 1. "
                    "Choose among those, or give analyze a larger n_components."
                )
        return [known[component] for component in wanted]


def _draw_centres(ax: Axes, labeller: Labeller, centres: Floats, names: Sequence[str]) -> None:
    ax.scatter(centres[:, 0], centres[:, 1], color=DARK_RED, marker="D", s=22, zorder=4, linewidths=0)
    labeller.add(centres, names, DARK_RED, 8.5)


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
