"""The components that the rows would give under other weights, at far less cost than a fit each.

A replicate multiplies each unit's weight by a random number. A unit is a row or, where rows are many, a
random group of them, whose moments are summed once. Where neither is valid, a replicate is a whole fit.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from fewdims.analysis.components import ratio, score_spreads
from fewdims.analysis.training import Training, cells
from fewdims.data import Rows
from fewdims.machine.arrays import Floats
from fewdims.machine.threads import spans
from fewdims.model import Model

_MOST_GROUPS, _FEWEST_GROUPS = 256, 50
_LONGEST_SIDE = 1000
_MOST_CELLS = 2**25
_CELLS_AT_ONCE = 2**21
# Up to this share of a column, gaps are filled once and the intervals widened for them.
_MOST_GAPS = 0.2


class Replicator(Protocol):
    @property
    def units(self) -> int: ...

    @property
    def observed(self) -> Floats:
        """The share of each column that replicates vary as they should."""

    def __call__(self, multipliers: Floats, count: int) -> tuple[Floats, Floats]:
        """Give each one's `count` columns of loadings and total variance, in units of the first spread."""


def _reach(weights: Floats, counts: bool) -> Floats:
    """Give how far each weight varies. A count stands for independent rows, which partly cancel."""
    return np.minimum(weights, np.sqrt(weights)) if counts else weights


def _scale_power(model: Model) -> float:
    """Give the power of its spread that a column is divided by."""
    return 1.0 if model.scaled or "unit" in model.scaling else 0.5 if "pareto" in model.scaling else 0.0


def _leading(matrices: Floats, count: int) -> tuple[Floats, Floats]:
    values, vectors = np.linalg.eigh(matrices)
    return np.sqrt(values[:, None, : -count - 1 : -1].clip(0)), vectors[:, :, : -count - 1 : -1]


@dataclass(frozen=True)
class _Summarised:
    model: Model
    observed: Floats

    def factors(self, variances: Floats) -> Floats:
        """Give what a replicate's columns are multiplied by, after it has estimated their scales anew."""
        model = self.model
        unbiased = math.sqrt(model.totals.total_weight / model.totals.divisor)
        shrunk = ratio(model.spreads / model.deviations[0], np.sqrt(variances.clip(0)) * unbiased)
        return np.asarray(unbiased * shrunk ** _scale_power(model))


@dataclass(frozen=True)
class _ByRows(_Summarised):
    values: Floats
    weights: Floats
    reach: Floats

    @property
    def units(self) -> int:
        return len(self.values)

    def __call__(self, multipliers: Floats, count: int) -> tuple[Floats, Floats]:
        weights = self.weights + (multipliers - 1) * self.reach
        weights /= weights.sum(axis=1, keepdims=True)
        rows = self.values - (weights @ self.values)[:, None, :] * self.model.centered
        rows *= np.sqrt(weights)[:, :, None]
        rows *= self.factors(np.einsum("bij,bij->bj", rows, rows))[:, None, :]
        columns, totals = rows.transpose(0, 2, 1), np.einsum("bij,bij->b", rows, rows)
        if rows.shape[1] < rows.shape[2]:
            return columns @ _leading(rows @ columns, count)[1], totals
        spreads, axes = _leading(columns @ rows, count)
        return axes * spreads, totals


@dataclass(frozen=True)
class _ByGroups(_Summarised):
    whole: Floats  # the Gram matrix of [1, values], which also holds the weight and the column sums
    groups: Floats  # the same for each group, with its rows' reach for their weights

    @property
    def units(self) -> int:
        return len(self.groups)

    def __call__(self, multipliers: Floats, count: int) -> tuple[Floats, Floats]:
        grams = self.whole + np.tensordot(multipliers - 1, self.groups, 1)
        grams /= grams[:, :1, :1]
        matrices = grams[:, 1:, 1:] - grams[:, 1:, :1] * (grams[:, :1, 1:] * self.model.centered)
        factors = self.factors(np.einsum("bjj->bj", matrices))
        matrices *= factors[:, :, None] * factors[:, None, :]
        spreads, axes = _leading(matrices, count)
        return axes * spreads, np.einsum("bjj->b", matrices)


