"""Rows one after another: those of the fit over time, and new ones against a model's limits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from fewdims.analysis.supplementary import as_instants, as_measure
from fewdims.errors import FewdimsError
from fewdims.files import Table, chunks
from fewdims.files.choice import DATES, EXCLUDED
from fewdims.files.chunking import joined_labels
from fewdims.files.names import as_text, listing
from fewdims.files.table import Column
from fewdims.machine.arrays import Floats, Mask, Positions
from fewdims.model.limits import Limits
from fewdims.model.outliers import Distances, Monitor
from fewdims.views.sample import name_by_place

if TYPE_CHECKING:
    from fewdims.analysis import Analysis

T2, ERROR = "Hotelling's T²", "Squared prediction error"
_FIRST_ALARM, _MOST_EXTREME = "the first alarm", "the most extreme"
_FEWEST_MOMENTS = 8
_FEWEST_UNDATED = 50
_MOST_CURVES = 3
_MOST_POINTS = 4000
_MOST_CONTRIBUTIONS = 10
_LAST_YEAR = 9999
_HOUR = 3.6e6  # in milliseconds


@dataclass(frozen=True)
class TimeAxis:
    title: str
    places: Floats
    dated: bool = False  # whether the places are milliseconds since 1970


@dataclass(frozen=True)
class Panel:
    title: str
    lines: Mapping[str, Floats]
    limit: float | None = None


@dataclass(frozen=True)
class Chart:
    """Panels over one axis, whose rows are in its order."""

    axis: TimeAxis
    names: Sequence[str]
    panels: Sequence[Panel]
    statement: str
    rows: Positions  # among those that it was made from


def time_axis(analysis: "Analysis") -> TimeAxis | None:
    """Place the rows that figures show in time, or give None if they are not in time.

    They are if they are dated, or if they are many, have no names or groups, and each resembles the last.
    """
    sample, table = analysis.sampler.sample(), analysis.table
    columns = dict(sample.columns)
    if sample.named and table.row_names is not None:
        columns.setdefault(table.named_by or "Time", np.asarray(table.row_names[sample.positions]))
    plain = (
        not (sample.named or analysis.sampler.labels)
        and table.map_shape is None
        and table.picture_shape is None
    )
    numbered = _numbered(sample.positions) if plain and _drifts(sample.scores[sample.random]) else None
    return _dated_axis(columns, table.set_aside) or numbered


def over_time(analysis: "Analysis") -> Chart:
    """Chart the scores, T² and prediction error over time, or else over the order of the rows."""
    sample, components = analysis.sampler.sample(), analysis.components
    axis = time_axis(analysis) or _numbered(sample.positions)
    order = _in_order(axis)
    curves = zip(components.titles[:_MOST_CURVES], sample.scores[order].T, strict=False)
    panels = [Panel(title, {title: values}) for title, values in curves]
    panels += _distances(sample.t2[order], sample.spe[order], sample.limits, along=bool(panels))
    names = [sample.names[at] for at in order]
    return Chart(replace(axis, places=axis.places[order]), names, panels, sample.statement, order)


def _numbered(positions: Positions) -> TimeAxis:
    return TimeAxis("Row number", positions + 1.0)


def _dated_axis(columns: Mapping[str, Column], reasons: Mapping[str, str]) -> TimeAxis | None:
    """Find the column, or the day and the time of day, that gives nearly each row a moment of its own."""
    measures = {
        name: values
        for name, column in columns.items()
        if (reasons.get(name) == DATES or as_instants(column) is not None)
        and (values := as_measure(column)) is not None
    }
    days = [name for name in measures if as_instants(columns[name]) is not None]
    clocks = [name for name in measures if name not in days and columns[name].dtype.kind not in "iuf"]
    candidates = [
        *(TimeAxis(day, measures[day], True) for day in days),
        *(TimeAxis(day, measures[day] + _HOUR * measures[clock], True) for day in days for clock in clocks),
        *(TimeAxis(name, values) for name, values in measures.items() if name not in days),
    ]
    for axis in candidates:
        moments = np.unique(axis.places[~np.isnan(axis.places)])
        if len(moments) >= max(_FEWEST_MOMENTS, 0.9 * len(axis.places)):
            if axis.dated or moments[-1] <= _LAST_YEAR:
                return axis
            # Numbers such as 870521 give an order, and no distances.
            ranks = np.where(np.isnan(axis.places), np.nan, np.searchsorted(moments, axis.places) + 1.0)
            return TimeAxis(f"Order by {axis.title}", ranks)
    return None


def _drifts(scores: Floats) -> bool:
    if len(scores) < _FEWEST_UNDATED or not scores.shape[1]:
        return False
    leading = scores[:, :_MOST_CURVES] - scores[:, :_MOST_CURVES].mean(axis=0)
    return bool(((leading[1:] * leading[:-1]).sum(axis=0) > 0.8 * (leading**2).sum(axis=0)).any())


def _in_order(axis: TimeAxis) -> Positions:
    return np.argsort(axis.places, kind="stable")[: np.count_nonzero(~np.isnan(axis.places))]


def _distances(t2: Floats, spe: Floats, limits: Limits, *, along: bool) -> list[Panel]:
    both = (T2, t2, limits.t2, along), (ERROR, spe, limits.spe, not limits.complete)
    return [
        Panel(title, {title: values}, limit if np.isfinite(limit) else None)
        for title, values, limit, tells in both
        if tells
    ]


@dataclass(frozen=True)
class ChosenRow:
    position: int
    name: str
    why: str
    contributions: Mapping[str, Mapping[str, float]]  # for each distance, the largest terms, falling in size


@dataclass(frozen=True)
class ControlChart:
    """Rows against a model's limits. The arrays cover every row, in the order of the data."""

    chart: Chart
    chosen: ChosenRow
    place: float  # of the chosen row on the chart's axis
    names: Sequence[str]
    t2: Floats
    spe: Floats
    outlier: Mask
    alarms: Positions | None  # in the order of the chart
    reordered: bool  # whether that is not the order of the data
    drivers: Column


