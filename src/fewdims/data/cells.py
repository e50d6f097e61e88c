"""Operations on the cells of a run of rows, which are a NumPy array or a CSR matrix that must stay sparse.

Whatever has one entry for each marked cell lists them row by row.
"""

from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fewdims.machine.arrays import Floats, Numbers, Positions

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Cells: TypeAlias = "Numbers | csr_array"


def stored(cells: Cells) -> Numbers:
    """The numbers that a block holds, as a view."""
    return cells if isinstance(cells, np.ndarray) else cells.data


def bytes_of(cells: Cells) -> int:
    return cells.nbytes if isinstance(cells, np.ndarray) else int(cells.data.nbytes + cells.indices.nbytes)


def dense(cells: Cells) -> Numbers:
    return cells if isinstance(cells, np.ndarray) else cells.toarray()


def marked(cells: Cells, test: np.ufunc = np.isnan) -> Cells:
    """A mask of the same kind as the block."""
    if isinstance(cells, np.ndarray):
        return test(cells)
    mask = type(cells)((test(cells.data), cells.indices.copy(), cells.indptr.copy()), cells.shape)
    mask.eliminate_zeros()
    return mask


def count_by_row(mask: Cells) -> Positions:
    return np.asarray(
        np.count_nonzero(mask, axis=1) if isinstance(mask, np.ndarray) else np.diff(mask.indptr)
    )


def columns_of(mask: Cells) -> Positions:
    """The column of each marked cell."""
    return np.asarray(np.flatnonzero(mask) % mask.shape[1] if isinstance(mask, np.ndarray) else mask.indices)


def with_gaps_set(cells: Cells, fills: Floats) -> Cells:
    """A copy with one number in each gap."""
    cells = cells.astype(np.float64) if cells.dtype.char == "e" else cells.copy()
    numbers = stored(cells)
    numbers[np.isnan(numbers)] = fills
    return cells


def row_hashes(cells: Cells) -> NDArray[np.uint64]:
    """Equal for equal rows, whatever holds them."""
    bits = (stored(cells).astype(np.float64) + 0.0).view(np.uint64)  # adding 0 turns -0 into 0
    bits ^= bits >> np.uint64(32)  # round numbers differ only in their high bits
    keys = np.random.default_rng(0).integers(2**64, size=cells.shape[1], dtype=np.uint64) | np.uint64(1)
    rows = (
        bits
        if isinstance(cells, np.ndarray)
        else type(cells)((bits, cells.indices, cells.indptr), cells.shape)
    )
    hashes: NDArray[np.uint64] = rows @ keys
    return hashes


def column_ranges(cells: Cells) -> tuple[Numbers, Numbers]:
    """The least and the greatest cell of each column, gaps aside."""
    if isinstance(cells, np.ndarray):
        return np.fmin.reduce(cells), np.fmax.reduce(cells)
    return dense(cells.nanmin(axis=0)).ravel(), dense(cells.nanmax(axis=0)).ravel()


def standardized(cells: Cells, mean: Floats, remainder: Floats, spread: Floats) -> tuple[Cells, Floats]:
    """Cells and an offset for each column, whose difference is the standardised rows with 0 in the gaps."""
    if isinstance(cells, np.ndarray):
        deviations = np.subtract(cells, mean, dtype=np.float64, order="C")
        deviations -= remainder
        deviations /= spread
        np.copyto(deviations, 0, where=np.isnan(cells))
        return deviations, np.zeros(len(mean))
    scaled = cells.astype(np.float64)
    scaled.data = np.where(np.isnan(scaled.data), mean[scaled.indices], scaled.data) / spread[scaled.indices]
    return scaled, mean / spread


def with_added(cells: Cells, mask: Cells, terms: Floats) -> Cells:
    """A copy with one term added to each marked cell."""
    if not isinstance(mask, np.ndarray):
        return cells + type(mask)((terms, mask.indices, mask.indptr), mask.shape)
    cells = cells.copy()
    cells[mask] += terms
    return cells


def product_at(mask: Cells, left: Floats, right: Floats) -> Floats:
    """The marked entries of left @ right.T."""
    if isinstance(mask, np.ndarray):
        return (left @ right.T)[mask]
    rows, columns = mask.tocoo().coords
    return np.asarray(np.vecdot(left[rows], right[columns]))


def unmarked_times(mask: Cells, matrix: Floats) -> Floats:
    """The complement of the mask, as ones and zeros, times a matrix."""
    if isinstance(mask, np.ndarray):
        return np.asarray((~mask).astype(np.float64) @ matrix)
    return np.asarray(matrix.sum(axis=0) - mask @ matrix)
