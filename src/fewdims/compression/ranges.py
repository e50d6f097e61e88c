"""Values of any numeric type as fractions of their range, and back."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


def plain_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Return the type in which the codec handles values: native byte order, and 0 or 1 for booleans."""
    return np.dtype(np.uint8) if dtype.kind == "b" else dtype.newbyteorder("=")


@dataclass(frozen=True)
class Range:
    """The least and greatest value, in the data's own type: one of each, or one for each last-axis entry."""

    low: NDArray[Any]
    high: NDArray[Any]

    @classmethod
    def of(cls, array: NDArray[Any], *, each_column: bool = False) -> "Range":
        axes = tuple(range(array.ndim - each_column))
        return cls(np.atleast_1d(array.min(axes)), np.atleast_1d(array.max(axes)))

    def to_fractions(self, values: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
        fractions: NDArray[Any] = self._above_low(values).astype(dtype, copy=False)
        fractions *= (1 / self._span).astype(dtype)
        return fractions

    def from_fractions(self, fractions: NDArray[Any]) -> NDArray[Any]:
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
        above: NDArray[Any] = np.rint(fractions, out=fractions).astype(whole.dtype)
        if dtype.itemsize == 8:
            np.minimum(above, whole, out=above)
        above += self.low.view(whole.dtype)
        return above.view(dtype)

    def _above_low(self, values: NDArray[Any]) -> NDArray[Any]:
        """Subtract the least value without overflow, and for integers without rounding."""
        if values.dtype.kind == "f":
            above: NDArray[Any] = values * self._unit
            above -= self.low * self._unit
            return above
        unsigned = f"u{values.itemsize}"
        return np.asarray(values.view(unsigned) - self.low.view(unsigned))

    @cached_property
    def _span(self) -> NDArray[np.float64]:
        span = self._above_low(self.high).astype(float)
        return np.where(span > 0, span, 1.0)

    @cached_property
    def _unit(self) -> NDArray[np.float64]:
        """A power of two that brings floats near 1, so that their range neither overflows nor underflows."""
        _, exponent = np.frexp(np.maximum(abs(self.low), abs(self.high)).astype(float))
        return np.asarray(np.ldexp(1.0, -exponent.clip(-1000, 1000)))
