"""Columns that took no part in the fit: as measures or as categories, and related to its components."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime

import numpy as np
from numpy.typing import NDArray

from fewdims.analysis.components import ratio
from fewdims.analysis.training import Training
from fewdims.data import as_block
from fewdims.errors import FewdimsError
from fewdims.files.dates import as_dates, has_zone, possible_orders
from fewdims.files.names import as_text, natural_key
from fewdims.files.table import Column, Table
from fewdims.files.written import as_codes
from fewdims.linalg.moments import resolution_of
from fewdims.machine.arrays import Floats

SUPPLEMENTARY = "supplementary"  # why such a column is set aside
MISSING = "(missing)"
_MOST_CATEGORIES = 10_000


def as_instants(column: Column) -> NDArray[np.datetime64] | None:
    """Give a column of dates of any type in milliseconds, as its own clock shows them, or else None.

    Text with zones, which may differ from row to row, is given in UTC.
    """
    import pandas as pd

    if column.dtype.kind == "M":
        return column.astype("M8[ms]")
    kind = pd.api.types.infer_dtype(column)
    if kind == "string" and has_zone(cells := column.tolist()) and len(orders := possible_orders(cells)) == 1:
        return np.asarray(as_dates(cells, orders[0]), "M8[ms]")
    if kind not in ("date", "datetime", "datetime64", "period"):
        return None
    codes, distinct = pd.factorize(column)
    starts = (value.start_time if isinstance(value, pd.Period) else value for value in distinct)
    naive = (value.replace(tzinfo=None) if isinstance(value, datetime) else value for value in starts)
    return np.asarray(np.array([*naive, None], dtype="M8[ms]")[codes])


def as_measure(column: Column) -> Floats | None:
    """Give numbers, dates (in milliseconds since 1970) or times (in hours) with NaN for gaps, else None."""
    import pandas as pd

    if (dates := as_instants(column)) is not None:
        return np.where(np.isnat(dates), np.nan, dates.view(np.int64))
    kind = pd.api.types.infer_dtype(column)
    if kind in ("timedelta", "timedelta64"):
        return np.asarray(pd.to_timedelta(column) / pd.Timedelta(hours=1))
    if kind in ("time", "string"):
        return _hours(column)
    if kind not in ("floating", "integer", "mixed-integer-float", "decimal"):
        return None
    numbers = np.where(pd.isna(column), np.nan, column).astype(np.float64)
    return np.where(np.isfinite(numbers), numbers, np.nan)


def _hours(column: Column) -> Floats | None:
    """Read times of day, such as 18:30, or give None if any cell is something else."""
    hours = np.full(len(column), np.nan)
    for at, text in enumerate(map(as_text, column)):
        if clock := re.fullmatch(r"([01]?\d|2[0-4]):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?", text):
            hours[at] = int(clock[1]) + int(clock[2]) / 60 + float(clock[3] or 0) / 3600
        elif text:
            return None
    return None if np.isnan(hours).all() else hours


def as_categories(column: Column) -> tuple[NDArray[np.intp], list[str]]:
    """Give a code for each row and the text of each code, in the order of the values, with gaps last."""
    import pandas as pd

    codes, levels = pd.factorize(as_codes(column), sort=True)
    texts = [as_text(level).strip() or MISSING for level in levels] + [MISSING] * bool((codes < 0).any())
    distinct = sorted(dict.fromkeys(texts), key=lambda text: text == MISSING)
    return pd.Index(distinct).get_indexer(texts)[codes], distinct


@dataclass(frozen=True)
class Supplementary:
    """Each entry holds one number for each component. A category's key is its column and its level."""

    correlations: dict[str, Floats] = field(default_factory=dict)
    sample_sizes: dict[str, float] = field(default_factory=dict)  # behind each column's correlations
    centres: dict[tuple[str, str], Floats] = field(default_factory=dict)
    v_tests: dict[tuple[str, str], Floats] = field(default_factory=dict)


