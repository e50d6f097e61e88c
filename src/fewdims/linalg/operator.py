"""The data as the solvers see it: the Gram matrix of its centred, scaled and weighted rows Y."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from fewdims.data.protocol import Block, Costs, Data
from fewdims.errors import FewdimsError
from fewdims.linalg import products
from fewdims.linalg.moments import Moments, larger_steps, measure_finite, power_of_two
from fewdims.linalg.standardizer import Standardizer
from fewdims.machine.arrays import HOST, Backend, Floats, Positions, Precision


@dataclass(frozen=True)
class Scaling:
    """What is done to the columns. `fewdims.fit` documents each field."""

    center: bool = True
    scale: bool | str = False
    ddof: float = 1
    counts: bool = False
    column_weights: Floats | None = None
    divisors: Floats | None = None  # those of `scale`, where they were settled before the cells were clipped
    n_indicators: int = 0  # how many of the last columns stand for categories
    rounded_like: float = 0.0  # cells nearer 0 still have this number's rounding, from their preparation

    @property
    def standardizes(self) -> bool:
        """Whether every column that varies ends up with variance 1."""
        plain = self.column_weights is None and self.divisors is None and not self.n_indicators
        return plain and self.scale is True

    @property
    def kinds(self) -> tuple[str, ...]:
        """The scalings that the caller chose, by name."""
        scale = () if not self.scale else ("unit",) if self.scale is True else (self.scale,)
        return scale if self.column_weights is None else (*scale, "weights")


@dataclass(frozen=True)
class Gram:
    """The operator as a matrix, with what its rounding error depends on."""

    matrix: Floats
    drift: Floats  # what centring took off the diagonal
    precision: Precision
    terms: int  # in each entry's sum
    steps: Floats | None = None  # to which each variable's cells were rounded, if they were


@dataclass(frozen=True)
class Operator:
    """YᵀY without the constant columns or, if `wide`, YYᵀ. Vectors are the rows of NumPy arrays."""

    data: Data | None  # None where the rows are gone, and the moments hold their products
    moments: Moments
    scaling: Scaling
    wide: bool = False
    backend: Backend = field(default=HOST, kw_only=True)

    def __post_init__(self) -> None:
        _check_rows(self.moments, self.scaling)

    @property
    def divisor(self) -> float:
        return self.moments.divisor(self.scaling.ddof, self.scaling.counts)

    @cached_property
    def spread(self) -> Floats:
        """Standard deviations, or root mean squares if not centred; 0 for a constant or weightless column."""
        moments, spread = self.moments, self.moments.spread
        weights = self.scaling.column_weights
        each = math.sqrt(moments.weight / self.divisor) * (1.0 if weights is None else weights > 0)
        noise = moments.resolution * self.scaling.rounded_like if self.scaling.scale else 0.0
        if not self.scaling.center:
            spread = np.hypot(spread, moments.mean)
            return np.where(spread <= noise, 0, spread) * each
        # Unscaled, rounding is left out only where the contract cannot tell.
        unseen = spread.max() * (1e-7 if moments.due_in is Precision.SINGLE else 1e-14)
        constant = moments.only_rounding & (bool(self.scaling.scale) | (spread <= unseen))
        return np.where(constant | (spread <= noise * moments.differing), 0, spread) * each

    @cached_property
    def scales(self) -> Floats | None:
        """What each column is divided by: 1 for a constant one, and infinity for one without weight."""
        scaling, moments, spread = self.scaling, self.moments, self.spread
        if not (scaling.scale or scaling.n_indicators) and scaling.column_weights is None:
            return None
        numbers, indicators = np.split(np.arange(len(spread)), [len(spread) - scaling.n_indicators])
        scales = np.ones_like(spread)
        if scaling.divisors is not None:
            scales[numbers] = scaling.divisors
        elif scaling.scale == "binomial":
            scales[numbers] = _binomial_deviations(moments.mean[numbers], moments.spread[numbers])
        elif scaling.scale:
            scales[numbers] = (np.sqrt(spread) if scaling.scale == "pareto" else spread)[numbers]
        # A share exceeds its indicator's variance, unless estimated gaps have pulled it down.
        shares = np.maximum(moments.mean[indicators], np.square(moments.spread[indicators]))
        scales[indicators] = np.sqrt(shares * moments.weight / self.divisor)  # so that ddof favours no column
        scales[spread == 0] = 1
        with np.errstate(divide="ignore"):
            return scales if scaling.column_weights is None else scales / np.sqrt(scaling.column_weights)

    @cached_property
    def gain(self) -> float:
        """A power of two by which Y is multiplied, so that its fourth powers are safe."""
        largest = (self.spread if self.scales is None else self.spread / self.scales).max()
        if not 1e-20 < self.moments.weight < 1e20:  # Y holds the roots of the weights too
            largest *= math.sqrt(self.moments.weight)
        return 1.0 if 1e-4 < largest < 1e6 else 1 / float(power_of_two(np.array(largest)))

    @cached_property
    def standardizer(self) -> Standardizer:
        spread, factor = self.spread, None
        if self.scales is not None:
            factor = self.gain / self.scales * (spread > 0)
        elif self.gain != 1 or not spread.all():
            factor = self.gain * (spread > 0)
        if self.scaling.center:
            return Standardizer(self.moments.mean, self.moments.remainder, factor, spread)
        return Standardizer(np.zeros_like(spread), np.zeros_like(spread), factor, spread)

    @property
    def column_squares(self) -> Floats:
        """The diagonal of YᵀY."""
        factor = self.standardizer.factor
        return np.square(self.spread if factor is None else self.spread * factor) * self.divisor

    @cached_property
    def varying(self) -> Positions:
        return np.flatnonzero(self.spread)

    @property
    def size(self) -> int:
        return (self.rows.n_rows or 0) if self.wide else len(self.varying)

    @property
    def rank_bound(self) -> int:
        return min(self.moments.count - self.scaling.center, len(self.varying))

    @property
    def repeatable(self) -> bool:
        return self.data is not None and self.data.repeatable

    @property
    def rows(self) -> Data:
        if self.data is None:
            raise FewdimsError("This needs the rows again, and only their covariance matrix is at hand.")
        return self.data

    @property
    def dear_by_rows(self) -> bool:
        """Whether even a product from the side of the rows takes their Gram matrix."""
        return False

    def costs(self, precision: Precision) -> Costs:
        return self.rows.costs(precision)

    def with_products(self, allowed: Precision) -> Self:
        """The same operator, after a further pass if its moments lack what `gram` needs."""
        moments = self.moments
        fine = moments.steps is None and moments.summed_in in (allowed, Precision.DOUBLE)
        if self.wide or (moments.has_products and (fine or allowed is Precision.INTEGER)):
            return self
        return replace(self, moments=measure_finite(self.rows, products=True, allowed=allowed))

    def gram(self, precision: Precision) -> Gram:
        if self.wide and precision is Precision.INTEGER:
            standardizer = self.standardizer
            matrix, steps = self.rows.slabs().reduce(
                lambda slab: products.rounded_row_gram(slab[1], standardizer.columns(slab[0])),
                lambda left, right: (left[0] + right[0], larger_steps(left[1], right[1])),
            )
            return Gram(matrix, np.zeros(self.size), self.moments.due_in, len(self.spread), steps)
        if self.wide:
            matrix = self._over_slabs(partial(products.row_gram, precision=precision))
            return Gram(matrix, np.zeros(self.size), precision, len(self.spread))
        moments, varying = self.moments, self.varying
        matrix, drift = (
            self.standardizer.gram(moments),
            self.standardizer.rescaled(moments.drift, moments.unit),
        )
        if len(varying) < len(matrix):
            matrix = matrix[np.ix_(varying, varying)]
        factor = 1.0 if self.standardizer.factor is None else self.standardizer.factor
        steps = None if moments.steps is None else (moments.steps * factor)[varying]
        return Gram(matrix, drift[varying], moments.summed_in, moments.count, steps)

    def times(self, vectors: Floats, precision: Precision) -> Floats:
        """Each vector times the operator, in one pass and without its matrix."""
        if self.wide:
            return self._over_slabs(partial(products.row_product, vectors=vectors, precision=precision))
        work = partial(products.normal_product, vectors=self.padded(vectors), precision=precision)
        return self._unpadded(self._over_blocks(work))

    def projected(self, vectors: Floats) -> Floats:
        """The operator in the basis of these vectors, accurate however small it is there."""
        if self.wide:
            return np.asarray(HOST.gram(self.back_project(vectors, Precision.DOUBLE).T))
        return self._over_blocks(partial(products.projected_gram, vectors=self.padded(vectors)))

    def triangle(self) -> Floats:
        """A small matrix R for which RᵀR is the operator, found without squaring."""
        work = partial(products.triangle, transposed=self.wide)
        if self.wide:
            return self._over_slabs(work, products.stack_triangles)
        return self._unpadded(self._over_blocks(work, products.stack_triangles))

    def back_project(self, vectors: Floats, precision: Precision) -> Floats:
        """Combinations of the rows of a wide Y."""
        work = partial(products.back_project, vectors=vectors, precision=precision)
        return self._over_slabs(work, lambda left, right: np.hstack([left, right]))

    def padded(self, vectors: Floats) -> Floats:
        """Vectors of a tall operator, with zeros for the constant columns."""
        if len(self.varying) == len(self.spread):
            return vectors
        whole = np.zeros((len(vectors), len(self.spread)), vectors.dtype)
        whole[:, self.varying] = vectors
        return whole

    def _unpadded(self, vectors: Floats) -> Floats:
        return vectors if len(self.varying) == len(self.spread) else vectors[:, self.varying]

    def _over_blocks(self, work: "_Product", merge: "_Merge" = operator.add) -> Floats:
        standardizer = self.standardizer
        return self.rows.reduce(lambda block: work(block, standardizer), merge)

    def _over_slabs(self, work: "_Product", merge: "_Merge" = operator.add) -> Floats:
        standardizer = self.standardizer
        return self.rows.slabs().reduce(lambda slab: work(slab[1], standardizer.columns(slab[0])), merge)


_Product = Callable[[Block, Standardizer], Floats]
_Merge = Callable[[Floats, Floats], Floats]


def _binomial_deviations(mean: Floats, spread: Floats) -> Floats:
    """√(2p(1 − p)). Numbers between 0 and 2 have a variance of at most mean × (2 − mean)."""
    most = mean * (2 - mean)
    if (beyond := np.square(spread) > most + 1e-4).any():
        raise FewdimsError(
            f'scale="binomial" is for counts of an allele, from 0 to 2, and variable {beyond.argmax() + 1:,} '
            "holds other numbers. If one is a code for gaps, declare it with --na (na= in Python)."
        )
    return np.asarray(np.sqrt(np.maximum(most, np.square(spread)) / 2))


def _check_rows(moments: Moments, scaling: Scaling) -> None:
    if not moments.count:
        raise FewdimsError("There are no rows to fit: the data is empty, or all weights are zero.")
    too_few = moments.divisor(scaling.ddof, scaling.counts) <= 1e-9 * moments.weight
    if moments.count == 1 and (scaling.center or too_few):
        raise FewdimsError(
            "PCA needs at least 2 rows, but only 1 sample takes part. Rows are observations; "
            "if yours are columns, transpose the data."
        )
    if too_few:
        rows = moments.sample_size(scaling.counts or moments.whole_weights)
        raise FewdimsError(
            f"The data counts as {rows:g} rows, which is too little for ddof={scaling.ddof:g}. "
            "Use ddof=0, or check the weights."
        )
