"""Values of any numeric type as fractions of their range, and the PSNR that is measured against it.

The peak is 255 for 8-bit data, and max − min otherwise.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fewdims.compression.tiles import Strip, TileGrid
from fewdims.machine.arrays import Floats, Numbers


def plain_type(dtype: np.dtype[np.generic]) -> np.dtype[np.generic]:
    """Return the type in which the codec handles values: native byte order, and 0 or 1 for booleans."""
    return np.dtype(np.uint8) if dtype.kind == "b" else dtype.newbyteorder("=")


@dataclass(frozen=True)
class Range:
    """The least and greatest value, in the data's own type: one of each, or one for each last-axis entry."""

    low: Numbers
    high: Numbers

    @classmethod
    def of(cls, array: Numbers, *, each_column: bool = False) -> "Range":
        axes = tuple(range(array.ndim - each_column))
        return cls(np.atleast_1d(array.min(axes)), np.atleast_1d(array.max(axes)))

    def to_fractions(self, values: Numbers, dtype: DTypeLike) -> Floats:
        fractions: Floats = self._above_low(values).astype(dtype, copy=False)
        fractions *= (1 / self._span).astype(dtype)
        return fractions

    def from_fractions(self, fractions: Floats) -> Numbers:
        """Return the nearest values within the range. `fractions` is overwritten."""
        np.clip(fractions, 0, 1, out=fractions)
        dtype = self.low.dtype
        if dtype.kind == "f":
            values = fractions * self._span + self.low * self._unit
            np.clip(values, self.low * self._unit, self.high * self._unit, out=values)
            values /= self._unit
            return np.asarray(values, dtype)
        whole = self._above_low(self.high)
        if dtype.itemsize > 2:  # float32 cannot count this far, and float64 may round past the end
            fractions = np.minimum(fractions * whole.astype(float), np.nextafter(2.0**64, 0))
        else:
            fractions *= whole.astype(fractions.dtype)
        above: Numbers = np.rint(fractions, out=fractions).astype(whole.dtype)
        if dtype.itemsize == 8:
            np.minimum(above, whole, out=above)
        above += self.low.view(whole.dtype)
        return above.view(dtype)

    def _above_low(self, values: Numbers) -> Numbers:
        """Subtract the least value without overflow, and for integers without rounding."""
        if values.dtype.kind == "f":
            above = values * self._unit
            return np.asarray(np.subtract(above, self.low * self._unit, out=above))
        unsigned = f"u{values.itemsize}"
        return np.asarray(values.view(unsigned) - self.low.view(unsigned))

    @cached_property
    def _span(self) -> NDArray[np.float64]:
        span = self._above_low(self.high).astype(float)
        return np.where(span > 0, span, 1.0)

    @cached_property
    def _unit(self) -> NDArray[np.float64]:
        """A power of two that brings floats near 1, so that their range neither overflows nor underflows."""
        _, exponent = np.frexp(np.maximum(np.abs(self.low), np.abs(self.high)).astype(float))
        return np.asarray(np.ldexp(1.0, -exponent.clip(-1000, 1000)))


def is_8_bit(dtype: np.dtype[np.generic]) -> bool:
    return dtype.kind in "iu" and dtype.itemsize == 1


def peak(dtype: np.dtype[np.generic], own: Range, unit: Range) -> float:
    """Return the peak for data with the range `own`, as a multiple of the range `unit`."""
    if is_8_bit(dtype):
        return 255 / max(1, int(unit.high[0]) - int(unit.low[0]))
    if own is unit:
        return 1.0
    return float(np.ptp(unit.to_fractions(np.append(own.low, own.high), np.float64))) or 1.0


def measure_psnr(original: Numbers, restored: Numbers) -> float:
    """Return the PSNR in dB, which is infinite for equal arrays."""
    pair = [array.astype(plain_type(original.dtype), copy=False) for array in (original, restored)]
    own = Range.of(pair[0])
    both = Range(np.minimum(own.low, pair[1].min()), np.maximum(own.high, pair[1].max()))

    def squared_error(strip: Strip) -> float:
        first, second = (both.to_fractions(array[strip.of_array], np.float64) for array in pair)
        first -= second
        return float(np.vdot(first, first))

    error = sum(TileGrid(original.shape, (1,) * original.ndim).map_strips(squared_error)) / original.size
    return 10 * math.log10(peak(original.dtype, own, both) ** 2 / error) if error else math.inf
