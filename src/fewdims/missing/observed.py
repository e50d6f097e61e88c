"""The one pass over data with gaps: the moments of its observed cells, which merge exactly."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from fewdims.data import Block, Data, Rows, as_block
from fewdims.data.cells import (
    Cells,
    column_ranges,
    columns_of,
    count_by_row,
    dense,
    marked,
    row_hashes,
    stored,
)
from fewdims.data.parts import Parts
from fewdims.linalg.moments import (
    Moments,
    measure_block,
    measure_finite,
    power_of_two,
    resolution_of,
)
from fewdims.machine.arrays import Floats, Positions
from fewdims.missing.locations import (
    Locations,
    filled_with,
    take_rows,
    weights_of,
)

# Up to this many different rows are counted exactly. Any more are taken to be all different.
_MOST_HASHES = 2**14
_FEWEST_SINGLE = 5  # rows for each column


@dataclass(frozen=True)
class MeanFilled:
    """The moments of rows whose gaps hold the observed means, and what it takes to move those means.

    Where the moments have only the diagonal of the scatter matrix, `pairs` and `cross` have only theirs.
    Without gaps each has one entry, which stands for all.
    """

    moments: Moments
    cells: Positions  # observed in each column
    pairs: Floats  # [j, k]: the weight of the rows that have both columns
    cross: Floats  # [j, k]: the sum of column k's deviations over the rows that have j, in the moments' units

    @classmethod
    def without_gaps(cls, moments: Moments) -> "MeanFilled":
        pairs, cross = (np.full((1,) * moments.scatter.ndim, value) for value in (moments.weight, 0.0))
        return cls(moments, np.full(len(moments.shift), moments.count), pairs, cross)

    @classmethod
    def of(cls, block: Rows, full: bool) -> "MeanFilled":
        """For rows of positive weight."""
        values = (dense(block.values) if full else block.values).astype(np.float64, copy=False)
        weights = weights_of(block)
        gaps = marked(values)
        cells = len(weights) - np.bincount(columns_of(gaps), minlength=values.shape[1])
        observed = (weights.sum() - weights @ gaps) * (cells > 0)
        mean = _observed_mean(values, weights, observed)
        filled, given = filled_with(Rows(values, None), mean).values, as_block(block.values)
        moments = measure_finite(as_block(filled, block.weights), products=full)
        moments = replace(moments, due_in=given.precision, resolution=resolution_of(given))
        if not full:
            return cls(moments, cells, observed, np.zeros(len(mean)))
        present = ~gaps * weights[:, None]
        deviations = (filled - mean) / (1.0 if moments.unit is None else moments.unit)
        return cls(moments, cells, present.T @ ~gaps, present.T @ deviations)

    @property
    def weight(self) -> Floats:
        """Of each column's observed cells."""
        return np.broadcast_to(self.pairs if self.pairs.ndim == 1 else self.pairs.diagonal(), len(self.cells))

    @property
    def mean(self) -> Floats:
        return self.moments.mean

    @property
    def spread(self) -> Floats:
        """The root mean square deviation of the observed cells; 0 where they differ by rounding only."""
        varies = ~self.moments.only_rounding & (self.cells > 1)
        shares = np.where(varies, self.weight / self.moments.weight, np.inf)
        spread: Floats = self.moments.spread / np.sqrt(shares)
        return spread

    @property
    def empty(self) -> tuple[int, ...]:
        """The columns without any observed cell."""
        return tuple(np.flatnonzero(self.cells == 0).tolist())

    @property
    def filled_cells(self) -> int:
        return int((self.moments.count - self.cells[self.cells > 0]).sum())

    def merge(self, other: "MeanFilled") -> "MeanFilled":
        if not (self.moments.count and other.moments.count):
            return self if self.moments.count else other
        a, b = self.moments, other.moments
        if self.cells.min() + other.cells.min() == a.count + b.count:
            return MeanFilled.without_gaps(a.merge(b))
        both = (self.cells > 0) & (other.cells > 0)
        step = np.where(both, (b.shift - a.shift) + (b.offset - a.offset), 0)
        share = np.divide(other.weight, self.weight + other.weight, out=np.zeros_like(step), where=both)
        shift = np.where(self.cells > 0, a.shift, b.shift)
        offset = np.where(self.cells > 0, a.offset + step * share, b.offset)
        unit = power_of_two(np.maximum(np.maximum(a.spread, b.spread), np.abs(step)))
        first, second = self._moved(step * share, unit), other._moved(step * (share - 1), unit)
        one, two = (replace(part.moments, shift=shift, offset=offset) for part in (first, second))
        moments = one.merge(two).in_units(unit)
        return MeanFilled(
            moments, self.cells + other.cells, self.pairs + other.pairs, first.cross + second.cross
        )

    def _moved(self, step: Floats, unit: Floats) -> "MeanFilled":
        """The sums about means that lie `step` further, with those means in the gaps."""
        moments, step = self.moments.in_units(unit), step / unit
        if moments.scatter.ndim == 1:
            return replace(self, moments=replace(moments, scatter=moments.scatter + self.pairs * step**2))
        old_unit = 1.0 if self.moments.unit is None else self.moments.unit
        cross = self.cross * np.where(moments.diagonal > 0, old_unit / unit, 0)
        moved = cross - self.pairs * step
        scatter = moments.scatter - step[:, None] * moved - cross.T * step
        return replace(self, moments=replace(moments, scatter=scatter), cross=moved)


