"""Blocks of vectors laid out as the compiled kernels want them."""

from typing import Any

import numpy as np

from fewdims.matrices.summary import Floats

LANES = 16
# float32 sums are kept this short, since repeated values round all the same way.
SHORT_SUM = 512


def aligned_zeros(rows: int, dtype: Any, width: int = LANES) -> Floats:
    """Zeros whose rows do not straddle cache lines."""
    raw = np.zeros(rows * width + LANES, dtype)
    start = -raw.ctypes.data % 64 // raw.itemsize
    return raw[start : start + rows * width].reshape(rows, width)


def panels_of(columns: Floats, dtype: Any, width: int = LANES) -> list[tuple[slice, Floats]]:
    """The columns `width` at a time, padded with zeros, each panel with the span of columns in it."""
    panels = []
    for start in range(0, columns.shape[1], width):
        lanes = slice(start, min(start + width, columns.shape[1]))
        panel = aligned_zeros(len(columns), dtype, width)
        panel[:, : lanes.stop - start] = columns[:, lanes]
        panels.append((lanes, panel))
    return panels
