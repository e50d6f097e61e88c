"""Rows with gaps in the units of a working model, and the small systems that each of them needs solved."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from fewdims.data import Data, Rows
from fewdims.data.cells import (
    Cells,
    bytes_of,
    columns_of,
    count_by_row,
    marked,
    standardized,
    stored,
    unmarked_times,
    with_added,
    with_gaps_set,
)
from fewdims.data.parts import Parts
from fewdims.linalg.moments import (
    Moments,
)
from fewdims.linalg.products import normal_product
from fewdims.linalg.standardizer import Standardizer
from fewdims.machine.arrays import Floats, Positions, Precision
from fewdims.machine.threads import spans
from fewdims.missing.locations import (
    weights_of,
)

# Both working models have a prior worth this many rows, and a least variance in units of a column's own.
PRIOR_ROWS = 2.0
LEAST_VARIANCE = 1e-9
# Small matrices are handled in batches of about this many numbers, which stay in cache.
_BATCH = 2**16


@dataclass(frozen=True)
class Group:
    """Rows with about as many gaps, padded to the same number."""

    rows: Positions
    columns: Positions  # of their gaps; the padding is one past the last column
    places: Positions  # of their gaps among all gaps; the padding is -1


@dataclass(frozen=True)
class StandardizedRows:
    """Standardised rows with 0 in their gaps: `cells` less `offset`, so that sparse cells stay sparse."""

    cells: Cells
    offset: Floats
    gaps: Cells
    weights: Floats

    @property
    def nbytes(self) -> int:
        return bytes_of(self.cells) + bytes_of(self.gaps) + self.weights.nbytes

    def times(self, matrix: Floats) -> Floats:
        product: Floats = self.cells @ matrix - self.offset @ matrix
        return product

    def transposed_times(self, matrix: Floats) -> Floats:
        product: Floats = (matrix.T @ self.cells).T - np.outer(self.offset, matrix.sum(axis=0))
        return product

    def sums_by_row(self, terms: Floats) -> Floats:
        """For each row, the sum of the terms of the columns that it has."""
        return unmarked_times(self.gaps, terms)

    def sums_by_column(self, terms: Floats) -> Floats:
        """For each column, the sum of the terms of the rows that have it."""
        return unmarked_times(self.gaps.T, terms)

    def filled(self, fills: Floats) -> "StandardizedRows":
        return replace(self, cells=with_added(self.cells, self.gaps, fills))

    @cached_property
    def _groups(self) -> list[Group]:
        counts, groups = count_by_row(self.gaps), []
        starts, columns = np.cumsum(counts) - counts, np.append(columns_of(self.gaps), len(self.offset))
        # More rows repay more groups, each with less padding.
        bands = np.ceil(np.clip(len(counts) / 150, 2, 12) * np.log1p(counts))
        for band in np.unique(bands[counts > 0]):
            rows = np.flatnonzero(bands == band)
            steps = np.arange(counts[rows].max())
            places = np.where(steps < counts[rows, None], starts[rows, None] + steps, -1)
            groups.append(Group(rows, columns[places], places))
        return groups

    def groups(self, numbers_for_a_gap: int | None = None) -> Iterator[Group]:
        """Batches of rows whose systems solve together. By default a row needs a square of its gaps."""
        for group in self._groups:
            height, count = group.columns.shape
            for part in spans(height, max(1, _BATCH // (count * max(numbers_for_a_gap or count, 4)))):
                yield Group(group.rows[part], group.columns[part], group.places[part])


@dataclass(frozen=True)
class Units:
    """The map from raw rows to those of a working model, which leaves out the columns whose spread is 0."""

    mean: Floats
    remainder: Floats
    spread: Floats

    @cached_property
    def used(self) -> Positions:
        return np.flatnonzero(self.spread)

    def moved(self, mean: Floats, spread: Floats) -> "Units":
        """The units whose origin and spread are these, as given in the present ones."""
        step, stretched = self.remainder.copy(), self.spread.copy()
        step[self.used] += mean * self.spread[self.used]
        stretched[self.used] *= spread
        origin = self.mean + step
        return Units(origin, step - (origin - self.mean), stretched)

    def rows(self, block: Rows) -> StandardizedRows:
        used = self.used
        values = block.values if len(used) == len(self.spread) else block.values[:, used]
        cells, offset = standardized(values, self.mean[used], self.remainder[used], self.spread[used])
        return StandardizedRows(cells, offset, marked(values), weights_of(block))

    def fill(self, block: Rows, predict: Callable[[StandardizedRows], Floats]) -> Rows:
        """The raw block with predicted gaps. A column that is left out gets its mean."""
        if not np.isnan(stored(block.values)).any():
            return block
        columns = columns_of(marked(block.values))
        fills, predicted = self.remainder[columns], self.spread[columns] > 0
        if predicted.any():
            fills[predicted] += predict(self.rows(block)) * self.spread[columns[predicted]]
        return Rows(with_gaps_set(block.values, fills + self.mean[columns]), block.weights)


@dataclass(frozen=True)
class Observations:
    """What a working model is fitted to. Every column has mean 0 and variance 1 over its observed cells.

    The complete rows matter only through their moments, so they need not be at hand.
    """

    units: Units
    incomplete: Parts[StandardizedRows]
    complete: Data | None  # None where their moments hold their products
    moments: Moments  # of the complete rows
    size: float  # the number of rows that all of them count as
    per_weight: float  # how many such rows a unit of weight is
    observed: Floats  # how many of them have each column
    noise_prior: float = PRIOR_ROWS  # the rows that speak for equal noise in all columns

    @property
    def width(self) -> int:
        return len(self.observed)

    @property
    def complete_size(self) -> float:
        return self.moments.weight * self.per_weight

    @property
    def complete_mean(self) -> Floats:
        moments, units = self.moments, self.units
        away = (moments.shift - units.mean) + (moments.offset - units.remainder)
        return away[units.used] / units.spread[units.used] if moments.count else np.zeros(self.width)

    @property
    def typical_pair(self) -> float:
        """How many rows have both of two typical columns, if gaps fall by chance."""
        return float(np.median(self.observed)) ** 2 / self.size

    @property
    def paired(self) -> float:
        """The harmonic mean, over pairs of columns, of the share of the rows that have both."""
        width, inverse = self.width, self.size / self.observed
        if width < 2:
            return 1.0
        share = width * (width - 1) / (inverse.sum() ** 2 - inverse @ inverse)
        return float(min(max(share, 2 * width / self.size), 1))

    def tolerance(self, parameters: int) -> float:
        """A gain in the objective that is small beside sampling error, which is worth 0.5 a parameter."""
        wanted = parameters * (0.01 if parameters < 300 else 0.05)  # small models can afford more steps
        # Beside the least variance, rounding leaves each cell's term uncertain by about 1e-7.
        return max(wanted, 1e-7 * self.size * self.width)

    def complete_product(self, matrix: Floats) -> Floats:
        """XᵀX times a matrix, for the complete rows X."""
        if not (self.moments.count and matrix.size):
            return np.zeros_like(matrix)
        units = self.units
        factor, vectors = np.zeros(len(units.spread)), np.zeros((matrix.shape[1], len(units.spread)))
        factor[units.used], vectors[:, units.used] = 1 / units.spread[units.used], matrix.T
        about = Standardizer(units.mean, units.remainder, factor, units.spread)
        if self.complete is None:
            product: Floats = vectors @ about.gram(self.moments)
        else:
            work = partial(normal_product, standardizer=about, vectors=vectors, precision=Precision.DOUBLE)
            product = self.complete.reduce(work, operator.add)
        return self.per_weight * product[:, units.used].T


def invert(matrices: Floats) -> tuple[Floats, Floats]:
    """The inverses and the log-determinants of a stack of positive definite matrices.

    Substitution through all Cholesky factors at once takes half the time of a LAPACK call for each.
    """
    lower = np.linalg.cholesky(matrices)
    pivots, root = 1 / lower.diagonal(axis1=1, axis2=2), np.zeros_like(lower)
    lower *= -pivots[:, :, None]
    for k in range(lower.shape[1]):
        np.matmul(lower[:, k, None, :k], root[:, :k, :k], out=root[:, k, None, :k])
        root[:, k, k] = pivots[:, k]
    return root.mT.copy() @ root, -2 * np.log(pivots).sum(axis=1)


def batches(count: int, size: int) -> list[slice]:
    """Runs of square matrices of this size that stay in cache together."""
    return spans(count, max(16, _BATCH // max(size, 1) ** 2))


def add_each(first: tuple[Floats, ...], second: tuple[Floats, ...]) -> tuple[Floats, ...]:
    return tuple(map(np.add, first, second))
