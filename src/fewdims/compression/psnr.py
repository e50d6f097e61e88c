"""The peak signal-to-noise ratio. Its peak is 255 for 8-bit data, and max − min otherwise."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fewdims.compression.ranges import Range, plain_type
from fewdims.compression.tiling import Strip, Tiling


def is_8_bit(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "iu" and dtype.itemsize == 1


def peak(dtype: np.dtype[Any], own: Range, unit: Range) -> float:
    """Return the peak for data with the range `own`, as a multiple of the range `unit`."""
    if is_8_bit(dtype):
        return 255 / max(1, int(unit.high[0]) - int(unit.low[0]))
    return float(np.ptp(unit.to_fractions(np.append(own.low, own.high), np.float64))) or 1.0


def measure_psnr(original: NDArray[Any], restored: NDArray[Any]) -> float:
    """Return the PSNR in dB, which is infinite for equal arrays."""
    pair = [array.astype(plain_type(original.dtype), copy=False) for array in (original, restored)]
    own = Range.of(pair[0])
    both = Range(np.minimum(own.low, pair[1].min()), np.maximum(own.high, pair[1].max()))

    def squared_error(strip: Strip) -> float:
        first, second = (both.to_fractions(array[strip.of_array], np.float64) for array in pair)
        first -= second
        return float(np.vdot(first, first))

    error = sum(Tiling(original.shape, (1,) * original.ndim).map_strips(squared_error)) / original.size
    return 10 * math.log10(peak(original.dtype, own, both) ** 2 / error) if error else math.inf
