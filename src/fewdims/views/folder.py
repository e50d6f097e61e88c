"""Everything about an analysis in one folder: the report, the model, the tables, the figures, the methods."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fewdims.analysis import Analysis
from fewdims.analysis.components import ratio, variable_names
from fewdims.analysis.training import plain_scores
from fewdims.analysis.uncertainty import LEVEL
from fewdims.errors import warn
from fewdims.files import Table
from fewdims.files.names import listing
from fewdims.files.table import Column
from fewdims.files.writers import Results
from fewdims.files.writers.excel import MAX_COLUMNS, write_workbook
from fewdims.files.writers.tables import write_text
from fewdims.machine.arrays import Floats
from fewdims.model.limits import CONFIDENCE
from fewdims.model.printing import running_shares
from fewdims.views.canvas import export, offscreen, unprintable
from fewdims.views.charts import time_axis
from fewdims.views.figures import curve_axis
from fewdims.views.methods import methods

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame

Columns = Mapping[str, Column]

_MOST_CELLS_IN_A_SHEET = 200_000  # a cell takes a hundred times as long there as in a CSV file
_MOST_CURVES = 9


@dataclass(frozen=True)
class Sheet:
    """A table. `blocks` gives its labels and its numbers, for a format that has types or for text."""

    name: str
    meaning: str
    blocks: Callable[[bool], Iterable[tuple[Columns, Columns]]]


def fill(
    folder: Path, analysis: Analysis, color: str | None, shape: str | None, command: str | None = None
) -> None:
    """Write every output into an empty folder. An analysis of a matrix has none that need rows."""
    if has_rows := analysis.training.has_rows:
        analysis.to_html(folder / "report.html", color=color, shape=shape)
    elif color or shape:
        analysis.training.require_rows()
    (analysis.monitored_model() if has_rows else analysis.model).save(folder / "model.fewdims")
    (folder / "methods.txt").write_text(methods(analysis, command), encoding="utf-8")
    _write_tables(folder, [*_row_sheets(analysis), *_frame_sheets(analysis)])
    lacking: set[str] = set()
    with offscreen():
        for name, draw in _figures(analysis, color, shape).items():
            export(ax := draw(), {kind: folder / f"{name}.{kind}" for kind in ("png", "svg")})
            lacking |= unprintable(ax)
    if lacking:
        warn(f"The font of the PNG figures lacks {listing(sorted(lacking), 5)}. Use the SVG figures.")


def _write_tables(folder: Path, sheets: list[Sheet]) -> None:
    held: dict[str, list[Columns]] = {}
    places = []
    for sheet in sheets:
        sizes: list[tuple[int, int]] = []
        write_text(folder / f"{sheet.name}.csv", _measured(sheet.blocks(False), sizes), ",")
        fits = sizes[0][1] <= MAX_COLUMNS and sum(a * b for a, b in sizes) <= _MOST_CELLS_IN_A_SHEET
        places.append(f"{sheet.name}.csv{', and a sheet here' if fits else ' only: it is large'}")
        if fits:
            held[sheet.name] = [{**labels, **numbers} for labels, numbers in sheet.blocks(True)]
    contents = {"table": [each.name for each in sheets], "holds": [each.meaning for each in sheets]}
    listed = {name: np.array(texts, object) for name, texts in (contents | {"where": places}).items()}
    write_workbook(folder / "tables.xlsx", {"contents": [listed], **held})


def _measured(
    blocks: Iterable[tuple[Columns, Columns]], sizes: list[tuple[int, int]]
) -> Iterator[tuple[Columns, Columns]]:
    for labels, numbers in blocks:
        columns = [*labels.values(), *numbers.values()]
        sizes.append((len(columns[0]), len(columns)))
        yield labels, numbers


def _row_sheets(analysis: Analysis) -> Iterator[Sheet]:
    """These are made a chunk at a time, so that the rows need not fit in memory."""
    if not analysis.training.has_rows:
        return
    model, names = analysis.monitored_model(), analysis.component_names
    monitor, _ = analysis.monitoring()

    def blocks(work: Callable[[Table, int], Results], typed: bool) -> Iterator[tuple[Columns, Columns]]:
        start = 0
        for chunk in analysis.training.chunks(labels=True):
            results, count = work(chunk, start), len(chunk.weights)
            labels = results.labels(typed=typed)
            numbered = (
                {}
                if chunk.row_names is not None or "row" in labels
                else {"row": start + 1 + np.arange(count)}
            )
            if numbered and (grid := analysis.table.map_shape):
                down, across = np.divmod(start + np.arange(count), grid[1])
                numbered |= {"down": down + 1, "across": across + 1}
            yield (labels if work is scores and names else numbered | labels), results.results()
            start += count

    def scores(chunk: Table, start: int) -> Results:
        return Results(analysis.project(chunk), names, chunk)

    def outliers(chunk: Table, start: int) -> Results:
        columns, rows = monitor.columns(chunk), start + np.arange(len(chunk.weights))
        if analysis.training.whole is not None:
            columns["left_out"] = np.isin(rows, model.diagnostics.left_out)
        return Results(np.empty((len(rows), 0)), (), _named(chunk), columns)

    def squares(chunk: Table) -> Floats:
        return analysis.components.weighted_squares(plain_scores(model, chunk), chunk.weights)

    totals = np.sum([np.nansum(squares(chunk), axis=0) for chunk in analysis.training.chunks()], axis=0)

    def contributions(chunk: Table, start: int) -> Results:
        return Results(ratio(squares(chunk), totals / 100), names, _named(chunk))

    def cos2(chunk: Table, start: int) -> Results:
        values = analysis.components.cos2(plain_scores(model, chunk), model.reconstruction_error(chunk))
        return Results(values, names, _named(chunk))

    for name, meaning, work in (
        ("scores", "Each row on each component, after its labels.", scores),
        ("row_contributions", "Each row's part in each component, in percent.", contributions),
        ("row_cos2", "The squared cosine of each row with each component.", cos2),
        ("outliers", f"Each row's T² and squared prediction error, with {CONFIDENCE:.0%} limits.", outliers),
    ):
        if names or work is outliers:
            yield Sheet(name, meaning, partial(blocks, work))


def _named(chunk: Table) -> Table:
    """The chunk with no label but its row names."""
    return replace(chunk, labels={chunk.named_by: chunk.labels[chunk.named_by]} if chunk.named_by else {})


def _frame_sheets(analysis: Analysis) -> Iterator[Sheet]:
    for name, meaning, corner, frame in _frames(analysis):
        if frame.size:
            index = frame.index
            titles = index.names if index.nlevels > 1 else [corner]
            labels = {str(title): np.asarray(index.get_level_values(at)) for at, title in enumerate(titles)}
            numbers = {str(title): column.to_numpy() for title, column in frame.items()}
            yield Sheet(name, meaning, partial(_whole, labels, numbers))


def _whole(labels: Columns, numbers: Columns, typed: bool) -> list[tuple[Columns, Columns]]:
    return [(labels, numbers)]


def _frames(analysis: Analysis) -> Iterator[tuple[str, str, str, "DataFrame"]]:
    """Each table's name, meaning, the title of its first column, and its numbers."""
    import pandas as pd

    model, components = analysis.model, analysis.components
    uncertainty = analysis.uncertainty
    variance = {
        "variance": components.variances,
        "share": components.shares,
        "cumulative": running_shares(model, components.shares),
    }
    if uncertainty:
        variance |= {f"variance_{end}": values for end, values in vars(uncertainty.variances()).items()}
    loadings = "The pattern of each component" if components.oblique else "Each component times its spread"
    yield "loadings", f"{loadings}.", "variable", analysis.loadings
    for end, values in vars(uncertainty.loadings()).items() if uncertainty else ():
        ends = pd.DataFrame(values, analysis.loadings.index, analysis.loadings.columns)
        yield f"loadings_{end}", f"The {end} end of each loading's {LEVEL:.0%} interval.", "variable", ends
    yield (
        "variance",
        "Each component's variance and share.",
        "component",
        pd.DataFrame(variance, components.names),
    )
    axes = pd.DataFrame(
        model.axes.T, variable_names(model), [f"PC{at + 1}" for at in range(model.n_components)]
    )
    yield "eigenvectors", "The unit components, before any rotation.", "variable", axes
    described = {"mean": model.origin, "scale": model.divisors, "communality": components.communalities}
    meaning = "What each variable was centred on and divided by, and the share of it that is kept."
    yield "variables", meaning, "variable", pd.DataFrame(described, axes.index)
    for name, meaning, corner in (
        ("variable_contributions", "Each variable's part in each component, in percent.", "variable"),
        ("variable_cos2", "The share of each variable that each component accounts for.", "variable"),
        ("rules", "The number of components that each rule would keep.", "rule"),
        ("supplementary_correlations", "The correlations of the supplementary numbers.", "column"),
        ("category_centres", "The mean scores of each category.", ""),
        ("category_v_tests", "Each category's distance from the centre, in standard errors.", ""),
    ):
        yield name, meaning, corner, getattr(analysis, name)
    if components.oblique:
        meaning = "The correlations of the components with each other."
        yield "component_correlations", meaning, "component", analysis.component_correlations
        structure = pd.DataFrame(components.correlations, axes.index, components.names)
        yield "structure", "The correlation of each variable with each component.", "variable", structure
    if len(analysis.dimensions.quick_q2):
        yield "q2", "The share of held-out cells that are predicted.", "n_components", analysis.q2.to_frame()


