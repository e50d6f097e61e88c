"""The summary of a block of rows, which merges with the summary of any other block."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[Any]  # float64, or float32 where a step runs in single precision

# Spreads outside this range have squares that overflow or underflow when summed.
SAFE_RANGE = (1e-120, 1e120)


def power_of_two(sizes: Floats) -> Floats:
    """A power of two near each size (1 for 0), by which numbers divide without rounding."""
    powers: Floats = np.ldexp(1.0, np.clip(np.frexp(sizes)[1], -1020, 1020))
    return powers


def units_for(sizes: Floats, safe: tuple[float, float] = SAFE_RANGE) -> Floats | None:
    """Units in which all sizes are near 1, or None where they are safe as they are."""
    if sizes.max() <= safe[1] and (sizes.min() >= safe[0] or not sizes[sizes < safe[0]].any()):
        return None
    return power_of_two(sizes)


def scale_both_sides(matrix: Floats, factor: Floats) -> Floats:
    """Multiply the rows and columns of a symmetric matrix, or the diagonal that stands for one."""
    scaled: Floats = matrix * factor
    scaled *= factor if matrix.ndim == 1 else factor[:, None]
    return scaled


@dataclass(slots=True)
class Summary:
    """Weight, mean and scatter about the mean.

    The mean is `shift + offset`, left unsummed so that it keeps its digits beside a large shift.
    """

    count: int  # rows of positive weight
    weight: float
    shift: Floats
    offset: Floats
    scatter: Floats  # d × d, or only its diagonal; in `unit`s
    drift: Floats  # what centring took off the diagonal after it was summed: a measure of cancellation
    unit: Floats | None = None
    single: bool = False  # whether any product was rounded to float32
    mean_weight: float = 1.0  # Σw² / Σw, which does not overflow where Σw² would
    whole_weights: bool = True
    resolution: float = 0.0  # the relative spread that rounding alone gives to cells of this type

    @classmethod
    def empty(cls, n_columns: int) -> "Summary":
        zeros = np.zeros(n_columns)
        return cls(0, 0.0, zeros, zeros, zeros, zeros)

    @property
    def diagonal(self) -> Floats:
        return self.scatter if self.scatter.ndim == 1 else self.scatter.diagonal()

    @property
    def spread(self) -> Floats:
        """Each column's root mean square deviation, in the data's units."""
        spread: Floats = np.sqrt(self.diagonal / self.weight)
        return spread if self.unit is None else spread * self.unit

    @property
    def only_rounding(self) -> NDArray[np.bool_]:
        """The columns that are constant but for the rounding of their cells, such as a total of shares."""
        return self.spread <= self.resolution * np.abs(self.shift + self.offset)

    def divisor(self, ddof: float, counts: bool) -> float:
        """Whole weights are repeated rows. Others have the divisor of NumPy's `aweights`, and no unit."""
        return self.weight - ddof * (1.0 if counts or self.whole_weights else self.mean_weight)

    def sample_size(self, counts: bool) -> float:
        """How many independent rows these are worth: Kish's effective size, unless the weights are counts."""
        return self.weight if counts else self.weight / self.mean_weight

    def in_units(self, unit: Floats | None) -> "Summary":
        if unit is None and self.unit is None:
            return self
        ratio = np.divide(1.0 if self.unit is None else self.unit, 1.0 if unit is None else unit)
        ratio = np.where(self.diagonal > 0, ratio, 0.0)
        scatter, drift = scale_both_sides(self.scatter, ratio), scale_both_sides(self.drift, ratio)
        return replace(self, scatter=scatter, drift=drift, unit=unit)

    def merge(self, other: "Summary") -> "Summary":
        """The summary of both sets of rows, by the update of Chan, Golub and LeVeque."""
        if not (self.count and other.count):
            return self if self.count else other
        if other.weight > self.weight:
            return other.merge(self)  # the heavier shift lies nearer the common mean
        weight = self.weight + other.weight
        half_step = (other.shift / 2 - self.shift / 2) + (other.offset - self.offset) / 2
        unit = units_for(np.maximum(np.maximum(self.spread, other.spread), np.abs(half_step)))
        first, second = self.in_units(unit), other.in_units(unit)
        between = half_step if unit is None else half_step / unit
        between = between * (2 * np.sqrt(self.weight / weight * other.weight))
        scatter = between * (between if first.scatter.ndim == 1 else between[:, None])
        scatter += first.scatter
        scatter += second.scatter
        offset = self.offset + half_step * (2 * other.weight / weight)
        count, drift = self.count + other.count, first.drift + second.drift
        return Summary(
            count,
            weight,
            self.shift,
            offset,
            scatter,
            drift,
            unit,
            self.single or other.single,
            self.mean_weight + (other.mean_weight - self.mean_weight) * (other.weight / weight),
            self.whole_weights and other.whole_weights,
            max(self.resolution, other.resolution),
        )

    def beside(self, other: "Summary") -> "Summary":
        """The column moments of two slabs of the same rows, side by side."""
        both = (self, other)
        shift, offset, scatter, drift = (
            np.concatenate([getattr(part, name) for part in both])
            for name in ("shift", "offset", "scatter", "drift")
        )
        unit = np.concatenate([np.ones_like(part.shift) if part.unit is None else part.unit for part in both])
        return replace(self, shift=shift, offset=offset, scatter=scatter, drift=drift, unit=unit)
