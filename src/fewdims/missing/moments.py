"""The one pass over data with gaps: the moments of its observed cells, which merge exactly."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from fewdims.matrices import Block, Matrix, NotFinite, local_matrix
from fewdims.matrices.pieces import Pieces
from fewdims.matrices.summary import Floats, Summary, power_of_two
from fewdims.matrices.tiled import Tiled
from fewdims.missing.cells import (
    Cells,
    Indices,
    Locations,
    columns_of,
    count_by_row,
    dense,
    filled_with,
    marked,
    row_hashes,
    stored,
    take_rows,
    weights_of,
)

# Up to this many different rows are counted exactly. Any more are taken to be all different.
_MOST_HASHES = 2**14


@dataclass(frozen=True)
class MeanFilled:
    """The summary of rows whose gaps hold the observed means, and what it takes to move those means.

    Where the summary has only the diagonal of the scatter matrix, `pairs` and `cross` have only theirs.
    Without gaps each has one entry, which stands for all.
    """

    summary: Summary
    cells: Indices  # observed in each column
    pairs: Floats  # [j, k]: the weight of the rows that have both columns
    cross: (
        Floats  # [j, k]: the sum of column k's deviations over the rows that have j, in the summary's units
    )

    @classmethod
    def without_gaps(cls, summary: Summary) -> "MeanFilled":
        pairs, cross = (np.full((1,) * summary.scatter.ndim, value) for value in (summary.weight, 0.0))
        return cls(summary, np.full(len(summary.shift), summary.count), pairs, cross)

    @classmethod
    def of(cls, block: Block, full: bool) -> "MeanFilled":
        """For rows of positive weight."""
        values = (dense(block.values) if full else block.values).astype(np.float64, copy=False)
        weights = weights_of(block)
        gaps = marked(values)
        cells = len(weights) - np.bincount(columns_of(gaps), minlength=values.shape[1])
        observed = (weights.sum() - weights @ gaps) * (cells > 0)
        mean = _observed_mean(values, weights, observed)
        filled = filled_with(Block(values, None), mean).values
        summary = local_matrix(filled, block.weights).summarize(full=full)
        summary = replace(summary, resolution=local_matrix(block.values)._resolution())
        if not full:
            return cls(summary, cells, observed, np.zeros(len(mean)))
        present = ~gaps * weights[:, None]
        deviations = (filled - mean) / (1.0 if summary.unit is None else summary.unit)
        return cls(summary, cells, present.T @ ~gaps, present.T @ deviations)

    @property
    def weight(self) -> Floats:
        """Of each column's observed cells."""
        return np.broadcast_to(self.pairs if self.pairs.ndim == 1 else self.pairs.diagonal(), len(self.cells))

    @property
    def mean(self) -> Floats:
        return self.summary.shift + self.summary.offset

    @property
    def spread(self) -> Floats:
        """The root mean square deviation of the observed cells; 0 where they differ by rounding only."""
        varies = ~self.summary.only_rounding & (self.cells > 1)
        shares = np.where(varies, self.weight / self.summary.weight, np.inf)
        spread: Floats = self.summary.spread / np.sqrt(shares)
        return spread

    @property
    def empty(self) -> tuple[int, ...]:
        """The columns without any observed cell."""
        return tuple(np.flatnonzero(self.cells == 0).tolist())

    @property
    def filled_cells(self) -> int:
        return int((self.summary.count - self.cells[self.cells > 0]).sum())

    def merge(self, other: "MeanFilled") -> "MeanFilled":
        if not (self.summary.count and other.summary.count):
            return self if self.summary.count else other
        a, b = self.summary, other.summary
        if self.cells.min() + other.cells.min() == a.count + b.count:
            return MeanFilled.without_gaps(a.merge(b))
        both = (self.cells > 0) & (other.cells > 0)
        step = np.where(both, (b.shift - a.shift) + (b.offset - a.offset), 0)
        share = np.divide(other.weight, self.weight + other.weight, out=np.zeros_like(step), where=both)
        shift = np.where(self.cells > 0, a.shift, b.shift)
        offset = np.where(self.cells > 0, a.offset + step * share, b.offset)
        unit = power_of_two(np.maximum(np.maximum(a.spread, b.spread), np.abs(step)))
        first, second = self._moved(step * share, unit), other._moved(step * (share - 1), unit)
        one, two = (replace(part.summary, shift=shift, offset=offset) for part in (first, second))
        summary = one.merge(two).in_units(unit)
        return MeanFilled(
            summary, self.cells + other.cells, self.pairs + other.pairs, first.cross + second.cross
        )

    def _moved(self, step: Floats, unit: Floats) -> "MeanFilled":
        """The sums about means that lie `step` further, with those means in the gaps."""
        summary, step = self.summary.in_units(unit), step / unit
        if summary.scatter.ndim == 1:
            return replace(self, summary=replace(summary, scatter=summary.scatter + self.pairs * step**2))
        old_unit = 1.0 if self.summary.unit is None else self.summary.unit
        cross = self.cross * np.where(summary.diagonal > 0, old_unit / unit, 0)
        moved = cross - self.pairs * step
        scatter = summary.scatter - step[:, None] * moved - cross.T * step
        return replace(self, summary=replace(summary, scatter=scatter), cross=moved)


