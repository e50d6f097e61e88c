"""Calling the compiled kernels, which want their vectors in aligned panels. Importing this loads Numba."""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import DTypeLike

from fewdims.machine.arrays import Floats, Numbers
from fewdims.machine.kernels import LANES, band_lanes, gather, scatter, there_and_back

# float32 sums are kept this short, since repeated values round all the same way.
SHORT_SUM = 512

CsrRows = tuple[Numbers, Numbers, Numbers]  # where each row starts, and the cells' columns and values


def csr_times(operand: Floats) -> Callable[[CsrRows, Floats], None]:
    """What writes rows @ operand into an array."""
    panels = _panels_of(operand, operand.dtype)

    def multiply(rows: CsrRows, out: Floats) -> None:
        for lanes, panel in panels:
            scores = _aligned_zeros(len(out), operand.dtype)
            gather(*rows, panel, scores)
            out[:, lanes] = scores[:, : lanes.stop - lanes.start]

    return multiply


def csr_transposed_times(
    runs: Iterable[tuple[CsrRows, slice]], operand: Floats, width: int, row_cells: float
) -> Floats:
    """The sum of rowsᵀ @ operand[span] over runs of rows, each `width` wide with about `row_cells` stored."""
    # Short float32 sums pay only if the rows of each hold many cells for every column.
    short = operand.dtype == np.float32 and SHORT_SUM * row_cells > 8 * width
    totals = [_aligned_zeros(width, np.float64) for _ in range(0, operand.shape[1], LANES)]
    sums = _aligned_zeros(width * short, np.float32)
    for rows, span in runs:
        panels = _panels_of(operand[span], np.float32 if short else np.float64)
        for (_, panel), total in zip(panels, totals, strict=True):
            scatter(*rows, panel, sums if short else total, SHORT_SUM * short, total)
    return (totals[0] if len(totals) == 1 else np.hstack(totals))[:, : operand.shape[1]]


def dense_there_and_back(operand: Floats) -> Callable[[Floats, Floats, Floats], tuple[Floats, Floats]]:
    """What gives Z = weights × (scores + tile @ operand), and Zᵀ @ tile, while the tile is in cache."""
    dtype, width = operand.dtype, band_lanes(operand.dtype)
    panels = _panels_of(operand, dtype, width)

    def multiply(tile: Floats, scores: Floats, weights: Floats) -> tuple[Floats, Floats]:
        tile, products = np.ascontiguousarray(tile).view(), []
        tile.setflags(write=False)  # Numba would compile once more for each kind of array
        for (lanes, panel), (_, part) in zip(panels, _panels_of(scores, dtype, width), strict=True):
            product, count = _aligned_zeros(len(panel), dtype, width), lanes.stop - lanes.start
            there_and_back(tile, panel, part, np.array(weights[:, 0]), product)
            scores[:, lanes] = part[:, :count]
            products.append(product[:, :count])
        return scores, (products[0] if len(products) == 1 else np.hstack(products)).T

    return multiply


def _aligned_zeros(rows: int, dtype: DTypeLike, width: int = LANES) -> Floats:
    """Zeros whose rows do not straddle cache lines."""
    raw = np.zeros(rows * width + LANES, dtype)
    start = -raw.ctypes.data % 64 // raw.itemsize
    return raw[start : start + rows * width].reshape(rows, width)


def _panels_of(columns: Floats, dtype: DTypeLike, width: int = LANES) -> list[tuple[slice, Floats]]:
    """The columns `width` at a time, padded with zeros, each panel with the span of columns in it."""
    panels = []
    for start in range(0, columns.shape[1], width):
        lanes = slice(start, min(start + width, columns.shape[1]))
        panel = _aligned_zeros(len(columns), dtype, width)
        panel[:, : lanes.stop - start] = columns[:, lanes]
        panels.append((lanes, panel))
    return panels