def control_chart(monitor: Monitor, table: Table, row: str | int | None) -> ControlChart:
    """Judge the rows in one pass, and explain `row`: a name, or a number from 1.

    By default that is the first alarm, or else the most extreme row.
    """
    monitor, limits = Monitor(monitor.model, monitor.limits, monitor.consecutive), monitor.limits
    parts, times, names = [], [], list[str]()
    best: tuple[float, ChosenRow] | None = None
    for chunk in chunks(table, labels=True):
        judged: Mapping[str, Column] = monitor.columns(chunk)
        parts.append(judged)
        times.append(_time_columns(chunk))
        start = len(names)
        names += _row_names(chunk, start, len(judged["t2"]), table.map_shape and table.map_shape[1])
        excess = np.nan_to_num(np.maximum(judged["t2"] / limits.t2, judged["spe"] / limits.spe), nan=-1)
        at, claim, why = _candidate(row, names[start:], start, excess, judged.get("alarm"))
        if claim >= 0 and (best is None or claim > best[0]):
            terms = _contributions(Distances(monitor.model, chunk), at)
            best = claim, ChosenRow(start + at, names[start + at], why, terms)
    if best is None:
        wanted = "no row with any number" if row is None else f"no row {row!r} with any number"
        raise FewdimsError(f"The data has {wanted}. Its rows are {listing(names, 5)}.")
    whole = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    t2, spe, chosen = np.asarray(whole["t2"], float), np.asarray(whole["spe"], float), best[1]
    columns = {name: joined_labels([part[name] for part in times]) for name in times[0]}
    axis = _dated_axis(columns, table.set_aside)
    if axis is None or np.isnan(axis.places).any():  # a row without a date must not drop out of sight
        axis = _numbered(np.arange(len(names)))
    order, alarms = _in_order(axis), None
    reordered = bool((np.diff(order) < 0).any())
    if monitor.consecutive:  # a run is one in time, also in a file that has its newest rows first
        alarms = order[Monitor(monitor.model, limits).runs(whole["outlier"][order]) >= monitor.consecutive]
    if alarms is not None and reordered and row is None:
        extreme = np.nanargmax(np.maximum(t2 / limits.t2, spe / limits.spe))
        at, why = (int(alarms[0]), _FIRST_ALARM) if len(alarms) else (int(extreme), _MOST_EXTREME)
        again = table.data.repeatable
        chosen = (
            ChosenRow(at, names[at], why, _terms_at(monitor, table, at)) if again else replace(chosen, why="")
        )
    shown = _peaks(order, t2, spe)
    panels = _distances(t2[shown], spe[shown], limits, along=monitor.model.n_components > 0)
    statement = f"The highest {len(shown):,} of {len(names):,} rows, stretch by stretch" * (
        len(shown) < len(names)
    )
    return ControlChart(
        Chart(
            replace(axis, places=axis.places[shown]), [names[at] for at in shown], panels, statement, shown
        ),
        replace(chosen, contributions={panel.title: chosen.contributions[panel.title] for panel in panels}),
        float(axis.places[chosen.position]),
        names,
        t2,
        spe,
        whole["outlier"],
        alarms,
        reordered,
        whole["drivers"],
    )


