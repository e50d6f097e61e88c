"""The weight, mean and scatter of rows: measured in one pass over each block, and merged."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fewdims.data.protocol import Block, Data, TileFormat
from fewdims.errors import FewdimsError
from fewdims.machine.arrays import Floats, Mask, Numbers, Precision
from fewdims.machine.threads import spans

# Spreads outside this range have squares that overflow or underflow when summed.
_SAFE_RANGE = (1e-120, 1e120)
# A shift further than 4 spreads from the mean cancels too many digits.
_MOST_DRIFT = 16.0


@dataclass(frozen=True)
class Moments:
    """The mean is `shift + offset`, left unsummed so that it keeps its digits beside a large shift."""

    count: int  # rows of positive weight
    weight: float
    shift: Floats
    offset: Floats
    scatter: Floats  # about the mean, in `unit`s: d × d, or only its diagonal
    drift: Floats  # what centring took off the diagonal after it was summed: a measure of cancellation
    unit: Floats | None = None
    summed_in: Precision = Precision.DOUBLE  # the coarsest that any product was rounded to
    due_in: Precision = Precision.DOUBLE  # that of the data's results
    resolution: Floats | float = 0.0  # the relative spread that rounding alone gives to the cells
    mean_weight: float = 1.0  # Σw² / Σw, which does not overflow where Σw² would
    whole_weights: bool = True
    steps: Floats | None = None  # the largest to which each column was rounded in an integer product

    @classmethod
    def empty(cls, n_columns: int) -> "Moments":
        zeros = np.zeros(n_columns)
        return cls(0, 0.0, zeros, zeros, zeros, zeros)

    @property
    def mean(self) -> Floats:
        return self.shift + self.offset

    @property
    def remainder(self) -> Floats:
        """The digits of the mean that a float64 cannot hold."""
        return (self.shift - self.mean) + self.offset

    @property
    def has_products(self) -> bool:
        return self.scatter.ndim == 2

    @property
    def diagonal(self) -> Floats:
        return self.scatter.diagonal() if self.has_products else self.scatter

    @property
    def spread(self) -> Floats:
        """Each column's root mean square deviation, in the data's units."""
        spread: Floats = np.sqrt(self.diagonal / self.weight)
        return spread if self.unit is None else spread * self.unit

    @property
    def differing(self) -> float:
        """Weights that favour one row shrink the spread by this, but not the differences between rows."""
        return float(max(1 - self.mean_weight / self.weight, 0.0) ** 0.5)

    @property
    def only_rounding(self) -> Mask:
        """The columns that are constant but for the rounding of their cells, such as a total of shares."""
        return np.asarray(self.spread <= self.resolution * self.differing * np.abs(self.mean))

    def divisor(self, ddof: float, counts: bool) -> float:
        """Whole weights are repeated rows. Others have the divisor of NumPy's `aweights`, and no unit."""
        return self.weight - ddof * (1.0 if counts or self.whole_weights else self.mean_weight)

    def sample_size(self, counts: bool) -> float:
        """How many independent rows these are worth: Kish's effective size, unless the weights are counts."""
        return self.weight if counts else self.weight / self.mean_weight

    def in_units(self, unit: Floats | None) -> "Moments":
        if unit is None and self.unit is None:
            return self
        ratio = np.divide(1.0 if self.unit is None else self.unit, 1.0 if unit is None else unit)
        ratio = np.where(self.diagonal > 0, ratio, 0.0)
        scatter, drift = scale_both_sides(self.scatter, ratio), scale_both_sides(self.drift, ratio)
        return replace(self, scatter=scatter, drift=drift, unit=unit)

    def merge(self, other: "Moments") -> "Moments":
        """The moments of both sets of rows, by the update of Chan, Golub and LeVeque."""
        if not (self.count and other.count):
            return self if self.count else other
        if other.weight > self.weight:
            return other.merge(self)  # the heavier shift lies nearer the common mean
        weight = self.weight + other.weight
        share = other.weight / weight
        half_step = (other.shift / 2 - self.shift / 2) + (other.offset - self.offset) / 2
        unit = units_for(np.maximum(np.maximum(self.spread, other.spread), np.abs(half_step)))
        first, second = self.in_units(unit), other.in_units(unit)
        between = (half_step if unit is None else half_step / unit) * (2 * np.sqrt(self.weight * share))
        scatter = between * (between[:, None] if self.has_products else between)
        scatter += first.scatter
        scatter += second.scatter
        return Moments(
            count=self.count + other.count,
            weight=weight,
            shift=self.shift,
            offset=self.offset + half_step * (2 * share),
            scatter=scatter,
            drift=first.drift + second.drift,
            unit=unit,
            summed_in=self.summed_in.coarser(other.summed_in),
            due_in=self.due_in.finer(other.due_in),
            resolution=np.maximum(self.resolution, other.resolution),
            mean_weight=self.mean_weight + (other.mean_weight - self.mean_weight) * share,
            whole_weights=self.whole_weights and other.whole_weights,
            steps=larger_steps(self.steps, other.steps),
        )

    def beside(self, other: "Moments") -> "Moments":
        """The column moments of two slabs of the same rows, side by side."""
        both = (self, other)
        shift, offset, scatter, drift = (
            np.concatenate([getattr(part, name) for part in both])
            for name in ("shift", "offset", "scatter", "drift")
        )
        unit = np.concatenate([np.ones_like(part.shift) if part.unit is None else part.unit for part in both])
        resolution = np.concatenate([np.broadcast_to(part.resolution, len(part.shift)) for part in both])
        return replace(
            self, shift=shift, offset=offset, scatter=scatter, drift=drift, unit=unit, resolution=resolution
        )