class Refits:
    """A whole fit for each replicate."""

    def __init__(self, model: Model, training: Training) -> None:
        self._model, self._training, self.observed = model, training, np.ones(model.n_features)
        self._weights = np.concatenate([chunk.weights for chunk in training.chunks()])
        self._used = np.flatnonzero(self._weights)
        self.units = len(self._used)

    def __call__(self, multipliers: Floats, count: int) -> tuple[Floats, Floats]:
        loadings, totals = zip(*(self._fit(each, count) for each in multipliers), strict=True)
        return np.array(loadings), np.array(totals)

    def _fit(self, multipliers: Floats, count: int) -> tuple[Floats, float]:
        weights, original = self._weights.copy(), self._model
        weights[self._used] += (multipliers - 1) * _reach(weights[self._used], self._training.counts)
        weights *= original.totals.total_weight / weights.sum()
        model = self._training.fit(n_components=count, weights=weights).on_host()
        # Uneven weights change the divisor.
        divisors = original.totals.divisor / model.totals.divisor
        unit = float(original.deviations[0]) * divisors ** ((1 - _scale_power(model)) / 2)
        return model.axes.T * (score_spreads(model) / unit), (model.total_deviation / unit) ** 2


def cells_per_replicate(model: Model) -> int:
    """Give the size of the largest array that a replicate from a summary needs."""
    return model.n_features * (model.n_samples if _by_rows(model) else model.n_features)


def _by_rows(model: Model) -> bool:
    return model.n_samples <= max(_MOST_GROUPS, model.n_features)


def summarised(model: Model, training: Training, generator: np.random.Generator) -> Replicator | None:
    """Read the rows once. Give None if their summary is too large, or does not give the model back."""
    width = model.n_features
    if min(model.n_samples, width) > _LONGEST_SIDE or cells_per_replicate(model) > _MOST_CELLS:
        return None
    if "binomial" in model.scaling or (model.preparation and model.preparation.n_indicators):
        return None  # these scales follow the means
    gaps = np.zeros(width)
    pieces = _standardised(model, training, gaps)
    found: Replicator
    if _by_rows(model):
        rows, weights = (np.concatenate(part) for part in zip(*pieces, strict=True))
        found = _ByRows(model, 1 - gaps, rows[:, 1:], weights, _reach(weights, training.counts))
    else:
        whole, groups = _group_moments(pieces, width + 1, training.counts, generator)
        found = _ByGroups(model, 1 - gaps, whole, groups)
    return found if gaps.max() <= _MOST_GAPS and _reproduces(found, score_spreads(model)) else None


def _reproduces(replicator: Replicator, spreads: Floats) -> bool:
    """A Gram matrix loses tiny components, and rows that were filled once lose variance."""
    expected = spreads[spreads > 0] / spreads[0]
    found = np.linalg.norm(replicator(np.ones((1, replicator.units)), len(expected))[0][0], axis=0)
    return bool(np.allclose(found, expected, rtol=1e-3 + 1 - replicator.observed.min(), atol=0))


def _standardised(model: Model, training: Training, gaps: Floats) -> Iterator[tuple[Floats, Floats]]:
    """Yield [1, values] and weights of the rows that count. Add each column's estimated share to `gaps`."""
    varying = model.column_spread > 0
    origin, factor = np.nan_to_num(model.origin), varying / model.divisors / model.deviations[0]
    for chunk in training.chunks():
        used = np.flatnonzero(chunk.weights)
        for span in spans(len(used), max(_CELLS_AT_ONCE // model.n_features, 1)):
            values, weights = cells(chunk, used[span]), chunk.weights[used[span]]
            if np.isnan(values.sum()):
                missing = np.isnan(values)
                present = ~missing.all(axis=1)
                if model.rows.missing == "impute":
                    gaps += weights * present @ missing * varying / model.totals.total_weight
                values, weights = model.projection.without_gaps(Rows(values, None)).values, weights[present]
                values = values[present]
            rows = np.ones((len(values), model.n_features + 1))
            values -= origin
            np.multiply(values, factor, out=rows[:, 1:])
            yield rows, weights


def _group_moments(
    pieces: Iterator[tuple[Floats, Floats]], side: int, counts: bool, generator: np.random.Generator
) -> tuple[Floats, Floats]:
    """Rows are dealt at random, since groups of neighbours or of every n-th row would follow their order."""
    count = int(np.clip(_MOST_CELLS // side**2, _FEWEST_GROUPS, _MOST_GROUPS))
    steady, groups = np.zeros((side, side)), np.zeros((count, side, side))
    for rows, weights in pieces:
        reach, labels = _reach(weights, counts), (generator.random(len(rows)) * count).astype(np.int16)
        if counts:
            steady += rows.T @ (rows * (weights - reach)[:, None])
        if (reach != 1).any():
            rows *= np.sqrt(reach)[:, None]
        members = np.split(np.argsort(labels, kind="stable"), np.bincount(labels, minlength=count).cumsum())
        for gram, at in zip(groups, members, strict=False):
            part = rows[at]
            gram += part.T @ part
    return steady + groups.sum(axis=0), groups