def _row_names(chunk: Table, start: int, count: int, map_width: int | None) -> list[str]:
    hidden = chunk.row_names is None or chunk.set_aside.get(chunk.named_by or "") == EXCLUDED
    texts = [""] * count if hidden else [as_text(name).strip() for name in chunk.row_names]
    return [text or name_by_place(at, map_width) for at, text in enumerate(texts, start)]


def _time_columns(chunk: Table) -> dict[str, Column]:
    columns = {name: chunk.labels[name] for name in chunk.labels if chunk.set_aside.get(name) == DATES}
    indexed = chunk.row_names is not None and not chunk.named_by
    return columns | {"Time": np.asarray(chunk.row_names)} if indexed else columns


def _candidate(
    row: str | int | None, names: Sequence[str], start: int, excess: Floats, alarm: Column | None
) -> tuple[int, float, str]:
    """A chunk's row to explain, the strength of its claim (below 0 for none), and what that rests on."""
    if row is not None:
        text = as_text(row).strip()
        if text in names and excess[names.index(text)] >= 0:
            return names.index(text), 1, ""
        at = int(text) - 1 - start if text.isdecimal() else -1
        return at, 0 if 0 <= at < len(names) and excess[at] >= 0 else -1, ""
    if alarm is not None and alarm.any():
        return int(alarm.argmax()), np.inf, _FIRST_ALARM
    at = int(excess.argmax())
    return at, float(excess[at]), _MOST_EXTREME


def _terms_at(monitor: Monitor, table: Table, position: int) -> dict[str, dict[str, float]]:
    for chunk in chunks(table):
        distances = Distances(monitor.model, chunk)
        if position < len(distances.t2):
            break
        position -= len(distances.t2)
    return _contributions(distances, position)


def _contributions(distances: Distances, row: int) -> dict[str, dict[str, float]]:
    found, names = {}, distances.names
    for title, terms in zip((T2, ERROR), distances.contributions(np.array([row])), strict=True):
        largest = np.argsort(-np.abs(terms[0]), kind="stable")[:_MOST_CONTRIBUTIONS]
        found[title] = {names[at]: float(terms[0, at]) for at in largest}
    return found


def _peaks(order: Positions, *distances: Floats) -> Positions:
    """Thin out many rows to the highest of each stretch, so that no excursion is lost."""
    if len(order) <= _MOST_POINTS:
        return order
    stretches = np.array_split(np.arange(len(order)), _MOST_POINTS // len(distances))
    heights = [np.nan_to_num(values[order], nan=-1) for values in distances]
    highest: Positions = np.unique([run[values[run].argmax()] for values in heights for run in stretches])
    return order[highest]
