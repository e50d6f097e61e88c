"""The rows that figures show: a bounded random sample, the most extreme outliers, and their colours."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fewdims.analysis.components import Components, variable_names
from fewdims.analysis.supplementary import MISSING, SUPPLEMENTARY, as_categories, as_instants, as_measure
from fewdims.analysis.training import Training, cells
from fewdims.errors import FewdimsError
from fewdims.files.alignment import aligned
from fewdims.files.choice import DATES, EMPTY, EXCLUDED, HEADER_ROW, TEXT
from fewdims.files.dates import as_dates, is_date, possible_orders
from fewdims.files.names import NameIndex, are_letter_codes, as_text, listing, positional_name
from fewdims.files.table import Column
from fewdims.machine.arrays import Floats
from fewdims.model import Model
from fewdims.model.limits import CONFIDENCE, Limits, outlier_limits
from fewdims.model.outliers import Distances

MOST_OUTLIERS = 500
_MOST_RANDOM = 4000
_MOST_COLUMNS = 40
_MOST_GROUPS = 12
_GAP_WORDS = {MISSING, "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "<NA>", "NULL", "?"}


@dataclass(frozen=True)
class Sample:
    """Some rows in their original order, and counts over all of them."""

    positions: NDArray[np.intp]
    names: list[str]
    named: bool  # False if the names are only row numbers
    random: NDArray[np.bool_]  # False for a row that is here only as an outlier
    weights: Floats
    scores: Floats
    t2: Floats
    spe: Floats
    excess: Floats  # above 1 for an outlier
    drivers: NDArray[np.object_]
    columns: Mapping[str, Column]
    limits: Limits
    n_read: int
    n_rows: int  # without those that are empty or have no weight
    n_outliers: int
    map_width: int | None = None  # of the cube whose pixels the rows are

    @property
    def worst(self) -> NDArray[np.intp]:
        """The outliers, the most extreme first."""
        return np.argsort(-self.excess, kind="stable")[: np.count_nonzero(self.excess > 1)]

    def name_of(self, position: int) -> str:
        """What a sentence calls any row of the table."""
        found = np.flatnonzero(self.positions == position)
        name = self.names[found[0]] if len(found) else name_by_place(position, self.map_width)
        return f"row {name}" if name.isdecimal() else name

    @property
    def outlier_map(self) -> list[tuple[str, Floats, float]]:
        """The title, values and limit of each axis of the outlier map."""
        along = ("Hotelling's T² (along the components)", self.t2, self.limits.t2)
        if self.limits.complete:
            return [("Row number", self.positions.astype(np.float64) + 1, np.inf), along]
        return [along, ("Squared prediction error (off them)", self.spe, self.limits.spe)]

    @property
    def statement(self) -> str:
        """What is shown, unless that is every row."""
        if len(self.positions) == self.n_rows:
            return ""
        text = f"{np.count_nonzero(self.random):,} of {self.n_rows:,} rows drawn at random"
        if self.n_outliers > MOST_OUTLIERS:
            return f"{text}, and the {MOST_OUTLIERS:,} most extreme outliers"
        return f"{text}, and every outlier" if self.n_outliers else text


def name_by_place(position: int, map_width: int | None) -> str:
    if map_width is None:
        return f"row {position + 1}"
    return f"pixel ({position // map_width + 1}, {position % map_width + 1})"


@dataclass(frozen=True)
class Colouring:
    """A number for each row: a measure, or if there are `levels`, the position of the row's among them."""

    name: str
    values: Floats
    levels: list[str] | None
    lumped: bool = False  # whether the last level stands for all the rare ones
    times: bool = False  # whether the values are milliseconds since 1970

    @property
    def gap(self) -> int | None:
        """The code of the rows whose group is not known."""
        return self.levels.index(MISSING) if self.levels and MISSING in self.levels else None


def _colouring(name: str, column: Column, *, dated: bool = False) -> Colouring:
    """Read a column as groups if it holds text or a few whole numbers, dates aside; else as a measure."""
    numbers = as_measure(column)
    if numbers is not None:
        distinct, times = np.unique(numbers[~np.isnan(numbers)]), as_instants(column) is not None
        if len(distinct) > (0 if dated or times else _MOST_GROUPS) or (distinct != distinct.round()).any():
            return Colouring(name, numbers, None, times=times)
    codes, levels = _with_gaps_joined(*as_categories(column))
    if len(levels) <= _MOST_GROUPS:
        return Colouring(name, codes.astype(np.float64), levels)
    common = np.sort(np.argsort(-np.bincount(codes), kind="stable")[: _MOST_GROUPS - 1])
    places = np.full(len(levels), len(common), dtype=np.float64)
    places[common] = np.arange(len(common))
    return Colouring(name, places[codes], [*(levels[at] for at in common), "(other)"], lumped=True)


