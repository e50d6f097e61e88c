"""One pass that reduces the complete rows and keeps the others."""

import operator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fewdims.gaps.census import Census
from fewdims.matrices import Block, Matrix, NotFinite, local_matrix
from fewdims.matrices.pieces import Pieces
from fewdims.matrices.summary import Floats, Summary
from fewdims.matrices.tiled import Tiled

# So many different rows are far more than any model of the gaps can learn by heart.
_PLENTY_OF_ROWS = 2**14


@dataclass
class Observed:
    """For each column, the cells observed in the incomplete rows: enough to standardise it roughly."""

    weight: Floats
    cells: NDArray[np.int64]
    mean: Floats
    least: Floats
    most: Floats
    rows: int
    row_weight: float
    gap_squares: float  # the sum over rows of the squared number of gaps
    fingerprints: NDArray[np.uint64]  # one for each different row, until there are plenty

    @classmethod
    def of(cls, values: NDArray[Any], gaps: NDArray[np.bool_], weights: Floats) -> "Observed":
        present = ~gaps
        weight, counts = weights @ present, np.count_nonzero(gaps, axis=1)
        mean = (weights / weights.sum()) @ np.where(gaps, 0, values).astype(np.float64, copy=False)
        mean *= np.divide(weights.sum(), weight, out=np.zeros_like(weight), where=weight > 0)
        least, most = (bound.reduce(values).astype(np.float64) for bound in (np.fmin, np.fmax))
        squares = float(np.square(counts, dtype=np.float64).sum())
        totals = len(values), float(weights.sum()), squares
        return cls(weight, present.sum(axis=0), mean, least, most, *totals, _fingerprints(values))

    @property
    def evidence(self) -> float:
        """How many independent rows these are: a repeat or a weight tells nothing new about a row's gaps."""
        different = len(self.fingerprints)
        return different if different < _PLENTY_OF_ROWS else max(self.row_weight, self.rows)

    def merge(self, other: "Observed") -> "Observed":
        weight = self.weight + other.weight
        share = np.divide(other.weight, weight, out=np.zeros_like(weight), where=weight > 0)
        return Observed(
            weight,
            self.cells + other.cells,
            self.mean * (1 - share) + other.mean * share,
            np.fmin(self.least, other.least),
            np.fmax(self.most, other.most),
            self.rows + other.rows,
            self.row_weight + other.row_weight,
            self.gap_squares + other.gap_squares,
            np.union1d(self.fingerprints, other.fingerprints)[:_PLENTY_OF_ROWS],
        )


def _fingerprints(values: NDArray[Any]) -> NDArray[np.uint64]:
    bits = values.astype(np.float64).view(np.uint64)
    bits ^= bits >> 32  # round numbers differ only in their high bits
    mixers = np.random.default_rng(0).integers(2**64, size=bits.shape[1], dtype=np.uint64) | np.uint64(1)
    return np.unique(bits @ mixers)[:_PLENTY_OF_ROWS]


@dataclass
class Sifted:
    census: Census
    complete: Summary
    observed: Observed | None = None  # None if no row is partly observed

    def merge(self, later: "Sifted") -> "Sifted":
        first, second = self.observed, later.observed
        observed = first.merge(second) if first and second else first or second
        return Sifted(self.census.merge(later.census), self.complete.merge(later.complete), observed)


@dataclass
class Incomplete:
    """Rows that have both gaps and observed cells, and a positive weight."""

    values: NDArray[Any]
    weights: Floats

    @property
    def nbytes(self) -> int:
        return self.values.nbytes + self.weights.nbytes


def sift(matrix: Matrix, *, full: bool, keep: bool) -> tuple[Sifted, Pieces[Incomplete]]:
    """`full` asks for the complete rows' whole scatter matrix, and `keep` for the incomplete rows."""
    parts = matrix.parts().expand(partial(_whole_or_blocks, full=full))
    return parts.sift(partial(_sift, full=full, keep=keep), Sifted.merge)


def _whole_or_blocks(part: Tiled, *, full: bool) -> Any:
    """A part without gaps is reduced as any matrix is, and pays nothing for the search."""
    try:
        with np.errstate(all="ignore"):
            return [Sifted(Census(part.n_rows), part.summarize(full=full))]
    except NotFinite:
        return part.blocks()


def _sift(block: Sifted | Block, *, full: bool, keep: bool) -> tuple[Sifted, Incomplete | None]:
    if isinstance(block, Sifted):
        return block, None
    census, (values, weights) = Census.of(block), block
    sifted = Sifted(census, Summary.empty(values.shape[1]))
    if census.first_infinity:
        return sifted, None
    gaps = np.isnan(values)
    whole, partly = ~gaps.any(axis=1), gaps.any(axis=1) & ~gaps.all(axis=1)
    with np.errstate(all="ignore"):
        if whole.any():
            rows = local_matrix(values[whole], None if weights is None else weights[whole])
            sifted.complete = rows.summarize(full=full)
        weights = np.ones(len(values)) if weights is None else weights
        partly &= weights > 0
        if not partly.any():
            return sifted, None
        rest = Incomplete(values[partly], weights[partly])
        return replace(
            sifted, observed=Observed.of(rest.values, gaps[partly], rest.weights)
        ), rest if keep else None


def observed_moments(
    summary: Summary, observed: Observed, others: Pieces[Incomplete]
) -> tuple[Floats, Floats]:
    """The mean and the standard deviation of each column's observed cells."""
    weight = np.maximum(observed.weight + summary.weight, 1e-300)
    seen, centre = observed.weight > 0, summary.shift + summary.offset
    mean = np.where(seen, np.clip(observed.mean, observed.least, observed.most), centre)
    mean += (centre - mean) * (summary.weight / weight) if summary.count else 0
    reach = np.where(seen, np.maximum(observed.most - mean, mean - observed.least), 0)
    whole = np.hypot(summary.spread, centre - mean) if summary.count else np.zeros_like(mean)
    unit = np.maximum(reach, whole)
    unit[unit == 0] = 1

    def squares(rows: Incomplete) -> Floats:
        deviations = np.square(((rows.values - mean) / unit).astype(np.float64, copy=False))
        total: Floats = rows.weights @ np.fmax(deviations, 0, out=deviations)
        return total

    spread = unit * np.sqrt(
        (others.fold(squares, operator.add) + summary.weight * np.square(whole / unit)) / weight
    )
    return mean, spread


def complete_rows(block: Block) -> Block:
    return _rows(block, ~np.isnan(block.values).any(axis=1))


def rows_with_cells(block: Block) -> Block:
    return _rows(block, ~np.isnan(block.values).all(axis=1))


def _rows(block: Block, kept: NDArray[np.bool_]) -> Block:
    if kept.all():
        return block
    return Block(block.values[kept], None if block.weights is None else block.weights[kept])