def measure(data: Data, *, products: bool, allowed: Precision = Precision.DOUBLE) -> Moments | None:
    """One pass over the rows. None if a gap or an infinity shows in the sums: none is searched for."""
    work = partial(measure_block, products=products, allowed=allowed)
    return data.reduce(work, _if_finite(Moments.merge))


def measure_slabs(data: Data) -> Moments | None:
    """The same without products, for wide data."""
    return data.slabs().reduce(
        lambda slab: measure_block(slab[1], products=False),
        _if_finite(Moments.beside),
    )


def measure_finite(data: Data, *, products: bool, allowed: Precision = Precision.DOUBLE) -> Moments:
    """The same for rows that are known to have no gaps."""
    moments = measure(data, products=products, allowed=allowed)
    if moments is None:
        raise FewdimsError("The data changed while it was being read. Fit it again once it is at rest.")
    return moments


def _if_finite(
    merge: Callable[[Moments, Moments], Moments],
) -> Callable[[Moments | None, Moments | None], Moments | None]:
    return lambda first, second: None if first is None or second is None else merge(first, second)


def measure_block(block: Block, *, products: bool, allowed: Precision = Precision.DOUBLE) -> Moments | None:
    """Sum about a guess at the mean; and again if the guess was far off, or the squares out of range."""
    weights = block.weights
    count = block.n_rows if weights is None else int(np.count_nonzero(weights))
    if not count:
        return Moments.empty(block.n_columns)
    weight = float(count if weights is None else weights.sum())
    block, precision = block.for_sums(products, allowed)
    sample = None if block.keeps_zeros else _sample(block, count)
    shift, deviations = _guess_mean(block, sample)
    if not np.isfinite(shift).all():
        return None
    unit = None
    for attempts_left in range(4, -1, -1):
        shift = shift.astype(precision.dtype, copy=False)
        sums, scatter, steps = block.sums(TileFormat(precision, shift, unit), products)
        squares = scatter.diagonal() if products else scatter
        if unit is None and _out_of_range(squares, sums, deviations, precision):
            deviations = block.reach(shift.astype(np.float64))
            if not np.isfinite(deviations).all():
                return None
            unit = units_for(deviations)
            if unit is not None or precision is not Precision.DOUBLE:
                precision = Precision.DOUBLE
                continue
        drift = sums / weight * sums
        offset = sums / weight * (1.0 if unit is None else unit)
        far = drift > squares * (_MOST_DRIFT / (_MOST_DRIFT + 1))
        moved = np.where(far, _whole_if(block, shift + offset), shift).astype(precision.dtype)
        if not attempts_left or (moved == shift).all():
            break
        shift = moved
    scatter = _centred(scatter, sums, weight)
    if far.any():  # a constant that no shift can equal leaves only rounding behind
        varies = (scatter.diagonal() if products else scatter) > 1e-13 * drift
        scatter = scale_both_sides(scatter, varies.astype(np.float64))
    return Moments(
        count=count,
        weight=weight,
        shift=shift.astype(np.float64, copy=False),
        offset=offset,
        scatter=scatter,
        drift=drift,
        unit=unit,
        summed_in=Precision.due_for(precision.dtype),
        due_in=block.precision,
        resolution=np.maximum(resolution_of(block), _single_resolution(sample)),
        mean_weight=1.0 if weights is None else _mean_weight(weights),
        whole_weights=weights is None or bool((weights == np.rint(weights)).all()),
        steps=steps,
    )