def _with_gaps_joined(codes: NDArray[np.intp], levels: list[str]) -> tuple[NDArray[np.intp], list[str]]:
    """Make one last level of all that mean "not known". Among codes such as EU and AS, NA is one of them."""
    real = [level for level in levels if level not in _GAP_WORDS]
    if real and are_letter_codes(real):
        real = [level for level in levels if level in real or level == "NA"]
    places = {level: at for at, level in enumerate(real)}
    joined = np.array([places.get(level, len(real)) for level in levels], dtype=np.intp)
    return joined[codes], real + [MISSING] * (len(real) < len(levels))


def _with_dates_read(column: Column) -> Column:
    """Read dates that a caller gave as text, as a reader would."""
    if as_measure(column) is not None:
        return column
    texts = [as_text(value) for value in column]
    orders = possible_orders(texts) if any(map(is_date, texts)) else []
    dates = as_dates(texts, orders[0]) if len(orders) == 1 else None
    return column if dates is None else dates


class Sampler:
    """Draws the same rows each time, with the columns that may be shown. `model` holds its outlier limits."""

    def __init__(self, model: Model, components: Components, training: Training) -> None:
        self._model, self._components, self._training = model, components, training
        self._reasons = dict.fromkeys(training.table.labels, TEXT) | dict(training.table.set_aside)
        self._samples: dict[tuple[str, ...], Sample] = {}

    @property
    def labels(self) -> list[str]:
        """The labels that are shown unasked. A report gets passed on, so excluded columns stay out of it."""
        reasons = self._reasons
        return [
            name
            for why in (SUPPLEMENTARY, HEADER_ROW, TEXT, DATES)
            for name in reasons
            if reasons[name] == why
        ]

    def column_name(self, wanted: str | int, option: str = "color") -> str:
        """Find a label or a variable, forgiving case and spacing. Unnamed columns go by their numbers."""
        names = [
            *(name for name, why in self._reasons.items() if why != EMPTY),
            *variable_names(self._model),
        ]
        index, text = NameIndex(names), str(wanted)
        at = index.find(text)
        if at is None and text.isdecimal():
            at = index.find(positional_name(int(text) - 1))
        if at is None:
            raise FewdimsError(
                f"{option}: there is no column {text!r}. The columns are {listing(names, 20)}."
            )
        return names[at]

    def sample(self, column: str | None = None) -> Sample:
        """Give the rows to draw, with their labels, their variables if those are few, and `column`."""
        model, columns = self._model, self.labels[:_MOST_COLUMNS]
        if model.n_features <= _MOST_COLUMNS:
            columns += variable_names(model)
        if column is None and self._samples:  # the same rows are drawn each time
            return next(iter(self._samples.values()))
        key = tuple(dict.fromkeys(columns if column is None else [*columns, column]))
        if key not in self._samples:
            self._samples[key] = _draw_sample(model, self._components, self._training, key)
        return self._samples[key]

    def colouring(self, color: object, option: str = "color") -> Colouring:
        """Colour the rows of `sample` by a column, or by values that are matched to the rows."""
        if isinstance(color, str):
            name = self.column_name(color, option)
            return _colouring(name, self.sample(name).columns[name], dated=self._reasons.get(name) == DATES)
        values, sample = (
            aligned(color, self._training.table, self._training.frame_index, option),
            self.sample(),
        )
        if values.shape != (sample.n_read,):
            raise FewdimsError(
                f"{option} must be a column's name or hold one entry for each of the {sample.n_read:,} rows, "
                f"and has shape {values.shape}."
            )
        return _colouring(as_text(getattr(color, "name", None)), _with_dates_read(values[sample.positions]))

    def shapes(self, shape: object) -> Colouring:
        """The same for markers, which can only show groups."""
        groups = self.colouring(shape, "shape")
        if groups.levels is None:
            raise FewdimsError(
                f"shape: {groups.name or 'this'!r} is a measure, and markers show groups. Make it the colour."
            )
        return groups

    def first_colour(self, color: str | None, shape: str | None) -> str | None:
        """Give `color` or else the first label, other than `shape`, that sorts the rows into groups."""
        if color is not None:
            return self.column_name(color)
        groups = [each.name for each in self.colourings(None) if each.levels and each.name in self.labels]
        shaped = None if shape is None else self.column_name(shape, "shape")
        return next((name for name in groups if name != shaped and self._repeats(name)), shaped)

    def _repeats(self, name: str) -> bool:
        codes = self.colouring(name).values
        return len(np.unique(codes)) < len(codes)

    def colourings(self, color: str | None) -> list[Colouring]:
        """Give `color`, and each column shown unasked unless it is constant or text that hardly repeats."""
        unasked = {*self.labels, *variable_names(self._model)}
        offered = []
        for name, column in self.sample(color).columns.items():
            each = _colouring(name, column, dated=self._reasons.get(name) == DATES)
            scattered = each.lumped and np.mean(each.values == each.values.max()) > 0.6
            constant = len(np.unique(each.values[~np.isnan(each.values)])) < 2
            if name == color or (name in unasked and not scattered and not constant):
                offered.append(each)
        return offered