def _figures(analysis: Analysis, color: str | None, shape: str | None) -> dict[str, Callable[[], "Axes"]]:
    plot, model, count = analysis.plot, analysis.model, analysis.model.n_components
    figures: dict[str, Callable[[], Axes]] = {"scree": plot.scree}
    if count:
        figures["loadings"] = plot.loadings
    pictures = model.rows.picture_shape is not None
    if pictures or curve_axis(model):
        for first in range(4, min(count, _MOST_CURVES) + 1, 3):
            chosen = range(first, min(first + 2, count) + 1)
            figures[f"loadings_{'_'.join(map(str, chosen))}"] = partial(plot.loadings, chosen)
    elif count:
        figures["heatmap"] = plot.heatmap
    if count > 1 and len(analysis.centres) > 3:
        figures["categories"] = plot.categories
    if count > 1 and not pictures:
        figures["circle"] = plot.circle
    if not analysis.training.has_rows:
        return figures
    color = analysis.sampler.first_colour(color, shape)
    figures["outliers"] = plot.outliers
    if count > 1:
        figures["scores"] = partial(plot.scores, color=color, shape=shape)
    if count > 1 and not pictures:
        figures["biplot"] = partial(plot.biplot, color=color, shape=shape)
    if count > 2:
        pair = (3, 4) if count > 3 else (1, 3)
        figures[f"scores_{pair[0]}_{pair[1]}"] = partial(plot.scores, pair, color=color, shape=shape)
        figures["scores3d"] = partial(plot.scores3d, color=color, shape=shape)
    if count and model.n_features == 2:
        figures["lines"] = plot.lines
    if time_axis(analysis):
        figures["over_time"] = plot.over_time
    return figures