def _mean_weight(weights: Floats) -> float:
    """Exact for equal weights, whatever the rows of weight 0."""
    relative = weights / weights.max()
    return float(weights.max() * (relative @ relative / relative.sum()))


def _sample(block: Block, count: int) -> Numbers:
    """Evenly spaced rows of positive weight."""
    size = min(max(32, count // 32), max(64, 2 * int(count**0.5)))
    rows = np.arange(0, count, max(1, count // size))
    return block.sample(rows if block.weights is None else np.flatnonzero(block.weights)[rows])


def _guess_mean(block: Block, sample: Numbers | None) -> tuple[Floats, Floats]:
    """A shift near the mean, exact for a constant column, and rows that are 0 where none varies."""
    if sample is None:
        return np.zeros(block.n_columns), np.zeros(block.n_columns)
    first, step = sample[0].astype(np.float64), 0.5 / len(sample)  # so that no difference or sum overflows
    deviations = sample.astype(np.float64) * step - first * step
    half_way = deviations.sum(axis=0)
    return _whole_if(block, first + half_way + half_way), deviations


def _whole_if(block: Block, shift: Floats) -> Floats:
    """Whole numbers less a whole shift stay whole, and their sums exact."""
    return shift if block.backend.xp.isdtype(block.values.dtype, "real floating") else np.rint(shift)


def resolution_of(block: Block) -> float:
    """float32's last digit, and for float64 the 15 digits that R and spreadsheets write."""
    xp, dtype = block.backend.xp, block.values.dtype
    if not xp.isdtype(dtype, "real floating"):
        return 0.0
    return float(xp.finfo(dtype).eps) * {16: 0, 32: 1}.get(xp.finfo(dtype).bits, 32)


def _single_resolution(sample: Numbers | None) -> Floats | float:
    """That of float32 for its columns among float64 ones. Large whole numbers only look like such."""
    if sample is None or sample.dtype != np.float64:
        return 0.0
    single = ((sample.astype(np.float32) == sample) & (np.abs(sample) < 2**12)).all(axis=0)
    single &= (sample != sample[0]).any(axis=0)  # a rare but real difference may lie outside the sample
    return np.asarray(single * float(np.finfo(np.float32).eps))


def _centred(scatter: Floats, sums: Floats, weight: float) -> Floats:
    """In place, without a second matrix of its size."""
    if scatter.ndim == 1:
        return scatter - sums / weight * sums
    unit = float(power_of_two(np.sqrt(np.array(weight))))  # or extreme weights take the products out of range
    sums, weight = sums / unit, weight / unit / unit
    for rows in spans(len(sums), 64):
        scatter[rows] -= sums[rows, None] * sums / weight
    return scatter


def _out_of_range(squares: Floats, sums: Floats, deviations: Floats, precision: Precision) -> bool:
    """Whether a sum of squares is not finite, or too small for a column that is seen to vary."""
    least, most = (1e-24, 1e36) if precision is Precision.SINGLE else np.square(_SAFE_RANGE)
    if not squares.max() <= most:
        return True
    faint = squares < least
    return bool(faint.any() and (faint.all() or sums[faint].any() or deviations[..., faint].any()))


def larger_steps(first: Floats | None, second: Floats | None) -> Floats | None:
    return second if first is None else first if second is None else np.maximum(first, second)


def power_of_two(sizes: Floats) -> Floats:
    """A power of two near each size (1 for 0), by which numbers divide without rounding."""
    return np.asarray(np.ldexp(1.0, np.clip(np.frexp(sizes)[1], -1020, 1020)))


def units_for(sizes: Floats, safe: tuple[float, float] = _SAFE_RANGE) -> Floats | None:
    """Units in which all sizes are near 1, or None where they are safe as they are."""
    if sizes.max() <= safe[1] and not sizes[sizes < safe[0]].any():
        return None
    return power_of_two(sizes)


def scale_both_sides(matrix: Floats, factor: Floats) -> Floats:
    """Multiply the rows and columns of a symmetric matrix, or the diagonal that stands for one."""
    scaled = matrix * factor
    scaled *= factor if matrix.ndim == 1 else factor[:, None]
    return scaled