class _RelatedSums:
    """Weighted sums of one column against the terms of the scores: 1, the scores and their squares."""

    def __init__(self, name: str, categorical: bool) -> None:
        self.name, self._categorical = name, categorical
        self.levels: dict[str, Floats] = {}  # Σw², Σw, then Σw·score
        self.moments: Floats | None = None  # rows 1 and value; columns the terms, and the value itself
        self._origin = self._unit = self._squared = self._resolution = 0.0

    def add(self, column: Column, terms: Floats, weights: Floats, squared: Floats) -> None:
        by_level = np.column_stack([squared, terms[:, : terms.shape[1] // 2 + 1] * weights[:, None]])
        values = None if self._categorical else as_measure(column)
        if values is None:
            self._add_categories(column, by_level)
            return
        present = ~np.isnan(values)
        self._add_level(MISSING, by_level[~present].sum(axis=0))
        if not present.any():
            return
        if self.moments is None:
            self._origin, self.moments = float(np.median(values[present])), np.zeros((2, terms.shape[1] + 1))
            self._unit = float(np.abs(values[present] - self._origin).max()) or 1.0
            self._resolution = resolution_of(as_block(column[:, None])) if column.dtype.kind == "f" else 0.0
        values = np.where(present, (values - self._origin) / self._unit, 0.0)
        self.moments += np.array([present, values]) * weights @ np.column_stack([terms, values])
        self._squared += float(squared @ present)

    def _add_categories(self, column: Column, weighted: Floats) -> None:
        codes, texts = as_categories(column)
        if len(self.levels.keys() | texts) > _MOST_CATEGORIES:
            raise FewdimsError(
                f"supplementary: {self.name!r} has more than {_MOST_CATEGORIES:,} different values, so it "
                "names rows and not groups of them. Leave it out."
            )
        sums = np.column_stack([np.bincount(codes, term, len(texts)) for term in weighted.T])
        for text, total in zip(texts, sums, strict=True):
            self._add_level(text, total)

    def _add_level(self, text: str, total: Floats) -> None:
        if total[1] > 0:
            self.levels[text] = self.levels.get(text, 0.0) + total

    def correlations(self, moments: Floats) -> tuple[Floats, float]:
        """Give the correlations with the scores, and the effective number of rows behind them."""
        plain, valued = ratio(moments, moments[0, 0])
        means, squares = plain[1:-1].reshape(2, -1)
        variance = valued[-1] - valued[0] ** 2
        varies = np.sqrt(max(variance, 0.0)) * self._unit > self._resolution * abs(self._origin)
        variances = np.maximum((squares - means**2) * variance * varies, 0.0)
        found = ratio(valued[1 : len(means) + 1] - valued[0] * means, np.sqrt(variances))
        return np.clip(found, -1, 1), float(ratio(moments[0, 0] ** 2, self._squared))


def relate(
    training: Training,
    categorical: Mapping[str, bool],
    project: Callable[[Table], NDArray[np.floating]],
    mean_weight: float,
) -> Supplementary:
    """Correlate the numeric columns with the scores, and locate the categories of the others, in one pass."""
    found, columns = Supplementary(), [_RelatedSums(name, forced) for name, forced in categorical.items()]
    if not columns:
        return found
    totals: list[Floats] = []
    for chunk in training.chunks(labels=True):
        scores = project(chunk).astype(np.float64)
        weights = chunk.weights * ~np.isnan(scores).any(axis=1) / mean_weight
        # A row's part in the variance of a weighted sum: a count stands for that many independent rows.
        squared = weights / mean_weight if training.counts else weights**2
        scores = np.nan_to_num(scores)
        terms = np.column_stack([np.ones(len(scores)), scores, scores**2])
        totals.append(np.array([weights, squared]) @ terms)
        for column in columns:
            column.add(np.asarray(chunk.labels[column.name]), terms, weights, squared)
    overall = np.sum(totals, axis=0)
    for column in columns:
        if column.moments is None:
            for level in sorted(column.levels, key=lambda text: (text == MISSING, natural_key(text))):
                key = column.name, level
                found.centres[key], found.v_tests[key] = _v_test(column.levels[level], overall)
        elif column.levels.keys() - {MISSING}:
            raise FewdimsError(f"supplementary: {column.name!r} holds both numbers and text. Use one kind.")
        else:
            found.correlations[column.name], found.sample_sizes[column.name] = column.correlations(
                column.moments
            )
    return found


def _v_test(level: Floats, totals: Floats) -> tuple[Floats, Floats]:
    """Give a category's centre, and its distance from that of all rows in standard errors.

    The distance is Σ aᵢ·scoreᵢ, with aᵢ = wᵢ (1 / W_level − 1 / W) inside the category and −wᵢ / W outside.
    Were membership mere chance, its variance would be Σaᵢ² times the scores' variance, in which rows count by
    w² too. With equal weights this is the variance of a mean of rows drawn without replacement.
    """
    (level_squared, level_weight), (weight, squared) = level[:2], totals[:, 0]
    centre, means = level[2:] / level_weight, (totals[0, 1:] / weight).reshape(2, -1)[0]
    first, second = (totals[1, 1:] / squared).reshape(2, -1)
    variances = ratio(second - 2 * first * means + means**2, 1 - squared / weight**2)
    inside = level_squared * (1 / level_weight - 1 / weight) ** 2
    outside = (squared - level_squared) / weight**2
    everyone = level_weight >= weight * (1 - 1e-12)
    errors = np.sqrt(np.maximum(variances * (inside + outside), 0.0)) * (not everyone)
    return centre, ratio(centre - means, errors)
