"""Charts of rows one after another, drawn with Matplotlib as panels over one axis."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.ticker import MaxNLocator

from fewdims.errors import FewdimsError
from fewdims.machine.arrays import Floats
from fewdims.views.canvas import Style, footnote, legend_above, literal, new_axes, prepare
from fewdims.views.charts import Chart, ControlChart, Panel
from fewdims.views.figures import BLUE, INK, MUTED, RED, distance_range

_WIDTH, _PANEL_HEIGHT, _BARS_HEIGHT = 7.4, 1.45, 2.8  # inches


def draw_chart(chart: Chart, confidence: float, ax: Axes | None) -> Axes:
    panels, _ = _divide(ax, len(chart.panels), 0)
    _draw_panels(chart, confidence, panels)
    return panels[0]


def draw_control_chart(control: ControlChart, confidence: float, ax: Axes | None) -> Axes:
    """Below the panels, show the variables behind each distance of the chosen row."""
    chart, chosen = control.chart, control.chosen
    panels, below = _divide(ax, len(chart.panels), len(chosen.contributions))
    name = literal(f"row {chosen.name}" if chosen.name.isdecimal() else chosen.name)
    for panel in panels:
        place = _places(chart, np.array([control.place]))[0]
        panel.axvline(place, color=INK, linewidth=0.8, label=", ".join(filter(None, [name, chosen.why])))
    _draw_panels(chart, confidence, panels)
    for bars, (title, terms) in zip(below, chosen.contributions.items(), strict=True):
        prepare(bars, f"Part in {title.replace('Squared', 'the')}\n(left: too low, right: too high)", "")
        bars.xaxis.label.set_fontsize(9)
        bars.set_title(f"Largest contributions of {name}", loc="left", fontsize=9, color=INK)
        bars.grid(False, axis="y")
        bars.axvline(0, color=MUTED, linewidth=0.9)
        bars.barh(range(len(terms)), list(terms.values()), 0.7, color=BLUE)
        bars.set_yticks(range(len(terms)), [literal(variable) for variable in terms], color=INK)
        bars.locator_params(axis="x", nbins=5)
        bars.invert_yaxis()
    return panels[0]


def _divide(ax: Axes | None, n_panels: int, n_below: int) -> tuple[list[Axes], list[Axes]]:
    """Share the place of `ax` among panels, of which it becomes the first, and a row of axes below them."""
    heights = [_PANEL_HEIGHT] * n_panels + [_BARS_HEIGHT * 0.8] * bool(n_below)
    if ax is None:
        ax = new_axes((_WIDTH, 0.8 + _PANEL_HEIGHT * n_panels + _BARS_HEIGHT * bool(n_below)))
    if (place := ax.get_subplotspec()) is None:
        raise FewdimsError("This figure has several panels, so ax must come from subplots or add_subplot.")
    whole = place.subgridspec(2, 1, height_ratios=[sum(heights[:n_panels]), heights[-1]]) if n_below else None
    grid = (whole[0] if whole else place).subgridspec(n_panels, 1)
    ax.set_subplotspec(grid[0])
    panels = [ax, *(ax.figure.add_subplot(grid[at], sharex=ax) for at in range(1, n_panels))]
    row = whole[1].subgridspec(1, n_below) if whole else None
    return panels, [ax.figure.add_subplot(row[at]) for at in range(n_below)] if row else []


def _places(chart: Chart, places: Floats) -> Floats:
    return np.asarray(date2num(places.astype("M8[ms]"))) if chart.axis.dated else places


def _draw_panels(chart: Chart, confidence: float, panels: Sequence[Axes]) -> None:
    places = _places(chart, chart.axis.places)
    for ax, panel in zip(panels, chart.panels, strict=True):
        prepare(
            ax,
            literal(chart.axis.title) * (ax is panels[-1]),
            panel.title.replace(" prediction", "\nprediction"),
        )
        ax.tick_params(labelbottom=ax is panels[-1])
        ax.margins(x=0.01)
        style: Style = {
            "linewidth": 1.2 if len(places) < 400 else 0.6,
            "marker": "o" * (len(places) <= 60),
            "ms": 3,
        }
        for values in panel.lines.values():
            ax.plot(places, values, color=BLUE, **style)
        if panel.limit is not None:
            _draw_limit(ax, places, panel, panel.limit, confidence)
    if handles := panels[-1].get_legend_handles_labels()[0]:
        legend_above(panels[0], 3, handles=handles)
    panels[0].figure.align_ylabels(panels)
    if chart.axis.dated:
        panels[-1].xaxis.set_major_locator(locator := AutoDateLocator())
        panels[-1].xaxis.set_major_formatter(ConciseDateFormatter(locator))
    elif (places == places.round()).all():
        panels[-1].xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    footnote(panels[-1], chart.statement)


def _draw_limit(ax: Axes, places: Floats, panel: Panel, limit: float, confidence: float) -> None:
    values = panel.lines[panel.title]
    beyond = values > limit
    ax.axhline(limit, color=INK, linestyle="--", linewidth=0.9, label=f"{100 * confidence:.10g}% limit")
    size = 14 if len(values) < 600 else 6
    ax.scatter(
        places[beyond],
        values[beyond],
        size,
        RED,
        marker="D",
        linewidths=0,
        zorder=3,
        label="Beyond the limit",
    )
    top, linear = distance_range(np.nan_to_num(values), limit)
    if linear:
        ax.set_yscale("symlog", linthresh=linear)
    ax.set_ylim(0, top)