def _observed_mean(values: Cells, weights: Floats, observed: Floats) -> Floats:
    """Exact for a constant column, and 0 for an empty one."""
    zeroed = values.copy()
    stored(zeroed)[np.isnan(stored(zeroed))] = 0
    shares = np.where(observed > 0, observed / weights.sum(), np.inf)
    mean = (weights / weights.sum()) @ zeroed / shares
    if isinstance(values, np.ndarray):
        least, most = np.fmin.reduce(values), np.fmax.reduce(values)
    else:
        least, most = (dense(bound(axis=0)).ravel() for bound in (values.nanmin, values.nanmax))
    bounded: Floats = np.fmin(np.fmax(mean, least), most)
    return bounded


@dataclass(frozen=True)
class Survey:
    """What one pass finds. Rows that are wholly empty or have no weight are only in `locations`."""

    locations: Locations
    complete: Summary
    incomplete: MeanFilled
    hashes: NDArray[np.uint64]  # of the different incomplete rows
    gap_squares: float = 0.0  # the sum over those rows of the squared number of gaps

    @classmethod
    def without_gaps(cls, locations: Locations, complete: Summary) -> "Survey":
        nothing = MeanFilled.without_gaps(Summary.empty(len(locations.gaps)))
        return cls(locations, complete, nothing, np.empty(0, np.uint64))

    def merge(self, later: "Survey") -> "Survey":
        return Survey(
            self.locations.merge(later.locations),
            self.complete.merge(later.complete),
            self.incomplete.merge(later.incomplete),
            np.union1d(self.hashes, later.hashes)[:_MOST_HASHES],
            self.gap_squares + later.gap_squares,
        )

    @property
    def observed(self) -> MeanFilled:
        """All rows, with as much of a scatter matrix as the incomplete ones have."""
        complete = self.complete
        if self.incomplete.summary.count and self.incomplete.pairs.ndim == 1:
            complete = replace(complete, scatter=complete.diagonal)
        return MeanFilled.without_gaps(complete).merge(self.incomplete)

    @property
    def sample_size(self) -> float:
        """How many rows these count as when gaps are estimated: neither a copy nor a weight adds evidence."""
        incomplete, width = self.incomplete.summary, len(self.locations.gaps)
        different = len(self.hashes) if len(self.hashes) < _MOST_HASHES else incomplete.count
        weight, count = incomplete.weight + self.complete.weight, incomplete.count + self.complete.count
        most = weight if incomplete.whole_weights and self.complete.whole_weights else count
        # The rows of a narrow table repeat by chance, so its first thousand cells always count.
        return min(most, max(different * (weight / incomplete.weight), 1000 / width))


def survey(matrix: Matrix, missing: str, *, full: bool) -> tuple[Survey, Pieces[Block]]:
    """Read the data once, and keep the incomplete rows if they are to be imputed.

    `full` asks for whole scatter matrices: of the complete rows, and for "mean" of the others too.
    """
    parts = matrix.parts().expand(partial(_whole_or_blocks, full=full))
    return parts.sift(partial(_survey_block, missing=missing, full=full), Survey.merge)


def _whole_or_blocks(part: Tiled, *, full: bool) -> Iterable[Survey | Block]:
    """A part without gaps is reduced as any matrix is, and pays nothing for the search."""
    try:
        with np.errstate(all="ignore"):
            nowhere = Locations(part.n_rows, np.zeros(part.n_columns, np.intp))
            return [Survey.without_gaps(nowhere, part.summarize(full=full))]
    except NotFinite:
        return part.stored_blocks()


def _survey_block(block: Survey | Block, *, missing: str, full: bool) -> tuple[Survey, Block | None]:
    if isinstance(block, Survey):
        return block, None
    locations, width = Locations.of(block), block.values.shape[1]
    if locations.first_infinity:
        return Survey.without_gaps(locations, Summary.empty(width)), None
    gaps = count_by_row(marked(block.values))
    partly = (gaps > 0) & (gaps < width) & (weights_of(block) > 0)
    with np.errstate(all="ignore"):
        complete = local_matrix(*take_rows(block, gaps == 0)).summarize(full=full)
        if not partly.any():
            return Survey.without_gaps(locations, complete), None
        rest = take_rows(block, partly)
        moments = MeanFilled.of(rest, full and missing == "mean")
    hashes, squares = np.unique(row_hashes(rest.values))[:_MOST_HASHES], np.square(gaps[partly], dtype=float)
    found = Survey(locations, complete, moments, hashes, float(squares.sum()))
    # A copy, since the caller may fill the same buffer again.
    return found, Block(rest.values.copy(), rest.weights) if missing == "impute" else None
