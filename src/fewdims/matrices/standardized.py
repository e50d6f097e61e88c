"""The data as the solvers see it: centred, scaled, weighted, and turned to its shorter side."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from fewdims.errors import FewdimsError
from fewdims.matrices.protocol import Matrix
from fewdims.matrices.standardizer import Standardizer
from fewdims.matrices.summarized import gram_of, stretch_of
from fewdims.matrices.summary import Floats, Summary, power_of_two, scale_both_sides
from fewdims.matrices.tiling import symmetric_product


@dataclass(slots=True)
class Gram:
    """A Gram matrix, with what its rounding error depends on."""

    matrix: Floats
    drift: Floats  # what centring took off the diagonal
    single: bool


class Standardized:
    """Y, or Yᵀ if Y is wide. Constant columns are left out of a tall Y, and are zero in a wide one.

    The first operation also measures the columns, which sets the attributes below.
    """

    summary: Summary
    standardizer: Standardizer  # its spread has the divisor n − ddof
    gain: float  # a power of two by which Y is multiplied, so that its fourth powers are safe
    column_squares: Floats  # the diagonal of YᵀY
    varying: Any  # the positions of the columns that are not constant, or None if none is
    divisor: float  # of the variances
    size: int  # of the Gram matrix
    rank_bound: int

    def __init__(
        self,
        matrix: Matrix,
        *,
        center: bool,
        scale: bool,
        ddof: float,
        counts: bool = False,
        summary: Summary | None = None,
    ) -> None:
        self.matrix = matrix
        self.center, self.scale, self.ddof, self.counts = center, scale, ddof, counts
        self.passes = 0
        self.has_gram = False
        self._measured = False
        if summary is not None:
            self._adopt(summary)
        self.turn(matrix.n_rows < matrix.n_columns and not self.has_gram)

    def turn(self, wide: bool) -> None:
        """Work from the side of the rows, where the matrix allows it, or from that of the columns."""
        self._across = self.matrix.transposable() if wide else None
        self.wide = self._across is not None
        if self._measured:
            self._set_size()

    def measure(self, *, full: bool = False, single: bool = False) -> None:
        if self._measured and not (full and (not self.has_gram or self.summary.single > single)):
            return
        self.passes += self.matrix.repeatable
        self._adopt((self._across or self.matrix).summarize(full=full, single=single))
        self._set_size()

    def _adopt(self, summary: Summary) -> None:
        self.divisor = divisor = self._checked_divisor(summary)
        self.summary, self._measured, self.has_gram = summary, True, summary.scatter.ndim == 2
        mean, spread = summary.shift + summary.offset, summary.spread
        if self.center:
            remainder = (summary.shift - mean) + summary.offset
            # Unscaled, rounding is left out only where the contract cannot tell.
            negligible = self.scale or spread <= spread.max() * (1e-7 if self.matrix.float32 else 1e-14)
            spread[summary.only_rounding & negligible] = 0
        else:
            spread = np.hypot(spread, mean)
            mean = remainder = np.zeros(len(mean))
        spread *= math.sqrt(summary.weight / divisor)
        largest = float(np.maximum.reduce(spread))
        if not largest > 0:
            same = "every row is the same" if self.center else "every value is 0"
            raise FewdimsError(f"The data has no variance: {same}. Check that the right columns were chosen.")
        self.varying = None if np.count_nonzero(spread) == len(spread) else np.flatnonzero(spread)
        self.gain, factor = 1.0, None
        if self.scale:
            factor = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
        elif not 1e-4 < largest < 1e6 or self.varying is not None:
            self.gain = 1 / float(power_of_two(np.array(largest)))
            factor = self.gain * (spread > 0)
        self.standardizer = Standardizer(mean, remainder, factor, spread, self.center)
        self.column_squares = np.square(spread if factor is None else spread * factor) * divisor

    def _checked_divisor(self, summary: Summary) -> float:
        if not summary.count:
            raise FewdimsError("There are no rows to fit: the data is empty, or all weights are zero.")
        if summary.count == 1 and (self.center or summary.weight <= self.ddof):
            raise FewdimsError(
                "PCA needs at least 2 rows, but only 1 sample takes part. Rows are observations; "
                "if yours are columns, transpose the data."
            )
        divisor = summary.divisor(self.ddof, self.counts)
        if divisor <= 1e-9 * summary.weight:
            rows = summary.sample_size(self.counts or summary.whole_weights)
            raise FewdimsError(
                f"The data counts as {rows:g} rows, which is too little for ddof={self.ddof:g}. "
                "Use ddof=0, or check the weights."
            )
        return divisor

    def _set_size(self) -> None:
        n_varying = self.matrix.n_columns if self.varying is None else len(self.varying)
        self.size = self.matrix.n_rows if self.wide else n_varying
        self.rank_bound = min(self.summary.count - self.center, n_varying)

    def spread_out(self, vectors: Floats) -> Floats:
        """Vectors of a tall Y with zeros for the constant columns."""
        if self.varying is None:
            return vectors
        whole = np.zeros((len(vectors), self.matrix.n_columns), vectors.dtype)
        whole[:, self.varying] = vectors
        return whole

    def _varying_part(self, array: Floats) -> Floats:
        return array if self.varying is None else array[..., self.varying]

    def gram(self, single: bool) -> Gram:
        if self._across is not None:
            self.measure()
            self.passes += 1
            return Gram(self._across.row_gram(self.standardizer, single), np.zeros(self.size), single)
        self.measure(full=True, single=single)
        summary = self.summary
        matrix, drift = gram_of(summary, self.standardizer), summary.drift
        if (stretch := stretch_of(summary, self.standardizer)) is not None:
            drift = scale_both_sides(drift, stretch)
        if self.varying is not None:
            matrix = matrix[np.ix_(self.varying, self.varying)]
        return Gram(matrix, self._varying_part(drift), summary.single)

    def product(self, vectors: Floats, single: bool) -> Floats:
        """Each vector times the Gram matrix, which is not formed."""
        self.passes += 1
        if self._across is not None:
            return self._across.row_product(self.standardizer, vectors, single)
        return self._varying_part(
            self.matrix.normal_product(self.standardizer, self.spread_out(vectors), single)
        )

    def projected_gram(self, vectors: Floats) -> Floats:
        """The Gram matrix of the data projected on the vectors, accurate however small it is."""
        if self.wide:
            projected = self.back_project(vectors, single=False)
            return symmetric_product(projected.T)
        self.passes += 1
        return self.matrix.projected_gram(self.standardizer, self.spread_out(vectors))

    def triangle(self) -> Floats:
        """A small matrix with the data's singular values and right singular vectors."""
        self.measure()
        self.passes += 1
        if self._across is not None:
            return self._across.row_triangle(self.standardizer)
        return self._varying_part(self.matrix.triangle(self.standardizer))

    def back_project(self, vectors: Floats, single: bool) -> Floats:
        """Combinations of the rows of a wide Y."""
        assert self._across is not None
        self.passes += 1
        return self._across.back_project(self.standardizer, vectors, single)