def _observed_mean(values: Cells, weights: Floats, observed: Floats) -> Floats:
    """Exact for a constant column, and 0 for an empty one."""
    zeroed = values.copy()
    stored(zeroed)[np.isnan(stored(zeroed))] = 0
    shares = np.where(observed > 0, observed / weights.sum(), np.inf)
    mean = (weights / weights.sum()) @ zeroed / shares
    least, most = column_ranges(values)
    bounded: Floats = np.fmin(np.fmax(mean, least), most)
    return bounded


@dataclass(frozen=True)
class Survey:
    """What one pass finds. Rows that are wholly empty or have no weight are only in `locations`."""

    locations: Locations
    complete: Moments
    incomplete: MeanFilled
    hashes: NDArray[np.uint64]  # of the different incomplete rows
    copies: Floats  # the whole weight of each
    gap_squares: float = 0.0  # the sum over those rows of the squared number of gaps

    @classmethod
    def without_gaps(cls, locations: Locations, complete: Moments) -> "Survey":
        nothing = MeanFilled.without_gaps(Moments.empty(len(locations.gaps)))
        return cls(locations, complete, nothing, np.empty(0, np.uint64), np.empty(0))

    def merge(self, later: "Survey") -> "Survey":
        return Survey(
            self.locations.merge(later.locations),
            self.complete.merge(later.complete),
            self.incomplete.merge(later.incomplete),
            *_tally(np.append(self.hashes, later.hashes), np.append(self.copies, later.copies)),
            self.gap_squares + later.gap_squares,
        )

    @cached_property
    def observed(self) -> MeanFilled:
        """All rows, with as much of a scatter matrix as the incomplete ones have."""
        complete = self.complete
        if self.incomplete.moments.count and self.incomplete.pairs.ndim == 1:
            complete = replace(complete, scatter=complete.diagonal)
        return MeanFilled.without_gaps(complete).merge(self.incomplete)

    @property
    def sample_size(self) -> float:
        """How many rows these count as when gaps are estimated: neither a copy nor a weight adds evidence."""
        incomplete, width = self.incomplete.moments, len(self.locations.gaps)
        different = len(self.hashes) if len(self.hashes) < _MOST_HASHES else incomplete.count
        weight, count = incomplete.weight + self.complete.weight, incomplete.count + self.complete.count
        most = weight if incomplete.whole_weights and self.complete.whole_weights else count
        # Where many rows still occur once, the table was not copied: the others repeat by chance.
        if np.count_nonzero(self.copies == 1) >= max(_FEWEST_SINGLE * width, different / 10):
            return most
        # The rows of a narrow table repeat by chance, so its first thousand cells always count.
        return min(most, max(different * (weight / incomplete.weight), 1000 / width))


def _tally(hashes: NDArray[np.uint64], weights: Floats) -> tuple[NDArray[np.uint64], Floats]:
    different, places = np.unique(hashes, return_inverse=True)
    return different[:_MOST_HASHES], np.bincount(places, weights)[:_MOST_HASHES].astype(np.float64)


def survey(data: Data, missing: str, *, full: bool) -> tuple[Survey, Parts[Rows]]:
    """Read the data once, and keep the incomplete rows if they are to be imputed.

    `full` asks for whole scatter matrices: of the complete rows, and for "mean" of the others too.
    """
    parts = data.blocks().flat_map(partial(_whole_or_blocks, full=full))
    return parts.reduce_and_keep(partial(_survey_block, missing=missing, full=full), Survey.merge)


def _whole_or_blocks(part: Block, *, full: bool) -> Iterable[Survey | Rows]:
    """A part without gaps is reduced as any matrix is, and pays nothing for the search."""
    moments = measure_block(part, products=full)
    if moments is None:
        return part.stored_runs()
    return [Survey.without_gaps(Locations(part.n_rows, np.zeros(part.n_columns, np.intp)), moments)]


def _survey_block(block: Survey | Rows, *, missing: str, full: bool) -> tuple[Survey, Rows | None]:
    if isinstance(block, Survey):
        return block, None
    locations, width = Locations.of(block), block.values.shape[1]
    if locations.first_infinity:
        return Survey.without_gaps(locations, Moments.empty(width)), None
    gaps = count_by_row(marked(block.values))
    partly = (gaps > 0) & (gaps < width) & (weights_of(block) > 0)
    with np.errstate(all="ignore"):
        complete = measure_finite(as_block(*take_rows(block, gaps == 0)), products=full)
        if not partly.any():
            return Survey.without_gaps(locations, complete), None
        rest = take_rows(block, partly)
        moments = MeanFilled.of(rest, full and missing == "mean")
    tally, squares = _tally(row_hashes(rest.values), weights_of(rest)), np.square(gaps[partly], dtype=float)
    found = Survey(locations, complete, moments, *tally, float(squares.sum()))
    # A copy, since the caller may fill the same buffer again.
    return found, Rows(rest.values.copy(), rest.weights) if missing == "impute" else None