def _draw_sample(model: Model, components: Components, training: Training, columns: Sequence[str]) -> Sample:
    """Make one pass in bounded memory, keeping `columns` (labels or variables) of the rows that are drawn."""
    limits = outlier_limits(model, CONFIDENCE, training=True)
    variables = {name: at for at, name in enumerate(variable_names(model))}
    generator = np.random.default_rng(0)
    kept: dict[str | tuple[str], Column] = {"lot": np.empty(0), "excess": np.empty(0)}
    start = n_rows = n_outliers = 0
    left_out = np.array(model.diagnostics.left_out, dtype=np.intp)
    mean_weight = model.totals.total_weight / model.n_samples
    for chunk in training.chunks(labels=True):
        distances, weights = Distances(model, chunk), chunk.weights
        usable = (weights > 0) | np.isin(start + np.arange(len(weights)), left_out)
        usable &= ~np.isnan(distances.spe)
        lots = np.where(usable, generator.random(len(usable)), np.inf)
        excess = np.where(usable, distances.excess(limits), 0.0)
        held = len(kept["lot"])
        stay = _survivors(np.concatenate([kept["lot"], lots]), np.concatenate([kept["excess"], excess]))
        rows = np.flatnonzero(stay[held:])
        fresh: dict[str | tuple[str], Column] = {
            "lot": lots[rows],
            "excess": excess[rows],
            "positions": start + rows,
            "weights": np.where(weights > 0, weights, mean_weight)[rows],  # a row left out is still drawn
            "scores": components.scores(distances.plain[rows]).astype(np.float64),
            "t2": distances.t2[rows],
            "spe": distances.spe[rows],
            "drivers": distances.drivers(rows, limits),
        }
        if chunk.row_names is not None and chunk.set_aside.get(chunk.named_by or "") != EXCLUDED:
            fresh["names"] = np.asarray(chunk.row_names[rows])
        for name in columns:  # under tuple keys, which no column's name can confuse with those above
            if name in variables:
                fresh[name,] = cells(chunk, rows, slice(variables[name], variables[name] + 1))[:, 0]
            elif name in chunk.labels:
                fresh[name,] = np.asarray(chunk.labels[name])[rows]
        kept = {key: _joined(kept[key][stay[:held]], part) if held else part for key, part in fresh.items()}
        start += len(usable)
        n_rows += int(usable.sum())
        n_outliers += int((excess > 1).sum())
    lots, names = kept.pop("lot"), kept.pop("names", None)
    texts = [""] * len(lots) if names is None else [as_text(name).strip() for name in names]
    map_width = None if training.table.map_shape is None else training.table.map_shape[1]
    return Sample(
        names=[
            text or name_by_place(at, map_width) for text, at in zip(texts, kept["positions"], strict=True)
        ],
        named=names is not None,
        random=_least(lots, _MOST_RANDOM),
        columns={key[0]: part for key, part in kept.items() if isinstance(key, tuple)},
        limits=limits,
        n_read=start,
        n_rows=n_rows,
        n_outliers=n_outliers,
        map_width=map_width,
        **{key: part for key, part in kept.items() if isinstance(key, str)},
    )


def _joined(first: Column, second: Column) -> Column:
    alike = first.dtype.kind == second.dtype.kind or {first.dtype.kind, second.dtype.kind} <= set("iuf")
    return np.concatenate([first, second], dtype=None if alike else object)


def _survivors(lots: Floats, excess: Floats) -> NDArray[np.bool_]:
    return (_least(lots, _MOST_RANDOM) & (lots < np.inf)) | (_least(-excess, MOST_OUTLIERS) & (excess > 1))


def _least(values: Floats, count: int) -> NDArray[np.bool_]:
    chosen = np.zeros(len(values), dtype=bool)
    chosen[np.argpartition(values, count)[:count] if count < len(values) else slice(None)] = True
    return chosen
